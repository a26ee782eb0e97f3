//! Checking, copying and shrinking a database.
//!
//! Each begins by opening the file a second time. That handle has an empty cache, so it reads what is on disk, and
//! redb verifies every page for it. Rewriting a damaged page would give it a good checksum, and hide the damage.

mod check;

use std::ops::Bound;
use std::path::Path;

use redb::backends::FileBackend;
use redb::{ReadableTable, TableHandle};

pub use self::check::CheckReport;
use super::handle::Database;
use crate::budget::CancelToken;
use crate::database::redb::engine::{self, Engine, File, table_named};
use crate::database::redb::format::{Stored, TableId};
use crate::error::Result;
use crate::io::{Access, NewFile, open_database_file};
use crate::records::Space;

/// Tables are read and written in order, so a cache needs to hold little more than one path down a tree.
const CACHE_BYTES: usize = 256 << 10;

impl TableId {
    /// The reverse of [`TableId::name`].
    pub(super) fn parse(name: &str) -> Option<Self> {
        let space = Space(u64::from_str_radix(name.get(1..)?, 16).ok()?);
        [Self::Records(space), Self::Chunks(space)].into_iter().find(|id| id.name() == name)
    }
}

/// Upkeep. Each call reads the whole file, which must still be at the path that it was opened with.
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
        let (new_file, file) = NewFile::create(path.as_ref(), Some(&self.0.engine.absolute_path))?;
        let source = self.open_verified()?;
        let _cache = self.budget().reserve(CACHE_BYTES, cancel)?;
        let create = || Ok(File::Writable(engine::builder(CACHE_BYTES).create_with_backend(FileBackend::new(file))?));
        copy(&source.0.engine, &Engine::new(path.as_ref(), create)?, cancel)?;
        new_file.finish()
    }

    /// Packs the file's pages and gives the free space back to the file system. A crash meanwhile loses nothing.
    ///
    /// It is [`Busy`](crate::ErrorKind::Busy) if any process has a transaction, snapshot or scan open, and new ones
    /// wait until it is done.
    pub fn compact(&self) -> Result<()> {
        let engine = &self.0.engine;
        if !engine.is_writable {
            return Err(engine.read_only());
        }
        drop(self.open_verified()?);
        engine.guard(|| engine.compact())
    }

    fn open_verified(&self) -> Result<Self> {
        self.0.engine.check_is_sound()?;
        let open = |cache_bytes| Engine::open_verified(&self.0.engine.absolute_path, cache_bytes);
        Self::builder().cache(CACHE_BYTES as u64).open_engine(self.budget(), open)
    }
}

/// Only a writer's open can verify redb's own tables, since no snapshot keeps their pages from being reused.
pub(super) fn open_verified_for_writing(path: &Path, cache_bytes: usize) -> Result<Engine> {
    let backend = FileBackend::new(open_database_file(path, Access::Write)?);
    let open = || engine::builder(cache_bytes).set_check_integrity_on_open(true).create_with_backend(backend);
    Engine::new(path, || Ok(File::Writable(open()?)))
}

/// Copies every table and closes `target`. Each side's calls have their own guard, so that errors name the right file.
fn copy(source: &Engine, target: &Engine, cancel: &CancelToken) -> Result<()> {
    let (read, write) = (source.guard(|| source.begin_read())?, target.guard(|| target.begin_write())?);
    for table in source.guard(|| Ok(read.list_tables()?))? {
        let (name, id) = (table_named(table.name()), TableId::parse(table.name()));
        let from = source.guard(|| Ok(read.open_table(name)?))?;
        let mut records = source.guard(|| Ok(from.range(..)?))?;
        target.guard(|| {
            let mut to = write.open_table(name)?;
            let mut cursor = to.lower_bound_mut(Bound::<&[u8]>::Unbounded)?;
            while let Some((key, bytes)) = source.guard(|| Ok(records.next().transpose()?))? {
                cancel.check()?;
                if let Some(TableId::Records(space) | TableId::Chunks(space)) = id {
                    Stored::decode(space, key.value(), bytes.value())?;
                }
                cursor.insert_before(key.value(), bytes.value())?;
            }
            Ok(cursor.close()?)
        })?;
    }
    cancel.check()?;
    target.guard(|| {
        write.commit()?;
        target.close()
    })
}
