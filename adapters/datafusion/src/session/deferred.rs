//! Foreign keys that wait for the commit.
//!
//! A statement leaves here each key that has children and no parent when it ends. The commit looks at those keys again.
//! Looking is right in any state, so a rollback to a savepoint need not take any away.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result;
use overspill::Budget;

use super::relations::{Snapshots, Stored, read_relation};
use crate::format::{ForeignKey, Timing, split_row};
use crate::table::{Link, Spool, Store, StoredTable};

/// What `SET CONSTRAINTS` has said.
#[derive(Clone, Debug, Default)]
pub(crate) struct Modes {
    pub all: Option<Timing>,
    pub by_name: HashMap<String, Timing>,
}

impl Modes {
    pub fn defers(&self, key: &ForeignKey) -> bool {
        let timing = self.by_name.get(&key.name).copied().or(self.all).unwrap_or(key.timing);
        key.timing != Timing::NotDeferrable && timing == Timing::Deferred
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct KeyName {
    store: Store,
    child: String,
    constraint: String,
}

#[derive(Debug, Default)]
pub(crate) struct Deferred {
    pub modes: Modes,
    orphaned: HashMap<KeyName, Spool>,
    has_lost_keys: bool,
}

impl Deferred {
    pub fn push(&mut self, link: &Link, key: &[u8], budget: &Budget) -> Result<()> {
        let child = &link.children.table;
        let name = KeyName { store: child.store, child: child.name.clone(), constraint: link.key.name.clone() };
        self.orphaned.entry(name).or_default().push(key, budget).inspect_err(|_| self.has_lost_keys = true)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.orphaned.is_empty()
    }

    pub(super) fn check(&mut self, snapshots: &Snapshots, is_due: impl Fn(&ForeignKey) -> bool) -> Result<()> {
        self.check_links(snapshots, |link| is_due(&link.key))
    }

    pub(super) fn check_around(&mut self, snapshots: &Snapshots, table: &str) -> Result<()> {
        self.check_links(snapshots, |link| link.children.table.name == table || link.key.parent == table)
    }

    fn check_links(&mut self, snapshots: &Snapshots, is_due: impl Fn(&Link) -> bool) -> Result<()> {
        if self.has_lost_keys {
            return exec_err!("the deferred foreign keys cannot be checked, since a temporary file failed");
        }
        for (KeyName { store, child, constraint }, keys) in &mut self.orphaned {
            let Some(snapshot) = snapshots.of(*store) else { continue };
            let table = |name: &str| -> Result<Option<Arc<StoredTable>>> {
                Ok(if let Some(Stored::Table(table)) = read_relation(snapshot, *store, name)? {
                    Some(table)
                } else {
                    None
                })
            };
            let Some(child) = table(child)? else { continue };
            let Some(key) = child.definition.foreign_keys.iter().find(|key| key.name == *constraint) else { continue };
            let Some(parent) = table(&key.parent)? else { continue };
            let link = Link::new(key, &child, &parent)?;
            if is_due(&link) {
                keys.for_each(|row| {
                    let mut cells = Vec::new();
                    split_row(row, &mut cells)?;
                    // The name may have gone to another key since.
                    let is_orphaned = cells.len() == key.columns.len() && link.is_orphaned(snapshot, &cells)?;
                    if is_orphaned { Err(link.orphan(&cells)) } else { Ok(()) }
                })?;
            }
        }
        Ok(())
    }
}
