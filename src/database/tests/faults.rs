//! The Nth call on the database file fails, for every N.

use std::path::Path;
use std::sync::Arc;

use super::disk::{Call, Disk, apply, replace_file};
use super::workload;
use crate::testing::assert_unused;
use crate::{Budget, CommitToken, Database, Error, ErrorKind};

const GENERATIONS: u64 = 6;

/// Creates, commits, reopens and compacts until something fails, and counts the commits that did not.
fn run(disk: &Arc<Disk>, path: &Path, budgets: &[Budget; 2], acknowledged: &mut u64) -> Result<(), Error> {
    for (budget, generations) in budgets.iter().zip([1..=4, 5..=GENERATIONS]) {
        let database = disk.open(path, budget)?;
        for generation in generations {
            let Err(error) = workload::commit(&database, generation) else {
                *acknowledged = generation;
                continue;
            };
            assert_eq!(workload::seen_by(&database.begin().unwrap()), *acknowledged, "after {error:?}");
            match workload::commit(&database, generation) {
                Ok(()) => assert_ne!((*acknowledged = generation, error.kind()).1, ErrorKind::OutcomeUnknown),
                Err(again) => assert_eq!(again.kind(), ErrorKind::NeedsReopen, "after {error:?}"),
            }
            return Err(error);
        }
        if *acknowledged == GENERATIONS {
            database.compact()?;
        }
    }
    Ok(())
}

/// Returns how many unknown outcomes were settled as lost, and how many as committed.
fn fail_every(call: Call) -> [u64; 2] {
    let mut settled = [0; 2];
    for number in 0.. {
        let budgets = [workload::logging(), workload::spilling(Budget::builder().background_threads(0))];
        let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::encrypted_if(number % 2 == 1)));
        let (path, mut acknowledged) = (folder.path().join("faults.db"), 0);
        *disk.fault.lock() = Some((call, number));
        let error = run(&disk, &path, &budgets, &mut acknowledged).err();
        budgets.iter().for_each(assert_unused);
        if disk.fault.lock().is_some() {
            assert!(error.is_none() && number > 0, "{error:?}");
            println!("{call:?}: {number} calls failed in turn; lost and committed: {settled:?}");
            break;
        }
        let context = format!("{call:?} {number}: {error:?}");
        let token = error.as_ref().and_then(Error::commit_token);
        if let Some(error) = &error {
            // A merge that fails in its last step is no commit's failure, but ends the handle's commits all the same.
            let kinds = token.map_or([ErrorKind::Io, ErrorKind::NeedsReopen], |_| [ErrorKind::OutcomeUnknown; 2]);
            assert!(kinds.contains(&error.kind()) && error.to_string().contains("faults.db"), "{context}");
            assert!(call != Call::Read || error.kind() == ErrorKind::Io, "{context}");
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
fn a_failed_read_leaves_all_old_or_all_new_and_the_handle_usable() {
    assert_eq!(fail_every(Call::Read), [0, 0]);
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
fn a_failed_sync_is_settled_by_its_token() {
    assert!(fail_every(Call::Sync)[1] > 0);
}

#[test]
fn a_disk_that_fills_at_any_size_fails_one_commit_and_takes_more_once_there_is_room() {
    for (pages, is_logged) in (2..160).step_by(3).flat_map(|pages| [(pages, true), (pages, false)]) {
        let budget = if is_logged { workload::logging() } else { workload::spilling(Budget::builder()) };
        let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default());
        let database = disk.open(&folder.path().join("full.db"), &budget).unwrap();
        *disk.capacity.lock() = Some(pages << 12);
        let failure =
            (1..=12).find_map(|generation| Some((generation, workload::commit(&database, generation).err()?)));
        let Some((generation, error)) = failure else { continue };
        assert_eq!(
            (error.kind(), workload::verify(&database)),
            (ErrorKind::DiskFull, generation - 1),
            "{pages}: {error}"
        );
        *disk.capacity.lock() = None;
        workload::commit(&database, generation).unwrap();
        assert_eq!(workload::verify(&database), generation);
    }
}

#[test]
fn a_commit_that_is_found_after_a_failed_sync_is_written_again_before_others_follow_it() {
    let (folder, budget, disk) = (tempfile::tempdir().unwrap(), Budget::default(), Arc::<Disk>::default());
    let path = folder.path().join("unsure.db");
    let create = |database: &Database, name| database.transact(|transaction| transaction.create_keyspace(name));
    let database = disk.open(&path, &budget).unwrap();
    create(&database, "first").and_then(|_| create(&database, "second")).unwrap();
    let durable = std::fs::read(&path).unwrap();
    *disk.fault.lock() = Some((Call::Sync, 0));
    assert_eq!(create(&database, "unsure").unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    drop(database);
    // The system forgets that it had these bytes to write, and goes on showing them.
    disk.changes.lock().clear();
    create(&disk.open(&path, &budget).unwrap(), "later").unwrap();

    replace_file(&path, &apply(durable, &disk.changes.lock(), |_| true));
    let reader = Database::open(&path, &budget).unwrap().begin().unwrap();
    reader.keyspace("unsure").and_then(|_| reader.keyspace("later")).unwrap();
}
