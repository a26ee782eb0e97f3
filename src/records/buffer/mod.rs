//! A buffer, elsewhere called a memtable: an append-only arena of records, a hash table to find them, and a lazy order
//! to scan them.
//!
//! A record's place in the arena is also its moment in the store's history, so a reader with a bound simply ignores
//! what lies past it. After `put a=1`, `put b=2`, a savepoint and `put a=3`:
//!
//! ```text
//! arena   [ a=1 ][ b=2 ]|[ a=3, previous → a=1 ]        table   a → a=3, b → b=2
//!                       ^ the savepoint's moment         order   a=1, b=2
//! ```
//!
//! Without the savepoint, `a=3` would have replaced `a=1` in place. Keys that are known to be new stay out of the table
//! until someone needs them there. Nothing here reserves memory: a write says what it lacks, and is tried again once
//! that is paid.

mod arena;
mod hashing;
mod lane;
mod order;
mod sort;
mod table;

use std::ops::ControlFlow;

use foldhash::HashMap;

pub(super) use self::arena::LaneId;
use self::arena::{Arena, Funds, Head, Offset, Stored, long_value_bytes, record_bytes};
use self::hashing::Hashing;
pub(super) use self::lane::Lane;
use self::order::{Item, Order, Walk};
use self::sort::{AHEAD, first_records};
pub(super) use self::table::TableHint;
use self::table::{HashTable, Position};
use super::change::{Change, Lookup, Parts, Write, Writes, table_hash};
use super::range::KeyRange;
use super::space::{Moment, Space, SpaceKind};
use crate::budget::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use crate::budget::{Budget, Purpose, Reservation, Slab};
use crate::error::Result;
use crate::run::{Direction, key_prefix, wide_key_prefix};

/// The buffer itself, with its slot.
const FIXED_BYTES: usize = 768;
/// A lane, in two collections that grow by doubling, and the root of its order.
const LANE_BYTES: usize = 208;

/// So many lanes are quicker to go through than to hash.
const FEW_LANES: usize = 8;
/// A spill takes so many keys from the order at a time, so that its prefetching seldom has to start over.
const VISITED_TOGETHER: usize = 1024;

/// What one buffer learned for the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Forecast {
    /// How many keys its hash table held for each MiB.
    pub keys_per_mib: usize,
    pub is_rising: bool,
}

/// Aligned so that a lock which a lookup writes to shares no cache line with what a spill reads meanwhile.
#[repr(align(64))]
pub(super) struct Buffer {
    start: Moment,
    arena: Arena,
    keys: usize,
    table: HashTable,
    hashing: Hashing,
    /// The table is first made large enough for this many keys.
    expected_keys: usize,
    /// The size at which it stops taking writes.
    full_bytes: usize,
    lanes: Vec<Lane>,
    lane_ids: HashMap<Space, LaneId>,
    order: RwLock<Order>,
    funds: Funds,
}

/// A key's value or deletion, and the moment at which it took effect.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub moment: Moment,
    pub value: Option<&'a [u8]>,
}

/// A key with all its versions in one buffer.
pub(super) struct Versions<'a> {
    buffer: &'a Buffer,
    version: Stored<'a>,
}

impl<'a> Versions<'a> {
    #[inline]
    pub(super) fn key(&self) -> &'a [u8] {
        self.version.key
    }

    /// Whether nothing below the buffer has a value for the key.
    #[inline]
    pub(super) fn is_fresh(&self) -> bool {
        self.version.head.is_fresh
    }

    /// The one that is visible at `bound`, which must not rise from call to call.
    #[inline(always)]
    pub(super) fn at(&mut self, bound: Moment) -> Option<Version<'a>> {
        self.version = self.buffer.arena.version_before(self.version, self.buffer.offset_of(bound))?;
        Some(Version { moment: self.buffer.moment_of(&self.version), value: self.version.value })
    }
}

impl Buffer {
    /// With a forecast, it is expected to fill.
    pub(super) fn new(budget: &Budget, start: Moment, full_bytes: usize, forecast: Option<Forecast>) -> Self {
        Self {
            start,
            arena: Arena::new(budget.settings().chunk_bytes, forecast.map_or(0, |_| full_bytes)),
            keys: 0,
            table: HashTable::default(),
            hashing: Hashing::new(forecast.is_some()),
            expected_keys: forecast.map_or(0, |forecast| (forecast.keys_per_mib * (full_bytes >> 10)) >> 10),
            full_bytes,
            lanes: Vec::new(),
            lane_ids: HashMap::default(),
            order: RwLock::default(),
            funds: Funds { charge: Reservation::empty(budget, Purpose::Buffer), credit: 0 },
        }
    }

    pub(super) fn budget(&self) -> &Budget {
        self.funds.charge.budget()
    }

    pub(super) fn start(&self) -> Moment {
        self.start
    }

    #[inline]
    pub(super) fn end(&self) -> Moment {
        self.start + Moment::from(self.arena.end())
    }

    /// A record is visible at every bound past its first byte.
    #[inline]
    fn moment_of(&self, record: &Stored<'_>) -> Moment {
        self.start + Moment::from(record.offset) + 1
    }

    #[inline]
    fn offset_of(&self, bound: Moment) -> Offset {
        Offset::try_from(bound.saturating_sub(self.start)).unwrap_or(Offset::MAX)
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.funds.charge.bytes()
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        self.funds.charge.bytes() - self.funds.credit - self.arena.room()
    }

    /// Whether more should go to another buffer.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.used_bytes() + self.arena.coming_bytes() >= self.full_bytes
    }

    pub(super) fn forecast(&self) -> Forecast {
        let keys_per_mib = (self.table.len() << 10) / (self.used_bytes() >> 10).max(1);
        Forecast { keys_per_mib, is_rising: self.lanes.iter().all(Lane::is_rising) }
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = (LaneId, &Lane)> {
        (0..).zip(&self.lanes).filter(|(_, lane)| lane.keys > 0)
    }

    /// Whether its moments understate its size.
    pub(super) fn has_long_values(&self) -> bool {
        self.arena.has_long_values()
    }

    pub(super) fn deposit(&mut self, reservation: Reservation) {
        self.funds.credit += reservation.bytes();
        self.funds.charge.absorb(reservation);
    }

    /// Applies all of `writes`, or none and returns how many more bytes must be deposited first.
    ///
    /// A version that came after `highest_pin` may be replaced in place.
    #[inline]
    pub(super) fn write<'a>(&mut self, writes: impl Writes<'a>, highest_pin: Moment) -> Result<(), usize> {
        let (mut chunk_bytes, mut long_bytes) = (0, 0);
        for write in writes.clone() {
            chunk_bytes += record_bytes(write.key.len(), write.change.value_len());
            long_bytes += long_value_bytes(write.change.value_len());
            self.hash_lane_for(&write)?;
        }
        self.hash_wanted_lanes()?;
        let is_new = self.table.memory_bytes() == 0;
        let table_words = self.table.grown_words(writes.len() + if is_new { self.expected_keys } else { 0 });
        let mut needed = writes.len() * (order::BYTES_PER_KEY + LANE_BYTES) + usize::from(is_new) * FIXED_BYTES;
        needed += long_bytes + table_words.map_or(0, Slab::<u64>::cost);
        if chunk_bytes > self.arena.room() {
            let sizes = writes.clone().map(|write| record_bytes(write.key.len(), write.change.value_len()));
            needed += self.arena.growth(sizes);
        }
        if needed > self.funds.credit {
            return Err(needed - self.funds.credit);
        }
        if let Some(words) = table_words {
            self.funds.spend(usize::from(is_new) * FIXED_BYTES);
            self.grow_table(words);
        }
        // Counts are written last, so their latest versions load while the other records are copied.
        writes
            .clone()
            .filter(|write| matches!(write.change, Change::Add(_)))
            .for_each(|write| self.prefetch_latest(write.hash()));
        for write in writes {
            self.apply(write, highest_pin);
        }
        Ok(())
    }

    /// The caller has seen to it that the funds suffice.
    fn grow_table(&mut self, words: usize) {
        self.funds.spend(Slab::<u64>::cost(words));
        self.funds.refund(self.table.memory_bytes());
        self.table.grow(words);
    }

    #[inline(always)]
    fn apply(&mut self, write: Write<'_>, highest_pin: Moment) {
        let Write { space, key, change, .. } = write;
        let id = self.lane_of(space).unwrap_or_else(|| self.add_lane(&write));
        let (lane, prefix) = (&mut self.lanes[id as usize], wide_key_prefix(key));
        let (is_unordered, is_insert) = (prefix <= lane.highest && lane.keys > 0, matches!(change, Change::Insert(_)));
        (lane.lowest, lane.highest) = (prefix.min(lane.lowest), prefix.max(lane.highest));
        lane.has_had_deletions |= change.is_deletion();
        let may_be_here = is_unordered && (lane.has_had_deletions || !is_insert);
        let hash = lane.is_hashed.then(|| write.hash());
        let found = hash.filter(|&hash| may_be_here && self.table.may_have(hash)).map(|hash| self.find(hash, id, key));
        let (position, latest) = found.map_or((None, None), |(position, latest)| (Some(position), latest));
        let count_bytes;
        let value = match change {
            Change::Put(value) | Change::Insert(value) => Some(value),
            Change::Delete => None,
            // Each version holds this buffer's total so far, so within a buffer counts are like any other value.
            Change::Add(change) => {
                count_bytes = latest.map_or(0, |latest| total_of(&latest)).wrapping_add(change).to_le_bytes();
                Some(Parts(&[], &count_bytes))
            }
        };
        let head = if let Some(latest) = latest {
            let Stored { offset, head, .. } = latest;
            if self.moment_of(&latest) > highest_pin && latest.value.map(<[u8]>::len) == value.map(Parts::len) {
                return value.into_iter().for_each(|value| self.arena.overwrite(offset, head, key.len(), value));
            }
            let links = Some(self.arena.links_after(&latest));
            self.arena.set_replaced(offset, true);
            Head { links, ..head }
        } else {
            self.funds.spend(order::BYTES_PER_KEY);
            let lane = &mut self.lanes[id as usize];
            (self.keys, lane.keys) = (self.keys + 1, lane.keys + 1);
            lane.unordered_keys = lane.unordered_keys.saturating_add(is_unordered.into());
            lane.bytes += (key.len() + change.value_len()) as u64;
            Head { lane: id, links: None, is_fresh: is_insert }
        };
        let offset = self.arena.push(head, key, value, &mut self.funds);
        match (hash, position) {
            (Some(hash), Some(position)) => self.table.set(position, hash, offset),
            (Some(hash), None) => self.table.add(hash, offset),
            (None, _) => {}
        }
    }

    #[inline]
    fn lane_of(&self, space: Space) -> Option<LaneId> {
        // Most transactions write to a handful of spaces.
        match self.lanes.len() {
            ..=FEW_LANES => self.lanes.iter().position(|lane| lane.space == space).map(|lane| lane as LaneId),
            _ => self.lane_ids.get(&space).copied(),
        }
    }

    #[cold]
    fn add_lane(&mut self, first: &Write<'_>) -> LaneId {
        self.funds.spend(LANE_BYTES);
        self.lanes.push(Lane::new(first.space, self.hashing.begins_with(first)));
        if self.lanes.len() > FEW_LANES {
            let unlisted = (0..).zip(&self.lanes).skip(self.lane_ids.len());
            self.lane_ids.extend(unlisted.map(|(id, lane)| (lane.space, id)));
        }
        self.lanes.len() as LaneId - 1
    }

    /// The key's latest record.
    #[inline(always)]
    fn find(&self, hash: u32, lane: LaneId, key: &[u8]) -> (Position, Option<Stored<'_>>) {
        self.table.find(hash, |offset| {
            Some(self.arena.get(offset)).filter(|found| found.head.lane == lane && is_same(found.key, key))
        })
    }

    #[inline]
    fn hash_of(&self, record: &Stored<'_>) -> u32 {
        table_hash(self.lanes[record.head.lane as usize].space, record.key)
    }

    /// The versions of the key that `record` has.
    #[inline(always)]
    fn versions<'a>(&'a self, record: Stored<'a>) -> Versions<'a> {
        let latest = record.is_replaced.then(|| self.find(self.hash_of(&record), record.head.lane, record.key).1);
        Versions { buffer: self, version: latest.flatten().unwrap_or(record) }
    }

    #[inline]
    pub(super) fn table_hint(&self) -> TableHint {
        self.table.hint()
    }

    /// For a key that is probably here, and whose place in the table is probably in the cache.
    #[inline]
    fn prefetch_latest(&self, hash: u32) {
        self.table.find(hash, Some).1.into_iter().for_each(|offset| self.arena.prefetch(offset, 2));
    }

    #[inline]
    pub(super) fn get(&self, space: Space, key: &[u8], hash: u32, bound: Moment) -> Lookup<&[u8]> {
        let lane = self.lane_of(space).filter(|&lane| wide_key_prefix(key) <= self.lanes[lane as usize].highest);
        let latest = lane.and_then(|lane| match self.lanes[lane as usize].is_hashed {
            true if self.table.may_have(hash) => self.find(hash, lane, key).1,
            true => None,
            false => self.find_in_order(lane, key),
        });
        let version = latest.and_then(|latest| self.arena.version_before(latest, self.offset_of(bound)));
        version.map_or(Lookup::Absent, |version| version.value.map_or(Lookup::Deleted, Lookup::Found))
    }

    fn sorted(&self) -> RwLockReadGuard<'_, Order> {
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
    pub(super) fn sort(&self) {
        if !self.is_in_order() {
            drop(self.sorted());
        }
    }

    /// Visits the keys of `range` that are visible at `bound`, for as long as `visit` returns true.
    pub(super) fn scan(
        &self,
        (space, range, direction): (Space, &KeyRange, Direction),
        bound: Moment,
        mut visit: impl FnMut(&[u8], Version<'_>) -> bool,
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
    pub(super) fn for_each_key(&self, id: LaneId, mut visit: impl FnMut(Versions<'_>) -> Result<()>) -> Result<()> {
        let lane = &self.lanes[id as usize];
        if self.is_in_order() {
            let records = first_records(&self.arena, 0).filter(|record| record.head.lane == id);
            return records.take(lane.keys as usize).try_for_each(|record| visit(self.versions(record)));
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

    /// The writes that took effect after `after` and up to `bound`, each with its moment.
    pub(super) fn writes(&self, after: Moment, bound: Moment) -> impl Iterator<Item = (Moment, Write<'_>)> {
        let (mut offset, end) = (self.offset_of(after), self.offset_of(bound));
        let records = std::iter::from_fn(move || self.arena.next(&mut offset));
        records.take_while(move |record| record.offset < end).map(|record| {
            let (space, Head { links, is_fresh, .. }) = (self.lanes[record.head.lane as usize].space, record.head);
            let change = match record.value {
                Some(_) if space.kind() == SpaceKind::Counts => {
                    let before = links.map_or(0, |links| total_of(&self.arena.get(links.previous)));
                    Change::Add(total_of(&record).wrapping_sub(before))
                }
                Some(value) if is_fresh && links.is_none() => Change::Insert(Parts(&[], value)),
                value => Change::to(value),
            };
            (self.moment_of(&record), Write { space, key: record.key, change, hash: None })
        })
    }

    /// Drops what was written after `bound`, in time that follows how much that is.
    pub(super) fn truncate(&mut self, bound: Moment) {
        let end = self.offset_of(bound);
        let mut offset = end;
        while let Some(record) = self.arena.next(&mut offset) {
            let Head { lane, links, .. } = record.head;
            // Each key has one record that is the first to go.
            if links.is_some_and(|links| links.previous >= end) {
                continue;
            }
            let bytes = record.key.len() + record.value.map_or(0, <[u8]>::len);
            let hash = self.lanes[lane as usize].is_hashed.then(|| self.hash_of(&record));
            let cell = hash.map(|hash| (self.find(hash, lane, record.key).0, hash));
            if let Some((links, (position, hash))) = links.zip(cell) {
                self.table.set(position, hash, links.previous);
                self.arena.set_replaced(links.previous, false);
            } else {
                cell.into_iter().for_each(|(position, _)| self.table.remove(position));
                self.keys -= 1;
                self.funds.refund(order::BYTES_PER_KEY);
                let lane = &mut self.lanes[lane as usize];
                (lane.keys, lane.bytes) = (lane.keys - 1, lane.bytes.saturating_sub(bytes as u64));
            }
        }
        self.order.get_mut().truncate(end, self.keys, &self.arena);
        self.arena.truncate(end, &mut self.funds);
        // What a large statement no longer needs is for others to use.
        let surplus = self.funds.credit.saturating_sub(2 * self.budget().settings().chunk_bytes);
        self.funds.credit -= self.funds.charge.split(surplus).bytes();
    }
}

#[inline]
fn total_of(count: &Stored<'_>) -> i64 {
    count.value.and_then(<[u8]>::first_chunk).map_or(0, |bytes| i64::from_le_bytes(*bytes))
}

/// Most keys are short enough to compare without a call.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && if left.len() <= 8 { key_prefix(left) == key_prefix(right) } else { left == right }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.arena.truncate(0, &mut self.funds);
    }
}
