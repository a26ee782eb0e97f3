//! Checking, copying and shrinking a database.
//!
//! Each begins by opening the file a second time. That handle has an empty cache, so it reads what is on disk, and
//! redb verifies every page for it. Say a bit of a leaf has flipped on disk, while the first handle has it cached:
//!
//! ```text
//! a get through the first handle       is right, and shows nothing
//! a copy through the first handle      would rewrite a leaf that it had to read, under a good checksum
//! the second handle                    refuses the file, so neither a check, a backup nor a compaction goes on
//! ```

mod backup;
mod check;

use std::path::Path;

pub use self::check::CheckReport;
use super::handle::Database;
use super::redb::engine::Engine;
use crate::budget::CancelToken;
use crate::error::Result;
use crate::io::NewFile;

/// Tables are read and written in order, so a cache needs to hold little more than one path down a tree.
const CACHE_BYTES: usize = 256 << 10;

/// Upkeep. Each call reads the whole file, and is refused if that is no longer at its path.
impl Database {
    /// Verifies the last commit, and fails with [`Corrupt`](crate::ErrorKind::Corrupt) at the first thing wrong.
    ///
    /// It covers the checksum of every page and value, and compares indexes, counts, names and document IDs with the
    /// rows. An ordinary read verifies only the values that it returns, so only this can tell that a key is missing.
    /// It leaves out redb's record of free pages: see [`OpenMode::Verified`](crate::OpenMode::Verified).
    ///
    /// It reads the file twice and stops no writer. Like opening, it writes only if the last writer crashed. Beside the
    /// budget, it holds one value at a time.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let budget = overspill::Budget::default();
    /// let database = overspill::Database::open(dir.path().join("shop.db"), &budget)?;
    /// let mut transaction = database.begin()?;
    /// let stock = transaction.create_keyspace("stock")?;
    /// transaction.put(stock, "apples", "3")?;
    /// transaction.commit()?;
    ///
    /// database.backup(dir.path().join("copy.db"))?;
    /// let copy = overspill::Database::open(dir.path().join("copy.db"), &budget)?;
    /// assert_eq!(copy.check()?.records(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn check(&self) -> Result<CheckReport> {
        check::check(&self.open_verified()?)
    }

    /// Copies the last commit to a new, compact database at `path`, while transactions go on.
    ///
    /// It verifies checksums as it reads. The copy is durable on return, and gets its name only when it is whole: a
    /// path that is taken is [`AlreadyExists`](crate::ErrorKind::AlreadyExists), and an error leaves no file. A killed
    /// process leaves one named `.overspill-partial-*` beside `path`.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backup_with_cancel_token(path, &CancelToken::new())
    }

    /// As [`Database::backup`]. The token is heeded once the pages are verified, and until the final sync.
    pub fn backup_with_cancel_token(&self, path: impl AsRef<Path>, cancel: &CancelToken) -> Result<()> {
        let engine = &self.shared.engine;
        engine.check_is_in_place()?;
        let (new_file, file) = NewFile::create(path.as_ref(), Some(&engine.absolute_path))?;
        let source = self.open_verified()?;
        let _cache = self.budget().hold(CACHE_BYTES, cancel)?;
        backup::copy(&source.shared.engine, &Engine::unnamed(path.as_ref(), file, CACHE_BYTES)?, cancel)?;
        new_file.finish()
    }

    /// Packs the file's pages and gives the free space back to the file system. A crash meanwhile loses nothing.
    ///
    /// It is [`Busy`](crate::ErrorKind::Busy) if any process has a transaction, snapshot or scan open, and new ones
    /// wait until it is done.
    pub fn compact(&self) -> Result<()> {
        let engine = &self.shared.engine;
        if !engine.is_writable {
            return Err(engine.read_only());
        }
        drop(self.open_verified()?);
        self.committer.wait_for_cleanup();
        engine.guard(|| engine.compact())
    }

    fn open_verified(&self) -> Result<Self> {
        let open = |cache_bytes| self.shared.engine.open_again(cache_bytes);
        Self::builder().cache(CACHE_BYTES as u64).open_engine(self.budget(), open)
    }
}
