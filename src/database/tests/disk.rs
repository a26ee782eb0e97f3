//! A database file whose calls can fail, and whose changes are logged so that a power loss can be replayed.

use std::collections::BTreeSet;
use std::io;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::database::redb::engine::{Engine, Verification};
use crate::io::Access;
use crate::{Budget, Database, Result};

/// A power loss keeps or loses each of these on its own.
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    Write,
    Resize,
    Sync,
}

#[derive(Debug)]
pub enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
    Sync,
}

#[derive(Debug, Default)]
pub struct Disk {
    /// The call that will fail, after how many more of its kind.
    pub fault: Mutex<Option<(Call, u64)>>,
    pub log: Mutex<Vec<Change>>,
    /// The names of the threads that have made calls.
    pub threads: Mutex<BTreeSet<String>>,
    /// Every call waits while this is locked for writing.
    pub stall: RwLock<()>,
}

impl Disk {
    /// With a cache so small that most pages are read and written when they are used.
    pub fn open(self: &Arc<Self>, path: &Path, budget: &Budget) -> Result<Database> {
        let backend = |file| Backend { file: FileBackend::new(file), disk: self.clone() };
        let open = |cache_bytes| {
            Engine::open_through(path, Access::WriteOrCreate, cache_bytes, Verification::Skipped, backend)
        };
        Database::builder().cache(128 << 10).open_engine(budget, open)
    }

    fn admit(&self, call: Call) -> io::Result<()> {
        self.threads.lock().insert(std::thread::current().name().unwrap_or_default().to_owned());
        drop(self.stall.read());
        let mut fault = self.fault.lock();
        match &mut *fault {
            Some((failing, 0)) if *failing == call => {
                *fault = None;
                return Err(if call == Call::Resize { io::ErrorKind::StorageFull } else { io::ErrorKind::Other }.into());
            }
            Some((failing, left)) if *failing == call => *left -= 1,
            _ => {}
        }
        Ok(())
    }
}

/// Writes a new file in place of the old, since some file systems sync one that is cut and written again.
pub fn replace_file(path: &Path, bytes: &[u8]) {
    std::fs::remove_file(path).unwrap();
    std::fs::write(path, bytes).unwrap();
}

/// What `file` may hold if the power fails after `log`: all up to the last sync, and a random part of the rest.
pub fn after_power_loss(mut file: Vec<u8>, log: &[Change], random: &mut fastrand::Rng) -> Vec<u8> {
    let synced = log.iter().rposition(|change| matches!(change, Change::Sync)).unwrap_or(0);
    let percent_kept = random.choice([0, 10, 50, 90, 99, 100]).unwrap();
    for (position, change) in log.iter().enumerate() {
        let mut is_kept = || position < synced || random.u8(..100) < percent_kept;
        match change {
            Change::Write(offset, bytes) => {
                for (start, sector) in (*offset..).step_by(SECTOR_BYTES).zip(bytes.chunks(SECTOR_BYTES)) {
                    if let Some(place) = file.get_mut(start..start + sector.len()).filter(|_| is_kept()) {
                        place.copy_from_slice(sector);
                    }
                }
            }
            Change::Resize(len) if is_kept() => file.resize(*len, 0),
            Change::Resize(_) | Change::Sync => {}
        }
    }
    file
}

#[derive(Debug)]
struct Backend {
    file: FileBackend,
    disk: Arc<Disk>,
}

macro_rules! pass_on_locks {
    ($($name:ident -> $result:ty),*) => {$(
        fn $name(&self, start: Bound<u64>, end: Bound<u64>) -> Result<$result, BackendError> {
            self.file.$name(start, end)
        }
    )*};
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.disk.admit(Call::Read)?;
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.disk.admit(Call::Resize)?;
        self.disk.log.lock().push(Change::Resize(len as usize));
        self.file.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.disk.admit(Call::Sync)?;
        self.disk.log.lock().push(Change::Sync);
        Ok(())
    }

    /// One that fails writes the first half of its sectors.
    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let admitted = self.disk.admit(Call::Write);
        let data = if admitted.is_ok() { data } else { &data[..data.len() / 2 / SECTOR_BYTES * SECTOR_BYTES] };
        self.disk.log.lock().push(Change::Write(offset as usize, data.to_vec()));
        self.file.write(offset, data)?;
        Ok(admitted?)
    }

    fn close(&self) -> Result<(), BackendError> {
        self.file.close()
    }

    pass_on_locks!(
        try_lock_range -> bool, try_lock_shared_range -> bool, query_lock_range -> bool,
        lock_range -> (), lock_shared_range -> (), unlock_range -> ()
    );
}
