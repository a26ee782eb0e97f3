//! Adding and changing a column of a table that may have rows.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, AlterColumnOperation, ColumnDef, ColumnOption, Expr, GeneratedAs};

use super::columns::{Identities, storable};
use super::dependents::{Dependents, reads};
use super::draft::Draft;
use super::expressions::{RowExpression, default_value};
use super::keys::{expression_part, primary_role};
use super::sequences::set_type;
use crate::error::OrSqlError;
use crate::format::{Column, Fill, IndexRole, KeyPart, Validity, encode_rows, split_row};
use crate::statement::change::value_for;
use crate::statement::context::Context;
use crate::statement::parse::{IdentityChange, Resets};
use crate::statement::stored_sql::parse_expr;
use crate::values::{Modifier, SqlType, check_assignable};

/// Whether every value of `old` is one of `new`, with the same cell.
fn only_widens(old: &SqlType, new: &SqlType) -> bool {
    let (from, to) = (&old.data_type, &new.data_type);
    match (old.modifier, new.modifier) {
        _ if old == new => true,
        (Some(Modifier::Varchar(short)), Some(Modifier::Varchar(long))) => short <= long,
        (Some(Modifier::Varchar(_)) | None, None) if from.is_string() => to.is_string(),
        _ => from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width(),
    }
}

impl Draft {
    /// Only a column whose rows each get a value of their own has them rewritten.
    pub async fn add_column(
        &mut self,
        context: &Context<'_>,
        table: &str,
        declared: ColumnDef,
        if_not_exists: bool,
        identities: &mut Identities,
        resets: &Resets,
    ) -> Result<()> {
        let (name, at) = (context.host.name(&declared.name), self.table(table)?.columns.len());
        if self.table(table)?.position(&name).is_some() {
            let is_identity =
                |option: &ColumnOption| matches!(option, ColumnOption::Generated { generation_expr: None, .. });
            declared
                .options
                .iter()
                .filter(|given| is_identity(&given.option))
                .for_each(|_| drop(identities.0.pop_front()));
            return if if_not_exists { Ok(()) } else { plan_err!("the table {table:?} already has a column {name:?}") };
        }
        let constraints = self.add_columns(context, table, vec![declared], identities)?;
        self.add_constraints(context, table, constraints, resets)?;
        let column = self.table(table)?.columns[at].clone();
        let is_own_sequence = |draft: &mut Self| {
            draft.sequences().any(|(_, sequence)| {
                sequence.owner.as_ref().is_some_and(|owner| owner.table == table && owner.column == name)
            })
        };
        let varies = column.generated.is_some() || is_own_sequence(self) || self.chores(table)?.rewrite.is_some();
        let Some(value) = (if varies { None } else { default_value(context, &column)? }) else {
            self.rewrite(table)?[at] = value_for(&column, None)?;
            return Ok(());
        };
        let (row, mut cells) = (encode_rows(&[value])?, Vec::new());
        split_row(row.get(0), &mut cells)?;
        self.table(table)?.columns[at].fill = Some(cells[0].map_or(Fill::Null, |cell| Fill::Cell(cell.to_vec())));
        if cells[0].is_none() && !column.nullable {
            let stored = context.table_in(self.store, table).await?;
            let rows = context.read(move |tables| stored.handle.count(tables.snapshot(stored.store)?).or_sql_error());
            if rows.await? > 0 {
                return plan_err!(
                    "the column {name:?} is NOT NULL, so it needs a DEFAULT for the rows that {table:?} has"
                );
            }
        }
        Ok(())
    }

    pub fn alter_column(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        operation: AlterColumnOperation,
        identities: &mut Identities,
    ) -> Result<()> {
        let definition = self.table(table)?;
        let is_in_primary_key = definition
            .indexes
            .iter()
            .any(|index| index.role.is_primary() && index.parts.contains(&KeyPart::Column(at)));
        let column = &mut definition.columns[at];
        let makes_its_values = column.identity.is_some() || column.generated.is_some();
        match operation {
            AlterColumnOperation::SetNotNull => {
                let was_nullable = std::mem::replace(&mut column.nullable, false);
                self.chores(table)?.checks_rows = was_nullable;
            }
            AlterColumnOperation::DropNotNull if is_in_primary_key || column.identity.is_some() => {
                return plan_err!("the column {:?} is in the primary key or an identity, and so NOT NULL", column.name);
            }
            AlterColumnOperation::DropNotNull => column.nullable = true,
            AlterColumnOperation::SetDefault { value: _ } | AlterColumnOperation::DropDefault if makes_its_values => {
                return plan_err!(
                    "the column {:?} is generated; use DROP IDENTITY or DROP EXPRESSION first",
                    column.name
                );
            }
            AlterColumnOperation::SetDefault { value } => self.set_default(context, table, at, &value)?,
            AlterColumnOperation::DropDefault => column.default = None,
            AlterColumnOperation::SetDataType { data_type, using, had_set: _ } => {
                self.set_type(context, table, at, &data_type, using)?
            }
            AlterColumnOperation::AddGenerated { generated_as, sequence_options } => {
                let Some(kind @ (GeneratedAs::Always | GeneratedAs::ByDefault)) = generated_as else {
                    return plan_err!("an identity is GENERATED ALWAYS or BY DEFAULT");
                };
                self.add_identity(context, table, at, kind, identities.next(sequence_options)?)?;
            }
        }
        Ok(())
    }

    fn set_type(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        declared: &ast::DataType,
        using: Option<Expr>,
    ) -> Result<()> {
        let before = self.table(table)?.clone();
        let (old, name) = (before.columns[at].sql_type(), &before.columns[at].name);
        let new = storable(name, SqlType::from_sql(declared)?)?;
        if let Some((view, _)) = self.views().find(|(_, view)| view.uses_column(table, name)) {
            return plan_err!("the view {view:?} depends on the type of {name:?}; drop it first");
        }
        if let Some(other) =
            before.columns.iter().find(|other| other.generated.as_deref().is_some_and(|sql| reads(sql, name)))
        {
            return plan_err!("the generated column {:?} depends on the type of {name:?}; drop it first", other.name);
        }
        let using = using.map(|expr| RowExpression::declare(context, table, &before, expr)).transpose()?;
        let given = using.as_ref().map_or(&old.data_type, |using| &using.data_type);
        // An INSERT reads a text as any type. For a whole column, PostgreSQL wants that said.
        if using.is_none() && given.is_string() && !new.data_type.is_string() || check_assignable(given, &new).is_err()
        {
            return plan_err!("the column {name:?} does not become {new} by itself; say how with USING");
        }
        let column = &mut self.table(table)?.columns[at];
        (column.data_type, column.modifier) = (new.data_type.clone(), new.modifier);
        if column.identity.is_some() {
            let sequence = self.identity_sequence(table, at)?;
            set_type(self.sequence(&sequence)?, new.data_type.clone())?;
            self.alter_sequence(context, &sequence, Vec::new())?;
        } else {
            default_value(context, column)?;
        }

        let (after, mut is_in_expression) = (self.table(table)?.clone(), false);
        after
            .checks
            .iter()
            .try_for_each(|check| RowExpression::of(context, &after, check.condition.clone())?.condition().map(drop))?;
        for index in &mut self.table(table)?.indexes {
            for part in &mut index.parts {
                if let KeyPart::Expression { sql, data_type: _ } = part
                    && reads(sql, name)
                {
                    (*part, is_in_expression) =
                        (expression_part(RowExpression::of(context, &after, sql.clone())?)?, true);
                }
            }
            if let Some(sql) = index.predicate.as_ref().filter(|sql| reads(sql, name)) {
                RowExpression::of(context, &after, sql.clone())?.condition()?.immutable()?;
                is_in_expression = true;
            }
        }
        let is_tied = |child: &str, key: &crate::format::ForeignKey| {
            (child == table && key.columns.contains(name)) || (key.parent == table && key.parent_columns.contains(name))
        };
        let keys = self.tables().flat_map(|(child, definition)| {
            definition.foreign_keys.iter().map(move |key| (child.clone(), key.clone()))
        });
        let keys = Vec::from_iter(keys.filter(|(child, key)| is_tied(child, key)));
        keys.iter().try_for_each(|(child, key)| self.check_ends(child, key))?;
        if using.is_none() && !is_in_expression && only_widens(&old, &new) {
            return Ok(());
        }

        for index in self.table(table)?.indexes.iter_mut().filter(|index| index.role.is_primary()) {
            index.role = primary_role(&after, &index.parts);
            index.handle = index.handle.filter(|_| index.role != IndexRole::RowId);
        }
        let values = self.rewrite(table)?;
        if let Some(using) = using {
            values[at] = parse_expr(&using.sql)?;
        }
        for (child, key) in keys.into_iter().filter(|(_, key)| key.validity == Validity::Valid) {
            self.rely_on(&key.parent);
            self.chores(&child)?.foreign_keys_to_check.insert(key.name);
        }
        Ok(())
    }

    pub fn change_identity(
        &mut self,
        context: &Context<'_>,
        table: &str,
        at: usize,
        change: IdentityChange,
    ) -> Result<()> {
        let column: &mut Column = &mut self.table(table)?.columns[at];
        match change {
            IdentityChange::DropExpression { if_exists } => match column.generated.take() {
                None if !if_exists => plan_err!("the column {:?} is not generated", column.name),
                _ => Ok(()),
            },
            IdentityChange::Drop { if_exists: true } if column.identity.is_none() => Ok(()),
            IdentityChange::Drop { if_exists: _ } => {
                let (sequence, column) = (self.identity_sequence(table, at)?, &mut self.table(table)?.columns[at]);
                (column.identity, column.default) = (None, None);
                self.drop_relations(vec![sequence], Dependents::Refuse)
            }
            IdentityChange::Set { identity, options } => {
                let (sequence, column) = (self.identity_sequence(table, at)?, &mut self.table(table)?.columns[at]);
                column.identity = identity.or(column.identity);
                self.alter_sequence(context, &sequence, options)
            }
        }
    }
}
