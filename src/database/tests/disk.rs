//! A database file whose calls can fail, and whose changes are recorded so that a power loss can be replayed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::database::file::disk::{self, Barrier};
use crate::{Budget, Database, DatabaseBuilder, Result, SecretKey};

/// A power loss keeps or loses each of these on its own.
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    Write,
    Resize,
    Sync,
}

#[derive(Clone, Debug)]
pub enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
    Sync,
}

#[derive(Debug, Default)]
pub struct Disk {
    /// The call that will fail, after how many more of its kind.
    pub fault: Mutex<Option<(Call, u64)>>,
    /// The size past which the file cannot grow.
    pub capacity: Mutex<Option<u64>>,
    /// Syncs for this reason do nothing.
    pub skipped: Option<Barrier>,
    pub key: Option<SecretKey>,
    pub changes: Mutex<Vec<Change>>,
    pub read_bytes: AtomicU64,
}

impl Disk {
    pub fn encrypted_if(is_encrypted: bool) -> Self {
        Self { key: is_encrypted.then(|| SecretKey::new([7; 32])), ..Self::default() }
    }

    /// With a cache so small that most blocks are read when they are used.
    pub fn builder(&self) -> DatabaseBuilder {
        self.key.clone().into_iter().fold(Database::builder().cache(32 << 10), DatabaseBuilder::key)
    }

    pub fn open(self: &Arc<Self>, path: &Path, budget: &Budget) -> Result<Database> {
        self.open_with(self.builder(), path, budget)
    }

    pub fn open_with(self: &Arc<Self>, builder: DatabaseBuilder, path: &Path, budget: &Budget) -> Result<Database> {
        builder.open_through(path, budget, &|file| Box::new(Recorded { file, disk: self.clone() }))
    }

    /// How many bytes were written, and how many syncs made, since the last call.
    pub fn take_counts(&self) -> (u64, usize) {
        let changes = std::mem::take(&mut *self.changes.lock());
        let bytes = changes.iter().map(|change| if let Change::Write(_, bytes) = change { bytes.len() } else { 0 });
        (bytes.sum::<usize>() as u64, changes.iter().filter(|change| matches!(change, Change::Sync)).count())
    }

    fn admit(&self, call: Call) -> io::Result<()> {
        let mut fault = self.fault.lock();
        match &mut *fault {
            Some((failing, 0)) if *failing == call => {
                *fault = None;
                return Err(io::ErrorKind::Other.into());
            }
            Some((failing, left)) if *failing == call => *left -= 1,
            _ => {}
        }
        Ok(())
    }
}

/// Writes a new file in place of the old, since some file systems sync one that is cut and written again.
pub fn replace_file(path: &Path, bytes: &[u8]) {
    let _ = std::fs::remove_file(path);
    std::fs::write(path, bytes).unwrap();
}

/// How many of `changes` are durable.
pub fn synced_len(changes: &[Change]) -> usize {
    changes.iter().rposition(|change| matches!(change, Change::Sync)).unwrap_or(0)
}

/// `file` after those sectors of `changes` that `is_kept` chooses, which is told each change's position.
pub fn apply(mut file: Vec<u8>, changes: &[Change], mut is_kept: impl FnMut(usize) -> bool) -> Vec<u8> {
    for (position, change) in changes.iter().enumerate() {
        match change {
            Change::Write(offset, bytes) => {
                let (first, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
                let mut start = *offset;
                for sector in std::iter::once(first).chain(rest.chunks(SECTOR_BYTES)) {
                    let end = start + sector.len();
                    if is_kept(position) {
                        file.resize(file.len().max(end), 0);
                        file[start..end].copy_from_slice(sector);
                    }
                    start = end;
                }
            }
            Change::Resize(len) if is_kept(position) => file.resize(*len, 0),
            Change::Resize(_) | Change::Sync => {}
        }
    }
    file
}

/// What `file` may hold if the power fails after `changes`: all up to the last sync, and a random part of the rest.
pub fn after_power_loss(file: Vec<u8>, changes: &[Change], random: &mut fastrand::Rng) -> Vec<u8> {
    let (synced, percent_kept) = (synced_len(changes), random.choice([0, 10, 50, 90, 99, 100]).unwrap());
    apply(file, changes, |position| position < synced || random.u8(..100) < percent_kept)
}

struct Recorded {
    file: Arc<File>,
    disk: Arc<Disk>,
}

impl disk::Disk for Recorded {
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.read_bytes.fetch_add(out.len() as u64, Relaxed);
        self.disk.admit(Call::Read).and_then(|()| disk::Disk::read(&self.file, offset, out))
    }

    /// One that fails writes its first half, or what fits.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let room = self.disk.capacity.lock().map_or(usize::MAX, |capacity| capacity.saturating_sub(offset) as usize);
        let (admitted, len) = match self.disk.admit(Call::Write) {
            Ok(()) if room < bytes.len() => (Err(io::ErrorKind::StorageFull.into()), room),
            Ok(()) => (Ok(()), bytes.len()),
            failed => (failed, bytes.len() / 2),
        };
        self.disk.changes.lock().push(Change::Write(offset as usize, bytes[..len].to_vec()));
        disk::Disk::write(&self.file, offset, &bytes[..len]).and(admitted)
    }

    fn sync(&self, barrier: Barrier) -> io::Result<()> {
        self.disk.admit(Call::Sync)?;
        self.disk.changes.lock().extend((self.disk.skipped != Some(barrier)).then_some(Change::Sync));
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.disk.admit(Call::Resize)?;
        self.disk.changes.lock().push(Change::Resize(len as usize));
        File::set_len(&self.file, len)
    }
}
