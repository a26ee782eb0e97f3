//! Choosing a format, and feeding it.

use std::io::{self, BufWriter, IsTerminal, Write};

use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::cells::Style;
use super::csv::Csv;
use super::jsonl::JsonLines;
use super::table::Table;
use crate::failure::Failure;
use crate::formulas::Formulas;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
}

pub struct Printer {
    format: Format,
    formulas: Formulas,
}

impl Printer {
    pub fn new(format: Option<Format>, formulas: Formulas) -> Self {
        Self {
            format: format.unwrap_or(if io::stdout().is_terminal() { Format::Table } else { Format::Jsonl }),
            formulas,
        }
    }

    pub async fn print(&self, mut batches: SendableRecordBatchStream) -> Result<(), Failure> {
        let (schema, mut out) = (batches.schema(), BufWriter::with_capacity(64 << 10, io::stdout()));
        let mut style: Box<dyn Style> = match self.format {
            Format::Table => Box::new(Table::new(&schema)),
            Format::Csv => Box::new(Csv::new(schema, self.formulas)),
            Format::Jsonl => Box::new(JsonLines::new(&schema)),
        };
        while let Some(batch) = batches.try_next().await? {
            style.write(&batch, &mut out)?;
        }
        style.finish(&mut out)?;
        Ok(out.flush()?)
    }
}
