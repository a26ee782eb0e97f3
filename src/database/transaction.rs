//! Transactions: private records over a snapshot of the database.

use std::fmt;
use std::sync::Arc;

use super::commit::{Committer, Progress, validate_now};
use super::committed::{Committed, Noting};
use super::counting::Counting;
use super::options::{Durability, Isolation, TransactionOptions};
use super::receipt::Receipt;
use super::shared::Shared;
use crate::budget::CancelToken;
use crate::error::{Error, Result};
use crate::records::{HasRecords, HasView, Readable, Records, Savepoint, Space, Statement, View, Writable};

/// Changes of any size to a [`Database`](crate::Database), which become durable together or not at all.
///
/// It reads the database as it was when it began, with its own writes on top. If two transactions write the same
/// key, the first to commit wins and the other gets [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). Whether
/// what it only read is checked too depends on its [`Isolation`].
///
/// Dropping it aborts it. Writes, savepoints and scans cost what they do on [`Records`].
///
/// ```
/// use overspill::{Budget, Database, ErrorKind};
///
/// # let dir = tempfile::tempdir()?;
/// let database = Database::open(dir.path().join("shop.db"), &Budget::default())?;
/// let mut setup = database.begin()?;
/// let stock = setup.create_keyspace("stock")?;
/// setup.commit()?;
///
/// let (mut first, mut second) = (database.begin()?, database.begin()?);
/// first.put(stock, "apples", "2")?;
/// second.put(stock, "apples", "1")?;
/// assert_eq!(first.commit()?.commit_number(), 2);
/// assert_eq!(second.commit().unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transaction {
    records: Records,
    committed: OwnHold,
    committer: Arc<Committer>,
    durability: Durability,
    pub(super) counting: Counting,
}

/// The transaction's own hold on what it began from, which its snapshots and scans share.
struct OwnHold(Arc<Committed>);

impl Drop for OwnHold {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Transaction {
    pub(super) fn begin(
        database: Arc<Shared>,
        committer: &Arc<Committer>,
        options: TransactionOptions,
    ) -> Result<Self> {
        let budget = options.budget.unwrap_or_else(|| database.budget().clone());
        let noting = if options.isolation == Isolation::Serializable { Noting::Reads } else { Noting::Nothing };
        let committed = Committed::begin(database, &budget, noting)?;
        let records = Records::over(committed.clone(), committed.database.family.clone(), &budget)?;
        Ok(Self {
            records,
            committed: OwnHold(committed),
            committer: committer.clone(),
            durability: options.durability,
            counting: Counting::default(),
        })
    }

    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn check_invariants(&self) {
        self.records.check_invariants();
        self.committed.0.database.engine.check_invariants();
    }

    /// The way of every write to a key of a keyspace.
    #[inline]
    pub(super) fn set(&mut self, space: Space, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.records()?;
        self.counting.set(&mut self.records, space, key, value)
    }

    /// Makes every write durable, or none, in time that follows the writes.
    ///
    /// Small commits that wait together share one sync, and wait for no large one. After any error but
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), nothing was written.
    pub fn commit(self) -> Result<Receipt> {
        self.commit_reporting(&mut |_| {})
    }

    /// As [`Transaction::commit`], and calls `report` on this thread: after every few MiB that are written, and once
    /// before the final step.
    pub fn commit_with_progress(self, mut report: impl FnMut(Progress)) -> Result<Receipt> {
        self.commit_reporting(&mut report)
    }

    fn commit_reporting(self, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
        let Self { records, committed, committer, durability, .. } = self;
        let (database, cancel) = (committed.0.database.clone(), records.view().cancel.clone());
        let (receipt, due) = committer.commit(records, &committed.0, durability, report)?;
        // First, so that upkeep can free what only this transaction still saw.
        drop(committed);
        database.engine.upkeep_after_commit(due, &|| cancel.check());
        Ok(receipt)
    }

    /// Fails with [`Conflict`](crate::ErrorKind::Conflict) if a commit would now, so that doomed work can stop early.
    ///
    /// It changes nothing and waits for no commit, and a later commit can fail all the same. It costs a few lookups for
    /// each table that was used, and where others have written since, about one for each key written or read there.
    /// A transaction that has written nothing yet always passes.
    pub fn validate(&self) -> Result<()> {
        validate_now(self.view(), &self.committed.0)
    }

    /// As [`Records::savepoint`].
    #[inline]
    pub fn savepoint(&mut self) -> Result<Savepoint> {
        self.records.savepoint()
    }

    /// As [`Records::rollback_to`]. Creating, clearing and dropping are undone too.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records.rollback_to(savepoint)
    }

    /// As [`Records::release`].
    #[inline]
    pub fn release(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records.release(savepoint)
    }

    /// As [`Records::statement`].
    pub fn statement(&mut self) -> Result<Statement<'_, Self>> {
        Writable::statement(self)
    }

    /// As [`Records::transact`].
    pub fn transact<T, E: From<Error>>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        Writable::transact(self, statement)
    }

    /// Freezes what the transaction sees now, in constant time.
    pub fn snapshot(&self) -> Result<TransactionSnapshot> {
        Ok(TransactionSnapshot(self.records.shared_view()?))
    }

    /// As [`Transaction::snapshot`], and the commit validates what is read through it as under
    /// [`Isolation::Serializable`], whatever the transaction's own level. An executor checks foreign keys this way.
    ///
    /// A key that was absent and a range that was empty count too, and so does the definition of each table that
    /// is read. No rollback forgets a read.
    pub fn validated_snapshot(&self) -> Result<TransactionSnapshot> {
        Ok(TransactionSnapshot(Arc::new(self.view().snapshot_over(self.committed.0.noting_reads())?)))
    }

    /// As [`Records::spill`].
    pub fn spill(&mut self) -> Result<()> {
        self.records.spill()
    }

    /// Replaces the token that stops this transaction's writes, new scans and commit.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        self.records.set_cancel_token(token);
    }
}

impl Readable for Transaction {
    type Snapshot = TransactionSnapshot;

    fn snapshot(&self) -> Result<TransactionSnapshot> {
        Transaction::snapshot(self)
    }
}

impl Writable for Transaction {}

impl HasView for Transaction {
    #[inline]
    fn view(&self) -> &View {
        self.records.view()
    }
}

impl HasRecords for Transaction {
    #[inline]
    fn records(&mut self) -> Result<&mut Records> {
        let database = &self.committed.0.database;
        if database.is_writable { Ok(&mut self.records) } else { Err(database.engine.read_only()) }
    }

    #[inline]
    fn records_for_savepoints(&mut self) -> &mut Records {
        &mut self.records
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("path", &self.committed.0.database.engine.file().path)
            .finish_non_exhaustive()
    }
}

/// What a [`Transaction`] saw at one moment. It outlives later writes, rollbacks, and the commit or abort.
///
/// While it lives, the database keeps the runs that it reads.
#[derive(Clone)]
pub struct TransactionSnapshot(Arc<View>);

impl Readable for TransactionSnapshot {
    type Snapshot = Self;

    fn snapshot(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl HasView for TransactionSnapshot {
    #[inline]
    fn view(&self) -> &View {
        &self.0
    }
}

impl fmt::Debug for TransactionSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionSnapshot").finish_non_exhaustive()
    }
}

/// Gives both the same methods for reading. They are no trait's, so that callers need import nothing.
macro_rules! for_transactions_and_snapshots {
    ($($methods:tt)*) => {
        impl Transaction { $($methods)* }
        impl TransactionSnapshot { $($methods)* }
    };
}

pub(super) use for_transactions_and_snapshots;
