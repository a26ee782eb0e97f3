//! The block cache: checked, plain blocks of a database's runs, in memory of a fixed size.
//!
//! Blocks are copied into a ring, so the oldest are overwritten first, and one that is used shortly before its turn is
//! copied to the front again. Once the ring is full, a block gets in only when it is missed twice in a short time. So a
//! scan, a merge or lookups all over a large table do not push out the index blocks that every lookup needs.

use parking_lot::Mutex;

use crate::budget::{Budget, MemoryReservation, Slab};
use crate::error::Result;

const WAYS: usize = 4;
/// Twice as many cells as blocks of a usual size, so that there is room to remember misses too.
const BYTES_FOR_A_CELL: usize = 640;
const LEAST_RING_BYTES: usize = 512 << 10;
const MOST_RINGS: usize = 32;

/// Which bytes of which run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BlockId {
    pub run: u64,
    pub offset: u64,
}

impl BlockId {
    #[inline]
    fn hash(self) -> u64 {
        let mixed = (self.run.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ self.offset).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb)
    }
}

/// The run, the offset, where the block begins among all bytes that the ring has taken, and its length. A cell with no
/// length only remembers a miss.
type Cell = [u64; 4];

#[repr(align(64))]
struct Ring {
    bytes: Slab<u8>,
    sets: Slab<[Cell; WAYS]>,
    /// How many bytes it has taken, with those that it passed over at its end.
    taken: u64,
}

pub(crate) struct BlockCache {
    rings: Box<[Mutex<Ring>]>,
    _charge: MemoryReservation,
}

impl BlockCache {
    pub(crate) fn new(bytes: u64, budget: &Budget) -> Result<Self> {
        let (charge, bytes) = (budget.reserve(bytes)?, bytes as usize);
        let rings = (bytes / LEAST_RING_BYTES).clamp(1, MOST_RINGS);
        let sets = bytes / rings / BYTES_FOR_A_CELL / WAYS;
        let ring = || Ring {
            bytes: Slab::zeroed(bytes / rings - sets * size_of::<[Cell; WAYS]>()),
            sets: Slab::zeroed(sets),
            taken: 0,
        };
        Ok(Self { rings: (0..rings).filter(|_| sets > 0).map(|_| Mutex::new(ring())).collect(), _charge: charge })
    }

    #[inline]
    fn ring_of(&self, hash: u64) -> Option<&Mutex<Ring>> {
        self.rings.get(((hash & 0xffff) as usize * self.rings.len()) >> 16)
    }

    /// What `read` makes of the block, if it is here.
    #[inline]
    pub(crate) fn get<T>(&self, id: BlockId, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let hash = id.hash();
        let ring = &mut *self.ring_of(hash)?.lock();
        let (set, capacity) = (ring.set_of(hash), ring.bytes.len() as u64);
        let way = ring.sets[set].iter().position(|cell| ring.holds(cell) && cell[..2] == [id.run, id.offset])?;
        let [_, _, position, len] = ring.sets[set][way];
        let place = (position % capacity) as usize..(position % capacity + len) as usize;
        let answer = read(&ring.bytes[place.clone()]);
        if ring.taken - position > capacity / 4 * 3 && ring.taken > capacity {
            let position = ring.take(len);
            ring.bytes.copy_within(place, (position % capacity) as usize);
            ring.sets[set][way][2] = position;
        }
        Some(answer)
    }

    /// Says that the block was missed, and has now been read.
    pub(crate) fn offer(&self, id: BlockId, block: &[u8]) {
        let hash = id.hash();
        let Some(mut ring) = self.ring_of(hash).map(Mutex::lock) else { return };
        let (set, capacity, len) = (ring.set_of(hash), ring.bytes.len() as u64, block.len() as u64);
        let known = ring.sets[set].iter().position(|cell| cell[..2] == [id.run, id.offset]);
        let least_useful = || (0..WAYS).min_by_key(|&way| (ring.holds(&ring.sets[set][way]), ring.sets[set][way][2]));
        let way = known.or_else(least_useful).unwrap_or(0);
        if len > capacity / 4 || known.is_none() && ring.taken + len > capacity {
            if !ring.holds(&ring.sets[set][way]) {
                // Misses that are remembered in one set take turns, although the ring may stand still.
                let latest = ring.sets[set].iter().filter(|cell| !ring.holds(cell)).map(|cell| cell[2]).max();
                ring.sets[set][way] = [id.run, id.offset, latest.unwrap_or(0) + 1, 0];
            }
            return;
        }
        let position = ring.take(len);
        ring.bytes[(position % capacity) as usize..][..block.len()].copy_from_slice(block);
        ring.sets[set][way] = [id.run, id.offset, position, len];
    }
}

impl Ring {
    #[inline]
    fn set_of(&self, hash: u64) -> usize {
        (((hash >> 32) * self.sets.len() as u64) >> 32) as usize
    }

    #[inline]
    fn holds(&self, &[_, _, position, len]: &Cell) -> bool {
        len > 0 && self.taken - position <= self.bytes.len() as u64
    }

    /// The position of `len` more bytes, which do not wrap around.
    fn take(&mut self, len: u64) -> u64 {
        let capacity = self.bytes.len() as u64;
        if self.taken % capacity + len > capacity {
            self.taken = self.taken.next_multiple_of(capacity);
        }
        self.taken += len;
        self.taken - len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block_of(id: BlockId) -> Vec<u8> {
        id.hash().to_le_bytes().repeat(20 + id.offset as usize % 300)
    }

    /// Reads a block through the cache, and says whether it was there.
    fn read(cache: &BlockCache, run: u64, offset: u64) -> bool {
        let id = BlockId { run, offset };
        let found = cache.get(id, |block| assert_eq!(block, block_of(id)));
        found.is_some() || (cache.offer(id, &block_of(id)), false).1
    }

    #[test]
    fn blocks_that_are_used_again_outlast_any_number_that_are_read_once() {
        let (cache, mut random) = (BlockCache::new(1 << 20, &Budget::default()).unwrap(), fastrand::Rng::with_seed(0));
        let mut round = |number: u64| {
            let mut hit = |offset| (read(&cache, 2, number << 32 | offset), read(&cache, 1, random.u64(..300))).1;
            (0..20_000).filter(|&offset| hit(offset)).count()
        };
        round(0);
        assert!(round(1) > 19_000);
    }

    #[test]
    fn a_cache_of_any_size_gives_back_what_it_was_given() {
        for bytes in [0, 100, 3000, 16 << 10, 200 << 10] {
            let (cache, mut random) =
                (BlockCache::new(bytes, &Budget::default()).unwrap(), fastrand::Rng::with_seed(0));
            let hits = (0..20_000).filter(|_| read(&cache, 1, random.u64(..200))).count();
            assert!(hits > 0 || bytes < 3000);
        }
    }
}
