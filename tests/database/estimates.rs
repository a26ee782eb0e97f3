//! Estimates for planners.

use overspill::{Index, IndexKey, Isolation, Row, RowId, Scan, Table, Transaction, TransactionOptions, Uniqueness};

use crate::support::{Place, commit};

const ROWS: u64 = 60_000;

#[track_caller]
fn assert_near(estimate: u64, truth: u64) {
    assert!(estimate.abs_diff(truth) <= truth / 4 + 2, "{estimate} for {truth}");
}

fn check(transaction: &Transaction, table: Table, [code, group, day]: [Index; 3]) {
    for (start, end) in [(0, ROWS), (100, 110), (5000, 5600), (20_000, 50_000), (ROWS, 2 * ROWS)] {
        let (rows, truth) = (Scan::range(RowId::new(start), RowId::new(end)), end.min(ROWS) - start);
        assert_near(table.estimate(transaction, rows.clone()).unwrap().rows(), truth);
        assert_near(code.estimate(transaction, rows).unwrap().rows(), truth);
    }
    assert_near(group.estimate(transaction, Scan::prefix([3])).unwrap().rows(), ROWS / 20);
    assert_eq!(table.estimate(transaction, Scan::all().limit(9)).unwrap().rows(), 9);
    for (index, keys) in [(code, ROWS), (group, 20), (day, ROWS / 30)] {
        assert_near(index.estimate_distinct_keys(transaction).unwrap(), keys);
    }
}

#[test]
fn estimates_are_near_the_truth_whether_rows_are_staged_committed_in_layers_or_compacted() {
    let place = Place::with_memory(4 << 20);
    let database = place.open();
    let (table, indexes) = commit(&database, |transaction| {
        let table = transaction.create_table("t")?;
        let kinds = [("code", Uniqueness::Unique), ("group", Uniqueness::Plain), ("day", Uniqueness::Plain)];
        Ok((table, kinds.map(|(name, uniqueness)| table.add_index(transaction, name, uniqueness).unwrap())))
    });
    let put = |transaction: &mut Transaction, id: u64| {
        let keys = [id.to_be_bytes().to_vec(), vec![(id % 20) as u8], (id / 30).to_be_bytes().to_vec()];
        let keys = Vec::from_iter(indexes.into_iter().zip(keys).map(|(index, key)| IndexKey::owned(index, key)));
        table.put(transaction, RowId::new(id), Row::new(&[1; 200]).with_keys(&keys))
    };
    for ids in [0..30_000, 30_000..40_000, 40_000..40_100] {
        commit(&database, |transaction| ids.into_iter().try_for_each(|id| put(transaction, id)));
    }
    let mut transaction = database.begin().unwrap();
    (40_100..ROWS).try_for_each(|id| put(&mut transaction, id)).unwrap();
    check(&transaction, table, indexes);
    transaction.commit().unwrap();
    check(&database.begin().unwrap(), table, indexes);
    assert_near(table.estimate(&database.begin().unwrap(), Scan::all()).unwrap().bytes(), ROWS * 240);
    database.compact().unwrap();
    check(&database.begin().unwrap(), table, indexes);
}

#[test]
fn an_estimate_is_no_read_that_a_commit_validates() {
    let place = Place::new();
    let database = place.open();
    let (table, keyspace) =
        commit(&database, |transaction| Ok((transaction.create_table("t")?, transaction.create_keyspace("k")?)));
    commit(&database, |transaction| transaction.batch(keyspace, (0..50_u8).map(|key| ([key], Some("")))));
    let mut planner = database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable)).unwrap();
    assert_eq!(planner.estimate(keyspace, Scan::range([10], [30])).unwrap().rows(), 20);
    assert_eq!(table.estimate(&planner, Scan::all()).unwrap().rows(), 0);
    planner.put(keyspace, "own", "").unwrap();
    commit(&database, |transaction| {
        transaction.delete(keyspace, [20])?;
        table.put(transaction, RowId::new(1), Row::new(""))
    });
    planner.commit().unwrap();
}
