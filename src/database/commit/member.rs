//! One transaction on its way through the queue and a group.

use std::cell::LazyCell;
use std::sync::Arc;

use super::changes::Changes;
use super::ticket::{Ticket, Verdict};
use crate::database::collection::stored_document::document_bytes;
use crate::database::committed::Committed;
use crate::error::Result;
use crate::records::{Deletions, HasView, Records, Scan};
use crate::registry::SegmentChanges;
use crate::table::Row;

/// Everything that a commit holds.
pub(super) struct Work {
    pub changes: Changes,
    pub segments: Vec<SegmentChanges>,
    pub records: Records,
}

impl Work {
    /// Does what needs no turn, on the caller's thread.
    pub(super) fn prepare(records: Records, snapshot: &Arc<Committed>) -> Result<Box<Self>> {
        let changes = Changes::of(records.view(), snapshot)?;
        let segments = segment_changes(&changes)?;
        Ok(Box::new(Self { changes, segments, records }))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.spaces.is_empty() && !self.segments.iter().any(SegmentChanges::has_fields)
    }
}

/// Of the provisional fields that the transaction encoded, only those of its surviving documents are stored.
fn segment_changes(changes: &Changes) -> Result<Vec<SegmentChanges>> {
    let (registry, mut segments) = (&changes.snapshot.registry, Vec::new());
    for collection in &changes.collections {
        let mut segment = registry.changes(collection.properties());
        let mut pages = LazyCell::new(|| changes.staged.scan(collection.rows(), Scan::all(), Deletions::Hidden));
        while segment.needs_documents()
            && let Some(page) = pages.next()
        {
            for row in page?.iter().filter_map(|record| record.value()) {
                segment.see_document(document_bytes(Row::decode(row, collection)?)?)?;
            }
        }
        segments.push(segment);
    }
    let is_unwritten =
        |properties: &_| changes.collections.binary_search_by_key(properties, |known| known.properties()).is_err();
    let unwritten = registry.claimed().into_iter().filter(is_unwritten);
    segments.extend(unwritten.map(|properties| registry.changes(properties)).filter(SegmentChanges::has_fields));
    Ok(segments)
}

pub(super) struct Member {
    pub ticket: Arc<Ticket>,
    /// `None` once it has its verdict.
    work: Option<Box<Work>>,
}

impl Member {
    pub(super) fn new(ticket: Arc<Ticket>, work: Box<Work>) -> Self {
        Self { ticket, work: Some(work) }
    }

    pub(super) fn work(&self) -> &Work {
        self.work.as_ref().expect("the verdict comes last")
    }

    pub(super) fn records_mut(&mut self) -> &mut Records {
        &mut self.work.as_mut().expect("the verdict comes last").records
    }

    pub(super) fn decide(mut self, verdict: Verdict) {
        self.ticket.decide(verdict, self.work.take().expect("the verdict comes last"));
    }
}

impl Drop for Member {
    /// No caller waits for ever, whatever happens to the writer.
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.ticket.decide(Verdict::Panicked(Box::new("the thread that was writing this commit panicked")), work);
        }
    }
}
