//! A file's first rows, from which its layout is judged.

use std::collections::HashMap;

use super::split::{Beyond, Dialect, MOST_CELLS};
use crate::command::input::window::Window;
use crate::command::types::{Notation, Type, not_finite};

const ROWS_SEEN: usize = 100;

/// A row of the sample that is not blank.
pub struct Seen {
    pub line: u64,
    pub start: usize,
    pub end: usize,
    pub cells: Vec<String>,
    pub cell_count: usize,
    pub after_blank: bool,
    pub problem: Option<String>,
}

impl Seen {
    pub fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.trim().is_empty())
    }

    /// The cells up to the last that is filled.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn is_empty_from(&self, column: usize) -> bool {
        self.cells.iter().skip(column).all(|cell| cell.trim().is_empty())
    }
}

pub fn sample(window: &Window, dialect: Dialect) -> Vec<Seen> {
    let bytes = window.bytes();
    let (mut rows, mut spans, mut start, mut line, mut after_blank) = (Vec::new(), Vec::new(), 0, window.line, false);
    let mut cells_kept = 0;
    while start < bytes.len()
        && rows.len() < ROWS_SEEN
        && cells_kept < 2 * MOST_CELLS
        && let Some(extent) =
            dialect.split(&bytes[start..], Beyond::of_sample(&bytes[start..], window.ended()), &mut spans)
    {
        let end = start + extent.len;
        let blank = extent.problem.is_none() && dialect.is_blank(&bytes[start..end], &spans);
        if !blank {
            let text = window.decoded.text(&bytes[start..end]);
            // Invalid text keeps its shape, so that the delimiter is found and the real cause is named.
            let ascii =
                || bytes[start..end].iter().map(|&byte| if byte.is_ascii() { byte.into() } else { '?' }).collect();
            let shape = text.as_ref().map_or_else(|_| ascii(), |text| text.to_string());
            let cells = spans.iter().map(|cell| dialect.text(*cell, &shape).into_owned()).collect();
            let problem = extent.problem.map(str::to_owned).or(text.err());
            cells_kept += spans.len();
            rows.push(Seen { line, start, end, cells, cell_count: extent.cell_count, after_blank, problem });
        }
        let is_comment = blank && spans.is_empty();
        (start, line, after_blank) = (end, line + extent.line_ends, if is_comment { after_blank } else { blank });
    }
    rows
}

/// The commonest number of cells; of equally common ones, the greatest.
pub fn usual_width(rows: &[Seen]) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    rows.iter().for_each(|row| *counts.entry(row.cell_count).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(1, |(width, _)| width.max(1))
}

/// The filled cells of a column, trimmed.
pub fn cells_in(rows: &[Seen], column: usize) -> impl Iterator<Item = &str> {
    rows.iter().filter_map(move |row| Some(row.cells.get(column)?.trim())).filter(|cell| !cell.is_empty())
}

/// The columns in which most filled cells are numbers.
pub fn number_columns(rows: &[Seen], width: usize) -> impl Iterator<Item = usize> {
    (0..width.min(MOST_CELLS)).filter(|&column| {
        cells_in(rows, column).filter(|cell| is_number(cell)).count() * 2 > cells_in(rows, column).count()
    })
}

pub fn is_number(cell: &str) -> bool {
    let fits = |notation| Type::Float.convert(cell, notation).is_some();
    not_finite(cell).is_none() && [Notation::Plain, Notation::Comma].into_iter().any(fits)
}
