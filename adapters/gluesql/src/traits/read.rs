//! Reading schemas and rows, and planning.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use gluesql_core::data::{Key, Schema, Value};
use gluesql_core::error::Result as SqlResult;
use gluesql_core::plan::StatementPlan;
use gluesql_core::planner;
use gluesql_core::store::{MetaIter, Metadata, Planner, RowIter, Store};
use overspill::{Index, Pages, Scan, Transaction};

use crate::OverspillStorage;
use crate::error::{Error, Result};
use crate::format::table::{SqlTable, decode_values};
use crate::plan::literals;

impl Store for OverspillStorage {
    fn fetch_schema(&self, table_name: &str) -> SqlResult<Option<Schema>> {
        self.read(|transaction| Ok(self.table(transaction, table_name)?.map(|table| table.schema.clone())))
    }

    fn fetch_all_schemas(&self) -> SqlResult<Vec<Schema>> {
        Ok(self.read(SqlTable::all)?.into_iter().map(|table| table.schema).collect())
    }

    fn fetch_data(&self, table_name: &str, key: &Key) -> SqlResult<Option<Vec<Value>>> {
        self.read(|transaction| {
            let Some(table) = self.table(transaction, table_name)? else { return Ok(None) };
            let Some(id) = table.locate(transaction, key)? else { return Ok(None) };
            table.handle.get(transaction, id)?.found().map(|row| decode_values(row.row())).transpose()
        })
    }

    /// In the order of the keys, as GlueSQL's own storages give them.
    fn scan_data<'a>(&'a self, table_name: &str) -> SqlResult<RowIter<'a>> {
        self.read(|transaction| {
            let Some(table) = self.table(transaction, table_name)? else { return Ok(Box::new(iter::empty()) as _) };
            Ok(match table.primary {
                Some((_, index)) => rows_by(table, transaction, index, Scan::all()),
                None => flatten(table.handle.scan(transaction, Scan::all()), move |page| {
                    page.iter().filter_map(|(id, row)| Some(table.decode(id, row?))).collect()
                }),
            })
        })
    }
}

pub(crate) fn rows_by(table: Arc<SqlTable>, transaction: &Transaction, index: Index, scan: Scan) -> RowIter<'static> {
    flatten(table.handle.scan_by(transaction, index, scan), move |page| {
        page.iter().map(|(id, row)| table.decode(id, row)).collect()
    })
}

/// Holds one page of rows at a time.
fn flatten<P: 'static>(
    pages: Pages<P>,
    decode: impl Fn(P) -> Vec<Result<(Key, Vec<Value>)>> + 'static,
) -> RowIter<'static> {
    let rows = pages.flat_map(move |page| page.map_or_else(|error| vec![Err(Error::from(error))], &decode));
    Box::new(rows.map(|row| Ok(row?)))
}

impl Metadata for OverspillStorage {
    fn scan_table_meta(&self) -> SqlResult<MetaIter> {
        Ok(Box::new(self.read(SqlTable::all)?.into_iter().map(|table| {
            Ok((table.schema.table_name, BTreeMap::from([("CREATED".to_owned(), Value::Timestamp(table.created))])))
        })))
    }
}

/// GlueSQL's default plan never uses an index.
impl Planner for OverspillStorage {
    fn plan(&self, statement: StatementPlan) -> SqlResult<StatementPlan> {
        let schemas = planner::fetch_schema_map(self, &statement)?;
        planner::validate(&schemas, &statement)?;
        let statement = planner::plan_schemaless(&schemas, statement)?;
        let mut statement = planner::plan_index(&schemas, planner::plan_primary_key(&schemas, statement));
        literals::keep_exact(&schemas, &mut statement);
        Ok(planner::plan_aggregate(planner::plan_hash_join(&schemas, statement)))
    }
}
