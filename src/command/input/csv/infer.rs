//! What a sample of a column says about its type and about how its numbers are written.

use super::zeros::Twins;
use crate::command::output::quoted;
use crate::command::types::{Notation, Type};

/// Tried in order, so the narrowest reading wins.
const READINGS: [(Type, Notation); 7] = [
    (Type::Bool, Notation::Plain),
    (Type::Integer, Notation::Plain),
    (Type::Float, Notation::Plain),
    (Type::Integer, Notation::Point),
    (Type::Float, Notation::Point),
    (Type::Integer, Notation::Comma),
    (Type::Float, Notation::Comma),
];

/// The cells of one column that are not null.
#[derive(Clone, Default)]
pub struct Evidence {
    cells: u64,
    ruled_out: [bool; READINGS.len()],
    numbers: u64,
    /// Numbers with a currency, a percent sign or an accountant's minus.
    amounts: u64,
    /// The line and text of the first cell that is no plain number.
    first_word: Option<(u64, String)>,
    several_words: bool,
    /// Some cell is no number, however it is rounded.
    has_words: bool,
    /// The line and text of the first cell with a point or a comma.
    first_marked: Option<(u64, String)>,
    /// The line and text of the first fraction that a float would round or respell.
    first_changed: Option<(u64, String)>,
    twins: Twins,
    /// The line of the first `NaN`.
    first_nan: Option<u64>,
    /// The line and text of the first cell like `12E3`, which programs write as `1.2E+04` if they mean a number.
    first_bare_exponent: Option<(u64, String)>,
}

impl Evidence {
    pub fn add(&mut self, text: &str, line: u64) {
        self.cells += 1;
        if Type::Integer.read(text, Notation::Plain).is_some() && text.len() <= f64::DIGITS as usize {
            // An integer this short fits every reading but the first.
            self.ruled_out[0] = true;
            self.numbers += 1;
            return;
        }
        // No number or amount is without a digit, and this spares a column of words all the readings.
        if self.several_words && !self.ruled_out.contains(&false) && !text.bytes().any(|byte| byte.is_ascii_digit()) {
            self.has_words = true;
            return;
        }
        for ((kind, notation), ruled_out) in READINGS.into_iter().zip(&mut self.ruled_out) {
            *ruled_out = *ruled_out || kind.read(text, notation).is_none();
        }
        if Type::Float.read(text, Notation::Plain).is_some() {
            self.numbers += 1;
            self.first_nan = self.first_nan.or((text == "NaN").then_some(line));
            if self.first_bare_exponent.is_none() && text.contains(['e', 'E']) && !text.contains(['.', '+', '-']) {
                self.first_bare_exponent = Some((line, text.to_owned()));
            }
        } else {
            let bare = text.trim_matches(['$', '€', '£', '¥', '%', '(', ')', '-', ' ', '\u{a0}']);
            let is_amount = bare.len() < text.trim().len()
                && [Notation::Point, Notation::Comma]
                    .into_iter()
                    .any(|notation| Type::Float.read(bare, notation).is_some());
            if !self.has_words {
                self.note_rounding(text, line);
            }
            self.amounts += u64::from(is_amount);
            self.several_words |= self.first_word.get_or_insert_with(|| (line, text.to_owned())).1 != text;
        }
        if self.first_marked.is_none() && text.contains(['.', ',']) {
            self.first_marked = Some((line, text.to_owned()));
        }
    }

    /// Keeps the cell, to compare later ones with. This takes memory for each.
    pub fn remember(&mut self, text: &str, line: u64) {
        if self.ruled_out.contains(&false) {
            self.twins.add(text, line);
        }
    }

    fn note_rounding(&mut self, text: &str, line: u64) {
        let notations = [Notation::Plain, Notation::Point, Notation::Comma];
        if notations.iter().all(|notation| Type::Float.convert(text, *notation).is_none()) {
            self.has_words = true;
        } else if text.contains(['.', ',']) && notations.iter().all(|it| Type::Float.read(text, *it).is_none()) {
            self.first_changed.get_or_insert_with(|| (line, text.to_owned()));
        }
    }

    /// The type of the cells when numbers are written in `notation`. `None` if there were no cells.
    pub fn kind(&self, notation: Notation) -> Option<Type> {
        let mut fitting = READINGS.into_iter().zip(self.ruled_out).filter(|(_, ruled_out)| !ruled_out);
        let found = fitting.find(|((kind, written), _)| *kind == Type::Bool || *written == notation);
        (self.cells > 0).then(|| found.map_or(Type::Text, |((kind, _), _)| kind))
    }

    fn is_numeric(&self, notation: Notation) -> bool {
        matches!(self.kind(notation), Some(Type::Integer | Type::Float))
    }

    /// The decimal mark, if the cells are numbers with only one of the two.
    pub fn proves(&self) -> Option<Notation> {
        match (self.is_numeric(Notation::Point), self.is_numeric(Notation::Comma)) {
            (true, false) => Some(Notation::Point),
            (false, true) => Some(Notation::Comma),
            _ => None,
        }
    }

    /// How the numbers are written, given what the file's other columns prove. An error if it could be either way.
    pub fn notation(&self, proven: Option<Notation>, delimiter: u8) -> Result<Notation, (u64, String)> {
        let plain = self.is_numeric(Notation::Plain);
        let Some(marked) = self.first_marked.clone() else {
            let spaced_groups = !plain && self.is_numeric(Notation::Point);
            return Ok(proven.filter(|_| !plain).unwrap_or(if spaced_groups {
                Notation::Point
            } else {
                Notation::Plain
            }));
        };
        let either = self.is_numeric(Notation::Point) && self.is_numeric(Notation::Comma);
        match self.proves().or(proven.filter(|_| either)) {
            // Between commas, `"1,5"` is as likely a list.
            Some(Notation::Comma) if delimiter == b',' && !plain => Err(marked),
            Some(Notation::Comma) if delimiter != b',' => Ok(Notation::Comma),
            Some(Notation::Point) if !plain => Ok(Notation::Point),
            None if either && (!plain || delimiter == b';') => Err(marked),
            _ => Ok(Notation::Plain),
        }
    }

    /// Why a column of floats is better kept as text, if two of its cells would become one number.
    pub fn why_codes(&self, name: &str) -> Option<String> {
        let (line, [earlier, later]) = self.twins.found.as_ref()?;
        let (column, earlier, later) = (quoted(name), quoted(earlier), quoted(later));
        let advice = format!("if they are one number, pass --type '{name}=float'");
        Some(format!("column {column} is text, because line {line} has {later} and an earlier one {earlier}; {advice}"))
    }

    /// Advice for a column of floats that may hold hexadecimal codes.
    pub fn why_doubt_floats(&self, name: &str) -> Option<String> {
        let (line, cell) = self.first_bare_exponent.as_ref()?;
        let (column, cell) = (quoted(name), quoted(cell));
        Some(format!(
            "line {line}: {cell} in column {column} is read as a number; for codes, pass --type '{name}=text'"
        ))
    }

    /// Advice for a column of floats with `NaN`, which some programs write for no value.
    pub fn why_doubt_nan(&self, name: &str) -> Option<String> {
        let (line, column) = (self.first_nan?, quoted(name));
        Some(format!("line {line}: `NaN` in column {column} is read as a float; if it means no value, pass --null NaN"))
    }

    /// Advice for a column that is text although it holds numbers.
    pub fn why_text(&self, name: &str) -> Option<String> {
        if let Some((line, cell)) = self.first_changed.as_ref().filter(|_| !self.has_words) {
            let (column, cell) = (quoted(name), quoted(cell));
            let advice = format!("to allow that, pass --type '{name}=float'");
            return Some(format!(
                "column {column} is text, because a float would change {cell} on line {line}; {advice}"
            ));
        }
        let (line, word) = self.first_word.as_ref()?;
        let marks_null = !self.several_words && !word.contains(|c: char| c.is_ascii_digit());
        let word_flag = if word.chars().all(char::is_alphanumeric) { word.clone() } else { format!("'{word}'") };
        let flag = if marks_null {
            format!("if that means no value, pass --null {word_flag}")
        } else {
            "see --type".to_owned()
        };
        ((self.numbers + self.amounts) * 2 > self.cells || (marks_null && self.numbers > 0))
            .then(|| format!("column {} is text, because line {line} has {}; {flag}", quoted(name), quoted(word)))
    }
}
