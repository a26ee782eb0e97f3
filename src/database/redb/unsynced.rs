//! A file whose contents need not outlive the process.

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

/// It takes no locks, since nobody else can open the file.
#[derive(Debug)]
pub(super) struct Unsynced(pub FileBackend);

impl StorageBackend for Unsynced {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
    }
}
