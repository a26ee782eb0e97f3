use clap::Parser;

use super::*;
use crate::data::POOL_BYTES;
use crate::job::scratch_dir;
use crate::options::Options;
use Workload::*;

/// The operations that were done and checked in each workload, at a thousandth of the full size.
fn checked(store: StoreName, workloads: &[Workload]) -> Vec<u64> {
    let dir = scratch_dir(&std::env::temp_dir()).unwrap();
    let setup = crate::job::Setup { size: 0.001, ..Options::parse_from(["peers"]).setup() };
    let pool = dir.path().join("pool");
    // A period that divides no value's size, so that neighbouring rows differ.
    std::fs::write(&pool, (0..251).collect::<Vec<u8>>().repeat(POOL_BYTES / 251 + 1)).unwrap();
    let job = Job { store, workloads: workloads.to_vec(), setup, pool, dir: dir.path().to_owned() };
    let mut operations = Vec::new();
    let mut collect = |event| {
        if let Event::Checked(measurement) = event {
            operations.push(measurement.operations);
        }
        Ok(())
    };
    run(&job, &mut collect).unwrap();
    operations
}

#[test]
fn statements_leave_the_expected_rows_and_entries() {
    for store in [StoreName::Overspill, StoreName::Sqlite].into_iter().filter(|it| it.missing_feature().is_none()) {
        assert_eq!(checked(store, &[Copy, Update, Delete, Upsert]), [1_000, 1_000, 500, 300], "{store}");
    }
}

#[test]
fn batches_short_scans_and_spill_files_read_what_was_written() {
    for store in [StoreName::Overspill, StoreName::Redb] {
        assert_eq!(checked(store, &[HitMany, ShortScans]), [200, 20], "{store}");
        assert_eq!(checked(store, &[SmallCommits, CommittedMany, CommittedScans]), [2, 200, 20], "{store}");
    }
    for store in [StoreName::Overspill, StoreName::Write] {
        assert_eq!(checked(store, &[SpillFile]), [4_000], "{store}");
    }
}

#[test]
fn each_phase_of_life_finds_what_the_earlier_ones_left() {
    let phases = [LifeLoad, LifeCommits, LifeBatches, LifeGets, LifeScans, LifeThreads, LifeSize, LifeRemovals];
    for store in [StoreName::Overspill, StoreName::Redb] {
        assert_eq!(checked(store, &phases), [2_000, 2, 100, 200, 20, 400, 2_102, 1_000], "{store}");
    }
}

#[test]
fn mixed_rows_and_concurrent_commits_all_arrive() {
    for store in [StoreName::Overspill, StoreName::Redb] {
        assert_eq!(checked(store, &[Mixed]), [2_000], "{store}");
        assert_eq!(checked(store, &[Committers]), [6], "{store}");
    }
}
