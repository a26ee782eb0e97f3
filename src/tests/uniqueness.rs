//! Unique keys that are freed and taken again.

use super::support::{Place, Tier, in_both_tiers, scattered, small};
use crate::{Index, IndexKey, Readable, Records, Result, Row, RowId, Scan, Table, Uniqueness, Writable};

fn put(store: &mut impl Writable, table: Table, index: Index, id: u64, key: &str) -> Result<()> {
    table.put(store, RowId::new(id), Row::new("").with_keys(&[IndexKey::new(index, key.as_bytes())]))
}

#[track_caller]
fn assert_only_holder(store: &impl Readable, index: Index, id: u64) {
    let page = index.entries(store, "wanted", Scan::all()).next().unwrap().unwrap();
    assert_eq!(page.iter().map(|entry| entry.row_id().get()).collect::<Vec<_>>(), [id]);
    assert_eq!(index.count(store, "wanted").unwrap(), 1);
}

/// Row 1 holds the key at the start, and row 4 at the end.
fn pass_the_key_on<S: Writable>(store: &mut S, table: Table, index: Index, tier: Tier) {
    let take = |store: &mut S, id| {
        tier.settle(store);
        put(store, table, index, id, "wanted").unwrap();
        tier.settle(store);
        let refusal = put(store, table, index, 9, "wanted").unwrap_err();
        assert_eq!(refusal.unique_violation().unwrap().holder(), RowId::new(id));
        assert_only_holder(store, index, id);
    };
    put(store, table, index, 1, "updated").unwrap();
    take(store, 2);
    assert!(table.delete(store, RowId::new(2)).unwrap());
    let savepoint = store.records().unwrap().savepoint().unwrap();
    take(store, 3);
    store.records().unwrap().rollback_to(savepoint).unwrap();
    take(store, 4);
}

#[test]
fn a_unique_key_freed_by_an_update_a_delete_or_a_rollback_can_be_taken() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        let table = Table::stage(&mut records).unwrap();
        let index = table.add_index(&mut records, "i", Uniqueness::Unique).unwrap();
        put(&mut records, table, index, 1, "wanted").unwrap();
        pass_the_key_on(&mut records, table, index, tier);
    });
}

#[test]
fn a_new_row_that_is_refused_among_many_leaves_no_record_and_changes_no_count() {
    for background_threads in [0, 1] {
        let budget = small(background_threads).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        let table = Table::stage(&mut records).unwrap();
        let unique = table.add_index(&mut records, "unique", Uniqueness::Unique).unwrap();
        let plain = table.add_index(&mut records, "plain", Uniqueness::Plain).unwrap();
        let put = |records: &mut Records, id: u64, owner: u64, group: u64| {
            let (own, shared) = (scattered(owner), group.to_be_bytes());
            let keys = [IndexKey::new(unique, &own), IndexKey::new(plain, &shared)];
            table.put(records, RowId::new(id), Row::new(&[7; 100]).with_keys(&keys))
        };
        let (rows, mut snapshots) = (30_000, Vec::new());
        for row in 0..rows {
            put(&mut records, 2 * row, row, row % 10).unwrap();
            // So seldom that the store has stopped expecting a refusal. The holder is anywhere among the layers.
            if row % 100 == 99 {
                snapshots.extend((row % 3_000 == 99).then(|| (row + 1, records.snapshot().unwrap())));
                let (holder, group) = (row * 7_919 % (row + 1) * (row % 7) / 7, row / 100 % 12);
                let refusal = put(&mut records, 2 * row + 1, holder, group).unwrap_err();
                assert_eq!(refusal.unique_violation().unwrap().holder(), RowId::new(2 * holder));
                assert!(!table.holds(&records, RowId::new(2 * row + 1)).unwrap());
            }
        }
        assert!(budget.usage().spills() > 2);
        snapshots.push((rows, records.snapshot().unwrap()));
        for (rows, snapshot) in snapshots {
            let counts = [0, 9, 10, 11].map(|group: u64| plain.count(&snapshot, group.to_be_bytes()).unwrap());
            assert_eq!((table.count(&snapshot).unwrap(), counts), (rows, [rows / 10, rows / 10, 0, 0]));
            for index in [unique, plain] {
                assert_eq!(
                    index.scan(&snapshot, Scan::all()).map(|page| page.unwrap().len() as u64).sum::<u64>(),
                    rows
                );
            }
        }
    }
}

#[test]
fn a_committed_unique_key_can_be_freed_and_taken_in_one_transaction() {
    in_both_tiers(|budget, tier| {
        let place = Place::new();
        let database = place.open(budget);
        let mut transaction = database.begin().unwrap();
        let table = transaction.create_table("t").unwrap();
        let index = table.add_index(&mut transaction, "i", Uniqueness::Unique).unwrap();
        put(&mut transaction, table, index, 1, "wanted").unwrap();
        transaction.commit().unwrap();

        let mut transaction = database.begin().unwrap();
        pass_the_key_on(&mut transaction, table, index, tier);
        transaction.commit().unwrap();
        assert_only_holder(&database.begin().unwrap(), index, 4);
    });
}
