//! DROP TABLE, DROP INDEX and TRUNCATE.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{ObjectName, Truncate};
use overspill::Transaction;

use super::keys::all_tables;
use crate::error::{OrSqlError, refuse_clauses};
use crate::format::IndexRole;
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::table::StoredTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Fail,
    Skip,
}

impl From<bool> for IfMissing {
    /// From whether the statement says IF EXISTS.
    fn from(if_exists: bool) -> Self {
        if if_exists { Self::Skip } else { Self::Fail }
    }
}

async fn targets(
    context: &Context<'_>,
    mut names: Vec<String>,
    if_missing: IfMissing,
) -> Result<Vec<Arc<StoredTable>>> {
    names.sort_unstable();
    names.dedup();
    let mut tables = Vec::new();
    for name in names {
        match context.target_if_any(&name).await? {
            None if if_missing == IfMissing::Fail => return plan_err!("there is no table {name:?}"),
            table => tables.extend(table),
        }
    }
    Ok(tables)
}

pub(crate) async fn truncate(context: &Context<'_>, turn: &Turn, truncate: Truncate) -> Result<Output> {
    let refused = [("PARTITION", truncate.partitions.is_some()), ("ON CLUSTER", truncate.on_cluster.is_some())];
    refuse_clauses("TRUNCATE", &refused)?;
    let names = truncate.table_names.iter().map(|target| context.object_name(&target.name)).collect::<Result<_>>()?;
    let tables = targets(context, names, truncate.if_exists.into()).await?;
    let clear = move |transaction: &mut Transaction| {
        tables.iter().try_for_each(|table| table.handle.clear(transaction)).or_sql_error()
    };
    turn.write(clear).await.map(|()| Output::Done)
}

pub(crate) async fn drop_tables(
    context: &Context<'_>,
    turn: &Turn,
    names: &[ObjectName],
    if_missing: IfMissing,
) -> Result<Output> {
    let names = names.iter().map(|name| context.object_name(name)).collect::<Result<Vec<_>>>()?;
    let externals = context.externals()?;
    let (external, stored): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| externals.table_exist(name));
    let tables = targets(context, stored, if_missing).await?;
    if !tables.is_empty() {
        let drop = move |transaction: &mut Transaction| {
            tables.iter().try_for_each(|table| transaction.drop_table(table.handle)).or_sql_error()
        };
        turn.write(drop).await?;
    }
    external.iter().try_for_each(|name| externals.deregister_table(name).map(drop)).map(|()| Output::Done)
}

pub(crate) async fn drop_indexes(
    context: &Context<'_>,
    turn: &Turn,
    names: &[ObjectName],
    on: Option<&ObjectName>,
    if_missing: IfMissing,
) -> Result<Output> {
    let names = names.iter().map(|name| context.object_name(name)).collect::<Result<Vec<_>>>()?;
    let on = on.map(|name| context.object_name(name)).transpose()?;
    let mut tables = context.read(all_tables).await?;
    tables.retain(|table| on.as_ref().is_none_or(|on| *on == table.name));
    let drop = move |transaction: &mut Transaction| {
        names.iter().try_for_each(|name| drop_index(transaction, &mut tables, name, if_missing))
    };
    turn.write(drop).await.map(|()| Output::Done)
}

fn drop_index(
    transaction: &mut Transaction,
    tables: &mut [StoredTable],
    name: &str,
    if_missing: IfMissing,
) -> Result<()> {
    let mut owners = tables
        .iter_mut()
        .filter_map(|table| Some((table.definition.indexes.iter().position(|index| index.name == name)?, table)));
    let (position, table) = match (owners.next(), owners.next()) {
        (Some(owner), None) => owner,
        // Two transactions made them at once, or one is a constraint.
        (Some(_), Some(_)) => return plan_err!("several tables have an index {name:?}; say which with ON"),
        (None, _) if if_missing == IfMissing::Skip => return Ok(()),
        (None, _) => return plan_err!("no table has an index {name:?}"),
    };
    if table.definition.indexes.remove(position).role != IndexRole::Index {
        return plan_err!("the index {name:?} enforces a constraint of {:?}, and goes only with the table", table.name);
    }
    let index = table.handle.index(transaction, name).or_sql_error()?;
    table.handle.drop_index(transaction, index).or_sql_error()?;
    table.handle.set_metadata(transaction, table.definition.to_metadata()?).or_sql_error()
}
