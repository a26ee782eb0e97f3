//! CSV with a header line, which a spreadsheet can open safely. NULL is an empty cell, and an empty text is `""`.

use std::io::{self, IsTerminal, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;

use super::cells::{Style, for_each_row};
use crate::failure::Failure;
use crate::formulas::{Formulas, Guard};
use crate::text::printable;

pub(super) struct Csv {
    /// Taken when the header is written, which a query that fails at once never gets to.
    header: Option<SchemaRef>,
    guard: Guard,
    is_terminal: bool,
}

impl Csv {
    pub fn new(schema: SchemaRef, formulas: Formulas) -> Self {
        Self { header: Some(schema), guard: Guard::new(formulas), is_terminal: io::stdout().is_terminal() }
    }

    fn write_header(&mut self, out: &mut dyn Write) -> Result<(), Failure> {
        let Some(schema) = self.header.take() else { return Ok(()) };
        self.write_row(&Vec::from_iter(schema.fields().iter().map(|field| Some(field.name().clone()))), out)
    }

    fn write_row(&self, cells: &[Option<String>], out: &mut dyn Write) -> Result<(), Failure> {
        let cells: Vec<_> =
            cells.iter().map(|cell| cell.as_deref().map(|text| self.cell(text)).unwrap_or_default()).collect();
        let line = cells.join(",");
        // Readers skip a blank line, which would lose a row of one NULL.
        Ok(writeln!(out, "{}", if line.is_empty() { "\"\"" } else { &line })?)
    }

    fn cell(&self, text: &str) -> String {
        let cell = self.guard.apply(text);
        let cell = if self.is_terminal { printable(&cell) } else { cell.into_owned() };
        // Some spreadsheets split at semicolons or tabs, which would start a cell that has no apostrophe.
        let needs_quotes = cell.is_empty() || cell.bytes().any(|byte| b",;\t\"\r\n".contains(&byte));
        if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
    }
}

impl Style for Csv {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        self.write_header(out)?;
        for_each_row(batch, |cells| self.write_row(cells, out))
    }

    fn finish(&mut self, out: &mut dyn Write) -> Result<(), Failure> {
        self.write_header(out)?;
        out.flush()?;
        self.guard.report();
        Ok(())
    }
}
