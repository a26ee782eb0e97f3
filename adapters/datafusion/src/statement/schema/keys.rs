//! Primary keys, unique constraints and indexes, as they are declared.

use datafusion::common::{not_impl_datafusion_err, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Ident, IndexColumn, OrderByExpr, OrderByOptions, OrderBySort};
use overspill::Uniqueness;

use super::draft::{Draft, has_constraint_or_index};
use super::expressions::RowExpression;
use crate::format::{Definition, IndexDefinition, IndexRole, KeyPart, storable_type};
use crate::statement::context::Context;
use crate::statement::stored_sql::{ident, parse_expr};

pub(super) struct Key {
    pub name: Option<String>,
    pub parts: Vec<Expr>,
    pub predicate: Option<Expr>,
    pub role: IndexRole,
    pub uniqueness: Uniqueness,
}

impl Key {
    /// One that is as `index` of `table`, but for its name.
    pub fn like(table: &Definition, index: &IndexDefinition) -> Result<Self> {
        let parts = index.parts.iter().map(|part| match part {
            KeyPart::Column(_) => Ok(Expr::Identifier(ident(table.part_name(part)))),
            KeyPart::Expression { sql, data_type: _ } => parse_expr(sql),
        });
        Ok(Self {
            name: None,
            parts: parts.collect::<Result<_>>()?,
            predicate: index.predicate.as_deref().map(parse_expr).transpose()?,
            role: if index.role.is_primary() { IndexRole::PrimaryKey } else { index.role },
            uniqueness: index.uniqueness,
        })
    }
}

/// ASC, DESC and the place of NULL change no answer, and an index is read both ways.
pub(super) fn key_parts(columns: Vec<IndexColumn>) -> Result<Vec<Expr>> {
    let parts = columns.into_iter().map(|column| match column {
        IndexColumn {
            column:
                OrderByExpr {
                    expr,
                    options: OrderByOptions { sort: None | Some(OrderBySort::Asc | OrderBySort::Desc), nulls_first: _ },
                    with_fill: None,
                },
            operator_class: None,
        } => Ok(expr),
        other => not_impl_err!("the options in the key {other}"),
    });
    parts.collect()
}

pub(super) fn expression_part(expression: RowExpression) -> Result<KeyPart> {
    let RowExpression { sql, data_type, .. } = expression.immutable()?;
    let data_type =
        storable_type(&data_type).ok_or_else(|| not_impl_datafusion_err!("a key of the type {data_type}, in {sql}"))?;
    Ok(KeyPart::Expression { sql, data_type })
}

/// The role of a primary key with these parts.
pub(super) fn primary_role(table: &Definition, parts: &[KeyPart]) -> IndexRole {
    match parts {
        [KeyPart::Column(only)] if table.columns[*only].data_type.is_integer() => IndexRole::RowId,
        _ => IndexRole::PrimaryKey,
    }
}

impl Draft {
    /// `INCLUDE` changes no answer and no rule, and a scan by an index always reads the rows, so it is not kept.
    pub fn check_included(&mut self, context: &Context<'_>, table: &str, columns: &[Ident]) -> Result<()> {
        columns.iter().try_for_each(|column| self.column(table, &context.host.name(column)).map(drop))
    }

    pub fn add_key(&mut self, context: &Context<'_>, table_name: &str, key: Key) -> Result<()> {
        let (mut parts, mut labels) = (Vec::new(), Vec::new());
        for mut expr in key.parts {
            while let Expr::Nested(inner) = expr {
                expr = *inner;
            }
            let (part, label) = match expr {
                Expr::Identifier(name) => {
                    let name = context.host.name(&name);
                    (KeyPart::Column(self.column(table_name, &name)?), name)
                }
                other if key.role.is_constraint() => {
                    return plan_err!("a constraint takes plain columns, and not {other}; use CREATE UNIQUE INDEX");
                }
                other => {
                    let label = if let Expr::Function(call) = &other {
                        call.name.to_string().to_lowercase()
                    } else {
                        "expr".to_owned()
                    };
                    (
                        expression_part(RowExpression::declare(context, table_name, self.table(table_name)?, other)?)?,
                        label,
                    )
                }
            };
            if parts.contains(&part) {
                return plan_err!("a key lists the column {label:?} twice");
            }
            parts.push(part);
            labels.push(label);
        }
        let name = key.name.unwrap_or_else(|| match key.role {
            IndexRole::PrimaryKey => self.make_up_name(table_name, &[], "pkey"),
            IndexRole::UniqueConstraint => self.make_up_name(table_name, &labels, "key"),
            _ => self.make_up_name(table_name, &labels, "idx"),
        });
        let table = self.table(table_name)?;
        if parts.is_empty() {
            return plan_err!("a key needs a column");
        }
        if has_constraint_or_index(table, &name) {
            return plan_err!("there is already an index or a constraint {name:?}");
        }
        let predicate = key.predicate.map(|expr| {
            Result::<_>::Ok(RowExpression::declare(context, table_name, table, expr)?.condition()?.immutable()?.sql)
        });
        let mut index = IndexDefinition {
            name,
            parts,
            role: key.role,
            predicate: predicate.transpose()?,
            uniqueness: key.uniqueness,
            handle: None,
        };
        if key.role != IndexRole::PrimaryKey {
            table.indexes.push(index);
            return Ok(());
        }
        if table.indexes.iter().any(|index| index.role.is_primary()) {
            return plan_err!("a table has one primary key; for one of several columns, write PRIMARY KEY (a, b)");
        }
        index.plain_columns().into_iter().flatten().for_each(|column| table.columns[column].nullable = false);
        index.role = primary_role(table, &index.parts);
        let needs_new_row_ids = index.role == IndexRole::RowId;
        table.indexes.push(index);
        self.chores(table_name)?.checks_rows = true;
        if needs_new_row_ids { self.rewrite(table_name).map(drop) } else { Ok(()) }
    }

    /// Has the rows written anew, and gives the value that each column is to get. So far that is its own.
    pub fn rewrite(&mut self, table_name: &str) -> Result<&mut Vec<Expr>> {
        let table = self.table(table_name)?;
        let values = table.columns.iter().map(|column| Expr::Identifier(ident(&column.name))).collect();
        table.dropped_cells.clear();
        table.columns.iter_mut().for_each(|column| column.fill = None);
        Ok(self.chores(table_name)?.rewrite.get_or_insert(values))
    }
}
