//! What a reader in another process sees of commits that do not wait for the disk.

use overspill::{Database, Durability, OpenMode, Result, Scan, Transaction, TransactionOptions};

use crate::support::{Place, commit};

fn defer(database: &Database, work: impl FnOnce(&mut Transaction) -> Result<()>) {
    let mut transaction = database.begin_with(TransactionOptions::new().durability(Durability::Deferred)).unwrap();
    work(&mut transaction).and_then(|()| transaction.commit()).unwrap();
}

#[test]
fn a_deferred_clear_never_leaves_a_reader_the_count_without_the_keys() {
    let place = Place::with_memory(8 << 20);
    let (database, follower) = (place.open(), place.open_as(OpenMode::ReadOnly).unwrap());
    let keyspace = commit(&database, |transaction| transaction.create_keyspace("k"));
    commit(&database, |transaction| {
        transaction.batch(keyspace, (0..50_000_u32).map(|key| (key.to_be_bytes(), Some([7; 200]))))
    });
    defer(&database, |transaction| transaction.clear(keyspace));
    let reader = follower.begin().unwrap();
    let keyspace = reader.keyspace("k").unwrap();
    assert_eq!(reader.count(keyspace).unwrap(), reader.scan(keyspace, Scan::all()).pairs().count() as u64);
}

#[test]
fn a_durable_commit_that_writes_nothing_makes_the_earlier_ones_last() {
    let place = Place::new();
    let (database, follower) = (place.open(), place.open_as(OpenMode::ReadOnly).unwrap());
    commit(&database, |transaction| transaction.create_keyspace("durable"));
    defer(&database, |transaction| transaction.create_keyspace("deferred").map(drop));
    assert!(follower.begin().unwrap().keyspace("deferred").is_err());
    commit(&database, |_| Ok(()));
    follower.begin().unwrap().keyspace("deferred").unwrap();
}
