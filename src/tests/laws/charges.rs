//! Law 6: everything is charged, and nothing only grows.

use super::{Indexed, MIB, least};
use crate::records::HasView;
use crate::testing::{Operation, assert_unused, count};
use crate::{Records, Row, RowId, Table};

#[test]
fn scratch_tables_keep_little_memory_and_cause_few_merges() {
    let budget = least().build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let mut left_after = |rounds: u64| {
        for _ in 0..rounds {
            let scratch = Indexed::stage(&mut records, 1);
            scratch.put(&mut records, 1, 100).unwrap();
            scratch.table.unstage(&mut records).unwrap();
        }
        records.spill().unwrap();
        budget.wait_for_background();
        budget.usage()
    };
    let (early, late) = (left_after(2000), left_after(6000));
    assert!(late.memory_bytes() < MIB, "{early:?} and then {late:?}");
    assert!(late.merges() < 20 && late.temp_bytes() < MIB, "{early:?} and then {late:?}");
}

#[test]
fn a_table_that_is_gone_leaves_no_counter_of_row_ids() {
    let budget = least().build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let first = table.append(&mut records, Row::new("")).unwrap();
    let savepoint = records.savepoint().unwrap();
    table.unstage(&mut records).unwrap();
    assert!(records.view().family().next_row_ids.lock().is_empty());
    records.rollback_to(savepoint).unwrap();
    assert!(table.append(&mut records, Row::new("")).unwrap() > first);

    let folder = tempfile::tempdir().unwrap();
    let database = crate::Database::open(folder.path().join("gone.db"), &budget).unwrap();
    let mut transaction = database.begin().unwrap();
    let table = transaction.create_table("table").unwrap();
    table.append(&mut transaction, Row::new("")).unwrap();
    transaction.commit().unwrap();
    let mut transaction = database.begin().unwrap();
    transaction.drop_table(table).unwrap();
    transaction.commit().unwrap();
    assert!(database.begin().unwrap().view().family().next_row_ids.lock().is_empty());
}

#[test]
fn a_fork_is_charged_a_little_however_many_layers_it_shares() {
    const FORKS: u64 = 200;
    let bytes_per_fork = |spills: u64| {
        let budget = least().memory(16 * MIB).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        let tables: Vec<_> = (0..10).map(|_| Indexed::stage(&mut records, 2)).collect();
        for id in 0..spills {
            tables.iter().for_each(|table| table.put(&mut records, id, 100).unwrap());
            records.spill().unwrap();
        }
        let before = budget.usage();
        let fork = |_| {
            let mut fork = records.fork().unwrap();
            tables[0].put(&mut fork, spills, 1).unwrap();
            assert!(tables[0].table.holds(&fork, RowId::new(0)).unwrap());
            fork
        };
        let forks: Vec<_> = (0..FORKS).map(fork).collect();
        let after = budget.usage();
        assert_eq!(after.written_bytes(), before.written_bytes());
        drop((forks, records));
        assert_unused(&budget);
        (after.memory_bytes() - before.memory_bytes()) / FORKS
    };
    let [few, many] = [1, 20].map(bytes_per_fork);
    assert!(few > 1 << 10 && many < few + (2 << 10) && many < 16 << 10, "{few} and {many} bytes");
}

#[test]
fn a_spill_of_many_small_tables_is_one_file() {
    let budget = least().memory(16 * MIB).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let tables: Vec<_> = (0..480).map(|_| Indexed::stage(&mut records, 0)).collect();
    (0..30).for_each(|id| tables.iter().for_each(|table| table.put(&mut records, id, 4000).unwrap()));
    let (usage, files) = (budget.usage(), count(&budget, Operation::Create));
    assert!(usage.spills() >= 3 && files <= usage.spills() + usage.merges(), "{files} files for {usage:?}");
}
