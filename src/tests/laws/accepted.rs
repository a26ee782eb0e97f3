//! Law 2: what was accepted can be read and committed.

use super::{MIB, fill_quota, least, with_and_without_threads};
use crate::testing::read_all;
use crate::tests::support::{Place, noise, scattered, total};
use crate::{MAX_KEY_BYTES, Records, Scan};

#[test]
fn the_longest_keys_can_be_scanned_and_committed() {
    const KEYS: u64 = 1200;
    let (budget, place) = (least().build().unwrap(), Place::new());
    let database = place.open(&budget);
    let mut transaction = database.begin().unwrap();
    let keyspace = transaction.create_keyspace("k").unwrap();
    for number in 0..KEYS {
        transaction.put(keyspace, [&[b'k'; MAX_KEY_BYTES - 8][..], &scattered(number)].concat(), "v").unwrap();
        // More layers than there is memory for cursors, unless they merge.
        if number % 6 == 5 {
            transaction.spill().unwrap();
        }
    }
    assert_eq!(total(transaction.scan(keyspace, Scan::all())), KEYS);
    transaction.commit().unwrap();
    assert_eq!(database.begin().unwrap().count(keyspace).unwrap(), KEYS);
}

#[test]
fn a_transaction_at_the_quota_can_be_scanned_and_committed() {
    for budget in with_and_without_threads(Some(6 * MIB)) {
        let place = Place::new();
        let database = place.open(&budget);
        let mut transaction = database.begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        let accepted = fill_quota(|number| transaction.put(keyspace, scattered(number), noise(number, 500)));
        assert_eq!(total(transaction.scan(keyspace, Scan::all())), accepted);
        transaction.commit().unwrap();
        assert_eq!(database.begin().unwrap().count(keyspace).unwrap(), accepted);
    }
}

#[test]
fn a_scan_with_no_room_for_its_cursors_reads_everything() {
    let budget = least().build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    for number in 0..1200 {
        records.put(scattered(number), noise(number, 200)).unwrap();
        records.delete(scattered(number / 20)).unwrap();
        if number % 100 == 99 {
            records.spill().unwrap();
        }
    }
    let scans = || [Scan::all(), Scan::all().reverse()].map(|scan| records.scan(scan));
    let (expected, starved) = (scans().map(read_all), scans());
    assert!(records.layer_count() >= 8 && expected[0].len() == 1200, "{} layers", records.layer_count());
    let _all_memory: Vec<_> = std::iter::from_fn(|| budget.reserve(1 << 10).ok()).collect();
    assert!(starved.map(read_all) == expected);
}

#[test]
fn small_writes_at_the_quota_leave_room_for_snapshots() {
    for budget in with_and_without_threads(Some(MIB)) {
        let mut stores: Vec<_> = (0..200).map(|_| Records::new(&budget).unwrap()).collect();
        let accepted = fill_quota(|number| stores[0].put(scattered(number), noise(number, 500)));
        for store in &mut stores[1..] {
            (0..).map_while(|number| store.put(scattered(number), noise(number, 10)).ok()).for_each(drop);
        }
        let snapshots: Vec<_> = (0..12).map(|_| stores[0].snapshot().unwrap()).collect();
        assert_eq!(total(snapshots[11].scan(Scan::all())), accepted);
    }
}
