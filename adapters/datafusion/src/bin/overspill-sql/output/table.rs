//! Columns that line up. The first rows set the widths, and no value is ever cut.

use std::io::{self, Write};

use datafusion::arrow::datatypes::Schema;
use overspill::command::output::printable;
use overspill::command::output::sheet::Cell;
use unicode_width::UnicodeWidthStr;

const MEASURED_BYTES: usize = 256 << 10;

/// For each column, the lines of its cell.
type Row = Vec<Vec<String>>;

pub(super) struct Table {
    is_numeric: Vec<bool>,
    widths: Vec<usize>,
    /// The header and the first rows, until they are printed.
    held: Vec<Row>,
    held_bytes: usize,
}

impl Table {
    pub fn new(schema: &Schema) -> Self {
        let is_numeric: Vec<_> = schema.fields().iter().map(|field| field.data_type().is_numeric()).collect();
        let mut table = Self { widths: vec![0; is_numeric.len()], is_numeric, held: Vec::new(), held_bytes: 0 };
        table.hold(schema.fields().iter().map(|field| lines(field.name())).collect());
        table
    }

    pub fn write(&mut self, cells: &[Cell<'_>], out: &mut dyn Write) -> io::Result<()> {
        let row = cells.iter().map(|cell| match *cell {
            Cell::Null => lines("NULL"),
            Cell::Text(text) | Cell::Spelled(text) | Cell::Typed(text) => lines(text),
        });
        if self.held.is_empty() {
            return self.print(&row.collect(), out);
        }
        self.hold(row.collect());
        if self.held_bytes > MEASURED_BYTES { self.release(out) } else { Ok(()) }
    }

    fn hold(&mut self, row: Row) {
        for (width, lines) in self.widths.iter_mut().zip(&row) {
            *width = lines.iter().map(|line| line.width()).fold(*width, usize::max);
            self.held_bytes += lines.iter().map(|line| line.len() + 1).sum::<usize>();
        }
        self.held.push(row);
    }

    /// Prints the rows that are still held.
    pub fn release(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        let Some((header, rows)) = held.split_first() else { return Ok(()) };
        let rule = self.widths.iter().map(|width| vec!["-".repeat(*width)]).collect();
        [header, &rule].into_iter().chain(rows).try_for_each(|row| self.print(row, out))
    }

    fn print(&self, row: &Row, out: &mut dyn Write) -> io::Result<()> {
        for line in 0..row.iter().map(Vec::len).max().unwrap_or(1) {
            let cells = row.iter().zip(&self.widths).zip(&self.is_numeric).map(|((lines, width), is_numeric)| {
                let text = lines.get(line).map_or("", String::as_str);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if *is_numeric { padding + text } else { format!("{text}{padding}") }
            });
            writeln!(out, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
        }
        Ok(())
    }
}

fn lines(text: &str) -> Vec<String> {
    text.strip_suffix('\n').unwrap_or(text).split('\n').map(|line| printable(line).into_owned()).collect()
}
