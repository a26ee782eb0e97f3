//! A buffer's hash table, from a key's hash to its latest record. Open addressing with linear probing.

use super::arena::Offset;
use crate::budget::{Slab, prefetch_address};

const WAITING: usize = 8;
const HUGE_PAGE_CELLS: usize = (2 << 20) / size_of::<Cell>();

/// The hash above the offset plus one, or 0 when vacant. Growing never has to look at a key.
type Cell = u64;

#[derive(Default)]
pub(super) struct HashTable {
    cells: Slab<Cell>,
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
    capacity: usize,
}

impl TableHint {
    #[inline]
    pub(in crate::records) fn prefetch(self, hash: u32) {
        let address = self.address + size_of::<Cell>() * home(hash, self.capacity);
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
        Slab::<Cell>::cost(self.cells.len())
    }

    /// The capacity that `more` keys call for, if it is not the present one.
    #[inline]
    pub(super) fn grown_capacity(&self, more: usize) -> Option<usize> {
        let keys = self.len + more;
        (3 * keys > 2 * self.cells.len()).then(|| match (2 * keys).max(2 * self.cells.len()).max(16) {
            // Whole huge pages, since a prefetch stalls until its page is found.
            capacity if capacity >= HUGE_PAGE_CELLS / 4 * 3 => (capacity / 16 * 13).next_multiple_of(HUGE_PAGE_CELLS),
            capacity => capacity,
        })
    }

    pub(super) fn grow(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.cells, Slab::populated(capacity));
        let cells = &mut *self.cells;
        old.iter().filter(|&&cell| cell != 0).for_each(|&cell| place(cells, cell));
    }

    #[inline]
    pub(super) fn hint(&self) -> TableHint {
        TableHint { address: self.cells.as_ptr().addr(), capacity: self.cells.len() }
    }

    /// The first answer of `check` among the records with this hash. The table must have a capacity.
    #[inline(always)]
    pub(super) fn find<T>(&self, hash: u32, check: impl Fn(Offset) -> Option<T>) -> (Position, Option<T>) {
        let answer =
            |cell: Cell| if (cell >> 32) as u32 == hash && cell != 0 { check(cell as Offset - 1) } else { None };
        let cells = &*self.cells;
        let mut position = home(hash, cells.len());
        while cells[position] != 0 {
            if let Some(found) = answer(cells[position]) {
                return (Position::Cell(position), Some(found));
            }
            position = following(position, cells.len());
        }
        if self.waiting_hashes.iter().fold(false, |any, &waiting| any | (waiting == hash))
            && let Some((at, found)) = (0..WAITING).find_map(|at| Some((at, answer(self.waiting[at])?)))
        {
            return (Position::Waiting(at), Some(found));
        }
        (Position::Cell(position), None)
    }

    /// Points the key that [`HashTable::find`] just looked for at `offset`.
    #[inline]
    pub(super) fn set(&mut self, position: Position, hash: u32, offset: Offset) {
        let slot = match position {
            Position::Cell(position) => &mut self.cells[position],
            Position::Waiting(position) => &mut self.waiting[position],
        };
        self.len += usize::from(std::mem::replace(slot, cell(hash, offset)) == 0);
    }

    /// Adds a key that is known not to be there, without waiting for memory.
    #[inline]
    pub(super) fn add(&mut self, hash: u32, offset: Offset) {
        self.hint().prefetch(hash);
        self.len += 1;
        self.next_waiting = (self.next_waiting + 1) % WAITING;
        self.waiting_hashes[self.next_waiting] = hash;
        let oldest = std::mem::replace(&mut self.waiting[self.next_waiting], cell(hash, offset));
        if oldest != 0 {
            place(&mut self.cells, oldest);
        }
    }

    pub(super) fn remove(&mut self, position: Position) {
        self.len -= 1;
        let mut hole = match position {
            Position::Cell(position) => position,
            Position::Waiting(position) => return self.waiting[position] = 0,
        };
        let cells = &mut *self.cells;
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
