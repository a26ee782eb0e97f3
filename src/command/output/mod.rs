//! Values and messages as text that is safe to show, and to open in a spreadsheet.

mod escape;
pub mod json;
pub mod sheet;
mod status;

use std::borrow::Cow;
use std::io::{self, IsTerminal};

pub use self::escape::{from_hex, hex, printable, quoted};
pub use self::status::{Progress, counted, say};
use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Table,
}

#[derive(Clone, Copy, clap::Args)]
pub struct FormatArgs {
    /// How to print [default: table on a terminal, otherwise jsonl]
    #[arg(long, ignore_case = true, help_heading = "Output")]
    pub format: Option<Format>,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Output")]
    raw: bool,
}

impl FormatArgs {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(if io::stdout().is_terminal() { Format::Table } else { Format::Jsonl })
    }

    pub fn formulas(&self) -> sheet::Formulas {
        if self.raw { sheet::Formulas::Raw } else { sheet::Formulas::Guarded }
    }
}

/// A value as a cell shows it: text as it is, null as nothing, and anything nested as JSON.
pub fn cell_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Text(text) => text.into(),
        other => json::stand_in(other).unwrap_or_else(|| json::to_string(other)).into(),
    }
}
