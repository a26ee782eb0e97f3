//! Telling the header from titles above it and from rows below it.
//!
//! A title that is narrower than the table gives itself away. One as wide has the form of a header, so the first row
//! loses its place only to two signs that agree. One sign alone is a doubt, which the user is told.

use std::collections::HashSet;

use super::head::{Seen, cells_in, is_number, number_columns, usual_width};
use crate::command::input::InputArgs;
use crate::command::names::loose;

const MOST_WIDE_TITLES: usize = 10;

/// Words that are far more often a column's name than a cell.
const COMMON_NAMES: &str = "address age amount category city code country date description email field firstname id \
                            key lastname name phone price quantity status title type value zip";

/// Words that stand for no value, so that among numbers they are no sign of a header.
const GAPS: &str = "missing n.a. n/a na nan nil none null tbd unknown";

#[derive(Clone, Copy, Default)]
pub struct Titles {
    /// The rows above the header.
    pub count: usize,
    /// A later row that could be the header too.
    pub rival: Option<usize>,
}

impl Titles {
    pub fn find(rows: &[Seen], args: &InputArgs) -> Self {
        if args.header_line.is_some() || args.no_header {
            return Self::default();
        }
        let narrow = narrow_titles(rows);
        let mut titles = Self { count: narrow.unwrap_or(0), rival: None };
        let rest = &rows[titles.count..];
        for at in 1..rest.len().min(MOST_WIDE_TITLES + 1) {
            match weigh(&rest[..at], &rest[at], &rest[at + 1..], args) {
                Verdict::Header => return Self { count: titles.count + at, rival: None },
                Verdict::Doubt => titles.rival = titles.rival.or(Some(titles.count + at)),
                Verdict::Row => {}
            }
        }
        titles
    }
}

/// How many first rows fill fewer cells than the table has, and have evidence that a header follows them.
fn narrow_titles(rows: &[Seen]) -> Option<usize> {
    let width = usual_width(&rows[rows.len() / 2..]);
    let is_sparse = |row: &Seen| row.filled().count() * 2 <= width && !row.cells.is_empty();
    let sparse = rows.iter().take_while(|row| is_sparse(row)).count();
    let narrow = rows.iter().take_while(|row| row.filled().count() < width && !row.cells.is_empty()).count();
    let is_header = |at: usize| {
        let Some((header, body)) = rows[at..].split_first().filter(|_| at > 0) else { return false };
        let has_names = !header.filled().any(|cell| is_number(cell))
            && header.filled().collect::<HashSet<_>>().len() == header.filled().count();
        let heads_numbers = number_columns(body, width).any(|column| !header.is_empty_from(column));
        let unpadded = rows[..at].iter().all(|row| row.cell_count < width);
        let above_are_words =
            !rows[1..at].iter().any(|row| row.cell_count == width && row.filled().any(|cell| is_number(cell)));
        let set_apart = header.after_blank && (has_names || unpadded) && (unpadded || at <= sparse);
        let named = has_names && at <= sparse && above_are_words && (heads_numbers || (unpadded && width > 2));
        (width - 1..=width + 1).contains(&header.cell_count) && !is_sparse(header) && (set_apart || named)
    };
    [narrow, sparse].into_iter().find(|&at| is_header(at))
}

enum Verdict {
    Header,
    Doubt,
    Row,
}

/// Whether `row` is the header, although the first of the rows `above` it could be.
fn weigh(above: &[Seen], row: &Seen, body: &[Seen], args: &InputArgs) -> Verdict {
    let are_titles = |rows: &[Seen]| rows.iter().all(|title| looks_like_title(title, row, body));
    let titled = are_titles(above);
    let set_apart = row.after_blank && !body.iter().chain(&above[1..]).any(|other| other.after_blank);

    let names: Vec<_> = row.cells[..row.width()].iter().map(|cell| cell.trim()).collect();
    let is_short_row = names.len() == 1 && above[0].cell_count > 1;
    if is_short_row || !could_name(&names, body, args) {
        return if titled && set_apart && !is_short_row { Verdict::Doubt } else { Verdict::Row };
    }
    let below = |column| cells_in(body, column).filter(|cell| !is_gap(cell, args)).map(Shape::of);
    let stands_out = |column: usize| {
        // Codes such as `6C5D3A` have any shape, by chance.
        let is_word = !names[column].contains(char::is_numeric);
        is_word && below(column).next().is_some() && below(column).all(|shape| shape != Shape::of(names[column]))
    };
    let common_names = |row: &Seen| row.filled().filter(|cell| is_among(COMMON_NAMES, cell)).count();
    let heads_values = (0..names.len()).any(|column| stands_out(column) && below(column).all(|it| it == Shape::Value));
    let restyled = body.len() > 1 && (0..names.len()).all(stands_out);
    let rival_names = if titled { 0 } else { common_names(&above[0]) };
    let familiar = common_names(row) > rival_names && body.iter().all(|other| common_names(other) == 0);

    // Below a header and some rows, a word among numbers is only an odd cell.
    let follows_rows = above.len() > 1 && !titled && !(set_apart && are_titles(&above[1..]));
    let differs = restyled || (heads_values && !follows_rows);
    let named = familiar || (differs && rival_names == 0);
    if (titled && set_apart) || ((titled || set_apart) && named) || (differs && familiar && common_names(row) > 1) {
        return Verdict::Header;
    }
    // `name,` is a header that lacks a name.
    let is_lone_name = above[0].width() == 1 && common_names(&above[0]) == 1;
    let has_sign = match follows_rows {
        true => set_apart && heads_values,
        false => heads_values || (rival_names == 0 && !is_lone_name && (titled || set_apart)),
    };
    if has_sign && !body.is_empty() { Verdict::Doubt } else { Verdict::Row }
}

/// Whether `names` are distinct words or years, one for each column of `body`, that do not come again in their columns.
fn could_name(names: &[&str], body: &[Seen], args: &InputArgs) -> bool {
    let is_name = |(column, name): (usize, &&str)| {
        let is_only_year = year(name).is_some() && cells_in(body, column).all(|cell| year(cell).is_none());
        (Shape::of(name) != Shape::Value || is_only_year)
            && !is_gap(name, args)
            && cells_in(body, column).all(|cell| cell != *name)
    };
    names.iter().any(|name| year(name).is_none())
        && names.iter().enumerate().all(is_name)
        && names.iter().collect::<HashSet<_>>().len() == names.len()
        && body.iter().filter(|row| row.width() > names.len()).count() * 2 <= body.len()
}

/// Whether `row` has the wrong width for `header`, or a label and its value, as in `Exported,2024-01-05`.
fn looks_like_title(row: &Seen, header: &Seen, body: &[Seen]) -> bool {
    let is_stray_value = |&(column, cell): &(usize, &String)| {
        let could_be_data = is_number(cell) && year(cell).is_none() && cells_in(body, column).any(is_number);
        is_value(cell) && !could_be_data
    };
    let is_label = |column| row.cells.get(column).is_some_and(|cell: &String| cell.trim_end().ends_with(':'));
    !(header.width()..=header.cell_count).contains(&row.width())
        || (is_label(0) && !is_label(1))
        || row.cells.iter().enumerate().filter(is_stray_value).count() == 1
}

/// How a cell is written.
#[derive(PartialEq)]
enum Shape {
    /// A number, a date or a time.
    Value,
    Lower,
    Upper,
    Mixed,
}

impl Shape {
    fn of(cell: &str) -> Self {
        let count = |is: fn(char) -> bool| cell.chars().filter(|c| is(*c)).count();
        match (count(char::is_lowercase), count(char::is_uppercase)) {
            _ if count(char::is_numeric) > count(char::is_alphabetic) => Self::Value,
            (_, 0) => Self::Lower,
            (0, _) => Self::Upper,
            _ => Self::Mixed,
        }
    }
}

/// A number, a date or a time, but not a name such as `ISO3166`.
fn is_value(cell: &str) -> bool {
    Shape::of(cell) == Shape::Value && cell.split(' ').any(|word| word.starts_with(char::is_numeric))
}

fn is_gap(cell: &str, args: &InputArgs) -> bool {
    !cell.contains(char::is_alphanumeric) || args.is_null(cell) || is_among(GAPS, cell)
}

fn is_among(words: &str, cell: &str) -> bool {
    const LONGEST_BYTES: usize = 20;
    let cell = (cell.len() <= LONGEST_BYTES).then(|| loose(cell));
    cell.is_some_and(|cell| words.split(' ').any(|word| word == cell))
}

/// Whether no column of numbers has a word above it, or without such columns, a date stands above dates. Years are
/// fine names.
pub fn looks_like_data(header: &Seen, body: &[Seen]) -> bool {
    let names: Vec<_> = number_columns(body, header.cells.len()).map(|column| header.cells[column].trim()).collect();
    if names.is_empty() {
        let pattern = |cell: &str| cell.trim().replace(char::is_numeric, "");
        return header.cells.iter().enumerate().any(|(column, name)| {
            let alike = |cell| is_value(cell) && pattern(cell) == pattern(name);
            is_value(name) && cells_in(body, column).count() > 0 && cells_in(body, column).all(alike)
        });
    }
    let years: Option<Vec<_>> = names.iter().map(|name| year(name)).collect();
    let are_years =
        years.is_some_and(|years: Vec<u16>| years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b));
    names.iter().all(|name| is_number(name)) && !are_years
}

fn year(cell: &str) -> Option<u16> {
    cell.trim().parse().ok().filter(|year| (1800..2200).contains(year))
}
