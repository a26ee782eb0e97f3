//! A table or a collection, as DataFusion's planner sees it.
//!
//! It declares no keys, so no answer rests on what the optimizer would conclude from them.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::scan::{ScanExec, Source, is_applied_by_scans};

#[derive(Debug)]
pub(super) struct Provider {
    pub source: Arc<dyn Source>,
    pub batch_bytes: usize,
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
