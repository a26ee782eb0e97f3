//! The registry: names and external IDs to small integers.
//!
//! Names and document mappings are records, so they spill, roll back, conflict and commit like any other. The
//! counters and each collection's field dictionary belong to the open database instead, and never roll back: that is
//! why an ID is never handed out twice.

pub(crate) mod directory;
pub(crate) mod mapping;
mod segment;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use directory::SegmentReference;
pub(crate) use segment::{COUNTERS_KEY, SegmentState};

use crate::error::{Error, ErrorKind, Result};
use crate::records::{OwnerId, Space, View};
use crate::table::{Definition, RowId};

/// A collection's number in its database. Numbers rise from 0, and a committed one is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId(u16);

impl CollectionId {
    /// The ID with this number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// The number that a collection gave to an external ID. Numbers rise from 0, and a committed one is never reused.
///
/// It is also the document's [`RowId`], and like one it can be used as a key in a [`Scan`](crate::Scan).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DocumentId(RowId);

impl DocumentId {
    /// The ID with this number.
    pub const fn new(number: u32) -> Self {
        Self(RowId::new(number as u64))
    }

    /// Its number.
    pub const fn get(self) -> u32 {
        self.0.get() as u32
    }

    /// The document that is stored as this row, if the number is small enough to be one.
    pub fn from_row_id(row: RowId) -> Option<Self> {
        u32::try_from(row.get()).ok().map(Self::new)
    }

    pub(crate) fn of_stored_row(row: RowId) -> Result<Self> {
        Self::from_row_id(row).ok_or_else(|| Error::corrupt("a document's number is out of range"))
    }
}

impl From<DocumentId> for RowId {
    fn from(id: DocumentId) -> Self {
        id.0
    }
}

impl AsRef<[u8]> for DocumentId {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl fmt::Debug for DocumentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DocumentId({})", self.get())
    }
}

/// What an open database keeps outside its transactions.
pub(crate) struct Registry {
    next_collection: AtomicU32,
    /// The committed collections that have been used.
    segments: Mutex<HashMap<OwnerId, Arc<SegmentState>>>,
}

impl Registry {
    pub(crate) fn new(next_collection: u32) -> Arc<Self> {
        Arc::new(Self { next_collection: AtomicU32::new(next_collection), segments: Mutex::default() })
    }

    pub(crate) fn next_collection(&self) -> u32 {
        self.next_collection.load(Relaxed)
    }

    fn take_collection_id(&self) -> Result<CollectionId> {
        let taken = self.next_collection.fetch_update(Relaxed, Relaxed, |id| (id <= u16::MAX.into()).then(|| id + 1));
        let exhausted = |_| Error::new(ErrorKind::CollectionIdsExhausted, "all 65,536 collection IDs have been used");
        taken.map(|id| CollectionId(id as u16)).map_err(exhausted)
    }

    /// For a collection whose drop has been committed.
    pub(crate) fn forget(&self, owner: OwnerId) {
        self.segments.lock().remove(&owner);
    }
}

/// The registry as one transaction, with its snapshots, uses it.
pub(crate) struct RegistryUse {
    shared: Arc<Registry>,
    segments: RwLock<HashMap<OwnerId, Arc<SegmentState>>>,
    /// Set when a field's ID was handed to the caller, which a commit must keep even if it has no records.
    pub gave_field_id: AtomicBool,
}

impl RegistryUse {
    pub(crate) fn new(shared: Arc<Registry>) -> Self {
        Self { shared, segments: RwLock::default(), gave_field_id: AtomicBool::new(false) }
    }

    #[inline]
    pub(crate) fn segment(&self, view: &View, collection: &Definition) -> Result<Arc<SegmentState>> {
        let owner = collection.handle.owner;
        if let Some(state) = self.segments.read().get(&owner) {
            return Ok(state.clone());
        }
        // Nobody else can see a collection that is not yet committed, so its state goes if the transaction does.
        let key = owner.0.to_be_bytes();
        let is_committed = view.base().map_or(Ok(false), |base| base.get(Space::DEFINITIONS, &key, None))?;
        let mut state = Arc::new(SegmentState::new(view, collection));
        if is_committed {
            state = self.shared.segments.lock().entry(owner).or_insert(state).clone();
            state.catch_up(view)?;
        }
        Ok(self.segments.write().entry(owner).or_insert(state).clone())
    }

    pub(crate) fn used_segments(&self) -> Vec<Arc<SegmentState>> {
        self.segments.read().values().cloned().collect()
    }
}
