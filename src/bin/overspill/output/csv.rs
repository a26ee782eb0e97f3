//! Documents as CSV that a spreadsheet can open safely.

use std::collections::HashMap;
use std::io::{self, Write};

use overspill::{Document, Value};

use super::{cell_text, counted, printable};
use crate::types::number;

pub(super) struct Sheet {
    /// Taken when it is written.
    header: Option<Vec<String>>,
    places: HashMap<String, usize>,
    raw: bool,
    guarded_cells: u64,
    blank_lines: u64,
}

impl Sheet {
    pub(super) fn new(columns: Vec<String>, raw: bool) -> Self {
        let places = columns.iter().cloned().zip(0..).collect();
        Self { places, header: Some(columns), raw, guarded_cells: 0, blank_lines: 0 }
    }

    /// What a reader of the output would not expect.
    pub(super) fn notes(&self) -> Vec<String> {
        let (cells, lines) = (counted(self.guarded_cells, "cell"), counted(self.blank_lines, "blank line"));
        let guarded = format!("put an apostrophe before {cells} that a spreadsheet would run; --raw leaves it out");
        let blank = format!("wrote {lines} for rows of one null, which many readers skip; --with-id adds a column");
        let notes = [(self.guarded_cells, guarded), (self.blank_lines, blank)];
        notes.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| note).collect()
    }

    pub(super) fn write_header_once(&mut self, out: &mut impl Write, terminal: bool) -> io::Result<()> {
        let Some(header) = self.header.take().filter(|header| !header.is_empty()) else { return Ok(()) };
        let names: Vec<Value> = header.into_iter().map(Value::Text).collect();
        self.write_row(out, &names.iter().collect::<Vec<_>>(), terminal)
    }

    pub(super) fn write(&mut self, out: &mut impl Write, document: &Document, terminal: bool) -> io::Result<()> {
        self.write_header_once(out, terminal)?;
        let mut row = vec![&Value::Null; self.places.len()];
        for (name, value) in document.iter() {
            if let Some(&at) = self.places.get(name) {
                row[at] = value;
            }
        }
        self.write_row(out, &row, terminal)
    }

    fn write_row(&mut self, out: &mut impl Write, row: &[&Value], terminal: bool) -> io::Result<()> {
        self.blank_lines += u64::from(matches!(row, [Value::Null]));
        for (at, value) in row.iter().enumerate() {
            let text = cell_text(value);
            let guard = if !self.raw && value.as_str().is_some_and(is_formula) { "'" } else { "" };
            self.guarded_cells += u64::from(!guard.is_empty());
            let text = if terminal { printable(&text) } else { (&*text).into() };
            let comma = if at == 0 { "" } else { "," };
            // A spreadsheet may split at semicolons or tabs instead, which would start a new cell unguarded.
            if text.contains([',', ';', '\t', '"', '\n', '\r']) || value.as_str() == Some("") {
                write!(out, "{comma}\"{guard}{}\"", text.replace('"', "\"\""))?;
            } else {
                [comma, guard, &text].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
            }
        }
        out.write_all(b"\n")
    }
}

fn is_formula(text: &str) -> bool {
    let starts_one = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    (starts_one || text.starts_with(['\t', '\r'])) && number(text).is_none()
}
