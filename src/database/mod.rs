//! The database: transactions over one redb file. Nothing outside this folder knows about redb.

mod apply;
mod check;
mod chunks;
mod collection;
mod commit;
mod committed;
mod engine;
mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod history;
mod maintenance;
mod read_ahead;
#[cfg(feature = "cluster")]
mod scratch;
mod segment;
mod stored_document;
#[cfg(test)]
mod tests;
mod transaction;
mod write_behind;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

pub use check::CheckReport;
pub use collection::Collection;
pub use commit::Progress;
use engine::Engine;
pub use history::{CommitToken, Receipt};
use maintenance::open_verified_for_writing;
pub use segment::Segment;
pub use stored_document::{DocumentPage, StoredDocument};
pub use transaction::{Keyspace, Transaction, TransactionSnapshot};

use crate::budget::{Budget, CancelToken, Reservation};
use crate::error::Result;
use crate::io::Access;
use crate::records::Family;
use crate::registry::Registry;

/// One file of named keyspaces, tables and collections. Clones share it, and it closes with its last transaction.
///
/// The file is not encrypted. One process can have it open for writing, and any number for reading beside that one.
///
/// A read verifies the checksum of each value that it returns. Damage to the pages that lead to a value can hide it,
/// or bring back an older one, and only [`Database::check`] is sure to find that.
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
pub struct Database(Arc<Shared>);

struct Shared {
    engine: Engine,
    budget: Budget,
    family: Arc<Family>,
    registry: Arc<Registry>,
    opening: history::Opening,
    /// Held through a commit. Says whether there has been one since the file was opened.
    commit_turn: Mutex<bool>,
    _cache: Reservation,
}

impl Database {
    /// Opens the file for reading and writing, and creates it if it is missing.
    ///
    /// An eighth of the budget goes to the page cache while it is open. A new file is made as `.overspill-partial-*`
    /// in the same folder and renamed at once, so a crash leaves at `path` a database or nothing.
    pub fn open(path: impl AsRef<Path>, budget: &Budget) -> Result<Self> {
        Self::builder().open(path, budget)
    }

    /// For other ways to open a file.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder::default()
    }

    /// Starts a transaction on what is committed now. It waits for nothing, and any number can run at once.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(&self.0)
    }

    /// Whether the commit that failed with this token is in the database.
    ///
    /// Ask a handle that was opened after the one that failed, with all its transactions, was dropped.
    pub fn was_committed(&self, token: CommitToken) -> Result<bool> {
        let engine = &self.0.engine;
        engine.guard(|| token.settle(&engine.begin_read()?))
    }

    /// The path that the database was opened with.
    pub fn path(&self) -> &Path {
        &self.0.engine.path
    }

    /// The budget that its transactions use.
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// What opening a [`Database`] may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenMode {
    /// Read and write, and create the file if it is missing.
    #[default]
    Create,
    /// Read and write a file that exists.
    Existing,
    /// As [`OpenMode::Existing`], but first reads the whole file, and refuses it if any page is damaged.
    ///
    /// Use it to write to a file that may be damaged. It covers redb's record of free pages, which [`Database::check`]
    /// cannot, and a write that meets damage there can abort the process.
    Verified,
    /// Only read, beside a writer if there is one. Each transaction sees what that writer has committed by then.
    ///
    /// If the last writer crashed, the file is first opened for writing, to repair it.
    ReadOnly,
}

/// The options for opening a [`Database`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DatabaseBuilder {
    mode: OpenMode,
    cache_bytes: Option<u64>,
}

impl DatabaseBuilder {
    /// Whether the file may be created or written.
    pub fn mode(self, mode: OpenMode) -> Self {
        Self { mode, ..self }
    }

    /// The size of the page cache in bytes, which is charged to the budget. By default an eighth of the budget.
    pub fn cache(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Opens the file. One with an unknown format or version is refused.
    pub fn open(&self, path: impl AsRef<Path>, budget: &Budget) -> Result<Database> {
        let access = match self.mode {
            OpenMode::Create => Access::WriteOrCreate,
            OpenMode::Existing => Access::Write,
            OpenMode::ReadOnly => Access::Read,
            OpenMode::Verified => {
                return self.open_engine(budget, |cache| open_verified_for_writing(path.as_ref(), cache));
            }
        };
        self.open_engine(budget, |cache_bytes| Engine::open(path.as_ref(), access, cache_bytes))
    }

    fn open_engine(&self, budget: &Budget, open: impl FnOnce(usize) -> Result<Engine>) -> Result<Database> {
        let cache_bytes =
            usize::try_from(self.cache_bytes.unwrap_or(budget.memory_limit_bytes() / 8)).unwrap_or(usize::MAX);
        let cache = budget.reserve(cache_bytes, &CancelToken::new())?;
        let engine = open(cache_bytes)?;
        let counters = engine.guard(|| {
            let read = engine.begin_read()?;
            format::check_version(&engine, &read)?;
            history::Counters::read(&read)
        })?;
        Ok(Database(Arc::new(Shared {
            engine,
            budget: budget.clone(),
            family: Family::new(counters.next_id),
            registry: Registry::new(counters.next_collection),
            opening: history::new_opening()?,
            commit_turn: Mutex::new(false),
            _cache: cache,
        })))
    }
}
