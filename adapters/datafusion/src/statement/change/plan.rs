//! A change, planned and run.

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Statement};

use super::{insert, merge, update};
use crate::error::refuse_clauses;
use crate::session::{Turn, run};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::write::{Sink, drain};

pub(crate) struct Change {
    pub query: LogicalPlan,
    pub sink: Box<dyn Sink>,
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
    pub async fn plan(context: &Context<'_>, statement: Statement) -> Result<Self> {
        use SetExpr::{Delete, Insert, Merge, Update};
        let (with, statement) = match statement {
            Statement::Query(query) => {
                let Query { with, body, order_by, limit_clause, .. } = *query;
                refuse_clauses("A change", &[("ORDER BY", order_by.is_some()), ("LIMIT", limit_clause.is_some())])?;
                let (Insert(inner) | Update(inner) | Delete(inner) | Merge(inner)) = *body else {
                    return internal_err!("a query is no change");
                };
                (with, inner)
            }
            other => (None, other),
        };
        let (query, sink) = match statement {
            Statement::Insert(statement) => insert::plan(context, with, statement).await?,
            Statement::Update(statement) => update::plan_update(context, with, statement).await?,
            Statement::Delete(statement) => update::plan_delete(context, with, statement).await?,
            Statement::Merge(statement) => merge::plan(context, with, statement).await?,
            other => return internal_err!("{other} is no change"),
        };
        Ok(Self { query, sink })
    }

    pub async fn run(self, context: &Context<'_>, turn: &Turn) -> Result<Output> {
        let batches = run(&writing_state(context), &self.query).await?;
        drain(turn, batches, self.sink).await.map(Output::Changed)
    }
}
