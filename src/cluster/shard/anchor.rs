//! Making sure that the store is still the one that the worker started with.
//!
//! The log's rules read "no such object" as "nobody has written it". A share that is not mounted says that of every
//! object, so each use of a folder is checked against the root object, before and after. On S3 that would triple the
//! requests, so there the worker's recurring check stands in.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::FOLDER;
use super::root::{ROOT_KEY, Root, StoreId};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::objects::{Address, ObjectStore};

/// A stretch of time in which the store was never missing or replaced. What comes back may be an older copy, so a
/// replica is good only in the era that it was loaded in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Era(u64);

/// Tells a file from a copy of it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileIdentity {
    inode: u64,
    created: Option<SystemTime>,
}

#[derive(Default)]
struct Sighting {
    era: Era,
    /// The root object's file, when it was last found to be ours.
    file: Option<FileIdentity>,
    /// Why the store is not ours at present.
    loss: Option<String>,
}

pub(crate) struct Anchor {
    store: ObjectStore,
    id: StoreId,
    last: Mutex<Sighting>,
    suspected: AtomicBool,
}

impl Anchor {
    pub(super) fn new(store: ObjectStore, root: &Root) -> Self {
        store.never_create(FOLDER);
        Self { store, id: root.store_id(), last: Mutex::default(), suspected: AtomicBool::new(false) }
    }

    /// Reads the root object, and fails unless it is ours.
    pub(crate) fn verify(&self) -> Result<()> {
        let (file, address) = (self.root_file(), self.store.address());
        let loss = match Root::read(&self.store)?.map(|root| root.store_id()) {
            Some(id) if id == self.id => None,
            Some(id) => Some(format!("{address} now holds another store (ID {id}, not {})", self.id)),
            None => Some(format!("the store {address} is gone: it has no {ROOT_KEY}")),
        };
        let mut last = self.last.lock();
        if loss.is_some() || last.file.is_some_and(|known| Some(known) != file) {
            last.era.0 += 1;
        }
        (last.file, last.loss) = (file.filter(|_| loss.is_none()), loss);
        last.present().map(drop)
    }

    /// The present era, by what is known already.
    pub(super) fn era(&self) -> Result<Era> {
        self.last.lock().present()
    }

    /// As [`era`](Self::era), but a folder is looked at, which costs one `stat`.
    pub(super) fn check(&self) -> Result<Era> {
        if matches!(self.store.address(), Address::Folder(_)) {
            let file = self.root_file();
            if file.is_none() || file != self.last.lock().file {
                self.verify()?;
            }
        }
        self.era()
    }

    /// Notes that a use of the store failed.
    pub(super) fn suspect(&self) {
        self.suspected.store(true, Relaxed);
    }

    /// Whether a use of the store has failed since the last call.
    pub(crate) fn take_suspicion(&self) -> bool {
        self.suspected.swap(false, Relaxed)
    }

    fn root_file(&self) -> Option<FileIdentity> {
        let Address::Folder(path) = self.store.address() else { return None };
        let metadata = fs::metadata(path.join(ROOT_KEY)).ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Some(FileIdentity { inode, created: metadata.created().ok() })
    }
}

impl Sighting {
    fn present(&self) -> Result<Era> {
        self.loss.as_ref().map_or(Ok(self.era), |loss| Err(Error::new(ErrorKind::NeedsReopen, loss)))
    }
}
