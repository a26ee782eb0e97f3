//! The open redb file, and the edge at which its errors and panics become ours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::RwLock;
use redb::backends::FileBackend;
use redb::{ConcurrencyMode, DatabaseError, ReadableDatabase, StorageBackend};

use super::write_behind::{CommitPages, WriteBehind};
use crate::budget::CancelToken;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Access, NewFile, open_database_file};

/// How long a reader waits for another process to repair the file.
const REPAIR_PATIENCE: Duration = Duration::from_secs(10);

/// Every redb table maps plain bytes to plain bytes, since redb's other encodings have changed before.
pub(crate) type Bytes = &'static [u8];

pub(crate) fn table_named(name: &str) -> redb::TableDefinition<'_, Bytes, Bytes> {
    redb::TableDefinition::new(name)
}

/// An error from redb or from us, until [`Engine::guard`] makes it ours.
pub(crate) enum Failure {
    Redb(Box<redb::Error>),
    Ours(Error),
}

pub(crate) type Fallible<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

macro_rules! failure_from {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for Failure {
            fn from(error: redb::$error) -> Self {
                Self::Redb(Box::new(error.into()))
            }
        }
    )*};
}
failure_from!(CommitError, CompactionError, CursorError, DatabaseError, StorageError, TableError, TransactionError);

pub(crate) enum File {
    Writable(redb::Database),
    ReadOnly(redb::ReadOnlyDatabase),
    Closed,
}

pub(crate) struct Engine {
    pub path: PathBuf,
    /// Still right after the process changes its folder.
    pub absolute_path: PathBuf,
    /// Locked for writing only by what needs the file to itself.
    file: RwLock<File>,
    backend: Option<WriteBehind>,
    pub is_writable: bool,
    /// After a panic or an unsettled commit, redb's state in memory cannot be trusted with another write.
    is_broken: AtomicBool,
}

pub(crate) fn builder(cache_bytes: usize) -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(cache_bytes).set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

/// If the last writer crashed, only a writer can repair the file. One that is at it already is waited for.
fn open_read_only(path: &Path, reader: &redb::Builder, cache_bytes: usize) -> Fallible<File> {
    let backend = |access| open_database_file(path, access).map(FileBackend::new);
    let (started, mut has_repaired) = (Instant::now(), false);
    loop {
        match reader.open_read_only_with_backend(backend(Access::Read)?) {
            Err(DatabaseError::RepairAborted) if !has_repaired && started.elapsed() < REPAIR_PATIENCE => {}
            opened => return Ok(File::ReadOnly(opened?)),
        }
        let cannot_repair = |error: Error| {
            Error::new(error.kind(), format!("the last writer crashed, and a repair {error}")).with_source(error)
        };
        match builder(cache_bytes).create_with_backend(backend(Access::Write).map_err(cannot_repair)?) {
            Ok(repaired) => has_repaired = repaired.close().map(|()| true)?,
            Err(DatabaseError::DatabaseAlreadyOpen) => std::thread::sleep(CancelToken::POLL),
            Err(error) => return Err(error.into()),
        }
    }
}

impl Engine {
    pub(crate) fn open(path: &Path, access: Access, cache_bytes: usize) -> Result<Self> {
        Self::open_through(path, access, cache_bytes, FileBackend::new)
    }

    /// `backend` stands between redb and a writable file, which is where tests inject faults.
    pub(crate) fn open_through<B: StorageBackend>(
        path: &Path,
        access: Access,
        cache_bytes: usize,
        backend: impl Fn(fs::File) -> B,
    ) -> Result<Self> {
        let writable = |file| {
            let backend = WriteBehind::new(backend(file));
            let mut engine =
                Self::new(path, || Ok(File::Writable(builder(cache_bytes).create_with_backend(backend.clone())?)))?;
            engine.backend = Some(backend);
            Ok(engine)
        };
        match access {
            Access::Read => return Self::new(path, || open_read_only(path, &builder(cache_bytes), cache_bytes)),
            // redb refuses for ever a file whose first header it did not finish, so that file must have no name yet.
            Access::WriteOrCreate => {
                let created = NewFile::create(path, None).and_then(|(new_file, file)| {
                    let engine = writable(file)?;
                    new_file.finish().map(|()| engine)
                });
                if !created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                    return created;
                }
            }
            Access::Write => {}
        }
        writable(open_database_file(path, access)?)
    }

    /// Opens the file for reading, once redb has verified the checksum of every page of the last commit.
    pub(crate) fn open_verified(path: &Path, cache_bytes: usize) -> Result<Self> {
        Self::new(path, || open_read_only(path, builder(cache_bytes).set_check_integrity_on_open(true), cache_bytes))
    }

    pub(crate) fn new(path: &Path, open: impl FnOnce() -> Fallible<File>) -> Result<Self> {
        let (file, is_broken) = (RwLock::new(File::Closed), AtomicBool::new(false));
        let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let mut engine =
            Self { path: path.to_owned(), absolute_path, file, backend: None, is_writable: false, is_broken };
        let file = engine.guard(open)?;
        engine.is_writable = matches!(file, File::Writable(_));
        *engine.file.get_mut() = file;
        Ok(engine)
    }

    pub(crate) fn begin_read(&self) -> Fallible<redb::ReadTransaction> {
        self.check_is_sound()?;
        Ok(match &*self.file.read() {
            File::Writable(file) => file.begin_read()?,
            File::ReadOnly(file) => file.begin_read()?,
            File::Closed => return Err(self.needs_reopen().into()),
        })
    }

    pub(crate) fn begin_write(&self) -> Fallible<redb::WriteTransaction> {
        self.check_is_sound()?;
        match &*self.file.read() {
            File::Writable(file) => Ok(file.begin_write()?),
            File::ReadOnly(_) | File::Closed => Err(self.read_only().into()),
        }
    }

    /// Runs `work` on a write transaction, while other threads write its pages.
    pub(crate) fn write_behind(&self, pages: &mut CommitPages, work: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
        let Some(backend) = &self.backend else { return work() };
        backend.during(pages, work).unwrap_or_else(|error| {
            self.mark_broken();
            Err(self.translate(redb::Error::Io(error)).into())
        })
    }

    pub(crate) fn compact(&self) -> Fallible<()> {
        self.check_is_sound()?;
        match &mut *self.file.write() {
            File::Writable(file) => Ok(file.compact(redb::CompactionMode::Maximum).map(drop)?),
            File::ReadOnly(_) | File::Closed => Err(self.read_only().into()),
        }
    }

    /// Closes the file and, unlike dropping, says if that failed.
    pub(crate) fn close(&self) -> Fallible<()> {
        if let File::Writable(file) = std::mem::replace(&mut *self.file.write(), File::Closed) {
            file.close()?;
        }
        Ok(())
    }

    pub(crate) fn mark_broken(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub(crate) fn check_is_sound(&self) -> Result<()> {
        if self.is_broken.load(Relaxed) { Err(self.needs_reopen()) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn read_only(&self) -> Error {
        Error::new(ErrorKind::ReadOnly, format!("{} is open for reading only", self.path.display()))
    }

    fn needs_reopen(&self) -> Error {
        Error::new(
            ErrorKind::NeedsReopen,
            format!("{} must be opened again after an earlier error", self.path.display()),
        )
    }

    /// Runs calls into redb, which checks no checksum on an ordinary read and may panic on a damaged page.
    #[inline]
    pub(crate) fn guard<T>(&self, calls: impl FnOnce() -> Fallible<T>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(calls)) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(Failure::Ours(error))) => Err(error),
            Ok(Err(Failure::Redb(error))) => Err(self.translate(*error)),
            Err(_) => {
                self.mark_broken();
                Err(Error::corrupt(format_args!("{} has a page that redb cannot read", self.path.display())))
            }
        }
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
        let _ = catch_unwind(AssertUnwindSafe(|| drop(file)));
    }
}
