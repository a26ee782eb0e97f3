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
mod funds;
mod hashing;
mod in_order;
mod lane;
mod order;
mod record;
mod sort;
mod stream;
mod table;
mod tail;
mod write;

use foldhash::HashMap;

use self::arena::Arena;
use self::funds::Funds;
use self::hashing::Hashing;
pub(super) use self::lane::Lane;
use self::order::Order;
pub(super) use self::record::LaneId;
use self::record::{Offset, Stored};
pub(crate) use self::stream::Action;
pub(super) use self::stream::Encoded;
pub(super) use self::table::TableHint;
use self::table::{HashTable, Position};
use super::change::{Lookup, Write, table_hash};
use super::space::{Moment, Space};
use crate::budget::sync::RwLock;
use crate::budget::{Budget, Purpose, Reservation};
use crate::run::wide_key_prefix;

/// The buffer itself, with its slot.
const FIXED_BYTES: usize = 768 + LANE_GUESSES;
/// A lane, in two collections that grow by doubling, and the root of its order.
const LANE_BYTES: usize = 208;

/// So many lanes are quicker to go through than to hash.
const FEW_LANES: usize = 8;
const LANE_GUESSES: usize = 128;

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
    /// At each [`guess_position`], the lane that was last added for it. Nearly always that saves the search.
    lane_guesses: [u8; LANE_GUESSES],
    order: RwLock<Order>,
    funds: Funds,
}

/// A key's value or deletion, and the moment at which it took effect.
#[derive(Clone, Copy)]
pub(super) struct KeyVersion<'a> {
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
    pub(super) fn at(&mut self, bound: Moment) -> Option<KeyVersion<'a>> {
        if self.buffer.moment_of(&self.version) > bound {
            self.version = self.buffer.arena.version_before(self.version, self.buffer.offset_of(bound))?;
        }
        Some(KeyVersion { moment: self.buffer.moment_of(&self.version), value: self.version.value })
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
            lane_guesses: [0; LANE_GUESSES],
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

    /// Whether any value lies outside the arena's chunks. The span of its moments then understates its size.
    pub(super) fn has_long_values(&self) -> bool {
        self.arena.has_long_values()
    }

    pub(super) fn deposit(&mut self, reservation: Reservation) {
        self.funds.credit += reservation.bytes();
        self.funds.charge.absorb(reservation);
    }

    #[inline(always)]
    fn lane_of(&self, space: Space) -> Option<LaneId> {
        let guess = self.lane_guesses[guess_position(space)];
        match self.lanes.get(usize::from(guess)) {
            Some(lane) if lane.space == space => Some(guess.into()),
            _ => self.search_lanes(space),
        }
    }

    #[inline(never)]
    fn search_lanes(&self, space: Space) -> Option<LaneId> {
        match self.lanes.len() {
            ..=FEW_LANES => self.lanes.iter().position(|lane| lane.space == space).map(|lane| lane as LaneId),
            _ => self.lane_ids.get(&space).copied(),
        }
    }

    #[cold]
    fn add_lane(&mut self, first: &Write<'_>) -> LaneId {
        self.funds.spend(LANE_BYTES);
        self.lane_guesses[guess_position(first.space)] = self.lanes.len() as u8;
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
        let (position, offset) = self.find_offset(hash, lane, key);
        (position, offset.map(|offset| self.arena.get_again(offset)))
    }

    #[inline(always)]
    fn find_offset(&self, hash: u32, lane: LaneId, key: &[u8]) -> (Position, Option<Offset>) {
        self.table.find(
            hash,
            #[inline(always)]
            |offset| self.arena.key_in(offset, lane).is_some_and(|own| is_same(own, key)).then_some(offset),
        )
    }

    #[inline]
    fn hash_of(&self, record: &Stored<'_>) -> u32 {
        table_hash(self.lanes[record.head.lane as usize].space, record.key)
    }

    /// The versions of the key that `record` has.
    #[inline(always)]
    fn versions<'a>(&'a self, record: Stored<'a>) -> Versions<'a> {
        let version = match record.is_replaced {
            true => self.arena.get_again(self.latest_of(record.head.lane, record.key)),
            false => record,
        };
        Versions { buffer: self, version }
    }

    #[inline(never)]
    fn latest_of(&self, lane: LaneId, key: &[u8]) -> Offset {
        let hash = table_hash(self.lanes[lane as usize].space, key);
        self.find_offset(hash, lane, key).1.expect("a key that was written twice is hashed")
    }

    #[inline]
    pub(super) fn table_hint(&self) -> TableHint {
        self.table.hint()
    }

    /// For a key that is probably here, and whose place in the table is probably in the cache.
    #[inline(always)]
    fn prefetch_latest(&self, hash: u32) {
        if let (_, Some(offset)) = self.table.find(hash, Some) {
            self.arena.prefetch(offset, 2);
        }
    }

    /// False for most keys with this hash that it does not have, and for none that it has.
    #[inline(always)]
    pub(super) fn may_hold(&self, space: Space, hash: u32) -> bool {
        self.lane_of(space).is_some_and(|lane| !self.lanes[lane as usize].is_hashed || self.table.may_have(hash))
    }

    /// The lane of `space`, if a reader at `bound` finds a value for each of its keys.
    pub(super) fn lane_at(&self, space: Space, bound: Moment) -> Option<&Lane> {
        Some(&self.lanes[self.lane_of(space)? as usize]).filter(|lane| !lane.has_had_deletions && bound >= self.end())
    }

    pub(super) fn keys_in(&self, space: Space) -> u64 {
        self.lane_of(space).map_or(0, |lane| self.lanes[lane as usize].keys.into())
    }

    #[inline]
    pub(super) fn get(&self, space: Space, key: &[u8], hash: u32, bound: Moment) -> Lookup<&[u8]> {
        let version = self.version(space, key, hash, bound);
        version.map_or(Lookup::Absent, |version| version.value.map_or(Lookup::Deleted, Lookup::Found))
    }

    #[inline(always)]
    pub(super) fn version(&self, space: Space, key: &[u8], hash: u32, bound: Moment) -> Option<KeyVersion<'_>> {
        let lane = self.lane_of(space).filter(|&lane| wide_key_prefix(key) <= self.lanes[lane as usize].highest)?;
        let latest = match self.lanes[lane as usize].is_hashed {
            true if self.table.may_have(hash) => self.find(hash, lane, key).1,
            true => None,
            false => self.find_in_order(lane, key),
        };
        let version = self.arena.version_before(latest?, self.offset_of(bound))?;
        Some(KeyVersion { moment: self.moment_of(&version), value: version.value })
    }
}

/// The spaces of one owner have numbers close together, so they take neighbouring positions.
#[inline(always)]
fn guess_position(space: Space) -> usize {
    (space.0 as usize).wrapping_add((space.owner().0 as usize).wrapping_mul(37)) % LANE_GUESSES
}

#[inline]
fn total_of(count: &Stored<'_>) -> i64 {
    count.value.and_then(<[u8]>::first_chunk).map_or(0, |bytes| i64::from_le_bytes(*bytes))
}

/// Most keys are short enough to compare without a call.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    let ends = |key: &[u8]| Some((*key.first_chunk::<8>()?, *key.last_chunk::<8>()?));
    left.len() == right.len() && if (8..=16).contains(&left.len()) { ends(left) == ends(right) } else { left == right }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.arena.truncate(0, &mut self.funds);
    }
}
