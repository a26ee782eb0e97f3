//! Stretches of keys that a scan found to hold only deletions, so that the next scan can jump over them.
//!
//! Without them a queue, which keeps deleting its first key, would pass all its deletions for each job. A write into a
//! gap splits it, and a rollback to before its last deletion ends it. Neighbours join only when they are of a size, so
//! a rollback or an older reader loses just the newest small pieces of a long gap. When room runs out, the
//! gaps go that no scan has met since it last did.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::budget::{Budget, Purpose, Reservation, Share, note_steps};
use crate::records::range::successor;
use crate::records::space::Moment;
use crate::run::Direction;

const GAP_BYTES: usize = 256;
/// More pieces in a row than sizes that double can explain are joined at once.
const MOST_PIECES: usize = 32;
/// A fork takes its parent's gaps only if copying them costs next to nothing.
const MOST_INHERITED: usize = 32;

/// From `start` up to `end`, which is excluded. Both are flat keys.
#[derive(Clone)]
pub(crate) struct Gap {
    pub start: Arc<[u8]>,
    pub end: Arc<[u8]>,
    /// When the last of its keys was deleted.
    pub since: Moment,
    /// How many merges the layers that were scanned had been through. A merge can drop a key with its deletion, and a
    /// reader of older layers may still see that key.
    pub merges: u64,
    /// How many deletions it saves a scan.
    pub weight: u64,
}

impl Gap {
    fn bytes(&self) -> usize {
        GAP_BYTES + self.start.len() + self.end.len()
    }

    /// The two must touch or overlap.
    fn joined(self, other: Self) -> Self {
        let (since, merges) = (self.since.max(other.since), self.merges.max(other.merges));
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        Self { start, end, since, merges, weight: self.weight + other.weight }
    }

    fn should_join(&self, upper: &Self) -> bool {
        let (older, newer) = if self.since <= upper.since { (self, upper) } else { (upper, self) };
        2 * newer.weight > older.weight
    }
}

/// The moment of a reader, and how many merges its layers have been through.
#[derive(Clone, Copy)]
pub(crate) struct Standpoint {
    pub moment: Moment,
    pub merges: u64,
}

struct Known {
    gap: Gap,
    /// Since the last sweep.
    was_met: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Gaps {
    /// They do not overlap.
    by_start: BTreeMap<Arc<[u8]>, Known>,
    by_since: BTreeSet<(Moment, Arc<[u8]>)>,
    charge: Option<Reservation>,
}

impl Gaps {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    fn covering(&self, flat_key: &[u8]) -> Option<&Gap> {
        note_steps(1);
        let (_, Known { gap, .. }) = self.by_start.range::<[u8], _>((Unbounded, Included(flat_key))).next_back()?;
        (*flat_key < *gap.end).then_some(gap)
    }

    /// The gap that begins or ends where `gap` stops, for a walk in `direction`.
    fn next_to(&self, gap: &Gap, direction: Direction) -> Option<&Gap> {
        note_steps(1);
        match direction {
            Direction::Forward => self.by_start.get(&gap.end).map(|known| &known.gap),
            Direction::Reverse => self.last_before(&gap.start).filter(|lower| lower.end == gap.start),
        }
    }

    fn last_before(&self, flat_key: &[u8]) -> Option<&Gap> {
        self.by_start.range::<[u8], _>((Unbounded, Excluded(flat_key))).next_back().map(|(_, known)| &known.gap)
    }

    /// The gap that holds `flat_key` for this reader, with all that follow it directly.
    pub(crate) fn around(&self, flat_key: &[u8], direction: Direction, reader: Standpoint) -> Option<Gap> {
        let is_valid = |gap: &&Gap| gap.since <= reader.moment && gap.merges <= reader.merges;
        let first = self.covering(flat_key).filter(is_valid)?;
        let pieces = std::iter::successors(Some(first), |gap| self.next_to(gap, direction).filter(is_valid));
        pieces.inspect(|piece| self.by_start[&piece.start].was_met.store(true, Relaxed)).cloned().reduce(Gap::joined)
    }

    /// Remembers `gap` if there is room.
    pub(crate) fn note(&mut self, mut gap: Gap, budget: &Budget) -> bool {
        if gap.start >= gap.end {
            return false;
        }
        // A scan walks across a known gap unawares if a split or a merge has left no deletion in it.
        while let Some(known) = self.last_before(&gap.end).filter(|known| known.end > gap.start).cloned() {
            self.remove(&known);
            gap = gap.joined(known);
        }
        let pieces_toward = |direction| {
            std::iter::successors(self.next_to(&gap, direction), |piece| self.next_to(piece, direction)).count()
        };
        let is_splintered = pieces_toward(Direction::Forward) + pieces_toward(Direction::Reverse) > MOST_PIECES;
        loop {
            let lower = self.next_to(&gap, Direction::Reverse).filter(|lower| is_splintered || lower.should_join(&gap));
            let upper = self.next_to(&gap, Direction::Forward).filter(|upper| is_splintered || gap.should_join(upper));
            let Some(neighbour) = lower.or(upper).cloned() else {
                self.make_room(gap.bytes(), budget);
                return self.insert(gap, budget);
            };
            self.remove(&neighbour);
            gap = gap.joined(neighbour);
        }
    }

    /// Comes before up to `bytes` are inserted. It leaves as much of the share as it holds, for other stores.
    fn make_room(&mut self, bytes: usize, budget: &Budget) {
        if self.charge.as_ref().is_some_and(|charge| charge.bytes() + bytes > budget.room_in(Share::Notes)) {
            let unmet = self.by_start.values().filter(|known| !known.was_met.swap(false, Relaxed));
            let unmet: Vec<_> = unmet.map(|known| known.gap.clone()).collect();
            unmet.iter().for_each(|gap| self.remove(gap));
        }
    }

    fn insert(&mut self, gap: Gap, budget: &Budget) -> bool {
        let Some(charge) = budget.try_reserve_within(gap.bytes(), Share::Notes) else { return false };
        self.charge.get_or_insert_with(|| Reservation::empty(budget, Purpose::Within(Share::Notes))).absorb(charge);
        self.by_since.insert((gap.since, gap.start.clone()));
        self.by_start.insert(gap.start.clone(), Known { gap, was_met: AtomicBool::new(false) });
        true
    }

    fn remove(&mut self, gap: &Gap) {
        self.by_start.remove(&gap.start);
        self.by_since.remove(&(gap.since, gap.start.clone()));
        self.charge.iter_mut().for_each(|charge| drop(charge.split(gap.bytes())));
    }

    /// Says that `flat_key` has been given a value.
    pub(crate) fn split_at(&mut self, flat_key: &[u8], budget: &Budget) {
        let Some(gap) = self.covering(flat_key).cloned() else { return };
        self.remove(&gap);
        self.make_room(2 * gap.bytes(), budget);
        let weight = gap.weight.div_ceil(2);
        let lower = Gap { end: flat_key.into(), weight, ..gap.clone() };
        let upper = Gap { start: successor(flat_key).into(), weight, ..gap };
        [lower, upper].into_iter().filter(|half| half.start < half.end).for_each(|half| _ = self.insert(half, budget));
    }

    /// Takes out the gaps whose last deletion came after `moment`.
    pub(in crate::records) fn take_after(&mut self, moment: Moment) -> Vec<Gap> {
        let later = self.by_since.iter().rev().take_while(|(since, _)| *since > moment);
        let later: Vec<_> = later.map(|(_, start)| self.by_start[start].gap.clone()).collect();
        later.iter().for_each(|gap| self.remove(gap));
        later
    }

    /// Says that the moments after `moment` have been renumbered, and now end at `present`.
    pub(in crate::records) fn postpone(&mut self, moment: Moment, present: Moment, budget: &Budget) {
        self.take_after(moment).into_iter().for_each(|gap| _ = self.insert(Gap { since: present, ..gap }, budget));
    }

    pub(in crate::records) fn for_fork(&self, budget: &Budget) -> Self {
        let mut copy = Self::default();
        let gaps = self.by_start.values().filter(|_| self.by_start.len() <= MOST_INHERITED);
        gaps.for_each(|known| _ = copy.insert(known.gap.clone(), budget));
        copy
    }
}
