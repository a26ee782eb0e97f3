//! Cutting bytes into rows and cells.
//!
//! csv-core has no errors: it reads the rows after an unclosed quote into the cell, and `"y"z` as `yz`. Here a quoted
//! cell must end at a delimiter or a line end. Otherwise its row is bad, and reading goes on after the line on which it
//! opened.

use std::borrow::Cow;

use memchr::{memchr2, memmem};

use crate::command::input::window::{line_ends, line_len};
use crate::command::input::{BYTE_ORDER_MARK, InputArgs};

/// A collection has no more fields than this, so further cells are only counted.
pub const MOST_CELLS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// A space follows each delimiter, and is no part of the cell.
    pub spaced: bool,
    pub quote: u8,
    pub has_quotes: bool,
    pub comment: Option<u8>,
    pub escape: Option<u8>,
}

#[derive(Clone, Copy)]
pub struct Cell {
    start: usize,
    end: usize,
    pub is_quoted: bool,
    /// It holds a doubled quote or the escape character.
    has_escapes: bool,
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
    /// Zero for a comment.
    pub cell_count: usize,
    pub problem: Option<&'static str>,
}

impl Dialect {
    pub fn new(delimiter: u8, args: &InputArgs) -> Self {
        let (quote, has_quotes) = (args.quote.unwrap_or(b'"'), !args.no_quotes);
        Self { delimiter, spaced: false, quote, has_quotes, comment: args.comment, escape: args.escape }
    }

    // As a call, this was an eighth of the instructions that reading takes.
    #[inline(always)]
    pub fn text(self, cell: Cell, row: &str) -> Cow<'_, str> {
        let text = &row[cell.start..cell.end];
        if cell.has_escapes { self.unescape(text, cell.is_quoted).into() } else { text.into() }
    }

    #[inline(never)]
    fn unescape(self, text: &str, is_quoted: bool) -> String {
        let (bytes, mut plain, mut start, mut at) = (text.as_bytes(), String::with_capacity(text.len()), 0, 0);
        while let Some(offset) = bytes.get(at..).and_then(|rest| self.next_mark(rest)) {
            at += offset;
            if (is_quoted && bytes[at] == self.quote) || self.escape_len(&bytes[at..]) > 1 {
                plain.push_str(&text[start..at]);
                at += 1;
                start = at;
            }
            at += 1;
        }
        plain + &text[start..]
    }

    /// Where the first quote or escape character is.
    #[inline]
    fn next_mark(self, bytes: &[u8]) -> Option<usize> {
        memchr2(self.quote, self.escape.unwrap_or(self.quote), bytes)
    }

    /// The length of the escape that starts `bytes`, or else 1. Only what needs one is escaped, so `C:\temp` stays.
    fn escape_len(self, bytes: &[u8]) -> usize {
        match *bytes {
            [first, ..] if Some(first) != self.escape => 1,
            [_, b'\r', b'\n', ..] => 3,
            [escape, next, ..] if next == escape || next == self.quote || self.ends_cell(next) => 2,
            _ => 1,
        }
    }

    /// Finds the first row of `bytes` and fills `cells`. `None` if it does not end in view.
    pub fn split(self, bytes: &[u8], beyond: Beyond, cells: &mut Vec<Cell>) -> Option<Extent> {
        let ended = beyond == Beyond::Nothing;
        let mut at = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let (mut cell_count, mut may_hold_lines) = (0, self.escape.is_some());
        cells.clear();
        if self.comment.is_some_and(|mark| bytes.get(at) == Some(&mark)) {
            return Some(Extent { len: line_len(bytes, ended)?, line_ends: 1, cell_count, problem: None });
        }
        loop {
            let mut cell = Cell { start: at, end: at, is_quoted: false, has_escapes: false };
            if self.spaced && cell_count > 0 && bytes.get(at) == Some(&b' ') {
                at += 1;
                cell.start = at;
            }
            if bytes.get(at) == Some(&self.quote) && self.has_quotes {
                (may_hold_lines, cell.is_quoted) = (true, true);
                match self.quoted(bytes, beyond, &mut cell)? {
                    Ok(next) => at = next,
                    Err(problem) => {
                        let len = at + line_len(&bytes[at..], ended)?;
                        let problem = Some(self.why_escape(&bytes[..len]).unwrap_or(problem));
                        return Some(Extent { len, line_ends: line_ends(&bytes[..len]), cell_count, problem });
                    }
                }
            } else if self.escape.is_some() {
                while bytes.get(at).is_some_and(|&byte| !self.ends_cell(byte)) {
                    cell.has_escapes |= Some(bytes[at]) == self.escape;
                    at += self.escape_len(&bytes[at..]);
                }
                cell.end = at;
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
                let line_ends = if may_hold_lines { line_ends(&bytes[..len]) } else { 1 };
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
            let Some(offset) = self.next_mark(&bytes[at..]) else {
                return match beyond {
                    Beyond::More => None,
                    Beyond::Nothing => Some(Err(UNCLOSED)),
                    Beyond::PastLimit => {
                        Some(Err("a quote is not closed within the size limit, a quarter of --memory"))
                    }
                };
            };
            cell.end = at + offset;
            at = cell.end
                + match bytes[cell.end..] {
                    [first, next, ..] if first == self.quote && next == self.quote => 2,
                    [first, ..] if first == self.quote => break,
                    _ => self.escape_len(&bytes[cell.end..]),
                };
            cell.has_escapes = true;
        }
        at = cell.end + 1;
        at += bytes[at..].iter().take_while(|&&byte| byte == b' ' && byte != self.delimiter).count();
        Some(match bytes.get(at) {
            Some(&byte) if !self.ends_cell(byte) && line_ends(&bytes[cell.start..at]) > 0 => Err(UNCLOSED),
            Some(&byte) if !self.ends_cell(byte) => {
                Err("text follows a closing quote; if quotes are ordinary text in this file, pass --no-quotes")
            }
            _ => Ok(at),
        })
    }

    /// The likely cause of a bad row that has a backslash before a quote or a delimiter.
    pub fn why_escape(self, row: &[u8]) -> Option<&'static str> {
        let is_there = |byte| memmem::find(row, &[b'\\', byte]).is_some();
        (self.escape.is_none() && (is_there(self.quote) || is_there(self.delimiter)))
            .then_some("a backslash comes before a quote or a delimiter; if it escapes it, pass --escape '\\'")
    }

    #[inline]
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Whether a row holds nothing but delimiters, spaces and empty quotes. A lone `""` is one empty cell.
    #[inline]
    pub fn is_blank(self, row: &[u8], cells: &[Cell]) -> bool {
        let is_empty = |cell: &Cell| row[cell.start..cell.end].trim_ascii().is_empty();
        cells.iter().all(is_empty) && (cells.len() > 1 || !row.starts_with(&[self.quote]))
    }
}
