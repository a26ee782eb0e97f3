//! Groups of rows with equal keys, in batches that come in the order of those keys.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{SortColumn, concat};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use futures::channel::mpsc;
use futures::future::try_join;
use futures::{SinkExt, StreamExt, TryStreamExt};

use super::batches::{Batches, with_schema};
use super::sort::sorted;

pub(super) fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
}

pub(super) struct Groups {
    keys: Vec<PhysicalExprRef>,
    /// Those of the last row so far.
    last: Option<Vec<ArrayRef>>,
}

pub(super) struct Cut {
    /// Whether the batch's first group began in an earlier batch.
    pub continues: bool,
    /// The groups that end in the batch.
    pub whole: Vec<Range<usize>>,
    /// May go on in the next.
    pub last: Range<usize>,
}

impl Groups {
    pub fn new(keys: Vec<PhysicalExprRef>) -> Self {
        Self { keys, last: None }
    }

    /// `None` if there are no rows.
    pub fn cut(&mut self, rows: &RecordBatch) -> Result<Option<Cut>> {
        let Some(last_row) = rows.num_rows().checked_sub(1) else { return Ok(None) };
        let ranges = |rows, keys: &[ArrayRef]| {
            let keys = keys.iter().map(|values| SortColumn { values: values.clone(), options: None });
            evaluate_partition_ranges(rows, &Vec::from_iter(keys))
        };
        let keys =
            self.keys.iter().map(|key| key.evaluate(rows)?.into_array(rows.num_rows())).collect::<Result<Vec<_>>>()?;
        let continues = match self.last.replace(keys.iter().map(|key| key.slice(last_row, 1)).collect()) {
            Some(before) => {
                let pairs = before.into_iter().zip(&keys).map(|(before, key)| joined(&[before, key.slice(0, 1)]));
                ranges(2, &pairs.collect::<Result<Vec<_>>>()?)?.len() == 1
            }
            None => false,
        };
        let mut whole = ranges(rows.num_rows(), &keys)?;
        Ok(whole.pop().map(|last| Cut { continues, whole, last }))
    }
}

/// Sorts rows by `keys`, and gives `take` each group in turn, as a stream. Adds up what it says.
pub(crate) async fn for_each_group<F: Future<Output = Result<u64>>>(
    batches: SendableRecordBatchStream,
    keys: Vec<PhysicalExprRef>,
    context: Arc<TaskContext>,
    take: impl Fn(SendableRecordBatchStream) -> F,
) -> Result<u64> {
    let Some(order) = LexOrdering::new(keys.iter().cloned().map(PhysicalSortExpr::new_default)) else {
        return take(batches).await;
    };
    let (schema, (mut streams, mut started)) = (batches.schema(), mpsc::channel::<Batches>(0));
    let (mut batches, mut groups) = (sorted(batches.boxed(), schema.clone(), order, context), Groups::new(keys));
    // A send fails only after `take` has, and that error ends both.
    let deal = async move {
        let mut open = mpsc::channel(0).0;
        while let Some(rows) = batches.try_next().await? {
            let Some(Cut { continues, whole, last }) = groups.cut(&rows)? else { continue };
            for range in whole.into_iter().chain([last]) {
                if range.start > 0 || !continues {
                    let group;
                    (open, group) = mpsc::channel(0);
                    let _ = streams.send(group.map(Ok).boxed()).await;
                }
                let _ = open.send(rows.slice(range.start, range.len())).await;
            }
        }
        Ok(())
    };
    let take_all = async {
        let mut total = 0;
        while let Some(group) = started.next().await {
            total += take(with_schema(schema.clone(), group)).await?;
        }
        Ok(total)
    };
    try_join(deal, take_all).await.map(|((), total)| total)
}
