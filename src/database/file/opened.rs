//! An open file with its name: reads, writes and syncs whose errors say which file, and the rule for a failed sync.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::disk::{Barrier, Disk, Wait};
use super::locks::Locks;
use crate::error::{Error, ErrorKind, Result};
use crate::io::FileIdentity;

/// A sync waits for all that was written before it, so large writes never get further ahead of the disk than this.
const MOST_UNWRITTEN_BYTES: u64 = 8 << 20;
static ZEROS: [u8; 64 << 10] = [0; _];

/// Puts something between the database and its file.
pub(crate) type Through<'a> = &'a dyn Fn(Arc<File>) -> Box<dyn Disk>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    Named,
    /// It gets its name once it is whole.
    Draft,
    /// It goes with its last handle, so it is never synced and needs no header, catalog or log.
    Nameless,
}

pub(crate) struct OpenFile {
    pub path: PathBuf,
    /// Still right after the process changes its folder.
    pub absolute_path: PathBuf,
    pub naming: Naming,
    pub identity: Option<FileIdentity>,
    pub handle: Arc<File>,
    pub locks: Arc<Locks>,
    disk: Box<dyn Disk>,
    /// The system reports a failed write-back to only one of the calls that wait for it, so they take turns.
    sync_turn: Mutex<()>,
    unwritten: Mutex<VecDeque<Range<u64>>>,
    is_broken: AtomicBool,
}

impl OpenFile {
    pub(crate) fn new(file: File, path: &Path, naming: Naming, through: Through<'_>) -> Result<Self> {
        let (identity, handle) = (FileIdentity::of(&file, path)?, Arc::new(file));
        Ok(Self {
            path: path.to_owned(),
            absolute_path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            naming,
            identity,
            locks: Locks::new(handle.clone()),
            disk: through(handle.clone()),
            handle,
            sync_turn: Mutex::default(),
            unwritten: Mutex::default(),
            is_broken: AtomicBool::new(false),
        })
    }

    pub(crate) fn len(&self) -> Result<u64> {
        self.handle.metadata().map(|metadata| metadata.len()).map_err(|error| self.failed("look at", error))
    }

    #[inline]
    pub(crate) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.disk.read(offset, out).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged(offset, "it is cut short"),
            _ => self.failed("read", error),
        })
    }

    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.disk.write(offset, bytes).map_err(|error| self.failed("write", error))
    }

    /// As [`OpenFile::write`], for a long stream that should reach the disk while more is written.
    pub(crate) fn write_ahead(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write(offset, bytes)?;
        if self.naming == Naming::Nameless || bytes.len() < ZEROS.len() {
            return Ok(());
        }
        let range = offset..offset + bytes.len() as u64;
        self.disk.write_back(&range, Wait::No).map_err(|error| self.failed("write", error))?;
        self.unwritten.lock().push_back(range);
        let overdue = || {
            let mut unwritten = self.unwritten.lock();
            let bytes: u64 = unwritten.iter().map(|range| range.end - range.start).sum();
            unwritten.pop_front_if(|_| bytes > MOST_UNWRITTEN_BYTES)
        };
        std::iter::from_fn(overdue)
            .try_for_each(|range| self.await_disk(|disk| disk.write_back(&range, Wait::UntilWritten)))
    }

    /// Makes the file system set the room aside, so that a later write there neither fails nor changes metadata.
    pub(crate) fn fill_with_zeros(&self, extent: &Range<u64>) -> Result<()> {
        let zeros_at = |offset: u64| &ZEROS[..(extent.end - offset).min(ZEROS.len() as u64) as usize];
        extent.clone().step_by(ZEROS.len()).try_for_each(|offset| self.write(offset, zeros_at(offset)))
    }

    pub(crate) fn sync(&self, barrier: Barrier) -> Result<()> {
        self.unwritten.lock().clear();
        self.await_disk(|disk| disk.sync(barrier))
    }

    /// After a failure the system may have dropped any unsynced write, and yet report success the next time.
    fn await_disk(&self, call: impl FnOnce(&dyn Disk) -> io::Result<()>) -> Result<()> {
        let _turn = self.sync_turn.lock();
        self.check_is_sound()?;
        call(&*self.disk).inspect_err(|_| self.mark_broken()).map_err(|error| self.failed("sync", error))
    }

    pub(crate) fn set_len(&self, len: u64) -> Result<()> {
        self.disk.set_len(len).map_err(|error| self.failed("shorten", error))
    }

    /// Ends this handle's commits. Its reads go on.
    pub(crate) fn mark_broken(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub(crate) fn check_is_sound(&self) -> Result<()> {
        if self.is_broken.load(Relaxed) {
            Err(self.refusal(ErrorKind::NeedsReopen, "must be opened again after an earlier error"))
        } else {
            Ok(())
        }
    }

    /// What is committed to a file that has lost its name would be lost to whoever opens the path next.
    pub(crate) fn check_is_in_place(&self) -> Result<()> {
        let is_in_place = self.naming != Naming::Named
            || self.identity.is_none()
            || FileIdentity::at(&self.absolute_path)? == self.identity;
        if is_in_place { Ok(()) } else { Err(self.displaced()) }
    }

    #[cold]
    pub(crate) fn displaced(&self) -> Error {
        self.refusal(ErrorKind::NeedsReopen, "was deleted, moved or replaced while it was open")
    }

    /// `predicate` continues a sentence that begins with the path.
    #[cold]
    pub(crate) fn refusal(&self, kind: ErrorKind, predicate: impl std::fmt::Display) -> Error {
        Error::new(kind, format!("{} {predicate}", self.path.display()))
    }

    #[cold]
    pub(crate) fn failed(&self, verb: &str, error: io::Error) -> Error {
        Error::io(format_args!("{verb} {}", self.path.display()), error)
    }

    #[cold]
    pub(crate) fn damaged(&self, offset: u64, what: impl std::fmt::Display) -> Error {
        Error::corrupt(format_args!("{}, at byte {offset}: {what}", self.path.display()))
    }

    /// Says where an error about damage was met. Any other stays as it is.
    #[cold]
    pub(crate) fn locate(&self, offset: u64, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Corrupt => self.damaged(offset, error.to_string().trim_start_matches("damaged data: ")),
            _ => error,
        }
    }

    /// Whoever gave the file its name may have been killed before that was durable.
    pub(crate) fn secure_name(&self) -> Result<()> {
        match self.absolute_path.canonicalize().and_then(|path| crate::io::sync_folder_of(&path)) {
            // Nobody with these rights can have made the name, since that takes the same sync.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(()),
            synced => synced.map_err(|error| self.failed("sync the folder of", error)),
        }
    }
}
