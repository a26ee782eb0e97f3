//! A buffer's hash table, from a key's hash to its first record. Open addressing with linear probing.

use super::arena::Offset;
use crate::budget::Slab;

#[derive(Default)]
pub(super) struct HashTable {
    /// The hash above the offset plus one, or 0 when vacant. Growing never has to look at a key.
    cells: Slab<u64>,
    len: usize,
}

/// Where a missing key belongs.
pub(super) struct Vacancy(usize);

#[inline]
fn home(hash: u32, capacity: usize) -> usize {
    ((u64::from(hash) * capacity as u64) >> 32) as usize
}

#[inline]
fn following(position: usize, capacity: usize) -> usize {
    if position + 1 == capacity { 0 } else { position + 1 }
}

impl HashTable {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn memory_bytes(&self) -> usize {
        Slab::<u64>::cost(self.cells.len())
    }

    /// The capacity that `more` keys call for, if it is not the present one.
    #[inline]
    pub(super) fn grown_capacity(&self, more: usize) -> Option<usize> {
        let keys = self.len + more;
        (3 * keys > 2 * self.cells.len()).then(|| (2 * keys).max(2 * self.cells.len()).max(16))
    }

    pub(super) fn grow(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.cells, Slab::populated(capacity));
        let cells = &mut *self.cells;
        for &cell in old.iter().filter(|&&cell| cell != 0) {
            let mut position = home((cell >> 32) as u32, capacity);
            while cells[position] != 0 {
                position = following(position, capacity);
            }
            cells[position] = cell;
        }
    }

    /// The first answer of `check` among the records with this hash. The table must have a capacity.
    #[inline]
    pub(super) fn find<T>(&self, hash: u32, check: impl Fn(Offset) -> Option<T>) -> Result<T, Vacancy> {
        let cells = &*self.cells;
        let mut position = home(hash, cells.len());
        loop {
            let cell = cells[position];
            if cell == 0 {
                return Err(Vacancy(position));
            }
            if (cell >> 32) as u32 == hash
                && let Some(found) = check(cell as Offset - 1)
            {
                return Ok(found);
            }
            position = following(position, cells.len());
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, vacancy: Vacancy, hash: u32, offset: Offset) {
        self.cells[vacancy.0] = u64::from(hash) << 32 | u64::from(offset + 1);
        self.len += 1;
    }

    pub(super) fn remove(&mut self, hash: u32, offset: Offset) {
        self.len -= 1;
        let cells = &mut *self.cells;
        let capacity = cells.len();
        let mut hole = home(hash, capacity);
        while cells[hole] as Offset != offset + 1 {
            hole = following(hole, capacity);
        }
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
