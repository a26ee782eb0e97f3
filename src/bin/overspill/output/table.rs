//! Documents as aligned columns, a screenful at a time.

use std::io::{self, Write};

use overspill::{Document, Value};
use unicode_width::UnicodeWidthStr;

use super::fit::{self, GAP, LeftOut, Need};
use super::{cell_text, printable};

/// The rows that share a header and column widths.
const ROWS_TOGETHER: usize = 200;
const WIDEST_CELL: usize = 60;
/// Text is cut down to this before a column is left out.
const NARROWEST_TEXT: usize = 20;

/// What the top-level names of the documents are.
#[derive(Clone, Copy, Default)]
pub(super) enum Names {
    #[default]
    Plain,
    Paths,
}

#[derive(Default)]
pub(super) struct Table {
    pub names: Names,
    pub left_out: LeftOut,
    line_width: usize,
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
    is_cut: bool,
}

impl Cell {
    fn narrow(&mut self, width: usize) {
        if let Some(text) = fit::cut(&self.text, width) {
            (self.text, self.is_cut) = (text, true);
        }
    }
}

impl Table {
    pub(super) fn new(line_width: usize) -> Self {
        Self { line_width, ..Self::default() }
    }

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
        let fields = flatten(&alone, "", self.names);
        let width = fields.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
        fields.iter().try_for_each(|(name, value)| {
            let line = format!("{name}{}  {}", " ".repeat(width - name.width()), printable(&cell_text(value)));
            writeln!(out, "{}", line.trim_end())
        })
    }

    fn add(&mut self, document: &Document) {
        let mut row = Vec::new();
        for (likely, (name, value)) in flatten(document, "", self.names).into_iter().enumerate() {
            let known = (self.columns.get(likely) == Some(&name)).then_some(likely);
            let at = known.or_else(|| self.columns.iter().position(|column| *column == name)).unwrap_or_else(|| {
                self.columns.push(name);
                self.columns.len() - 1
            });
            row.resize(row.len().max(at + 1), Cell::default());
            let is_number = matches!(value, Value::Integer(_) | Value::Float(_));
            row[at] = Cell { text: printable(&cell_text(value)).into_owned(), is_number, is_cut: false };
            row[at].narrow(WIDEST_CELL);
        }
        self.rows.push(row);
    }

    fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let (mut header, mut needs) = (Vec::new(), Vec::new());
        for (at, text) in self.columns.drain(..).enumerate() {
            let cells = || rows.iter().filter_map(|row| row.get(at));
            // Part of a number misleads, and part of an ID or a name cannot be typed into the next command.
            let least = |cell: &Cell| match cell.is_number || at == 0 {
                true => cell.text.width(),
                false => cell.text.width().min(NARROWEST_TEXT),
            };
            let most = cells().map(|cell| cell.text.width()).fold(text.width(), usize::max);
            needs.push(Need { least: cells().map(least).fold(text.width(), usize::max), most });
            header.push(Cell { text, is_number: cells().any(|cell| cell.is_number), is_cut: false });
        }
        let widths = fit::widths(&needs, self.line_width);
        header.drain(widths.len()..).for_each(|name| self.left_out.add_column(name.text));
        let rule = widths.iter().map(|width| Cell { text: "-".repeat(*width), ..Cell::default() }).collect();
        for row in [header, rule].into_iter().filter(|row| !row.is_empty()).chain(rows) {
            let mut line = String::new();
            for (mut cell, &width) in row.into_iter().zip(&widths) {
                cell.narrow(width);
                self.left_out.cut_cells += u64::from(cell.is_cut);
                let pad = " ".repeat(width.saturating_sub(cell.text.width()));
                line.extend(if cell.is_number { [&*pad, &cell.text, GAP] } else { [&*cell.text, &pad, GAP] });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Fields by dotted name, with nested objects opened up.
fn flatten<'a>(document: &'a Document, prefix: &str, names: Names) -> Vec<(String, &'a Value)> {
    let mut fields = Vec::new();
    for (name, value) in document.iter() {
        let name = match names {
            Names::Plain => format!("{prefix}{}", printable(&name.replace('.', "\\."))),
            Names::Paths => printable(name).into_owned(),
        };
        match value.as_object().filter(|nested| !nested.is_empty()) {
            Some(nested) => fields.extend(flatten(nested, &format!("{name}."), Names::Plain)),
            None => fields.push((name, value)),
        }
    }
    fields
}
