//! From a query's batch to a table's columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_plan::PhysicalExpr;

use crate::table::StoredTable;
use crate::values::{Zone, assign};

/// One expression for each of a table's columns.
#[derive(Debug)]
pub(crate) struct RowMaker(pub Vec<Arc<dyn PhysicalExpr>>);

impl RowMaker {
    /// Each has its column's type.
    pub(super) fn columns(&self, table: &StoredTable, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.0.iter().zip(&table.definition.columns).map(|(value, column)| {
            let values = value.evaluate(batch)?.into_array(batch.num_rows())?;
            assign(&values, &column.sql_type(), &Zone::default()).map_err(|error| {
                let cause = error.message();
                exec_datafusion_err!("a value does not fit the column {:?} of {:?}: {cause}", column.name, table.name)
            })
        });
        columns.collect()
    }
}
