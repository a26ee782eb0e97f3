//! One statement's hold on a transaction.

use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use overspill::{CancelToken, Database, ErrorKind, Savepoint, Transaction, TransactionSnapshot};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::transaction::{Access, OpenTransaction, TransactionSlot, commit};
use crate::blocking::{self, CancelOnDrop};
use crate::error::{OrSqlError, refusal};

/// Undoes its writes unless it is finished.
pub(crate) struct Turn {
    /// Shared with the blocking call that is under way, so the last of the two to let go does the undoing.
    held: Arc<Mutex<Held>>,
    _cancel: CancelOnDrop,
}

struct Held {
    slot: OwnedMutexGuard<Option<OpenTransaction>>,
    /// Outside `BEGIN`, the statement's own.
    own: Option<Transaction>,
    /// Inside `BEGIN`, where the statement's writes start.
    start: Option<Savepoint>,
}

impl Turn {
    pub async fn take(slot: &TransactionSlot, database: &Database) -> Result<(Self, TransactionSnapshot)> {
        let (slot, database, cancel) = (slot.clone().lock_owned().await, database.clone(), CancelOnDrop::default());
        let token = cancel.token();
        let taken = blocking::spawn(move || {
            let mut held = Held { slot, own: None, start: None };
            let transaction = match &mut *held.slot {
                Some(open) => &mut open.transaction,
                None => held.own.insert(database.begin().or_sql_error()?),
            };
            transaction.set_cancel_token(token);
            let snapshot = transaction.snapshot().or_sql_error()?;
            Ok((held, snapshot))
        });
        let (held, snapshot) = taken.await?;
        Ok((Self { held: Arc::new(Mutex::new(held)), _cancel: cancel }, snapshot))
    }

    /// Starts `work` now, on a blocking thread.
    pub fn write<T: Send + 'static, F: FnOnce(&mut Transaction) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let held = self.held.clone();
        blocking::spawn(move || work(held.lock().writable()?))
    }

    /// Keeps the writes if `outcome` is a success, and undoes them if not.
    pub async fn finish<T>(self, outcome: Result<T>) -> Result<T> {
        let (held, has_succeeded) = (self.held.clone(), outcome.is_ok());
        blocking::spawn(move || {
            let mut held = held.lock();
            let kept = if has_succeeded { held.keep() } else { Ok(()) };
            held.undo();
            kept
        })
        .await?;
        outcome
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(transaction) = self.held.try_lock().and_then(|mut held| held.own.take()) {
            blocking::drop_aside(transaction);
        }
    }
}

impl Held {
    fn writable(&mut self) -> Result<&mut Transaction> {
        let Some(open) = &mut *self.slot else {
            return self.own.as_mut().ok_or_else(|| internal_datafusion_err!("the statement has ended"));
        };
        if open.access == Access::ReadOnly {
            return Err(refusal(ErrorKind::ReadOnly, "this transaction began as READ ONLY"));
        }
        if self.start.is_none() {
            self.start = Some(open.transaction.savepoint().or_sql_error()?);
        }
        Ok(&mut open.transaction)
    }

    fn keep(&mut self) -> Result<()> {
        if let (Some(open), Some(start)) = (&mut *self.slot, self.start) {
            open.transaction.release(start).or_sql_error()?;
            self.start = None;
        }
        self.own.take().map_or(Ok(()), commit)
    }

    fn undo(&mut self) {
        self.own = None;
        let Some(OpenTransaction { transaction, .. }) = &mut *self.slot else { return };
        transaction.set_cancel_token(CancelToken::new());
        if let Some(start) = self.start.take()
            && transaction.rollback_to(start).and_then(|()| transaction.release(start)).is_err()
        {
            // Half a statement must never commit.
            *self.slot = None;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.undo();
    }
}
