//! The name and the type of each column.

use std::collections::HashSet;

use crate::{FieldPath, Value};

use super::infer::Evidence;
use super::zeros::Padding;
use crate::command::failure::{Failure, Result};
use crate::command::input::Context;
use crate::command::names::{FieldNames, loose};
use crate::command::output::quoted;
use crate::command::types::{Notation, Type};

pub struct Column {
    pub path: FieldPath,
    /// `None` until a cell has a value.
    pub kind: Option<Type>,
    pub notation: Notation,
    origin: Origin,
    padding: Padding,
}

#[derive(PartialEq)]
enum Origin {
    /// From `--type`: a cell that does not fit is a bad row.
    Declared,
    Inferred,
    /// Inferred, and a cell has not fitted.
    Warned,
}

/// Gives each column a name of its own, spelled as the collection spells it.
pub fn name(
    written: &[String],
    known: &FieldNames,
    has_header: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<FieldPath>> {
    let written: Vec<_> =
        written.iter().map(|name| name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')).collect();
    let in_header: HashSet<_> = written.iter().copied().collect();
    let known: HashSet<_> = known.top_level().collect();
    let mut absent: Vec<_> = known.difference(&in_header).map(|name| (loose(name), *name)).collect();
    absent.sort_unstable();
    let respelled = |name: &str| {
        let key = loose(name);
        let found = absent.get(absent.partition_point(|(other, _)| *other < key))?;
        (found.0 == key && !known.contains(name)).then_some(found.1)
    };

    let (mut taken, mut paths) = (HashSet::new(), Vec::new());
    for (number, &name) in (1..).zip(&written) {
        let base =
            if name.is_empty() { format!("column_{number}") } else { respelled(name).unwrap_or(name).to_owned() };
        let mut unique = base.clone();
        let mut suffixes = 2..;
        while taken.contains(&unique) || (unique != name && in_header.contains(&*unique)) {
            unique = format!("{base}_{}", suffixes.next().unwrap_or(number));
        }
        if has_header && unique != name {
            let was = if name.is_empty() { "has no name".to_owned() } else { format!("is headed {}", quoted(name)) };
            notes.push(format!("column {number} {was} and is loaded as {}", quoted(&unique)));
        }
        paths.push(FieldPath::from_names([&unique])?);
        taken.insert(unique);
    }
    Ok(paths)
}

/// Types each column by its flag, or else as the collection remembers it, or else by the sample.
pub(super) fn settle(
    paths: Vec<FieldPath>,
    sample: &[Evidence],
    delimiter: u8,
    context: &mut Context,
) -> Result<Vec<Column>> {
    let proofs: Vec<_> = sample.iter().filter_map(Evidence::proves).collect();
    let proven = proofs.first().copied().filter(|first| proofs.iter().all(|other| other == first));
    let mut columns = Vec::new();
    for (path, evidence) in paths.into_iter().zip(sample) {
        let declared = context.declared.types.iter().rfind(|(field, _)| *field == path).map(|(_, kind)| *kind);
        let remembered = context.types.get(path.as_str()).copied();
        let name = quoted(path.as_str());
        let is_id = declared.is_none() && context.declared.id.contains(&path);
        let notation = match context.args.decimal {
            _ if is_id || declared.or(remembered) == Some(Type::Text) => Notation::Plain,
            Some(notation) => notation,
            None => evidence.notation(proven, delimiter).map_err(|(line, text)| {
                let advice = format!("pass --decimal point, --decimal comma or --type '{path}=text'");
                Failure::new(format_args!(
                    "line {line}: {} in column {name} can be read in two ways; {advice}",
                    quoted(&text)
                ))
            })?,
        };
        let kind = match (declared, remembered, evidence.kind(notation)) {
            // Only integers and text print as they were written.
            (None, None, Some(Type::Float | Type::Bool)) if is_id => Some(Type::Text),
            (None, Some(Type::Integer), Some(Type::Float)) if !is_id => Some(Type::Float),
            (None, None, Some(Type::Float)) if let Some(note) = evidence.why_codes(path.as_str()) => {
                context.notes.push(note);
                Some(Type::Text)
            }
            (None, None, Some(Type::Float)) => {
                context.notes.extend(evidence.why_doubt_floats(path.as_str()));
                context.notes.extend(evidence.why_doubt_nan(path.as_str()));
                Some(Type::Float)
            }
            (None, None, Some(Type::Text)) => {
                context.notes.extend(evidence.why_text(path.as_str()));
                Some(Type::Text)
            }
            (_, _, inferred) => declared.or(remembered).or(inferred),
        };
        if context.args.decimal.is_none()
            && notation != Notation::Plain
            && matches!(kind, Some(Type::Integer | Type::Float))
        {
            let example = if notation == Notation::Comma { "1.234,5" } else { "1,234.5" };
            context.notes.push(format!("column {name} is read as numbers written like {example}"));
        }
        columns.push(Column {
            path,
            kind,
            notation,
            origin: if declared.is_some() { Origin::Declared } else { Origin::Inferred },
            padding: Padding::default(),
        });
    }
    Ok(columns)
}

impl Column {
    pub fn is_declared(&self) -> bool {
        self.origin == Origin::Declared
    }

    /// The value of a cell that is not blank, or `None` if it does not fit.
    #[inline]
    pub fn value(&self, text: &str) -> Option<Value> {
        let kind = self.kind.unwrap_or(Type::Text);
        if self.is_declared() { kind.convert(text, self.notation) } else { kind.read(text, self.notation) }
    }

    /// Puts the value of a cell that is not null in `slot`, reusing its memory. An error makes the row bad.
    #[inline]
    pub fn read(&mut self, text: &str, slot: &mut Value, line: u64, notes: &mut Vec<String>) -> Result<(), String> {
        // `""` says nothing of the column's type.
        if text.is_empty() && self.kind.is_none() {
            *slot = text.into();
            return Ok(());
        }
        match (*self.kind.get_or_insert(Type::Text), slot) {
            (Type::Text, Value::Text(old)) => text.clone_into(old),
            (kind, slot) => match kind.read(text, self.notation) {
                Some(value) => {
                    *slot = value;
                    if kind == Type::Float && self.origin != Origin::Declared {
                        self.watch_zeros(text, line, notes);
                    }
                }
                None => *slot = self.misfit(kind, text, line, notes)?,
            },
        }
        Ok(())
    }

    #[inline]
    fn watch_zeros(&mut self, text: &str, line: u64, notes: &mut Vec<String>) {
        if let Some(padded) = self.padding.add(text) {
            let (path, padded) = (&self.path, quoted(padded));
            notes.push(format!(
                "line {line}: column {} has fractions of several lengths, and {padded} loses its last zero; \
                 if these are codes, pass --type '{path}=text'",
                quoted(path.as_str())
            ));
        }
    }

    #[cold]
    fn misfit(&mut self, kind: Type, text: &str, line: u64, notes: &mut Vec<String>) -> Result<Value, String> {
        if text.trim().is_empty() {
            return Ok(Value::Null);
        }
        let problem =
            || format!("{} does not fit the {} column {}", quoted(text), kind.name(), quoted(self.path.as_str()));
        match self.origin {
            Origin::Declared => return kind.convert(text, self.notation).ok_or_else(problem),
            Origin::Inferred => {
                notes.push(format!("line {line}: {}; such cells are kept as text (see --type and --null)", problem()));
                self.origin = Origin::Warned;
            }
            Origin::Warned => {}
        }
        Ok(text.into())
    }
}
