//! One statement's hold on a transaction.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::error::Result;
use overspill::{CancelToken, Database, ErrorKind, Isolation};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::relations::Snapshots;
use super::transaction::{Access, Line, Mark, TransactionSlot, Work};
use crate::blocking::{self, CancelOnDrop};
use crate::error::refusal;
use crate::table::Store;

/// A [`Hold`], for a statement that has several steps. It undoes its writes unless it is finished.
pub(crate) struct Turn {
    /// Shared with the blocking call that is under way, so the last of the two to let go does the undoing.
    held: Arc<Mutex<Hold>>,
    pub began: SystemTime,
    pub access: Access,
    _cancel: CancelOnDrop,
}

impl Turn {
    pub async fn take(slot: &TransactionSlot, database: &Database) -> Result<(Self, Snapshots)> {
        let (line, database, cancel) = (slot.clone().lock_owned().await, database.clone(), CancelOnDrop::default());
        let token = cancel.token();
        let taken = blocking::spawn(move || {
            let mut held = Hold::take(line, database, token)?;
            held.line.change_epoch();
            held.line.snapshots().map(|snapshots| (held, snapshots))
        });
        let (held, snapshots) = taken.await?;
        let (began, access) = (held.began, held.access);
        Ok((Self { held: Arc::new(Mutex::new(held)), began, access, _cancel: cancel }, snapshots))
    }

    /// Starts `work` now, on a blocking thread.
    pub fn write<T: Send + 'static, F: FnOnce(&mut Work<'_>) -> Result<T> + Send + 'static>(
        &self,
        store: Store,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let held = self.held.clone();
        blocking::spawn(move || work(&mut held.lock().work(store)?))
    }

    /// For what is no write of rows, on a blocking thread.
    pub async fn with_line<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Line) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let held = self.held.clone();
        blocking::spawn(move || work(&mut held.lock().line)).await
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
        if self.held.try_lock().is_some_and(|held| held.scope == Scope::Own) {
            blocking::drop_aside(self.held.clone());
        }
    }
}

/// Its calls block. Dropping it undoes what it has not kept.
pub(crate) struct Hold {
    pub line: OwnedMutexGuard<Line>,
    pub began: SystemTime,
    pub access: Access,
    database: Database,
    cancel: CancelToken,
    scope: Scope,
    /// Inside `BEGIN`, where the statement's writes start.
    start: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    /// The statement has a transaction of its own.
    Own,
    InsideBegin,
    Ended,
}

impl Hold {
    pub fn take(mut line: OwnedMutexGuard<Line>, database: Database, cancel: CancelToken) -> Result<Self> {
        let scope = if line.is_open() { Scope::InsideBegin } else { Scope::Own };
        if scope == Scope::Own {
            line.begin(&database, Isolation::Snapshot, Access::ReadWrite)?;
        }
        let (began, access) = line.start_statement(cancel.clone())?;
        Ok(Self { line, began, access, database, cancel, scope, start: None })
    }

    pub fn work(&mut self, store: Store) -> Result<Work<'_>> {
        self.refuse_if_dropped()?;
        if self.scope == Scope::InsideBegin && self.start.is_none() {
            self.start = Some(self.line.mark()?);
        }
        self.line.work(store, self.database.budget())
    }

    fn refuse_if_dropped(&self) -> Result<()> {
        match self.scope == Scope::Ended || self.cancel.is_cancelled() {
            true => Err(refusal(ErrorKind::Cancelled, "the statement was dropped")),
            false => Ok(()),
        }
    }

    pub fn keep(&mut self) -> Result<()> {
        self.refuse_if_dropped()?;
        if self.scope == Scope::Own {
            self.scope = Scope::Ended;
            return self.line.commit();
        }
        self.start.map_or(Ok(()), |start| self.line.release_mark(start)).map(|()| self.start = None)
    }

    fn undo(&mut self) {
        let line = &mut *self.line;
        let is_undone = match std::mem::replace(&mut self.scope, Scope::Ended) {
            Scope::Ended => true,
            Scope::Own => false,
            Scope::InsideBegin => {
                line.set_cancel_token(CancelToken::new());
                self.start
                    .is_none_or(|start| line.rollback_to_mark(start).and_then(|()| line.release_mark(start)).is_ok())
            }
        };
        if !is_undone {
            // Half a statement must never commit. This fails only if no transaction is open.
            let _ = line.rollback();
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.undo();
    }
}
