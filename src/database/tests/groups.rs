//! Commits that wait together.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use super::disk::{Call, Change, Disk, after_power_loss, replace_file};
use super::size;
use crate::testing::{PANICKING_KEY, assert_unused};
use crate::{Budget, CancelToken, Database, Keyspace, Receipt, Result, Scan, Transaction};

type Commit<'a> = Box<dyn FnOnce() -> Result<Receipt> + Send + 'a>;

fn plain(transaction: Transaction) -> Commit<'static> {
    Box::new(|| transaction.commit())
}

/// Queues the commits in order, and calls `when_queued` before they get the journal.
fn together(
    database: &Database,
    commits: Vec<Commit<'_>>,
    when_queued: impl FnOnce(),
) -> Vec<thread::Result<Result<Receipt>>> {
    database.budget().wait_for_background();
    thread::scope(|scope| {
        let (journal, mut threads) = (database.shared.engine.journal.lock(), Vec::new());
        for commit in commits {
            let waiting = database.committer.waiting();
            let thread = scope.spawn(commit);
            while database.committer.waiting() == waiting && !thread.is_finished() {
                thread::yield_now();
            }
            threads.push(thread);
        }
        when_queued();
        drop(journal);
        threads.into_iter().map(|thread| thread.join()).collect()
    })
}

fn open(path: &Path, budget: &Budget) -> (Database, Keyspace, Arc<Disk>) {
    let disk = Arc::<Disk>::default();
    let database = disk.open(path, budget).unwrap();
    let mut transaction = database.begin().unwrap();
    let keyspace = transaction.keyspace("k").or_else(|_| transaction.create_keyspace("k")).unwrap();
    transaction.commit().unwrap();
    (database, keyspace, disk)
}

/// Writes `count` keys that begin with `name`.
fn writing(database: &Database, keyspace: Keyspace, name: u8, count: u16) -> Transaction {
    let mut transaction = database.begin().unwrap();
    let keys = (0..count).map(|number| [&[name][..], &number.to_be_bytes()].concat());
    transaction.batch(keyspace, keys.map(|key| (key, Some("value")))).unwrap();
    transaction
}

fn counts<const N: usize>(database: &Database, keyspace: Keyspace) -> [usize; N] {
    let transaction = database.begin().unwrap();
    std::array::from_fn(|name| transaction.scan(keyspace, Scan::prefix([name as u8])).map(|p| p.unwrap().len()).sum())
}

#[test]
fn commits_that_wait_together_share_one_sync_and_are_numbered_in_the_order_that_they_came() {
    let folder = tempfile::tempdir().unwrap();
    let budget = Budget::builder().background_threads(0).build().unwrap();
    let (database, keyspace, disk) = open(&folder.path().join("group.db"), &budget);
    let syncs_of = |members: u8| {
        let commits = (0..members).map(|name| plain(writing(&database, keyspace, name, 1))).collect();
        let verdicts = together(&database, commits, || disk.changes.lock().clear());
        let syncs = disk.changes.lock().iter().filter(|change| matches!(change, Change::Sync)).count();
        (Vec::from_iter(verdicts.into_iter().map(|verdict| verdict.unwrap().unwrap().commit_number())), syncs)
    };
    let (alone, many) = (syncs_of(1), syncs_of(64));
    assert_eq!((alone.0, many.0, many.1), (vec![2], Vec::from_iter(3..67), 1));
    assert_eq!(alone.1, 1);
    assert_eq!(database.check().unwrap().commit_number(), 66);
}

#[test]
fn a_conflict_a_cancellation_or_a_panic_in_one_member_harms_no_other() {
    for (count, threads) in [(3, 1), (700, 1), (700, 0)] {
        let (folder, budget) =
            (tempfile::tempdir().unwrap(), Budget::builder().background_threads(threads).build().unwrap());
        let (database, keyspace, _) = open(&folder.path().join("group.db"), &budget);
        let member = |name| writing(&database, keyspace, name, count);
        let (mut buggy, mut cancelled, mut leaving) = (member(1), member(2), member(3));
        let (mut after_buggy, reporting) = (member(4), member(5));
        buggy.put(keyspace, PANICKING_KEY, "").unwrap();
        after_buggy.put(keyspace, [1, 0, 0], "written by the buggy one too").unwrap();
        let [halfway, waiting] = [CancelToken::new(), CancelToken::new()];
        cancelled.set_cancel_token(halfway.clone());
        leaving.set_cancel_token(waiting.clone());
        let commits = vec![
            plain(member(0)),
            plain(buggy),
            plain(member(0)),
            plain(leaving),
            plain(after_buggy),
            Box::new(|| reporting.commit_with_progress(|_| panic!("a bug of the caller's"))),
            plain(member(6)),
            Box::new(|| cancelled.commit_with_progress(|_| halfway.cancel())),
        ];
        // One that waits leaves although no group is being written.
        let let_one_leave = || {
            waiting.cancel();
            while database.committer.waiting() > 5 {
                thread::yield_now();
            }
        };
        let verdicts = together(&database, commits, let_one_leave).into_iter().map(|verdict| match verdict {
            Ok(Ok(receipt)) => receipt.commit_number().to_string(),
            Ok(Err(error)) => format!("{:?}", error.kind()),
            Err(panic) => panic.downcast_ref::<&str>().unwrap().to_string(),
        });
        let expected = ["2", "a bug of ours", "Conflict", "Cancelled", "3", "a bug of the caller's", "4", "Cancelled"];
        assert_eq!(Vec::from_iter(verdicts), expected);
        let count = usize::from(count);
        assert_eq!(counts(&database, keyspace), [count, 1, 0, 0, count, 0, count]);
        assert_eq!(database.check().unwrap().commit_number(), 4);
        drop(database);
        assert_unused(&budget);
    }
}

/// Three that commit, and one that conflicts with the first.
fn four(database: &Database, keyspace: Keyspace) -> Vec<Commit<'static>> {
    [0, 1, 0, 2].map(|name| plain(writing(database, keyspace, name, 200))).into()
}

#[test]
fn after_any_failed_write_or_sync_of_a_group_each_members_verdict_or_token_is_true() {
    let mut settled = [0; 2];
    for call in [Call::Write, Call::Sync] {
        for number in 0.. {
            let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
            let path = folder.path().join("group.db");
            drop(open(&path, &budget));
            // The group is the first commit of this opening.
            let (database, keyspace, disk) = open(&path, &budget);
            let verdicts = together(&database, four(&database, keyspace), || *disk.fault.lock() = Some((call, number)));
            let has_struck = disk.fault.lock().take().is_none();
            drop(database);
            assert_unused(&budget);

            let (database, keyspace, _) = open(&path, &budget);
            let found = counts::<3>(&database, keyspace);
            // The tokens must tell their commits from one that takes the same number.
            writing(&database, keyspace, 9, 1).commit().unwrap();
            let claims = Vec::from_iter(verdicts.into_iter().map(|verdict| match verdict.unwrap() {
                Ok(_) => true,
                Err(error) => error.commit_token().is_some_and(|token| {
                    let was_committed = database.was_committed(token).unwrap();
                    settled[usize::from(was_committed)] += 1;
                    was_committed
                }),
            }));
            assert_eq!(claims, [found[0] > 0, found[1] > 0, false, found[2] > 0], "{call:?} {number}");
            assert!(found == [200; 3] || found == [0; 3] && has_struck, "{call:?} {number}: {found:?}");
            database.check().unwrap();
            if !has_struck {
                break;
            }
        }
    }
    assert!(settled.iter().all(|&tokens| tokens >= 3), "{settled:?}");
}

#[test]
fn a_group_is_all_or_nothing_under_a_power_loss() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("group.db");
    let (database, keyspace, disk) = open(&path, &Budget::default());
    let before = std::fs::read(&path).unwrap();
    disk.changes.lock().clear();
    together(&database, four(&database, keyspace), || {});
    let log = std::mem::take(&mut *disk.changes.lock());
    drop(database);

    let cuts: Vec<_> = (0..=log.len()).filter(|&at| matches!(log.get(at), None | Some(Change::Sync))).collect();
    for (seed, &cut) in (0..size(60, 2000)).zip(cuts.iter().cycle()) {
        replace_file(&path, &after_power_loss(before.clone(), &log[..cut], &mut fastrand::Rng::with_seed(seed)));
        let (database, keyspace, _) = open(&path, &Budget::default());
        let found = (database.check().unwrap().commit_number(), counts(&database, keyspace));
        assert!(found == (4, [200; 3]) || found == (1, [0; 3]) && cut < log.len(), "seed {seed}: {found:?}");
    }
}

#[test]
fn a_group_of_range_deletions_that_find_nothing_is_read_back_from_the_log() {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
    let (database, keyspace, _) = open(&folder.path().join("group.db"), &budget);
    let deleting = |name: u8| {
        let mut transaction = database.begin().unwrap();
        transaction.delete_range(keyspace, Scan::prefix([name])).map(|()| plain(transaction)).unwrap()
    };
    together(&database, (0..5).map(deleting).collect(), || {});
    assert_eq!(database.check().unwrap().commit_number(), 6);
}
