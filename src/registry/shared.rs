//! What an open database keeps outside its transactions.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::ids::CollectionId;
use super::segment::SegmentState;
use crate::budget::{Budget, CancelToken, Offer, Reclaim, Urgency};
use crate::document::FieldId;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{OwnerId, Space};

pub(crate) struct Registry {
    collection_ids: Mutex<CollectionIds>,
    segments: Mutex<Segments>,
    budget: Budget,
}

struct CollectionIds {
    next: u32,
    /// Lower ones that aborted transactions have given back. There are too few to lose them all.
    free: BTreeSet<u16>,
}

#[derive(Default)]
struct Segments {
    /// A cache. One that nothing else holds has no provisional fields, and can be read from the file again.
    in_memory: HashMap<OwnerId, Arc<SegmentState>>,
    /// The counters of evicted ones, where they are ahead of the file's: an open transaction may hold those numbers.
    next_documents: HashMap<OwnerId, u64>,
}

impl Registry {
    pub(crate) fn new(next_collection: u32, budget: &Budget) -> Arc<Self> {
        let collection_ids = Mutex::new(CollectionIds { next: next_collection, free: BTreeSet::new() });
        let registry = Arc::new(Self { collection_ids, segments: Mutex::default(), budget: budget.clone() });
        budget.register(Arc::downgrade(&registry) as _);
        registry
    }

    pub(crate) fn next_collection(&self) -> u32 {
        self.collection_ids.lock().next
    }

    pub(super) fn take_collection_id(&self) -> Result<CollectionId> {
        let CollectionIds { next, free } = &mut *self.collection_ids.lock();
        let taken = free.pop_first().or_else(|| u16::try_from(*next).ok().inspect(|_| *next += 1));
        let exhausted = || Error::new(ErrorKind::CollectionIdsExhausted, "all 65,536 collection IDs have been used");
        taken.map(CollectionId::new).ok_or_else(exhausted)
    }

    /// For an ID that no commit has.
    pub(super) fn give_back_collection_id(&self, id: CollectionId) {
        let CollectionIds { next, free } = &mut *self.collection_ids.lock();
        free.insert(id.get());
        while free.last().is_some_and(|&last| u32::from(last) + 1 == *next) {
            (_, *next) = (free.pop_last(), *next - 1);
        }
    }

    /// A state that nobody else has, and that nothing is committed through.
    pub(super) fn private_segment(&self, properties: Space) -> Arc<SegmentState> {
        Arc::new(SegmentState::new(properties, 0, &self.budget))
    }

    /// A collection's one state, which may not be loaded yet.
    pub(super) fn segment(&self, properties: Space) -> Arc<SegmentState> {
        let owner = properties.owner();
        let Segments { in_memory, next_documents } = &mut *self.segments.lock();
        let new = || Arc::new(SegmentState::new(properties, next_documents.remove(&owner).unwrap_or(0), &self.budget));
        in_memory.entry(owner).or_insert_with(new).clone()
    }

    /// Above every number that has been handed out and is not known to be stored.
    pub(super) fn next_document(&self, owner: OwnerId) -> u64 {
        let segments = self.segments.lock();
        let in_memory = segments.in_memory.get(&owner).map(|state| state.next_document());
        in_memory.or(segments.next_documents.get(&owner).copied()).unwrap_or(0)
    }

    /// Says that a commit has stored these.
    pub(super) fn note_stored(&self, owner: OwnerId, commit: u64, next_document: u64, fields: &[FieldId]) {
        let mut segments = self.segments.lock();
        if segments.next_documents.get(&owner).is_some_and(|&next| next <= next_document) {
            segments.next_documents.remove(&owner);
        }
        let state = segments.in_memory.get(&owner).cloned();
        drop(segments);
        state.inspect(|state| state.note_stored(commit, next_document, fields));
    }

    /// For a collection that was never committed, or whose drop has been.
    pub(crate) fn forget(&self, owner: OwnerId) {
        let mut segments = self.segments.lock();
        segments.in_memory.remove(&owner);
        segments.next_documents.remove(&owner);
    }
}

impl Segments {
    /// What no call is using, and no claim holds.
    fn evictable(&self) -> impl Iterator<Item = &Arc<SegmentState>> {
        self.in_memory.values().filter(|state| Arc::strong_count(state) == 1)
    }

    /// Those that no open transaction has used, or else the largest, which will probably be needed again.
    fn victims(&self) -> (Urgency, Vec<&Arc<SegmentState>>) {
        let unused: Vec<_> = self.evictable().filter(|state| Arc::weak_count(state) == 0).collect();
        if unused.is_empty() {
            (Urgency::Spill, self.evictable().max_by_key(|state| state.charged_bytes()).into_iter().collect())
        } else {
            (Urgency::Free, unused)
        }
    }
}

impl Reclaim for Registry {
    fn offer(&self) -> Option<Offer> {
        let segments = self.segments.try_lock()?;
        let (urgency, victims) = segments.victims();
        (!victims.is_empty()).then(|| Offer { urgency, bytes: victims.iter().map(|state| state.charged_bytes()).sum() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        let (mut segments, mut evicted) = (self.segments.lock(), Vec::new());
        for owner in segments.victims().1.iter().map(|state| state.properties.owner()).collect::<Vec<_>>() {
            // A transaction may have taken it up again meanwhile, which takes no lock.
            match segments.in_memory.remove(&owner).map(Arc::try_unwrap) {
                Some(Ok(state)) => {
                    segments.next_documents.extend(state.unstored_next_document().map(|next| (owner, next)));
                    evicted.push(state);
                }
                Some(Err(in_use)) => drop(segments.in_memory.insert(owner, in_use)),
                None => {}
            }
        }
        // Freeing a large dictionary takes a while.
        drop(segments);
        Ok(())
    }
}
