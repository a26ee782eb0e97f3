//! Documents as CSV.

use std::collections::HashMap;
use std::io::{self, Write};

use overspill::command::output::sheet::{Cell, Content, Sheet, Style, guard_note};
use overspill::{Document, Value};

use super::cell_text;
use crate::failure::Result;

pub(super) struct Csv {
    /// Taken when it is written.
    header: Option<Vec<String>>,
    places: HashMap<String, usize>,
    sheet: Sheet,
}

impl Csv {
    pub(super) fn new(columns: Vec<String>, style: Style) -> Self {
        let places = columns.iter().cloned().zip(0..).collect();
        Self { places, sheet: Sheet::new(style, vec![Content::Unknown; columns.len()]), header: Some(columns) }
    }

    /// After the last row: what a reader of the output would not expect, or why the output is of no use.
    pub(super) fn note(&self) -> Result<Option<String>> {
        self.sheet.check_nulls("add a column with --with-id, or use --format jsonl")?;
        Ok(guard_note(self.sheet.guarded_cells()))
    }

    pub(super) fn write_header_once(&mut self, out: &mut impl Write) -> io::Result<()> {
        let Some(header) = self.header.take().filter(|header| !header.is_empty()) else { return Ok(()) };
        self.sheet.write_header(out, &header)
    }

    pub(super) fn write(&mut self, out: &mut impl Write, document: &Document) -> io::Result<()> {
        self.write_header_once(out)?;
        let mut row = vec![(&Value::Null, "".into()); self.places.len()];
        for (name, value) in document.iter() {
            if let Some(&at) = self.places.get(name) {
                row[at] = (value, cell_text(value));
            }
        }
        let cells = row.iter().map(|(value, text)| match value {
            Value::Null => Cell::Null,
            Value::Text(_) => Cell::Text(text),
            Value::Bool(_) | Value::Integer(_) | Value::Float(_) => Cell::Typed(text),
            _ => Cell::Spelled(text),
        });
        self.sheet.write_row(out, &Vec::from_iter(cells))
    }
}
