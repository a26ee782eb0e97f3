//! Choosing a format, and feeding it.

use std::io::{self, BufWriter, IsTerminal, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::FormatOptions;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_overspill::command::{CsvEncoder, JsonEncoder, for_each_row};
use futures::TryStreamExt;
use overspill::command::output::sheet::{self, Formulas, guard_note};
use overspill::command::output::{Format, FormatArgs, say};

use super::table::Table;
use crate::failure::{Failure, OrFailure, Result};
use crate::progress::Spinner;

pub struct Printer {
    pub flags: FormatArgs,
}

enum Style {
    Table(Table),
    Csv(Box<CsvEncoder>),
    Jsonl(JsonEncoder),
}

impl Printer {
    /// Says how many rows there were.
    pub async fn print(&self, mut batches: SendableRecordBatchStream, spinner: &Spinner) -> Result<u64> {
        let (schema, is_on_terminal) = (batches.schema(), io::stdout().is_terminal());
        let mut style = match self.flags.format() {
            Format::Table => Style::Table(Table::new(&schema)),
            Format::Csv => {
                let style = sheet::Style { is_on_terminal, ..sheet::Style::new(self.flags.formulas()) };
                Style::Csv(Box::new(CsvEncoder::new(&schema, style)))
            }
            Format::Jsonl => Style::Jsonl(JsonEncoder::new(&schema)),
        };
        let (mut out, mut rows) = (BufWriter::with_capacity(64 << 10, io::stdout()), 0);
        while let Some(batch) = batches.try_next().await.or_failure()? {
            rows += batch.num_rows() as u64;
            if is_on_terminal && rows > 0 {
                spinner.stop();
            }
            written(style.write(&batch, &mut out))?;
        }
        spinner.stop();
        written(style.finish(&mut out))?;
        out.flush().map_err(Failure::output)?;
        if let Style::Csv(encoder) = &style {
            guard_note(encoder.sheet.guarded_cells()).inspect(|note| say(format_args!("note: {note}")));
            if self.flags.formulas() == Formulas::Guarded && !is_on_terminal {
                check_nulls(encoder)?;
            }
        }
        Ok(rows)
    }
}

/// A file is an export, which must read back as it was. What is at the other end of a pipe may know the columns.
fn check_nulls(encoder: &CsvEncoder) -> Result<()> {
    match encoder.sheet.check_nulls("add a column, use --format jsonl, or allow it with --raw") {
        Err(failure) if !std::fs::metadata("/dev/stdout").is_ok_and(|out| out.is_file()) => {
            say(format_args!("note: {failure}"));
            Ok(())
        }
        verdict => verdict,
    }
}

fn written(outcome: Result<(), DataFusionError>) -> Result<()> {
    match outcome {
        Err(DataFusionError::IoError(error)) => Err(Failure::output(error)),
        other => other.or_failure(),
    }
}

impl Style {
    fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<(), DataFusionError> {
        match self {
            Self::Table(table) => for_each_row(batch, &FormatOptions::new(), |cells| Ok(table.write(cells, out)?)),
            Self::Csv(encoder) => encoder.write(batch, &FormatOptions::new(), out),
            Self::Jsonl(encoder) => encoder.write(batch, out),
        }
    }

    fn finish(&mut self, out: &mut impl Write) -> Result<(), DataFusionError> {
        match self {
            Self::Table(table) => Ok(table.release(out)?),
            Self::Csv(encoder) => encoder.write_header_once(out),
            Self::Jsonl(_) => Ok(()),
        }
    }
}
