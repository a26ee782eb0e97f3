//! A SQL table as an Overspill table.
//!
//! The schema is the table's metadata, and a row is its values. A primary key and each `UNIQUE` column are unique
//! indexes, so they hold between concurrent transactions too. Without a primary key, a row's key is its ID.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::{NaiveDateTime, Utc};
use gluesql_core::ast::{ColumnDef, Expr};
use gluesql_core::data::{Key, Schema, Value};
use gluesql_core::executor::{RowContext, evaluate_stateless};
use gluesql_core::plan::{ExprPlan, plan_scalar_expr};
use overspill::{Index, IndexKey, Row, RowId, Table, Transaction, Uniqueness};

use super::{codec, key};
use crate::OverspillStorage;
use crate::error::{Error, Result, optional};

/// The tables that the open transaction has used. GlueSQL names the table again for every key that it checks.
pub(crate) type Cache = RefCell<HashMap<String, Arc<SqlTable>>>;

impl OverspillStorage {
    pub(crate) fn table(&self, transaction: &Transaction, name: &str) -> Result<Option<Arc<SqlTable>>> {
        if let Some(table) = self.tables.borrow().get(name) {
            return Ok(Some(table.clone()));
        }
        let table = SqlTable::find(transaction, name)?.map(Arc::new);
        if let (Some(table), Some(_)) = (&table, &self.open) {
            self.tables.borrow_mut().insert(name.to_owned(), table.clone());
        }
        Ok(table)
    }
}

pub(crate) struct SqlTable {
    pub handle: Table,
    pub schema: Schema,
    pub created: NaiveDateTime,
    /// The primary key's column and index.
    pub primary: Option<(usize, Index)>,
    column_names: Vec<String>,
    indexes: Vec<(Index, ExprPlan)>,
}

impl SqlTable {
    pub(crate) fn find(transaction: &Transaction, name: &str) -> Result<Option<Self>> {
        let Some(handle) = optional(transaction.table(name))? else { return Ok(None) };
        let (created, schema): (_, Schema) =
            codec::decode(&handle.metadata(transaction)?, &format!("the schema of {name:?}"))?;
        let mut indexes = Vec::new();
        for declared in declared_indexes(&schema) {
            indexes.push((handle.index(transaction, &declared.name)?, plan_scalar_expr(declared.expr)));
        }
        let primary = match columns(&schema).iter().enumerate().find(|(_, column)| is_primary(column)) {
            Some((position, column)) => Some((position, handle.index(transaction, &constraint_name(&column.name))?)),
            None => None,
        };
        Ok(Some(Self { handle, created, primary, column_names: column_names(&schema), indexes, schema }))
    }

    /// In the order of their names.
    pub(crate) fn all(transaction: &Transaction) -> Result<Vec<Self>> {
        transaction.table_names()?.iter().filter_map(|name| Self::find(transaction, name).transpose()).collect()
    }

    pub(crate) fn create(transaction: &mut Transaction, schema: &Schema) -> Result<()> {
        let handle = transaction.create_table(&schema.table_name)?;
        for declared in declared_indexes(schema) {
            handle.add_index(transaction, &declared.name, declared.uniqueness)?;
        }
        Ok(handle.set_metadata(transaction, codec::encode(&(Utc::now().naive_utc(), schema))?)?)
    }

    /// Stores `schema`, which the rows and indexes must fit already.
    pub(crate) fn store_schema(&self, transaction: &mut Transaction, schema: &Schema) -> Result<()> {
        Ok(self.handle.set_metadata(transaction, codec::encode(&(self.created, schema))?)?)
    }

    /// Stores `schema`, which the rows must fit already, and drops and builds indexes to match it.
    pub(crate) fn replace_schema(&self, transaction: &mut Transaction, schema: &Schema) -> Result<()> {
        let (old, new, names) = (declared_indexes(&self.schema), declared_indexes(schema), column_names(schema));
        for gone in old.iter().filter(|index| !new.contains(index)) {
            let index = self.handle.index(transaction, &gone.name)?;
            self.handle.drop_index(transaction, index)?;
        }
        for added in new.into_iter().filter(|index| !old.contains(index)) {
            let expr = plan_scalar_expr(added.expr);
            self.handle.build_index(transaction, &added.name, added.uniqueness, |index, _, row| {
                index_key(index, evaluate(&expr, &names, &decode_values(row)?)?).map(Some)
            })?;
        }
        self.store_schema(transaction, schema)
    }

    pub(crate) fn index_keys(&self, values: &[Value]) -> Result<Vec<IndexKey<'static>>> {
        self.indexes.iter().map(|(index, expr)| index_key(*index, self.evaluate(expr, values)?)).collect()
    }

    pub(crate) fn evaluate(&self, expr: &ExprPlan, values: &[Value]) -> Result<Value> {
        evaluate(expr, &self.column_names, values)
    }

    /// The row with its key, as GlueSQL wants it.
    pub(crate) fn decode(&self, id: RowId, row: Row<'_>) -> Result<(Key, Vec<Value>)> {
        let values = decode_values(row)?;
        Ok((self.primary_key(&values)?.unwrap_or(Key::U64(id.get())), values))
    }

    pub(crate) fn primary_key(&self, values: &[Value]) -> Result<Option<Key>> {
        let Some((position, _)) = self.primary else { return Ok(None) };
        let value = values.get(position).ok_or_else(|| self.error("has a row without its primary key"))?;
        Ok(Some(Key::try_from(value)?))
    }

    /// The ID that a row with this key has, if it exists.
    pub(crate) fn locate(&self, transaction: &Transaction, key: &Key) -> Result<Option<RowId>> {
        Ok(match (self.primary, key) {
            (Some((_, index)), key) => index.first(transaction, key::encode(key))?,
            (None, Key::U64(id)) => Some(RowId::new(*id)),
            (None, _) => None,
        })
    }

    pub(crate) fn error(&self, problem: &str) -> Error {
        Error::new(format_args!("the table {:?} {problem}", self.schema.table_name))
    }
}

pub(crate) fn decode_values(row: Row<'_>) -> Result<Vec<Value>> {
    codec::decode(row.data(), "a row")
}

/// What Overspill calls the index that `CREATE INDEX` gave this name.
pub(crate) fn index_name(name: &str) -> String {
    format!("index {name}")
}

/// What Overspill calls the index behind a `PRIMARY KEY` or `UNIQUE` column.
pub(crate) fn constraint_name(column: &str) -> String {
    format!("column {column}")
}

#[derive(PartialEq)]
struct DeclaredIndex {
    name: String,
    uniqueness: Uniqueness,
    expr: Expr,
}

fn declared_indexes(schema: &Schema) -> Vec<DeclaredIndex> {
    let constraints = columns(schema).iter().filter(|column| column.unique.is_some()).map(|column| DeclaredIndex {
        name: constraint_name(&column.name),
        uniqueness: if is_primary(column) { Uniqueness::UniqueNullsNotDistinct } else { Uniqueness::Unique },
        expr: Expr::Identifier(column.name.clone()),
    });
    let created = schema.indexes.iter().map(|index| DeclaredIndex {
        name: index_name(&index.name),
        uniqueness: Uniqueness::Plain,
        expr: index.expr.clone(),
    });
    constraints.chain(created).collect()
}

fn columns(schema: &Schema) -> &[ColumnDef] {
    schema.column_defs.as_deref().unwrap_or_default()
}

fn column_names(schema: &Schema) -> Vec<String> {
    columns(schema).iter().map(|column| column.name.clone()).collect()
}

fn is_primary(column: &ColumnDef) -> bool {
    column.unique.is_some_and(|unique| unique.is_primary)
}

fn evaluate(expr: &ExprPlan, columns: &[String], values: &[Value]) -> Result<Value> {
    Ok(evaluate_stateless(Some(RowContext::RefVecData { columns, values }), expr)?.try_into()?)
}

fn index_key(index: Index, value: Value) -> Result<IndexKey<'static>> {
    let key = Key::try_from(value)?;
    Ok(IndexKey::owned(index, key::encode(&key)).with_null(key == Key::None))
}
