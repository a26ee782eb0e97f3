//! Deleting a range of keys or rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use overspill::{Budget, Database, ErrorKind, IndexKey, Keyspace, OpenMode, Row, RowId, Scan, Transaction, Uniqueness};

use crate::support::{Place, commit, kind_of, size};

fn key(number: u32) -> [u8; 4] {
    number.to_be_bytes()
}

fn range(numbers: Range<u32>) -> Scan {
    Scan::range(key(numbers.start), key(numbers.end))
}

/// The even numbers below `end`.
fn filled(database: &Database, end: u32) -> Keyspace {
    commit(database, |transaction| {
        let keyspace = transaction.create_keyspace("k")?;
        transaction.batch(keyspace, (0..end).step_by(2).map(|number| (key(number), Some([7; 100]))))?;
        Ok(keyspace)
    })
}

fn numbers(transaction: &Transaction, keyspace: Keyspace, scan: Scan) -> Vec<u32> {
    let pairs = transaction.scan(keyspace, scan).pairs();
    pairs.map(|pair| u32::from_be_bytes(pair.unwrap().0.try_into().unwrap())).collect()
}

#[test]
fn wide_and_narrow_deletions_agree_with_a_map_through_rollbacks_commits_and_reopenings() {
    for seed in 0..size(6, 60) {
        let (place, mut random) = (Place::with_memory(4 << 20), fastrand::Rng::with_seed(seed));
        let mut model = BTreeMap::from_iter((0..20_000).step_by(2).map(|number| (number, vec![7; 100])));
        filled(&place.open(), 20_000);
        for _ in 0..4 {
            let (database, follower) = (place.open(), place.open_as(OpenMode::ReadOnly).unwrap());
            for _ in 0..5 {
                let (mut transaction, mut savepoints) = (database.begin().unwrap(), Vec::new());
                let (keyspace, early) = (transaction.keyspace("k").unwrap(), database.begin().unwrap());
                let before = Vec::from_iter(model.keys().copied());
                for step in 0..random.u8(1..20) {
                    let start = random.u32(..20_000);
                    let stretch = start..start + [3, 90, 700, 3000][random.usize(..4)];
                    match random.u8(..8) {
                        0..=2 => {
                            transaction.delete_range(keyspace, range(stretch.clone())).unwrap();
                            model.retain(|number, _| !stretch.contains(number));
                        }
                        3..=5 => stretch.step_by(random.usize(1..4)).for_each(|number| {
                            transaction.put(keyspace, key(number), [step]).unwrap();
                            model.insert(number, vec![step]);
                        }),
                        6 => savepoints.push((transaction.savepoint().unwrap(), model.clone())),
                        _ => savepoints.pop().into_iter().for_each(|(savepoint, earlier)| {
                            transaction.rollback_to(savepoint).unwrap();
                            model = earlier;
                        }),
                    }
                    let seen = start.saturating_sub(2000)..start + 4000;
                    let expected = || model.range(seen.clone()).map(|(number, _)| *number);
                    assert!(numbers(&transaction, keyspace, range(seen.clone())).into_iter().eq(expected()));
                    assert!(
                        numbers(&transaction, keyspace, range(seen.clone()).reverse()).into_iter().eq(expected().rev())
                    );
                    assert_eq!(transaction.get(keyspace, key(start + 2)).unwrap().as_ref(), model.get(&(start + 2)));
                    assert_eq!(transaction.count(keyspace).unwrap(), model.len() as u64);
                }
                transaction.commit().unwrap();
                assert_eq!(numbers(&early, keyspace, Scan::all()), before);
                let reader = follower.begin().unwrap();
                assert!(numbers(&reader, reader.keyspace("k").unwrap(), Scan::all()).iter().eq(model.keys()));
            }
            assert_eq!(database.check().unwrap().records(), model.len() as u64);
        }
        place.assert_budget_was_kept_and_returned();
    }
}

#[test]
fn it_honours_open_ends_and_after_and_refuses_a_limit() {
    let place = Place::new();
    let database = place.open();
    let (keyspace, mut transaction) = (filled(&database, 4000), database.begin().unwrap());
    assert_eq!(kind_of(transaction.delete_range(keyspace, Scan::all().limit(1))), ErrorKind::InvalidInput);
    transaction.delete_range(keyspace, Scan::all().after(key(2000))).unwrap();
    transaction.delete_range(keyspace, Scan::all().reverse().after(key(1996))).unwrap();
    transaction.delete_range(keyspace, Scan::bounds(vec![9; 100_000]..)).unwrap();
    transaction.put(keyspace, key(3001), "").unwrap();
    assert_eq!(numbers(&transaction, keyspace, Scan::all()), [1996, 1998, 2000, 3001]);
    assert_eq!(numbers(&transaction, keyspace, Scan::all().reverse()), [3001, 2000, 1998, 1996]);
    transaction.commit().unwrap();
    assert_eq!(database.check().unwrap().records(), 4);
}

#[test]
fn it_conflicts_with_any_write_into_its_range_in_either_order_and_with_none_outside() {
    type Rival = fn(&mut Transaction, Keyspace) -> overspill::Result<()>;
    let rivals: [(Rival, bool); 6] = [
        (|rival, keyspace| rival.put(keyspace, key(100), "was there"), true),
        (|rival, keyspace| rival.put(keyspace, key(101), "was not"), true),
        (|rival, keyspace| rival.delete_range(keyspace, range(101..102)), true),
        (|rival, keyspace| rival.clear(keyspace), true),
        (|rival, keyspace| rival.put(keyspace, key(99), "below"), false),
        (|rival, keyspace| rival.delete_range(keyspace, range(3000..4000)), false),
    ];
    for (end, (write, conflicts)) in [110, 3000].into_iter().flat_map(|end| rivals.map(|rival| (end, rival))) {
        for order in [[0, 1], [1, 0]] {
            let database = Database::temporary(&Budget::default()).unwrap();
            let keyspace = filled(&database, 4000);
            let [mut deleting, mut rival] = [(); 2].map(|()| database.begin().unwrap());
            deleting.delete_range(keyspace, range(100..end)).and_then(|()| write(&mut rival, keyspace)).unwrap();
            let mut both = [Some(deleting), Some(rival)];
            let [first, second] =
                order.map(|position| both[position].take().unwrap().commit().map_err(|error| error.kind()));
            assert_eq!(
                (first.err(), second.err()),
                (None, conflicts.then_some(ErrorKind::Conflict)),
                "{end} {order:?}"
            );
            database.check().unwrap();
        }
    }
}

#[test]
fn a_serializable_reader_of_a_deleted_key_conflicts() {
    for (end, read, conflicts) in [(110, 104, true), (3000, 104, true), (3000, 3000, false), (3000, 105, false)] {
        let database = Database::temporary(&Budget::default()).unwrap();
        let (keyspace, mut reader) = (filled(&database, 4000), database.begin().unwrap());
        reader.validated_snapshot().unwrap().get(keyspace, key(read)).unwrap();
        reader.put(keyspace, key(5000), "").unwrap();
        commit(&database, |transaction| transaction.delete_range(keyspace, range(100..end)));
        assert_eq!(reader.commit().err().map(|error| error.kind()), conflicts.then_some(ErrorKind::Conflict));
    }
}

#[test]
fn the_disk_comes_back_by_itself() {
    let place = Place::new();
    // On one thread, so that where the catalog and the log come to lie does not depend on the schedule.
    let alone = overspill::Budget::builder().memory(16 << 20).background_threads(0).build().unwrap();
    commit(&overspill::Database::open(place.path(), &alone).unwrap(), |transaction| {
        let (keyspace, random) = (transaction.create_keyspace("k")?, &mut fastrand::Rng::with_seed(1));
        let mut value = || Some(std::array::from_fn::<_, 100, _>(|_| random.u8(..)));
        transaction.batch(keyspace, (0..600_000).step_by(2).map(|number| (key(number), value())))
    });
    let database = place.open();
    let keyspace = database.begin().unwrap().keyspace("k").unwrap();
    let file_bytes = || (place.budget.wait_for_background(), place.path().metadata().unwrap().len()).1;
    assert!(file_bytes() > 30_000_000);
    commit(&database, |transaction| transaction.delete_range(keyspace, range(10..599_990)));
    assert!(file_bytes() < 5_000_000, "{}", file_bytes());
    assert_eq!(database.check().unwrap().records(), 10);
}

#[test]
fn rows_go_with_their_index_entries_and_their_ids_and_keys_are_free_again() {
    for has_index in [false, true] {
        let database = Database::temporary(&Budget::default()).unwrap();
        let (table, index) = commit(&database, |transaction| {
            let table = transaction.create_table("t")?;
            Ok((table, has_index.then(|| table.add_index(transaction, "i", Uniqueness::Unique)).transpose()?))
        });
        let put = |transaction: &mut Transaction, id: u64, number: u32| {
            let keys = Vec::from_iter(index.map(|index| IndexKey::owned(index, key(number))));
            table.put(transaction, RowId::new(id), Row::new("row").with_keys(&keys))
        };
        commit(&database, |transaction| (0..2000).try_for_each(|id| put(transaction, id.into(), id)));
        commit(&database, |transaction| {
            (1990..2100).try_for_each(|id| put(transaction, id.into(), id))?;
            table.delete(transaction, RowId::new(7))?;
            table.delete_range(transaction, Scan::range(RowId::new(5), RowId::new(2095)))?;
            put(transaction, 50, 60)?;
            put(transaction, 51, 61).and_then(|()| table.delete(transaction, RowId::new(51)))?;
            assert_eq!(table.count(transaction)?, 11);
            Ok(())
        });
        let report = database.check().unwrap();
        assert_eq!((report.records(), report.index_entries()), (11, if has_index { 11 } else { 0 }));
    }
}

#[test]
fn a_commit_that_deletes_and_fills_a_range_gets_through_while_another_keeps_the_budget_full() {
    let budget = Budget::builder().memory(4 << 20).background_threads(0).build().unwrap();
    let (database, is_done) = (Database::temporary(&budget).unwrap(), AtomicBool::new(false));
    let (keyspace, mut transaction) = (filled(&database, 60_000), database.begin().unwrap());
    transaction.delete_range(keyspace, Scan::all()).unwrap();
    transaction.batch(keyspace, (0..45_000).map(|number| (key(number), Some([1; 40])))).unwrap();
    let committed = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut other, numbers) = (database.begin().unwrap(), (0_u32..).take_while(|_| !is_done.load(Relaxed)));
            other.batch(keyspace, numbers.map(|number| (number.to_le_bytes(), Some([1; 200])))).unwrap();
        });
        (transaction.commit(), is_done.store(true, Relaxed)).0
    });
    committed.unwrap();
    assert_eq!(database.check().unwrap().records(), 45_000);
}
