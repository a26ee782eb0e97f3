//! The filters that a scan applies itself. DataFusion pushes no sort or limit past a filter of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::filter::batch_filter;

/// Whether `filter` needs nothing but one row.
pub(crate) fn is_applied_by_scans(filter: &Expr) -> Result<bool> {
    let needs_more = filter.exists(|expr| {
        Ok(match expr {
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_) => true,
            Expr::OuterReferenceColumn(..) => true,
            Expr::ScalarFunction(call) => call.func.as_async().is_some(),
            _ => false,
        })
    })?;
    Ok(!needs_more && !filter.is_volatile())
}

/// Which columns to read, which rows to keep, and which columns to pass on.
#[derive(Debug)]
pub(super) struct Selection {
    pub filters: Vec<Expr>,
    /// These rise.
    pub read_columns: Vec<usize>,
    pub output_columns: Vec<usize>,
    pub output_schema: SchemaRef,
    read_schema: SchemaRef,
    pub predicates: Vec<Arc<dyn PhysicalExpr>>,
    /// The places of the output columns among those that are read.
    projection: Vec<usize>,
}

impl Selection {
    pub fn new(state: &dyn Session, schema: &Schema, output_columns: Vec<usize>, filters: &[Expr]) -> Result<Self> {
        let mut read_columns: BTreeSet<usize> = output_columns.iter().copied().collect();
        for column in filters.iter().flat_map(Expr::column_refs) {
            read_columns.insert(schema.index_of(&column.name)?);
        }
        let read_columns = Vec::from_iter(read_columns);
        let read_schema = Arc::new(schema.project(&read_columns)?);
        let columns = DFSchema::try_from(read_schema.clone())?;
        let predicates = filters.iter().map(|filter| state.create_physical_expr(filter.clone(), &columns));
        Ok(Self {
            filters: filters.to_vec(),
            predicates: predicates.collect::<Result<_>>()?,
            projection: output_columns.iter().map(|column| read_columns.partition_point(|c| c < column)).collect(),
            output_schema: Arc::new(schema.project(&output_columns)?),
            read_columns,
            output_columns,
            read_schema,
        })
    }

    /// `columns` are the ones to read.
    pub fn apply(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.read_schema.clone(), columns, &options)?;
        // One at a time, so that `n <> 0` guards a later `1 / n`.
        let kept = self.predicates.iter().try_fold(batch, |batch, predicate| batch_filter(&batch, predicate))?;
        Ok(kept.project(&self.projection)?)
    }
}
