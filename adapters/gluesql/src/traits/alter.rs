//! `ALTER TABLE`, `CREATE INDEX` and `DROP INDEX`. Renaming touches no row; the rest hold one page at a time.

use chrono::Utc;
use gluesql_core::ast::{ColumnDef, Expr, Function, OrderByExpr};
use gluesql_core::data::{Schema, SchemaIndex, SchemaIndexOrd, Value};
use gluesql_core::error::{AlterError, AlterTableError, IndexError, Result as SqlResult};
use gluesql_core::executor::evaluate_stateless;
use gluesql_core::plan::plan_scalar_expr;
use gluesql_core::store::{AlterTable, IndexMut};
use overspill::{Scan, Transaction};

use crate::OverspillStorage;
use crate::error::{Result, optional};
use crate::format::codec;
use crate::format::table::{SqlTable, constraint_name, decode_values};

impl AlterTable for OverspillStorage {
    fn rename_schema(&mut self, old_name: &str, new_name: &str) -> SqlResult<()> {
        self.redefine(|transaction| {
            let handle = find(transaction, old_name)?.handle;
            if optional(transaction.table(new_name))?.is_some() {
                return Err(AlterError::TableAlreadyExists(new_name.to_owned()).into());
            }
            for table in SqlTable::all(transaction)? {
                let mut schema = table.schema.clone();
                let referenced = schema.foreign_keys.iter_mut().map(|key| &mut key.referenced_table_name);
                referenced.chain([&mut schema.table_name]).for_each(|name| rename(name, old_name, new_name));
                if schema != table.schema {
                    table.store_schema(transaction, &schema)?;
                }
            }
            Ok(transaction.rename_table(handle, new_name)?)
        })
    }

    fn rename_column(&mut self, table_name: &str, old_name: &str, new_name: &str) -> SqlResult<()> {
        self.redefine(|transaction| {
            let table = find(transaction, table_name)?;
            let mut schema = table.schema.clone();
            let columns = columns_without(&mut schema, new_name)?;
            let column = columns.iter_mut().find(|column| column.name == old_name);
            let column = column.ok_or(AlterTableError::RenamingColumnNotFound)?;
            new_name.clone_into(&mut column.name);
            if column.unique.is_some() {
                let index = table.handle.index(transaction, &constraint_name(old_name))?;
                table.handle.rename_index(transaction, index, &constraint_name(new_name))?;
            }
            schema.indexes.iter_mut().for_each(|index| rename_in(&mut index.expr, old_name, new_name));
            table.store_schema(transaction, &schema)
        })
    }

    fn add_column(&mut self, table_name: &str, column: &ColumnDef) -> SqlResult<()> {
        self.redefine(|transaction| {
            let table = find(transaction, table_name)?;
            let default = match &column.default {
                Some(default) => plan_scalar_expr(default.clone()),
                None if column.nullable => plan_scalar_expr(Expr::Value(Value::Null)),
                None => return Err(AlterTableError::DefaultValueRequired(column.clone()).into()),
            };
            let mut schema = table.schema.clone();
            columns_without(&mut schema, &column.name)?.push(column.clone());
            // For each row, as in an `INSERT`: the default may be `GENERATE_UUID()`.
            rewrite_rows(transaction, &table, |values| {
                values.push(evaluate_stateless(None, &default)?.try_into_value(&column.data_type, column.nullable)?);
                Ok(())
            })?;
            table.replace_schema(transaction, &schema)
        })
    }

    fn drop_column(&mut self, table_name: &str, name: &str, if_exists: bool) -> SqlResult<()> {
        self.redefine(|transaction| {
            let table = find(transaction, table_name)?;
            let mut schema = table.schema.clone();
            let columns = columns(&mut schema)?;
            let position = match columns.iter().position(|column| column.name == name) {
                Some(position) => position,
                None if if_exists => return Ok(()),
                None => return Err(AlterTableError::DroppingColumnNotFound(name.to_owned()).into()),
            };
            columns.remove(position);
            rewrite_rows(transaction, &table, |values| {
                if position >= values.len() {
                    return Err(table.error("has a row with too few values"));
                }
                values.remove(position);
                Ok(())
            })?;
            table.replace_schema(transaction, &schema)
        })
    }
}

impl IndexMut for OverspillStorage {
    /// Any index can be read in both directions, whatever it was declared with.
    fn create_index(&mut self, table_name: &str, name: &str, column: &OrderByExpr) -> SqlResult<()> {
        self.change_indexes(table_name, |indexes| {
            if indexes.iter().any(|index| index.name == name) {
                return Err(IndexError::IndexNameAlreadyExists(name.to_owned()));
            }
            let (name, expr, created) = (name.to_owned(), column.expr.clone(), Utc::now().naive_utc());
            indexes.push(SchemaIndex { name, expr, order: SchemaIndexOrd::Both, created });
            Ok(())
        })
    }

    fn drop_index(&mut self, table_name: &str, name: &str) -> SqlResult<()> {
        self.change_indexes(table_name, |indexes| {
            let position = indexes.iter().position(|index| index.name == name);
            indexes.remove(position.ok_or_else(|| IndexError::IndexNameDoesNotExist(name.to_owned()))?);
            Ok(())
        })
    }
}

impl OverspillStorage {
    fn change_indexes(
        &mut self,
        table_name: &str,
        change: impl FnOnce(&mut Vec<SchemaIndex>) -> std::result::Result<(), IndexError>,
    ) -> SqlResult<()> {
        self.redefine(|transaction| {
            let table = SqlTable::find(transaction, table_name)?;
            let table = table.ok_or_else(|| IndexError::TableNotFound(table_name.to_owned()))?;
            let mut schema = table.schema.clone();
            change(&mut schema.indexes)?;
            table.replace_schema(transaction, &schema)
        })
    }
}

fn find(transaction: &Transaction, name: &str) -> Result<SqlTable> {
    SqlTable::find(transaction, name)?.ok_or_else(|| AlterTableError::TableNotFound(name.to_owned()).into())
}

fn columns(schema: &mut Schema) -> Result<&mut Vec<ColumnDef>> {
    schema.column_defs.as_mut().ok_or_else(|| AlterTableError::SchemalessTableFound(schema.table_name.clone()).into())
}

/// The columns, provided that none is called `name`.
fn columns_without<'a>(schema: &'a mut Schema, name: &str) -> Result<&'a mut Vec<ColumnDef>> {
    let columns = columns(schema)?;
    if columns.iter().any(|column| column.name == name) {
        return Err(AlterTableError::AlreadyExistingColumn(name.to_owned()).into());
    }
    Ok(columns)
}

/// The scan is frozen, so it never meets the rows that it writes. Their index keys stay.
fn rewrite_rows(
    transaction: &mut Transaction,
    table: &SqlTable,
    change: impl Fn(&mut Vec<Value>) -> Result<()>,
) -> Result<()> {
    for page in table.handle.scan(transaction, Scan::all()) {
        for (id, row) in page?.iter().filter_map(|(id, row)| Some((id, row?))) {
            let mut values = decode_values(row)?;
            change(&mut values)?;
            table.handle.put(transaction, id, row.with_data(&codec::encode(&values)?))?;
        }
    }
    Ok(())
}

fn rename(name: &mut String, old: &str, new: &str) {
    if name == old {
        new.clone_into(name);
    }
}

/// Covers every expression that GlueSQL lets an index have.
fn rename_in(expr: &mut Expr, old: &str, new: &str) {
    match expr {
        Expr::Identifier(name) => rename(name, old, new),
        Expr::Nested(expr) | Expr::UnaryOp { expr, .. } => rename_in(expr, old, new),
        Expr::BinaryOp { left, right, .. } => [left, right].into_iter().for_each(|side| rename_in(side, old, new)),
        Expr::Function(function) => {
            if let Function::Cast { expr, .. } = &mut **function {
                rename_in(expr, old, new);
            }
        }
        _ => {}
    }
}
