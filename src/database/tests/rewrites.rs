//! Commits that write most of a large space: in two halves, and in place of all that it held.

use crate::budget::Backoff;
use crate::testing::churning_budget;
use crate::{Budget, Database, ErrorKind, Keyspace, Scan, Transaction};

const KEYS: u64 = 90_000;

fn loaded(threads: usize) -> (Database, Keyspace) {
    let database = Database::temporary(&Budget::builder().memory(8 << 20).background_threads(threads).build().unwrap());
    let database = database.unwrap();
    let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
    writing(&database, keyspace, 0..KEYS, 1).commit().unwrap();
    (database, keyspace)
}

fn key(number: u64) -> [u8; 8] {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

fn writing(database: &Database, keyspace: Keyspace, numbers: impl Iterator<Item = u64>, byte: u8) -> Transaction {
    let mut transaction = database.begin().unwrap();
    transaction.batch(keyspace, numbers.map(|number| (key(number), Some([byte; 20])))).unwrap();
    transaction
}

/// How many keys have each of the first four bytes as their value.
fn tally(database: &Database, keyspace: Keyspace) -> [u64; 4] {
    let (reader, mut tally) = (database.begin_read().unwrap(), [0; 4]);
    reader.scan(keyspace, Scan::all()).pairs().for_each(|pair| tally[usize::from(pair.unwrap().1[0])] += 1);
    assert_eq!([reader.count(keyspace).unwrap(), database.check().unwrap().records()], [tally.iter().sum::<u64>(); 2]);
    tally
}

#[test]
fn both_halves_of_a_large_space_are_written_and_counted() {
    let (database, keyspace) = loaded(1);
    let mut transaction = writing(&database, keyspace, KEYS / 2..2 * KEYS, 2);
    (0..KEYS / 4).for_each(|number| transaction.delete(keyspace, key(number)).unwrap());
    transaction.commit().unwrap();
    assert_eq!(tally(&database, keyspace), [0, KEYS / 4, KEYS * 3 / 2, 0]);
}

#[test]
fn a_commit_that_writes_every_key_again_frees_the_old_runs_with_no_merge() {
    let (database, keyspace) = loaded(0);
    let engine = &database.shared.engine;
    let (before, old_reader) = (engine.versions.latest().layers().stored_bytes(), database.begin_read().unwrap());
    // Upkeep passes up its chances.
    *engine.upkeep.turn.lock() = Backoff::ENDLESS;
    writing(&database, keyspace, 0..KEYS, 2).commit().unwrap();
    assert!(engine.versions.latest().layers().stored_bytes() < before / 10 * 11);
    assert_eq!(tally(&database, keyspace), [0, 0, KEYS, 0]);
    assert_eq!(old_reader.get(keyspace, key(7)).unwrap(), Some(vec![1; 20]));
}

#[test]
fn such_a_commit_keeps_the_deletions_that_another_long_one_validates_by() {
    let (database, keyspace) = loaded(0);
    let (engine, other) = (&database.shared.engine, database.transact(|it| it.create_keyspace("other")).unwrap());
    let (forgotten, mut rewrite) = (|| engine.versions.latest().layers().forgotten, Some(0..KEYS));
    let (long, before) = (writing(&database, other, 0..KEYS, 3), forgotten());
    let beside = |_| {
        let Some(numbers) = rewrite.take() else { return };
        writing(&database, keyspace, 0..1, 2).commit().unwrap();
        writing(&database, keyspace, numbers, 2).commit().unwrap();
        assert_eq!(forgotten(), before);
    };
    long.commit_with_progress(beside).unwrap();
    assert!(rewrite.is_none());
}

#[test]
fn what_others_commit_beside_such_a_commit_stays_and_still_conflicts() {
    let (database, keyspace) = loaded(0);
    let whole = writing(&database, keyspace, 0..KEYS, 2);
    writing(&database, keyspace, KEYS..KEYS + 1, 3).commit().unwrap();
    whole.commit().unwrap();
    assert_eq!(tally(&database, keyspace), [0, 0, KEYS, 1]);

    let [of_deleted, of_rewritten, of_new] =
        [KEYS, 7, KEYS + 1].map(|number| writing(&database, keyspace, number..number + 1, 3));
    database.transact(|transaction| transaction.delete(keyspace, key(KEYS))).unwrap();
    writing(&database, keyspace, 0..KEYS, 0).commit().unwrap();
    assert_eq!([of_deleted, of_rewritten].map(|loser| loser.commit().unwrap_err().kind()), [ErrorKind::Conflict; 2]);
    of_new.commit().unwrap();
    assert_eq!(tally(&database, keyspace), [KEYS, 0, 0, 1]);
}

#[test]
fn commits_range_deletions_and_merges_come_between_the_slices_of_a_compaction() {
    for threads in [0, 1] {
        let budget = churning_budget(Budget::builder().memory(8 << 20).background_threads(threads), 16 << 10, 4);
        let database = Database::temporary(&budget).unwrap();
        let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
        let (mut model, random) = (std::collections::BTreeMap::new(), &mut fastrand::Rng::with_seed(3));
        std::thread::scope(|scope| {
            let committing = scope.spawn(|| {
                for round in 0..60_u8 {
                    let mut transaction = database.begin().unwrap();
                    for key in (0..random.usize(..3000)).map(|_| key(random.u64(..20_000))) {
                        transaction.put(keyspace, key, [round; 20]).unwrap();
                        model.insert(key.to_vec(), vec![round; 20]);
                    }
                    if round % 4 == 3 {
                        let start = random.u8(..200);
                        transaction.delete_range(keyspace, Scan::range([start], [start + 50])).unwrap();
                        model.retain(|key, _| !(start..start + 50).contains(&key[0]));
                    }
                    transaction.commit().unwrap();
                }
            });
            while !committing.is_finished() {
                database.shared.engine.compact().unwrap();
            }
        });
        database.shared.engine.check_invariants();
        assert!(database.begin_read().unwrap().scan(keyspace, Scan::all()).pairs().map(Result::unwrap).eq(model));
    }
}

#[test]
fn the_count_is_exact_whether_a_commit_looks_its_keys_up_or_walks_beside_them() {
    for threads in [0, 1] {
        let budget = churning_budget(Budget::builder().memory(8 << 20).background_threads(threads), 16 << 10, 4);
        let database = Database::temporary(&budget).unwrap();
        let keyspace = database.transact(|transaction| transaction.create_keyspace("k")).unwrap();
        let (mut model, random) = (std::collections::BTreeSet::new(), &mut fastrand::Rng::with_seed(5));
        for round in 0..80 {
            let (mut transaction, size) = (database.begin().unwrap(), [3, 300, 3000][random.usize(..3)]);
            if round % 7 == 6 {
                let start = random.u8(..200);
                transaction.delete_range(keyspace, Scan::range([start], [start + 50])).unwrap();
                model.retain(|key: &[u8; 8]| !(start..start + 50).contains(&key[0]));
            }
            for _ in 0..size {
                let (key, value) = (key(random.u64(..5000)), random.bool().then_some("v"));
                transaction.batch(keyspace, [(key, value)]).unwrap();
                _ = if value.is_some() { model.insert(key) } else { model.remove(&key) };
            }
            transaction.commit().unwrap();
            assert_eq!(database.begin_read().unwrap().count(keyspace).unwrap(), model.len() as u64, "round {round}");
        }
    }
}
