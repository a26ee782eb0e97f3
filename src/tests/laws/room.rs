//! Law 1: spilling always makes room.

use super::{Indexed, least, with_and_without_threads};
use crate::tests::support::{Place, noise, scattered, small};
use crate::{Budget, Records, RowId, Scan};

fn load_in_turn(budget: &Budget, (stores, tables, indexes): (usize, usize, usize), rounds: u64, row_bytes: usize) {
    let stage = |_| {
        let mut records = Records::new(budget).unwrap();
        ((0..tables).map(|_| Indexed::stage(&mut records, indexes)).collect::<Vec<_>>(), records)
    };
    let mut stores: Vec<_> = (0..stores).map(stage).collect();
    for id in 0..rounds {
        for (tables, records) in &mut stores {
            tables.iter().for_each(|table| table.put(records, id, row_bytes).unwrap());
        }
    }
    for (tables, records) in &stores {
        for Indexed { table, indexes } in tables {
            assert_eq!(table.count(records).unwrap(), rounds);
            assert_eq!(indexes.last().unwrap().count_in(records, Scan::all()).unwrap(), rounds);
        }
    }
    assert!(budget.usage().spills() >= 8, "{budget:?}");
}

#[test]
fn a_thousand_tables_of_two_indexes_fit_the_least_budget() {
    with_and_without_threads(None).iter().for_each(|budget| load_in_turn(budget, (1, 1000, 2), 24, 800));
}

#[test]
fn a_table_of_256_indexes_fits_the_least_budget() {
    load_in_turn(&least().build().unwrap(), (1, 1, 256), 800, 100);
}

#[test]
fn a_hundred_writers_fit_the_least_budget() {
    with_and_without_threads(None).iter().for_each(|budget| load_in_turn(budget, (100, 1, 3), 300, 400));
}

#[test]
fn kept_snapshots_do_not_starve_the_writer() {
    let budget = least().build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let (indexed, mut snapshots) = (Indexed::stage(&mut records, 3), Vec::new());
    for round in 0..150 {
        (200 * round..200 * (round + 1)).for_each(|id| indexed.put(&mut records, id, 300).unwrap());
        snapshots.push(records.snapshot().unwrap());
        records.spill().unwrap();
    }
    for (rounds, snapshot) in (1..).zip(&snapshots) {
        assert_eq!(indexed.table.count(snapshot).unwrap(), 200 * rounds);
        assert!(!indexed.table.holds(snapshot, RowId::new(200 * rounds)).unwrap());
    }
}

#[test]
fn the_largest_record_is_accepted_while_other_threads_commit() {
    let (budget, place) = (small(1).build().unwrap(), Place::new());
    let database = place.open(&budget);
    let mut setup = database.begin().unwrap();
    let keyspace = setup.create_keyspace("k").unwrap();
    setup.commit().unwrap();
    let value = noise(0, budget.record_limit_bytes() as usize - 8);
    let commit_thrice = |thread: u64| {
        for _ in 0..3 {
            let mut transaction = database.begin().unwrap();
            for number in 0..1000 {
                let value = if number % 500 == 250 { &value[..] } else { &value[..100] };
                transaction.put(keyspace, scattered(thread << 32 | number), value).unwrap();
            }
            transaction.commit().unwrap();
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || commit_thrice(thread))));
    assert_eq!(database.begin().unwrap().count(keyspace).unwrap(), 4000);
}
