//! CSV that a spreadsheet can open safely, and that our reader gives back as it was.
//!
//! Null is an empty cell, and an empty text is `""`. A row of nothing but nulls would be a blank row, which readers
//! skip. So one of its cells is written as `""`, in a column of numbers, where that is null too. If the row has no such
//! column, CSV cannot hold it, and [`Sheet::check_nulls`] says so.

use std::io::{self, Write};

use super::{counted, printable};
use crate::command::failure::{Failure, Result};
use crate::command::types::number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formulas {
    /// Text that a spreadsheet would run gets an apostrophe before it.
    Guarded,
    Raw,
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// Somebody's text, which may be a formula.
    Text(&'a str),
    /// A value that we spell out and that is read back as text, such as bytes.
    Spelled(&'a str),
    /// A value that is read back with its type, such as a number.
    Typed(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    WhereNeeded,
    Always,
    AllText,
    /// A cell that needs quotes is an error.
    Never,
}

#[derive(Clone, Debug)]
pub struct Style {
    pub delimiter: u8,
    pub quote: u8,
    /// Comes before a quote inside quotes.
    pub escape: u8,
    pub line_end: u8,
    pub null: String,
    pub quoting: Quoting,
    pub formulas: Formulas,
    /// Control characters are escaped for a terminal.
    pub is_on_terminal: bool,
}

impl Style {
    pub fn new(formulas: Formulas) -> Self {
        Self {
            delimiter: b',',
            quote: b'"',
            escape: b'"',
            line_end: b'\n',
            null: String::new(),
            quoting: Quoting::WhereNeeded,
            formulas,
            is_on_terminal: false,
        }
    }
}

/// What a reader would take a column for, from its cells so far. Of two, the greater holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Unknown,
    Typed,
    Text,
}

struct Column {
    content: Content,
    /// The first row of nulls that has its `""` here.
    first_stand_in: Option<u64>,
}

pub struct Sheet {
    style: Style,
    /// The bytes that make a cell need quotes.
    is_special: [bool; 256],
    columns: Vec<Column>,
    rows: u64,
    guarded_cells: u64,
}

impl Sheet {
    /// `columns` has what is known of each beforehand.
    pub fn new(style: Style, columns: impl IntoIterator<Item = Content>) -> Self {
        let mut is_special = [false; 256];
        // A spreadsheet may split at semicolons or tabs instead, which would start a new cell unguarded.
        for byte in [style.delimiter, style.quote, style.escape, style.line_end, b',', b';', b'\t', b'\n', b'\r'] {
            is_special[usize::from(byte)] = true;
        }
        let columns = columns.into_iter().map(|content| Column { content, first_stand_in: None }).collect();
        Self { style, is_special, columns, rows: 0, guarded_cells: 0 }
    }

    pub fn write_header(&mut self, out: &mut impl Write, names: &[impl AsRef<str>]) -> io::Result<()> {
        let cells = Vec::from_iter(names.iter().map(|name| Cell::Text(name.as_ref())));
        self.write_cells(out, &cells)
    }

    pub fn write_row(&mut self, out: &mut impl Write, cells: &[Cell<'_>]) -> io::Result<()> {
        self.rows += 1;
        let mut is_blank = self.style.null.is_empty();
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            column.content = column.content.max(match cell {
                Cell::Null => continue,
                Cell::Typed(_) => Content::Typed,
                Cell::Text(_) | Cell::Spelled(_) => Content::Text,
            });
            is_blank = false;
        }
        if !is_blank || self.columns.is_empty() {
            return self.write_cells(out, cells);
        }
        let with = |content| self.columns.iter().position(|column| column.content == content);
        let at = with(Content::Typed).or_else(|| with(Content::Unknown)).unwrap_or(0);
        self.columns[at].first_stand_in.get_or_insert(self.rows);
        let mut cells = cells.to_vec();
        cells[at] = Cell::Spelled("");
        self.write_cells(out, &cells)
    }

    fn write_cells(&mut self, out: &mut impl Write, cells: &[Cell<'_>]) -> io::Result<()> {
        for (at, cell) in cells.iter().enumerate() {
            if at > 0 {
                out.write_all(&[self.style.delimiter])?;
            }
            self.write_cell(out, *cell)?;
        }
        out.write_all(&[self.style.line_end])
    }

    fn write_cell(&mut self, out: &mut impl Write, cell: Cell<'_>) -> io::Result<()> {
        let Style { quote, escape, quoting, formulas, ref null, .. } = self.style;
        let (Cell::Text(text) | Cell::Spelled(text) | Cell::Typed(text)) = cell else {
            return out.write_all(null.as_bytes());
        };
        let is_guarded = formulas == Formulas::Guarded && matches!(cell, Cell::Text(_)) && is_formula(text);
        self.guarded_cells += u64::from(is_guarded);
        let guard: &[u8] = if is_guarded { b"'" } else { b"" };
        let text = if self.style.is_on_terminal { printable(text) } else { text.into() };
        let would_be_null = text.trim_ascii().is_empty() || text == **null;
        let has_quotes = match quoting {
            Quoting::Always => true,
            Quoting::AllText if !matches!(cell, Cell::Typed(_)) => true,
            Quoting::Never if would_be_null || text.bytes().any(|byte| self.ends_cell(byte)) => {
                let cell = super::quoted(&text);
                return Err(io::Error::other(format!("{cell} in row {} needs quotes to be read back", self.rows)));
            }
            Quoting::Never => false,
            Quoting::WhereNeeded | Quoting::AllText => {
                would_be_null
                    || text.bytes().chain(guard.iter().copied()).any(|byte| self.is_special[usize::from(byte)])
                    // To PostgreSQL, this alone on a line ends the data.
                    || text == "\\."
            }
        };
        if !has_quotes {
            out.write_all(guard)?;
            return out.write_all(text.as_bytes());
        }
        out.write_all(&[quote])?;
        for piece in [guard, text.as_bytes()] {
            for run in piece.split_inclusive(|byte| *byte == quote || *byte == escape) {
                match run {
                    [start @ .., last] if *last == quote || *last == escape => {
                        out.write_all(start)?;
                        out.write_all(&[escape, *last])?;
                    }
                    plain => out.write_all(plain)?,
                }
            }
        }
        out.write_all(&[quote])
    }

    fn ends_cell(&self, byte: u8) -> bool {
        [self.style.delimiter, self.style.line_end, b'\n', b'\r'].contains(&byte)
    }

    /// After the last row, fails if a row of nulls would be read back as something else.
    pub fn check_nulls(&self, advice: &str) -> Result<()> {
        let untyped = self.columns.iter().filter(|column| column.content != Content::Typed);
        match untyped.filter_map(|column| column.first_stand_in).min() {
            Some(row) => Err(Failure::new(format_args!(
                "row {row} has only nulls, which CSV cannot tell from an empty text or a blank line; {advice}"
            ))),
            None => Ok(()),
        }
    }

    pub fn guarded_cells(&self) -> u64 {
        self.guarded_cells
    }
}

/// What a reader of the output would not expect.
pub fn guard_note(guarded_cells: u64) -> Option<String> {
    let cells = counted(guarded_cells, "cell");
    (guarded_cells > 0)
        .then(|| format!("put an apostrophe before {cells} that a spreadsheet would run; --raw leaves it out"))
}

fn is_formula(text: &str) -> bool {
    let starts_one = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    (starts_one || text.starts_with(['\t', '\r'])) && number(text).is_none()
}
