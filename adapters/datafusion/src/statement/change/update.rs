//! UPDATE and DELETE.

use std::sync::Arc;

use datafusion::common::{internal_err, not_impl_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Delete, Expr, FromTable, Statement, Update, UpdateTableFromKind, With};

use super::planned::Change;
use super::selection::{Clauses, Selection};
use crate::error::refuse_clauses;
use crate::statement::context::Context;
use crate::table::StoredTable;
use crate::write::{Action, Repeats, SinkPlan};

/// An UPDATE or a DELETE whose clauses are checked.
pub(crate) struct Revising<'c> {
    selection: Selection<'c>,
    clauses: Clauses,
}

/// Such a statement that names one table, taken apart.
pub(crate) struct SingleTable {
    pub table: Arc<StoredTable>,
    pub alias: String,
    pub filter: Option<Expr>,
    /// What the sink takes for each row that passes.
    pub items: Vec<Expr>,
    pub sink: SinkPlan,
}

impl<'c> Revising<'c> {
    pub async fn new(context: &'c Context<'c>, with: Option<With>, statement: Statement) -> Result<Self> {
        let (mut target, assignments, others, filter, returning) = match statement {
            Statement::Update(Update {
                update_token: _,
                optimizer_hints: _,
                table,
                assignments,
                from,
                selection,
                returning,
                output,
                or,
                order_by,
                limit,
            }) => {
                let refused = [
                    ("OR", or.is_some()),
                    ("JOIN before SET; use FROM", !table.joins.is_empty()),
                    ("OUTPUT; use RETURNING", output.is_some()),
                    ("ORDER BY or LIMIT; use a subquery", !order_by.is_empty() || limit.is_some()),
                ];
                refuse_clauses("UPDATE", &refused)?;
                let others =
                    from.map(|(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from))| from);
                (table, Some(assignments), others, selection, returning)
            }
            Statement::Delete(Delete {
                delete_token: _,
                optimizer_hints: _,
                tables,
                from: FromTable::WithFromKeyword(targets) | FromTable::WithoutKeyword(targets),
                using,
                selection,
                returning,
                output,
                order_by,
                limit,
            }) => {
                let Ok([target]) = <[_; 1]>::try_from(targets) else {
                    return not_impl_err!("DELETE from several tables");
                };
                let refused = [
                    ("a join; use USING", !tables.is_empty() || !target.joins.is_empty()),
                    ("OUTPUT; use RETURNING", output.is_some()),
                    ("ORDER BY or LIMIT; use a subquery", !order_by.is_empty() || limit.is_some()),
                ];
                refuse_clauses("DELETE", &refused)?;
                (target, None, using, selection, returning)
            }
            other => return internal_err!("{other} is no change"),
        };
        let (mut selection, others) =
            (Selection::new(context, &mut target.relation).await?, others.unwrap_or_default());
        match assignments {
            Some(assignments) => selection.push_update(assignments)?,
            None => selection.push(Action::Delete),
        }
        selection.set_returning(returning, &with, &others).await?;
        // As in PostgreSQL and SQLite, a row with several partners takes its values from any one.
        let repeats = if others.is_empty() { Repeats::Impossible } else { Repeats::Ignored };
        let from = [target].into_iter().chain(others).collect();
        Ok(Self { selection, clauses: Clauses { with, from, filter, chooser: None, repeats } })
    }

    pub async fn plan(self) -> Result<Change> {
        self.selection.plan(self.clauses).await
    }

    pub async fn into_single_table(self) -> Result<Option<SingleTable>> {
        let Self { selection, clauses: Clauses { with, from, filter, chooser: _, repeats } } = self;
        let (table, alias) = (selection.table.clone(), selection.alias.clone());
        let (items, sink, afterwards) = selection.into_sink(repeats).await?;
        let items = items.into_iter().map(|(item, _)| item).collect();
        Ok((with.is_none() && from.len() == 1 && afterwards.is_none()).then_some(SingleTable {
            table,
            alias,
            filter,
            items,
            sink,
        }))
    }
}
