//! Jumping over the gaps that earlier scans found, and noting new ones.

use std::sync::Arc;

use crate::budget::Budget;
use crate::records::range::successor;
use crate::records::space::Moment;
use crate::records::view::Frozen;
use crate::run::Direction;

/// Passing so many deletions costs about as much as a jump.
const LEAST_DELETIONS: u64 = 32;

/// The deletions that a scan has passed since its last live key or gap.
#[derive(Default)]
pub(super) struct Passed {
    /// The edge at which it began, as a flat key.
    from: Option<Arc<[u8]>>,
    deletions: u64,
    since: Moment,
}

impl Passed {
    /// The scan has met a live key.
    #[inline]
    pub(super) fn end(&mut self) {
        if self.from.is_some() {
            *self = Self::default();
        }
    }

    /// Takes in a key that was deleted at `moment`. If that lies in a gap, returns the gap's far edge.
    pub(super) fn pass(
        &mut self,
        flat_key: &[u8],
        moment: Moment,
        (view, budget, direction): (&Frozen, &Budget, Direction),
    ) -> Option<Arc<[u8]>> {
        let is_forward = direction == Direction::Forward;
        let edge = |is_upper: bool| if is_upper { successor(flat_key).into() } else { Arc::from(flat_key) };
        let note = |this: &mut Self, to: Arc<[u8]>| {
            let ends = this.from.take().map(|from| if is_forward { [from, to] } else { [to, from] });
            ends.into_iter().for_each(|ends| view.note_gap(ends, this.since, this.deletions.max(1), budget));
        };
        if let Some(gap) = view.gap_around(flat_key, direction) {
            let (near, far) = if is_forward { (gap.start, gap.end) } else { (gap.end, gap.start) };
            // However short, it saves the next scan a jump.
            note(self, near);
            *self = Self { from: Some(far.clone()), ..Self::default() };
            return Some(far);
        }
        self.from.get_or_insert_with(|| edge(!is_forward));
        (self.deletions, self.since) = (self.deletions + 1, self.since.max(moment));
        if self.deletions == LEAST_DELETIONS {
            let to = edge(is_forward);
            note(self, to.clone());
            *self = Self { from: Some(to), ..Self::default() };
        }
        None
    }
}
