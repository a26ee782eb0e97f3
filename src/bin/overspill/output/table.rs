//! Documents as aligned columns, a screenful at a time.

use std::io::{self, Write};

use overspill::{Document, Value};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{cell_text, printable};

/// The rows that share a header and column widths.
const ROWS_TOGETHER: usize = 200;
const WIDEST_CELL: usize = 60;

#[derive(Default)]
pub(super) struct Table {
    /// Held back whole, since a document that turns out to be alone is shown one field a line.
    first: Option<Document>,
    started: bool,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Default)]
struct Cell {
    text: String,
    is_number: bool,
}

impl Table {
    pub(super) fn write(&mut self, out: &mut impl Write, document: &Document) -> io::Result<()> {
        if !std::mem::replace(&mut self.started, true) {
            self.first = Some(document.clone());
            return Ok(());
        }
        if let Some(first) = self.first.take() {
            self.add(&first);
        }
        if self.rows.len() == ROWS_TOGETHER {
            self.flush(out)?;
            writeln!(out)?;
        }
        self.add(document);
        Ok(())
    }

    pub(super) fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        let Some(alone) = self.first.take() else { return self.flush(out) };
        let fields = flatten(&alone, "");
        let width = fields.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
        fields.iter().try_for_each(|(name, value)| {
            let line = format!("{name}{}  {}", " ".repeat(width - name.width()), printable(&cell_text(value)));
            writeln!(out, "{}", line.trim_end())
        })
    }

    fn add(&mut self, document: &Document) {
        let mut row = Vec::new();
        for (likely, (name, value)) in flatten(document, "").into_iter().enumerate() {
            let known = (self.columns.get(likely) == Some(&name)).then_some(likely);
            let at = known.or_else(|| self.columns.iter().position(|column| *column == name)).unwrap_or_else(|| {
                self.columns.push(name);
                self.columns.len() - 1
            });
            row.resize(row.len().max(at + 1), Cell::default());
            let is_number = matches!(value, Value::Integer(_) | Value::Float(_));
            row[at] = Cell { text: shorten(&printable(&cell_text(value))), is_number };
        }
        self.rows.push(row);
    }

    fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let (mut header, mut rule) = (Vec::new(), Vec::new());
        for (at, text) in self.columns.drain(..).enumerate() {
            let cells = || rows.iter().filter_map(|row| row.get(at));
            let width = cells().map(|cell| cell.text.width()).fold(text.width(), usize::max);
            rule.push(Cell { text: "-".repeat(width), is_number: false });
            header.push(Cell { text, is_number: cells().any(|cell| cell.is_number) });
        }
        for row in [&header, &rule].into_iter().filter(|row| !row.is_empty()).chain(&rows) {
            let mut line = String::new();
            for (cell, dashes) in row.iter().zip(&rule) {
                let gap = " ".repeat(dashes.text.len() - cell.text.width());
                line.extend(if cell.is_number { [&*gap, &cell.text, "  "] } else { [&*cell.text, &gap, "  "] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Fields by dotted name, with nested objects opened up.
fn flatten<'a>(document: &'a Document, prefix: &str) -> Vec<(String, &'a Value)> {
    let mut fields = Vec::new();
    for (name, value) in document.iter() {
        let name = format!("{prefix}{}", printable(&name.replace('.', "\\.")));
        match value.as_object().filter(|nested| !nested.is_empty()) {
            Some(nested) => fields.extend(flatten(nested, &format!("{name}."))),
            None => fields.push((name, value)),
        }
    }
    fields
}

fn shorten(text: &str) -> String {
    let mut width = 0;
    let past = text.char_indices().find(|(_, c)| {
        width += c.width().unwrap_or(0);
        width > WIDEST_CELL
    });
    past.map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
