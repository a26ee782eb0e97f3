//! The calls that reach a database's file, which tests replace to fail them or to lose what they wrote.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::io::read_exact_at;

/// Why the file is synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    /// Before the commits in the log are acknowledged.
    Log,
    /// Before a header names what was just written.
    BeforeHeader,
    /// Before a new edition is acknowledged, and what it has replaced is used again.
    Header,
    /// Before a writer builds on what a process that was killed may have left unsynced.
    Recovery,
}

pub(crate) trait Disk: Send + Sync {
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn sync(&self, barrier: Barrier) -> io::Result<()>;

    fn set_len(&self, len: u64) -> io::Result<()>;

    /// Has the system write `range` to the disk, with no promise of durability.
    fn write_back(&self, _range: &Range<u64>, _wait: Wait) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    No,
    UntilWritten,
}

impl Disk for Arc<File> {
    #[inline]
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        read_exact_at(self, out, offset)
    }

    #[cfg(unix)]
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&**self, bytes, offset)
    }

    #[cfg(windows)]
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let written = std::os::windows::fs::FileExt::seek_write(&**self, bytes, offset)?;
        if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    fn sync(&self, _: Barrier) -> io::Result<()> {
        self.sync_data()
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    #[cfg(target_os = "linux")]
    fn write_back(&self, range: &Range<u64>, wait: Wait) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        let waits = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
        let flags = libc::SYNC_FILE_RANGE_WRITE | if wait == Wait::No { 0 } else { waits };
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        let status =
            unsafe { libc::sync_file_range(self.as_raw_fd(), range.start as _, (range.end - range.start) as _, flags) };
        let failure = (status != 0).then(io::Error::last_os_error);
        failure.filter(|error| error.kind() != io::ErrorKind::Unsupported).map_or(Ok(()), Err)
    }
}
