//! Feeding a stream to a sink.

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use futures::future::try_join;
use overspill::Transaction;

use crate::session::Turn;

/// Its calls block.
pub(crate) trait Sink: Send {
    fn write(&mut self, transaction: &mut Transaction, batch: &RecordBatch) -> Result<()>;

    /// Says how many rows were changed.
    fn finish(self: Box<Self>, transaction: &mut Transaction) -> Result<u64>;
}

pub(crate) async fn drain(turn: &Turn, mut batches: SendableRecordBatchStream, mut sink: Box<dyn Sink>) -> Result<u64> {
    let mut next = batches.try_next().await?;
    while let Some(batch) = next {
        let writing = turn.write(move |transaction| sink.write(transaction, &batch).map(|()| sink));
        (sink, next) = try_join(writing, batches.try_next()).await?;
    }
    turn.write(move |transaction| sink.finish(transaction)).await
}
