//! What the open database has in memory of one collection: its document counter and its field dictionary.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use super::dictionary::{Claims, Dictionary, Reason, invalid_entry};
use super::ids::DocumentId;
use super::stored::{COUNTERS_KEY, Counters, PLACEHOLDER_PREFIX, field_key, fields_from, placeholder};
use crate::budget::{Budget, CancelToken, Reservation};
use crate::document::{FieldId, Fields};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{CommittedLayers, Space};

/// The state itself, with its places in the maps that lead to it.
const STATE_BYTES: usize = size_of::<SegmentState>() + 128;

pub(crate) struct SegmentState {
    pub(crate) properties: Space,
    next_document: AtomicU64,
    /// What the file is known to have for `next_document`.
    stored_next_document: AtomicU64,
    pub(super) dictionary: RwLock<Dictionary>,
    /// The fields of every commit up to this one are in the dictionary.
    known_commit: AtomicU64,
    is_loaded: AtomicBool,
    budget: Budget,
    /// Never locked while reserving, and never before `dictionary`.
    charge: Mutex<Reservation>,
    charged_bytes: AtomicUsize,
}

impl SegmentState {
    pub(super) fn new(properties: Space, next_document: u64, budget: &Budget) -> Self {
        Self {
            properties,
            next_document: next_document.into(),
            stored_next_document: AtomicU64::new(0),
            dictionary: RwLock::default(),
            known_commit: AtomicU64::new(0),
            is_loaded: AtomicBool::new(false),
            budget: budget.clone(),
            charge: Reservation::empty(budget, crate::budget::Purpose::Handle).into(),
            charged_bytes: AtomicUsize::new(0),
        }
    }

    /// Whether any transaction has finished catching up with the file.
    pub(crate) fn is_loaded(&self) -> bool {
        self.is_loaded.load(Acquire)
    }

    /// Settles its charge, which catching up leaves only roughly right.
    pub(super) fn mark_loaded(&self, cancel: &CancelToken) -> Result<()> {
        if self.charged_bytes() < self.needed_bytes() {
            self.make_room_for("", cancel)?;
        }
        self.give_back_spare_room();
        self.is_loaded.store(true, Release);
        Ok(())
    }

    /// Takes in what `stored`, which is as of `commit`, has and this does not. Several threads can do so at once.
    pub(crate) fn catch_up(&self, stored: &CommittedLayers, commit: u64, cancel: &CancelToken) -> Result<()> {
        if commit <= self.known_commit.load(Acquire) {
            return Ok(());
        }
        let Some(counters) = stored.value(self.properties, COUNTERS_KEY)? else { return Ok(()) };
        let Counters { next_document, field_count } = Counters::decode(&counters)?;
        self.next_document.fetch_max(next_document, Relaxed);
        self.stored_next_document.fetch_max(next_document, Relaxed);
        let mut next = self.dictionary.read().first_unstored_id();
        if next < field_count {
            stored.for_each_key(self.properties, &fields_from(FieldId::new(next as u16)), |key| {
                let path = stored.value(self.properties, key)?;
                let id = u16::try_from(next).ok().map(FieldId::new).filter(|&id| key == field_key(id));
                let path = path.as_deref().and_then(|path| str::from_utf8(path).ok());
                let (id, path) = id.zip(path).ok_or_else(invalid_entry)?;
                next += 1;
                if !path.starts_with(PLACEHOLDER_PREFIX) || path != placeholder(id) {
                    self.make_room_for(path, cancel)?;
                    self.dictionary.write().add_stored(id, path)?;
                }
                Ok(ControlFlow::<()>::Continue(()))
            })?;
            if next != field_count {
                return Err(Error::corrupt("a field dictionary has the wrong length"));
            }
        }
        self.known_commit.fetch_max(commit, Release);
        Ok(())
    }

    /// Says that a commit has stored these.
    pub(super) fn note_stored(&self, commit: u64, next_document: u64, fields: &[FieldId]) {
        self.stored_next_document.fetch_max(next_document, Relaxed);
        if !fields.is_empty() {
            let mut dictionary = self.dictionary.write();
            fields.iter().for_each(|&id| dictionary.mark_stored(id));
        }
        if self.is_loaded() {
            self.known_commit.fetch_max(commit, Release);
        }
    }

    pub(crate) fn next_document(&self) -> u64 {
        self.next_document.load(Relaxed)
    }

    /// The counter, if it is ahead of the file's.
    pub(super) fn unstored_next_document(&self) -> Option<u64> {
        Some(self.next_document()).filter(|&next| next > self.stored_next_document.load(Relaxed))
    }

    #[inline]
    pub(super) fn take_document_id(&self, collection: &str) -> Result<DocumentId> {
        let taken =
            self.next_document.fetch_update(Relaxed, Relaxed, |next| (next <= u32::MAX.into()).then(|| next + 1));
        taken.map(|number| DocumentId::new(number as u32)).map_err(|_| {
            Error::new(
                ErrorKind::DocumentIdsExhausted,
                format!("all 2^32 document IDs of {collection:?} have been used"),
            )
        })
    }

    #[cfg(test)]
    pub(crate) fn skip_to_document(&self, number: u64) {
        self.next_document.fetch_max(number, Relaxed);
    }

    /// For decoding. It has the provisional fields of every transaction.
    #[inline]
    pub(crate) fn fields(&self) -> MappedRwLockReadGuard<'_, Fields> {
        RwLockReadGuard::map(self.dictionary.read(), |dictionary| &dictionary.fields)
    }

    pub(super) fn claim(
        &self,
        path: &str,
        reason: Reason,
        claims: &mut Claims,
        cancel: &CancelToken,
    ) -> Result<FieldId> {
        Error::check_size("field path size", path.len(), crate::MAX_KEY_BYTES)?;
        if path.starts_with(PLACEHOLDER_PREFIX) {
            return Err(Error::invalid(format!("field names that begin with {PLACEHOLDER_PREFIX:?} are reserved")));
        }
        self.make_room_for(path, cancel)?;
        self.dictionary.write().claim(path, reason, claims)
    }

    pub(super) fn release(&self, claims: &Claims) {
        self.dictionary.write().release(claims);
        self.give_back_spare_room();
    }

    pub(super) fn charged_bytes(&self) -> usize {
        self.charged_bytes.load(Relaxed)
    }

    fn needed_bytes(&self) -> usize {
        STATE_BYTES + self.dictionary.read().memory_bytes()
    }

    /// An entry's exact size is known only once it exists, so this errs high and the next one pays less.
    fn make_room_for(&self, path: &str, cancel: &CancelToken) -> Result<()> {
        let lacking = (self.needed_bytes() + 1024 + 4 * path.len()).saturating_sub(self.charged_bytes());
        if lacking > 0 {
            let more = self.budget.hold(lacking, cancel)?;
            let mut charge = self.charge.lock();
            charge.absorb(more);
            self.charged_bytes.store(charge.bytes(), Relaxed);
        }
        Ok(())
    }

    fn give_back_spare_room(&self) {
        let (needed, mut charge) = (self.needed_bytes(), self.charge.lock());
        let spare = charge.bytes().saturating_sub(needed);
        drop(charge.split(spare));
        self.charged_bytes.store(charge.bytes(), Relaxed);
    }
}
