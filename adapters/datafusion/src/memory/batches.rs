//! Measuring batches, and making streams of them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, TryStreamExt, stream};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch that may have no columns.
pub(crate) fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

pub(crate) fn with_schema(schema: SchemaRef, batches: Batches) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

/// What the rows themselves take. The buffers that they point into may hold much else.
pub(super) fn own_bytes(batch: &RecordBatch) -> usize {
    let views = batch.num_rows() * size_of::<u128>();
    let of_column = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => views + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + column.as_binary_view().total_buffer_bytes_used(),
        _ => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size()),
    };
    batch.columns().iter().map(of_column).sum()
}

/// The same rows, copied if they would keep much else alive, and what it takes to hold them.
pub(super) fn compact(rows: RecordBatch) -> Result<(RecordBatch, usize)> {
    /// For an array's own structures.
    const BYTES_A_COLUMN: usize = 256;
    let (held, overhead) = (get_record_batch_memory_size(&rows), (rows.num_columns() + 1) * BYTES_A_COLUMN);
    if held <= own_bytes(&rows) / 2 * 3 + overhead {
        return Ok((rows, held + overhead));
    }
    let all = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
    let copies = rows.columns().iter().map(|column| match column.data_type() {
        DataType::Utf8View => Ok(Arc::new(column.as_string_view().gc()) as ArrayRef),
        DataType::BinaryView => Ok(Arc::new(column.as_binary_view().gc()) as ArrayRef),
        _ => take(column, &all, None),
    });
    let copy = batch(rows.schema(), copies.collect::<Result<_, _>>()?, rows.num_rows())?;
    let held = get_record_batch_memory_size(&copy);
    Ok((copy, held + overhead))
}

/// Slices of about `bytes` at most, or of one row.
pub(super) fn slices(rows: RecordBatch, bytes: usize) -> impl Iterator<Item = RecordBatch> {
    let mut unsplit = vec![rows];
    std::iter::from_fn(move || {
        loop {
            let rows = unsplit.pop()?;
            if rows.num_rows() <= 1 || own_bytes(&rows) <= bytes {
                return Some(rows);
            }
            let half = rows.num_rows() / 2;
            unsplit.extend([rows.slice(half, rows.num_rows() - half), rows.slice(0, half)]);
        }
    })
}

/// Where an operator puts its batches.
pub(super) struct Out(mpsc::Sender<RecordBatch>);

impl Out {
    pub async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        self.0.send(batch).await.map_err(|_| internal_datafusion_err!("nobody reads the operator's rows"))
    }

    pub async fn send_all(&mut self, mut batches: Batches) -> Result<()> {
        while let Some(batch) = batches.try_next().await? {
            self.send(batch).await?;
        }
        Ok(())
    }
}

/// The batches that `work` sends. It runs only while the stream is polled, and goes with it.
pub(super) fn generate<F: Future<Output = Result<()>> + Send + 'static>(work: impl FnOnce(Out) -> F) -> Batches {
    let (sender, receiver) = mpsc::channel(0);
    let failure = stream::once(Box::pin(work(Out(sender)))).try_filter_map(async |()| Ok(None));
    stream::select(receiver.map(Ok), failure).boxed()
}

/// The first `limit` rows. Nothing is read after them.
pub(super) fn limited(batches: Batches, limit: Option<usize>) -> Batches {
    let Some(limit) = limit else { return batches };
    let next = async |(mut batches, wanted): (Batches, usize)| {
        let rows = if wanted > 0 { batches.try_next().await? } else { None };
        let rows = rows.map(|rows| rows.slice(0, rows.num_rows().min(wanted)));
        Ok(rows.map(|rows| (rows.clone(), (batches, wanted - rows.num_rows()))))
    };
    stream::try_unfold((batches, limit), next).boxed()
}
