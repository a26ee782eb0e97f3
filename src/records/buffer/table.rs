//! A buffer's hash table, from a key's hash to its latest record. Open addressing with linear probing.
//!
//! The cells of a large table are seldom in the processor's cache, and most keys that are written or probed are new. So
//! each key also sets two bits in a filter, which is small enough to stay there. A key whose bits are not both set is
//! known to be new, and nobody waits for its cell.

use super::record::Offset;
use crate::budget::{Slab, prefetch_address};

const WAITING: usize = 8;
/// One word in so many belongs to the filter. That is at least six bits for each key.
const FILTER_SHARE: usize = 16;
const HUGE_PAGE_WORDS: usize = (2 << 20) / size_of::<u64>();

/// The hash above the offset plus one, or 0 when vacant. Growing never has to look at a key.
type Cell = u64;

#[derive(Default)]
pub(super) struct HashTable {
    /// The cells, and then the filter. A removed key leaves its bits behind.
    words: Slab<u64>,
    len: usize,
    /// Keys that were known to be new, until their place has reached the cache.
    waiting: [Cell; WAITING],
    /// Their hashes again, in a form that takes two vector comparisons.
    waiting_hashes: [u32; WAITING],
    next_waiting: usize,
}

/// Where a table's cells were at some time, so that they can be prefetched without its buffer's lock.
#[derive(Clone, Copy, Default)]
pub(crate) struct TableHint {
    address: usize,
    words: usize,
}

impl TableHint {
    #[inline]
    pub(in crate::records) fn prefetch(self, hash: u32) {
        prefetch_address(self.address + size_of::<u64>() * filter_position(hash, self.words));
        self.prefetch_cell(hash);
    }

    #[inline]
    fn prefetch_cell(self, hash: u32) {
        let address = self.address + size_of::<Cell>() * home(hash, capacity_of(self.words));
        // A probe often runs on into the next line.
        [address, address + 4 * size_of::<Cell>()].into_iter().for_each(prefetch_address);
    }
}

/// Where a key is, or belongs.
#[derive(Clone, Copy)]
pub(super) enum Position {
    Cell(usize),
    Waiting(usize),
}

#[inline]
fn cell(hash: u32, offset: Offset) -> Cell {
    u64::from(hash) << 32 | u64::from(offset + 1)
}

#[inline]
fn home(hash: u32, capacity: usize) -> usize {
    ((u64::from(hash) * capacity as u64) >> 32) as usize
}

/// How many of a table's words are cells.
#[inline]
fn capacity_of(words: usize) -> usize {
    words - words / FILTER_SHARE
}

#[inline]
fn filter_position(hash: u32, words: usize) -> usize {
    capacity_of(words) + home(hash, words / FILTER_SHARE)
}

#[inline]
fn following(position: usize, capacity: usize) -> usize {
    if position + 1 == capacity { 0 } else { position + 1 }
}

#[inline]
fn place(cells: &mut [Cell], cell: Cell) {
    let mut position = home((cell >> 32) as u32, cells.len());
    while cells[position] != 0 {
        position = following(position, cells.len());
    }
    cells[position] = cell;
}

impl HashTable {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        Slab::<u64>::cost(self.words.len())
    }

    #[inline]
    fn cells_mut(&mut self) -> &mut [Cell] {
        let capacity = capacity_of(self.words.len());
        &mut self.words[..capacity]
    }

    #[inline]
    pub(super) fn has_capacity(&self) -> bool {
        !self.words.is_empty()
    }

    #[inline]
    pub(super) fn has_room_for(&self, more: usize) -> bool {
        3 * (self.len + more) <= 2 * capacity_of(self.words.len())
    }

    /// The number of words that `more` keys call for, if it is not the present one.
    #[inline]
    pub(super) fn grown_words(&self, more: usize) -> Option<usize> {
        let keys = self.len + more;
        (!self.has_room_for(more)).then(|| {
            match (2 * keys).max(2 * self.words.len()).max(FILTER_SHARE) {
                // Whole huge pages, since a prefetch stalls until its page is found.
                words if words >= HUGE_PAGE_WORDS / 4 * 3 => (words / 16 * 13).next_multiple_of(HUGE_PAGE_WORDS),
                words => words,
            }
        })
    }

    pub(super) fn grow(&mut self, words: usize) {
        let old = std::mem::replace(&mut self.words, Slab::populated(words));
        for &cell in old[..capacity_of(old.len())].iter().filter(|&&cell| cell != 0) {
            place(self.cells_mut(), cell);
            self.add_to_filter((cell >> 32) as u32);
        }
        self.waiting_hashes.into_iter().for_each(|hash| self.add_to_filter(hash));
    }

    /// The position of a hash's word in the filter, and its bits there.
    #[inline]
    fn filter_bits(&self, hash: u32) -> (usize, u64) {
        (filter_position(hash, self.words.len()), 1 << (hash % 64) | 1 << (hash / 64 % 64))
    }

    #[inline]
    fn add_to_filter(&mut self, hash: u32) {
        let (position, bits) = self.filter_bits(hash);
        self.words[position] |= bits;
    }

    /// False for most keys that are not there, and for none that is. The table must have a capacity.
    #[inline]
    pub(super) fn may_have(&self, hash: u32) -> bool {
        let (position, bits) = self.filter_bits(hash);
        self.words[position] & bits == bits
    }

    #[inline]
    pub(super) fn hint(&self) -> TableHint {
        TableHint { address: self.words.as_ptr().addr(), words: self.words.len() }
    }

    /// The first answer of `check` among the records with this hash. The table must have a capacity.
    #[inline(always)]
    pub(super) fn find<T>(&self, hash: u32, check: impl Fn(Offset) -> Option<T>) -> (Position, Option<T>) {
        let cells = &self.words[..capacity_of(self.words.len())];
        let mut position = home(hash, cells.len());
        while cells[position] != 0 {
            if (cells[position] >> 32) as u32 == hash
                && let Some(found) = check(cells[position] as Offset - 1)
            {
                return (Position::Cell(position), Some(found));
            }
            position = following(position, cells.len());
        }
        if self.waiting_hashes.iter().fold(false, |any, &waiting| any | (waiting == hash))
            && let Some((at, found)) = self.find_waiting(hash, check)
        {
            return (Position::Waiting(at), Some(found));
        }
        (Position::Cell(position), None)
    }

    #[inline(never)]
    fn find_waiting<T>(&self, hash: u32, check: impl Fn(Offset) -> Option<T>) -> Option<(usize, T)> {
        let mut alike = self.waiting.iter().enumerate().filter(|&(_, &cell)| (cell >> 32) as u32 == hash && cell != 0);
        alike.find_map(|(at, &cell)| Some((at, check(cell as Offset - 1)?)))
    }

    /// Points the key that [`HashTable::find`] just looked for at `offset`.
    #[inline]
    pub(super) fn set(&mut self, position: Position, hash: u32, offset: Offset) {
        let slot = match position {
            Position::Cell(position) => &mut self.words[position],
            Position::Waiting(position) => &mut self.waiting[position],
        };
        if std::mem::replace(slot, cell(hash, offset)) == 0 {
            self.len += 1;
            self.add_to_filter(hash);
        }
    }

    /// Adds a key that is known not to be there, without waiting for memory.
    #[inline]
    pub(super) fn add(&mut self, hash: u32, offset: Offset) {
        self.hint().prefetch_cell(hash);
        self.len += 1;
        self.add_to_filter(hash);
        self.next_waiting = (self.next_waiting + 1) % WAITING;
        self.waiting_hashes[self.next_waiting] = hash;
        let oldest = std::mem::replace(&mut self.waiting[self.next_waiting], cell(hash, offset));
        if oldest != 0 {
            place(self.cells_mut(), oldest);
        }
    }

    pub(super) fn remove(&mut self, position: Position) {
        self.len -= 1;
        let mut hole = match position {
            Position::Cell(position) => position,
            Position::Waiting(position) => return self.waiting[position] = 0,
        };
        let cells = self.cells_mut();
        let capacity = cells.len();
        // Later cells move back, unless that would put them before their home.
        let mut position = following(hole, capacity);
        while cells[position] != 0 {
            let distance = |from: usize| (position + capacity - from) % capacity;
            if distance(home((cells[position] >> 32) as u32, capacity)) >= distance(hole) {
                cells[hole] = cells[position];
                hole = position;
            }
            position = following(position, capacity);
        }
        cells[hole] = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_admits_every_key_and_spares_most_new_ones_a_probe() {
        let (mut table, mut random, mut hashes) = (HashTable::default(), fastrand::Rng::with_seed(7), Vec::new());
        for offset in 0..50_000 {
            if let Some(words) = table.grown_words(1) {
                let admitted = (0..1000).filter(|_| offset > 1000 && table.may_have(random.u32(..))).count();
                assert!(admitted < 120, "{admitted} of 1,000 new keys pass the filter of a full table");
                table.grow(words);
                assert!(hashes.iter().all(|&hash| table.may_have(hash)));
            }
            let hash = random.u32(..);
            match random.bool() {
                true => table.add(hash, offset),
                false => table.set(table.find(hash, |_| None::<()>).0, hash, offset),
            }
            assert!(table.may_have(hash));
            hashes.push(hash);
        }
    }
}
