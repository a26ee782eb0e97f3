//! CREATE INDEX.

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{CreateIndex, IndexType};
use overspill::{Transaction, Uniqueness};

use super::keys::{Key, all_tables, column_names};
use crate::error::{OrSqlError, refuse_clauses};
use crate::format::{IndexDefinition, IndexRole, damaged_row, split_row};
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::table::StoredTable;

pub(crate) async fn create_index(context: &Context<'_>, turn: &Turn, create: CreateIndex) -> Result<Output> {
    let has_options = !(create.with.is_empty() && create.index_options.is_empty() && create.alter_options.is_empty());
    let refused = [
        ("WHERE", create.predicate.is_some()),
        ("INCLUDE", !create.include.is_empty()),
        ("CONCURRENTLY", create.concurrently || create.r#async),
        ("a method other than BTREE", !matches!(create.using, None | Some(IndexType::BTree))),
        ("options", has_options),
    ];
    refuse_clauses("CREATE INDEX", &refused)?;
    let table = context.target(&create.table_name).await?;
    let key = Key {
        name: create.name.as_ref().map(|name| context.object_name(name)).transpose()?,
        columns: column_names(context, &create.columns)?,
        role: IndexRole::Index,
        uniqueness: match (create.unique, create.nulls_distinct) {
            (false, _) => Uniqueness::Plain,
            (true, Some(false)) => Uniqueness::UniqueNullsNotDistinct,
            (true, _) => Uniqueness::Unique,
        },
    };
    let tables = context.read(all_tables).await?;
    let is_taken = |name: &str| tables.iter().flat_map(|table| &table.indexes).any(|index| index.name == name);
    if !(create.if_not_exists && key.name.as_deref().is_some_and(is_taken)) {
        let index = key.define(&table.name, &table.definition.columns, is_taken)?;
        turn.write(move |transaction| build(transaction, &table, index, key.uniqueness)).await?;
    }
    Ok(Output::Done)
}

enum Failure {
    Storage(overspill::Error),
    Row(DataFusionError),
}

impl From<overspill::Error> for Failure {
    fn from(error: overspill::Error) -> Self {
        Self::Storage(error)
    }
}

fn build(
    transaction: &mut Transaction,
    table: &StoredTable,
    index: IndexDefinition,
    uniqueness: Uniqueness,
) -> Result<()> {
    let built = table.handle.build_index(transaction, &index.name, uniqueness, |handle, _, row| {
        let mut cells = Vec::with_capacity(table.fields.len());
        split_row(row.data(), table.fields.len(), &mut cells).map_err(Failure::Row)?;
        Ok(Some(table.index_key(handle, &index.columns, &cells)))
    });
    match built {
        Ok(_) => {}
        Err(Failure::Row(error)) => return Err(error),
        Err(Failure::Storage(error)) => {
            let Some(violation) = error.unique_violation() else { return Err(error).or_sql_error() };
            let holder = table.handle.get(transaction, violation.holder()).or_sql_error()?;
            return Err(table.duplicate(&index.name, &index.columns, holder.found().ok_or_else(damaged_row)?.data()));
        }
    }
    let mut definition = table.definition.clone();
    definition.indexes.push(index);
    table.handle.set_metadata(transaction, definition.to_metadata()?).or_sql_error()
}
