//! `min` and `max` by an index, and `count(*)` beside them from the table's count.
//!
//! `SELECT min(k), count(*) FROM t` becomes two aggregates, side by side. The first gets only the row of
//! `WHERE k IS NOT NULL ORDER BY k LIMIT 1`, which the scan reads from the index.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::provider::Provider;
use crate::scan::ordering_index;

#[derive(Debug)]
pub(crate) struct ExtremesByIndex;

enum Need {
    /// The first row in this order.
    First(SortExpr),
    Count,
}

fn scan_in(plan: &LogicalPlan) -> Option<&TableScan> {
    match plan {
        LogicalPlan::TableScan(scan) => Some(scan).filter(|scan| scan.fetch.is_none()),
        LogicalPlan::SubqueryAlias(alias) => scan_in(&alias.input),
        _ => None,
    }
}

fn need(aggregate: &Expr, scan: &TableScan) -> Option<Need> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else { return None };
    let provider = source_as_provider(&scan.source).ok().filter(|_| call.params.filter.is_none())?;
    let source = &provider.downcast_ref::<Provider>()?.source;
    match (call.func.name(), &call.params.args[..]) {
        ("count", [Expr::Literal(..)]) if scan.filters.is_empty() && !call.params.distinct => Some(Need::Count),
        (name @ ("min" | "max"), [value @ Expr::Column(column)]) => {
            ordering_index(&**source, &scan.filters, &[source.schema().index_of(&column.name).ok()?])?;
            Some(Need::First(value.clone().sort(name == "min", name == "max")))
        }
        _ => None,
    }
}

impl OptimizerRule for ExtremesByIndex {
    fn name(&self) -> &str {
        "extremes_by_index"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let scan = scan_in(input).filter(|_| group_expr.is_empty());
        let needs =
            scan.and_then(|scan| aggr_expr.iter().map(|aggregate| need(aggregate, scan)).collect::<Option<Vec<_>>>());
        let Some(needs) = needs.filter(|needs| needs.iter().any(|need| matches!(need, Need::First(_)))) else {
            return Ok(Transformed::no(plan));
        };
        let mut joined = None::<LogicalPlanBuilder>;
        for (aggregate, need) in aggr_expr.iter().zip(needs) {
            let rows = LogicalPlanBuilder::from(Arc::clone(input));
            let rows = match need {
                Need::First(order) => {
                    rows.filter(order.expr.clone().is_not_null())?.sort_with_limit([order], Some(1))?
                }
                Need::Count => rows,
            };
            let one = rows.aggregate(Vec::<Expr>::new(), [aggregate.clone()])?;
            joined = Some(if let Some(earlier) = joined { earlier.cross_join(one.build()?)? } else { one });
        }
        joined.map_or(Ok(Transformed::no(plan)), |joined| joined.build().map(Transformed::yes))
    }
}
