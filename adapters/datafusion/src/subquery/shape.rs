//! The subqueries that DataFusion turns into joins, and rightly so.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, FetchType, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, SortExpr, Subquery,
    lit, when,
};

use super::checked::{MANY_ROWS, checked};
use super::references::{has_subquery, subquery_of, with_parameters};

pub(super) fn is_correlated(plan: &LogicalPlan) -> Result<bool> {
    Ok(!with_parameters(plan.clone())?.1.is_empty())
}

/// `expr`, which is a subquery, in a form that becomes a join in a filter or a select list.
pub(super) fn as_join(expr: &Expr) -> Result<Option<Expr>> {
    let Some(subquery) = subquery_of(expr) else { return Ok(None) };
    let plan = &*subquery.subquery;
    let runs_as_it_is = match expr {
        _ if !is_correlated(plan)? => true,
        Expr::Exists(_) | Expr::InSubquery(_) => conditions(plan)?.is_some(),
        Expr::ScalarSubquery(_) => return scalar_as_join(subquery),
        _ => false,
    };
    Ok(runs_as_it_is.then(|| expr.clone()))
}

/// The conditions that tie `plan` to the outer row, if they can all move up into a join, and nothing else refers to it.
fn conditions(plan: &LogicalPlan) -> Result<Option<Vec<&Expr>>> {
    if !is_correlated(plan)? {
        return Ok(Some(Vec::new()));
    }
    let mut ties = Vec::new();
    match plan {
        LogicalPlan::Filter(filter) => {
            for condition in split_conjunction(&filter.predicate) {
                if has_subquery(condition) || condition.is_volatile() {
                    // Alone above a leaf with the same columns, it shows whether it refers further out.
                    let row = LogicalPlan::EmptyRelation(datafusion::logical_expr::EmptyRelation {
                        produce_one_row: false,
                        schema: plan.schema().clone(),
                    });
                    let alone = LogicalPlan::Filter(datafusion::logical_expr::Filter::try_new(
                        condition.clone(),
                        Arc::new(row),
                    )?);
                    if is_correlated(&alone)? {
                        return Ok(None);
                    }
                } else if condition.contains_outer() {
                    ties.push(condition);
                }
            }
        }
        LogicalPlan::Projection(list) if list.expr.iter().all(is_own) => {}
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner && join.filter.iter().all(is_own) => {}
        _ => return Ok(None),
    }
    for input in plan.inputs() {
        let Some(below) = conditions(input)? else { return Ok(None) };
        ties.extend(below);
    }
    Ok(Some(ties))
}

fn is_own(expr: &Expr) -> bool {
    !expr.contains_outer() && !has_subquery(expr) && !expr.is_volatile()
}

/// Whether the rows for each outer row are one group of `plan`'s.
fn is_tied_by_equalities(plan: &LogicalPlan) -> Result<bool> {
    let is_equality = |condition: &&Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
        let (inner, outer) = if left.contains_outer() { (right, left) } else { (left, right) };
        inner.any_column_refs() && !inner.contains_outer() && !outer.any_column_refs()
    };
    Ok(conditions(plan)?.is_some_and(|ties| ties.iter().all(is_equality)))
}

/// DataFusion takes only an aggregate. So a plain value becomes the first of its group, beside a count of the group.
fn scalar_as_join(subquery: &Subquery) -> Result<Option<Expr>> {
    let plan = &*subquery.subquery;
    let mut below = plan;
    while let LogicalPlan::Projection(list) = below
        && list.expr.iter().all(is_own)
    {
        below = &list.input;
    }
    let value = Expr::Column(plan.schema().qualified_field(0).into());
    let aggregated = |rows: &LogicalPlan, aggregate: Expr| -> Result<Expr> {
        let plan = LogicalPlanBuilder::from(rows.clone()).aggregate(Vec::<Expr>::new(), [aggregate])?;
        Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan.build()?))))
    };
    Ok(match below {
        LogicalPlan::Aggregate(totals) => {
            let is_plain = totals.group_expr.is_empty() && totals.aggr_expr.iter().all(is_own);
            (is_plain && is_tied_by_equalities(&totals.input)?).then(|| Expr::ScalarSubquery(subquery.clone()))
        }
        LogicalPlan::Limit(_) => {
            let value = match plan {
                LogicalPlan::Projection(list) if std::ptr::eq(&*list.input, below) => list.expr[0].clone().unalias(),
                LogicalPlan::Limit(_) => value,
                _ => return Ok(None),
            };
            match first_row(below)? {
                Some((rows, order)) if is_tied_by_equalities(rows)? => {
                    Some(aggregated(rows, first_value(value, order))?)
                }
                _ => None,
            }
        }
        _ if is_tied_by_equalities(plan)? => {
            let failure = when(aggregated(plan, count(lit(1_i64)))?.gt(lit(1_i64)), lit(MANY_ROWS)).end()?;
            Some(checked(aggregated(plan, first_value(value, Vec::new()))?, failure))
        }
        _ => None,
    })
}

/// For `ORDER BY ... LIMIT 1`, the rows and their order.
fn first_row(plan: &LogicalPlan) -> Result<Option<(&LogicalPlan, Vec<SortExpr>)>> {
    let LogicalPlan::Limit(limit) = plan else { return Ok(None) };
    if !matches!((limit.get_skip_type()?, limit.get_fetch_type()?), (SkipType::Literal(0), FetchType::Literal(Some(1))))
    {
        return Ok(None);
    }
    let sorted = match &*limit.input {
        LogicalPlan::Projection(list) if list.expr.iter().all(|item| item.try_as_col().is_some()) => &list.input,
        _ => &limit.input,
    };
    Ok(match &**sorted {
        LogicalPlan::Sort(sort) => {
            sort.expr.iter().all(|key| is_own(&key.expr)).then(|| (&*sort.input, sort.expr.clone()))
        }
        _ => Some((&*limit.input, Vec::new())),
    })
}
