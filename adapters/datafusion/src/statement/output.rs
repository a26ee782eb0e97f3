//! What a statement gives back.

use std::fmt;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use crate::write::Written;

/// What a statement gives back. All but a query have had their whole effect.
pub enum Output {
    /// A query's rows, as they were when it started, or those of `RETURNING`. The connection is free meanwhile. Dropping
    /// them stops the query.
    Rows(SendableRecordBatchStream),
    /// How many rows were inserted, updated, deleted or copied.
    Changed(u64),
    /// The statement has neither rows nor a count.
    Done,
}

impl From<Written> for Output {
    fn from(Written { rows, returned }: Written) -> Self {
        returned.map_or(Self::Changed(rows), Self::Rows)
    }
}

impl Output {
    pub(crate) fn of_batch(batch: RecordBatch) -> Self {
        Self::Rows(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)]))))
    }

    /// Gathers a query's rows in memory, outside the budget. Other statements have none.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Rows(batches) => batches.try_collect().await,
            Self::Changed(_) | Self::Done => Ok(Vec::new()),
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(batches) => f.debug_tuple("Rows").field(&batches.schema()).finish(),
            Self::Changed(rows) => f.debug_tuple("Changed").field(rows).finish(),
            Self::Done => f.write_str("Done"),
        }
    }
}
