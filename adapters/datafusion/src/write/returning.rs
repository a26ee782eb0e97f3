//! RETURNING. Its rows are computed as they are written, and kept until the statement has had its whole effect.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream;
use overspill::{Budget, SpillFile, SpillFileWriter};

use super::tally::Affected;
use super::target::evaluate;
use crate::blocking;
use crate::error::OrSqlError;
use crate::table::StoredTable;

/// Outside the budget. Past this, the rows go to a spill file.
const MOST_MEMORY_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct Returning {
    /// What the values read: the table's columns, and then the `joined` ones.
    pub input: SchemaRef,
    /// Where the statement's batches have the columns of other tables.
    pub joined: Range<usize>,
    pub values: Vec<Arc<dyn PhysicalExpr>>,
    pub output: SchemaRef,
}

/// Calls that return a `Result` may block.
pub(crate) struct Returned {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    bytes: usize,
    file: Option<StreamWriter<SpillFileWriter>>,
}

impl Returning {
    pub(super) fn rows(&self, table: &StoredTable, given: &[ArrayRef], mut affected: Affected) -> Result<RecordBatch> {
        affected.sort_by_key(|(position, _)| *position);
        let mut columns = table.decode_all(affected.iter().map(|(_, row)| &row[..]))?.columns().to_vec();
        if !self.joined.is_empty() {
            let positions = UInt64Array::from_iter_values(affected.iter().map(|(position, _)| *position));
            columns.extend(take_arrays(&given[self.joined.clone()], &positions, None)?);
        }
        self.of(columns)
    }

    pub fn of(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let input = RecordBatch::try_new(self.input.clone(), columns)?;
        let values = self.values.iter().map(|value| evaluate(value, &input));
        Ok(RecordBatch::try_new(self.output.clone(), values.collect::<Result<_>>()?)?)
    }
}

impl Returned {
    pub fn new(schema: SchemaRef) -> Self {
        Self { schema, batches: Vec::new(), bytes: 0, file: None }
    }

    pub fn push(&mut self, batch: RecordBatch, budget: &Budget) -> Result<()> {
        self.bytes += batch.get_array_memory_size();
        self.batches.extend((batch.num_rows() > 0).then_some(batch));
        if self.bytes > MOST_MEMORY_BYTES {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(StreamWriter::try_new(SpillFile::create(budget).or_sql_error()?, &self.schema)?),
            };
            self.batches.drain(..).try_for_each(|batch| file.write(&batch))?;
        }
        Ok(())
    }

    pub fn into_stream(self) -> Result<SendableRecordBatchStream> {
        let Some(file) = self.file else {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(
                self.schema,
                stream::iter(self.batches.into_iter().map(Ok)),
            )));
        };
        let reader = file.into_inner()?.finish().and_then(|file| file.reader()).or_sql_error()?;
        let batches = stream::try_unfold(StreamReader::try_new(reader, None)?, |mut reader| {
            blocking::spawn(move || Ok(reader.next().transpose()?.map(|batch| (batch, reader))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema, batches)))
    }
}
