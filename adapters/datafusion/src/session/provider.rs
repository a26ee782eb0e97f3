//! A table or a collection, as DataFusion's planner sees it.
//!
//! It declares no keys, so no answer rests on what the optimizer would conclude from them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::scan::{ScanExec, Source, is_applied_by_scans};

#[derive(Debug)]
pub(super) struct Provider {
    pub source: Arc<dyn Source>,
    pub batch_bytes: usize,
}

/// The sets of columns that tell the rows of `table` apart, if it is a stored table, perhaps under an alias.
pub(crate) fn keys_of(table: &LogicalPlan) -> Vec<Vec<usize>> {
    let table = if let LogicalPlan::SubqueryAlias(alias) = table { &alias.input } else { table };
    let provider = if let LogicalPlan::TableScan(scan) = table { source_as_provider(&scan.source).ok() } else { None };
    let Some(Provider { source, .. }) = provider.as_ref().and_then(|provider| provider.downcast_ref()) else {
        return Vec::new();
    };
    let has_no_nulls = |column: &usize| source.schema().fields().get(*column).is_some_and(|field| !field.is_nullable());
    let keys = source.indexes().iter().filter(|index| index.is_unique && index.columns.iter().all(has_no_nulls));
    keys.map(|index| index.columns.clone()).collect()
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.source.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        filters.iter().map(|filter| Ok(if is_applied_by_scans(filter)? { Exact } else { Unsupported })).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(ScanExec::plan(state, self.source.clone(), projection, filters, limit, self.batch_bytes).await?))
    }
}
