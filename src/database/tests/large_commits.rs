//! Faults and power loss in a commit that is large enough to have its pages written by other threads.

use std::path::Path;
use std::sync::Arc;

use super::disk::{Call, Change, Disk, after_power_loss, replace_file};
use super::size;
use crate::records::HasRecords;
use crate::testing::assert_unused;
use crate::{Budget, Database, ErrorKind, Receipt, Records, Result, Transaction};

const KEYS: u64 = crate::database::commit::HELPED_RECORDS;

fn commit_keys(database: &Database) -> Result<Receipt> {
    stage_keys(database)?.commit()
}

fn stage_keys(database: &Database) -> Result<Transaction> {
    let mut transaction = database.begin()?;
    let keyspace = transaction.create_keyspace("large")?;
    transaction.batch(keyspace, (0..KEYS as u32).map(|key| (key.to_be_bytes(), Some(""))))?;
    Ok(transaction)
}

/// Opens the file, which must have all the keys or none.
fn has_keys(path: &Path) -> (bool, Database) {
    let database = Arc::<Disk>::default().open(path, &Budget::default()).unwrap();
    let report = database.check().unwrap();
    assert_eq!(report.records(), KEYS * report.commit_number());
    (report.records() > 0, database)
}

#[test]
fn no_failed_write_or_sync_of_a_large_commit_goes_unreported() {
    for call in [Call::Write, Call::Sync] {
        for number in 0.. {
            let (folder, budget, disk) = (tempfile::tempdir().unwrap(), Budget::default(), Arc::<Disk>::default());
            let path = folder.path().join("large.db");
            let database = disk.open(&path, &budget).unwrap();
            *disk.fault.lock() = Some((call, number));
            let result = commit_keys(&database);
            let has_struck = disk.fault.lock().take().is_none();
            drop(database);
            assert_unused(&budget);
            assert_eq!(result.is_err(), has_struck, "{call:?} {number}: {result:?}");

            let (is_there, database) = has_keys(&path);
            let Err(error) = result else {
                assert!(is_there && number > 0);
                break;
            };
            let token = error.commit_token();
            assert_eq!(error.kind(), token.map_or(ErrorKind::Io, |_| ErrorKind::OutcomeUnknown), "{error:?}");
            assert_eq!(is_there, token.is_some_and(|token| database.was_committed(token).unwrap()));
        }
    }
}

#[test]
fn a_large_commit_is_all_or_nothing_under_a_power_loss() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default());
    let path = folder.path().join("large.db");
    let database = disk.open(&path, &Budget::default()).unwrap();
    let before = std::fs::read(&path).unwrap();
    disk.log.lock().clear();
    commit_keys(&database).unwrap();
    let log = std::mem::take(&mut *disk.log.lock());
    drop(database);

    let cuts: Vec<_> = (0..=log.len()).filter(|&at| matches!(log.get(at), None | Some(Change::Sync))).collect();
    for (seed, &cut) in (0..size(40, 1000)).zip(cuts.iter().cycle()) {
        replace_file(&path, &after_power_loss(before.clone(), &log[..cut], &mut fastrand::Rng::with_seed(seed)));
        assert!(has_keys(&path).0 || cut < log.len(), "seed {seed} lost an acknowledged commit");
    }
}

#[test]
fn cancelling_a_large_commit_halfway_changes_nothing() {
    let (folder, token) = (tempfile::tempdir().unwrap(), crate::CancelToken::new());
    let database = Database::open(folder.path().join("large.db"), &Budget::default()).unwrap();
    let mut transaction = stage_keys(&database).unwrap();
    transaction.set_cancel_token(token.clone());
    let cancelled = transaction.commit_with_progress(|progress| {
        if progress.done() > progress.total() / 2 {
            token.cancel();
        }
    });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(commit_keys(&database).unwrap().commit_number(), 1);
    assert_eq!(database.check().unwrap().records(), KEYS);
}

#[test]
fn a_large_commit_asks_for_no_more_than_spills_can_free() {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
    let database = Database::builder().cache(40 << 20).open(folder.path().join("large.db"), &budget).unwrap();
    let mut transaction = stage_keys(&database).unwrap();
    transaction.records().unwrap().spill().unwrap();
    let mut neighbour = Records::new(&budget).unwrap();
    neighbour.put("key", "value").unwrap();
    let spills = budget.usage().spills();
    transaction.commit().unwrap();
    assert_eq!((budget.usage().spills(), database.check().unwrap().records()), (spills, KEYS));
}

#[test]
fn a_large_commit_that_fits_in_memory_spills_nothing() {
    for used_mib in [36, 40, 44] {
        let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
        let database = Database::open(folder.path().join("large.db"), &budget).unwrap();
        let mut transaction = stage_keys(&database).unwrap();
        let keyspace = transaction.create_keyspace("ballast").unwrap();
        for key in (0_u32..).take_while(|_| budget.usage().memory_bytes() < used_mib << 20) {
            transaction.put(keyspace, key.to_be_bytes(), [0; 4000]).unwrap();
        }
        transaction.commit().unwrap();
        assert_eq!(budget.usage().spills(), 0, "with {used_mib} MiB used");
    }
}

#[test]
fn a_cancelled_commit_returns_while_the_disk_is_stalled_and_its_rollback_is_waited_for() {
    let (folder, budget, disk) = (tempfile::tempdir().unwrap(), Budget::default(), Arc::<Disk>::default());
    let (database, token) = (disk.open(&folder.path().join("large.db"), &budget).unwrap(), crate::CancelToken::new());
    let mut transaction = stage_keys(&database).unwrap();
    transaction.set_cancel_token(token.clone());
    disk.threads.lock().clear();
    let stall = disk.stall.write();
    std::thread::scope(|scope| {
        let committing = scope.spawn(|| transaction.commit());
        while !disk.threads.lock().iter().any(|name| name.starts_with("overspill-")) {
            std::thread::yield_now();
        }
        token.cancel();
        assert_eq!(committing.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    drop(stall);
    database.compact().unwrap();
    assert_eq!(commit_keys(&database).unwrap().commit_number(), 1);
    drop(database);
    assert_unused(&budget);
}

#[test]
fn a_panic_of_ours_on_either_writing_thread_is_raised_and_leaves_the_database_sound() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path().join("large.db"), &Budget::default()).unwrap();
    for name in ["large", "second largest"] {
        let mut transaction = stage_keys(&database).unwrap();
        let second = transaction.create_keyspace("second largest").unwrap();
        transaction.batch(second, (0..100_u8).map(|key| ([key], Some("")))).unwrap();
        transaction.put(transaction.keyspace(name).unwrap(), super::PANICKING_KEY, "").unwrap();
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| transaction.commit())).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"a bug of ours"));
    }
    assert_eq!(commit_keys(&database).unwrap().commit_number(), 1);
    assert_eq!(database.check().unwrap().records(), KEYS);
}

#[test]
fn a_verified_opening_writes_behind_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.db");
    drop(Database::open(&path, &Budget::default()).unwrap());
    let database = Database::builder().mode(crate::OpenMode::Verified).open(&path, &Budget::default()).unwrap();
    assert!(database.shared.engine.backend().is_some());
    commit_keys(&database).unwrap();
    assert_eq!(database.check().unwrap().records(), KEYS);
}
