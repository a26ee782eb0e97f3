//! Storing a draft.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::error::Result;
use overspill::{Table, Transaction, Uniqueness};

use super::draft::{Chores, Draft, Entry, relation_of};
use super::rows::{self, Job};
use crate::error::OrSqlError;
use crate::format::{Definition, IndexDefinition, IndexRole, KeyPart, Relation};
use crate::session::{Stored, Turn};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::table::{Store, StoredTable};

impl Draft {
    /// `context` is the one that the draft was loaded in.
    pub async fn save(mut self, context: &Context<'_>, turn: &Turn) -> Result<Output> {
        self.serve_foreign_keys();
        let is_changed = |(name, entry): &(String, Entry)| {
            let is_same = |(old_name, stored): &(String, Stored)| {
                old_name == name && relation_of(stored).as_ref() == Some(&entry.relation)
            };
            let Chores { is_relied_on, rewrite, checks_rows, foreign_keys_to_check } = &entry.chores;
            let has_chores = *is_relied_on || rewrite.is_some() || *checks_rows || !foreign_keys_to_check.is_empty();
            has_chores || !entry.origin.as_ref().is_some_and(is_same)
        };
        if self.store == Store::Durable {
            context.host.sequences.counters.doubt(&self.counters() ^ &self.stored_counters);
        }
        let Self { store, entries, dropped, stored_counters: _ } = self;
        let changed = Vec::from_iter(entries.into_iter().filter(is_changed));
        if changed.is_empty() && dropped.is_empty() {
            return Ok(Output::Done);
        }
        let jobs = turn.write(store, move |work| {
            let (transaction, mut jobs) = (&mut *work.transaction, Vec::new());
            for name in dropped {
                transaction.table(&name).and_then(|handle| transaction.drop_table(handle)).or_sql_error()?;
            }
            for (name, Entry { mut relation, origin, chores }) in changed {
                let handle = place(transaction, &name, origin.as_ref().map(|(name, _)| &name[..])).or_sql_error()?;
                let old = if let Some((_, Stored::Table(old))) = origin { Some(old) } else { None };
                if let Relation::Table(table) = &mut relation {
                    arrange_indexes(transaction, handle, table, old.is_none() || chores.rewrite.is_some())
                        .or_sql_error()?;
                    let table = Arc::new(StoredTable::new(&name, store, handle, table.clone()));
                    jobs.extend(old.map(|old| Job { old, table, chores }));
                }
                handle.set_metadata(transaction, relation.to_metadata()?).or_sql_error()?;
            }
            Ok(jobs)
        });
        rows::carry_out(context, turn, jobs.await?).await.map(|()| Output::Done)
    }

    /// Tells each parent of its children, and gives both the indexes that their keys need, and no others.
    fn serve_foreign_keys(&mut self) {
        let mut references = BTreeMap::<String, Vec<(String, Vec<String>)>>::new();
        for (child, table) in self.tables() {
            for key in &table.foreign_keys {
                references.entry(key.parent.clone()).or_default().push((child.clone(), key.parent_columns.clone()));
            }
        }
        for (name, table) in self.tables() {
            let (children, named_keys): (BTreeSet<_>, Vec<_>) =
                references.remove(name).unwrap_or_default().into_iter().unzip();
            table.children = children;
            let parents = named_keys.iter().filter_map(|key| Some((IndexRole::Parents, table.positions(key)?)));
            let children =
                table.foreign_keys.iter().filter_map(|key| Some((IndexRole::Children, table.positions(&key.columns)?)));
            let needs = Vec::from_iter(parents.chain(children));
            keep_supporting_indexes(table, needs);
        }
    }
}

fn keep_supporting_indexes(table: &mut Definition, needs: Vec<(IndexRole, Vec<usize>)>) {
    let spare = Vec::from_iter(table.indexes.extract_if(.., |index| !index.role.is_declared()));
    for (role, columns) in needs {
        let serves = |index: &IndexDefinition| match role {
            IndexRole::Parents => index.role != IndexRole::RowId && index.is_key_of(&columns),
            _ => index.starts_with(&columns),
        };
        if table.indexes.iter().any(serves) {
            continue;
        }
        let index = spare.iter().find(|index| index.role == role && serves(index)).cloned().unwrap_or_else(|| {
            let is_free = |name: &String| !table.indexes.iter().chain(&spare).any(|index| index.name == *name);
            IndexDefinition {
                name: (1_u64..)
                    .map(|number| format!("overspill_foreign_key_{number}"))
                    .find(is_free)
                    .unwrap_or_default(),
                parts: columns.iter().copied().map(KeyPart::Column).collect(),
                role,
                predicate: None,
                uniqueness: if role == IndexRole::Parents { Uniqueness::Unique } else { Uniqueness::Plain },
                handle: None,
            }
        });
        table.indexes.push(index);
    }
}

fn place(transaction: &mut Transaction, name: &str, stored_name: Option<&str>) -> overspill::Result<Table> {
    let Some(stored_name) = stored_name else { return transaction.create_table(name) };
    let handle = transaction.table(stored_name)?;
    if stored_name == name { Ok(handle) } else { transaction.rename_table(handle, name).map(|()| handle) }
}

/// Drops and renames indexes. A table that `starts_empty` gets its new ones too.
fn arrange_indexes(
    transaction: &mut Transaction,
    handle: Table,
    table: &mut Definition,
    starts_empty: bool,
) -> overspill::Result<()> {
    for built in handle.indexes(transaction)? {
        match table.indexes.iter().find(|index| index.handle == Some(built.index())) {
            None => handle.drop_index(transaction, built.index())?,
            Some(index) if index.name != built.name() => {
                handle.rename_index(transaction, built.index(), &index.name)?
            }
            Some(_) => {}
        }
    }
    if starts_empty {
        handle.clear(transaction)?;
        for index in table.indexes.iter_mut().filter(|index| index.handle.is_none() && index.role != IndexRole::RowId) {
            index.handle = Some(handle.add_index(transaction, &index.name, index.uniqueness)?);
        }
    }
    Ok(())
}
