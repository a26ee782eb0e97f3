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
mod in_order;
mod lane;
mod order;
mod sort;
mod table;
mod tail;

use foldhash::HashMap;

pub(super) use self::arena::LaneId;
use self::arena::{Arena, Funds, Head, Offset, Stored, long_value_bytes, record_bytes};
use self::hashing::Hashing;
pub(super) use self::lane::Lane;
use self::order::Order;
pub(super) use self::table::TableHint;
use self::table::{HashTable, Position};
use super::change::{Change, Lookup, Parts, Write, Writes, table_hash};
use super::space::{Moment, Space};
use crate::budget::sync::RwLock;
use crate::budget::{Budget, Purpose, Reservation, Slab};
use crate::run::{key_prefix, wide_key_prefix};

/// The buffer itself, with its slot.
const FIXED_BYTES: usize = 768;
/// A lane, in two collections that grow by doubling, and the root of its order.
const LANE_BYTES: usize = 208;

/// So many lanes are quicker to go through than to hash.
const FEW_LANES: usize = 8;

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

    pub(super) fn is_nearly_full(&self) -> bool {
        self.used_bytes() >= self.full_bytes / 4 * 3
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
