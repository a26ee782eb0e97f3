//! All that changes in one store, under its one lock.

use std::ops::Range;

use super::gaps::{Gaps, Standpoint};
use crate::budget::{Backoff, Budget};
use crate::error::Error;
use crate::records::layers::{Closed, Layer, Stack};
use crate::records::space::Moment;

/// An open savepoint.
#[derive(Clone, Copy)]
pub(in crate::records) struct Mark {
    pub serial: u64,
    pub moment: Moment,
}

/// How much a store has on disk.
#[derive(Clone, Copy, Default)]
pub(super) struct DiskSize {
    pub bytes: u64,
    pub keys: u64,
}

/// What a store's merges remember from one to the next.
#[derive(Default)]
pub(super) struct MergeLog {
    /// A rollback to before this moment abandons the running merge.
    pub running_until: Moment,
    /// At the last survey, and how much of that was alive.
    pub surveyed: DiskSize,
    pub live_bytes: u64,
    /// Set when records died without a write that a survey would follow: once no savepoint is older than this.
    pub survey_after: Option<Moment>,
    /// Describes the layers when they were last found to have no room to give.
    pub tidied: Option<u64>,
    pub backoff: Backoff,
    /// What a merge found, until the store's next write reports it.
    pub damage: Option<Error>,
}

#[derive(Default)]
pub(in crate::records) struct State {
    pub stack: Stack,
    pub marks: Vec<Mark>,
    pub gaps: Gaps,
    /// Changes when moments come to mean something else, so that older views no longer share the gaps.
    pub branch: u64,
    /// A rollback to before this moment outdates what the store's view has memorized.
    pub memos_valid_from: Moment,
    pub(super) merges: u64,
    /// What came up to this moment was written before the store was forked.
    pub(super) forked_at: Moment,
    /// When a space was last retired, if one ever was.
    pub(super) retired_at: Option<Moment>,
    pub(super) log: MergeLog,
}

impl State {
    pub(in crate::records) fn standpoint(&self) -> Standpoint {
        Standpoint { moment: self.stack.moment(), merges: self.merges }
    }

    /// The earliest moment that the store can still be at.
    pub(super) fn oldest_moment(&self) -> Moment {
        self.marks.first().map_or(Moment::MAX, |mark| mark.moment)
    }

    pub(super) fn savepoints_after(&self, moment: Moment) -> impl Iterator<Item = Moment> {
        self.marks[self.marks.partition_point(|mark| mark.moment <= moment)..].iter().map(|mark| mark.moment)
    }

    pub(super) fn disk_size(&self) -> DiskSize {
        let runs = self.stack.closed.layers.iter().filter_map(|layer| layer.slot.runs());
        runs.fold(DiskSize::default(), |sum, runs| DiskSize {
            bytes: sum.bytes + runs.stored_bytes,
            keys: sum.keys + runs.keys,
        })
    }

    /// Puts `layers` in the place of some closed ones.
    pub(super) fn splice(&mut self, positions: Range<usize>, layers: impl IntoIterator<Item = Layer>, budget: &Budget) {
        let (before, after) =
            (&self.stack.closed.layers[..positions.start], &self.stack.closed.layers[positions.end..]);
        // The old list goes last, so that whatever is kept stays pinned throughout.
        self.stack.closed =
            Closed::new(before.iter().cloned().chain(layers).chain(after.iter().cloned()).collect(), budget);
    }

    pub(super) fn close_top(&mut self, budget: &Budget) {
        if let Some(top) = self.stack.top.take() {
            let end = self.stack.closed.layers.len();
            self.splice(end..end, [top.clone()], budget);
        }
    }

    /// Where `layers` are among the closed ones, if all of them still are.
    pub(super) fn positions_of(&self, layers: &[Layer]) -> Option<Range<usize>> {
        let closed = &self.stack.closed.layers;
        let start =
            closed.partition_point(|layer| layers.first().is_some_and(|first| layer.slot.start < first.slot.start));
        let found = closed.get(start..start + layers.len())?;
        found.iter().zip(layers).all(|(found, layer)| found.is_same(layer)).then_some(start..start + layers.len())
    }

    /// Drops the layers after `moment`, and lowers the bound of the one that it falls in.
    pub(super) fn cut(&mut self, moment: Moment, budget: &Budget) {
        let (old_top, old_closed) = (self.stack.top.take(), self.stack.closed.clone());
        let (len, whole) = (old_closed.layers.len(), old_closed.layers.partition_point(|layer| layer.bound <= moment));
        let cut = old_closed.layers.get(whole).or(old_top.as_ref()).filter(|layer| layer.slot.start < moment);
        // A buffer can take writes again, and runs can be merged.
        self.stack.top = cut.map(|layer| Layer::pinned(layer.slot.clone(), moment));
        let cut_runs = self.stack.top.take_if(|layer| layer.slot.runs().is_some());
        if cut_runs.is_some() {
            self.log.survey_after = Some(0);
        }
        if whole < len || cut_runs.is_some() {
            self.splice(whole..len, cut_runs, budget);
            self.log.surveyed.bytes = self.log.surveyed.bytes.min(self.disk_size().bytes);
            self.log.surveyed.keys = self.log.surveyed.keys.min(self.disk_size().keys);
            self.log.live_bytes = self.log.live_bytes.min(self.log.surveyed.bytes);
        }
        self.forked_at = self.forked_at.min(moment);
        self.retired_at = self.retired_at.map(|retired_at| retired_at.min(moment));
    }
}
