//! The tables and foreign keys that a statement can reach, and what each of its writes means for those keys.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::PhysicalExpr;
use overspill::{Budget, Transaction, TransactionSnapshot};

use super::target::Target;
use crate::error::OrSqlError;
use crate::format::{Cell, Reaction, write_row};
use crate::table::{Link, Spool, Store, StoredTable};

/// The table that a statement changes, and all that its foreign keys can reach.
#[derive(Debug)]
pub(crate) struct Rules {
    /// The statement's own is the first.
    pub targets: Vec<Target>,
    pub links: Vec<LinkRule>,
    pub budget: Budget,
}

#[derive(Debug)]
pub(crate) struct LinkRule {
    pub link: Link,
    /// Set if the statement may change the children.
    pub cascade: Option<Cascade>,
}

#[derive(Debug)]
pub(crate) struct Cascade {
    /// The children's place among the targets.
    pub target: usize,
    /// For `SET DEFAULT`, one for each column of the key.
    pub defaults: Vec<Arc<dyn PhysicalExpr>>,
}

/// Keys, each as a row of cells.
#[derive(Default)]
pub(super) struct Pending {
    pub unchecked: Spool,
    /// The last of those, since children of one parent tend to come together.
    latest: Vec<u8>,
    /// That of an updated parent is followed by its new key.
    pub lost: Spool,
}

impl Pending {
    fn check_later<'a>(&mut self, key: impl Iterator<Item = Cell<'a>>, budget: &Budget) -> Result<()> {
        let mut row = Vec::with_capacity(self.latest.len());
        write_row(key, &mut row);
        if row == self.latest { Ok(()) } else { self.unchecked.push(&row, budget).map(|()| self.latest = row) }
    }
}

impl Rules {
    pub fn target(&self) -> &Target {
        &self.targets[0]
    }

    pub(super) fn snapshot(&self, transaction: &Transaction) -> Result<TransactionSnapshot> {
        match self.target().table.store {
            Store::Durable => transaction.validated_snapshot().or_sql_error(),
            Store::Temporary => transaction.snapshot().or_sql_error(),
        }
    }

    /// Whether a foreign key needs to know what a row of `table` was.
    pub(super) fn watches(&self, table: &StoredTable) -> bool {
        let is_end = |link: &Link| [&link.children, &link.parents].iter().any(|end| end.table.handle == table.handle);
        self.links.iter().any(|rule| is_end(&rule.link))
    }

    /// Notes that a row of `table` with the cells `old` now has `new`.
    #[inline]
    pub(super) fn note(
        &self,
        table: &StoredTable,
        pending: &mut [Pending],
        old: Option<&[Cell<'_>]>,
        new: Option<&[Cell<'_>]>,
    ) -> Result<()> {
        for (LinkRule { link, cascade: _ }, pending) in self.links.iter().zip(pending) {
            let Link { key, children, parents } = link;
            if let Some(new) = new.filter(|_| children.table.handle == table.handle)
                && old.is_none_or(|old| !children.is_same_key(old, new))
                && link.needs_parent(new)?
            {
                pending.check_later(children.key_in(new), &self.budget)?;
            }
            if let Some(old) = old.filter(|_| parents.table.handle == table.handle)
                && new.is_none_or(|new| !parents.is_same_key(old, new))
                && parents.key_in(old).all(|cell| cell.is_some())
            {
                let reaction = if new.is_some() { key.on_update } else { key.on_delete };
                // A default may be the very key that is lost.
                if matches!(reaction, Reaction::NoAction | Reaction::SetDefault) {
                    pending.check_later(parents.key_in(old), &self.budget)?;
                }
                if reaction != Reaction::NoAction {
                    let mut row = Vec::new();
                    write_row(parents.key_in(old).chain(new.into_iter().flat_map(|new| parents.key_in(new))), &mut row);
                    pending.lost.push(&row, &self.budget)?;
                }
            }
        }
        Ok(())
    }
}
