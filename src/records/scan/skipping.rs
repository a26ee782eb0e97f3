//! Jumping over cuts and over the gaps that earlier scans found, and noting new gaps.

use std::sync::Arc;

use crate::error::Result;
use crate::records::cursor::Plan;
use crate::records::history::Gap;
use crate::records::range::{KeyRange, MAX_KEY_BYTES, successor};
use crate::records::space::Moment;
use crate::records::view::View;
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

    /// Takes in a key that was deleted at `moment`. If that lies in a `known` gap, returns the gap's far edge.
    pub(super) fn pass(
        &mut self,
        (flat_key, moment): (&[u8], Moment),
        direction: Direction,
        known: Option<Gap>,
        note_gap: impl Fn(Gap),
    ) -> Option<Arc<[u8]>> {
        let is_forward = direction == Direction::Forward;
        let edge = |is_upper: bool| if is_upper { successor(flat_key).into() } else { Arc::from(flat_key) };
        let note = |this: &mut Self, to: Arc<[u8]>| {
            let ends = this.from.take().map(|from| if is_forward { [from, to] } else { [to, from] });
            let (since, weight) = (this.since, this.deletions.max(1));
            ends.into_iter().for_each(|[start, end]| note_gap(Gap { start, end, since, merges: 0, weight }));
        };
        if let Some(gap) = known {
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

/// The cut that a scan is in or will come to.
pub(super) enum NextCut {
    Unknown,
    At(KeyRange),
    None,
}

impl NextCut {
    /// If a cut holds the committed `key`, what is left of `plan` beyond it.
    #[inline(never)]
    pub(super) fn plan_past(&mut self, key: &[u8], plan: &Plan, view: &View) -> Result<Option<Plan>> {
        if !matches!(self, Self::At(cut) if !cut.is_left_at(key, plan.direction)) {
            *self = view.cut_from(plan.space, key, plan.direction)?.map_or(Self::None, |cut| Self::At(cut.range));
        }
        Ok(match (&*self, plan.direction) {
            (Self::At(cut), Direction::Reverse) if cut.contains(key) => Some(plan.starting_at(&cut.start)),
            (Self::At(cut), Direction::Forward) if cut.contains(key) => Some(match &cut.end {
                Some(end) => plan.starting_at(end),
                None => plan.starting_at(&vec![u8::MAX; MAX_KEY_BYTES + 1]),
            }),
            _ => None,
        })
    }
}
