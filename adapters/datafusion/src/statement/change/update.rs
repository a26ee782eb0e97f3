//! UPDATE and DELETE.

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Delete, Expr, FromTable, TableWithJoins, Update, UpdateTableFromKind, With};

use super::selection::{Clauses, Selection};
use crate::error::refuse_clauses;
use crate::statement::context::Context;
use crate::write::{Action, Repeats, Sink};

pub(super) async fn plan_update(
    context: &Context<'_>,
    with: Option<With>,
    mut update: Update,
) -> Result<(LogicalPlan, Box<dyn Sink>)> {
    let refused = [
        ("OR", update.or.is_some()),
        ("JOIN before SET; use FROM", !update.table.joins.is_empty()),
        ("RETURNING", update.returning.is_some() || update.output.is_some()),
        ("ORDER BY or LIMIT; use a subquery", !update.order_by.is_empty() || update.limit.is_some()),
    ];
    refuse_clauses("UPDATE", &refused)?;
    let mut selection = Selection::new(context, &mut update.table.relation).await?;
    selection.push_update(update.assignments)?;
    let others = update.from.map(|(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from);
    selection.plan(clauses(with, update.table, others, update.selection)).await
}

pub(super) async fn plan_delete(
    context: &Context<'_>,
    with: Option<With>,
    delete: Delete,
) -> Result<(LogicalPlan, Box<dyn Sink>)> {
    let (FromTable::WithFromKeyword(targets) | FromTable::WithoutKeyword(targets)) = delete.from;
    let Ok([mut target]) = <[_; 1]>::try_from(targets) else { return not_impl_err!("DELETE from several tables") };
    let refused = [
        ("a join; use USING", !delete.tables.is_empty() || !target.joins.is_empty()),
        ("RETURNING", delete.returning.is_some() || delete.output.is_some()),
        ("ORDER BY or LIMIT; use a subquery", !delete.order_by.is_empty() || delete.limit.is_some()),
    ];
    refuse_clauses("DELETE", &refused)?;
    let mut selection = Selection::new(context, &mut target.relation).await?;
    selection.push(Action::Delete);
    selection.plan(clauses(with, target, delete.using, delete.selection)).await
}

fn clauses(
    with: Option<With>,
    target: TableWithJoins,
    others: Option<Vec<TableWithJoins>>,
    filter: Option<Expr>,
) -> Clauses {
    // As in PostgreSQL and SQLite, a row with several partners takes its values from any one.
    let repeats = if others.is_some() { Repeats::Ignored } else { Repeats::Impossible };
    let from = [target].into_iter().chain(others.into_iter().flatten()).collect();
    Clauses { with, from, filter, chooser: None, repeats }
}
