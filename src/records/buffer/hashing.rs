//! Keeping keys out of the hash table for as long as nobody needs them there.
//!
//! In a bulk load most keys are known to be new, and are spilled before anyone asks for them: rows in rising order,
//! and the entries of plain indexes. Hashing them would cost a cache miss each, and crowd the keys that are asked for
//! out of the cache. So their lanes are hashed only at the first write that may repeat a key, or after the first read.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Buffer;
use super::lane::Lane;
use super::order::Walk;
use super::record::{LaneId, Stored};
use crate::budget::Slab;
use crate::records::change::{Change, Write, table_hash};
use crate::records::space::SpaceKind;
use crate::run::{Direction, wide_key_prefix};

/// Hashing a lane is a pass over the arena. Past so many of them, all lanes are hashed together.
const MOST_PASSES: usize = 8;

pub(super) struct Hashing {
    /// False once every lane is hashed, and every later one will be.
    is_lazy: bool,
    passed_bytes: usize,
    has_wanted_lanes: AtomicBool,
}

impl Hashing {
    /// A buffer that is not expected to fill is likely to be read, and small enough for the cache.
    pub(super) fn new(will_fill: bool) -> Self {
        Self { is_lazy: will_fill, passed_bytes: 0, has_wanted_lanes: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub(super) fn is_due(&mut self) -> bool {
        *self.has_wanted_lanes.get_mut()
    }

    /// Whether the lane that this write begins is hashed from the start.
    pub(super) fn begins_with(&self, first: &Write<'_>) -> bool {
        match first.change {
            Change::Put(_) => !self.is_lazy,
            // Any other kind is a unique key, which is looked up before each write.
            Change::Insert(_) => !self.is_lazy || first.space.kind() != SpaceKind::Entries,
            Change::Delete | Change::Add(_) => true,
        }
    }
}

/// Each returns how many more bytes must be deposited first, if any.
impl Buffer {
    /// Hashes the lane of a put or a deletion, if that may have its key already.
    #[inline(always)]
    pub(super) fn hash_lane_for(&mut self, write: &Write<'_>) -> Result<(), usize> {
        if !self.hashing.is_lazy {
            return Ok(());
        }
        let may_repeat = |lane: &Lane| write.change.is_deletion() || wide_key_prefix(write.key) <= lane.highest;
        match self.lane_of(write.space).map(|lane| &self.lanes[lane as usize]) {
            Some(lane) if !lane.is_hashed && may_repeat(lane) => {
                self.want(lane);
                self.hash_lanes()
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn hash_wanted_lanes(&mut self) -> Result<(), usize> {
        if self.hashing.is_due() { self.hash_lanes() } else { Ok(()) }
    }

    #[cold]
    fn hash_lanes(&mut self) -> Result<(), usize> {
        let arena_bytes = self.arena.end() as usize;
        let passed_bytes = self.hashing.passed_bytes + arena_bytes;
        let stays_lazy = passed_bytes <= (MOST_PASSES * arena_bytes).min(self.full_bytes);
        let is_due = |lane: &Lane| !lane.is_hashed && (!stays_lazy || lane.is_wanted.load(Relaxed));
        let keys = self.lanes.iter().filter(|lane| is_due(lane)).map(|lane| lane.keys as usize).sum();
        if let Some(words) = self.table.grown_words(keys) {
            match Slab::<u64>::cost(words).saturating_sub(self.funds.credit) {
                0 => self.grow_table(words),
                lacking => return Err(lacking),
            }
        }
        self.arena.for_each_first(0, |offset, lane, key| {
            if let Some(lane) = Some(&self.lanes[lane as usize]).filter(|lane| is_due(lane)) {
                self.table.add(table_hash(lane.space, key), offset);
            }
        });
        self.lanes.iter_mut().for_each(|lane| lane.is_hashed |= is_due(lane));
        self.hashing = Hashing { passed_bytes, ..Hashing::new(stays_lazy) };
        Ok(())
    }
}

impl Buffer {
    fn want(&self, lane: &Lane) {
        lane.is_wanted.store(true, Relaxed);
        self.hashing.has_wanted_lanes.store(true, Relaxed);
    }

    /// The key's record in a lane that is not hashed. A reader cannot hash it, so it leaves that to the next write.
    #[inline(never)]
    pub(super) fn find_in_order(&self, id: LaneId, key: &[u8]) -> Option<Stored<'_>> {
        let lane = Some(&self.lanes[id as usize]).filter(|lane| wide_key_prefix(key) >= lane.lowest)?;
        if !lane.is_wanted.load(Relaxed) {
            self.want(lane);
        }
        let walk = Walk { lane: id, from: Some(key), direction: Direction::Forward, end: self.arena.end() };
        let first = |keys: &[_]| keys.first().copied().map_or(ControlFlow::Continue(()), ControlFlow::Break);
        let next = self.sorted().walk(&walk, &self.arena, first).break_value()?;
        Some(self.arena.get(next.offset)).filter(|found| found.key == key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::buffer::Forecast;
    use crate::records::change::Lookup;
    use crate::records::space::{Moment, Space};

    fn put(buffer: &mut Buffer, key: u32, value: &[u8]) {
        let write = Write { space: Space::BARE, key: &key.to_be_bytes(), change: Change::to(Some(value)), hash: None };
        while let Err(bytes) = buffer.write(std::iter::once(write), 0) {
            buffer.deposit(buffer.budget().try_reserve(bytes).unwrap());
        }
    }

    fn get(buffer: &Buffer, key: u32) -> Lookup<&[u8]> {
        buffer.get(Space::BARE, &key.to_be_bytes(), table_hash(Space::BARE, &key.to_be_bytes()), Moment::MAX)
    }

    #[test]
    fn rising_keys_are_hashed_only_once_one_is_read_or_may_be_repeated() {
        for is_read in [false, true] {
            let mut buffer = Buffer::new(&crate::Budget::default(), 0, 1 << 20, Some(Forecast::default()));
            (1..=1000).for_each(|key| put(&mut buffer, 2 * key, b"old"));
            assert_eq!((get(&buffer, 0), get(&buffer, 2001)), (Lookup::Absent, Lookup::Absent));
            put(&mut buffer, 2002, b"old");
            assert_eq!(buffer.table.len(), 0);
            if is_read {
                assert_eq!((get(&buffer, 500), get(&buffer, 501)), (Lookup::Found(&b"old"[..]), Lookup::Absent));
            }
            let key = if is_read { 2004 } else { 500 };
            put(&mut buffer, key, b"new");
            assert_eq!(
                (buffer.table.len(), get(&buffer, key)),
                (1001 + usize::from(is_read), Lookup::Found(&b"new"[..]))
            );
        }
    }
}
