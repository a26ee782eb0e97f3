//! The constraints in CREATE TABLE. One that would not be enforced is refused.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ColumnOption, CreateTable, Ident, NullsDistinctOption, PrimaryKeyConstraint, TableConstraint, UniqueConstraint,
};
use overspill::Uniqueness;

use super::keys::{Key, column_names};
use crate::format::{Column, IndexRole};
use crate::statement::change::default_text;
use crate::statement::context::Context;

/// Sets NOT NULL and the defaults in `columns`, and gives the keys.
pub(super) fn apply_constraints(
    context: &Context<'_>,
    create: &CreateTable,
    columns: &mut [Column],
) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    let mut push = |name: Option<&Ident>, columns, (role, uniqueness)| {
        keys.push(Key { name: name.map(|name| context.host.name(name)), columns, role, uniqueness });
    };
    for (declared, column) in create.columns.iter().zip(columns) {
        for option in &declared.options {
            let (name, own) = (option.name.as_ref(), vec![column.name.clone()]);
            match &option.option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => column.nullable = false,
                ColumnOption::Default(default) => column.default = Some(default_text(default)?),
                ColumnOption::PrimaryKey(key) => push(name, own, primary(key)?),
                ColumnOption::Unique(key) => push(name, own, unique(key)?),
                other => return not_impl_err!("{other}, on the column {:?}", column.name),
            }
        }
    }
    for constraint in &create.constraints {
        let (name, listed, kind) = match constraint {
            TableConstraint::PrimaryKey(key) => {
                (key.name.as_ref().or(key.index_name.as_ref()), &key.columns, primary(key)?)
            }
            TableConstraint::Unique(key) => (key.name.as_ref().or(key.index_name.as_ref()), &key.columns, unique(key)?),
            other => return not_impl_err!("{other}"),
        };
        push(name, column_names(context, listed)?, kind);
    }
    match keys.iter().filter(|key| key.role == IndexRole::PrimaryKey).count() {
        0 | 1 => Ok(keys),
        _ => plan_err!("a table has one primary key; for one of several columns, write PRIMARY KEY (a, b)"),
    }
}

fn primary(key: &PrimaryKeyConstraint) -> Result<(IndexRole, Uniqueness)> {
    match key.characteristics.is_none() && key.include.is_empty() && key.index_options.is_empty() {
        true => Ok((IndexRole::PrimaryKey, Uniqueness::Unique)),
        false => not_impl_err!("the options in {key}"),
    }
}

fn unique(key: &UniqueConstraint) -> Result<(IndexRole, Uniqueness)> {
    if !(key.characteristics.is_none() && key.include.is_empty() && key.index_options.is_empty()) {
        return not_impl_err!("the options in {key}");
    }
    match key.nulls_distinct {
        NullsDistinctOption::NotDistinct => Ok((IndexRole::UniqueConstraint, Uniqueness::UniqueNullsNotDistinct)),
        _ => Ok((IndexRole::UniqueConstraint, Uniqueness::Unique)),
    }
}
