//! One shard's objects in the store.
//!
//! ```text
//! overspill-shards/root.json
//! overspill-shards/s0042/log/SLOT            a commit or a fence; numbers have 20 digits and start at 1
//! overspill-shards/s0042/markers/NUMBER      a checkpoint
//! overspill-shards/s0042/files/SLOT-TOKEN    a large change set, or a snapshot
//! overspill-shards/s0042/yield/VERSION       a successor's request that the owner stop
//! ```

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::anchor::{Anchor, Era};
use super::format::{FENCE_BYTES, FileId, Marker, Slot};
use super::{FOLDER, Root};
use crate::error::{Error, ErrorKind, Result};
use crate::io::random_u64;
use crate::publish::file::{FileReader, FileWriter};
use crate::publish::objects::{Created, ObjectStore};
use crate::publish::{ResultKind, Shard};
use crate::{Budget, CancelToken, Page, Scan};

/// How often a create with an unknown outcome is sent again, to settle it.
const SETTLE_ATTEMPTS: usize = 3;
/// The part of the budget that allows one more file to be uploaded or downloaded at a time.
const BUDGET_PER_TRANSFER_BYTES: u64 = 16 << 20;

/// What all the shards of a worker share.
pub(crate) struct Storage {
    pub(crate) store: ObjectStore,
    pub(crate) anchor: Anchor,
    pub(crate) budget: Budget,
    /// The block cache of each shard's database.
    pub(super) cache_bytes: u64,
    free_transfers: Mutex<u64>,
    transfer_ended: Condvar,
}

struct Transfer<'a>(&'a Storage);

impl Storage {
    pub(crate) fn new(store: ObjectStore, budget: Budget, root: &Root) -> Arc<Self> {
        let memory_bytes = budget.memory_limit_bytes();
        let free_transfers = Mutex::new((memory_bytes / BUDGET_PER_TRANSFER_BYTES).clamp(1, 16));
        let cache_bytes = memory_bytes / 8 / u64::from(root.shards.get());
        let anchor = Anchor::new(store.clone(), root);
        Arc::new(Self { store, anchor, budget, cache_bytes, free_transfers, transfer_ended: Condvar::new() })
    }

    fn transfer(&self) -> Transfer<'_> {
        let mut free = self.free_transfers.lock();
        self.transfer_ended.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Transfer(self)
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        *self.0.free_transfers.lock() += 1;
        self.0.transfer_ended.notify_one();
    }
}

#[derive(Clone)]
pub(crate) struct Log {
    pub(super) storage: Arc<Storage>,
    pub(super) shard: Shard,
    /// Stops loading and checkpoints.
    pub(crate) cancel: CancelToken,
    /// A replica's log works only in the era that the replica was loaded in.
    pub(super) era: Option<Era>,
    /// Runs before and after each use of the store, to let other workers in or to lose the request or its reply.
    #[cfg(test)]
    pub(super) interfere: Arc<super::tests::Interference>,
}

/// The number that a key's last segment starts with.
fn number_in(key: &str) -> Option<u64> {
    key.rsplit('/').next()?.get(..20)?.parse().ok()
}

impl Log {
    pub(crate) fn new(storage: Arc<Storage>, shard: Shard) -> Self {
        Self {
            storage,
            shard,
            cancel: CancelToken::new(),
            era: None,
            #[cfg(test)]
            interfere: Arc::new(|_| Ok(())),
        }
    }

    /// This log for a new replica, once the store has proved to be ours.
    pub(super) fn pinned(&self) -> Result<Self> {
        let anchor = &self.storage.anchor;
        anchor.verify().inspect_err(|_| anchor.suspect())?;
        Ok(Self { era: Some(anchor.era()?), ..self.clone() })
    }

    /// Fails if the store is known to have been away since the log was pinned.
    pub(super) fn check_era(&self) -> Result<()> {
        self.admit(self.storage.anchor.era()?)
    }

    fn admit(&self, now: Era) -> Result<()> {
        if self.era.is_none_or(|then| then == now) {
            return Ok(());
        }
        let message = format!("the store {} was away or was replaced by a copy", self.storage.store.address());
        Err(Error::new(ErrorKind::NeedsReopen, message))
    }

    /// Every use of the shard's objects goes through here, so that the anchor checks it.
    fn with_store<T>(&self, _step: &str, call: impl FnOnce(&ObjectStore) -> Result<T>) -> Result<T> {
        #[cfg(test)]
        (self.interfere)(&format!("before {_step}"))?;
        let Storage { store, anchor, .. } = &*self.storage;
        let check = || self.admit(anchor.check()?);
        let outcome = check().and_then(|()| {
            let outcome = call(store);
            check().and(outcome)
        });
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Cancelled) {
            anchor.suspect();
        }
        #[cfg(test)]
        (self.interfere)(&format!("after {_step}"))?;
        outcome
    }

    fn folder(&self, name: &str) -> String {
        format!("{FOLDER}/{}/{name}", self.shard)
    }

    fn key(&self, folder: &str, number: u64) -> String {
        format!("{}/{number:020}", self.folder(folder))
    }

    fn file_key(&self, file: FileId) -> String {
        format!("{}-{:016x}", self.key("files", file.slot), file.token)
    }

    fn named(&self, key: &str, error: Error) -> Error {
        Error::new(error.kind(), format!("{}: {error}", self.storage.store.url(key)))
    }

    /// Says whether the object is ours. After an error it may yet appear.
    fn create(&self, step: &str, key: &str, bytes: Vec<u8>) -> Result<bool> {
        let bytes = bytes::Bytes::from(bytes);
        let attempt = || self.with_store(step, |store| store.create(key, bytes.clone()));
        let settled = (1..SETTLE_ATTEMPTS).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()));
        Ok(settled? == Created::Ours)
    }

    fn exists(&self, step: &str, key: &str) -> Result<bool> {
        Ok(self.with_store(step, |store| store.size(key))?.is_some())
    }

    pub(super) fn create_slot(&self, number: u64, slot: &Slot) -> Result<bool> {
        self.create("create slot", &self.key("log", number), slot.encode(number, random_u64()))
    }

    pub(super) fn has_slot(&self, number: u64) -> Result<bool> {
        self.exists("find slot", &self.key("log", number))
    }

    /// Up to `count` slots from `first`, ending before one that is missing.
    pub(super) fn read_slots(&self, first: u64, count: u64) -> Result<Vec<Slot>> {
        let keys: Vec<_> = (first..first + count).map(|number| self.key("log", number)).collect();
        let found = self.with_store("read slots", |store| store.get_each(&keys))?.into_iter().map_while(|bytes| bytes);
        let decode = |((bytes, key), number): ((bytes::Bytes, &String), u64)| {
            Slot::decode(&bytes, number).map_err(|error| self.named(key, error))
        };
        found.zip(&keys).zip(first..).map(decode).collect()
    }

    pub(super) fn create_marker(&self, marker: &Marker) -> Result<bool> {
        self.create("create marker", &self.key("markers", marker.number), marker.encode())
    }

    pub(super) fn has_marker(&self, number: u64) -> Result<bool> {
        self.exists("find marker", &self.key("markers", number))
    }

    /// Markers have no gaps and are never deleted, so this takes a logarithmic number of requests and no listing.
    pub(super) fn newest_marker(&self) -> Result<Marker> {
        let (mut present, mut absent) = (0, 1);
        while self.has_marker(absent)? {
            (present, absent) = (absent, absent.saturating_mul(2));
        }
        while absent - present > 1 {
            let middle = present.midpoint(absent);
            if self.has_marker(middle)? { present = middle } else { absent = middle }
        }
        if present == 0 {
            return Ok(Marker::default());
        }
        let key = self.key("markers", present);
        let bytes = self.with_store("read marker", |store| store.get(&key))?.unwrap_or_default();
        Marker::decode(&bytes, present).map_err(|error| self.named(&key, error))
    }

    pub(super) fn upload(&self, slot: u64, pages: impl Iterator<Item = Result<Page>>) -> Result<FileId> {
        let file = FileId { slot, token: random_u64(), size_bytes: 0 };
        let size_bytes = self.with_store("upload", |store| {
            let _transfer = self.storage.transfer();
            let mut writer =
                FileWriter::create(store, &self.file_key(file), ResultKind::Records, &self.storage.budget)?;
            for page in pages {
                self.cancel.check()?;
                page?.iter().try_for_each(|record| writer.add(record.key(), record.value()))?;
            }
            writer.finish()
        })?;
        Ok(FileId { size_bytes, ..file })
    }

    pub(super) fn download(&self, file: FileId, mut take: impl FnMut(&Page) -> Result<()>) -> Result<()> {
        self.with_store("download", |store| {
            let _transfer = self.storage.transfer();
            let reader = FileReader::open_sized(store, &self.file_key(file), file.size_bytes, &self.storage.budget)?;
            reader.scan(Scan::all()).try_for_each(|page| self.cancel.check().and_then(|()| take(&page?)))
        })
    }

    /// Deletes the data slots and files that the marker covers, with any that an earlier crash left. Never a fence.
    pub(super) fn delete_covered(&self, marker: &Marker) -> Result<()> {
        let covered = |key: &str| number_in(key).is_some_and(|slot| slot <= marker.snapshot.slot);
        let snapshot = self.file_key(marker.snapshot);
        for folder in [self.folder("log"), self.folder("files")] {
            let mut objects = self.with_store("list", |store| store.list(&folder)?.collect::<Result<Vec<_>>>())?;
            objects.retain(|object| covered(&object.key) && object.size_bytes != FENCE_BYTES && object.key != snapshot);
            // In tests, other workers can come between any two deletions.
            for batch in objects.chunks(if cfg!(test) { 1 } else { usize::MAX }) {
                self.with_store("delete", |store| store.delete(batch.iter().map(|object| &object.key)))?;
            }
            self.with_store("discard", |store| {
                store.leftovers(&folder)?.iter().filter(|it| covered(it.target())).try_for_each(|it| store.discard(it))
            })?;
        }
        Ok(())
    }

    /// Asks the owner to stop, on the strength of this version of the assignment.
    pub(super) fn request_yield(&self, version: u64) -> Result<()> {
        self.create("request yield", &self.key("yield", version), b"yield".to_vec()).map(drop)
    }

    /// Removes the requests up to this version, whoever left them.
    pub(super) fn withdraw_yields(&self, version: u64) -> Result<()> {
        let answered = self.yield_requests()?.into_iter().filter(|&requested| requested <= version);
        self.with_store("withdraw yield", |store| store.delete(answered.map(|version| self.key("yield", version))))
    }

    /// Whether a worker that knows at least this version of the assignment wants the shard.
    pub(crate) fn yield_requested(&self, version: u64) -> Result<bool> {
        Ok(self.yield_requests()?.into_iter().any(|requested| requested >= version))
    }

    fn yield_requests(&self) -> Result<Vec<u64>> {
        let requests =
            self.with_store("find yield", |store| store.list(&self.folder("yield"))?.collect::<Result<Vec<_>>>())?;
        Ok(requests.iter().filter_map(|request| number_in(&request.key)).collect())
    }
}
