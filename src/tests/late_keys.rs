//! Indexes that are built over rows which are not written again.

use super::support::{Place, in_both_tiers, noise, scattered, small};
use crate::{Compression, Error, Index, IndexKey, Readable, Records, Row, RowId, Scan, Table, Uniqueness, Writable};

const ROWS: u64 = 600;

/// One in five is narrow, and so is written again.
fn data(id: u64) -> Vec<u8> {
    noise(id, if id.is_multiple_of(5) { 4 } else { 300 })
}

/// Leaves out the rows whose ID is a multiple of `gap`.
fn build(store: &mut impl Writable, table: Table, uniqueness: Uniqueness, gap: u64) -> Index {
    let built = table.build_index(store, &gap.to_string(), uniqueness, |index, id, _| {
        Ok::<_, Error>((!id.get().is_multiple_of(gap)).then(|| IndexKey::owned(index, scattered(id.get() * gap))))
    });
    built.unwrap()
}

/// Every way to read a row gives its keys in `indexes`, and those hold just these rows.
#[track_caller]
fn assert_rows(store: &impl Readable, table: Table, ids: &[u64], indexes: &[(Index, u64)]) {
    let check = |id: RowId, row: Row<'_>| {
        let own = indexes.iter().filter(|(_, gap)| !id.get().is_multiple_of(*gap));
        let keys = own.map(|&(index, gap)| IndexKey::owned(index, scattered(id.get() * gap)));
        assert_eq!((row.data(), Vec::from_iter(row.keys())), (&data(id.get())[..], Vec::from_iter(keys)), "{id}");
    };
    let row_ids: Vec<_> = ids.iter().map(|&id| RowId::new(id)).collect();
    for (&id, row) in row_ids.iter().zip(table.get_many(store, &row_ids).unwrap()) {
        check(id, row.found().unwrap().row());
        check(id, table.get(store, id).unwrap().found().unwrap().row());
    }
    for scan in [Scan::all(), Scan::all().reverse()] {
        let pages: Vec<_> = table.scan(store, scan).map(Result::unwrap).collect();
        let rows = pages.iter().flat_map(|page| page.iter()).filter_map(|(id, row)| row.map(|row| check(id, row)));
        assert_eq!(rows.count(), ids.len());
    }
    for &(index, gap) in indexes {
        let pages: Vec<_> = table.scan_by(store, index, Scan::all()).map(Result::unwrap).collect();
        let rows = pages.iter().flat_map(|page| page.iter()).inspect(|&(id, row)| check(id, row));
        assert_eq!(rows.count(), ids.iter().filter(|id| !id.is_multiple_of(gap)).count());
    }
}

#[test]
fn late_keys_are_read_with_their_rows_and_go_with_them() {
    in_both_tiers(|budget, tier| {
        let place = Place::new();
        let database = place.open(budget);
        let mut transaction = database.begin().unwrap();
        let (table, mut ids) = (transaction.create_table("t").unwrap(), Vec::from_iter(0..ROWS));
        ids.iter().for_each(|&id| table.put(&mut transaction, RowId::new(id), Row::new(&data(id))).unwrap());
        let commit = |mut finished: crate::Transaction| {
            tier.settle(&mut finished);
            finished.commit().unwrap();
            database.check().unwrap();
            database.begin().unwrap()
        };
        transaction = commit(transaction);
        let mut indexes = vec![(build(&mut transaction, table, Uniqueness::Unique, 7), 7)];
        tier.settle(&mut transaction);
        // These take their first late key in, and so have only the second one apart.
        for id in (0..ROWS).step_by(2).map(RowId::new) {
            let row = table.get(&transaction, id).unwrap().found().unwrap();
            table.put(&mut transaction, id, row.row()).unwrap();
        }
        indexes.push((build(&mut transaction, table, Uniqueness::Plain, 11), 11));
        assert_rows(&transaction, table, &ids, &indexes);
        transaction = commit(transaction);
        assert_rows(&transaction, table, &ids, &indexes);

        for step in [3, 4] {
            ids.retain(|&id| !(id.is_multiple_of(step) && table.delete(&mut transaction, RowId::new(id)).unwrap()));
            assert_rows(&transaction, table, &ids, &indexes);
            table.drop_index(&mut transaction, indexes.pop().unwrap().0).unwrap();
            transaction = commit(transaction);
            assert_rows(&transaction, table, &ids, &indexes);
        }
    });
}

#[test]
fn building_an_index_writes_little_beside_its_entries() {
    let budget = small(0).compression(Compression::None).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    (0..5_000).for_each(|id| table.put(&mut records, RowId::new(id), Row::new(&noise(id, 1_000))).unwrap());
    records.spill().unwrap();
    let rows_bytes = budget.usage().written_bytes();
    let index = build(&mut records, table, Uniqueness::Plain, u64::from(u16::MAX));
    records.spill().unwrap();
    assert!(budget.usage().written_bytes() - rows_bytes < rows_bytes / 10, "{:?}", budget.usage());

    let key = scattered(9 * u64::from(u16::MAX));
    assert_eq!(index.first(&records, key).unwrap(), Some(RowId::new(9)));
    table.put(&mut records, RowId::new(9), Row::new("in no index")).unwrap();
    assert_eq!(index.first(&records, key).unwrap(), None);
    assert_eq!(table.get(&records, RowId::new(9)).unwrap().found().unwrap().row().keys().count(), 0);
}
