//! One transaction on its way into the file: the steps that small and large commits have in common.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::changes::Changes;
use super::validate::Validation;
use crate::database::collection::stored_document::document_bytes;
use crate::database::engine::Failure;
use crate::database::engine::versions::{State, Version};
use crate::database::file::catalog::Counters;
use crate::database::file::locks::CommitNumber;
use crate::database::file::records::LogItems;
use crate::database::options::Durability;
use crate::database::receipt::{CommitToken, Receipt, opening_key};
use crate::database::shared::Shared;
use crate::error::{Error, Result};
use crate::records::{CommittedLayers, Deletions, RecentCuts, Scan, Space};
use crate::registry::{self, SegmentChanges};
use crate::table::Row;

/// A validation of about so many keys is short enough to be done with the journal held, while other commits wait.
const MOST_KEYS_WHILE_OTHERS_WAIT: u64 = 4096;
/// Validating ahead stops after so many rounds, since others may commit as fast as it catches up with them.
const MOST_ROUNDS: usize = 5;

/// Everything that a commit holds.
pub(super) struct Work {
    pub changes: Changes,
    pub durability: Durability,
    segments: Vec<SegmentChanges>,
    /// The last version that it is known to be valid against.
    validated: Arc<Version>,
}

impl Work {
    pub(super) fn new(changes: Changes, durability: Durability) -> Result<Box<Self>> {
        let (segments, validated) = (segment_changes(&changes)?, changes.snapshot.version.clone());
        Ok(Box::new(Self { changes, durability, segments, validated }))
    }

    pub(super) fn database(&self) -> &Arc<Shared> {
        &self.changes.snapshot.database
    }

    /// Whether it is a commit even with no record to write.
    pub(super) fn has_more_than_records(&self) -> bool {
        self.segments.iter().any(SegmentChanges::has_fields) || self.changes.has_cuts()
    }

    /// Its receipt is that of the commit that it read, which must then be as durable as was asked.
    pub(super) fn commit_nothing(&self) -> Result<Receipt> {
        let engine = &self.database().engine;
        if self.durability == Durability::Immediate && engine.may_have_deferred.load(Relaxed) {
            engine.sync()?;
        }
        Ok(Receipt(self.changes.snapshot.version.commit))
    }

    /// The cuts of the `layers` that it follows and its own, for the transactions that are open to be validated against.
    pub(super) fn recent_cuts_over(&self, layers: &CommittedLayers) -> Result<RecentCuts> {
        let mut cuts = layers.recent_cuts.clone();
        if self.changes.has_cuts() {
            cuts.forget_before(self.database().engine.versions.pins()[0]);
        }
        self.changes.for_each_cut(|cut| {
            cuts.add(layers.moment, cut.space, cut.range);
            Ok(())
        })?;
        Ok(cuts)
    }

    /// Validates it with no lock held, until so little is new that the rest can be done with the journal held.
    pub(super) fn validate_ahead(&mut self) -> Result<()> {
        for round in 0..MOST_ROUNDS {
            let latest = self.database().engine.versions.latest();
            let validation =
                Validation { changes: &self.changes, then: &self.validated.layers(), now: &latest.layers() };
            if latest.commit == self.validated.commit || round > 0 && validation.cost() <= MOST_KEYS_WHILE_OTHERS_WAIT {
                break;
            }
            validation.run()?;
            self.validated = latest;
        }
        Ok(())
    }

    /// The last chance to refuse it. The caller has the journal, and `state` is what it will follow.
    pub(super) fn admit(&self, state: &State) -> Result<()> {
        self.changes.staged.cancel.check()?;
        if state.commit == self.validated.commit {
            return Ok(());
        }
        Validation { changes: &self.changes, then: &self.validated.layers(), now: &state.layers }.run()
    }

    /// The records that can be made only once the commit before this one is known: a collection's counters and fields,
    /// and the name of this opening if `is_first` says that it has made no commit yet.
    pub(super) fn last_items(&self, before: &State, is_first: bool) -> Result<LogItems> {
        let mut items = LogItems::default();
        if is_first {
            items.push(Space::HISTORY, &opening_key(before.commit + 1), Some(&self.database().opening));
        }
        for segment in &self.segments {
            // Registering a field is no write that a drop conflicts with.
            if self.will_exist(segment.properties, &before.layers)? {
                let counters = before.layers.value(segment.properties, registry::COUNTERS_KEY)?;
                segment.write(counters.as_deref(), |key, value| items.push(segment.properties, key, Some(value)))?;
            }
        }
        Ok(items)
    }

    fn will_exist(&self, space: Space, before: &CommittedLayers) -> Result<bool> {
        match self.changes.redefined.binary_search_by_key(&space.owner(), |redefined| redefined.owner) {
            Ok(position) => Ok(!self.changes.redefined[position].is_dropped),
            Err(_) => before.holds(Space::DEFINITIONS, &space.owner().0.to_be_bytes()),
        }
    }

    /// Comes when it has succeeded, before any transaction can see that.
    pub(super) fn note_committed(&self, commit: CommitNumber) {
        let database = self.database();
        self.segments.iter().for_each(|segment| segment.note_stored(&database.registry, commit));
        for dropped in self.changes.redefined.iter().filter(|redefined| redefined.is_dropped) {
            database.registry.forget(dropped.owner);
            database.family.forget(dropped.owner);
        }
        let is_kept = |owner| {
            self.changes
                .redefined
                .binary_search_by_key(&owner, |redefined| redefined.owner)
                .is_ok_and(|at| !self.changes.redefined[at].is_dropped)
        };
        self.changes.snapshot.registry.keep_created(is_kept);
    }
}

/// What a commit stores of the IDs that have been handed out.
pub(super) fn counters_of(database: &Shared) -> Counters {
    Counters { next_id: database.family.next_id(), next_collection: database.registry.next_collection() }
}

/// A failure that the commits of a group have in common.
pub(super) struct SharedFailure {
    cause: Arc<Error>,
    is_unknown: bool,
}

impl From<Failure> for SharedFailure {
    fn from(failure: Failure) -> Self {
        Self { is_unknown: matches!(failure, Failure::Unknown(_)), cause: Arc::new(failure.into_error()) }
    }
}

impl SharedFailure {
    pub(super) fn for_commit(&self, database: &Shared, commit: CommitNumber) -> Error {
        match self.is_unknown {
            true => CommitToken { opening: database.opening, commit }.into_error(self.cause.clone()),
            false => Error::new(self.cause.kind(), self.cause.to_string()).with_source(self.cause.clone()),
        }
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
