//! What is accepted at a limit works everywhere, and what is past it is refused at the write.

use super::support::{Place, in_both_tiers, noise, small};
use crate::testing::{Listed, assert_unused, read_all};
use crate::{
    Budget, ErrorKind, IndexKey, MAX_KEY_BYTES, Page, Records, Result, Row, RowId, Scan, Table, Transaction, Uniqueness,
};

#[track_caller]
fn assert_refused(result: Result<()>, limit_bytes: usize) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains(&limit_bytes.to_string()), "{error}");
}

fn assert_holds(transaction: &Transaction, expected: &Listed) {
    let keyspace = transaction.keyspace("k").unwrap();
    assert!(read_all(transaction.scan(keyspace, Scan::all())) == *expected);
    assert!(read_all(transaction.scan(keyspace, Scan::all().reverse())).iter().rev().eq(expected));
    assert!(expected.iter().all(|(key, value)| transaction.get(keyspace, key).unwrap() == *value));
}

#[test]
fn keys_and_values_of_every_edge_length_are_paged_committed_and_read_back_under_the_least_budget() {
    let around = |len: usize| len - 2..=len + 1;
    let value_lens = [8 << 10, 32 << 10, Page::MAX_BYTES].into_iter().flat_map(around).chain([0, 1, 5 << 20]);
    let mut expected: Listed = (1..).zip(value_lens).map(|(key, len)| (vec![key], Some(noise(7, len)))).collect();
    expected.extend([0, 1, MAX_KEY_BYTES - 1, MAX_KEY_BYTES].map(|len| (vec![0xff; len], Some(noise(8, len)))));
    expected.sort();
    in_both_tiers(|budget, tier| {
        let place = Place::new();
        let mut transaction = place.open(budget).begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        for (key, value) in &expected {
            transaction.put(keyspace, key, value.as_ref().unwrap()).unwrap();
        }
        let (long_key, limit) = (vec![0; MAX_KEY_BYTES + 1], budget.record_limit_bytes() as usize);
        assert_refused(transaction.put(keyspace, &long_key, ""), MAX_KEY_BYTES);
        assert_refused(transaction.batch(keyspace, [(&[1][..], None::<&str>), (&long_key, None)]), MAX_KEY_BYTES);
        assert_refused(transaction.put(keyspace, [1], vec![0; limit]), limit);
        tier.settle(&mut transaction);
        assert_holds(&transaction, &expected);
        transaction.commit().unwrap();
        assert_holds(&place.open(&small(0).build().unwrap()).begin().unwrap(), &expected);
    });
}

#[test]
fn records_at_the_size_limit_spill_and_commit_under_the_least_budget() {
    for threads in [0, 1] {
        let (budget, place) = (small(threads).build().unwrap(), Place::new());
        let limit = budget.record_limit_bytes() as usize;
        let record = |(seed, key_len): (u8, usize)| (vec![seed; key_len], Some(noise(seed.into(), limit - key_len)));
        let expected: Listed = (0..).zip([0, 1, MAX_KEY_BYTES, 1, MAX_KEY_BYTES, 1]).map(record).collect();
        let mut transaction = place.open(&budget).begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        transaction.batch(keyspace, expected.clone()).unwrap();
        assert_holds(&transaction, &expected);
        transaction.commit().unwrap();
        assert_holds(&place.open(&budget).begin().unwrap(), &expected);
        assert_unused(&budget);
    }
}

/// Zeros, which an index entry has to escape, and then the number.
fn longest_key(number: u64) -> Vec<u8> {
    [&[0; MAX_KEY_BYTES - 8][..], &number.to_be_bytes()].concat()
}

#[test]
fn the_longest_keys_spill_and_merge_under_the_least_budget() {
    let budget = small(0).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    (0..2500).for_each(|number| records.put(longest_key(number * 7 % 2500), "").unwrap());
    let keys = records.scan(Scan::all()).flat_map(|page| read_all([page])).map(|(key, _)| key);
    assert!(keys.eq((0..2500).map(longest_key)) && budget.usage().merges() > 0);
}

fn fill_indexes_with_the_longest_keys(budget: &Budget, indexes: usize, rows: u64) {
    let mut records = Records::new(budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let add = |number: usize| table.add_index(&mut records, &number.to_string(), Uniqueness::Plain).unwrap();
    let indexes: Vec<_> = (0..indexes).map(add).collect();
    let mut put = |id, key: Vec<u8>| {
        let keys: Vec<_> = indexes.iter().map(|&index| IndexKey::new(index, &key)).collect();
        table.put(&mut records, RowId::new(id), Row::new("").with_keys(&keys))
    };
    assert_refused(put(rows, vec![0; MAX_KEY_BYTES + 1]), MAX_KEY_BYTES);
    (0..rows).for_each(|id| put(id, longest_key(id * 7 % rows)).unwrap_or_else(|error| panic!("row {id}: {error}")));
    for index in indexes {
        assert_eq!(index.count(&records, longest_key(7)).unwrap(), 1);
        assert_eq!(index.scan(&records, Scan::all()).map(|page| page.unwrap().len() as u64).sum::<u64>(), rows);
    }
}

#[test]
fn the_longest_index_keys_spill_and_merge_under_the_least_budget() {
    for (threads, indexes, rows) in [(0, 1, 400), (1, 1, 400), (0, 4, 100), (1, 4, 100)] {
        let budget = small(threads).build().unwrap();
        fill_indexes_with_the_longest_keys(&budget, indexes, rows);
        assert_unused(&budget);
    }
}
