//! Primary keys, unique constraints and indexes, as they are declared.

use datafusion::common::{not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, IndexColumn};
use overspill::Uniqueness;

use crate::format::{Column, IndexDefinition, IndexRole};
use crate::session::Tables;
use crate::statement::context::Context;
use crate::table::StoredTable;

pub(super) struct Key {
    pub name: Option<String>,
    pub columns: Vec<String>,
    pub role: IndexRole,
    pub uniqueness: Uniqueness,
}

/// ASC and DESC make no difference, since an index is read both ways.
pub(super) fn column_names(context: &Context<'_>, columns: &[IndexColumn]) -> Result<Vec<String>> {
    let names = columns.iter().map(|column| match (&column.column.expr, &column.operator_class) {
        (Expr::Identifier(name), None) => Ok(context.host.name(name)),
        _ => not_impl_err!("a key on {column}, which is not a plain column"),
    });
    names.collect()
}

impl Key {
    /// A key with no name gets one as in PostgreSQL, such as `users_email_key`.
    pub fn define(&self, table: &str, columns: &[Column], is_taken: impl Fn(&str) -> bool) -> Result<IndexDefinition> {
        let mut positions = Vec::new();
        for name in &self.columns {
            let position = columns.iter().position(|column| column.name == *name);
            let position =
                position.ok_or_else(|| plan_datafusion_err!("the table {table:?} has no column {name:?}"))?;
            if positions.contains(&position) {
                return plan_err!("a key lists the column {name:?} twice");
            }
            positions.push(position);
        }
        let role = match (self.role, &positions[..]) {
            (_, []) => return plan_err!("a key needs a column"),
            (IndexRole::PrimaryKey, &[only]) if columns[only].data_type.is_integer() => IndexRole::RowId,
            (role, _) => role,
        };
        let stem = match role {
            IndexRole::RowId | IndexRole::PrimaryKey => format!("{table:.30}_pkey"),
            IndexRole::UniqueConstraint => format!("{table:.30}_{:.30}_key", self.columns.join("_")),
            IndexRole::Index => format!("{table:.30}_{:.30}_idx", self.columns.join("_")),
        };
        let name = match &self.name {
            Some(name) if is_taken(name) => return plan_err!("there is already an index {name:?}"),
            Some(name) => name.clone(),
            None => {
                let mut names = [stem.clone()].into_iter().chain((1..).map(|number: u64| format!("{stem}{number}")));
                names.find(|name| !is_taken(name)).unwrap_or_default()
            }
        };
        Ok(IndexDefinition { name, columns: positions, role })
    }
}

/// Blocks, and reads every table's definition.
pub(super) fn all_tables(tables: &Tables) -> Result<Vec<StoredTable>> {
    tables.sql_tables()?.into_iter().map(|(name, handle)| StoredTable::open(&tables.snapshot, &name, handle)).collect()
}
