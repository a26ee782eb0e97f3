//! The memory tier: an append-only arena of records, a hash table to find them, and a lazy order to scan them.
//!
//! A record's place in the arena is also its moment in the store's history, so a reader with a bound simply ignores
//! what lies past it. Nothing here reserves memory: a write says what it lacks, and is tried again once that is paid.

mod arena;
mod lane;
mod order;
mod table;

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub(crate) use self::arena::Parts;
use self::arena::{Arena, Funds, LaneId, MOST_LANES, Offset, Stored, long_value_bytes, record_bytes};
use self::lane::Lane;
use self::order::Order;
pub(super) use self::table::TableHint;
use self::table::{HashTable, Position};
use super::batch::Batch;
use super::gate::{GateColumn, Gatekeeper};
use super::probe::table_hash;
use super::runs::RUN_BYTES;
use super::{Change, KeyRange, Lookup, Probe, Seq, Space, Write};
use crate::budget::{Budget, Passing, Reservation, Slab};
use crate::run::{Direction, INLINE_VALUE_BYTES, ValueKind, key_prefix, wide_key_prefix};

/// The buffer itself, with its slot.
const FIXED_BYTES: usize = 1024;
/// A lane, and the run that it will become.
const LANE_BYTES: usize = 160 + RUN_BYTES;

const SMALL_BUFFER_BYTES: usize = 4 << 20;

/// What one buffer learned for the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Forecast {
    keys: usize,
    full_bytes: Option<usize>,
}

/// Aligned so that its lock, which a lookup writes to, shares no cache line with what a spill reads meanwhile.
#[repr(align(64))]
pub(super) struct Buffer {
    start: Seq,
    arena: Arena,
    table: HashTable,
    /// The table is first made large enough for this many keys.
    expected_keys: usize,
    /// The size at which it stops taking writes.
    full_bytes: usize,
    lanes: Vec<Lane>,
    lane_ids: HashMap<Space, LaneId>,
    order: RwLock<Order>,
    gatekeeper: Arc<Gatekeeper>,
    gate: OnceLock<GateColumn>,
    funds: Funds,
    /// Set aside for the runs that a spill makes.
    run_funds: parking_lot::Mutex<Reservation>,
    /// Set when the buffer is dropped, and last, so that it covers the freeing of the rest.
    dying: Option<Passing>,
}

impl Buffer {
    pub(super) fn new(budget: &Budget, start: Seq, forecast: Forecast, gatekeeper: Arc<Gatekeeper>) -> Self {
        Self {
            gatekeeper,
            gate: OnceLock::new(),
            start,
            arena: Arena::new(budget.settings().chunk_bytes, forecast.full_bytes.unwrap_or(0)),
            table: HashTable::default(),
            expected_keys: forecast.keys,
            full_bytes: forecast.full_bytes.unwrap_or(budget.settings().buffer_bytes),
            lanes: Vec::new(),
            lane_ids: HashMap::default(),
            order: RwLock::default(),
            funds: Funds { charge: budget.empty_reservation(), credit: 0 },
            run_funds: budget.empty_reservation().into(),
            dying: None,
        }
    }

    pub(super) fn budget(&self) -> &Budget {
        self.funds.charge.budget()
    }

    pub(super) fn start(&self) -> Seq {
        self.start
    }

    #[inline]
    pub(super) fn end(&self) -> Seq {
        self.start + Seq::from(self.arena.end())
    }

    /// A record is visible at every bound past its first byte.
    #[inline]
    fn seq_of(&self, record: &Stored<'_>) -> Seq {
        self.start + Seq::from(record.offset) + 1
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.funds.charge.bytes() + self.lanes.len() * RUN_BYTES
    }

    /// What the next buffer should expect, now that this one is full.
    ///
    /// Large buffers make few runs, which matters only if runs overlap. So keys that come in order go to small ones,
    /// which are still in the cache when they spill, and which several threads can share out.
    pub(super) fn forecast(&self, is_spilling: bool) -> Forecast {
        let most_bytes = self.budget().settings().buffer_bytes;
        let is_small = is_spilling && self.lanes.iter().all(Lane::is_ascending);
        let full_bytes = if is_small { most_bytes.min(SMALL_BUFFER_BYTES) } else { most_bytes };
        let keys = self.table.len() as u64 * full_bytes as u64 / self.used_bytes().max(full_bytes / 16).max(1) as u64;
        Forecast { keys: keys as usize, full_bytes: Some(full_bytes) }
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        self.funds.charge.bytes() - self.funds.credit - self.arena.room()
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = (LaneId, &Lane)> {
        (0..).zip(&self.lanes).filter(|(_, lane)| lane.keys > 0)
    }

    /// The gate that its runs will be behind, if they need one and there is room for it.
    pub(super) fn gate(&self) -> Option<&GateColumn> {
        let keys: u64 = self.lanes.iter().filter(|lane| lane.needs_gate()).map(|lane| lane.keys).sum();
        if self.gate.get().is_none() && keys > 0 {
            let gate = self.gatekeeper.column_for(keys, self.budget())?;
            return Some(self.gate.get_or_init(|| gate));
        }
        self.gate.get()
    }

    /// Whether more should go to another buffer.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.used_bytes() + self.arena.coming_bytes() >= self.full_bytes || self.lanes.len() >= MOST_LANES / 2
    }

    pub(super) fn deposit(&mut self, reservation: Reservation) {
        self.funds.credit += reservation.bytes();
        self.funds.charge.absorb(reservation);
    }

    pub(super) fn take_run_funds(&self) -> Reservation {
        self.run_funds.lock().split(usize::MAX)
    }

    /// Applies all of `writes`, or none and returns how many more bytes must be deposited first.
    ///
    /// A version that came after `highest_pin` may be replaced in place.
    #[inline]
    pub(super) fn write<'a>(
        &mut self,
        writes: impl ExactSizeIterator<Item = Write<'a>> + Clone,
        highest_pin: Seq,
    ) -> Result<(), usize> {
        let (mut chunk_bytes, mut long_bytes) = (0, 0);
        for write in writes.clone() {
            chunk_bytes += record_bytes(write.key.len(), write.change.value_len());
            long_bytes += long_value_bytes(write.change.value_len());
        }
        let is_new = self.table.memory_bytes() == 0;
        let capacity = self.table.grown_capacity(writes.len() + if is_new { self.expected_keys } else { 0 });
        let mut needed = writes.len() * (order::BYTES_PER_KEY + LANE_BYTES) + usize::from(is_new) * FIXED_BYTES;
        needed += long_bytes + capacity.map_or(0, Slab::<u64>::cost);
        if chunk_bytes > self.arena.room() {
            needed +=
                self.arena.growth(writes.clone().map(|write| record_bytes(write.key.len(), write.change.value_len())));
        }
        if needed > self.funds.credit {
            return Err(needed - self.funds.credit);
        }
        if let Some(capacity) = capacity {
            self.funds.spend(Slab::<u64>::cost(capacity) + usize::from(is_new) * FIXED_BYTES);
            self.funds.refund(self.table.memory_bytes());
            self.table.grow(capacity);
        }
        for write in writes {
            self.apply(write, highest_pin);
        }
        Ok(())
    }

    #[inline]
    fn apply(&mut self, Write { space, key, change, hash }: Write<'_>, highest_pin: Seq) {
        let lane = self.lane_of(space).unwrap_or_else(|| self.add_lane(space));
        let (Lane { lowest, highest, .. }, prefix) = (&mut self.lanes[usize::from(lane)], wide_key_prefix(key));
        let highest_before = *highest;
        (*lowest, *highest) = (prefix.min(*lowest), prefix.max(highest_before));
        let found = (prefix <= highest_before).then(|| self.find(hash, lane, key));
        let (position, latest) = found.map_or((None, None), |(position, latest)| (Some(position), latest));
        let count_bytes;
        let value = match change {
            Change::Put(value) => Some(value),
            Change::Delete => None,
            // Each version holds this buffer's total so far, so within a buffer counts are like any other value.
            Change::Add(change) => {
                let before = latest.and_then(|latest| latest.value?.first_chunk().copied());
                count_bytes = before.map_or(0, i64::from_le_bytes).wrapping_add(change).to_le_bytes();
                Some(Parts(&[], &count_bytes))
            }
        };
        let previous = latest.map(|latest| latest.offset);
        if let Some(latest) = latest {
            let offset = latest.offset;
            if self.seq_of(&latest) > highest_pin && latest.value.map(<[u8]>::len) == value.map(Parts::len) {
                return value.into_iter().for_each(|value| self.arena.overwrite(offset, key.len(), value));
            }
            self.arena.set_replaced(offset, lane, true);
        } else {
            self.funds.spend(order::BYTES_PER_KEY);
            let lane = &mut self.lanes[usize::from(lane)];
            lane.keys += 1;
            lane.unordered_keys += u64::from(position.is_some());
            lane.bytes += (key.len() + change.value_len()) as u64;
        }
        let offset = self.arena.push(lane, key, value, previous, &mut self.funds);
        match position {
            Some(position) => self.table.set(position, hash, offset),
            None => self.table.add(hash, offset),
        }
    }

    #[inline]
    fn lane_of(&self, space: Space) -> Option<LaneId> {
        // Most transactions write to a handful of spaces.
        match self.lanes.len() {
            ..=8 => self.lanes.iter().position(|lane| lane.space == space).map(|lane| lane as LaneId),
            _ => self.lane_ids.get(&space).copied(),
        }
    }

    #[cold]
    fn add_lane(&mut self, space: Space) -> LaneId {
        self.funds.spend(LANE_BYTES);
        self.run_funds.get_mut().absorb(self.funds.charge.split(RUN_BYTES));
        let lane = self.lanes.len() as LaneId;
        self.lanes.push(Lane::new(space));
        self.lane_ids.insert(space, lane);
        lane
    }

    /// The key's latest record.
    #[inline(always)]
    fn find(&self, hash: u32, lane: LaneId, key: &[u8]) -> (Position, Option<Stored<'_>>) {
        self.table.find(hash, |offset| {
            Some(self.arena.get(offset)).filter(|found| found.lane == lane && is_same(found.key, key))
        })
    }

    /// The latest record of the key that `record` has.
    #[inline]
    fn latest<'a>(&'a self, record: Stored<'a>) -> Stored<'a> {
        if !record.is_replaced {
            return record;
        }
        let hash = table_hash(self.lanes[usize::from(record.lane)].space, record.key);
        self.find(hash, record.lane, record.key).1.expect("every key is in the table")
    }

    /// A key's versions, newest first, each with when it took effect.
    #[inline]
    fn versions<'a>(&'a self, latest: Stored<'a>) -> impl Iterator<Item = (Seq, Option<&'a [u8]>)> {
        let mut next = Some(latest.offset);
        std::iter::from_fn(move || {
            let record = if next? == latest.offset { latest } else { self.arena.get(next?) };
            next = record.previous;
            Some((self.seq_of(&record), record.value))
        })
    }

    #[inline]
    fn visible<'a>(&'a self, latest: Stored<'a>, bound: Seq) -> Lookup<&'a [u8]> {
        let version = self.versions(latest).find(|(seq, _)| *seq <= bound);
        version.map_or(Lookup::Absent, |(_, value)| value.map_or(Lookup::Deleted, Lookup::Found))
    }

    #[inline]
    pub(super) fn table_hint(&self) -> TableHint {
        self.table.hint()
    }

    /// For a key that is probably here, and whose place in the table is probably in the cache.
    #[inline]
    pub(super) fn prefetch_latest(&self, hash: u32) {
        self.table.find(hash, Some).1.into_iter().for_each(|offset| self.arena.prefetch(offset, 2));
    }

    #[inline]
    pub(super) fn get(&self, probe: &Probe<'_>, bound: Seq, out: Option<&mut Vec<u8>>) -> Lookup<()> {
        let may_hold = |&lane: &LaneId| wide_key_prefix(probe.key) <= self.lanes[usize::from(lane)].highest;
        match self.lane_of(probe.space).filter(may_hold).and_then(|lane| self.find(probe.hash, lane, probe.key).1) {
            Some(latest) => self.visible(latest, bound).map(|value| out.map_or((), |out| out.extend_from_slice(value))),
            None => Lookup::Absent,
        }
    }

    fn sorted(&self) -> RwLockReadGuard<'_, Order> {
        let order = self.order.read();
        if order.is_current(&self.arena) {
            return order;
        }
        drop(order);
        let mut order = self.order.write();
        order.update(&self.arena, &self.lanes, self.table.len());
        RwLockWriteGuard::downgrade(order)
    }

    /// Does the sorting that [`Buffer::for_each_version`] needs.
    pub(super) fn sort(&self) {
        drop(self.sorted());
    }

    /// Copies into `batch` what is visible at `bound`, from where `range` begins.
    pub(super) fn fill(&self, space: Space, range: &KeyRange, direction: Direction, bound: Seq, batch: &mut Batch) {
        let Some(lane) = self.lane_of(space) else { return };
        let lines = self.lanes[usize::from(lane)].lines_per_record();
        for offset in self.sorted().walk(lane, lines, range, direction, &self.arena) {
            let first = self.arena.get(offset);
            if batch.is_full() || range.is_left_at(first.key, direction) {
                break;
            }
            match self.visible(self.latest(first), bound) {
                Lookup::Found(value) if value.len() <= INLINE_VALUE_BYTES => {
                    batch.push(first.key, ValueKind::Inline, value)
                }
                Lookup::Found(_) => batch.push(first.key, ValueKind::Large, &[]),
                Lookup::Deleted => batch.push(first.key, ValueKind::Deleted, &[]),
                Lookup::Absent => {}
            }
        }
    }

    /// Visits a lane's keys in order, and each key's versions from the newest, for as long as `visit` wants older ones.
    #[inline]
    pub(super) fn for_each_version(
        &self,
        lane: LaneId,
        mut visit: impl FnMut(Version<'_>) -> crate::Result<Older>,
    ) -> crate::Result<()> {
        let (order, share) = (self.sorted(), &self.lanes[usize::from(lane)]);
        let mut walk =
            order.walk(lane, share.lines_per_record(), &KeyRange::default(), Direction::Forward, &self.arena);
        let (mut firsts, mut replaced) = (Vec::new(), Vec::new());
        loop {
            // A key that was written again is two more cache misses away, which a group of keys can take together.
            firsts.extend(walk.by_ref().take(order::AHEAD).map(|offset| self.arena.get(offset)));
            if firsts.is_empty() {
                return Ok(());
            }
            let hashes =
                firsts.iter().filter(|first| first.is_replaced).map(|first| table_hash(share.space, first.key));
            replaced.extend(hashes.inspect(|&hash| self.table.hint().prefetch(hash)));
            replaced.drain(..).for_each(|hash| self.prefetch_latest(hash));
            for latest in firsts.drain(..).map(|first| self.latest(first)) {
                for (position, (seq, value)) in self.versions(latest).enumerate() {
                    if visit(Version { key: latest.key, is_newest: position == 0, seq, value })? == Older::Unwanted {
                        break;
                    }
                }
            }
        }
    }

    /// Drops what was written after `bound`, in time that follows how much that is.
    pub(super) fn truncate(&mut self, bound: Seq) {
        let end = (bound - self.start) as Offset;
        let mut offset = end;
        while let Some(record) = self.arena.next(&mut offset) {
            // Each key has one record that is the first to go.
            if record.previous >= Some(end) {
                continue;
            }
            let (lane, bytes) = (record.lane, record.key.len() + record.value.map_or(0, <[u8]>::len));
            let hash = table_hash(self.lanes[usize::from(lane)].space, record.key);
            let position = self.find(hash, lane, record.key).0;
            if let Some(previous) = record.previous {
                self.table.set(position, hash, previous);
                self.arena.set_replaced(previous, lane, false);
            } else {
                self.table.remove(position);
                self.funds.refund(order::BYTES_PER_KEY);
                let lane = &mut self.lanes[usize::from(lane)];
                (lane.keys, lane.bytes) = (lane.keys - 1, lane.bytes.saturating_sub(bytes as u64));
            }
        }
        self.order.get_mut().truncate(end);
        self.arena.truncate(end, &mut self.funds);
    }
}

/// Most keys are short enough to compare without a call.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && if left.len() <= 8 { key_prefix(left) == key_prefix(right) } else { left == right }
}

#[derive(PartialEq, Eq)]
pub(super) enum Older {
    Wanted,
    Unwanted,
}

pub(super) struct Version<'a> {
    pub key: &'a [u8],
    pub is_newest: bool,
    pub seq: Seq,
    pub value: Option<&'a [u8]>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.dying = Some(self.budget().passing());
        self.arena.truncate(0, &mut self.funds);
    }
}
