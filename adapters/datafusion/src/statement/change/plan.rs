//! Telling the kinds of change apart.

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Statement};

use super::insert::Insertion;
use super::merge;
use super::planned::Change;
use super::update::Revising;
use crate::error::refuse_clauses;
use crate::statement::context::Context;
use crate::statement::parse::Extras;

pub(crate) fn is_change(statement: &Statement) -> bool {
    use SetExpr::{Delete, Insert, Merge, Update};
    match statement {
        Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_) => true,
        // One that starts with WITH.
        Statement::Query(query) => matches!(*query.body, Insert(_) | Update(_) | Delete(_) | Merge(_)),
        _ => false,
    }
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
}
