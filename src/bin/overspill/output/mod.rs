//! Results go to standard output as a table, JSON Lines or CSV. Everything else goes to standard error.
//!
//! A command gives documents to a [`Printer`], and does not know the format:
//!
//! ```text
//! table, on a terminal     jsonl, in a pipe              csv
//! item  price              {"item":"fig","price":1.5}    item,price
//! fig     1.5                                            fig,1.5
//! ```

mod csv;
mod escape;
mod fit;
mod json;
mod status;
mod table;

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use overspill::{Document, Value};

pub use self::escape::{hex, printable, quoted};
pub use self::status::{Progress, counted, say};
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Table,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to print [default: table on a terminal, otherwise jsonl]
    #[arg(long, ignore_case = true, help_heading = "Output")]
    format: Option<Format>,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Output")]
    raw: bool,
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(if io::stdout().is_terminal() { Format::Table } else { Format::Jsonl })
    }

    /// CSV has exactly `columns`, since it names them before the first document. The others follow the documents.
    pub fn printer(&self, columns: impl IntoIterator<Item = impl Into<String>>) -> Printer {
        let style = match self.format() {
            Format::Jsonl => Style::Jsonl,
            Format::Csv => Style::Csv(csv::Sheet::new(columns.into_iter().map(Into::into).collect(), self.raw)),
            Format::Table => Style::Table(table::Table::new(fit::line_width())),
        };
        Printer {
            style,
            out: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            terminal: io::stdout().is_terminal(),
            advice: "--format jsonl shows everything",
        }
    }
}

/// Prints documents in bounded memory. Call [`finish`](Self::finish) after the last.
pub struct Printer {
    style: Style,
    out: BufWriter<StdoutLock<'static>>,
    terminal: bool,
    /// How to see what a table left out.
    advice: &'static str,
}

enum Style {
    Jsonl,
    Csv(csv::Sheet),
    Table(table::Table),
}

impl Printer {
    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// For documents whose own names are field paths, which a table shows as they are.
    pub fn named_by_paths(mut self) -> Self {
        if let Style::Table(table) = &mut self.style {
            table.names = table::Names::Paths;
        }
        self
    }

    pub fn print(&mut self, document: &Document) -> Result<()> {
        match &mut self.style {
            Style::Jsonl => json::write_line(&mut self.out, &json::Json(document), self.terminal),
            Style::Csv(sheet) => sheet.write(&mut self.out, document, self.terminal),
            Style::Table(table) => table.write(&mut self.out, document),
        }
        .map_err(Failure::output)
    }

    pub fn finish(mut self) -> Result<()> {
        match &mut self.style {
            Style::Jsonl => Ok(()),
            Style::Csv(sheet) => sheet.write_header_once(&mut self.out, self.terminal),
            Style::Table(table) => table.finish(&mut self.out),
        }
        .and_then(|()| self.out.flush())
        .map_err(Failure::output)?;
        let notes = match &self.style {
            Style::Jsonl => Vec::new(),
            Style::Csv(sheet) => sheet.notes(),
            Style::Table(table) => {
                Vec::from_iter(table.left_out.describe().map(|loss| format!("the table {loss}; {}", self.advice)))
            }
        };
        notes.iter().for_each(|note| say(format_args!("note: {note}")));
        Ok(())
    }
}

/// Prints one line of result. Unlike `println!`, it does not panic on a closed pipe.
pub fn print_line(line: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(Failure::output)
}

/// Prints one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    json::write_line(&mut io::stdout(), value, io::stdout().is_terminal()).map_err(Failure::output)
}

/// Appends a document as JSON Lines print it, without the line's end.
#[cfg(feature = "cluster")]
pub fn write_json(out: &mut Vec<u8>, document: &Document) {
    serde_json::to_writer(out, &json::Json(document)).expect("every document has a JSON form");
}

/// A value as a cell shows it: text as it is, null as nothing, and anything nested as JSON.
pub fn cell_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Text(text) => text.into(),
        other => json::stand_in(other).unwrap_or_else(|| json::to_string(other)).into(),
    }
}
