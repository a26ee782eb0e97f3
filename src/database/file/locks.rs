//! What the processes that have one file open tell each other, through locks on bytes far past its end.
//!
//! | Bytes | Held by | Mean |
//! |---|---|---|
//! | One | The writer | There is a writer |
//! | One for each commit number, from the first that is not synced | The writer | Readers must not show these yet |
//! | One for each edition | Readers, shared | Its runs must stay where they are |
//!
//! The locks belong to the open file, so two handles in one process count as two, and a kill releases them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// The first commit is number 1.
pub(crate) type CommitNumber = u64;
/// Counts the headers that a file has had, from 1.
pub(crate) type Edition = u64;

/// No commit number and no edition is as high.
pub(super) const MOST_NUMBER: u64 = 1 << 59;
const COMMITS: u64 = MOST_NUMBER;
const EDITIONS: u64 = 2 * MOST_NUMBER;
/// Like the others, it lies below those that version 1 uses.
const WRITER: u64 = 3 * MOST_NUMBER + 1;
const EVERYTHING: Range<u64> = 0..i64::MAX as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
    None,
}

pub(crate) struct Locks {
    file: Arc<File>,
    /// How many snapshots of this handle read each edition.
    pins: Mutex<BTreeMap<Edition, usize>>,
}

impl Locks {
    pub(crate) fn new(file: Arc<File>) -> Arc<Self> {
        Arc::new(Self { file, pins: Mutex::default() })
    }

    /// False if another handle is the writer.
    pub(crate) fn become_writer(&self) -> io::Result<bool> {
        system::set(&self.file, WRITER..WRITER + 1, Lock::Exclusive)
    }

    /// Against the locks of any release. False if another handle has one in the way.
    pub(crate) fn set_all(&self, lock: Lock) -> io::Result<bool> {
        system::set(&self.file, EVERYTHING, lock)
    }

    /// Comes before the writer's first commit.
    pub(crate) fn hide_commits_after(&self, synced: CommitNumber) -> io::Result<()> {
        system::set(&self.file, COMMITS + synced + 1..EDITIONS, Lock::Exclusive).map(drop)
    }

    pub(crate) fn show_commits_up_to(&self, synced: CommitNumber) -> io::Result<()> {
        system::set(&self.file, COMMITS..COMMITS + synced + 1, Lock::None).map(drop)
    }

    /// Of the commits that were in the file before this call, the last that a reader may show.
    pub(crate) fn last_shown_commit(&self) -> io::Result<CommitNumber> {
        let hidden = system::first_held_elsewhere(&self.file, COMMITS..EDITIONS)?;
        Ok(hidden.map_or(CommitNumber::MAX, |byte| byte.saturating_sub(COMMITS + 1)))
    }

    /// Whether another handle reads any of these editions. If that cannot be found out, one may.
    pub(crate) fn is_read(&self, editions: Range<Edition>) -> bool {
        let bytes = EDITIONS + editions.start.min(MOST_NUMBER)..EDITIONS + editions.end.min(MOST_NUMBER);
        !bytes.is_empty() && !matches!(system::first_held_elsewhere(&self.file, bytes), Ok(None))
    }

    /// It holds only if the header has that edition at some time after this.
    pub(crate) fn pin(self: &Arc<Self>, edition: Edition) -> io::Result<EditionPin> {
        let mut pins = self.pins.lock();
        if !pins.contains_key(&edition)
            && !system::set(&self.file, EDITIONS + edition..EDITIONS + edition + 1, Lock::Shared)?
        {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        *pins.entry(edition).or_default() += 1;
        Ok(EditionPin { locks: self.clone(), edition })
    }
}

pub(crate) struct EditionPin {
    locks: Arc<Locks>,
    edition: Edition,
}

impl Drop for EditionPin {
    fn drop(&mut self) {
        let mut pins = self.locks.pins.lock();
        let count = pins.entry(self.edition).or_insert(1);
        *count -= 1;
        if *count == 0 {
            pins.remove(&self.edition);
            let _ = system::set(&self.locks.file, EDITIONS + self.edition..EDITIONS + self.edition + 1, Lock::None);
        }
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
mod system {
    use std::os::fd::AsRawFd;

    use super::*;

    fn call(file: &File, command: libc::c_int, bytes: Range<u64>, lock: Lock) -> io::Result<libc::flock> {
        let l_type = match lock {
            Lock::Shared => libc::F_RDLCK,
            Lock::Exclusive => libc::F_WRLCK,
            Lock::None => libc::F_UNLCK,
        } as _;
        let (l_start, l_len) = (bytes.start as _, (bytes.end - bytes.start) as _);
        let mut request = libc::flock { l_type, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) };
        if status == -1 { Err(io::Error::last_os_error()) } else { Ok(request) }
    }

    /// False if another open file has a lock in the way.
    pub(super) fn set(file: &File, bytes: Range<u64>, lock: Lock) -> io::Result<bool> {
        match call(file, libc::F_OFD_SETLK, bytes, lock) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub(super) fn first_held_elsewhere(file: &File, bytes: Range<u64>) -> io::Result<Option<u64>> {
        let found = call(file, libc::F_OFD_GETLK, bytes, Lock::Exclusive)?;
        Ok((found.l_type != libc::F_UNLCK as libc::c_short).then_some(found.l_start as u64))
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
mod system {
    use super::*;

    pub(super) fn set(_: &File, _: Range<u64>, _: Lock) -> io::Result<bool> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a named database needs the locks of Linux or macOS"))
    }

    pub(super) fn first_held_elsewhere(file: &File, bytes: Range<u64>) -> io::Result<Option<u64>> {
        set(file, bytes, Lock::None).map(|_| None)
    }
}
