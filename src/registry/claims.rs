//! The registry as one transaction, with its snapshots, uses it.
//!
//! Locks are taken in this order: a transaction's `claims`, a segment's `dictionary`, its `charge`.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::changes::SegmentChanges;
use super::dictionary::{Claims, Dictionary, Reason};
use super::ids::CollectionId;
use super::segment::SegmentState;
use super::shared::Registry;
use crate::budget::CancelToken;
use crate::document::{Document, FieldId, Fields};
use crate::error::Result;
use crate::records::{Family, OwnerId, Space};
use crate::table::Kind;

const MOST_REMEMBERED_SEGMENTS: usize = 256;

pub(crate) struct RegistryUse {
    shared: Arc<Registry>,
    /// Those that have caught up with this transaction's snapshot. They can be evicted all the same.
    current: RwLock<HashMap<OwnerId, Weak<SegmentState>>>,
    claims: Mutex<HashMap<OwnerId, Claimed>>,
    /// The owners that it has created and not committed, with the IDs of those that are collections.
    created: Mutex<Vec<(OwnerId, Option<CollectionId>)>>,
}

/// Whether the last commit still has a collection that a transaction sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Alive,
    Dropped,
}

/// It keeps its segment in memory.
struct Claimed {
    state: Arc<SegmentState>,
    claims: Claims,
}

impl Drop for Claimed {
    fn drop(&mut self) {
        self.state.release(&self.claims);
    }
}

impl RegistryUse {
    pub(crate) fn new(shared: Arc<Registry>) -> Self {
        Self { shared, current: RwLock::default(), claims: Mutex::default(), created: Mutex::default() }
    }

    /// Says that the transaction creates `owner`. A collection gets its ID.
    pub(super) fn note_created(&self, owner: OwnerId, kind: Kind) -> Result<Option<CollectionId>> {
        let id = (kind == Kind::Collection).then(|| self.shared.take_collection_id()).transpose()?;
        self.created.lock().push((owner, id));
        Ok(id)
    }

    /// Says that the transaction has committed, and which of the owners that it created were part of that.
    pub(crate) fn keep_created(&self, is_kept: impl Fn(OwnerId) -> bool) {
        self.created.lock().retain(|&(owner, _)| !is_kept(owner));
    }

    /// Frees what the open database holds for the owners that the transaction created, and did not commit.
    pub(crate) fn abandon_created(&self, family: &Family) {
        for (owner, id) in std::mem::take(&mut *self.created.lock()) {
            family.forget(owner);
            self.shared.forget(owner);
            id.inspect(|&id| self.shared.give_back_collection_id(id));
        }
    }

    /// A collection's state. Before this transaction's first use of it, `catch_up` takes in what the file has.
    ///
    /// Once a collection is dropped, nothing keeps the transactions that still see it from giving one ID to two fields.
    /// So each of those has a state of its own.
    #[inline]
    pub(crate) fn segment(
        &self,
        properties: Space,
        cancel: &CancelToken,
        catch_up: impl Fn(&SegmentState, Fate) -> Result<Fate>,
    ) -> Result<Arc<SegmentState>> {
        let owner = properties.owner();
        if let Some(state) = self.current.read().get(&owner).and_then(Weak::upgrade) {
            return Ok(state);
        }
        let claimed = self.claims.lock().get(&owner).map(|claimed| claimed.state.clone());
        let mut state = claimed.clone().unwrap_or_else(|| self.shared.segment(properties));
        if claimed.is_none() && catch_up(&state, Fate::Alive)? == Fate::Dropped {
            self.shared.forget(owner);
            let own = self.shared.private_segment(properties);
            catch_up(&own, Fate::Dropped)?;
            let mut claims = self.claims.lock();
            claims_in(&mut claims, &own);
            state = claims[&owner].state.clone();
        }
        state.mark_loaded(cancel)?;
        let mut current = self.current.write();
        if current.len() >= MOST_REMEMBERED_SEGMENTS {
            current.clear();
        }
        current.insert(owner, Arc::downgrade(&state));
        Ok(state)
    }

    /// Appends the document's bytes, with a claim on each of its fields that is not stored.
    #[inline]
    pub(crate) fn encode(
        &self,
        state: &Arc<SegmentState>,
        document: &Document,
        out: &mut Vec<u8>,
        cancel: &CancelToken,
    ) -> Result<()> {
        let mut all_claims = self.claims.lock();
        loop {
            let claims = all_claims.get(&state.properties.owner()).map(|claimed| &claimed.claims);
            let lacking = try_encode(&state.dictionary.read(), claims, document, out)?;
            if lacking.is_empty() {
                return Ok(());
            }
            let claims = claims_in(&mut all_claims, state);
            lacking.iter().try_for_each(|path| state.claim(path, Reason::Encoded, claims, cancel).map(drop))?;
        }
    }

    /// The ID of a path, which a commit will store whether or not a document has it.
    pub(crate) fn register(&self, state: &Arc<SegmentState>, path: &str, cancel: &CancelToken) -> Result<FieldId> {
        let stored = |dictionary: &Dictionary| dictionary.fields.get(path).filter(|&id| !dictionary.is_provisional(id));
        let stored = stored(&state.dictionary.read());
        stored.map_or_else(
            || state.claim(path, Reason::Registered, claims_in(&mut self.claims.lock(), state), cancel),
            Ok,
        )
    }

    /// Shows `read` the fields, and which of them this transaction may be told of. The IDs of the others could change.
    pub(crate) fn read_fields<T>(
        &self,
        state: &SegmentState,
        read: impl FnOnce(&Fields, &dyn Fn(FieldId) -> bool) -> T,
    ) -> T {
        let (all_claims, dictionary) = (self.claims.lock(), state.dictionary.read());
        let claims = all_claims.get(&state.properties.owner()).map(|claimed| &claimed.claims);
        read(&dictionary.fields, &|id| dictionary.is_safe(id, claims))
    }

    /// The properties of each collection in which it has claims.
    pub(crate) fn claimed(&self) -> Vec<Space> {
        self.claims.lock().values().map(|claimed| claimed.state.properties).collect()
    }

    /// What a commit must store of a collection. It has the registered fields, and still has to be shown the documents.
    pub(crate) fn changes(&self, properties: Space) -> SegmentChanges {
        let owner = properties.owner();
        let (next_document, all_claims) = (self.shared.next_document(owner), self.claims.lock());
        let claimed = all_claims.get(&owner).map(|Claimed { state, claims }| (state, claims));
        SegmentChanges::new(properties, next_document, claimed)
    }
}

fn claims_in<'a>(all_claims: &'a mut HashMap<OwnerId, Claimed>, state: &Arc<SegmentState>) -> &'a mut Claims {
    let new = || Claimed { state: state.clone(), claims: Claims::default() };
    &mut all_claims.entry(state.properties.owner()).or_insert_with(new).claims
}

/// Appends the document's bytes, or else returns the paths that must be claimed first.
#[inline]
fn try_encode(
    dictionary: &Dictionary,
    claims: Option<&Claims>,
    document: &Document,
    out: &mut Vec<u8>,
) -> Result<Vec<String>> {
    let (start, fields, mut lacking) = (out.len(), &dictionary.fields, Vec::new());
    if !fields.try_encode(document, out)? {
        return fields.new_paths(document);
    }
    if !dictionary.is_covered_by(claims) {
        Fields::visit_ids(&out[start..], |id| {
            lacking.extend(fields.path(id).filter(|_| !dictionary.is_safe(id, claims)).map(str::to_owned));
        })?;
    }
    if !lacking.is_empty() {
        out.truncate(start);
    }
    Ok(lacking)
}
