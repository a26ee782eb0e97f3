//! CREATE VIEW.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    CreateTableOptions, CreateView, Expr, Query, SelectItem, Statement, ViewColumnDef,
};

use super::draft::Draft;
use crate::error::refuse_clauses;
use crate::format::{Relation, ViewDefinition};
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::query::refuse_statements_in;
use crate::statement::stored_sql::query_text;
use crate::statement::views;
use crate::table::Store;

pub(crate) async fn create_view(context: &Context<'_>, turn: &Turn, create: CreateView) -> Result<Output> {
    let CreateView {
        or_alter,
        or_replace,
        materialized,
        secure,
        name,
        name_before_not_exists: _,
        columns,
        mut query,
        options,
        cluster_by,
        comment,
        with_no_schema_binding,
        if_not_exists,
        temporary,
        copy_grants,
        to,
        params,
    } = create;
    let has_options = options != CreateTableOptions::None
        || !cluster_by.is_empty()
        || comment.is_some()
        || to.is_some()
        || params.is_some();
    let refused = [
        ("MATERIALIZED; use CREATE TABLE ... AS", materialized),
        ("OR ALTER; use OR REPLACE", or_alter),
        ("options", has_options || secure || with_no_schema_binding || copy_grants),
    ];
    refuse_clauses("CREATE VIEW", &refused)?;
    let (query, sources) =
        context.read(move |tables| views::bind(tables, &mut query).map(|sources| (query, sources))).await?;
    let (text, plan) = (query_text(&query)?, context.plan_sql(Statement::Query(query.clone())).await?);
    refuse_statements_in(&plan)?;

    // A view lasts no longer than what it reads.
    let externals = context.externals()?;
    let reads_temporary = sources.iter().any(|(source, stored)| match stored {
        Some(stored) => stored.store() == Store::Temporary,
        None => externals.table_exist(&source.relation.current),
    });
    let store = if temporary || reads_temporary { Store::Temporary } else { Store::Durable };
    let sources = Vec::from_iter(sources.into_iter().filter(|(_, stored)| stored.is_some()).map(|(source, _)| source));
    let view = ViewDefinition { query: text, columns: column_names(context, columns, &query, &plan)?, sources };

    let (name, mut draft) = (context.new_name(&name, store).await?, Draft::load(context, store).await?);
    view.sources.iter().for_each(|source| draft.rely_on(&source.relation.current));
    match draft.entries.contains_key(&name) {
        true if if_not_exists => return Ok(Output::Done),
        _ if reaches(&draft, &view, &name) && (or_replace || store == Store::Temporary) => {
            return plan_err!("the view {name:?} would read itself");
        }
        true if or_replace => {
            let relation = &mut draft.entry(&name, "view")?.relation;
            if let Relation::View(old) = &*relation {
                let old_plan = views::plan(context, old).await?;
                let mut types = old_plan.schema().fields().iter().zip(plan.schema().fields());
                let is_alike = |old: &DataType, new: &DataType| old == new || (old.is_string() && new.is_string());
                if !view.columns.starts_with(&old.columns)
                    || !types.all(|(old, new)| is_alike(old.data_type(), new.data_type()))
                {
                    return plan_err!(
                        "OR REPLACE must keep the names and types of the columns of {name:?}, and may add more"
                    );
                }
            }
            *relation = Relation::View(view);
        }
        _ => draft.add(&name, Relation::View(view))?,
    }
    draft.save(context, turn).await
}

/// Whether `view` reads `name`, directly or through other views.
fn reaches(draft: &Draft, view: &ViewDefinition, name: &str) -> bool {
    let (mut unvisited, mut seen) = (Vec::from_iter(&view.sources), BTreeSet::new());
    while let Some(source) = unvisited.pop() {
        if seen.insert(&source.relation.current[..])
            && let Some(Relation::View(inner)) =
                draft.entries.get(&source.relation.current).map(|entry| &entry.relation)
        {
            unvisited.extend(&inner.sources);
        }
    }
    seen.contains(name)
}

fn column_names(
    context: &Context<'_>,
    listed: Vec<ViewColumnDef>,
    query: &Query,
    plan: &LogicalPlan,
) -> Result<Vec<String>> {
    let mut names = Vec::from_iter(plan.schema().fields().iter().map(|field| field.name().clone()));
    // As in PostgreSQL, a column that is a call goes by the function's name.
    let items = query.body.as_select().map(|select| &select.projection).filter(|items| items.len() == names.len());
    for (name, item) in names.iter_mut().zip(items.into_iter().flatten()) {
        if let SelectItem::UnnamedExpr(Expr::Function(call)) = item {
            *name = call.name.to_string().to_lowercase();
        }
    }
    if listed.len() > names.len() {
        return plan_err!("the view lists {} column(s), and its query gives {}", listed.len(), names.len());
    }
    for (name, column) in names.iter_mut().zip(listed) {
        let ViewColumnDef { name: given, data_type: None, options: None } = &column else {
            return not_impl_err!("the options in {column}");
        };
        *name = context.host.name(given);
    }
    match (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
        Some(at) => plan_err!("two columns are named {:?}; rename one with AS", names[at]),
        None => Ok(names),
    }
}
