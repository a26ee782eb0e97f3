//! INSERT.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, internal_err, not_impl_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::expressions::Column;
use datafusion::sql::sqlparser::ast::{Insert, ObjectName, OnInsert, Query, SetExpr, Statement, TableObject, With};

use super::on_conflict;
use super::values::{has_subquery, listed_columns, one_row, quoted, refuse_mismatch, select, value_for};
use crate::error::refuse_clauses;
use crate::session::TARGET;
use crate::statement::context::Context;
use crate::table::StoredTable;
use crate::write::{Inserts, OnConflict, RowMaker, Sink};

pub(super) async fn plan(
    context: &Context<'_>,
    with: Option<With>,
    mut insert: Insert,
) -> Result<(LogicalPlan, Box<dyn Sink>)> {
    let has_other_rule = insert.or.is_some() || insert.ignore || insert.replace_into;
    let clauses = [
        ("OR, IGNORE or REPLACE; use ON CONFLICT", has_other_rule),
        ("ON DUPLICATE KEY; use ON CONFLICT", matches!(insert.on, Some(OnInsert::DuplicateKeyUpdate(_)))),
        ("OVERWRITE; use TRUNCATE", insert.overwrite),
        ("RETURNING", insert.returning.is_some() || insert.output.is_some()),
        ("PARTITION", insert.partitioned.is_some() || !insert.after_columns.is_empty()),
        ("SET", !insert.assignments.is_empty()),
        ("an alias for its rows", insert.insert_alias.is_some()),
        ("SETTINGS or FORMAT", insert.settings.is_some() || insert.format_clause.is_some()),
        ("several tables", insert.multi_table_insert_type.is_some()),
    ];
    refuse_clauses("INSERT", &clauses)?;
    let TableObject::TableName(name) = &insert.table else { return not_impl_err!("INSERT INTO {}", insert.table) };
    let table = context.target(name).await?;
    let alias = insert.table_alias.take().map_or_else(|| table.name.clone(), |alias| context.host.name(&alias.alias));
    let on_conflict = match insert.on.take() {
        Some(OnInsert::OnConflict(clause)) => on_conflict::plan(context, &table, &alias, clause)?,
        _ => OnConflict::default(),
    };

    let mut columns = listed_columns(context, &table, &std::mem::take(&mut insert.columns))?;
    let query = match insert.source.take() {
        None => {
            columns.clear();
            context.plan_sql(Statement::Query(one_row()?)).await?
        }
        Some(source) if matches!(*source.body, SetExpr::Values(_)) => {
            let mut source = typed_values(&table, &columns, source)?;
            match select_for_subqueries(&mut source)? {
                true => context.plan_sql(Statement::Query(under(with, source)?)).await?,
                false => plan_values(context, &table, &columns, insert, under(with, source)?).await?,
            }
        }
        Some(source) => {
            let query = context.plan_sql(Statement::Query(under(with, source)?)).await?;
            refuse_mismatch(&table, columns.len(), query.schema().fields().len())?;
            query
        }
    };
    Ok((query, insert_sink(context, table, &columns, on_conflict)?))
}

/// For batches that start with `columns`. The others get their defaults.
pub(crate) fn insert_sink(
    context: &Context<'_>,
    table: Arc<StoredTable>,
    columns: &[usize],
    on_conflict: OnConflict,
) -> Result<Box<dyn Sink>> {
    let values = table.definition.columns.iter().enumerate().map(|(at, column)| {
        match columns.iter().position(|listed| *listed == at) {
            Some(position) => Ok(Arc::new(Column::new(&column.name, position)) as Arc<dyn PhysicalExpr>),
            None => context.compile(value_for(column, None)?, &DFSchema::empty()),
        }
    });
    let maker = RowMaker(values.collect::<Result<_>>()?);
    Ok(Box::new(Inserts::new(table, maker, on_conflict)))
}

fn under(with: Option<With>, query: Box<Query>) -> Result<Box<Query>> {
    match with {
        None => Ok(query),
        with => Ok(Box::new(Query { with, body: Box::new(SetExpr::Query(query)), ..*one_row()? })),
    }
}

fn typed_values(table: &StoredTable, columns: &[usize], mut source: Box<Query>) -> Result<Box<Query>> {
    if let SetExpr::Values(values) = &mut *source.body {
        for row in &mut values.rows {
            refuse_mismatch(table, columns.len(), row.content.len())?;
            let cells = std::mem::take(&mut row.content).into_iter().zip(columns);
            let cells = cells.map(|(value, &column)| value_for(&table.definition.columns[column], Some(value)));
            row.content = cells.collect::<Result<_>>()?;
        }
    }
    Ok(source)
}

/// DataFusion runs no subquery in VALUES, so such a row becomes a SELECT. Says whether it did.
fn select_for_subqueries(source: &mut Query) -> Result<bool> {
    let SetExpr::Values(values) = &*source.body else { return Ok(false) };
    match &values.rows[..] {
        rows if !rows.iter().flat_map(|row| &row.content).any(has_subquery) => return Ok(false),
        [row] => source.body = select(row.content.clone(), |_| {})?.body,
        _ => return not_impl_err!("a subquery in VALUES of several rows; use INSERT ... SELECT"),
    }
    Ok(true)
}

/// Only within an INSERT does DataFusion cast each value to its column, and not all of a list to their common type.
async fn plan_values(
    context: &Context<'_>,
    table: &StoredTable,
    columns: &[usize],
    insert: Insert,
    source: Box<Query>,
) -> Result<LogicalPlan> {
    let fields: Vec<_> = columns.iter().map(|&at| Field::clone(&table.fields[at]).with_nullable(true)).collect();
    context.tables.set_target(Arc::new(EmptyTable::new(Arc::new(Schema::new(fields)))));
    let table = TableObject::TableName(ObjectName::from(vec![quoted(TARGET)]));
    match context.plan_sql(Statement::Insert(Insert { table, source: Some(source), ..insert })).await? {
        LogicalPlan::Dml(insert) => Ok(Arc::unwrap_or_clone(insert.input)),
        other => internal_err!("INSERT was planned as {}", other.display()),
    }
}
