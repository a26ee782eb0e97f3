//! Cells of text as the values of declared columns.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringViewBuilder};
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::common::exec_err;
use datafusion::error::Result;
use overspill::command::output::quoted;

use super::source::Source;
use crate::memory::batch;
use crate::values::{SqlType, Zone, assign};

/// Reads `texts` as SQL reads a literal for the column.
pub(crate) fn from_text(texts: ArrayRef, field: &Field, zone: &Zone) -> Result<ArrayRef> {
    if !field.is_nullable() && texts.null_count() > 0 {
        return exec_err!("it is NOT NULL, and has no value");
    }
    assign(&texts, &SqlType::of(field), zone)
}

/// Makes a column from the rows in a range. If that fails, it finds the first row that fails alone, to name its line.
pub(super) fn naming_line(
    source: &Source,
    field: &Field,
    lines: &[u64],
    make: impl Fn(std::ops::Range<usize>) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    make(0..lines.len()).map_err(|error| {
        let alone = lines.iter().enumerate().find_map(|(row, line)| Some((*line, make(row..row + 1).err()?)));
        let Some((line, error)) = alone else { return error };
        source.fault_on(line, format_args!("column {}: {}", quoted(field.name()), error.find_root().message()))
    })
}

/// Rows of text on their way into a batch.
pub(crate) struct TextRows {
    schema: SchemaRef,
    columns: Vec<StringViewBuilder>,
    lines: Vec<u64>,
}

impl TextRows {
    pub fn new(schema: SchemaRef) -> Self {
        Self { columns: schema.fields().iter().map(|_| StringViewBuilder::new()).collect(), schema, lines: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Each column must then get one cell.
    pub fn start_row(&mut self, line: u64) {
        self.lines.push(line);
    }

    #[inline]
    pub fn push(&mut self, column: usize, cell: Option<&str>) {
        self.columns[column].append_option(cell);
    }

    pub fn finish(&mut self, source: &Source, zone: &Zone) -> Result<RecordBatch> {
        let lines = std::mem::take(&mut self.lines);
        let columns = self.columns.iter_mut().zip(self.schema.fields()).map(|(builder, field)| {
            let texts = std::mem::take(builder).finish();
            naming_line(source, field, &lines, |rows| {
                from_text(Arc::new(texts.slice(rows.start, rows.len())), field, zone)
            })
        });
        batch(self.schema.clone(), columns.collect::<Result<_>>()?, lines.len())
    }
}
