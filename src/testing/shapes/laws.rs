//! The refusals, disk use and costs that no shape of work may show.

use super::contents::TableContents;
use super::shape::{Room, Shape};
use crate::budget::{TempUse, steps_of};
use crate::{ErrorKind, Records, Result, RowId, Scan};

/// What the work has needed of the disk.
#[derive(Debug, Default)]
pub(super) struct Needs {
    /// The live data, with all that the present step may add.
    bytes: u64,
    peak_bytes: u64,
    /// Snapshots and forks keep whole files, so the model cannot tell how much they need.
    is_unknown: bool,
    has_held_old_versions: bool,
}

impl Needs {
    pub(super) fn expect(&mut self, bytes: u64, shares_files: bool, has_savepoints: bool) {
        (self.bytes, self.peak_bytes, self.is_unknown) = (bytes, self.peak_bytes.max(bytes), shares_files);
        self.has_held_old_versions |= shares_files || has_savepoints;
    }

    /// The one refusal allowed is for the quota, once more than a third of it is needed.
    #[track_caller]
    pub(super) fn judge<T>(&self, room: &Room, result: Result<T>) -> Option<T> {
        let is_over = room.quota_bytes.is_some_and(|quota| self.is_unknown || self.bytes > quota / 3);
        let check = |error: &crate::Error| {
            assert!(is_over && error.kind() == ErrorKind::TempQuota, "{error:?} with {self:?} in {:?}", room.budget);
        };
        result.inspect_err(check).ok()
    }

    pub(super) fn check_disk(&self, room: &Room) {
        let usage = room.budget.usage();
        assert!(usage.peak_temp_bytes() <= room.quota_bytes.unwrap_or(u64::MAX), "{usage:?}");
        let most_bytes = 3 * self.peak_bytes + 2 * room.memory_bytes;
        assert!(self.has_held_old_versions || usage.peak_temp_bytes() < most_bytes, "{usage:?} for {self:?}");
    }
}

/// Work of this size has three tiers of layers at most, and writers wait once a tier is twice as wide as a merge.
pub(super) fn check_layers(records: &Records, room: &Room) {
    let layers = records.layer_count();
    assert!(layers <= 3 * 2 * room.budget.settings().merge_width, "{layers} layers in {:?}", room.budget);
}

/// Short reads cost a search in each layer, whatever lies in their way.
pub(super) fn check_short_reads(records: &Records, contents: &TableContents, shape: &Shape, room: &Room) {
    const STEPS_PER_LAYER: u64 = 200;
    // A run's index passes hidden records by whole blocks. At each end of them, one block is walked.
    const RECORDS_IN_TWO_BLOCKS: u64 = 1200;
    let check = |name: &str, read: &dyn Fn()| {
        let (layers, partly_hidden) = (records.layer_count() as u64, records.partly_hidden_layer_count() as u64);
        let most_steps = STEPS_PER_LAYER * (layers + 2) + RECORDS_IN_TWO_BLOCKS * partly_hidden;
        // The bound is amortised: a read may first have to sort a buffer, make room or find the gaps.
        let steps = (0..3).map(|_| steps_of(read)).min().unwrap();
        assert!(steps <= most_steps, "{name} took {steps} steps in {layers} layers");
    };
    let (table, budget) = (contents.table, &room.budget);
    // Gaps need memory, which cannot be freed while the quota has no room for a buffer.
    let has_gaps = budget.temp_room_bytes(TempUse::Spill) >= budget.memory_limit_bytes();
    check("a lookup", &|| drop(table.get(records, RowId::new(shape.ids as u64 / 2)).unwrap()));
    check("a count", &|| _ = table.count(records).unwrap());
    for scan in [Scan::all().limit(1), Scan::all().reverse().limit(1)] {
        check("a scan of rows", &|| table.scan(records, scan.clone()).for_each(|page| drop(page.unwrap())));
        if let Some(index) = contents.indexes.first().filter(|_| has_gaps) {
            check("a scan of entries", &|| index.scan(records, scan.clone()).for_each(|page| drop(page.unwrap())));
            check("first", &|| _ = index.first(records, shape.key(0, shape.key_bytes)).unwrap());
        }
    }
}
