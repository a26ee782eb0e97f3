//! The definitions of one store, while a statement changes them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Expr;

use crate::format::{CounterId, Definition, Relation, Sequence, ViewDefinition};
use crate::session::{Stored, TARGET};
use crate::statement::context::Context;
use crate::table::Store;

/// PostgreSQL cuts longer names, so those that are made up here stay within it.
const MOST_NAME_BYTES: usize = 63;

pub(super) struct Draft {
    pub store: Store,
    pub entries: BTreeMap<String, Entry>,
    /// The stored names of what has been dropped.
    pub dropped: Vec<String>,
    /// Those that its sequences had when it was loaded.
    pub stored_counters: HashSet<CounterId>,
}

pub(super) struct Entry {
    pub relation: Relation,
    /// Its name and itself as stored, unless it is new.
    pub origin: Option<(String, Stored)>,
    pub chores: Chores,
}

/// What saving must do for an entry, beyond what shows in its definition.
#[derive(Default)]
pub(super) struct Chores {
    /// Something new relies on it. Storing it again makes a concurrent change of it a conflict.
    pub is_relied_on: bool,
    /// For each column, its value in terms of the stored table's.
    pub rewrite: Option<Vec<Expr>>,
    /// Whether the rows must be checked against NOT NULL and CHECK.
    pub checks_rows: bool,
    pub foreign_keys_to_check: BTreeSet<String>,
}

pub(super) fn relation_of(stored: &Stored) -> Option<Relation> {
    match stored {
        Stored::Table(table) => Some(Relation::Table(table.definition.clone())),
        Stored::View(_, view) => Some(Relation::View(ViewDefinition::clone(view))),
        Stored::Sequence(_, sequence) => Some(Relation::Sequence(Sequence::clone(sequence))),
        Stored::Collection(_) => None,
    }
}

impl Draft {
    pub async fn load(context: &Context<'_>, store: Store) -> Result<Self> {
        let all = context.read(move |tables| tables.relations.all_in(store)).await?;
        let entries = all.into_iter().filter_map(|(name, stored)| {
            let relation = relation_of(&stored)?;
            Some((name.clone(), Entry { relation, origin: Some((name, stored)), chores: Chores::default() }))
        });
        let mut draft =
            Self { store, entries: entries.collect(), dropped: Vec::new(), stored_counters: HashSet::new() };
        draft.stored_counters = draft.counters();
        Ok(draft)
    }

    pub fn counters(&mut self) -> HashSet<CounterId> {
        self.sequences().map(|(_, sequence)| sequence.counter).collect()
    }

    /// The draft of the store that has `name`.
    pub async fn around(context: &Context<'_>, name: &str) -> Result<Self> {
        Self::load(context, context.find(name).await?.map_or(Store::Durable, |stored| stored.store())).await
    }

    pub fn entry(&mut self, name: &str, noun: &str) -> Result<&mut Entry> {
        match self.entries.get_mut(name) {
            Some(entry) if entry.relation.noun() == noun => Ok(entry),
            Some(other) => plan_err!("{name:?} is a {}, and no {noun}", other.relation.noun()),
            None => plan_err!("there is no {noun} {name:?}"),
        }
    }

    pub fn chores(&mut self, table: &str) -> Result<&mut Chores> {
        Ok(&mut self.entry(table, "table")?.chores)
    }

    pub fn table(&mut self, name: &str) -> Result<&mut Definition> {
        match &mut self.entry(name, "table")?.relation {
            Relation::Table(table) => Ok(table),
            _ => plan_err!("there is no table {name:?}"),
        }
    }

    pub fn sequence(&mut self, name: &str) -> Result<&mut Sequence> {
        match &mut self.entry(name, "sequence")?.relation {
            Relation::Sequence(sequence) => Ok(sequence),
            _ => plan_err!("there is no sequence {name:?}"),
        }
    }

    pub fn column(&mut self, table: &str, column: &str) -> Result<usize> {
        self.table(table)?
            .position(column)
            .ok_or_else(|| plan_datafusion_err!("the table {table:?} has no column {column:?}"))
    }

    pub fn tables(&mut self) -> impl Iterator<Item = (&String, &mut Definition)> {
        self.entries.iter_mut().filter_map(|(name, entry)| match &mut entry.relation {
            Relation::Table(table) => Some((name, table)),
            _ => None,
        })
    }

    pub fn views(&mut self) -> impl Iterator<Item = (&String, &mut ViewDefinition)> {
        self.entries.iter_mut().filter_map(|(name, entry)| match &mut entry.relation {
            Relation::View(view) => Some((name, view)),
            _ => None,
        })
    }

    pub fn sequences(&mut self) -> impl Iterator<Item = (&String, &mut Sequence)> {
        self.entries.iter_mut().filter_map(|(name, entry)| match &mut entry.relation {
            Relation::Sequence(sequence) => Some((name, sequence)),
            _ => None,
        })
    }

    pub fn refuse_taken(&self, name: &str) -> Result<()> {
        match self.entries.get(name) {
            _ if name == TARGET => plan_err!("the name {TARGET} is reserved"),
            Some(entry) => plan_err!("there is already a {} {name:?}", entry.relation.noun()),
            None => Ok(()),
        }
    }

    pub fn add(&mut self, name: &str, relation: Relation) -> Result<()> {
        self.refuse_taken(name)?;
        self.entries.insert(name.to_owned(), Entry { relation, origin: None, chores: Chores::default() });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.dropped.extend(self.entries.remove(name).and_then(|entry| entry.origin).map(|(name, _)| name));
    }

    pub fn rely_on(&mut self, name: &str) {
        self.entries.get_mut(name).into_iter().for_each(|entry| entry.chores.is_relied_on = true);
    }

    /// The tables that have an index of this name.
    pub fn owners_of_index(&self, index: &str) -> Vec<String> {
        let has_it = |entry: &Entry| matches!(&entry.relation, Relation::Table(table) if table.indexes.iter().any(|known| known.name == index));
        self.entries.iter().filter(|(_, entry)| has_it(entry)).map(|(name, _)| name.clone()).collect()
    }

    /// A free name as PostgreSQL makes them, such as `users_email_key`, and then `users_email_key1`.
    pub fn make_up_name(&self, table: &str, columns: &[String], label: &str) -> String {
        let is_taken = |name: &str| {
            let has_it = |entry: &Entry| matches!(&entry.relation, Relation::Table(table) if has_constraint_or_index(table, name));
            self.entries.contains_key(name) || self.entries.values().any(has_it)
        };
        let labels = std::iter::once(label.to_owned()).chain((1_u64..).map(|number| format!("{label}{number}")));
        let mut names = labels.map(|label| {
            let (mut table, mut columns) = (table.to_owned(), columns.join("_"));
            while table.len() + columns.len() + usize::from(!columns.is_empty()) + 1 + label.len() > MOST_NAME_BYTES {
                if table.len() > columns.len() {
                    table.pop()
                } else {
                    columns.pop()
                };
            }
            if columns.is_empty() { format!("{table}_{label}") } else { format!("{table}_{columns}_{label}") }
        });
        names.find(|name| !is_taken(name)).unwrap_or_default()
    }
}

pub(super) fn has_constraint_or_index(table: &Definition, name: &str) -> bool {
    table.indexes.iter().any(|index| index.name == name)
        || table.checks.iter().any(|check| check.name == name)
        || table.foreign_keys.iter().any(|key| key.name == name)
}
