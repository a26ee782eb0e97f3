//! Reads that a snapshot transaction chooses to have validated.

use overspill::{ErrorKind, IndexKey, Result, Row, RowId, Scan, Transaction, TransactionSnapshot, Uniqueness};

use crate::support::{Place, commit};

/// Whether a transaction that makes `read`, and writes elsewhere, loses to `rival`.
fn loses(read: fn(&Transaction) -> Result<()>, rival: fn(&mut Transaction) -> Result<()>) -> bool {
    let place = Place::new();
    let database = place.open();
    let notes = commit(&database, |transaction| {
        let parents = transaction.create_table("parents")?;
        parents.add_index(transaction, "id", Uniqueness::Unique)?;
        put_parent(transaction, "first")?;
        transaction.create_keyspace("children")?;
        transaction.create_keyspace("notes")
    });
    let mut transaction = database.begin().unwrap();
    let savepoint = transaction.savepoint().unwrap();
    read(&transaction).unwrap();
    transaction.rollback_to(savepoint).unwrap();
    transaction.put(notes, "checked", "").unwrap();
    commit(&database, rival);
    transaction.commit().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict)).is_err()
}

fn put_parent(transaction: &mut Transaction, data: &str) -> Result<()> {
    let parents = transaction.table("parents")?;
    let keys = [IndexKey::new(parents.index(transaction, "id")?, "7")];
    parents.put(transaction, RowId::new(1), Row::new(data).with_keys(&keys))
}

fn find_parent(snapshot: &TransactionSnapshot) -> Result<()> {
    snapshot.table("parents")?.index(snapshot, "id")?.first(snapshot, "7").map(drop)
}

fn delete_parent(transaction: &mut Transaction) -> Result<()> {
    transaction.table("parents")?.delete(transaction, RowId::new(1)).map(drop)
}

#[test]
fn a_validated_key_conflicts_with_its_removal_but_not_with_a_change_to_its_row() {
    let validated = |transaction: &Transaction| find_parent(&transaction.validated_snapshot()?);
    assert!(loses(validated, delete_parent));
    assert!(loses(validated, |rival| rival.table("parents")?.clear(rival)));
    assert!(!loses(validated, |rival| put_parent(rival, "second")));
    assert!(!loses(|transaction| find_parent(&transaction.snapshot()?), delete_parent));
}

#[test]
fn a_validated_range_conflicts_with_a_new_key_although_it_was_empty() {
    let validated = |transaction: &Transaction| {
        let snapshot = transaction.validated_snapshot()?;
        snapshot.scan(snapshot.keyspace("children")?, Scan::prefix("7/")).try_for_each(|page| page.map(drop))
    };
    assert!(loses(validated, |rival| rival.put(rival.keyspace("children")?, "7/a", "")));
    assert!(!loses(validated, |rival| rival.put(rival.keyspace("children")?, "8/a", "")));
}
