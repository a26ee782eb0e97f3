//! The keys of a join's small side, by which the scan of its other side looks rows up.
//!
//! A hash join reads all of one side before it starts on the other. So by the time that the scan is asked for a row, the
//! keys are known, and it chooses then between looking them up and its own plan. No estimate has to be right.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident, lit};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use parking_lot::Mutex;

/// Outside the budget. A side with more keys is not small.
const MOST_BYTES: usize = 2 << 20;

/// One equality of the join.
#[derive(Debug)]
pub(super) struct JoinKey {
    /// Over the small side's rows.
    pub value: Arc<dyn PhysicalExpr>,
    /// The column of the scan that it must equal.
    pub field: FieldRef,
}

#[derive(Debug)]
pub(super) struct JoinKeys {
    pub keys: Vec<JoinKey>,
    /// `None` once there are too many.
    gathered: Mutex<Option<Gathered>>,
}

#[derive(Debug)]
struct Gathered {
    /// For each key.
    values: Vec<HashSet<ScalarValue>>,
    spare_rows: u64,
    bytes: usize,
    unfinished_partitions: usize,
}

impl JoinKeys {
    pub fn new(keys: Vec<JoinKey>, partitions: usize, most_rows: u64) -> Self {
        let values = vec![HashSet::new(); keys.len()];
        let gathered = Gathered { values, spare_rows: most_rows, bytes: 0, unfinished_partitions: partitions };
        Self { keys, gathered: Mutex::new(Some(gathered)) }
    }

    pub fn add(&self, batch: &RecordBatch) -> Result<()> {
        let (mut held, rows) = (self.gathered.lock(), batch.num_rows() as u64);
        let Some(mut gathered) = held.take().filter(|gathered| rows <= gathered.spare_rows) else { return Ok(()) };
        for (JoinKey { value, field }, values) in self.keys.iter().zip(&mut gathered.values) {
            // A number that the column's type cannot hold becomes NULL, and so meets no row.
            let array = cast(&value.evaluate(batch)?.into_array(batch.num_rows())?, field.data_type())?;
            for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
                let value = ScalarValue::try_from_array(&array, row)?;
                let bytes = value.size();
                gathered.bytes += if values.insert(value) { bytes } else { 0 };
                if gathered.bytes > MOST_BYTES {
                    return Ok(());
                }
            }
        }
        gathered.spare_rows -= rows;
        *held = Some(gathered);
        Ok(())
    }

    pub fn finish_partition(&self) {
        if let Some(gathered) = &mut *self.gathered.lock() {
            gathered.unfinished_partitions = gathered.unfinished_partitions.saturating_sub(1);
        }
    }

    /// What every row with a partner meets. Nothing, if the small side is large after all, or has not ended.
    pub fn take_filters(&self) -> Vec<Expr> {
        let complete = self.gathered.lock().take().filter(|gathered| gathered.unfinished_partitions == 0);
        let lists = self.keys.iter().zip(complete.into_iter().flat_map(|gathered| gathered.values));
        lists
            .map(|(key, values)| ident(key.field.name()).in_list(values.into_iter().map(lit).collect(), false))
            .collect()
    }
}
