//! Iterators over scans give what is live in their pages, in every kind of store.

use overspill::{
    Budget, CancelToken, Database, Document, ErrorKind, IndexKey, Items, OwnedRow, Readable, Records, Result, Row,
    RowId, Scan, Table, Uniqueness, Writable, decode_key, encode_key,
};

const WRITTEN: u64 = 2000;

/// Whole pages of deletions lie at the start and in the middle, and single ones everywhere.
fn is_live(number: &u64) -> bool {
    *number >= 600 && !(1000..1600).contains(number) && !number.is_multiple_of(7)
}

/// Checks the numbers that scans give, in both directions and under limits on either side of a page.
#[track_caller]
fn check<T>(open: impl Fn(Scan) -> Items<T>, number_of: impl Fn(T) -> u64) {
    let live = || (0..WRITTEN).filter(is_live);
    for (scan, all) in [(Scan::all(), Vec::from_iter(live())), (Scan::all().reverse(), Vec::from_iter(live().rev()))] {
        for limit in [u64::MAX, 0, 1, 256, 257, 400] {
            let found = Vec::from_iter(open(scan.clone().limit(limit)).map(|item| number_of(item.unwrap())));
            assert_eq!(found, all[..limit.min(all.len() as u64) as usize], "{scan:?}, at most {limit}");
        }
    }
}

fn changes() -> impl Iterator<Item = (Vec<u8>, Option<String>)> {
    (0..WRITTEN).map(|number| (encode_key(number), is_live(&number).then(|| number.to_string())))
}

fn number_of_pair((key, value): (Vec<u8>, Vec<u8>)) -> u64 {
    let number: u64 = decode_key(key).unwrap();
    assert_eq!(value, number.to_string().as_bytes());
    number
}

fn with_database(test: impl FnOnce(&Database) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    test(&Database::open(folder.path().join("test.db"), &Budget::default()).unwrap()).unwrap();
}

#[test]
fn staged_pairs_leave_out_deletions_which_do_not_count_toward_the_limit() {
    let mut records = Records::new(&Budget::default()).unwrap();
    records.batch(changes()).unwrap();
    check(|scan| records.scan(scan).pairs(), number_of_pair);
    records.spill().unwrap();
    check(|scan| records.scan(scan).pairs(), number_of_pair);
    // The gaps that those scans noted hide nothing from one that wants the deletions.
    assert_eq!(records.scan(Scan::all()).map(|page| page.unwrap().len() as u64).sum::<u64>(), WRITTEN);
}

#[test]
fn the_pairs_of_a_keyspace_join_committed_and_staged_records_and_outlive_their_transaction() {
    with_database(|database| {
        let mut transaction = database.begin()?;
        let space = transaction.create_keyspace("numbers")?;
        transaction.batch(space, changes().map(|(key, _)| (key, Some("old"))))?;
        transaction.commit()?;
        let mut transaction = database.begin()?;
        transaction.batch(space, changes())?;
        check(|scan| transaction.scan(space, scan).pairs(), number_of_pair);
        let pairs = transaction.scan(space, Scan::all()).pairs();
        drop(transaction);
        assert!(pairs.map(|pair| number_of_pair(pair.unwrap())).eq((0..WRITTEN).filter(is_live)));
        Ok(())
    });
}

#[test]
fn pairs_go_on_from_where_the_pages_are_and_end_after_an_error() {
    let mut records = Records::new(&Budget::default()).unwrap();
    records.batch(changes()).unwrap();
    let (mut pages, token) = (records.scan(Scan::all()), CancelToken::new());
    pages.next().unwrap().unwrap();
    pages.seek(encode_key(700));
    pages.set_cancel_token(token.clone());
    let mut pairs = pages.pairs();
    assert_eq!(number_of_pair(pairs.next().unwrap().unwrap()), 701);
    token.cancel();
    assert_eq!(pairs.find_map(Result::err).unwrap().kind(), ErrorKind::Cancelled);
    assert!(pairs.next().is_none());
}

fn fill_table(table: Table, store: &mut impl Writable) -> Result<()> {
    let index = table.add_index(store, "number", Uniqueness::Plain)?;
    for number in 0..WRITTEN {
        let keys = [IndexKey::owned(index, encode_key(number))];
        table.put(store, RowId::new(number), Row::new(&number.to_string()).with_keys(&keys))?;
    }
    (0..WRITTEN).filter(|number| !is_live(number)).try_for_each(|gone| table.delete(store, RowId::new(gone)).map(drop))
}

fn check_table(table: Table, store: &impl Readable) {
    let index = table.index(store, "number").unwrap();
    let number_of_row = |(id, row): (RowId, OwnedRow)| {
        assert_eq!(number_of_pair((row.row().keys().next().unwrap().bytes().into(), row.data().into())), id.get());
        id.get()
    };
    check(|scan| table.scan(store, scan).rows(), number_of_row);
    check(|scan| table.scan_by(store, index, scan).rows(), number_of_row);
    check(|scan| table.scan_presence(store, scan).row_ids(), RowId::get);
    check(|scan| index.scan(store, scan).entries(), |(key, id)| number_of_pair((key, id.to_string().into())));
}

#[test]
fn a_table_gives_its_rows_their_ids_and_its_entries() {
    let mut records = Records::new(&Budget::default()).unwrap();
    let staged = Table::stage(&mut records).unwrap();
    fill_table(staged, &mut records).unwrap();
    check_table(staged, &records);
    with_database(|database| {
        let mut transaction = database.begin()?;
        let durable = transaction.create_table("numbers")?;
        fill_table(durable, &mut transaction)?;
        transaction.commit()?;
        check_table(durable, &database.begin()?);
        Ok(())
    });
}

#[test]
fn a_collection_gives_its_documents() {
    with_database(|database| {
        let mut transaction = database.begin()?;
        let numbers = transaction.create_collection("numbers")?;
        for number in (0..WRITTEN).filter(is_live) {
            numbers.insert(&mut transaction, &number.to_string(), &Document::new())?;
        }
        check(|scan| numbers.scan(&transaction, scan).documents(), |stored| stored.external_id().parse().unwrap());
        Ok(())
    });
}
