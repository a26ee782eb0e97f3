//! All that is committed at one moment, and reading it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::recent_cuts::RecentCuts;
use super::stored::StoredLayer;
use crate::budget::Budget;
use crate::error::Result;
use crate::records::cursor::{Cursor, Origin, Plan, Tournament};
use crate::records::layers::{Contents, Layer, Streak};
use crate::records::lookup::{Filtering, Probe, Visit, find_in};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind, sum_of_changes};
use crate::records::spill::Value;
use crate::run::{Direction, FilterKey, KeyHash, ValueKind};

#[derive(Clone)]
pub(crate) struct CommittedLayers {
    /// The tail's. Oldest first, as are the others.
    pub(super) logged: Vec<Layer>,
    pub stored: Arc<[StoredLayer]>,
    pub moment: Moment,
    /// A key that was deleted up to this moment may have left no trace.
    pub forgotten: Moment,
    pub recent_cuts: RecentCuts,
    pub filter_key: FilterKey,
    /// For each of a few sets of spaces, the layer in which lookups last found their keys.
    streaks: Arc<[Streak; 16]>,
}

/// What a lookup found, and how many layers that may have held the key it had to pass first.
pub(crate) struct Found {
    pub is_present: bool,
    pub passed_layers: u64,
}

impl CommittedLayers {
    pub(crate) fn new(stored: Vec<StoredLayer>, filter_key: FilterKey) -> Self {
        let (logged, recent_cuts, streaks) = Default::default();
        Self { logged, stored: stored.into(), moment: 0, forgotten: 0, recent_cuts, filter_key, streaks }
    }

    /// The same tail, over other stored layers. The oldest drains into nothing.
    pub(crate) fn with_stored(&self, mut stored: Vec<StoredLayer>) -> Self {
        stored.iter_mut().take(1).for_each(|oldest| oldest.is_draining = false);
        Self { stored: stored.into(), ..self.clone() }
    }

    pub(super) fn with_tail(&self, logged: Vec<Layer>, moment: Moment) -> Self {
        let (stored, recent_cuts, streaks) = (self.stored.clone(), self.recent_cuts.clone(), self.streaks.clone());
        Self { logged, moment, stored, recent_cuts, streaks, ..*self }
    }

    /// With `layers` on top of the stored ones, in the place of the tail.
    pub(crate) fn with_tail_stored(&self, layers: impl IntoIterator<Item = StoredLayer>) -> Self {
        Self { logged: Vec::new(), stored: self.stored.iter().cloned().chain(layers).collect(), ..self.clone() }
    }

    /// Panics unless each layer's pieces are in order, and no record is dated after the last commit.
    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn check_invariants(&self) {
        assert!(self.stored.first().is_none_or(|oldest| !oldest.is_draining), "the oldest layer drains");
        assert!(self.logged.iter().map(|layer| layer.bound).chain([self.moment]).is_sorted());
        for pieces in self.stored.iter().map(StoredLayer::pieces) {
            assert!(pieces.is_sorted_by(|lower, upper| lower.last.bytes() < upper.first.bytes()), "pieces overlap");
            assert!(
                pieces.iter().all(|piece| piece.first.bytes() <= piece.last.bytes() && piece.latest <= self.moment)
            );
        }
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.stored.iter().map(StoredLayer::bytes).sum()
    }

    pub(crate) fn has_tail(&self) -> bool {
        !self.logged.is_empty()
    }

    /// Newest first.
    pub(super) fn tail_origins(&self) -> impl Iterator<Item = Origin> {
        self.logged.iter().rev().map(|layer| Origin::Committed(layer.slot.clone(), layer.bound))
    }

    /// Newest first.
    pub(in crate::records) fn origins(&self) -> impl Iterator<Item = Origin> {
        self.tail_origins().chain(self.stored.iter().rev().map(StoredLayer::origin))
    }

    /// False only if the space has no records.
    pub(crate) fn may_hold(&self, space: Space) -> bool {
        let (start, end) = (space.flatten(&[]), space.flat_end());
        self.has_tail() || self.stored.iter().any(|layer| layer.run_set().may_hold(space, &start, &end))
    }

    /// Every space that may have records.
    pub(crate) fn spaces(&self) -> Result<BTreeSet<Space>> {
        spaces_of(self.origins())
    }

    /// Shows `visit` each layer's version of a key, newest first. Stored layers are asked only from `oldest` up, and
    /// the number of them that had to be passed is returned.
    #[inline]
    pub(super) fn find(&self, probe: &Probe<'_>, oldest: usize, mut visit: impl Visit) -> Result<u64> {
        for layer in self.logged.iter().rev() {
            if find_in(&layer.slot, layer.bound, probe, Filtering::By(&|| probe.filter_hash()), &mut visit)?.is_break()
            {
                return Ok(0);
            }
        }
        let (hash, asked) = (OnceCell::new(), std::cell::Cell::new(0_u64));
        let hash = || {
            asked.set(asked.get() + 1);
            *hash.get_or_init(|| KeyHash::under(self.filter_key, probe.space.0, probe.key))
        };
        let streak = &self.streaks[(probe.space.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize];
        let (mut found_in, mut passed) = (None, 0);
        for (position, layer) in self.stored.iter().enumerate().skip(oldest).rev() {
            let filtering = if streak.trusts(position) { Filtering::None } else { Filtering::By(&hash) };
            if find_in(&layer.slot, Moment::MAX, probe, filtering, &mut visit)?.is_break() {
                found_in = Some(position);
                break;
            }
            // No merge would save asking the oldest.
            passed = if position > 0 { asked.get() } else { passed };
        }
        streak.note(found_in);
        Ok(passed)
    }

    /// Appends the key's value to `out`. For a count, that is each layer's change to it.
    #[inline]
    pub(crate) fn get(&self, space: Space, key: &[u8], mut out: Option<&mut Vec<u8>>) -> Result<Found> {
        let mut is_present = false;
        let passed_layers = self.find(&Probe::new(space, key), 0, |_, value: Value<'_>| {
            is_present = !matches!(value, Value::Deleted);
            match (value, out.as_deref_mut()) {
                (Value::Bytes(bytes), Some(out)) => out.extend_from_slice(bytes),
                (Value::Large { source, reference }, Some(out)) => source.append_large_value(reference, out)?,
                (Value::Packed { source, packed }, Some(out)) => source.unpack(packed, out)?,
                _ => {}
            }
            Ok(if space.kind() == SpaceKind::Counts { Continue(()) } else { Break(()) })
        })?;
        Ok(Found { is_present, passed_layers })
    }

    #[inline]
    pub(crate) fn holds(&self, space: Space, key: &[u8]) -> Result<bool> {
        Ok(self.get(space, key, None)?.is_present)
    }

    pub(crate) fn value(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        Ok(self.get(space, key, Some(&mut value))?.is_present.then_some(value))
    }

    pub(crate) fn count(&self, space: Space, key: &[u8]) -> Result<i64> {
        sum_of_changes(&self.value(space, key)?.unwrap_or_default())
    }

    /// Shows `visit` the keys of `range` that have a value, in order, until it has found something.
    pub(crate) fn for_each_key<T>(
        &self,
        space: Space,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        walk(self.origins(), space, range, |cursor| match cursor.at().entry.kind {
            ValueKind::Deleted => Ok(Continue(())),
            _ => visit(cursor.key()),
        })
    }

    /// Takes the keys of `range` out of the stored layers. There must be no tail.
    pub(crate) fn cut_out(&mut self, space: Space, range: &KeyRange, budget: &Budget) -> Result<()> {
        debug_assert!(!self.has_tail());
        let [start, end] = space.flat_bounds(range);
        let rests = self.stored.iter().filter_map(|layer| layer.without_keys([&start, &end], budget).transpose());
        *self = self.with_stored(rests.collect::<Result<_>>()?);
        Ok(())
    }
}

pub(super) fn spaces_of(origins: impl Iterator<Item = Origin>) -> Result<BTreeSet<Space>> {
    let mut spaces = BTreeSet::new();
    for origin in origins {
        match origin.slot().map(|slot| slot.contents()) {
            Some(Contents::Buffer(buffer)) => spaces.extend(buffer.lanes().map(|(_, lane)| lane.space)),
            Some(Contents::Runs(runs)) => runs.for_each_space(|space, _| _ = spaces.insert(space))?,
            None => {}
        }
    }
    Ok(spaces)
}

/// Shows `visit` the newest version of each key that `origins` have in `range`, until it has found something.
pub(super) fn walk<T>(
    origins: impl Iterator<Item = Origin>,
    space: Space,
    range: &KeyRange,
    mut visit: impl FnMut(&Cursor) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    if range.is_empty() {
        return Ok(None);
    }
    let plan = Plan { space, range: range.clone(), direction: Direction::Forward, is_merge: false };
    let (mut tournament, mut key) = (Tournament::open(Origin::for_plan(origins, &plan).0, &plan, 8)?, Vec::new());
    while let Some(cursor) = tournament.first(&plan)? {
        if let Break(found) = visit(cursor)? {
            return Ok(Some(found));
        }
        cursor.key().clone_into(&mut key);
        while tournament.next_of_key(&key, &plan)?.is_some() {}
    }
    Ok(None)
}
