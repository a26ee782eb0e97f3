//! A connection's transaction, with its savepoints and its temporary tables.
//!
//! Temporary tables are the private writes of a second transaction, on an empty database, that never commits. So they
//! spill encrypted and within the budget like any other, and a savepoint of that transaction stands for each `BEGIN`.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use overspill::{Budget, CancelToken, Database, ErrorKind, Isolation, Savepoint, Transaction, TransactionOptions};

use super::deferred::{Deferred, Modes};
use super::relations::{Snapshots, Stored, read_relation};
use crate::error::{OrSqlError, refusal};
use crate::format::OnCommit;
use crate::table::Store;

/// Whoever works on the transaction holds the lock, even after its caller has gone.
pub(crate) type TransactionSlot = Arc<tokio::sync::Mutex<Line>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    ReadWrite,
}

/// Calls that return a `Result` may block.
#[derive(Debug, Default)]
pub(crate) struct Line {
    /// Outside `BEGIN`, a statement has one of its own while it runs.
    open: Option<OpenTransaction>,
    temporary: Option<Transaction>,
    /// Whether a temporary table has had an `ON COMMIT` clause.
    pub has_commit_actions: bool,
    /// Changes whenever a name may have come to mean something else.
    epoch: u64,
}

#[derive(Debug)]
struct OpenTransaction {
    transaction: Transaction,
    access: Access,
    began: SystemTime,
    has_run_a_statement: bool,
    deferred: Deferred,
    /// Where its temporary writes start. `None` if the connection had made none before it.
    temporary_start: Option<Savepoint>,
    /// The oldest first. A name that repeats means the newest.
    savepoints: Vec<(String, Mark, Modes)>,
}

/// A savepoint of both transactions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    durable: Savepoint,
    temporary: Option<Savepoint>,
}

/// What a statement writes to.
pub(crate) struct Work<'a> {
    pub transaction: &'a mut Transaction,
    pub deferred: &'a mut Deferred,
}

fn none_open() -> DataFusionError {
    exec_datafusion_err!("no transaction is open; start one with BEGIN")
}

impl Line {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn change_epoch(&mut self) {
        self.epoch += 1;
    }

    fn open(&mut self) -> Result<&mut OpenTransaction> {
        self.open.as_mut().ok_or_else(none_open)
    }

    pub fn begin(&mut self, database: &Database, isolation: Isolation, access: Access) -> Result<()> {
        if self.is_open() {
            return exec_err!("a transaction is already open; nest with SAVEPOINT");
        }
        self.change_epoch();
        self.open = Some(OpenTransaction {
            transaction: database.begin_with(TransactionOptions::new().isolation(isolation)).or_sql_error()?,
            access,
            began: SystemTime::now(),
            has_run_a_statement: false,
            deferred: Deferred::default(),
            temporary_start: self.temporary.as_mut().map(Transaction::savepoint).transpose().or_sql_error()?,
            savepoints: Vec::new(),
        });
        Ok(())
    }

    /// `SET TRANSACTION`. What is `None` stays.
    pub fn set_modes(
        &mut self,
        database: &Database,
        isolation: Option<Isolation>,
        access: Option<Access>,
    ) -> Result<()> {
        let open = self.open()?;
        let needs_a_new_start = isolation.is_some() || access == Some(Access::ReadWrite);
        if needs_a_new_start && (open.has_run_a_statement || !open.savepoints.is_empty()) {
            return exec_err!("SET TRANSACTION must come straight after BEGIN");
        }
        if let Some(isolation) = isolation {
            open.transaction = database.begin_with(TransactionOptions::new().isolation(isolation)).or_sql_error()?;
        }
        open.access = access.unwrap_or(open.access);
        Ok(())
    }

    /// Gives when the transaction began, and what it may do.
    pub(super) fn start_statement(&mut self, cancel: CancelToken) -> Result<(SystemTime, Access)> {
        self.set_cancel_token(cancel);
        let open = self.open()?;
        open.has_run_a_statement = true;
        Ok((open.began, open.access))
    }

    pub fn set_cancel_token(&mut self, token: CancelToken) {
        let transactions = self.open.iter_mut().map(|open| &mut open.transaction).chain(&mut self.temporary);
        transactions.for_each(|transaction| transaction.set_cancel_token(token.clone()));
    }

    pub fn snapshots(&self) -> Result<Snapshots> {
        self.snapshots_by(Transaction::snapshot)
    }

    fn snapshots_by(
        &self,
        take: fn(&Transaction) -> overspill::Result<overspill::TransactionSnapshot>,
    ) -> Result<Snapshots> {
        Ok(Snapshots {
            durable: take(&self.open.as_ref().ok_or_else(none_open)?.transaction).or_sql_error()?,
            temporary: self.temporary.as_ref().map(Transaction::snapshot).transpose().or_sql_error()?,
        })
    }

    pub fn readable(&self, store: Store) -> Result<&Transaction> {
        match store {
            Store::Durable => self.open.as_ref().map(|open| &open.transaction).ok_or_else(none_open),
            Store::Temporary => self.temporary.as_ref().ok_or_else(none_open),
        }
    }

    pub(super) fn work(&mut self, store: Store, budget: &Budget) -> Result<Work<'_>> {
        let open = self.open.as_mut().ok_or_else(none_open)?;
        let transaction = match (store, &mut self.temporary) {
            (Store::Durable, _) if open.access == Access::ReadOnly => return Err(read_only()),
            (Store::Durable, _) => &mut open.transaction,
            (Store::Temporary, Some(temporary)) => temporary,
            (Store::Temporary, none) => {
                // Nothing is ever written to the file, so its folder can go at once.
                let folder = tempfile::tempdir()?;
                let empty = Database::open(folder.path().join("temporary.db"), budget).or_sql_error()?;
                none.insert(empty.begin().or_sql_error()?)
            }
        };
        Ok(Work { transaction, deferred: &mut open.deferred })
    }

    /// `SET CONSTRAINTS`, after which whatever is no longer deferred must hold.
    pub fn set_constraints(&mut self, change: impl FnOnce(&mut Modes)) -> Result<()> {
        let snapshots = self.snapshots_by(Transaction::validated_snapshot)?;
        let deferred = &mut self.open()?.deferred;
        let mut modes = deferred.modes.clone();
        change(&mut modes);
        deferred.check(&snapshots, |key| !modes.defers(key)).map(|()| deferred.modes = modes)
    }

    /// Fails if a commit now would, for a deferred key of `table` or to it.
    pub fn check_deferred(&mut self, table: &str) -> Result<()> {
        let snapshots = self.snapshots_by(Transaction::validated_snapshot)?;
        self.open()?.deferred.check_around(&snapshots, table)
    }

    /// After an error, the transaction is rolled back.
    pub fn commit(&mut self) -> Result<()> {
        let prepared = self.prepare_commit();
        let OpenTransaction { transaction, temporary_start, .. } = self.open.take().ok_or_else(none_open)?;
        let committed = prepared.and_then(|()| commit(transaction));
        self.end_temporary(temporary_start, if committed.is_ok() { Ending::Keep } else { Ending::Undo });
        committed
    }

    fn prepare_commit(&mut self) -> Result<()> {
        if !self.open()?.deferred.is_empty() {
            let snapshots = self.snapshots_by(Transaction::validated_snapshot)?;
            self.open()?.deferred.check(&snapshots, |_| true)?;
        }
        self.temporary.as_mut().filter(|_| self.has_commit_actions).map_or(Ok(()), apply_on_commit)
    }

    pub fn rollback(&mut self) -> Result<()> {
        let start = self.open.take().ok_or_else(none_open)?.temporary_start;
        self.end_temporary(start, Ending::Undo);
        Ok(())
    }

    fn end_temporary(&mut self, start: Option<Savepoint>, ending: Ending) {
        self.change_epoch();
        self.set_cancel_token(CancelToken::new());
        let is_sound = match (&mut self.temporary, start, ending) {
            (Some(temporary), Some(start), Ending::Keep) => temporary.release(start).is_ok(),
            (Some(temporary), Some(start), Ending::Undo) => {
                temporary.rollback_to(start).and_then(|()| temporary.release(start)).is_ok()
            }
            _ => ending == Ending::Keep,
        };
        if !is_sound {
            self.temporary = None;
        }
    }

    pub(super) fn mark(&mut self) -> Result<Mark> {
        Ok(Mark {
            durable: self.open()?.transaction.savepoint().or_sql_error()?,
            temporary: self.temporary.as_mut().map(Transaction::savepoint).transpose().or_sql_error()?,
        })
    }

    pub(super) fn rollback_to_mark(&mut self, mark: Mark) -> Result<()> {
        self.change_epoch();
        self.open()?.transaction.rollback_to(mark.durable).or_sql_error()?;
        match (&mut self.temporary, mark.temporary) {
            (Some(temporary), Some(savepoint)) => temporary.rollback_to(savepoint).or_sql_error()?,
            _ => self.temporary = None,
        }
        Ok(())
    }

    pub(super) fn release_mark(&mut self, mark: Mark) -> Result<()> {
        self.open()?.transaction.release(mark.durable).or_sql_error()?;
        let temporary = self.temporary.as_mut().zip(mark.temporary);
        temporary.map_or(Ok(()), |(temporary, savepoint)| temporary.release(savepoint)).or_sql_error()
    }

    pub fn savepoint(&mut self, name: String) -> Result<()> {
        let (mark, open) = (self.mark()?, self.open()?);
        open.savepoints.push((name, mark, open.deferred.modes.clone()));
        Ok(())
    }

    pub fn rollback_to(&mut self, name: &str) -> Result<()> {
        let (position, open) = (self.position(name)?, self.open()?);
        open.savepoints.truncate(position + 1);
        let (_, mark, modes) = open.savepoints[position].clone();
        open.deferred.modes = modes;
        self.rollback_to_mark(mark)
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        let (position, open) = (self.position(name)?, self.open()?);
        let mark = open.savepoints[position].1;
        open.savepoints.truncate(position);
        self.release_mark(mark)
    }

    fn position(&mut self, name: &str) -> Result<usize> {
        let found = self.open()?.savepoints.iter().rposition(|(known, ..)| known == name);
        found.ok_or_else(|| exec_datafusion_err!("there is no savepoint {name:?}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Keep,
    Undo,
}

pub(crate) fn read_only() -> DataFusionError {
    refusal(ErrorKind::ReadOnly, "this transaction began as READ ONLY")
}

/// `ON COMMIT DELETE ROWS` and `ON COMMIT DROP`, which takes the table's sequences and views along.
fn apply_on_commit(temporary: &mut Transaction) -> Result<()> {
    let (snapshot, mut relations, mut dropped) = (temporary.snapshot().or_sql_error()?, Vec::new(), Vec::new());
    for name in snapshot.table_names().or_sql_error()? {
        relations.extend(read_relation(&snapshot, Store::Temporary, &name)?.map(|stored| (name, stored)));
    }
    for (_, stored) in &relations {
        if let Stored::Table(table) = stored
            && table.definition.on_commit == OnCommit::DeleteRows
            && table.handle.count(&snapshot).or_sql_error()? > 0
        {
            table.handle.clear(temporary).or_sql_error()?;
        }
    }
    while let Some(position) = relations.iter().position(|(_, stored)| match stored {
        Stored::Table(table) => table.definition.on_commit == OnCommit::Drop,
        Stored::View(_, view) => view.sources.iter().any(|source| dropped.contains(&source.relation.current)),
        Stored::Sequence(_, sequence) => sequence.owner.as_ref().is_some_and(|owner| dropped.contains(&owner.table)),
        Stored::Collection(_) => false,
    }) {
        let (name, _) = relations.swap_remove(position);
        temporary.table(&name).and_then(|handle| temporary.drop_table(handle)).or_sql_error()?;
        dropped.push(name);
    }
    Ok(())
}

fn commit(transaction: Transaction) -> Result<()> {
    let committed = transaction.commit().map(drop);
    // Overspill's own message has the encoded key, which means nothing in SQL.
    let Some(conflict) = committed.as_ref().err().and_then(overspill::Error::conflict) else {
        return committed.or_sql_error();
    };
    let place = conflict.index().map(|index| format!(", at a key of {index:?}")).unwrap_or_default();
    let cause = format!("conflict: another transaction changed {:?} first{place}", conflict.name());
    Err(refusal(ErrorKind::Conflict, format!("{cause}; this one is rolled back, so run it again")))
}
