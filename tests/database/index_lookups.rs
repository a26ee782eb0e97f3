//! The entries of one key, which filters find, in runs so large that their filters have several parts.

use overspill::{Index, IndexKey, Readable, Row, RowId, Scan, Uniqueness};

use crate::support::{Place, commit};

const KEYS: u64 = 40_000;

/// Of many lengths, with zero bytes, and so that some are the beginnings of others.
fn key(number: u64) -> Vec<u8> {
    let mut key = (number / 4).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes().to_vec();
    key.resize([8, 9, 10, 60][number as usize % 4], 0);
    key
}

/// Key `n` was given to rows `n` and `n + KEYS`, of which `is_left` says whether they still exist.
fn assert_entries(store: &impl Readable, index: Index, is_left: impl Fn(u64) -> bool) {
    for number in 0..KEYS + 100 {
        let expected = [number, number + KEYS].into_iter().filter(|&id| number < KEYS && is_left(id));
        let found = index.entries(store, key(number), Scan::all()).entries().map(|entry| entry.unwrap().1.get());
        assert!(found.eq(expected), "key {number}");
    }
}

#[test]
fn every_key_finds_its_entries_and_their_deletions_staged_committed_and_compacted() {
    let place = Place::with_memory(4 << 20);
    let database = place.open();
    let (table, index) = commit(&database, |transaction| {
        let table = transaction.create_table("t")?;
        let index = table.add_index(transaction, "i", Uniqueness::Plain)?;
        for id in 0..2 * KEYS {
            table.put(
                transaction,
                RowId::new(id),
                Row::new("").with_keys(&[IndexKey::owned(index, key(id % KEYS))]),
            )?;
        }
        assert_entries(transaction, index, |_| true);
        Ok((table, index))
    });
    let is_left = |id| id % 3 > 0;
    commit(&database, |transaction| {
        (0..2 * KEYS).step_by(3).try_for_each(|id| table.delete(transaction, RowId::new(id)).map(drop))?;
        assert_entries(transaction, index, is_left);
        Ok(())
    });
    assert_entries(&database.begin_read().unwrap(), index, is_left);
    database.compact().unwrap();
    assert_entries(&database.begin_read().unwrap(), index, is_left);
}
