//! Opening a database.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::handle::Database;
use super::redb::engine::{Engine, Verification};
use super::redb::history;
use super::shared::Shared;
use crate::budget::Budget;
use crate::error::Result;
use crate::io::{Access, random_bytes};
use crate::records::Family;
use crate::registry::Registry;

/// The cache cannot shrink, and a host's pool may have far less to give than the budget's limit.
const MOST_POOLED_CACHE_BYTES: u64 = 2 << 20;

impl Database {
    /// Opens the file for reading and writing, and creates it if it is missing.
    ///
    /// Its [page cache](DatabaseBuilder::cache) is charged to the budget while it is open. A new file is made as
    /// `.overspill-partial-*` in the same folder and renamed at once, so a crash leaves at `path` a database or nothing.
    pub fn open(path: impl AsRef<Path>, budget: &Budget) -> Result<Self> {
        Self::builder().open(path, budget)
    }

    /// For other ways to open a file.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder::default()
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
    /// If the last writer crashed, the file is first opened for writing, to repair it. A writer that starts
    /// meanwhile waits for that.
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

    /// The size of the page cache in bytes, which is charged to the budget. By default an eighth of the budget, and
    /// at most 2 MiB if that draws on a [host's pool](crate::MemoryPool).
    pub fn cache(self, bytes: u64) -> Self {
        Self { cache_bytes: Some(bytes), ..self }
    }

    /// Opens the file. One with an unknown format or version is refused.
    pub fn open(&self, path: impl AsRef<Path>, budget: &Budget) -> Result<Database> {
        let (access, verification) = match self.mode {
            OpenMode::Create => (Access::WriteOrCreate, Verification::Skipped),
            OpenMode::Existing => (Access::Write, Verification::Skipped),
            OpenMode::Verified => (Access::Write, Verification::EveryPage),
            OpenMode::ReadOnly => (Access::Read, Verification::Skipped),
        };
        self.open_engine(budget, |cache_bytes| Engine::open(path.as_ref(), access, cache_bytes, verification))
    }

    pub(super) fn open_engine(&self, budget: &Budget, open: impl FnOnce(usize) -> Result<Engine>) -> Result<Database> {
        let most_bytes = if budget.has_host() { MOST_POOLED_CACHE_BYTES } else { u64::MAX };
        let cache = budget.reserve(self.cache_bytes.unwrap_or(most_bytes.min(budget.memory_limit_bytes() / 8)))?;
        let engine = open(cache.bytes() as usize)?;
        let counters = engine.guard(|| {
            let reading = engine.begin_read()?;
            reading.check_version(&engine.path)?;
            history::Counters::read(&reading)
        })?;
        let shared = Shared {
            engine,
            budget: budget.clone(),
            family: Family::new(counters.next_id),
            registry: Registry::new(counters.next_collection, budget),
            opening: random_bytes()?,
            is_opening_stored: AtomicBool::new(false),
            cache,
        };
        Ok(Database { committer: Arc::default(), shared: Arc::new(shared) })
    }
}
