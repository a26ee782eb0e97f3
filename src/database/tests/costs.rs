//! What validation and lookups cost, in steps, and that merges change no verdict.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::disk::Disk;
use crate::budget::steps_of;
use crate::database::engine::NextLog;
use crate::testing::churning_budget;
use crate::{Budget, Database, ErrorKind, Isolation, Keyspace, Scan, Transaction, TransactionOptions};

const KEYS: u32 = 20_000;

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

fn serializable(database: &Database) -> Transaction {
    database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable)).unwrap()
}

#[test]
fn validation_is_free_where_nobody_else_wrote_and_follows_the_shorter_side_elsewhere() {
    let (database, read, _folder) = open_alone();
    let [written, other] = ["written", "other"].map(|name| create(&database, name));
    commit(&database, read, 0..KEYS, Some(&"value".repeat(10)));
    let mut transaction = serializable(&database);
    (0..KEYS).for_each(|key| drop(transaction.get(read, key.to_be_bytes()).unwrap()));
    set(&mut transaction, written, 1..KEYS, Some(""));
    let validation = || steps_of(|| transaction.validate().unwrap());

    commit(&database, other, 0..1, Some(""));
    assert!(validation() < 100);
    commit(&database, written, [0, 2 * KEYS].into_iter(), Some(""));
    assert!(validation() < 200);
    commit(&database, read, KEYS..KEYS + 1, Some(""));
    // The first look at the noted ranges sorts what was noted.
    validation();
    assert!(validation() < 400);
    commit(&database, written, KEYS - 1..KEYS, Some(""));
    assert_eq!(transaction.validate().unwrap_err().kind(), ErrorKind::Conflict);
}

/// A key's value is the number of the commit that wrote it.
type Stamps = BTreeMap<u32, u64>;

struct Open {
    transaction: Transaction,
    seen: Stamps,
    /// The keys that it has written or read.
    used: Vec<u32>,
    writes: BTreeMap<u32, bool>,
}

#[test]
fn a_conflict_depends_on_what_was_committed_and_never_on_the_log_or_on_merges() {
    let mut conflicts = 0;
    for seed in 0..super::size(12, 300) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let budget =
            churning_budget(Budget::builder().background_threads(seed as usize % 2), 1 << random.u8(10..16), 4);
        let database = Arc::<Disk>::default().open(&folder.path().join("verdicts.db"), &budget).unwrap();
        let (keyspace, mut stamps, mut open) = (create(&database, "k"), Stamps::new(), Vec::<Open>::new());
        for _ in 0..400 {
            let mut new = Open {
                transaction: serializable(&database),
                seen: stamps.clone(),
                used: Vec::new(),
                writes: BTreeMap::new(),
            };
            let (start, len) = (random.u32(..1500), random.choice([0, 0, 1, 20]).unwrap());
            let range = Scan::range(start.to_be_bytes(), (start + len).to_be_bytes());
            new.transaction.scan(keyspace, range).for_each(|page| drop(page.unwrap()));
            let (first, count, has_value) =
                (random.u32(..1500), random.choice([1, 1, 5, 150]).unwrap(), random.u8(..3) > 0);
            set(&mut new.transaction, keyspace, first..first + count, has_value.then_some("value"));
            new.used.extend((start..start + len).chain(first..first + count));
            new.writes.extend((first..first + count).map(|key| (key, has_value)));
            open.push(new);
            if random.u8(..20) == 0 {
                database.shared.engine.empty_log(NextLog::AsNeeded).unwrap();
            }
            if open.len() > 6 {
                // Mostly the newest, so that a few grow old.
                let old = open.remove(open.len() - 1 - random.usize(..open.len()) * usize::from(random.u8(..4) == 0));
                let has_lost = old.used.iter().any(|key| old.seen.get(key) != stamps.get(key));
                match old.transaction.commit() {
                    Ok(receipt) if !has_lost => {
                        stamps.retain(|key, _| !old.writes.contains_key(key));
                        stamps.extend(
                            old.writes
                                .iter()
                                .filter(|(_, has_value)| **has_value)
                                .map(|(&key, _)| (key, receipt.commit_number())),
                        );
                    }
                    Err(error) if has_lost && error.kind() == ErrorKind::Conflict => conflicts += 1,
                    verdict => panic!("seed {seed}: {verdict:?}"),
                }
            }
        }
        assert_eq!(database.check().unwrap().records(), stamps.len() as u64);
    }
    assert!(conflicts > 100, "{conflicts}");
}

#[test]
fn a_unique_key_that_was_taken_and_given_up_is_no_write_whether_or_not_it_spilled() {
    for spills in [false, true] {
        let (database, _, _folder) = open_alone();
        let create = |transaction: &mut Transaction| {
            let table = transaction.create_table("t")?;
            table.add_index(transaction, "u", crate::Uniqueness::Unique).map(|index| (table, index))
        };
        let ((table, index), mut fickle) = (database.transact(create).unwrap(), database.begin().unwrap());
        let keys = [crate::IndexKey::new(index, "key")];
        let id = table.append(&mut fickle, crate::Row::new("").with_keys(&keys)).unwrap();
        table.delete(&mut fickle, id).unwrap();
        spills.then(|| fickle.spill().unwrap());
        let holder =
            database.transact(|transaction| table.append(transaction, crate::Row::new("").with_keys(&keys))).unwrap();
        fickle.commit().unwrap();
        assert_eq!(index.first(&database.begin().unwrap(), "key").unwrap(), Some(holder));
        database.check().unwrap();
    }
}

#[test]
fn lookups_of_neighbours_in_order_share_their_block() {
    let (database, keyspace, _folder) = open_alone();
    commit(&database, keyspace, (0..4 * KEYS).step_by(2), Some("even"));
    let (transaction, mut random) = (database.begin().unwrap(), fastrand::Rng::with_seed(0));
    let steps = |keys: &mut dyn Iterator<Item = u32>| {
        let is_found = |key: u32| transaction.get(keyspace, key.to_be_bytes()).unwrap().is_some();
        steps_of(|| keys.for_each(|key| assert_eq!(is_found(key), key % 2 == 0, "{key}")))
    };
    let (in_order, scattered) =
        (steps(&mut (0..KEYS).map(|key| 2 * key)), steps(&mut (0..KEYS).map(|_| 2 * random.u32(..KEYS))));
    assert!(2 * in_order < scattered, "{in_order} steps against {scattered}");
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
