//! INSERT.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, internal_err, not_impl_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::expressions::Column;
use datafusion::sql::sqlparser::ast::{
    Expr, Insert, OnInsert, Query, SetExpr, Statement, TableAliasWithoutColumns, TableObject, Value, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::on_conflict;
use super::planned::Change;
use super::returning::{Afterwards, ReturningList};
use super::values::{fit_columns, listed_columns, one_row, refuse_generated, value_for};
use crate::error::refuse_clauses;
use crate::session::TARGET;
use crate::statement::context::Context;
use crate::statement::parse::{Extras, Overriding};
use crate::statement::rules::{Reach, rules};
use crate::table::StoredTable;
use crate::write::{InsertRules, OnConflict, RowMaker, Sink, SinkKind, SinkPlan};

/// An INSERT whose clauses are checked.
pub(crate) struct Insertion {
    pub table: Arc<StoredTable>,
    /// Those that the source gives, in its order.
    pub columns: Vec<usize>,
    /// `None` is one row of defaults.
    pub source: Option<Box<Query>>,
    is_listed: bool,
    overriding: Option<Overriding>,
    on_conflict: OnConflict,
    returning: Option<ReturningList>,
}

impl Insertion {
    pub async fn new(context: &Context<'_>, insert: Insert, extras: Extras) -> Result<Self> {
        let Insert {
            insert_token: _,
            optimizer_hints: _,
            or,
            ignore,
            into: _,
            table,
            table_alias,
            columns: names,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns,
            has_table_keyword: _,
            on,
            returning,
            output,
            replace_into,
            priority,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause,
        } = insert;
        let has_several_tables = multi_table_insert_type.is_some()
            || multi_table_else_clause.is_some()
            || !(multi_table_into_clauses.is_empty() && multi_table_when_clauses.is_empty());
        let clauses = [
            ("OR, IGNORE or REPLACE; use ON CONFLICT", or.is_some() || ignore || replace_into),
            ("OVERWRITE; use TRUNCATE", overwrite),
            ("OUTPUT; use RETURNING", output.is_some()),
            ("a priority", priority.is_some()),
            ("PARTITION", partitioned.is_some() || !after_columns.is_empty()),
            ("SET", !assignments.is_empty()),
            ("an alias for its rows", insert_alias.is_some()),
            ("SETTINGS or FORMAT", settings.is_some() || format_clause.is_some()),
            ("several tables", has_several_tables),
        ];
        refuse_clauses("INSERT", &clauses)?;
        let Extras { alias, overriding, arbiter, identities: _, resets: _, like: _ } = extras;
        let TableObject::TableName(name) = &table else { return not_impl_err!("INSERT INTO {table}") };
        let table = context.target(name).await?;
        let alias = alias.or(table_alias.map(|TableAliasWithoutColumns { explicit: _, alias }| alias));
        let alias = alias.map_or_else(|| table.name.clone(), |alias| context.host.name(&alias));
        let on_conflict = match on {
            None => OnConflict::default(),
            Some(OnInsert::OnConflict(clause)) => on_conflict::plan(context, &table, &alias, clause, arbiter)?,
            Some(_) => return not_impl_err!("INSERT with ON DUPLICATE KEY; use ON CONFLICT"),
        };
        let returning = returning.map(|list| ReturningList::new(context, &table, &alias, &DFSchema::empty(), list));
        let columns = if source.is_some() { listed_columns(context, &table, &names)? } else { Vec::new() };
        let is_listed = !names.is_empty();
        let mut insertion =
            Self { table, columns, source, is_listed, overriding, on_conflict, returning: returning.transpose()? };
        insertion.spell_out_defaults()?;
        Ok(insertion)
    }

    fn spell_out_defaults(&mut self) -> Result<()> {
        let Some(SetExpr::Values(values)) = self.source.as_mut().map(|source| &mut *source.body) else { return Ok(()) };
        for (number, row) in values.rows.iter_mut().enumerate() {
            fit_columns(&self.table, &mut self.columns, self.is_listed || number > 0, row.content.len())?;
            let cells = std::mem::take(&mut row.content).into_iter().zip(&self.columns).map(|(value, &column)| {
                let column = &self.table.definition.columns[column];
                refuse_generated(column, Some(&value), self.overriding)?;
                // The sink draws that identity itself.
                let is_replaced = column.identity.is_some() && self.overriding == Some(Overriding::UserValue);
                if is_replaced { Ok(Expr::value(Value::Null)) } else { value_for(column, Some(value)) }
            });
            row.content = cells.collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub async fn plan(mut self, context: &Context<'_>, with: Option<With>) -> Result<Change> {
        let query = match self.source.take() {
            None => context.plan_sql(Statement::Query(one_row()?)).await?,
            Some(source) if matches!(*source.body, SetExpr::Values(_)) => {
                plan_values(context, &self.table, &self.columns, under(with, source)?).await?
            }
            Some(source) => {
                let query = context.plan_sql(Statement::Query(under(with, source)?)).await?;
                fit_columns(&self.table, &mut self.columns, self.is_listed, query.schema().fields().len())?;
                let columns = &self.table.definition.columns;
                self.columns
                    .iter()
                    .try_for_each(|&column| refuse_generated(&columns[column], None, self.overriding))?;
                query
            }
        };
        let (sink, afterwards) = self.into_sink(context).await?;
        sink.check_types(query.schema().as_arrow())?;
        Ok(Change { query, sink: sink.sink(), afterwards })
    }

    pub async fn into_sink(self, context: &Context<'_>) -> Result<(SinkPlan, Option<Afterwards>)> {
        let Self { table, columns, overriding, on_conflict, returning, source: _, is_listed: _ } = self;
        let (returning, afterwards) = returning.map(|list| list.plan(context, 0)).transpose()?.unzip();
        let sink = sink_plan(context, table, &columns, overriding, on_conflict).await?;
        Ok((SinkPlan { returning, ..sink }, afterwards.flatten()))
    }
}

/// For batches that start with `columns`, identities among them. The others get their defaults.
pub(crate) async fn insert_sink(
    context: &Context<'_>,
    table: Arc<StoredTable>,
    columns: &[usize],
    on_conflict: OnConflict,
) -> Result<Sink> {
    let overriding = Some(Overriding::SystemValue);
    columns.iter().try_for_each(|&column| refuse_generated(&table.definition.columns[column], None, overriding))?;
    Ok(sink_plan(context, table, columns, overriding, on_conflict).await?.sink())
}

async fn sink_plan(
    context: &Context<'_>,
    table: Arc<StoredTable>,
    columns: &[usize],
    overriding: Option<Overriding>,
    on_conflict: OnConflict,
) -> Result<SinkPlan> {
    let values = table.definition.columns.iter().enumerate().map(|(at, column)| {
        let is_replaced = column.identity.is_some() && overriding == Some(Overriding::UserValue);
        match columns.iter().position(|listed| *listed == at && !is_replaced) {
            Some(position) => Ok(Arc::new(Column::new(&column.name, position)) as Arc<dyn PhysicalExpr>),
            None => context.compile(value_for(column, None)?, &DFSchema::empty()),
        }
    });
    let maker = RowMaker { values: values.collect::<Result<_>>()? };
    let rules =
        rules(context, table, if on_conflict.revision.is_some() { Reach::Changes } else { Reach::Inserts }).await?;
    Ok(SinkPlan { kind: SinkKind::Inserts(Arc::new(InsertRules { maker, on_conflict })), rules, returning: None })
}

fn under(with: Option<With>, query: Box<Query>) -> Result<Box<Query>> {
    match with {
        None => Ok(query),
        with => Ok(Box::new(Query { with, body: Box::new(SetExpr::Query(query)), ..*one_row()? })),
    }
}

/// Only within an INSERT does DataFusion cast each value to its column, and not all of a list to their common type.
async fn plan_values(
    context: &Context<'_>,
    table: &StoredTable,
    columns: &[usize],
    source: Box<Query>,
) -> Result<LogicalPlan> {
    let fields: Vec<_> = columns.iter().map(|&at| Field::clone(&table.fields[at]).with_nullable(true)).collect();
    context.tables.set_target(Arc::new(EmptyTable::new(Arc::new(Schema::new(fields)))));
    let frame =
        Parser::new(&GenericDialect).try_with_sql(&format!("INSERT INTO {TARGET} VALUES (1)"))?.parse_statement()?;
    let Statement::Insert(frame) = frame else { return internal_err!("the frame is no INSERT") };
    match context.plan_sql(Statement::Insert(Insert { source: Some(source), ..frame })).await? {
        LogicalPlan::Dml(insert) => Ok(Arc::unwrap_or_clone(insert.input)),
        other => internal_err!("INSERT was planned as {}", other.display()),
    }
}
