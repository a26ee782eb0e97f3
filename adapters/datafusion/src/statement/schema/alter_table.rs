//! ALTER TABLE. Its operations are saved one at a time, so each sees the last one's result.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    AlterTable, AlterTableOperation, ConstraintCharacteristics, Ident, ObjectName, RenameTableNameKind,
};

use super::columns::Identities;
use super::constraints::timing;
use super::dependents::Dependents;
use super::draft::Draft;
use crate::error::refuse_clauses;
use crate::format::Validity;
use crate::session::{Line, Stored, Turn};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::{Extras, IdentityChange, Resets};

pub(crate) async fn alter_table(
    context: &Context<'_>,
    turn: &Turn,
    alter: AlterTable,
    extras: Extras,
) -> Result<Output> {
    // No table inherits from another, so ONLY changes nothing.
    let AlterTable { name, if_exists, only: _, mut operations, location, on_cluster, table_type, end_token: _ } = alter;
    refuse_clauses("ALTER TABLE", &[("options", location.is_some() || on_cluster.is_some() || table_type.is_some())])?;
    let name = context.object_name(&name)?;
    let (mut identities, resets) = (Identities(extras.identities), &extras.resets);
    let is_rename = |operation: &_| matches!(operation, AlterTableOperation::RenameTable { table_name: _ });
    match (&operations[..], context.find(&name).await?) {
        // PostgreSQL renames views, their columns and sequences by this statement too.
        ([AlterTableOperation::RenameTable { table_name: _ }], Some(Stored::View(..) | Stored::Sequence(..)))
        | ([AlterTableOperation::RenameColumn { old_column_name: _, new_column_name: _ }], Some(Stored::View(..))) => {
            return apply(context, turn, &name, operations.remove(0), &mut identities, resets).await;
        }
        ([_, _, ..], _) if operations.iter().any(is_rename) => {
            return plan_err!("RENAME TO must be the only operation of its ALTER TABLE");
        }
        _ => {}
    }
    if !exists(context, &name, if_exists).await? {
        return Ok(Output::Done);
    }
    // What is deferred is noted by names and by cells, which are about to change.
    let checked = name.clone();
    turn.with_line(move |line: &mut Line| line.check_deferred(&checked)).await?;
    for operation in operations {
        apply(&context.refreshed(turn).await?, turn, &name, operation, &mut identities, resets).await?;
    }
    Ok(Output::Done)
}

async fn exists(context: &Context<'_>, table: &str, may_be_missing: bool) -> Result<bool> {
    match context.target_if_any(table).await? {
        None if !may_be_missing => plan_err!("there is no table {table:?}"),
        found => Ok(found.is_some()),
    }
}

async fn apply(
    context: &Context<'_>,
    turn: &Turn,
    table: &str,
    operation: AlterTableOperation,
    identities: &mut Identities,
    resets: &Resets,
) -> Result<Output> {
    let (mut draft, name_of) = (Draft::around(context, table).await?, |ident: &Ident| context.host.name(ident));
    match operation {
        AlterTableOperation::AddColumn { column_keyword: _, if_not_exists, column_def, column_position: None } => {
            draft.add_column(context, table, column_def, if_not_exists, identities, resets).await?;
        }
        AlterTableOperation::DropColumn { has_column_keyword: _, column_names, if_exists, drop_behavior } => {
            for column in column_names.iter().map(name_of) {
                if !if_exists || draft.table(table)?.position(&column).is_some() {
                    draft.drop_column(table, &column, drop_behavior.into())?;
                }
            }
        }
        AlterTableOperation::RenameColumn { old_column_name, new_column_name } => {
            draft.rename_column(table, &name_of(&old_column_name), &name_of(&new_column_name))?;
        }
        AlterTableOperation::AlterColumn { column_name, op } => {
            let at = draft.column(table, &name_of(&column_name))?;
            draft.alter_column(context, table, at, op, identities)?;
        }
        AlterTableOperation::RenameTable {
            table_name: RenameTableNameKind::To(new) | RenameTableNameKind::As(new),
        } => {
            let new = context.new_name(&new, draft.store).await?;
            draft.rename_relation(table, &new)?;
        }
        AlterTableOperation::AddConstraint { constraint, not_valid } => {
            draft.add_constraint(
                context,
                table,
                constraint,
                if not_valid { Validity::NotValid } else { Validity::Valid },
                resets,
            )?;
        }
        AlterTableOperation::DropConstraint { if_exists, name, drop_behavior } => {
            draft.drop_constraint(table, &name_of(&name), if_exists, drop_behavior.into())?;
        }
        AlterTableOperation::RenameConstraint { old_name, new_name } => {
            draft.rename_constraint(table, &name_of(&old_name), &name_of(&new_name))?
        }
        AlterTableOperation::ValidateConstraint { name } => draft.validate_constraint(table, &name_of(&name))?,
        other => return not_impl_err!("ALTER TABLE with {other}"),
    }
    draft.save(context, turn).await
}

impl Draft {
    fn drop_constraint(&mut self, table_name: &str, name: &str, if_exists: bool, dependents: Dependents) -> Result<()> {
        let table = self.table(table_name)?;
        if table.indexes.iter().any(|index| index.name == name && index.role.is_constraint()) {
            return self.drop_index(table_name, name, dependents);
        }
        let checks = table.checks.extract_if(.., |check| check.name == name).count();
        match checks + table.foreign_keys.extract_if(.., |key| key.name == name).count() {
            0 if !if_exists => plan_err!("the table {table_name:?} has no constraint {name:?}"),
            _ => Ok(()),
        }
    }

    fn validate_constraint(&mut self, table_name: &str, name: &str) -> Result<()> {
        let table = self.table(table_name)?;
        if let Some(check) = table.checks.iter_mut().find(|check| check.name == name) {
            check.validity = Validity::Valid;
            return self.chores(table_name).map(|chores| chores.checks_rows = true);
        }
        let Some(key) = table.foreign_keys.iter_mut().find(|key| key.name == name) else {
            return plan_err!("the table {table_name:?} has no check or foreign key {name:?}");
        };
        key.validity = Validity::Valid;
        let parent = key.parent.clone();
        self.rely_on(&parent);
        self.chores(table_name).map(|chores| chores.foreign_keys_to_check.extend([name.to_owned()]))
    }
}

pub(crate) async fn alter_constraint(
    context: &Context<'_>,
    turn: &Turn,
    table: &ObjectName,
    if_exists: bool,
    name: &Ident,
    characteristics: Option<ConstraintCharacteristics>,
) -> Result<Output> {
    let (table, name) = (context.object_name(table)?, context.host.name(name));
    if !exists(context, &table, if_exists).await? {
        return Ok(Output::Done);
    }
    let mut draft = Draft::around(context, &table).await?;
    let Some(key) = draft.table(&table)?.foreign_keys.iter_mut().find(|key| key.name == name) else {
        return plan_err!("the table {table:?} has no foreign key {name:?}");
    };
    key.timing = timing(characteristics)?;
    turn.with_line(move |line: &mut Line| line.check_deferred(&table)).await?;
    draft.save(context, turn).await
}

pub(crate) async fn alter_identity(
    context: &Context<'_>,
    turn: &Turn,
    table: &ObjectName,
    if_exists: bool,
    column: &Ident,
    change: IdentityChange,
) -> Result<Output> {
    let table = context.object_name(table)?;
    if !exists(context, &table, if_exists).await? {
        return Ok(Output::Done);
    }
    let mut draft = Draft::around(context, &table).await?;
    let at = draft.column(&table, &context.host.name(column))?;
    draft.change_identity(context, &table, at, change)?;
    draft.save(context, turn).await
}
