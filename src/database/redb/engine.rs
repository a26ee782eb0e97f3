//! The open redb file, and its errors in our words.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::RwLock;
use redb::backends::FileBackend;
use redb::{ConcurrencyMode, DatabaseError, ReadableDatabase, StorageBackend};

use super::failure::{Failure, Fallible, call, catch, refused};
use super::opening_turn::OpeningTurn;
use super::reading::Reading;
use super::write_behind::{CommitPages, WriteBehind};
use super::writing::Writing;
use crate::budget::CancelToken;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Access, FileIdentity, NewFile, open_database_file};

/// How long a reader waits for a repair by a process that takes no [`OpeningTurn`].
const REPAIR_PATIENCE: Duration = Duration::from_secs(10);

/// Whether opening first verifies the checksum of every page of the last commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verification {
    Skipped,
    /// Only a writer can verify redb's own tables too, since no snapshot keeps their pages from being reused.
    EveryPage,
}

enum File {
    Writable(redb::Database, WriteBehind),
    ReadOnly(redb::ReadOnlyDatabase),
    Closed,
}

pub(crate) struct Engine {
    pub path: PathBuf,
    /// Still right after the process changes its folder.
    pub absolute_path: PathBuf,
    /// `None` for a file that has no name.
    identity: Option<FileIdentity>,
    /// Locked for writing only by what needs the file to itself.
    file: RwLock<File>,
    pub is_writable: bool,
    pub is_new: bool,
    /// After a panic in redb or an unsettled commit, its state in memory cannot be trusted with another write.
    is_broken: AtomicBool,
}

pub(crate) fn builder(cache_bytes: usize, verification: Verification) -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(cache_bytes).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder.set_check_integrity_on_open(verification == Verification::EveryPage);
    builder
}

fn open_writable(builder: &redb::Builder, backend: impl StorageBackend) -> Fallible<File> {
    let backend = WriteBehind::new(backend);
    call(|| builder.create_with_backend(backend.clone())).map(|file| File::Writable(file, backend))
}

/// If the last writer crashed, only a writer can repair the file. One that is at it already is waited for.
fn open_read_only(
    path: &Path,
    cache_bytes: usize,
    verification: Verification,
) -> Fallible<(File, Option<FileIdentity>)> {
    let (mut turn, mut has_repaired) = (None::<(OpeningTurn, Instant)>, false);
    loop {
        let file = open_database_file(path, Access::Read)?;
        let identity = FileIdentity::of(&file, path)?;
        let may_repair = !has_repaired && turn.as_ref().is_none_or(|(_, since)| since.elapsed() < REPAIR_PATIENCE);
        match catch(|| builder(cache_bytes, verification).open_read_only_with_backend(FileBackend::new(file)))? {
            Err(DatabaseError::RepairAborted) if may_repair => {}
            opened => return Ok((File::ReadOnly(opened.map_err(refused)?), identity)),
        }
        if turn.is_none() {
            // Whoever had the turn may have done the repair.
            turn = Some((OpeningTurn::take(path), Instant::now()));
            continue;
        }
        let file = open_database_file(path, Access::Write).map_err(|error| {
            Error::new(error.kind(), format!("the last writer crashed, and a repair {error}")).with_source(error)
        })?;
        match catch(|| builder(cache_bytes, Verification::Skipped).create_with_backend(FileBackend::new(file)))? {
            Ok(repaired) => has_repaired = call(|| repaired.close()).map(|()| true)?,
            Err(DatabaseError::DatabaseAlreadyOpen) => std::thread::sleep(CancelToken::POLL),
            Err(error) => return Err(refused(error)),
        }
    }
}

/// Opening.
impl Engine {
    pub(crate) fn open(path: &Path, access: Access, cache_bytes: usize, verification: Verification) -> Result<Self> {
        Self::open_through(path, access, cache_bytes, verification, FileBackend::new)
    }

    /// `backend` stands between redb and a writable file, which is where tests inject faults.
    pub(crate) fn open_through<B: StorageBackend>(
        path: &Path,
        access: Access,
        cache_bytes: usize,
        verification: Verification,
        backend: impl Fn(fs::File) -> B,
    ) -> Result<Self> {
        let writable = |file| {
            let identity = FileIdentity::of(&file, path)?;
            Self::new(path, || Ok((open_writable(&builder(cache_bytes, verification), backend(file))?, identity)))
        };
        match access {
            Access::Read => return Self::new(path, || open_read_only(path, cache_bytes, verification)),
            // redb refuses for ever a file whose first header it did not finish, so that file must have no name yet.
            Access::WriteOrCreate => {
                let created = NewFile::create(path, None).and_then(|(new_file, file)| {
                    let mut engine = writable(file)?;
                    engine.is_new = true;
                    new_file.finish().map(|()| engine)
                });
                if !created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                    return created;
                }
            }
            Access::Write => {}
        }
        let file = open_database_file(path, access)?;
        let _turn = OpeningTurn::take(path);
        writable(file)
    }

    /// A new database in an empty file, which is not at `path` yet.
    pub(crate) fn unnamed(path: &Path, file: fs::File, cache_bytes: usize) -> Result<Self> {
        Self::new(path, || {
            Ok((open_writable(&builder(cache_bytes, Verification::Skipped), FileBackend::new(file))?, None))
        })
    }

    /// As [`Engine::unnamed`], for a file that is never synced, and that nobody else can open.
    #[cfg(feature = "cluster")]
    pub(crate) fn scratch(path: &Path, file: fs::File, cache_bytes: usize) -> Result<Self> {
        let mut builder = builder(cache_bytes, Verification::Skipped);
        builder.set_concurrency_mode(ConcurrencyMode::ExclusiveWriter);
        Self::new(path, || Ok((open_writable(&builder, super::unsynced::Unsynced(FileBackend::new(file)))?, None)))
    }

    /// Opens the same file a second time, for reading, and verifies its pages.
    pub(crate) fn open_again(&self, cache_bytes: usize) -> Result<Self> {
        self.check_is_sound()?;
        self.check_is_in_place()?;
        let again = Self::open(&self.absolute_path, Access::Read, cache_bytes, Verification::EveryPage)?;
        if again.identity == self.identity { Ok(again) } else { Err(self.displaced()) }
    }

    fn new(path: &Path, open: impl FnOnce() -> Fallible<(File, Option<FileIdentity>)>) -> Result<Self> {
        let (file, is_broken) = (RwLock::new(File::Closed), AtomicBool::new(false));
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut engine = Self {
            path: path.to_owned(),
            absolute_path,
            identity: None,
            file,
            is_writable: false,
            is_new: false,
            is_broken,
        };
        let (file, identity) = engine.guard(open)?;
        (engine.is_writable, engine.identity) = (matches!(file, File::Writable(..)), identity);
        *engine.file.get_mut() = file;
        Ok(engine)
    }
}

/// Using the file.
impl Engine {
    pub(crate) fn begin_read(&self) -> Fallible<Reading> {
        self.check_is_sound()?;
        match &*self.file.read() {
            File::Writable(file, _) => call(|| file.begin_read()).map(Reading::new),
            File::ReadOnly(file) => call(|| file.begin_read()).map(Reading::new),
            File::Closed => Err(self.needs_reopen().into()),
        }
    }

    pub(crate) fn begin_write(&self) -> Fallible<Writing> {
        self.check_is_sound()?;
        match &*self.file.read() {
            File::Writable(file, _) => call(|| file.begin_write()).map(Writing::new),
            File::ReadOnly(_) | File::Closed => Err(self.read_only().into()),
        }
    }

    pub(crate) fn abort(&self, writing: Writing) {
        if self.is_broken.load(Relaxed) { writing.leak_pages() } else { drop(writing) }
    }

    /// What other threads write the pages of a large commit through. It is taken before the commit begins, since a
    /// compaction that waits for the commit holds the file's lock.
    pub(crate) fn backend(&self) -> Option<WriteBehind> {
        if let File::Writable(_, backend) = &*self.file.read() { Some(backend.clone()) } else { None }
    }

    /// Runs `work` on a write transaction, while other threads write its pages.
    pub(crate) fn write_behind<T>(
        &self,
        backend: &WriteBehind,
        pages: &mut CommitPages,
        work: impl FnOnce() -> Fallible<T>,
    ) -> Fallible<T> {
        backend.during(pages, work).unwrap_or_else(|error| {
            self.mark_broken();
            Err(refused(redb::Error::Io(error)))
        })
    }

    pub(crate) fn compact(&self) -> Fallible<()> {
        self.check_is_sound()?;
        match &mut *self.file.write() {
            File::Writable(file, _) => call(|| file.compact(redb::CompactionMode::Maximum)).map(drop),
            File::ReadOnly(_) | File::Closed => Err(self.read_only().into()),
        }
    }

    /// Closes the file and, unlike dropping, says if that failed.
    pub(crate) fn close(&self) -> Fallible<()> {
        match std::mem::replace(&mut *self.file.write(), File::Closed) {
            File::Writable(file, _) => call(|| file.close()),
            File::ReadOnly(_) | File::Closed => Ok(()),
        }
    }

    pub(crate) fn mark_broken(&self) {
        self.is_broken.store(true, Relaxed);
    }

    fn check_is_sound(&self) -> Result<()> {
        if self.is_broken.load(Relaxed) { Err(self.needs_reopen()) } else { Ok(()) }
    }

    /// What is committed to a file that has lost its name would be lost to whoever opens the path next.
    pub(crate) fn check_is_in_place(&self) -> Result<()> {
        let is_in_place = self.identity.is_none() || FileIdentity::at(&self.absolute_path)? == self.identity;
        if is_in_place { Ok(()) } else { Err(self.displaced()) }
    }
}

/// Errors.
impl Engine {
    /// Runs work that calls into redb, and puts its failure in words.
    #[inline]
    pub(crate) fn guard<T>(&self, work: impl FnOnce() -> Fallible<T>) -> Result<T> {
        work().map_err(|failure| match failure {
            Failure::Ours(error) => error,
            Failure::Redb(error) => self.translate(*error),
            Failure::Panicked(message) => {
                self.mark_broken();
                Error::corrupt(format_args!("{} has a page that redb cannot read ({message})", self.path.display()))
            }
        })
    }

    #[cold]
    pub(crate) fn read_only(&self) -> Error {
        Error::new(ErrorKind::ReadOnly, format!("{} is open for reading only", self.path.display()))
    }

    fn needs_reopen(&self) -> Error {
        let path = self.path.display();
        Error::new(ErrorKind::NeedsReopen, format!("{path} must be opened again after an earlier error"))
    }

    fn displaced(&self) -> Error {
        let path = self.path.display();
        Error::new(ErrorKind::NeedsReopen, format!("{path} was deleted, moved or replaced while it was open"))
    }

    #[cold]
    fn translate(&self, error: redb::Error) -> Error {
        use redb::Error as Redb;
        let path = self.path.display();
        let (kind, message) = match error {
            Redb::Io(error) => match error.kind() {
                io::ErrorKind::InvalidData => {
                    (ErrorKind::UnsupportedFormat, format!("{path} is not an Overspill database"))
                }
                io::ErrorKind::UnexpectedEof => {
                    return Error::corrupt(format_args!("{path} is cut short")).with_source(error);
                }
                _ => return Error::io(format_args!("use {path}"), error),
            },
            Redb::PreviousIo | Redb::DatabaseClosed | Redb::LockPoisoned(_) => return self.needs_reopen(),
            Redb::DatabaseAlreadyOpen | Redb::LockProtocolMismatch => {
                (ErrorKind::Busy, format!("{path} is already open for writing, in this process or another"))
            }
            Redb::RepairAborted => (ErrorKind::Busy, format!("{path} is being repaired by another process")),
            Redb::TransactionInProgress => {
                (ErrorKind::Busy, format!("{path} has open transactions, snapshots or scans"))
            }
            Redb::UpgradeRequired(_) => {
                (ErrorKind::UnsupportedFormat, format!("{path} is not an Overspill database: {error}"))
            }
            Redb::Backend(_) | Redb::Unsupported | Redb::TransactionPoisoned => {
                (ErrorKind::Io, format!("could not use {path}: {error}"))
            }
            _ => return Error::corrupt(format_args!("{path}: {error}")),
        };
        Error::new(kind, message)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Closing writes to the file, and so can meet damage too. What was committed does not depend on it.
        let file = std::mem::replace(self.file.get_mut(), File::Closed);
        let _ = catch(|| drop(file));
    }
}
