//! The Nth call on the database file fails, for every N.

use std::path::Path;
use std::sync::Arc;

use super::disk::{Call, Disk};
use super::workload;
use crate::testing::assert_unused;
use crate::{Budget, CommitToken, Error, ErrorKind};

const GENERATIONS: u64 = 2;

/// Creates, commits, reopens, commits and compacts until something fails, and counts the commits that did not.
fn run(disk: &Arc<Disk>, path: &Path, budget: &Budget, acknowledged: &mut u64) -> Result<(), Error> {
    for generation in 1..=GENERATIONS {
        let database = disk.open(path, budget)?;
        let mut bystander = database.begin()?;
        bystander.create_keyspace("bystander")?;
        if let Err(error) = workload::commit(&database, generation) {
            assert_eq!(bystander.commit().unwrap_err().kind(), ErrorKind::NeedsReopen, "after {error:?}");
            assert_eq!(workload::commit(&database, generation).unwrap_err().kind(), ErrorKind::NeedsReopen);
            return Err(error);
        }
        *acknowledged = generation;
        drop(bystander);
        if generation == GENERATIONS {
            database.compact()?;
        }
    }
    Ok(())
}

/// Returns how many unknown outcomes were settled as lost, and how many as committed.
fn fail_every(call: Call) -> [u64; 2] {
    let mut settled = [0; 2];
    for number in 0.. {
        let (folder, budget) =
            (tempfile::tempdir().unwrap(), workload::spilling(Budget::builder().background_threads(0)));
        let (path, disk, mut acknowledged) = (folder.path().join("faults.db"), Arc::<Disk>::default(), 0);
        *disk.fault.lock() = Some((call, number));
        let error = run(&disk, &path, &budget, &mut acknowledged).err();
        assert_unused(&budget);
        if disk.fault.lock().is_some() {
            assert!(error.is_none() && number > 0, "{error:?}");
            assert!(budget.usage().spills() > 0 && budget.usage().merges() > 0);
            println!("{call:?}: {number} calls failed in turn; lost and committed: {settled:?}");
            break;
        }
        let context = format!("{call:?} {number}: {error:?}");
        let token = error.as_ref().and_then(Error::commit_token);
        if let Some(error) = &error {
            let cause = if call == Call::Resize { ErrorKind::DiskFull } else { ErrorKind::Io };
            assert_eq!(error.kind(), token.map_or(cause, |_| ErrorKind::OutcomeUnknown), "{context}");
            assert!(error.to_string().contains("faults.db"), "{context}");
        }

        let database = disk.open(&path, &Budget::default()).expect(&context);
        let token = token.map(|token| CommitToken::from_bytes(token.to_bytes()).unwrap());
        let settle = || token.map(|token| database.was_committed(token).unwrap());
        let outcome = settle();
        let generation = workload::verify(&database);
        assert_eq!(generation, acknowledged + u64::from(outcome == Some(true)), "{context}");
        workload::commit(&database, generation + 1).unwrap();
        assert_eq!(settle(), outcome, "another commit took the number of {context}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{context}");
        outcome.into_iter().for_each(|was_committed| settled[usize::from(was_committed)] += 1);
    }
    settled
}

#[test]
fn a_failed_read_leaves_all_old_or_all_new() {
    fail_every(Call::Read);
}

#[test]
fn a_failed_write_leaves_all_old_or_all_new() {
    assert!(fail_every(Call::Write)[0] > 0);
}

#[test]
fn a_failed_resize_leaves_all_old_or_all_new() {
    fail_every(Call::Resize);
}

#[test]
fn a_failed_sync_is_settled_either_way_by_its_token() {
    assert!(fail_every(Call::Sync).iter().all(|&outcomes| outcomes > 0));
}
