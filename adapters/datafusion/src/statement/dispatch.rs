//! Deciding who runs a statement.

use std::sync::Arc;

use datafusion::common::{ParamValues, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Explain, LogicalPlan, PlanType, ToStringifiedPlan};
use datafusion::sql::parser::{ExplainStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, ObjectType};

use super::change::{self, Change, one_row};
use super::context::{Context, Host};
use super::control::Control;
use super::depth::check_depth;
use super::output::Output;
use super::{query, schema};
use crate::session::{Turn, run};

pub(crate) async fn execute(host: &Host, mut statement: Statement, parameters: ParamValues) -> Result<Output> {
    check_depth(&mut statement)?;
    if let Statement::Statement(statement) = &statement
        && let Some(control) = Control::of(host, statement)?
    {
        return control.run(host).await.map(|()| Output::Done);
    }
    let (context, turn) = Context::start(host, parameters).await?;
    let outcome = match statement {
        Statement::Statement(statement) => Box::pin(execute_sql(&context, &turn, *statement)).await,
        Statement::Explain(explain) => Box::pin(execute_explain(&context, explain)).await,
        other => Box::pin(query::execute(&context, other)).await,
    };
    drop(context);
    turn.finish(outcome).await
}

async fn execute_sql(context: &Context<'_>, turn: &Turn, statement: ast::Statement) -> Result<Output> {
    use ast::Statement::{CreateIndex, CreateTable, Drop, ShowVariable, Truncate};
    match statement {
        _ if change::is_change(&statement) => Change::plan(context, statement).await?.run(context, turn).await,
        CreateTable(create) => schema::create_table(context, turn, create).await,
        CreateIndex(create) => schema::create_index(context, turn, create).await,
        Truncate(truncate) => schema::truncate(context, turn, truncate).await,
        Drop { object_type: ObjectType::Table, if_exists, names, table: None, temporary: false, .. } => {
            schema::drop_tables(context, turn, &names, if_exists.into()).await
        }
        Drop { object_type: ObjectType::Index, if_exists, names, table, .. } => {
            schema::drop_indexes(context, turn, &names, table.as_ref(), if_exists.into()).await
        }
        ShowVariable { variable } if matches!(&variable[..], [word] if word.value.eq_ignore_ascii_case("indexes")) => {
            schema::show_indexes(context).await
        }
        other => query::execute(context, Statement::Statement(Box::new(other))).await,
    }
}

/// A change is explained by the query that finds its rows.
async fn execute_explain(context: &Context<'_>, explain: ExplainStatement) -> Result<Output> {
    let ExplainStatement { options, statement } = explain;
    let change = match *statement {
        Statement::Statement(statement) if change::is_change(&statement) => Change::plan(context, *statement).await?,
        _ => return query::execute(context, Statement::Explain(ExplainStatement { options, statement })).await,
    };
    let statement = Box::new(Statement::Statement(Box::new(ast::Statement::Query(one_row()?))));
    let LogicalPlan::Explain(shell) = context.plan(Statement::Explain(ExplainStatement { options, statement })).await?
    else {
        return not_impl_err!("EXPLAIN ANALYZE of a statement that changes rows");
    };
    let stringified_plans = vec![change.query.to_stringified(PlanType::InitialLogicalPlan)];
    let plan = LogicalPlan::Explain(Explain { plan: Arc::new(change.query), stringified_plans, ..shell });
    run(&change::writing_state(context), &plan).await.map(Output::Rows)
}
