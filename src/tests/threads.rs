//! Writers, readers and idle stores on one small budget, each on a thread of its own.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::scope;

use super::support::{scattered, size, small, total};
use crate::testing::{assert_unused, churning_budget};
use crate::{Budget, Lookup, Records, Scan, Snapshot};

const KEYS: u64 = 1500;

/// Each round gives every key the round's number, and then writes nonsense and rolls that back.
fn write_rounds(budget: &Budget, reader: SyncSender<(Snapshot, u8)>) {
    let mut records = Records::new(budget).unwrap();
    for round in (0..size(12, 300)).map(|round| round as u8) {
        (0..KEYS).for_each(|key| records.put(scattered(key), [round; 400]).unwrap());
        reader.send((records.snapshot().unwrap(), round)).unwrap();
        let savepoint = records.savepoint().unwrap();
        (KEYS / 2..KEYS + 200).for_each(|key| records.put(scattered(key), [!round; 400]).unwrap());
        records.rollback_to(savepoint).and_then(|()| records.release(savepoint)).unwrap();
        reader.send((records.snapshot().unwrap(), round)).unwrap();
        if round % 5 == 4 {
            records = records.fork().unwrap();
        }
    }
}

fn assert_shows_round((snapshot, round): &(Snapshot, u8)) {
    let pages = snapshot.scan(if round % 2 == 0 { Scan::all() } else { Scan::all().reverse() });
    let right = |page: crate::Page| page.iter().filter(|record| record.value() == Some(&[*round; 400])).count() as u64;
    assert_eq!(pages.map(|page| right(page.unwrap())).sum::<u64>(), KEYS);
    assert_eq!(snapshot.get(scattered(KEYS - 1)).unwrap(), Lookup::Found(vec![*round; 400]));
    assert_eq!(snapshot.get(scattered(KEYS)).unwrap(), Lookup::Absent);
}

#[test]
fn writers_readers_and_idle_stores_share_the_least_budget() {
    for budget in [small(0).build().unwrap(), small(1).build().unwrap(), churning_budget(small(1), 128 << 10, 3)] {
        let idle = [(); 3].map(|()| {
            let mut records = Records::new(&budget).unwrap();
            (0..KEYS).for_each(|key| records.put(scattered(key), [0; 400]).unwrap());
            let mut scan = records.scan(Scan::all());
            let unread = KEYS - scan.next().unwrap().unwrap().len() as u64;
            (records.savepoint().unwrap(), records, scan, unread)
        });
        scope(|threads| {
            for _ in 0..4 {
                let (sender, snapshots) = sync_channel(1);
                threads.spawn(|| write_rounds(&budget, sender));
                threads.spawn(|| {
                    // Each keeps its runs' descriptions in memory, so the budget has room for only so many.
                    let kept: Vec<_> =
                        snapshots.into_iter().inspect(assert_shows_round).step_by(size(7, 70) as usize).collect();
                    kept.iter().for_each(assert_shows_round);
                });
            }
        });
        for (savepoint, mut records, scan, unread) in idle {
            assert_eq!(total(scan), unread);
            records.rollback_to(savepoint).unwrap();
            assert_shows_round(&(records.snapshot().unwrap(), 0));
        }
        assert!(budget.usage().spills() > 10);
        assert_unused(&budget);
    }
}

#[test]
fn writers_of_the_largest_records_wait_for_each_other_and_are_never_refused() {
    for background_threads in [0, 1] {
        let budget = small(background_threads).build().unwrap();
        let write = &|filling: u8| {
            let value = vec![filling; budget.record_limit_bytes() as usize - 8];
            for _ in 0..size(4, 100) {
                let mut records = Records::new(&budget).unwrap();
                (0..3).for_each(|key| records.put(scattered(key), &value).unwrap());
                assert!(records.get(scattered(0)).unwrap().found().as_ref() == Some(&value));
            }
        };
        scope(|threads| (0..8).for_each(|filling| drop(threads.spawn(move || write(filling)))));
        assert_unused(&budget);
    }
}
