//! A subquery's references to the rows outside it.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, Placeholder, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Subquery};

pub(super) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Gives the subquery in `expr` a new plan.
pub(super) fn replan(mut expr: Expr, change: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>) -> Result<Expr> {
    if let Expr::ScalarSubquery(subquery)
    | Expr::Exists(Exists { subquery, .. })
    | Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::SetComparison(SetComparison { subquery, .. }) = &mut expr
    {
        let plan = change(Arc::unwrap_or_clone(std::mem::take(&mut subquery.subquery)))?;
        (subquery.outer_ref_columns, subquery.subquery) = (plan.all_out_ref_exprs(), Arc::new(plan));
    }
    Ok(expr)
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(subquery_of(expr).is_some())).unwrap_or(true)
}

pub(super) fn is_lateral(join: &Join) -> bool {
    let below = if let LogicalPlan::SubqueryAlias(alias) = &*join.right { &alias.input } else { &join.right };
    matches!(**below, LogicalPlan::Subquery(_))
}

/// Stands for an outer column's value until the subquery runs.
pub(super) fn parameter(column: &Column, field: FieldRef) -> Expr {
    Expr::Placeholder(Placeholder::new_with_field(parameter_name(column), Some(field)))
}

pub(super) fn parameter_name(column: &Column) -> String {
    format!("${}", column.quoted_flat_name())
}

/// Turns each reference that leads out of `plan` into a parameter, and lists those columns.
pub(super) fn with_parameters(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Column>)> {
    let mut search = Search::default();
    Ok((search.plan(plan)?, search.found))
}

#[derive(Default)]
struct Search {
    /// The rows inside the subquery that a deeper one can refer to.
    inner_rows: Vec<DFSchemaRef>,
    found: Vec<Column>,
}

impl Search {
    fn plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(plan.transform_down(|node| Ok(Transformed::new(self.node(node)?, true, TreeNodeRecursion::Jump)))?.data)
    }

    fn within(&mut self, rows: &[DFSchemaRef], plan: LogicalPlan) -> Result<LogicalPlan> {
        self.inner_rows.extend_from_slice(rows);
        let plan = self.plan(plan);
        self.inner_rows.truncate(self.inner_rows.len() - rows.len());
        plan
    }

    fn node(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let rows = Vec::from_iter(node.inputs().iter().map(|input| input.schema().clone()));
        let is_lateral = matches!(&node, LogicalPlan::Join(join) if is_lateral(join));
        let mut visible = 0;
        let node = node.map_children(|input| {
            let input = self.within(&rows[..visible], input);
            visible = usize::from(is_lateral);
            input.map(Transformed::yes)
        })?;
        let replaced = replace_in_node(node.data, &mut |expr| match expr {
            Expr::OuterReferenceColumn(field, column) if !self.inner_rows.iter().any(|row| row.has_column(&column)) => {
                if !self.found.contains(&column) {
                    self.found.push(column.clone());
                }
                Ok(parameter(&column, field))
            }
            other => replan(other, |plan| self.within(&rows, plan)),
        })?;
        replaced.recompute_schema()
    }
}

/// Passes each expression of one node to `replace`, operands first. Columns keep their names.
pub(super) fn replace_in_node(node: LogicalPlan, replace: &mut dyn FnMut(Expr) -> Result<Expr>) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&node);
    let mut named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| replace(expr).map(Transformed::yes))?.update_data(|expr| name.restore(expr)))
    };
    let replaced = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        other => named(other),
    });
    Ok(replaced?.data)
}
