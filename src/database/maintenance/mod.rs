//! Checking, copying and shrinking a database.
//!
//! Each reads through a second handle on the file, whose cache is empty. So it meets what is on the disk, and not a
//! sound copy of a damaged block that the first handle has cached.

mod backup;
mod check;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use self::backup::BackupOptions;
pub use self::check::CheckReport;
pub(super) use self::check::{check, verify_frames};
use super::engine::Engine;
use super::engine::open::Setup;
use super::file::area::FileReads;
use super::file::opened::{Naming, OpenFile};
use super::handle::Database;
use super::shared::{Provenance, Shared};
use crate::budget::CancelToken;
use crate::error::{ErrorKind, Result};
use crate::io::{Access, open_database_file};

/// Most is read in order, so a cache needs to hold little more than a few index blocks.
const CACHE_BYTES: u64 = 128 << 10;

/// Maintenance. Each call reads the whole file, and is refused if that is no longer at its path. Each first makes
/// deferred commits durable.
impl Database {
    /// Verifies the last commit, and fails with [`Corrupt`](crate::ErrorKind::Corrupt) at the first thing wrong.
    ///
    /// It checks every block and filter, and compares indexes, counts, names and document IDs with the rows. An
    /// ordinary read checks only what it uses.
    ///
    /// It reads the file twice and stops no writer. Beside the budget, it holds one page of records at a time.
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
        check(&self.second_handle()?)
    }

    /// Copies the live records of the last commit to a new, compressed database at `path`, while transactions go on.
    ///
    /// The copy of an encrypted database is encrypted under the same key. It is durable on return, and gets its name
    /// only when it is whole: a path that is taken is [`AlreadyExists`](crate::ErrorKind::AlreadyExists), and an error
    /// leaves no file. A killed process leaves one named `.overspill-partial-*` beside `path`.
    ///
    /// A temporary database has no key of the caller's, so its copy is plain unless [`BackupOptions::key`] gives one.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        self.backup_with(path, BackupOptions::new())
    }

    /// As [`Database::backup`]. The token is heeded until the final sync.
    pub fn backup_with_cancel_token(&self, path: impl AsRef<Path>, cancel: &CancelToken) -> Result<()> {
        self.backup_with(path, BackupOptions::new().cancel_token(cancel.clone()))
    }

    /// As [`Database::backup`], under another key or none. This is how a database gains or loses its encryption.
    pub fn backup_with(&self, path: impl AsRef<Path>, options: BackupOptions) -> Result<()> {
        let (source, engine) = (self.second_handle()?, &self.shared.engine);
        let is_temporary = engine.is_nameless() && self.shared.is_writable;
        let own_key = engine.journal.lock().key.clone().filter(|_| !engine.is_nameless());
        let model = (!is_temporary).then_some(engine.file().absolute_path.as_path());
        backup::copy(&source.shared.engine, (own_key, model), path.as_ref(), options)
    }

    /// Compresses all records, and gives the free space back to the file system. A crash meanwhile loses nothing.
    ///
    /// It is [`Busy`](crate::ErrorKind::Busy) if any process has a transaction, snapshot or scan open, since those keep
    /// what they can see. New ones may begin meanwhile. It needs room on the disk for a small part of the file.
    pub fn compact(&self) -> Result<()> {
        let (engine, file) = (&self.shared.engine, self.shared.engine.file());
        self.check_is_writable().and_then(|()| file.check_is_sound())?;
        verify_frames(&self.second_handle()?.shared.engine)?;
        if engine.readers.load(Relaxed) > 0 || !engine.is_nameless() && file.locks.is_read(0..u64::MAX) {
            return Err(file.refusal(ErrorKind::Busy, "has open transactions, snapshots or scans"));
        }
        engine.compact()
    }

    /// A file with no name can be read only through the handle that it has.
    fn second_handle(&self) -> Result<Self> {
        let shared = self.shared.current()?;
        if shared.engine.is_nameless() {
            return Ok(Self { shared, committer: Arc::default() });
        }
        Self::on(open_again(&shared)?, Provenance::Opened)
    }
}

fn open_again(shared: &Shared) -> Result<Arc<Engine>> {
    let (engine, file) = (&shared.engine, shared.engine.file());
    engine.sync().and_then(|()| file.check_is_in_place())?;
    let again = open_database_file(&file.absolute_path, Access::Read)?;
    let again = OpenFile::new(again, &file.path, Naming::Named, &|file| Box::new(file))?;
    if again.identity != file.identity {
        return Err(file.displaced());
    }
    let setup = Setup { budget: shared.budget(), cache_bytes: CACHE_BYTES, reads: FileReads::Plain, key: None };
    let header = engine.journal.lock().header;
    Engine::follow(again, (header, engine.storage.key.clone()), setup)
}
