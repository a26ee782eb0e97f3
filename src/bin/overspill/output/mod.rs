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
mod fit;
mod table;

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use overspill::Document;
pub use overspill::command::output::{Format, Progress, cell_text, counted, hex, printable, quoted, say};
use overspill::command::output::{FormatArgs, json, sheet};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct OutputArgs {
    #[command(flatten)]
    flags: FormatArgs,
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        self.flags.format()
    }

    /// CSV has exactly `columns`, since it names them before the first document. The others follow the documents.
    pub fn printer(&self, columns: impl IntoIterator<Item = impl Into<String>>) -> Printer {
        let terminal = io::stdout().is_terminal();
        let style = match self.format() {
            Format::Jsonl => Style::Jsonl,
            Format::Csv => {
                let style = sheet::Style { is_on_terminal: terminal, ..sheet::Style::new(self.flags.formulas()) };
                Style::Csv(Box::new(csv::Csv::new(columns.into_iter().map(Into::into).collect(), style)))
            }
            Format::Table => Style::Table(table::Table::new(fit::line_width())),
        };
        Printer {
            style,
            out: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            terminal,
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
    Csv(Box<csv::Csv>),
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
            Style::Csv(sheet) => sheet.write(&mut self.out, document),
            Style::Table(table) => table.write(&mut self.out, document),
        }
        .map_err(Failure::output)
    }

    pub fn finish(mut self) -> Result<()> {
        match &mut self.style {
            Style::Jsonl => Ok(()),
            Style::Csv(sheet) => sheet.write_header_once(&mut self.out),
            Style::Table(table) => table.finish(&mut self.out),
        }
        .and_then(|()| self.out.flush())
        .map_err(Failure::output)?;
        let note = match &self.style {
            Style::Jsonl => None,
            Style::Csv(sheet) => sheet.note()?,
            Style::Table(table) => table.left_out.describe().map(|loss| format!("the table {loss}; {}", self.advice)),
        };
        note.inspect(|note| say(format_args!("note: {note}")));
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
