//! `(SELECT count(*) FROM visits WHERE CAST(at AS DATE) = d.day)`. DataFusion makes that a join with the visits grouped
//! by `at`, and so gives a count for each instant. It is right only for a bare column, so the cast is made one first.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Projection, col};
use datafusion::optimizer::AnalyzerRule;

/// Runs after DataFusion has put its own casts in, as between an `INT` and a `BIGINT`.
#[derive(Debug)]
pub(crate) struct BareCorrelations;

impl AnalyzerRule for BareCorrelations {
    fn name(&self) -> &str {
        "bare_correlations"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let names = AliasGenerator::new();
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
            let groups = aggregate.group_expr.clone();
            node.transform_up(|below| with_bare_keys(below, &groups, &names))
        });
        Ok(rewritten?.data)
    }
}

fn with_bare_keys(plan: LogicalPlan, groups: &[Expr], names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
    let conditions = split_conjunction(&filter.predicate).into_iter().cloned();
    let (mut correlated, own): (Vec<_>, Vec<_>) = conditions.partition(Expr::contains_outer);
    let mut keys = Vec::new();
    // Grouping by a column that is grouped by already splits nothing.
    let is_grouped = |column: &Column| groups.iter().any(|group| group.try_as_col() == Some(column));
    let is_needed = |key: &&mut Expr| !key.column_refs().into_iter().all(is_grouped);
    for key in correlated.iter_mut().filter_map(computed_key).filter(is_needed) {
        let name = names.next("overspill_key");
        keys.push(std::mem::replace(key, col(&name)).alias(name));
    }
    if keys.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let columns = Vec::from_iter(plan.schema().columns().into_iter().map(Expr::Column));
    // The subquery's own conditions come first, since they may guard a cast that can fail.
    let keyed = Projection::try_new([columns.clone(), keys].concat(), filtered(filter.input.clone(), own)?)?;
    let kept = filtered(Arc::new(LogicalPlan::Projection(keyed)), correlated)?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, kept)?)))
}

/// The subquery's side of an equality with the outer row, unless that is a bare column.
fn computed_key(condition: &mut Expr) -> Option<&mut Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return None };
    let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
    let is_computed = inner.any_column_refs() && inner.try_as_col().is_none() && !inner.contains_outer();
    (is_computed && !outer.any_column_refs()).then_some(&mut **inner)
}

fn filtered(input: Arc<LogicalPlan>, conditions: Vec<Expr>) -> Result<Arc<LogicalPlan>> {
    let Some(predicate) = conjunction(conditions) else { return Ok(input) };
    Ok(Arc::new(LogicalPlan::Filter(Filter::try_new(predicate, input)?)))
}
