//! The handle to an open database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::commit::Committer;
use super::engine::Engine;
use super::file::keys::SecretKey;
use super::options::TransactionOptions;
use super::receipt::CommitToken;
use super::shared::{Provenance, Shared};
use super::transaction::{Transaction, TransactionSnapshot};
use crate::budget::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::io::random_bytes;

/// [`Database::transact`] begins no further try after so long.
const RETRY_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// One file of named keyspaces, tables and collections. Clones share it, and it closes with the last handle to it,
/// transactions, snapshots and scans included.
///
/// One handle can have it open for writing, and any number for reading beside that one, in any process.
/// Once the file is deleted, moved or replaced, durable commits, checks, backups and compactions fail with
/// [`NeedsReopen`](crate::ErrorKind::NeedsReopen).
///
/// Every byte that a read uses is checked, so damage is an error and never a wrong answer. The file is encrypted if
/// it was created with a [key](crate::DatabaseBuilder::key).
///
/// ```
/// use overspill::{Budget, Database};
///
/// # let dir = tempfile::tempdir()?;
/// let database = Database::open(dir.path().join("shop.db"), &Budget::default())?;
/// let mut transaction = database.begin()?;
/// let stock = transaction.create_keyspace("stock")?;
/// transaction.put(stock, "apples", "3")?;
/// transaction.commit()?;
/// assert_eq!(database.begin()?.get(stock, "apples")?, Some(b"3".to_vec()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Database {
    pub(super) committer: Arc<Committer>,
    pub(super) shared: Arc<Shared>,
}

impl Database {
    /// Starts a transaction on what is committed now. It waits for no other, and any number can run at once.
    pub fn begin(&self) -> Result<Transaction> {
        self.begin_with(TransactionOptions::new())
    }

    /// As [`Database::begin`], with other options.
    pub fn begin_with(&self, options: TransactionOptions) -> Result<Transaction> {
        Transaction::begin(self.shared.current()?, &self.committer, options)
    }

    /// What is committed now, for reading. It can be cloned, and shared among threads.
    pub fn begin_read(&self) -> Result<TransactionSnapshot> {
        self.begin()?.snapshot()
    }

    /// Runs `work` in a transaction and commits it. If the commit conflicts, it runs `work` again in a new one.
    ///
    /// It pauses for a random and growing time between tries, and returns the conflict after ten seconds. Any other
    /// error is returned at once, and so is any error of `work`. A commit whose
    /// [outcome is unknown](ErrorKind::OutcomeUnknown) is never repeated.
    ///
    /// ```
    /// let database = overspill::Database::temporary(&overspill::Budget::default())?;
    /// let stock = database.transact(|transaction| transaction.create_keyspace("stock"))?;
    /// database.transact(|transaction| {
    ///     let apples = transaction.get(stock, "apples")?.map_or(0, |count| count[0]);
    ///     transaction.put(stock, "apples", [apples + 1])
    /// })?;
    /// assert_eq!(database.begin_read()?.get(stock, "apples")?, Some(vec![1]));
    /// # Ok::<(), overspill::Error>(())
    /// ```
    pub fn transact<T, E: From<Error>>(&self, work: impl FnMut(&mut Transaction) -> Result<T, E>) -> Result<T, E> {
        self.transact_with(TransactionOptions::new(), work)
    }

    /// As [`Database::transact`], with other options.
    pub fn transact_with<T, E: From<Error>>(
        &self,
        options: TransactionOptions,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut first_conflict, mut pause) = (None, FIRST_PAUSE);
        loop {
            let mut transaction = self.begin_with(options.clone())?;
            let outcome = work(&mut transaction)?;
            let Err(error) = transaction.commit() else { return Ok(outcome) };
            if error.kind() != ErrorKind::Conflict
                || first_conflict.get_or_insert_with(Instant::now).elapsed() > RETRY_PATIENCE
            {
                return Err(error.into());
            }
            std::thread::sleep(pause * u32::from(random_bytes::<1>()?[0]) / 256);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Makes all [deferred](crate::Durability::Deferred) commits durable. Closing does so too, but cannot say if it fails.
    pub fn sync(&self) -> Result<()> {
        self.shared.engine.sync()
    }

    /// Puts an encrypted database under another key. It writes the two headers and nothing else.
    ///
    /// After a crash or an error in between, one of the two keys opens the file. Earlier backups keep their key. The
    /// old key still reads the file together with an old copy of its header, so if both may have got out, make a
    /// [backup](Database::backup_with) under the new key and use that in its place.
    pub fn change_key(&self, key: SecretKey) -> Result<()> {
        self.check_is_writable().and_then(|()| self.shared.engine.change_key(&key))
    }

    /// Whether the commit that failed with this token is in the database.
    ///
    /// Ask a handle that was opened after the one that failed, with all its transactions, was dropped.
    pub fn was_committed(&self, token: CommitToken) -> Result<bool> {
        let shared = self.shared.current()?;
        let (version, _pin) = shared.engine.begin()?;
        token.settle(&version)
    }

    /// Removes the file if this opening created it and nothing was committed to it, and says whether it did.
    ///
    /// A program calls it after its work has failed, so that a mistyped path leaves no empty database behind. It never
    /// removes a commit, this process's or another's. After a removal, commits fail with
    /// [`NeedsReopen`](crate::ErrorKind::NeedsReopen).
    pub fn remove_if_unused(&self) -> Result<bool> {
        let (engine, file) = (&self.shared.engine, self.shared.engine.file());
        let _journal = engine.journal.lock();
        if !matches!(self.shared.origin, Provenance::Created) || engine.versions.latest().commit > 0 {
            return Ok(false);
        }
        file.check_is_sound().and_then(|()| file.check_is_in_place())?;
        std::fs::remove_file(&file.absolute_path).map(|()| true).map_err(|error| file.failed("remove", error))
    }

    /// The path that the database was opened with. A temporary one has a stand-in, at which there is no file.
    pub fn path(&self) -> &Path {
        &self.shared.engine.file().path
    }

    /// The budget of its caches, and of the transactions that are not given another.
    pub fn budget(&self) -> &Budget {
        self.shared.budget()
    }

    pub(super) fn on(engine: Arc<Engine>, origin: Provenance) -> Result<Self> {
        Ok(Self { committer: Arc::default(), shared: Arc::new(Shared::new(engine, origin)?) })
    }

    pub(super) fn check_is_writable(&self) -> Result<()> {
        if self.shared.is_writable { Ok(()) } else { Err(self.shared.engine.read_only()) }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("path", &self.path()).finish_non_exhaustive()
    }
}
