//! CREATE TABLE, also with AS.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    self, CreateTable, CreateTableOptions, HiveDistributionStyle, Statement, WithData,
};

use super::columns::Identities;
use super::dependents::Dependents;
use super::draft::Draft;
use crate::error::refuse_clauses;
use crate::format::{Definition, OnCommit, Relation};
use crate::session::{Line, Turn};
use crate::statement::change::{Change, insert_sink};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::Extras;
use crate::statement::query::refuse_statements_in;
use crate::table::Store;
use crate::values::SqlType;
use crate::write::OnConflict;

pub(crate) async fn create_table(
    context: &Context<'_>,
    turn: &Turn,
    create: CreateTable,
    extras: Extras,
) -> Result<Output> {
    let CreateTable {
        or_replace,
        temporary,
        if_not_exists,
        name,
        columns,
        constraints,
        query,
        on_commit,
        with_data: with_data @ (None | Some(WithData { data: _, statistics: None })),
        // GLOBAL and LOCAL mean nothing in PostgreSQL either.
        global: _,
        hive_distribution: HiveDistributionStyle::NONE,
        table_options: CreateTableOptions::None,
        unlogged: false,
        external: false,
        dynamic: false,
        transient: false,
        volatile: false,
        iceberg: false,
        snapshot: false,
        without_rowid: false,
        strict: false,
        copy_grants: false,
        require_user: false,
        file_format: None,
        location: None,
        like: None,
        clone: None,
        version: None,
        comment: None,
        on_cluster: None,
        primary_key: None,
        order_by: None,
        partition_by: None,
        cluster_by: None,
        clustered_by: None,
        inherits: None,
        partition_of: None,
        for_values: None,
        enable_schema_evolution: None,
        change_tracking: None,
        data_retention_time_in_days: None,
        max_data_extension_time_in_days: None,
        default_ddl_collation: None,
        with_aggregation_policy: None,
        with_row_access_policy: None,
        with_storage_lifecycle_policy: None,
        with_tags: None,
        external_volume: None,
        with_connection: None,
        base_location: None,
        catalog: None,
        catalog_sync: None,
        storage_serialization_policy: None,
        target_lag: None,
        warehouse: None,
        refresh_mode: None,
        initialize: None,
        diststyle: None,
        distkey: None,
        sortkey: None,
        backup: None,
        multiset: None,
        fallback: None,
        hive_formats: None,
    } = create
    else {
        let bare = CreateTable { columns: Vec::new(), constraints: Vec::new(), query: None, ..create };
        return not_impl_err!("the options in {bare}");
    };
    let store = if temporary { Store::Temporary } else { Store::Durable };
    let on_commit = match on_commit {
        Some(_) if !temporary => return plan_err!("ON COMMIT is for temporary tables"),
        None | Some(ast::OnCommit::PreserveRows) => OnCommit::PreserveRows,
        Some(ast::OnCommit::DeleteRows) => OnCommit::DeleteRows,
        Some(ast::OnCommit::Drop) => OnCommit::Drop,
    };
    let (name, mut draft) = (context.new_name(&name, store).await?, Draft::load(context, store).await?);
    match draft.entries.contains_key(&name) {
        true if if_not_exists => return Ok(Output::Done),
        true if or_replace => {
            draft.table(&name).map(drop).and_then(|()| draft.drop_relations(vec![name.clone()], Dependents::Refuse))?
        }
        _ => {}
    }
    draft.add(&name, Relation::Table(Definition { on_commit, ..Definition::default() }))?;
    if let Some(like) = &extras.like {
        refuse_clauses("CREATE TABLE", &[("both LIKE and AS", query.is_some())])?;
        draft.copy_columns(context, &name, like).await?;
    }
    let query = match query {
        Some(query) => Some(context.plan_sql(Statement::Query(query)).await?),
        None => None,
    };
    query.iter().try_for_each(refuse_statements_in)?;
    if let Some(query) = query.as_ref().filter(|_| columns.is_empty()) {
        // Only optimising settles a query's types.
        for field in context.state.optimize(query)?.schema().fields() {
            draft.push_column(&name, field.name().clone(), SqlType::of(field))?;
        }
    }
    let on_columns = draft.add_columns(context, &name, columns, &mut Identities(extras.identities))?;
    let width = draft.table(&name)?.columns.len();
    match query.as_ref().map(|query| query.schema().fields().len()) {
        _ if width == 0 => return plan_err!("a table needs a column"),
        Some(given) if given != width => {
            return plan_err!("the table has {width} column(s), and its query gives {given}");
        }
        _ => {}
    }
    draft.add_constraints(context, &name, [on_columns, constraints].concat(), &extras.resets)?;
    draft.save(context, turn).await?;
    if on_commit != OnCommit::PreserveRows {
        turn.with_line(|line: &mut Line| {
            line.has_commit_actions = true;
            Ok(())
        })
        .await?;
    }
    let Some(query) = query.filter(|_| with_data.is_none_or(|with| with.data)) else { return Ok(Output::Done) };
    let now = context.refreshed(turn).await?;
    let sink =
        insert_sink(&now, now.table_in(store, &name).await?, &Vec::from_iter(0..width), OnConflict::default()).await?;
    Change { query, sink, afterwards: None }.run(context, turn).await
}
