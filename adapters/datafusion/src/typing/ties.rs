//! `FETCH FIRST n ROWS WITH TIES`, which keeps the rows whose rank is at most `n`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::rank;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Limit, LogicalPlan, LogicalPlanBuilder, Projection, col, lit};
use datafusion::scalar::ScalarValue;

use super::operators::call_of;
use super::typed::Typed;
use super::{Marker, Typer};

const RANK: &str = "overspill_rank";

pub(super) fn count_with_ties(limit: &Limit) -> Option<Expr> {
    let (marker, args) = call_of::<Marker>(limit.fetch.as_deref()?)?;
    args.first().filter(|_| *marker == Marker::WithTies).cloned()
}

impl Typer<'_> {
    /// `limit` is not typed yet.
    pub(super) fn with_ties(&mut self, limit: Limit, count: Expr) -> Result<LogicalPlan> {
        let skipped = limit.skip.as_deref().map_or(Ok(0), |skip| self.row_count(skip.clone()))?;
        let last_rank = match self.row_count(count)? {
            0 => 0,
            count => count.saturating_add(skipped),
        };
        let input = Arc::new(up_to_rank(Arc::unwrap_or_clone(limit.input), last_rank)?);
        self.plan(LogicalPlan::Limit(Limit { skip: limit.skip, fetch: None, input }))
    }

    fn row_count(&mut self, count: Expr) -> Result<i64> {
        let no_row = Arc::new(DFSchema::empty());
        let count = Typed::new(self.expression(count, &no_row)?, &no_row)?;
        match self.cast(count, &DataType::Int64)?.as_constant() {
            Some(ScalarValue::Int64(Some(count @ 0..))) => Ok(count),
            _ => plan_err!("beside WITH TIES, a count of rows is a constant or a parameter, and not negative"),
        }
    }
}

fn up_to_rank(sorted: LogicalPlan, last_rank: i64) -> Result<LogicalPlan> {
    match sorted {
        // It takes away the keys that are not in the select list.
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            LogicalPlanBuilder::from(up_to_rank(Arc::unwrap_or_clone(input), last_rank)?).project(expr)?.build()
        }
        LogicalPlan::Sort(sort) => {
            let columns = sort.input.schema().columns().into_iter().map(Expr::Column);
            LogicalPlanBuilder::from(sort.input)
                .window([rank().order_by(sort.expr).build()?.alias(RANK)])?
                .filter(col(RANK).lt_eq(lit(last_rank)))?
                .sort([col(RANK).sort(true, false)])?
                .project(columns)?
                .build()
        }
        _ => not_impl_err!("WITH TIES beside DISTINCT ON; put that in a subquery"),
    }
}
