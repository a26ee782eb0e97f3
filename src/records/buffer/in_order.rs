//! Reading a buffer in key order, for a scan or a spill.

use std::ops::ControlFlow;

use super::order::{Item, Order, Walk};
use super::record::{LaneId, Offset};
use super::sort::AHEAD;
use super::{Buffer, KeyVersion, Versions};
use crate::budget::sync::{RwLockReadGuard, RwLockWriteGuard};
use crate::error::Result;
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind};
use crate::run::Direction;

/// A spill takes so many keys from the order at a time, so that its prefetching seldom has to start over.
const VISITED_TOGETHER: usize = 1024;

impl Buffer {
    pub(super) fn sorted(&self) -> RwLockReadGuard<'_, Order> {
        let order = self.order.read();
        if order.is_current(&self.arena) {
            return order;
        }
        drop(order);
        let mut order = self.order.write();
        if !order.is_current(&self.arena) {
            order.update(&self.arena, &self.lanes, self.keys);
        }
        RwLockWriteGuard::downgrade(order)
    }

    /// Whether a pass over the arena meets each lane's keys in order, and such passes cost less than sorting.
    fn is_in_order(&self) -> bool {
        self.lanes.len() <= 2 && self.lanes.iter().all(|lane| lane.unordered_keys == 0)
    }

    /// Does the sorting that [`Buffer::for_each_key`] needs.
    pub(in crate::records) fn sort(&self) {
        if !self.is_in_order() {
            drop(self.sorted());
        }
    }

    /// Visits the keys of `range` that are visible at `bound`, for as long as `visit` returns true.
    pub(in crate::records) fn scan(
        &self,
        (space, range, direction): (Space, &KeyRange, Direction),
        bound: Moment,
        mut visit: impl FnMut(&[u8], KeyVersion<'_>) -> bool,
    ) {
        let Some(lane) = self.lane_of(space) else { return };
        let from = if direction == Direction::Forward { Some(&range.start[..]) } else { range.end.as_deref() };
        let walk = Walk { lane, from, direction, end: self.offset_of(bound) };
        let lines = self.lanes[lane as usize].lines_per_record();
        let _ = self.sorted().walk(&walk, &self.arena, |keys| {
            let at = |step: usize| match direction {
                Direction::Forward => keys.get(step).map(|key| &key.offset),
                Direction::Reverse => keys.get(keys.len().wrapping_sub(step + 1)).map(|key| &key.offset),
            };
            let prefetch = |step| at(step).into_iter().for_each(|&offset| self.arena.prefetch(offset, lines));
            (0..AHEAD / 2).for_each(prefetch);
            for (step, &offset) in (0..).map_while(at).enumerate().filter(|(_, offset)| **offset < walk.end) {
                prefetch(step + AHEAD / 2);
                let first = self.arena.get(offset);
                let is_inside = !range.is_left_at(first.key, direction);
                if !is_inside || !self.versions(first).at(bound).is_none_or(|version| visit(first.key, version)) {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        });
    }

    /// Visits all of a lane's keys in order.
    #[inline]
    pub(in crate::records) fn for_each_key(
        &self,
        id: LaneId,
        mut visit: impl FnMut(Versions<'_>) -> Result<()>,
    ) -> Result<()> {
        let lane = &self.lanes[id as usize];
        if self.is_in_order() {
            return self.arena.try_for_each_first(
                0,
                #[inline(always)]
                |offset, own, _| if own == id { visit(self.versions(self.arena.get_again(offset))) } else { Ok(()) },
            );
        }
        let (lines, mut offsets) = (lane.lines_per_record(), Vec::with_capacity(VISITED_TOGETHER));
        let mut visit_all = |offsets: &mut Vec<Offset>| {
            offsets.iter().take(AHEAD).for_each(|&offset| self.arena.prefetch(offset, lines));
            for (start, group) in (0..).step_by(4 * AHEAD).zip(offsets.chunks(4 * AHEAD)) {
                if lane.space.kind() == SpaceKind::Counts {
                    self.prefetch_replacements(group);
                }
                for (position, &offset) in (start..).zip(group) {
                    offsets.get(position + AHEAD).into_iter().for_each(|&offset| self.arena.prefetch(offset, lines));
                    visit(self.versions(self.arena.get(offset)))?;
                }
            }
            offsets.clear();
            Ok(())
        };
        let walk = Walk { lane: id, from: None, direction: Direction::Forward, end: Offset::MAX };
        let failure = self.sorted().walk(&walk, &self.arena, |keys: &[Item]| {
            offsets.extend(keys.iter().map(|key| key.offset));
            let visited = if offsets.len() >= VISITED_TOGETHER { visit_all(&mut offsets) } else { Ok(()) };
            visited.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        failure.break_value().map_or_else(|| visit_all(&mut offsets), Err)
    }

    /// A key that was written again is two more cache misses away, which many keys can take together.
    fn prefetch_replacements(&self, keys: &[Offset]) {
        keys.iter().for_each(|&offset| self.arena.prefetch(offset, 1));
        let replaced = keys.iter().map(|&offset| self.arena.get(offset)).filter(|first| first.is_replaced);
        let hashes: Vec<_> = replaced.map(|first| self.hash_of(&first)).collect();
        hashes.iter().for_each(|&hash| self.table.hint().prefetch(hash));
        hashes.iter().for_each(|&hash| self.prefetch_latest(hash));
    }
}
