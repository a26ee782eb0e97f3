//! Taking turns to open a file for writing.
//!
//! A reader repairs a file by opening it for writing for a while, and redb cannot tell it from a writer that means to
//! stay. So both first take this lock, and the reader keeps it until it has closed the file again.

use std::ops::Bound::Included;
use std::path::Path;

use redb::StorageBackend;
use redb::backends::FileBackend;

use crate::io::{Access, open_database_file};

/// Among the bytes whose locks redb leaves to its backends, and far from those that its own uses.
const LOCKED_BYTE: u64 = (1 << 62) + 1000;

/// `None` inside where the file cannot be opened or locked. The opening then goes ahead, and says what is wrong.
pub(super) struct OpeningTurn(Option<FileBackend>);

impl OpeningTurn {
    /// Waits for as long as another process or handle is opening or repairing the file.
    pub(super) fn take(path: &Path) -> Self {
        let file = open_database_file(path, Access::Write).ok().map(FileBackend::new);
        Self(file.filter(|file| file.lock_range(Included(LOCKED_BYTE), Included(LOCKED_BYTE)).is_ok()))
    }
}

impl Drop for OpeningTurn {
    fn drop(&mut self) {
        // Closing the descriptor is not enough while a child process that is being started has a copy.
        let _ = self.0.as_ref().map(FileBackend::close);
    }
}
