//! The rows of the workloads on tables with three indexes, and their form in a store that has only keys and values.

use std::ops::Deref;

use crate::data::{PLAIN_KEYS, Values, mix, plain_key, random_row, unique_key};

/// Indexes on each table. The first is unique, and the others are plain.
pub const INDEXES: usize = 3;
pub const MIXED_TABLES: u8 = 4;
/// With its three keys, a committed row has 90 bytes.
const COMMITTED_DATA_BYTES: usize = 58;
/// One in this many of a table's rows comes out of order.
const LATE_EVERY: u64 = 50;

/// A short key that costs no allocation.
#[derive(Clone, Copy)]
pub struct Key {
    bytes: [u8; 63],
    len: u8,
}

impl Key {
    #[inline]
    fn join(parts: &[&[u8]]) -> Self {
        let mut key = Self { bytes: [0; 63], len: 0 };
        for part in parts {
            key.bytes[usize::from(key.len)..][..part.len()].copy_from_slice(part);
            key.len += part.len() as u8;
        }
        key
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[derive(Clone, Copy)]
pub struct TableRow<'pool> {
    pub table: u8,
    pub id: u64,
    pub keys: [Key; INDEXES],
    /// What no index covers. It is never empty.
    pub data: &'pool [u8],
}

impl<'pool> TableRow<'pool> {
    /// A row of `mixed`.
    pub fn mixed(values: Values<'pool>, number: u64) -> Self {
        let (tables, random) = (u64::from(MIXED_TABLES), mix(!number));
        let keys = [
            Key::join(&[b"accounts/customer-", &hex::<16>(mix(number))]),
            Key::join(&[b"regions/europe/town-", &hex::<4>(random % PLAIN_KEYS)]),
            Key::join(&[b"batches/2026-", &hex::<6>(number / 1_000)]),
        ];
        let data = &values.short(number)[..16 + (random >> 32) as usize % 81];
        Self { table: (number % tables) as u8, id: mixed_id(number / tables), keys, data }
    }

    /// A row of the table that `copy`, `update`, `delete` and `upsert` start from.
    pub fn committed(values: Values<'pool>, id: u64) -> Self {
        let keys = [&unique_key(id)[..], &plain_key(id), &(mix(id) % 100).to_be_bytes()].map(|key| Key::join(&[key]));
        Self { table: 0, id, keys, data: &values.short(id)[..COMMITTED_DATA_BYTES] }
    }

    /// The row that an upsert offers to a table of `rows`.
    pub fn upserted(values: Values<'pool>, draw: u64, rows: u64) -> Self {
        let mut row = Self::committed(values, rows + draw);
        if let Some(id) = upsert_match(draw, rows) {
            row.keys[0] = Key::join(&[&unique_key(id)]);
        }
        row
    }

    /// The row's entries as keys and values, the unique one first.
    pub fn entries(&self) -> [(Key, Key); INDEXES] {
        std::array::from_fn(|index| flat_entry(self.table, index, &self.keys[index], self.id))
    }
}

/// The committed row whose unique key an upsert repeats, as three in four do.
pub fn upsert_match(draw: u64, rows: u64) -> Option<u64> {
    (draw % 4 != 3).then(|| random_row(draw, rows))
}

/// What `update` makes of the first byte of a row's data.
pub fn updated(byte: u8) -> u8 {
    byte.wrapping_add(1)
}

pub fn flat_row_key(table: u8, id: u64) -> Key {
    Key::join(&[&[b'z', table], &id.to_be_bytes()])
}

/// A unique entry has its row as the value, so that one get finds a duplicate. A plain one has it in the key.
pub fn flat_entry(table: u8, index: usize, key: &[u8], id: u64) -> (Key, Key) {
    let (space, id) = ([b'a' + index as u8, table], id.to_be_bytes());
    if index == 0 {
        (Key::join(&[&space, key]), Key::join(&[&id]))
    } else {
        (Key::join(&[&space, key, &id]), Key::join(&[]))
    }
}

/// IDs are even and rise, but a late row takes an odd one from anywhere among the earlier ones.
fn mixed_id(place: u64) -> u64 {
    if place % LATE_EVERY != LATE_EVERY - 1 {
        return 2 * place;
    }
    // An odd factor permutes the numbers that have the same highest bit, so no two late rows meet.
    let late = place / LATE_EVERY + 1;
    let bits = late.ilog2();
    let stretch = late.wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << bits);
    2 * (stretch * LATE_EVERY + u64::from(bits)) + 1
}

fn hex<const DIGITS: usize>(number: u64) -> [u8; DIGITS] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (4 * (DIGITS - 1 - place))) as usize % 16])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn mixed_ids_are_distinct_and_two_in_a_hundred_are_out_of_order() {
        let ids: Vec<u64> = (0..50_000).map(mixed_id).collect();
        assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
        assert_eq!(ids.windows(2).filter(|pair| pair[1] < pair[0]).count(), 1_000);
    }
}
