//! The statements that are DataFusion's own: queries, COPY, external tables and settings.

use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, ResetVariable, SetVariable, Statement as PlanStatement};
use datafusion::sql::parser::Statement;

use super::context::Context;
use super::output::Output;
use super::{copy, external, time_zone};
use crate::session::run;

pub(super) async fn execute(context: &Context<'_>, statement: Statement) -> Result<Output> {
    if time_zone::set(context, &statement)? {
        return Ok(Output::Done);
    }
    match statement {
        Statement::CopyTo(copy) => {
            let query = copy::plan_source(context, copy.source.clone()).await?;
            refuse_statements_in(&query)?;
            return copy::execute(context, copy, query).await.map(Output::Changed);
        }
        Statement::CreateExternalTable(ref create) => external::check(context, create).await?,
        _ => {}
    }
    let plan = context.plan(statement).await?;
    match &plan {
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(_)) => {}
        LogicalPlan::Statement(
            PlanStatement::SetVariable(SetVariable { variable, .. })
            | PlanStatement::ResetVariable(ResetVariable { variable }),
        ) => {
            if variable.starts_with("datafusion.runtime.") {
                return not_impl_err!("changing {variable}, since memory and temporary files follow the budget");
            }
        }
        _ => return execute_query(context, plan).await,
    }
    context.host.session.execute_logical_plan(plan).await.map(|_| Output::Done)
}

/// Refuses what DataFusion plans but must not run.
pub(super) fn refuse_statements_in(plan: &LogicalPlan) -> Result<()> {
    let found = plan.apply(|node| match node {
        // A table would be kept in memory.
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) => not_impl_err!("making a table here; use CREATE TABLE"),
        LogicalPlan::Ddl(statement) => not_impl_err!("{}", statement.name()),
        LogicalPlan::Statement(statement) => not_impl_err!("{}", statement.name()),
        LogicalPlan::Dml(statement) => not_impl_err!("{} inside another statement", statement.name()),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    found.map(drop)
}

async fn execute_query(context: &Context<'_>, plan: LogicalPlan) -> Result<Output> {
    refuse_statements_in(&plan)?;
    match plan {
        LogicalPlan::Analyze(analyze) if matches!(*analyze.input, LogicalPlan::Copy(_)) => {
            not_impl_err!("EXPLAIN ANALYZE of COPY")
        }
        query => run(&context.state, &query).await.map(Output::Rows),
    }
}
