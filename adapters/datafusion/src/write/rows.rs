//! From a query's batch to a table's columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::error::ArrowError;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::PhysicalExpr;

use crate::table::StoredTable;

/// One expression for each of a table's columns.
#[derive(Debug)]
pub(crate) struct RowMaker(pub Vec<Arc<dyn PhysicalExpr>>);

impl RowMaker {
    /// Each has its column's type.
    pub(super) fn columns(&self, table: &StoredTable, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.0.iter().zip(&table.fields).map(|(value, field)| {
            let cast = value.evaluate(batch)?.cast_to(field.data_type(), None).map_err(|error| {
                let cause = match &error {
                    DataFusionError::ArrowError(error, _) if let ArrowError::CastError(cause) = &**error => {
                        cause.into()
                    }
                    _ => error.message(),
                };
                exec_datafusion_err!("a value does not fit the column {:?} of {:?}: {cause}", field.name(), table.name)
            });
            cast?.into_array(batch.num_rows())
        });
        columns.collect()
    }
}
