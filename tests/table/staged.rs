use overspill::{ErrorKind, IndexKey, MAX_KEY_BYTES, Page, Records, Row, RowId, Scan, Table, Uniqueness};

use crate::{ids_by, least_budget, put_keyed};

fn indexed(uniqueness: Uniqueness) -> (Records, Table, overspill::Index) {
    let mut records = Records::new(&least_budget()).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let index = table.add_index(&mut records, "key", uniqueness).unwrap();
    (records, table, index)
}

#[test]
fn rows_come_in_the_order_of_an_index() {
    let (mut records, table, index) = indexed(Uniqueness::Plain);
    for (id, key) in [(1, "b"), (2, "a\0"), (3, "ab"), (4, "a"), (5, "a"), (6, "")] {
        put_keyed(table, &mut records, id, index, key);
    }
    records.spill().unwrap();
    table.delete(&mut records, RowId::new(3)).unwrap();

    assert_eq!(ids_by(table, &records, index, Scan::all()), [6, 4, 5, 2, 1]);
    assert_eq!(ids_by(table, &records, index, Scan::bounds("a"..="a").reverse()), [5, 4]);
    let page = table.scan_by(&records, index, Scan::all().limit(2)).next().unwrap().unwrap();
    assert_eq!(page.iter().map(|(_, row)| row.data()).collect::<Vec<_>>(), [b"6", b"4"]);
    assert_eq!(ids_by(table, &records, index, Scan::all().after(page.resume().unwrap())), [5, 2, 1]);
}

#[test]
fn a_scan_by_an_index_is_frozen_and_bounded_by_its_rows() {
    let (mut records, table, index) = indexed(Uniqueness::Plain);
    let (keys, data) = ([IndexKey::new(index, b"k")], vec![7; Page::MAX_BYTES / 2]);
    for _ in 0..5 {
        table.append(&mut records, Row::new(&data).with_keys(&keys)).unwrap();
    }
    let pages = table.scan_by(&records, index, Scan::all());
    table.clear(&mut records).unwrap();
    assert_eq!(pages.map(|page| page.unwrap().len()).collect::<Vec<_>>(), [2, 2, 1]);
}

#[test]
fn a_scan_by_another_tables_index_is_refused() {
    let (mut records, _, index) = indexed(Uniqueness::Plain);
    let other = Table::stage(&mut records).unwrap();
    let refused = other.scan_by(&records, index, Scan::all()).next().unwrap().unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidHandle);
}

#[test]
fn the_first_row_of_a_key_is_found_behind_pages_of_deletions() {
    let (mut records, table, index) = indexed(Uniqueness::Plain);
    (0..1000).for_each(|id| put_keyed(table, &mut records, id, index, "k"));
    (0..900).for_each(|id| assert!(table.delete(&mut records, RowId::new(id)).unwrap()));
    assert_eq!(index.first(&records, "k").unwrap(), Some(RowId::new(900)));
    assert_eq!(index.first(&records, "k\0").unwrap(), None);
}

#[test]
fn the_first_row_of_a_unique_key_is_its_holder() {
    for uniqueness in [Uniqueness::Unique, Uniqueness::UniqueNullsNotDistinct] {
        let (mut records, table, index) = indexed(uniqueness);
        put_keyed(table, &mut records, 7, index, "k");
        assert_eq!(index.first(&records, "k").unwrap(), Some(RowId::new(7)));
        put_keyed(table, &mut records, 7, index, "moved");
        assert_eq!(index.first(&records, "k").unwrap(), None);
    }
}

#[test]
fn appending_passes_every_row_that_is_held() {
    let (mut records, table, _) = indexed(Uniqueness::Plain);
    table.put(&mut records, RowId::new(10), Row::new("put")).unwrap();
    assert_eq!(table.append(&mut records, Row::new("")).unwrap().get(), 11);
    table.put(&mut records, RowId::new(12), Row::new("put")).unwrap();
    table.delete(&mut records, RowId::new(20)).unwrap();
    assert_eq!(table.append(&mut records, Row::new("")).unwrap().get(), 21);
    assert_eq!(table.count(&records).unwrap(), 4);
}

#[test]
fn appending_past_the_highest_id_is_refused() {
    let (mut records, table, _) = indexed(Uniqueness::Plain);
    table.put(&mut records, RowId::new(u64::MAX), Row::new("last")).unwrap();
    assert_eq!(table.append(&mut records, Row::new("")).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_renamed_index_keeps_its_handle_and_entries() {
    let (mut records, table, index) = indexed(Uniqueness::Plain);
    table.add_index(&mut records, "taken", Uniqueness::Plain).unwrap();
    put_keyed(table, &mut records, 1, index, "k");
    assert_eq!(table.rename_index(&mut records, index, "taken").unwrap_err().kind(), ErrorKind::AlreadyExists);

    let before = records.savepoint().unwrap();
    table.rename_index(&mut records, index, "new").unwrap();
    assert_eq!(table.index(&records, "new").unwrap(), index);
    assert_eq!(index.count(&records, "k").unwrap(), 1);
    records.rollback_to(before).unwrap();
    assert_eq!(table.index(&records, "key").unwrap(), index);
}

#[test]
fn new_data_keeps_a_rows_keys_and_marks() {
    let (mut records, table, index) = indexed(Uniqueness::Unique);
    let (id, keys) = (RowId::new(1), [IndexKey::new(index, b"k")]);
    table.put(&mut records, id, Row::new("old").with_keys(&keys).with_xmin(Some(3)).with_published(true)).unwrap();
    let old = table.get(&records, id).unwrap().found().unwrap();
    table.put(&mut records, id, old.row().with_data("new")).unwrap();

    let new = table.get(&records, id).unwrap().found().unwrap();
    assert_eq!((new.data(), new.row().xmin(), new.row().is_published()), (&b"new"[..], Some(3), true));
    assert_eq!(new.row().keys().collect::<Vec<_>>(), keys);
}

/// Escaping doubles such a key, and its count holds it once more.
#[test]
fn a_row_at_the_limit_made_of_keys_of_zeros_can_be_replaced_and_deleted() {
    let budget = least_budget();
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let most_keys = budget.record_limit_bytes() as usize / MAX_KEY_BYTES - 1;
    let add = |number: usize| table.add_index(&mut records, &number.to_string(), Uniqueness::Plain).unwrap();
    let indexes: Vec<_> = (0..most_keys).map(add).collect();
    for key in [vec![0; MAX_KEY_BYTES], vec![0; MAX_KEY_BYTES - 1]] {
        let keys: Vec<_> = indexes.iter().map(|&index| IndexKey::new(index, &key)).collect();
        table.put(&mut records, RowId::new(1), Row::new("").with_keys(&keys)).unwrap();
        records.spill().unwrap();
        assert_eq!(indexes[0].first(&records, &key).unwrap(), Some(RowId::new(1)));
    }
    assert!(table.delete(&mut records, RowId::new(1)).unwrap());
    assert_eq!(ids_by(table, &records, indexes[0], Scan::all()), [0; 0]);
}

#[test]
fn an_unstaged_table_is_gone_until_a_rollback_and_stays_in_a_snapshot() {
    let (mut records, table, index) = indexed(Uniqueness::Unique);
    put_keyed(table, &mut records, 1, index, "a");
    let (snapshot, savepoint) = (records.snapshot().unwrap(), records.savepoint().unwrap());
    table.unstage(&mut records).unwrap();
    records.spill().unwrap();
    assert_eq!(index.count(&records, "a").unwrap_err().kind(), ErrorKind::InvalidHandle);
    assert_eq!(table.unstage(&mut records).unwrap_err().kind(), ErrorKind::InvalidHandle);
    assert_eq!(ids_by(table, &snapshot, index, Scan::all()), [1]);
    records.rollback_to(savepoint).unwrap();
    assert_eq!(ids_by(table, &records, index, Scan::all()), [1]);
}
