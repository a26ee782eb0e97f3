//! Deciding who runs a statement.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{ParamValues, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Explain, LogicalPlan, PlanType, ToStringifiedPlan};
use datafusion::sql::parser::{ExplainStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, ObjectName, VisitorMut};

use super::change::{self, Change, one_row};
use super::context::{Context, Host};
use super::control::{Control, set_constraints};
use super::output::Output;
use super::parse::{Extras, OwnStatement, Parsed, Syntax};
use super::schema::Dropping;
use super::syntax::visit;
use super::{query, schema};
use crate::error::refuse_clauses;
use crate::session::{Turn, run};
use crate::table::Store;

pub(super) async fn execute(host: &Host, parsed: Parsed, parameters: ParamValues) -> Result<Output> {
    if let Syntax::DataFusion(Statement::Statement(statement)) = &parsed.syntax
        && let Some(control) = Control::of(host, statement)?
    {
        return control.run(host).await.map(|()| Output::Done);
    }
    let (context, turn) = Context::start(host, parameters).await?;
    let outcome = match parsed.syntax {
        Syntax::DataFusion(statement) => Box::pin(execute_tree(&context, &turn, statement, parsed.extras)).await,
        Syntax::Own(statement) => Box::pin(execute_own(&context, &turn, statement)).await,
    };
    drop(context);
    turn.finish(outcome).await
}

async fn execute_tree(context: &Context<'_>, turn: &Turn, mut statement: Statement, extras: Extras) -> Result<Output> {
    refuse_hidden_tables(context, &mut statement).await?;
    match statement {
        Statement::Statement(statement) => Box::pin(execute_sql(context, turn, *statement, extras)).await,
        Statement::Explain(explain) => Box::pin(execute_explain(context, explain, extras)).await,
        other => Box::pin(query::execute(context, other)).await,
    }
}

async fn execute_own(context: &Context<'_>, turn: &Turn, statement: OwnStatement) -> Result<Output> {
    match statement {
        OwnStatement::CreateSequence { name, store, if_not_exists, options } => {
            schema::create_sequence(context, turn, &name, store, if_not_exists, options).await
        }
        OwnStatement::AlterSequence { name, if_exists, options } => {
            schema::alter_sequence(context, turn, &name, if_exists, options).await
        }
        OwnStatement::Rename { kind, name, if_exists, new_name } => {
            schema::rename(context, turn, kind, &name, if_exists, new_name).await
        }
        OwnStatement::AlterIdentity { table, if_exists, column, change } => {
            schema::alter_identity(context, turn, &table, if_exists, &column, change).await
        }
        OwnStatement::AlterConstraint { table, if_exists, name, timing } => {
            schema::alter_constraint(context, turn, &table, if_exists, &name, timing).await
        }
        OwnStatement::SetConstraints { names, timing } => set_constraints(context, turn, &names, timing).await,
    }
}

async fn execute_sql(context: &Context<'_>, turn: &Turn, statement: ast::Statement, extras: Extras) -> Result<Output> {
    use ast::Statement::{AlterTable, CreateIndex, CreateTable, CreateView, Drop, ShowCreate, ShowVariable, Truncate};
    match statement {
        _ if change::is_change(&statement) => Change::plan(context, statement, extras).await?.run(context, turn).await,
        CreateTable(create) => Box::pin(schema::create_table(context, turn, create, extras)).await,
        AlterTable(alter) => Box::pin(schema::alter_table(context, turn, alter, extras)).await,
        CreateIndex(create) => Box::pin(schema::create_index(context, turn, create)).await,
        CreateView(create) => Box::pin(schema::create_view(context, turn, create)).await,
        Truncate(truncate) => Box::pin(schema::truncate(context, turn, truncate)).await,
        Drop { object_type: kind, if_exists, names, cascade, restrict: _, purge, temporary, table: on } => {
            refuse_clauses("DROP", &[("PURGE", purge), ("TEMPORARY", temporary)])?;
            Box::pin(schema::drop_objects(context, turn, Dropping { kind, names, if_exists, cascade, on })).await
        }
        ShowCreate { obj_type, obj_name } => schema::show_create(context, obj_type, &obj_name).await,
        ShowVariable { variable } if matches!(&variable[..], [word] if word.value.eq_ignore_ascii_case("indexes")) => {
            schema::show_indexes(context).await
        }
        other => {
            refuse_unknown(&other)?;
            query::execute(context, Statement::Statement(Box::new(other))).await
        }
    }
}

/// Lets through the statements that DataFusion runs, of which it heeds or refuses every field that is named here.
fn refuse_unknown(statement: &ast::Statement) -> Result<()> {
    use ast::Set::{SetTimeZone, SingleAssignment};
    use ast::Statement::{Explain, ExplainTable, Query, Set, ShowColumns, ShowFunctions, ShowTables, ShowVariable};
    match statement {
        Query(_)
        | Set(SingleAssignment { scope: _, hivevar: _, variable: _, values: _ } | SetTimeZone { local: _, value: _ })
        | ShowVariable { variable: _ }
        | ShowFunctions { filter: _ }
        | ShowColumns { extended: _, full: _, show_options: _ }
        | ShowTables { terse: _, history: _, extended: _, full: _, external: _, show_options: _ }
        | ExplainTable { describe_alias: _, hive_format: None, has_table_keyword: _, table_name: _ } => Ok(()),
        Explain {
            describe_alias: _,
            analyze: false,
            verbose: false,
            query_plan: false,
            estimate: false,
            statement,
            format: None,
            options: None,
        } => refuse_unknown(statement),
        other => not_impl_err!("{:.100}", other.to_string()),
    }
}

/// A temporary table hides the stored one of its name. In PostgreSQL `public.t` then means the stored one, which the
/// planner here cannot tell from `t`.
async fn refuse_hidden_tables(context: &Context<'_>, statement: &mut Statement) -> Result<()> {
    struct Qualified(Vec<ObjectName>);
    impl VisitorMut for Qualified {
        type Break = ();

        fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
            self.0.extend((name.0.len() > 1).then(|| name.clone()));
            ControlFlow::Continue(())
        }

        fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<()> {
            if let ast::Statement::Drop { names, .. } = statement {
                names.iter_mut().try_for_each(|name| self.pre_visit_relation(name))?;
            }
            ControlFlow::Continue(())
        }
    }
    let mut qualified = Qualified(Vec::new());
    if context.tables.relations.snapshots.temporary.is_some() {
        let _ = visit(statement, &mut qualified);
    }
    for (written, name) in qualified.0.iter().filter_map(|written| Some((written, context.object_name(written).ok()?)))
    {
        if context.find(&name).await?.is_some_and(|stored| stored.store() == Store::Temporary) {
            return plan_err!("{written} is hidden by the temporary {name:?}; drop or rename that first");
        }
    }
    Ok(())
}

/// A change is explained by the query that finds its rows.
async fn execute_explain(context: &Context<'_>, explain: ExplainStatement, extras: Extras) -> Result<Output> {
    let ExplainStatement { options, statement } = explain;
    let change = match *statement {
        Statement::Statement(statement) if change::is_change(&statement) => {
            Change::plan(context, *statement, extras).await?
        }
        Statement::Statement(statement) if !matches!(*statement, ast::Statement::Query(_)) => {
            return not_impl_err!("EXPLAIN of anything but a query or a change of rows");
        }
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
