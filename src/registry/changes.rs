//! The registry's part in a commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::dictionary::{Claims, Reason};
use super::segment::SegmentState;
use super::shared::Registry;
use super::stored::{COUNTERS_KEY, Counters, field_key, placeholder};
use crate::document::{FieldId, Fields};
use crate::error::Result;
use crate::records::Space;

/// What one commit stores of one collection's counter and dictionary.
pub(crate) struct SegmentChanges {
    pub properties: Space,
    next_document: u64,
    /// `None` if the transaction has no claims there.
    state: Option<Arc<SegmentState>>,
    fields: Vec<FieldId>,
    /// Claimed for documents, and not yet found in one that is being committed.
    unseen: BTreeSet<FieldId>,
}

impl SegmentChanges {
    pub(super) fn new(properties: Space, next_document: u64, claimed: Option<(&Arc<SegmentState>, &Claims)>) -> Self {
        let mut changes = Self { properties, next_document, state: None, fields: Vec::new(), unseen: BTreeSet::new() };
        if let Some((state, claims)) = claimed {
            let dictionary = state.dictionary.read();
            for (&id, reason) in claims.fields.iter().filter(|(id, _)| dictionary.is_provisional(**id)) {
                match reason {
                    Reason::Registered => changes.fields.push(id),
                    Reason::Encoded => changes.unseen.extend([id]),
                }
            }
            changes.state = Some(state.clone());
        }
        changes
    }

    pub(crate) fn needs_documents(&self) -> bool {
        !self.unseen.is_empty()
    }

    /// Keeps the fields of a document that is being committed.
    pub(crate) fn see_document(&mut self, document: &[u8]) -> Result<()> {
        Fields::visit_ids(document, |id| self.fields.extend(self.unseen.take(&id)))
    }

    pub(crate) fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Gives `put` the records that bring the stored segment up to date, given its record of `counters`.
    pub(crate) fn write(&self, counters: Option<&[u8]>, mut put: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let old = counters.map(Counters::decode).transpose()?.unwrap_or_default();
        let highest = self.fields.iter().max().map_or(0, |id| usize::from(id.get()) + 1);
        let new = Counters {
            next_document: self.next_document.max(old.next_document),
            field_count: highest.max(old.field_count),
        };
        let kept: BTreeSet<_> = self.fields.iter().copied().collect();
        for id in (old.field_count..new.field_count).map(|id| FieldId::new(id as u16)).filter(|id| !kept.contains(id)) {
            put(&field_key(id), placeholder(id).as_bytes());
        }
        for id in kept {
            let path = self.state.as_ref().and_then(|state| state.fields().path(id).map(str::to_owned));
            put(&field_key(id), path.expect("a claim keeps its field").as_bytes());
        }
        if new != old {
            put(COUNTERS_KEY, &new.encode());
        }
        Ok(())
    }

    /// Says that the commit is durable.
    pub(crate) fn note_stored(&self, registry: &Registry, commit: u64) {
        registry.note_stored(self.properties.owner(), commit, self.next_document, &self.fields);
    }
}
