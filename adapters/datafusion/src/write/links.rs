//! Keeping foreign keys.
//!
//! Each write notes the keys that a child has gained or a parent has lost. When the statement's own rows are written,
//! the children of the lost keys react, in rounds, until no more keys are lost. Then each noted key must have a parent
//! or no child.
//!
//! Those two lookups go through a validated snapshot. Of a transaction that adds a child and one that removes its
//! parent, each has thus read what the other writes, and the later commit fails. Two that add children only read the
//! parent's entry in its unique index, which an update of its other columns leaves alone.

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::error::Result;
use overspill::{RowId, Transaction, TransactionSnapshot};

use super::rules::{Cascade, LinkRule};
use super::table_writer::Writer;
use super::target::evaluate;
use crate::error::OrSqlError;
use crate::format::{ForeignKey, Reaction, split_row, write_row};
use crate::session::Work;
use crate::table::{Link, Spool};

/// Children are updated this many at a time.
const UPDATED_ROWS: usize = 128;

/// Up to here, nobody asks whether a cascade will end. Keys that are swapped within a circle of tables never rest.
const FEW_ROUNDS: u64 = 1024;

/// How a parent has lost its key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Loss {
    Deletion,
    Update,
}

impl Loss {
    fn reaction(self, key: &ForeignKey) -> Reaction {
        if self == Self::Deletion { key.on_delete } else { key.on_update }
    }
}

/// A child whose key is to change.
struct Update {
    id: RowId,
    /// For a cascade, the parent's new key.
    new_key: Vec<u8>,
}

impl Writer {
    /// Ends the statement.
    pub(super) fn finish(mut self, work: &mut Work<'_>) -> Result<()> {
        self.settle(0, work.transaction)?;
        let (rules, mut rounds, mut most_rounds) = (self.rules.clone(), 0, FEW_ROUNDS);
        let mut snapshot = None;
        // RESTRICT looks last, so that a child which a cascade removes anyway is no obstacle.
        let is_restricting = |at: &usize| rules.links[*at].cascade.is_none();
        while let Some(at) =
            (0..rules.links.len()).filter(|&at| !self.pending[at].lost.is_empty()).min_by_key(is_restricting)
        {
            rounds += 1;
            if rounds == FEW_ROUNDS {
                // Each round changes a row, and a cascade that ends comes to a row only a few times by each key.
                let rows = rules.targets.iter().map(|target| target.table.handle.count(work.transaction));
                most_rounds +=
                    (rows.sum::<overspill::Result<u64>>().or_sql_error()? + 1) * 4 * rules.links.len() as u64;
            }
            if rounds > most_rounds {
                return exec_err!(
                    "the foreign key {:?} would cascade in a circle for ever",
                    rules.links[at].link.key.name
                );
            }
            let lost = std::mem::take(&mut self.pending[at].lost);
            snapshot = self.react(&rules.links[at], lost, snapshot, work.transaction)?;
        }
        drop(snapshot);
        if self.pending.iter().all(|pending| pending.unchecked.is_empty()) {
            return Ok(());
        }
        let snapshot = rules.snapshot(work.transaction)?;
        for (LinkRule { link, cascade: _ }, pending) in rules.links.iter().zip(&mut self.pending) {
            let is_deferred = work.deferred.modes.defers(&link.key);
            pending.unchecked.for_each(|row| {
                let mut key = Vec::new();
                split_row(row, &mut key)?;
                match link.is_orphaned(&snapshot, &key)? {
                    true if is_deferred => work.deferred.push(link, row, &rules.budget),
                    true => Err(link.orphan(&key)),
                    false => Ok(()),
                }
            })?;
        }
        Ok(())
    }

    /// The children are found in a snapshot, so that one which moves from 1 to 2 does not then follow 2 to 3.
    ///
    /// A round that only deletes gives its snapshot back, as the `earlier` one of the next. That has every child which
    /// is left, and to find one that has gone does no harm but to RESTRICT. So a long chain needs only one.
    fn react(
        &mut self,
        rule: &LinkRule,
        mut lost: Spool,
        earlier: Option<TransactionSnapshot>,
        transaction: &mut Transaction,
    ) -> Result<Option<TransactionSnapshot>> {
        let (link, mut has_updated) = (&rule.link, false);
        let earlier = earlier.filter(|_| ![link.key.on_delete, link.key.on_update].contains(&Reaction::Restrict));
        let snapshot = earlier.map_or_else(|| self.rules.snapshot(transaction), Ok)?;
        let cascade = || rule.cascade.as_ref().ok_or_else(|| internal_datafusion_err!("a cascade was not planned"));
        let (mut deletions_left, mut updates) = (Vec::new(), Vec::new());
        lost.for_each(|row| {
            let mut cells = Vec::new();
            split_row(row, &mut cells)?;
            let (old, new) = cells.split_at(link.key.columns.len());
            let (loss, waiting) = match new {
                [] => (Loss::Deletion, &mut deletions_left),
                _ => (Loss::Update, &mut updates),
            };
            link.children.for_each(&snapshot, old, u64::MAX, |id| match loss.reaction(&link.key) {
                Reaction::Restrict | Reaction::NoAction => Err(link.violation(old, "RESTRICT keeps its parent")),
                Reaction::Cascade if new.is_empty() => self.table(cascade()?.target, transaction).delete(id),
                Reaction::Cascade | Reaction::SetNull | Reaction::SetDefault => {
                    let mut new_key = Vec::new();
                    write_row(new.iter().copied(), &mut new_key);
                    waiting.push(Update { id, new_key });
                    has_updated = true;
                    if waiting.len() < UPDATED_ROWS {
                        Ok(())
                    } else {
                        self.update(link, cascade()?, loss, waiting, transaction)
                    }
                }
            })
        })?;
        let Some(cascade) = rule.cascade.as_ref().filter(|_| has_updated) else { return Ok(Some(snapshot)) };
        self.update(link, cascade, Loss::Deletion, &mut deletions_left, transaction)?;
        self.update(link, cascade, Loss::Update, &mut updates, transaction)?;
        self.settle(cascade.target, transaction).map(|()| None)
    }

    fn update(
        &mut self,
        link: &Link,
        cascade: &Cascade,
        loss: Loss,
        waiting: &mut Vec<Update>,
        transaction: &mut Transaction,
    ) -> Result<()> {
        if waiting.is_empty() {
            return Ok(());
        }
        // An upsert can lose one key twice.
        waiting.sort_by_key(|update| update.id);
        waiting.dedup_by_key(|update| update.id);
        let (rules, ids) = (self.rules.clone(), Vec::from_iter(waiting.iter().map(|update| update.id)));
        let target = &rules.targets[cascade.target];
        let stored = target.table.handle.get_many(transaction, &ids).or_sql_error()?;
        let found = waiting.drain(..).zip(stored).filter_map(|(update, row)| Some((update, row.found()?)));
        let (updates, stored): (Vec<_>, Vec<_>) = found.unzip();
        let old = target.table.decode_all(stored.iter().map(|row| row.data()))?;

        let key_columns = &link.children.columns;
        let new_keys: Vec<ArrayRef> = match loss.reaction(&link.key) {
            Reaction::SetDefault => {
                cascade.defaults.iter().map(|value| evaluate(value, &old)).collect::<Result<_>>()?
            }
            Reaction::SetNull => {
                key_columns.iter().map(|&at| new_null_array(old.column(at).data_type(), old.num_rows())).collect()
            }
            _ => link
                .parents
                .table
                .decode_keys(&link.parents.columns, updates.iter().map(|update| &update.new_key[..]))?,
        };
        let mut columns = old.columns().to_vec();
        let listed = if loss == Loss::Deletion { &link.key.reset_columns[..] } else { &[] };
        for ((&column, values), name) in key_columns.iter().zip(&new_keys).zip(&link.key.columns) {
            if listed.is_empty() || listed.contains(name) {
                columns[column] = target.assign(column, values)?;
            }
        }
        let rows = target.rows(&target.generate(columns)?)?;
        let mut writer = self.table(cascade.target, transaction);
        updates.iter().enumerate().try_for_each(|(position, update)| {
            let collision = writer.take(target, &rows, position)?.replace(update.id)?;
            writer.set_aside(collision)
        })
    }
}
