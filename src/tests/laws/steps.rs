//! Law 5: no hidden quadratic.

use super::{Indexed, MIB, least};
use crate::budget::steps_of;
use crate::testing::churning_budget;
use crate::tests::support::{Tier, noise, scattered, total};
use crate::{Budget, IndexKey, Records, Row, RowId, Scan};

/// Eight times the work would take 64 times the steps if they were quadratic. On disk, the layers grow too.
fn assert_nearly_linear(steps_for: impl Fn(&mut Records, u64) -> u64) {
    assert_nearly_linear_from(600, 32 << 10, steps_for);
}

fn assert_nearly_linear_from(size: u64, buffer_bytes: usize, steps_for: impl Fn(&mut Records, u64) -> u64) {
    let budgets = [least().memory(64 * MIB).build().unwrap(), churning_budget(least(), buffer_bytes, 4)];
    for (budget, tier) in budgets.iter().zip([Tier::Memory, Tier::Disk]) {
        let [small, large] = [size, 8 * size].map(|size| steps_for(&mut Records::new(budget).unwrap(), size));
        let most = if tier == Tier::Memory { 16 } else { 24 };
        assert!(small > 0 && large < most * small, "{small} and then {large} steps in {tier:?}");
    }
}

#[test]
fn a_queue_does_not_pass_its_finished_jobs_again() {
    assert_nearly_linear(|records, jobs| {
        let Indexed { table, indexes } = Indexed::stage(records, 1);
        let set = |records: &mut Records, id, state| {
            table.put(records, RowId::new(id), Row::new("").with_keys(&[IndexKey::new(indexes[0], state)])).unwrap();
        };
        (0..jobs).for_each(|id| set(records, id, "waiting"));
        steps_of(|| {
            for id in 0..jobs {
                assert_eq!(indexes[0].first(records, "waiting").unwrap(), Some(RowId::new(id)));
                set(records, id, "finished");
            }
        })
    });
}

#[test]
fn one_keys_entries_cost_no_seek_in_the_layers_that_lack_it() {
    let mut records = Records::new(&least().memory(64 * MIB).build().unwrap()).unwrap();
    let indexed = Indexed::stage(&mut records, 1);
    for layer in 0..30 {
        (layer * 200..(layer + 1) * 200).for_each(|id| indexed.put(&mut records, id, 0).unwrap());
        records.spill().unwrap();
    }
    let (index, key) = (indexed.indexes[0], scattered(3100));
    let rows = |page: crate::Result<crate::EntryPage>| Vec::from_iter(page.unwrap().iter().map(|entry| entry.row_id()));
    let steps = |scan| steps_of(|| assert!(index.scan(&records, scan).flat_map(rows).eq([RowId::new(3100)])));
    let (of_one_key, of_prefix) = (steps(Scan::bounds(&key[..]..=&key[..])), steps(Scan::prefix(key)));
    assert!(3 * of_one_key < of_prefix, "{of_one_key} and {of_prefix} steps");
}

#[test]
fn a_snapshots_scan_does_not_pass_newer_records() {
    assert_nearly_linear_from(2000, 64 << 10, |records, keys| {
        records.put(0_u64.to_be_bytes(), "old").unwrap();
        let snapshot = records.snapshot().unwrap();
        steps_of(|| {
            for number in 1..keys {
                records.put(number.to_be_bytes(), "new").unwrap();
                assert_eq!(total(snapshot.scan(Scan::all().reverse().limit(2))), 1);
            }
        })
    });
}

#[test]
fn a_snapshots_lookup_does_not_pass_each_newer_version() {
    assert_nearly_linear(|records, versions| {
        records.put("hot", 0_u64.to_be_bytes()).unwrap();
        let snapshot = records.snapshot().unwrap();
        steps_of(|| {
            for version in 1..versions {
                records.transact(|records| records.put("hot", version.to_be_bytes())).unwrap();
                assert_eq!(snapshot.get("hot").unwrap().found(), Some(vec![0; 8]));
            }
        })
    });
}

#[test]
fn unwinding_savepoints_does_not_pass_each_undone_version() {
    assert_nearly_linear(|records, depth| {
        let indexed = Indexed::stage(records, 0);
        let nest = |id| (records.savepoint().unwrap(), indexed.put(records, id, 8).unwrap()).0;
        let savepoints: Vec<_> = (0..depth).map(nest).collect();
        steps_of(|| {
            for (rows, savepoint) in savepoints.into_iter().enumerate().rev() {
                records.rollback_to(savepoint).unwrap();
                assert_eq!(indexed.table.count(records).unwrap(), rows as u64);
            }
        })
    });
}

#[test]
fn a_scan_does_not_pass_what_was_rolled_back() {
    let steps_after = |undone_rows: u64| {
        let mut records = Records::new(&least().build().unwrap()).unwrap();
        let indexed = Indexed::stage(&mut records, 0);
        (0..10).for_each(|id| indexed.put(&mut records, id, 8).unwrap());
        let mut statement = records.statement().unwrap();
        (10..undone_rows).for_each(|id| indexed.put(&mut *statement, id, 8).unwrap());
        drop(statement);
        let scan = || {
            let page = indexed.table.scan(&records, Scan::all().reverse().limit(1)).next().unwrap().unwrap();
            assert_eq!(page.resume_id(), Some(RowId::new(9)));
        };
        scan();
        steps_of(scan)
    };
    // It may pass the rest of one block.
    for steps in [20_000, 200_000].map(steps_after) {
        assert!(steps < 2000, "{steps} steps");
    }
}

#[test]
fn a_forks_first_write_costs_no_merge() {
    let budget = churning_budget(least(), 1 << 20, 8);
    let mut records = Records::new(&budget).unwrap();
    // Each number of layers in turn, and so also one short of a merge.
    for number in 0..20 {
        records.put(scattered(number), noise(number, 100)).unwrap();
        let before = budget.usage();
        records.fork().unwrap().put("one", "key").unwrap();
        let after = budget.usage();
        assert_eq!((after.merges(), after.written_bytes()), (before.merges(), before.written_bytes()));
        records.spill().unwrap();
    }
    assert!(budget.usage().merges() >= 2);
}

#[test]
fn a_rollback_under_a_quota_leaves_its_files_to_be_freed_later() {
    let budget = least().temp_limit(1 << 30).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    let savepoint = records.savepoint().unwrap();
    (0..4000).for_each(|number| records.put(scattered(number), [7; 4000]).unwrap());
    let temp_bytes = budget.usage().temp_bytes();
    let steps = steps_of(|| records.rollback_to(savepoint).unwrap());
    assert!(steps <= 16 && temp_bytes > 8 * MIB && budget.usage().temp_bytes() == temp_bytes, "{steps} {budget:?}");
    budget.wait_for_background();
    assert_eq!(budget.usage().temp_bytes(), 0);
}

#[test]
fn failed_statements_under_snapshots_leave_few_layers_and_no_spill() {
    let budget = Budget::builder().background_threads(0).build().unwrap();
    let (mut records, mut snapshot) = (Records::new(&budget).unwrap(), None);
    (0..20_000).for_each(|number| records.put(scattered(number), "base").unwrap());
    for round in 20_000..21_000 {
        records.put(scattered(round), "kept").unwrap();
        let mut statement = records.statement().unwrap();
        statement.put("undone", "1").unwrap();
        snapshot.replace(statement.snapshot().unwrap());
    }
    assert!(snapshot.unwrap().get("undone").unwrap().is_found());
    assert!(records.layer_count() < 40 && budget.usage().spills() == 0, "{} {budget:?}", records.layer_count());
}
