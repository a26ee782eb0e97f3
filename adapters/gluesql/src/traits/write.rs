//! Writing schemas and rows.

use std::collections::HashSet;

use gluesql_core::data::{Key, Schema, Value};
use gluesql_core::error::{Result as SqlResult, ValidateError};
use gluesql_core::store::StoreMut;
use overspill::{Row, RowId, Transaction};

use super::foreign_keys;
use crate::OverspillStorage;
use crate::error::{Error, Result, optional};
use crate::format::codec;
use crate::format::table::SqlTable;

impl StoreMut for OverspillStorage {
    fn insert_schema(&mut self, schema: &Schema) -> SqlResult<()> {
        self.redefine(|transaction| {
            match SqlTable::find(transaction, &schema.table_name)? {
                Some(table) => table.replace_schema(transaction, schema)?,
                None => SqlTable::create(transaction, schema)?,
            }
            foreign_keys::declare(transaction, schema)
        })
    }

    fn delete_schema(&mut self, table_name: &str) -> SqlResult<()> {
        self.redefine(|transaction| {
            Ok(optional(transaction.table(table_name))?.map_or(Ok(()), |table| transaction.drop_table(table))?)
        })
    }

    fn append_data(&mut self, table_name: &str, rows: Vec<Vec<Value>>) -> SqlResult<()> {
        self.write_rows(table_name, |transaction, table| {
            rows.iter().try_for_each(|values| write_row(transaction, table, None, values).map(drop))
        })
    }

    /// Serves both `INSERT` and `UPDATE`, so a key that is in the table already has its row replaced.
    fn insert_data(&mut self, table_name: &str, rows: Vec<(Key, Vec<Value>)>) -> SqlResult<()> {
        self.write_rows(table_name, |transaction, table| {
            let mut written = HashSet::with_capacity(rows.len());
            for (key, values) in rows {
                let id = table.locate(transaction, &key)?;
                if table.primary_key(&values)?.map_or(id.is_none(), |primary| primary != key) {
                    return Err(table.error(&format!("cannot have this row under the key {key:?}")));
                }
                // GlueSQL checks an `INSERT` against the table, but not against itself.
                if !written.insert(write_row(transaction, table, id, &values)?) {
                    return Err(ValidateError::DuplicateEntryOnPrimaryKeyField(key).into());
                }
            }
            Ok(())
        })
    }

    fn delete_data(&mut self, table_name: &str, keys: Vec<Key>) -> SqlResult<()> {
        self.write_rows(table_name, |transaction, table| {
            for key in &keys {
                table.locate(transaction, key)?.map(|id| table.handle.delete(transaction, id)).transpose()?;
            }
            Ok(())
        })
    }
}

impl OverspillStorage {
    fn write_rows(
        &mut self,
        table_name: &str,
        write: impl FnOnce(&mut Transaction, &SqlTable) -> Result<()>,
    ) -> SqlResult<()> {
        self.write(|transaction| {
            let table = SqlTable::find(transaction, table_name)?;
            write(transaction, &table.ok_or_else(|| Error::new(format_args!("there is no table {table_name:?}")))?)
        })
    }
}

/// Replaces the row `id`, or adds one.
fn write_row(transaction: &mut Transaction, table: &SqlTable, id: Option<RowId>, values: &[Value]) -> Result<RowId> {
    let (data, keys) = (codec::encode(values)?, table.index_keys(values)?);
    let row = Row::new(&data).with_keys(&keys);
    Ok(match id {
        Some(id) => table.handle.put(transaction, id, row).map(|()| id)?,
        None => table.handle.append(transaction, row)?,
    })
}
