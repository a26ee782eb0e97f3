//! Renaming things, wherever they are named.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};

use super::draft::{Draft, has_constraint_or_index};
use crate::format::{KeyPart, Relation};
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::statement::parse::RenamedKind;
use crate::statement::stored_sql::{rename_column, rename_sequence};
use crate::table::ROW_ID_COLUMN;

fn replace<'a>(names: impl IntoIterator<Item = &'a mut String>, old: &str, new: &str) {
    names.into_iter().filter(|name| *name == old).for_each(|name| new.clone_into(name));
}

impl Draft {
    pub fn rename_relation(&mut self, old: &str, new: &str) -> Result<()> {
        self.refuse_taken(new)?;
        let Some(entry) = self.entries.remove(old) else { return plan_err!("there is no table {old:?}") };
        let is_sequence = matches!(entry.relation, Relation::Sequence(_));
        self.entries.insert(new.to_owned(), entry);
        for entry in self.entries.values_mut() {
            match &mut entry.relation {
                Relation::Table(table) if is_sequence => {
                    let mut defaults = table.columns.iter_mut().filter_map(|column| column.default.as_mut());
                    defaults.try_for_each(|default| rename_sequence(default, old, new))?;
                }
                Relation::Table(table) => replace(table.foreign_keys.iter_mut().map(|key| &mut key.parent), old, new),
                Relation::View(view) => {
                    replace(view.sources.iter_mut().map(|source| &mut source.relation.current), old, new)
                }
                Relation::Sequence(sequence) => {
                    replace(sequence.owner.as_mut().map(|owner| &mut owner.table), old, new)
                }
            }
        }
        Ok(())
    }

    /// Of a table or a view.
    pub fn rename_column(&mut self, relation: &str, old: &str, new: &str) -> Result<()> {
        match self.entries.get_mut(relation).map(|entry| &mut entry.relation) {
            Some(Relation::View(view)) if view.columns.iter().any(|column| column == new) => {
                return plan_err!("the view {relation:?} already has a column {new:?}");
            }
            Some(Relation::View(view)) => match view.columns.iter_mut().find(|column| *column == old) {
                Some(column) => new.clone_into(column),
                None => return plan_err!("the view {relation:?} has no column {old:?}"),
            },
            _ => self.rename_within_table(relation, old, new)?,
        }
        self.rename_in_dependents(relation, old, new);
        Ok(())
    }

    fn rename_within_table(&mut self, table_name: &str, old: &str, new: &str) -> Result<()> {
        let (at, table) = (self.column(table_name, old)?, self.table(table_name)?);
        if table.position(new).is_some() || new == ROW_ID_COLUMN {
            return plan_err!("the table {table_name:?} already has a column {new:?}");
        }
        new.clone_into(&mut table.columns[at].name);
        replace(
            table.foreign_keys.iter_mut().flat_map(|key| key.columns.iter_mut().chain(&mut key.reset_columns)),
            old,
            new,
        );
        let mut texts = Vec::from_iter(table.columns.iter_mut().filter_map(|column| column.generated.as_mut()));
        texts.extend(table.checks.iter_mut().map(|check| &mut check.condition));
        for index in &mut table.indexes {
            texts.extend(&mut index.predicate);
            texts.extend(
                index
                    .parts
                    .iter_mut()
                    .filter_map(|part| if let KeyPart::Expression { sql, .. } = part { Some(sql) } else { None }),
            );
        }
        texts.into_iter().try_for_each(|text| rename_column(text, old, new))
    }

    fn rename_in_dependents(&mut self, table_name: &str, old: &str, new: &str) {
        for entry in self.entries.values_mut() {
            match &mut entry.relation {
                Relation::Table(child) => {
                    let keys = child.foreign_keys.iter_mut().filter(|key| key.parent == table_name);
                    replace(keys.flat_map(|key| &mut key.parent_columns), old, new);
                }
                Relation::View(view) => {
                    let sources = view.sources.iter_mut().filter(|source| source.relation.current == table_name);
                    replace(sources.flat_map(|source| &mut source.columns).map(|column| &mut column.current), old, new);
                }
                Relation::Sequence(sequence) => {
                    replace(
                        sequence
                            .owner
                            .as_mut()
                            .filter(|owner| owner.table == table_name)
                            .map(|owner| &mut owner.column),
                        old,
                        new,
                    );
                }
            }
        }
    }

    /// Or an index.
    pub fn rename_constraint(&mut self, table_name: &str, old: &str, new: &str) -> Result<()> {
        let table = self.table(table_name)?;
        if !has_constraint_or_index(table, old) {
            return plan_err!("the table {table_name:?} has no constraint {old:?}");
        }
        if has_constraint_or_index(table, new) {
            return plan_err!("there is already an index or a constraint {new:?}");
        }
        replace(table.indexes.iter_mut().map(|index| &mut index.name), old, new);
        replace(table.checks.iter_mut().map(|check| &mut check.name), old, new);
        replace(table.foreign_keys.iter_mut().map(|key| &mut key.name), old, new);
        Ok(())
    }
}

pub(crate) async fn rename(
    context: &Context<'_>,
    turn: &Turn,
    kind: RenamedKind,
    name: &ObjectName,
    if_exists: bool,
    new_name: Ident,
) -> Result<Output> {
    let old = context.object_name(name)?;
    let mut draft = match kind {
        RenamedKind::Index => Draft::around_index(context, &old).await?,
        RenamedKind::Sequence | RenamedKind::View => Draft::around(context, &old).await?,
    };
    let new = context.new_name(&ObjectName::from(vec![new_name]), draft.store).await?;
    match kind {
        RenamedKind::Index => match draft.owner_of_index(&old, None)? {
            Some(_) if !draft.owners_of_index(&new).is_empty() => {
                return plan_err!("there is already an index {new:?}");
            }
            Some(table) => draft.rename_constraint(&table, &old, &new)?,
            None if if_exists => {}
            None => return plan_err!("no table has an index {old:?}"),
        },
        _ if if_exists && !draft.entries.contains_key(&old) => {}
        RenamedKind::Sequence | RenamedKind::View => {
            draft.entry(&old, if kind == RenamedKind::View { "view" } else { "sequence" })?;
            draft.rename_relation(&old, &new)?;
        }
    }
    draft.save(context, turn).await
}
