//! Cutting bytes into rows and cells.
//!
//! The csv crate forgives an unclosed quote by reading the following rows into the cell. Here a quoted cell must end
//! at a delimiter or a line end. Otherwise its row is bad, and reading goes on after the line on which it opened.

use std::borrow::Cow;

use memchr::memchr;

use crate::input::InputArgs;
use crate::input::window::{line_ends, line_len};

/// A collection has no more fields than this, so further cells are only counted.
pub const MOST_CELLS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// A space follows each delimiter, and is no part of the cell.
    pub spaced: bool,
    pub quotes: bool,
}

#[derive(Clone, Copy)]
pub struct Cell {
    start: usize,
    end: usize,
    doubled_quotes: bool,
}

impl Cell {
    #[inline]
    pub fn text(self, row: &str) -> Cow<'_, str> {
        let text = &row[self.start..self.end];
        if self.doubled_quotes { text.replace("\"\"", "\"").into() } else { text.into() }
    }
}

/// What is known of the bytes after those in view.
#[derive(Clone, Copy, PartialEq)]
pub enum Beyond {
    More,
    Nothing,
    /// There are more, but the row may not grow.
    PastLimit,
}

impl Beyond {
    /// For the row that starts the `rest` of a sample, so that one unclosed quote does not hide the rows after it.
    pub fn of_sample(rest: &[u8], ended: bool) -> Self {
        const LIKELY_ROW_BYTES: usize = 256 << 10;
        match ended {
            true => Self::Nothing,
            false if rest.len() > LIKELY_ROW_BYTES => Self::PastLimit,
            false => Self::More,
        }
    }
}

/// Where a row ends.
pub struct Extent {
    pub len: usize,
    pub line_ends: u64,
    pub cell_count: usize,
    pub problem: Option<&'static str>,
}

impl Dialect {
    pub fn new(delimiter: u8, args: &InputArgs) -> Self {
        Self { delimiter, spaced: false, quotes: !args.no_quotes }
    }

    /// Finds the first row of `bytes` and fills `cells`. `None` if it does not end in view.
    pub fn split(self, bytes: &[u8], beyond: Beyond, cells: &mut Vec<Cell>) -> Option<Extent> {
        let ended = beyond == Beyond::Nothing;
        let (mut at, mut cell_count, mut any_quoted) = (0, 0, false);
        cells.clear();
        loop {
            let mut cell = Cell { start: at, end: at, doubled_quotes: false };
            if self.spaced && cell_count > 0 && bytes.get(at) == Some(&b' ') {
                at += 1;
                cell.start = at;
            }
            if bytes.get(at) == Some(&b'"') && self.quotes {
                any_quoted = true;
                match self.quoted(bytes, beyond, &mut cell)? {
                    Ok(next) => at = next,
                    Err(problem) => {
                        let len = at + line_len(&bytes[at..], ended)?;
                        return Some(Extent {
                            len,
                            line_ends: line_ends(&bytes[..len]),
                            cell_count,
                            problem: Some(problem),
                        });
                    }
                }
            } else {
                while bytes.get(at).is_some_and(|&byte| !self.ends_cell(byte)) {
                    at += 1;
                }
                cell.end = at;
            }
            cell_count += 1;
            if cell_count <= MOST_CELLS {
                cells.push(cell);
            }
            if bytes.get(at) != Some(&self.delimiter) {
                let len = at + line_len(&bytes[at..], ended)?;
                let line_ends = if any_quoted { line_ends(&bytes[..len]) } else { 1 };
                return Some(Extent { len, line_ends, cell_count, problem: None });
            }
            at += 1;
        }
    }

    /// Narrows `cell`, which starts at a quote, to what the quotes hold, and returns where the next delimiter is.
    fn quoted(self, bytes: &[u8], beyond: Beyond, cell: &mut Cell) -> Option<Result<usize, &'static str>> {
        const UNCLOSED: &str = "a quote is not closed";

        cell.start += 1;
        let mut at = cell.start;
        loop {
            let Some(offset) = memchr(b'"', &bytes[at..]) else {
                return match beyond {
                    Beyond::More => None,
                    Beyond::Nothing => Some(Err(UNCLOSED)),
                    Beyond::PastLimit => {
                        Some(Err("a quote is not closed within the size limit, a quarter of --memory"))
                    }
                };
            };
            cell.end = at + offset;
            at = cell.end + 1;
            if bytes.get(at) != Some(&b'"') {
                break;
            }
            cell.doubled_quotes = true;
            at += 1;
        }
        at += bytes[at..].iter().take_while(|&&byte| byte == b' ' && byte != self.delimiter).count();
        Some(match bytes.get(at) {
            Some(&byte) if !self.ends_cell(byte) && line_ends(&bytes[cell.start..at]) > 0 => Err(UNCLOSED),
            Some(&byte) if !self.ends_cell(byte) => {
                Err("text follows a closing quote; if quotes are ordinary text in this file, pass --no-quotes")
            }
            _ => Ok(at),
        })
    }

    #[inline]
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Whether a row holds nothing but delimiters, spaces and empty quotes. A lone `""` is one empty cell.
    #[inline]
    pub fn is_blank(self, row: &[u8], cells: &[Cell]) -> bool {
        let is_empty = |cell: &Cell| row[cell.start..cell.end].trim_ascii().is_empty();
        cells.iter().all(is_empty) && (cells.len() > 1 || !row.starts_with(b"\""))
    }
}
