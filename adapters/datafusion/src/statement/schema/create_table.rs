//! CREATE TABLE, also with AS.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::common::{DFSchema, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use datafusion::sql::sqlparser::ast::{ColumnDef, CreateTable, Statement};
use overspill::Transaction;

use super::constraints::apply_constraints;
use super::keys::Key;
use crate::error::OrSqlError;
use crate::format::{Column, Definition, IndexDefinition, IndexRole, storable_type};
use crate::session::{TARGET, Turn};
use crate::statement::change::{Change, insert_sink, value_for};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::query::refuse_statements_in;
use crate::table::{ROW_ID_COLUMN, StoredTable};
use crate::values::{SqlType, Zone, assign};
use crate::write::OnConflict;

pub(crate) async fn create_table(context: &Context<'_>, turn: &Turn, mut create: CreateTable) -> Result<Output> {
    let query = create.query.take();
    refuse_options(&create)?;
    let name = context.object_name(&create.name)?;
    if name == TARGET {
        return plan_err!("the name {TARGET} is reserved");
    }
    let replaced = match context.target_if_any(&name).await? {
        Some(_) if create.if_not_exists => return Ok(Output::Done),
        Some(_) if !create.or_replace => return plan_err!("there is already a table {name:?}"),
        replaced => replaced,
    };
    let query = match query {
        Some(query) => Some(context.plan_sql(Statement::Query(query)).await?),
        None => None,
    };
    query.iter().try_for_each(refuse_statements_in)?;
    let fields = match &query {
        // Only optimising settles a query's types.
        Some(query) if create.columns.is_empty() => context.state.optimize(query)?.schema().fields().clone(),
        _ => declared_fields(context, &create)?,
    };
    if let Some(given) =
        query.as_ref().map(|query| query.schema().fields().len()).filter(|given| *given != fields.len())
    {
        return plan_err!("the table has {} column(s), and its query gives {given}", fields.len());
    }
    let mut columns = columns_of(&fields)?;
    let keys = apply_constraints(context, &create, &mut columns)?;
    columns.iter().try_for_each(|column| try_default(context, column))?;

    let table = turn.write(move |transaction| {
        replaced.map_or(Ok(()), |table| transaction.drop_table(table.handle)).or_sql_error()?;
        store(transaction, &name, columns, &keys)
    });
    let table = Arc::new(table.await?);
    let Some(query) = query else { return Ok(Output::Done) };
    let sink = insert_sink(context, table, &Vec::from_iter(0..fields.len()), OnConflict::default())?;
    Change { query, sink }.run(context, turn).await
}

/// The parser knows dozens of dialects' options. Any of them shows when the statement is printed.
fn refuse_options(create: &CreateTable) -> Result<()> {
    let bare = CreateTable { columns: Vec::new(), constraints: Vec::new(), ..create.clone() };
    let plain =
        CreateTableBuilder::new(bare.name.clone()).if_not_exists(bare.if_not_exists).or_replace(bare.or_replace);
    if bare.to_string() == plain.build().to_string() { Ok(()) } else { not_impl_err!("the options in {bare}") }
}

fn declared_fields(context: &Context<'_>, create: &CreateTable) -> Result<Fields> {
    let field =
        |column: &ColumnDef| Ok(SqlType::from_sql(&column.data_type)?.field(&context.host.name(&column.name), true));
    create.columns.iter().map(field).collect()
}

fn columns_of(fields: &Fields) -> Result<Vec<Column>> {
    if fields.is_empty() {
        return plan_err!("a table needs a column");
    }
    let mut names = HashSet::new();
    let columns = fields.iter().map(|field| match (field.name(), storable_type(field.data_type())) {
        (name, _) if name == ROW_ID_COLUMN => plan_err!("the name {name} is reserved"),
        (name, _) if !names.insert(name) => plan_err!("two columns are named {name:?}; rename one with AS"),
        (name, None) => not_impl_err!("storing the type {}, of the column {name:?}", field.data_type()),
        (name, Some(data_type)) => Ok(Column {
            name: name.clone(),
            data_type,
            modifier: SqlType::of(field).modifier,
            nullable: true,
            default: None,
        }),
    });
    columns.collect()
}

/// A default that cannot work fails now, and not at some later INSERT.
fn try_default(context: &Context<'_>, column: &Column) -> Result<()> {
    let Some(default) = &column.default else { return Ok(()) };
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    let value = context.compile(value_for(column, None)?, &DFSchema::empty());
    match value.and_then(|value| assign(&value.evaluate(&row)?.into_array(1)?, &column.sql_type(), &Zone::default())) {
        Ok(_) => Ok(()),
        Err(error) => plan_err!("the column {:?} cannot have DEFAULT {default}: {}", column.name, error.message()),
    }
}

fn store(transaction: &mut Transaction, name: &str, mut columns: Vec<Column>, keys: &[Key]) -> Result<StoredTable> {
    let (handle, mut indexes) = (transaction.create_table(name).or_sql_error()?, Vec::<IndexDefinition>::new());
    for key in keys {
        let index = key.define(name, &columns, |name| indexes.iter().any(|index| index.name == name))?;
        if key.role == IndexRole::PrimaryKey {
            index.columns.iter().for_each(|&column| columns[column].nullable = false);
        }
        if index.role != IndexRole::RowId {
            handle.add_index(transaction, &index.name, key.uniqueness).or_sql_error()?;
        }
        indexes.push(index);
    }
    handle.set_metadata(transaction, Definition::new(columns, indexes).to_metadata()?).or_sql_error()?;
    StoredTable::open(transaction, name, handle)
}
