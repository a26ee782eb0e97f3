use overspill::{Database, ErrorKind, Row, RowId, Scan, Table, Uniqueness};
use tempfile::TempDir;

use crate::{ids_by, least_budget, put_keyed};

fn open(dir: &TempDir) -> Database {
    Database::open(dir.path().join("tables.db"), &least_budget()).unwrap()
}

fn create(database: &Database) -> Table {
    let mut transaction = database.begin().unwrap();
    let table = transaction.create_table("t").unwrap();
    transaction.commit().unwrap();
    table
}

#[test]
fn concurrent_appends_both_commit_and_ids_go_on_after_reopening() {
    let dir = TempDir::new().unwrap();
    let database = open(&dir);
    let table = create(&database);
    let (mut one, mut other) = (database.begin().unwrap(), database.begin().unwrap());
    assert_eq!(table.append(&mut one, Row::new("one")).unwrap().get(), 0);
    assert_eq!(table.append(&mut other, Row::new("other")).unwrap().get(), 1);
    other.commit().unwrap();
    one.commit().unwrap();
    drop(database);

    let mut transaction = open(&dir).begin().unwrap();
    let table = transaction.table("t").unwrap();
    assert_eq!(table.append(&mut transaction, Row::new("later")).unwrap().get(), 2);
    assert_eq!(table.count(&transaction).unwrap(), 3);
}

#[test]
fn new_metadata_conflicts_with_a_concurrent_writer_in_either_order() {
    let dir = TempDir::new().unwrap();
    let database = open(&dir);
    let table = create(&database);
    for writer_is_first in [true, false] {
        let (mut writer, mut alterer) = (database.begin().unwrap(), database.begin().unwrap());
        table.append(&mut writer, Row::new("under the old schema")).unwrap();
        table.set_metadata(&mut alterer, "a new schema").unwrap();
        let (first, second) = if writer_is_first { (writer, alterer) } else { (alterer, writer) };
        first.commit().unwrap();
        assert_eq!(second.commit().unwrap_err().kind(), ErrorKind::Conflict);
    }
}

#[test]
fn a_scan_by_an_index_merges_committed_and_staged_rows() {
    let dir = TempDir::new().unwrap();
    let database = open(&dir);
    let table = create(&database);
    let mut transaction = database.begin().unwrap();
    let index = table.add_index(&mut transaction, "key", Uniqueness::Unique).unwrap();
    for (id, key) in [(1, "a"), (2, "c"), (3, "e")] {
        put_keyed(table, &mut transaction, id, index, key);
    }
    transaction.commit().unwrap();

    let mut transaction = database.begin().unwrap();
    put_keyed(table, &mut transaction, 1, index, "f");
    put_keyed(table, &mut transaction, 4, index, "d");
    table.delete(&mut transaction, RowId::new(3)).unwrap();
    assert_eq!(ids_by(table, &transaction, index, Scan::all().reverse()), [1, 4, 2]);
}
