//! Commits that write runs of their own, on two threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use super::disk::{Call, Disk, after_power_loss, replace_file};
use crate::testing::{PANICKING_KEY, assert_unused};
use crate::{Budget, CancelToken, Database, ErrorKind, Result, Transaction};

const KEYS: u64 = 25_000;

fn budget(mib: u64) -> Budget {
    Budget::builder().memory(mib << 20).build().unwrap()
}

fn stage_keys(database: &Database) -> Result<Transaction> {
    let mut transaction = database.begin()?;
    for name in ["one", "two"] {
        let keyspace = transaction.create_keyspace(name)?;
        transaction.batch(keyspace, (0..KEYS).map(|key| (key.to_be_bytes(), Some([7; 20]))))?;
    }
    Ok(transaction)
}

fn has_keys(database: &Database) -> bool {
    let records = database.check().unwrap().records();
    assert!(records == 0 || records == 2 * KEYS, "{records}");
    records > 0
}

fn open(path: &Path) -> Database {
    Arc::<Disk>::default().open(path, &Budget::default()).unwrap()
}

#[test]
fn no_failed_write_or_sync_of_a_large_commit_goes_unreported() {
    for call in [Call::Write, Call::Sync] {
        for number in 0.. {
            let (folder, disk, budget) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default(), budget(8));
            let path = folder.path().join("large.db");
            let transaction = stage_keys(&disk.open(&path, &budget).unwrap()).unwrap();
            *disk.fault.lock() = Some((call, number));
            let (result, has_struck) = (transaction.commit(), disk.fault.lock().take().is_none());
            assert_unused(&budget);
            let database = open(&path);
            let claim = result.map_or_else(
                |error| error.commit_token().is_some_and(|token| database.was_committed(token).unwrap()),
                |_| true,
            );
            assert_eq!(has_keys(&database), claim, "{call:?} {number}");
            if !has_struck {
                assert!(claim && number > 1);
                break;
            }
        }
    }
}

#[test]
fn a_large_commit_is_all_or_nothing_under_a_power_loss() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default());
    let path = folder.path().join("large.db");
    stage_keys(&disk.open(&path, &budget(8)).unwrap()).unwrap().commit().unwrap();
    let changes = std::mem::take(&mut *disk.changes.lock());
    for cut in 0..=changes.len() {
        replace_file(&path, &after_power_loss(Vec::new(), &changes[..cut], &mut fastrand::Rng::with_seed(cut as u64)));
        assert!(has_keys(&open(&path)) || cut < changes.len());
    }
}

#[test]
fn cancelling_a_large_commit_halfway_changes_nothing_and_frees_its_runs() {
    let (folder, token) = (tempfile::tempdir().unwrap(), CancelToken::new());
    let database = open(&folder.path().join("large.db"));
    let mut transaction = stage_keys(&database).unwrap();
    transaction.set_cancel_token(token.clone());
    assert_eq!(transaction.commit_with_progress(|_| token.cancel()).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(!has_keys(&database));
    assert_eq!(database.shared.engine.storage.room.lock().free.used_bytes(), 8 << 10);
    stage_keys(&database).unwrap().commit().unwrap();
    assert!(has_keys(&database));
}

#[test]
fn a_commit_of_any_size_needs_no_memory_beyond_what_is_set_aside() {
    for keys in [1, 200, KEYS] {
        let (folder, budget) = (tempfile::tempdir().unwrap(), budget(4));
        let database = Arc::<Disk>::default().open(&folder.path().join("large.db"), &budget).unwrap();
        let mut transaction = database.begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        transaction.batch(keyspace, (0..keys).map(|key| (key.to_be_bytes(), Some([7; 200])))).unwrap();
        let mut rest = budget.reserve(0).unwrap();
        for step in [1 << 16, 1 << 10] {
            while rest.resize(rest.bytes() + step).is_ok() {}
        }
        transaction.commit().unwrap();
        drop(rest);
        assert_eq!(database.check().unwrap().records(), keys);
    }
}

#[test]
fn a_large_commit_that_fits_in_memory_spills_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let database = open(&folder.path().join("large.db"));
    stage_keys(&database).unwrap().commit().unwrap();
    assert!(has_keys(&database) && database.budget().usage().spills() == 0);
}

#[test]
fn a_panic_of_ours_on_either_writing_thread_is_raised_and_leaves_the_database_sound() {
    for name in ["one", "two"] {
        let folder = tempfile::tempdir().unwrap();
        let database = open(&folder.path().join("large.db"));
        let mut transaction = stage_keys(&database).unwrap();
        transaction.put(transaction.keyspace(name).unwrap(), PANICKING_KEY, "").unwrap();
        let panic = catch_unwind(AssertUnwindSafe(|| transaction.commit())).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"a bug of ours"));
        assert!(!has_keys(&database));
        stage_keys(&database).unwrap().commit().unwrap();
        assert!(has_keys(&database));
    }
}
