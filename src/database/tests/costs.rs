//! What commits, validation and lookups cost, in descents from a table's root, and which threads do the work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::disk::Disk;
use crate::database::commit::HELPED_RECORDS;
use crate::database::redb::table::DESCENTS;
use crate::{Budget, Database, ErrorKind, Isolation, Keyspace, Scan, Transaction, TransactionOptions};

const KEYS: u32 = HELPED_RECORDS as u32;

/// Without background threads, so that everything is counted on this one.
fn open_alone() -> (Database, Keyspace, tempfile::TempDir) {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::builder().background_threads(0).build().unwrap());
    let database = Arc::<Disk>::default().open(&folder.path().join("costs.db"), &budget).unwrap();
    let keyspace = create(&database, "k");
    (database, keyspace, folder)
}

fn create(database: &Database, name: &str) -> Keyspace {
    let mut transaction = database.begin().unwrap();
    let keyspace = transaction.create_keyspace(name).unwrap();
    transaction.commit().unwrap();
    keyspace
}

fn set(transaction: &mut Transaction, keyspace: Keyspace, keys: impl Iterator<Item = u32>, value: Option<&str>) {
    transaction.batch(keyspace, keys.map(|key| (key.to_be_bytes(), value))).unwrap();
}

fn commit(database: &Database, keyspace: Keyspace, keys: impl Iterator<Item = u32>, value: Option<&str>) {
    let mut transaction = database.begin().unwrap();
    set(&mut transaction, keyspace, keys, value);
    transaction.commit().unwrap();
}

fn descents_of(work: impl FnOnce()) -> u64 {
    let before = DESCENTS.get();
    work();
    DESCENTS.get() - before
}

#[test]
fn spans_of_inserts_updates_and_deletes_go_through_a_cursor() {
    let (database, keyspace, _folder) = open_alone();
    for (step, value) in [(2, Some("new")), (1, Some("between")), (1, Some("longer than it was")), (3, None), (1, None)]
    {
        let descents = descents_of(|| commit(&database, keyspace, (0..KEYS).step_by(step), value));
        assert!(descents < 100, "{descents} descents to set every key in {step} to {value:?}");
    }
    assert_eq!(database.check().unwrap().records(), 0);
}

#[test]
fn keys_that_lie_far_apart_are_written_alone_with_few_tries_at_a_span() {
    let (database, keyspace, _folder) = open_alone();
    commit(&database, keyspace, 0..KEYS, Some("old"));
    let descents = descents_of(|| commit(&database, keyspace, (0..KEYS).step_by(20), Some("new")));
    assert!((1000..1030).contains(&descents), "{descents}");

    // Neither is a cluster of them worth taking out and putting back.
    let descents = descents_of(|| commit(&database, keyspace, (0..KEYS).filter(|key| key % 1000 < 50), Some("new")));
    assert!((1000..1030).contains(&descents), "{descents}");
}

#[test]
fn spans_and_single_writes_give_what_a_map_does() {
    let (database, keyspace, _folder) = open_alone();
    let (mut random, mut model) = (fastrand::Rng::with_seed(0), BTreeMap::new());
    for round in 0..super::size(30, 1000) {
        let mut transaction = database.begin().unwrap();
        for _ in 0..4 {
            let (mut key, spread, deleted) =
                (random.u16(..3000), random.choice([1, 3, 8, 40]).unwrap(), random.u8(..=4));
            for _ in 0..random.choice([5, 16, 17, 400]).unwrap() {
                key += random.u16(1..=spread);
                let len = if random.u8(..100) == 0 {
                    random.choice([3000, 30_000, 40_000]).unwrap()
                } else {
                    random.usize(..40)
                };
                let value = (random.u8(..4) >= deleted).then(|| vec![round as u8; len]);
                transaction.batch(keyspace, [(key.to_be_bytes(), value.as_ref())]).unwrap();
                model.insert(key.to_be_bytes(), value);
            }
        }
        transaction.commit().unwrap();
        let pages: Vec<_> = database.begin().unwrap().scan(keyspace, Scan::all()).map(Result::unwrap).collect();
        let stored = pages.iter().flat_map(|page| page.iter()).map(|record| (record.key(), record.value().unwrap()));
        assert!(
            stored.eq(model.iter().filter_map(|(key, value)| Some((&key[..], value.as_deref()?)))),
            "round {round}"
        );
    }
    database.check().unwrap();
}

#[test]
fn validation_is_free_where_nobody_else_wrote_and_skips_over_new_keys() {
    let (database, read, _folder) = open_alone();
    let [written, other] = ["written", "other"].map(|name| create(&database, name));
    commit(&database, read, 0..1000, Some(""));
    let mut transaction = database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable)).unwrap();
    (0..1000_u32).for_each(|key| drop(transaction.get(read, key.to_be_bytes()).unwrap()));
    set(&mut transaction, written, 1..5000, Some(""));
    let validation = || descents_of(|| transaction.validate().unwrap());

    commit(&database, other, 0..1, Some(""));
    assert!(validation() < 10);
    commit(&database, written, [0, 9000].into_iter(), Some(""));
    assert!(validation() < 50);
    commit(&database, read, 1000..1001, Some(""));
    assert!((1000..1050).contains(&validation()));
    commit(&database, written, 4999..5000, Some(""));
    assert_eq!(transaction.validate().unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn lookups_of_neighbours_in_order_share_a_descent_and_others_pay_little_for_that() {
    let (database, keyspace, _folder) = open_alone();
    commit(&database, keyspace, (0..KEYS).step_by(2), Some("even"));
    let (transaction, mut random) = (database.begin().unwrap(), fastrand::Rng::with_seed(0));
    let descents = |keys: &mut dyn Iterator<Item = u32>| {
        let is_found = |key: u32| transaction.get(keyspace, key.to_be_bytes()).unwrap().is_some();
        descents_of(|| keys.for_each(|key| assert_eq!(is_found(key), key < KEYS && key % 2 == 0, "{key}")))
    };
    assert!(descents(&mut (0..2 * KEYS)) < 30);
    assert!(descents(&mut (0..KEYS).step_by(7).flat_map(|key| [key, key])) < 30);
    assert!(descents(&mut (0..KEYS).step_by(100)) < u64::from(KEYS) / 100 * 11 / 10);
    assert!(descents(&mut (0..1000).map(|_| random.u32(..KEYS))) <= 1000);
    assert!(descents(&mut (0..1000).flat_map(|_| [2 * random.u32(..KEYS / 2); 2])) <= 1000);
    // Mostly ahead, and now and then a little back.
    descents(&mut (0..KEYS).map(|key| key.saturating_sub(if random.u8(..30) == 0 { random.u32(..9) } else { 0 })));
}

fn threads_that_use_the_file(disk: &Disk, work: impl FnOnce()) -> BTreeSet<String> {
    disk.threads.lock().clear();
    work();
    std::mem::take(&mut *disk.threads.lock())
}

#[test]
fn one_thread_writes_every_commit_but_the_small_ones_and_a_second_helps_with_the_large() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default());
    let database = disk.open(&folder.path().join("costs.db"), &Budget::default()).unwrap();
    let keyspaces = ["one", "two"].map(|name| create(&database, name));
    let threads_for = |keys: u32| {
        let mut transaction = database.begin().unwrap();
        keyspaces.iter().for_each(|&keyspace| set(&mut transaction, keyspace, 0..keys, Some("value")));
        // A large value, which must not turn the helpers off.
        transaction.put(keyspaces[0], "large", vec![7; keys as usize * 50]).unwrap();
        threads_that_use_the_file(&disk, || assert!(transaction.commit().is_ok()))
    };
    assert!(threads_for(10).iter().all(|name| !name.starts_with("overspill-")));
    assert!(threads_for(1000).contains("overspill-commit"));
    threads_for(KEYS);
    let large = threads_for(KEYS);
    assert!(["commit", "apply", "write"].iter().all(|job| large.contains(&format!("overspill-{job}"))), "{large:?}");
}

#[test]
fn many_keys_at_once_give_what_single_lookups_do_and_count_as_read() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path().join("many.db"), &Budget::default()).unwrap();
    let keyspace = create(&database, "k");
    let mut transaction = database.begin().unwrap();
    let value = |key: u32| key.to_be_bytes().repeat(if key.is_multiple_of(300) { 10_000 } else { 3 });
    transaction.batch(keyspace, (0..3000_u32).step_by(2).map(|key| (key.to_be_bytes(), Some(value(key))))).unwrap();
    transaction.commit().unwrap();

    for count in [0, 1, 16, 17, 1000] {
        let mut reader = database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable)).unwrap();
        let keys: Vec<_> = (0..count).map(|at: u32| (3 * at).to_be_bytes()).collect();
        let found = reader.get_many(keyspace, &keys).unwrap();
        let plain = database.begin().unwrap();
        assert!(keys.iter().map(|key| plain.get(keyspace, key).unwrap()).eq(found));

        reader.put(keyspace, "own", "").unwrap();
        commit(&database, keyspace, 48..49, Some("new"));
        assert_eq!(reader.validate().is_err(), count > 16);
    }
}

#[test]
fn fingers_of_idle_transactions_leave_a_queue_room_to_remember_its_gap() {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::builder().memory(4 << 20).build().unwrap());
    let database = Arc::<Disk>::default().open(&folder.path().join("costs.db"), &budget).unwrap();
    let (keyspace, mut transaction) = (create(&database, "k"), database.begin().unwrap());
    set(&mut transaction, keyspace, 0..2000, Some("job"));
    transaction.commit().unwrap();
    let steps_beside = |idle: usize| {
        let idle = Vec::from_iter((0..idle).map(|_| database.begin().unwrap()));
        for transaction in &idle {
            (0..40_u32).for_each(|key| assert!(transaction.get(keyspace, key.to_be_bytes()).unwrap().is_some()));
        }
        let mut transaction = database.begin().unwrap();
        crate::budget::steps_of(|| {
            for key in 0..2000_u32 {
                transaction.scan(keyspace, Scan::all().limit(1)).try_for_each(|page| page.map(drop)).unwrap();
                transaction.delete(keyspace, key.to_be_bytes()).unwrap();
            }
        })
    };
    let [alone, crowded] = [0, 30].map(steps_beside);
    assert!(crowded <= 2 * alone, "{crowded} steps against {alone}");
}
