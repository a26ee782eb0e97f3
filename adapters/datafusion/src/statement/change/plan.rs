//! A change, planned and run.

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Statement};

use super::insert::Insertion;
use super::merge;
use super::returning::Afterwards;
use super::update::Revising;
use crate::error::refuse_clauses;
use crate::session::{Turn, run};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::Extras;
use crate::write::{Sink, Written, drain};

pub(crate) struct Change {
    pub query: LogicalPlan,
    pub sink: Sink,
    pub afterwards: Option<Afterwards>,
}

pub(crate) fn is_change(statement: &Statement) -> bool {
    use SetExpr::{Delete, Insert, Merge, Update};
    match statement {
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_) => true,
        // One that starts with WITH.
        Statement::Query(query) => matches!(*query.body, Insert(_) | Update(_) | Delete(_) | Merge(_)),
        _ => false,
    }
}

/// One thread writes, so dealing a query's rows out to several gains nothing, and would shuffle their order.
pub(crate) fn writing_state(context: &Context<'_>) -> SessionState {
    let mut state = context.state.clone();
    let optimizer = &mut state.config_mut().options_mut().optimizer;
    optimizer.enable_round_robin_repartition = false;
    optimizer.repartition_file_scans = false;
    state
}

impl Change {
    pub async fn plan(context: &Context<'_>, statement: Statement, extras: Extras) -> Result<Self> {
        use SetExpr::{Delete, Insert, Merge, Update};
        let (with, statement) = match statement {
            Statement::Query(query) => {
                let Query {
                    with,
                    body,
                    order_by,
                    limit_clause,
                    fetch,
                    locks,
                    for_clause,
                    settings,
                    format_clause,
                    pipe_operators,
                } = *query;
                let refused = [
                    ("ORDER BY", order_by.is_some()),
                    ("LIMIT", limit_clause.is_some() || fetch.is_some()),
                    ("FOR", !locks.is_empty() || for_clause.is_some()),
                    ("SETTINGS or FORMAT", settings.is_some() || format_clause.is_some()),
                    ("a pipe", !pipe_operators.is_empty()),
                ];
                refuse_clauses("A change", &refused)?;
                let (Insert(inner) | Update(inner) | Delete(inner) | Merge(inner)) = *body else {
                    return internal_err!("a query is no change");
                };
                (with, inner)
            }
            other => (None, other),
        };
        match statement {
            Statement::Insert(insert) => Insertion::new(context, insert, extras).await?.plan(context, with).await,
            Statement::Merge(merge) => merge::plan(context, with, merge).await,
            other => Revising::new(context, with, other).await?.plan().await,
        }
    }

    pub async fn run(self, context: &Context<'_>, turn: &Turn) -> Result<Output> {
        let batches = run(&writing_state(context), &self.query).await?;
        self.take(context, turn, batches).await
    }

    /// Runs with `batches` in place of its query's.
    pub async fn take(self, context: &Context<'_>, turn: &Turn, batches: SendableRecordBatchStream) -> Result<Output> {
        match (drain(turn, batches, self.sink).await?, self.afterwards) {
            (Written { rows: _, returned: Some(rows) }, Some(afterwards)) => {
                afterwards.run(context, rows).await.map(Output::Rows)
            }
            (written, _) => Ok(written.into()),
        }
    }
}
