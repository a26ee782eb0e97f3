//! Images of the file as a power loss, or a kill and then a power loss, could leave it.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use super::disk::{Change, Disk, after_power_loss, apply, replace_file, synced_len};
use super::{size, workload};
use crate::database::file::disk::Barrier;
use crate::{Budget, Durability, ErrorKind, OpenMode, SecretKey, TransactionOptions};

/// The generations that a file may hold: from the last that was promised to the last that was begun.
type Allowed = RangeInclusive<u64>;

/// What a crash has left: the disk, and what the system had yet to write to it.
struct Remains {
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    allowed: Allowed,
}

/// What some work did to a file.
struct Recording {
    before: Vec<u8>,
    changes: Vec<Change>,
    /// What the file may hold from each number of changes on.
    promises: Vec<(usize, Allowed)>,
}

impl Recording {
    /// Recovers the file, and makes `commits`: small and large, immediate and deferred, with merges, compactions and
    /// reopenings between them.
    fn make(path: &Path, disk: Disk, remains: Remains, commits: u64) -> Self {
        let (Remains { durable: before, unsynced, allowed }, disk) = (remains, Arc::new(disk));
        replace_file(path, &apply(before.clone(), &unsynced, |_| true));
        let mut promises = vec![(unsynced.len(), allowed.clone())];
        *disk.changes.lock() = unsynced;
        let budgets =
            [workload::logging(), workload::logging(), workload::spilling(Budget::builder().background_threads(0))];
        let mut database = disk.open(path, &budgets[0]).unwrap();
        let mut promised = workload::seen_by(&database.begin().unwrap());
        assert!(allowed.contains(&promised), "found generation {promised}, and not one of {allowed:?}");
        let mut promise = |allowed| promises.push((disk.changes.lock().len(), allowed));
        promise(promised..=promised);
        assert_eq!(workload::verify(&database), promised);
        for generation in (promised + 1..).take(commits as usize) {
            let durability = if generation % 5 < 3 { Durability::Immediate } else { Durability::Deferred };
            let mut transaction = database.begin_with(TransactionOptions::new().durability(durability)).unwrap();
            workload::stage(&mut transaction, generation).unwrap();
            promise(promised..=generation);
            transaction.commit().unwrap();
            match generation % 15 {
                4 => database.sync().unwrap(),
                11 => database.compact().unwrap(),
                6 | 9 | 13 => {
                    drop(database);
                    database = disk.open(path, &budgets[generation as usize / 3 % 3]).unwrap();
                }
                _ if durability == Durability::Deferred => continue,
                _ => {}
            }
            promised = generation;
            promise(promised..=generation);
        }
        drop(database);
        let changes = std::mem::take(&mut *disk.changes.lock());
        Self { before, changes, promises }
    }

    /// A crash after `cut` changes. Some are kills, which lose nothing yet.
    fn crash(&self, cut: usize, random: &mut fastrand::Rng) -> Remains {
        let (allowed, changes) =
            (self.promises.iter().rfind(|(from, _)| *from <= cut).unwrap().1.clone(), &self.changes[..cut]);
        if random.u8(..3) > 0 {
            return Remains {
                durable: after_power_loss(self.before.clone(), changes, random),
                unsynced: Vec::new(),
                allowed,
            };
        }
        let (synced, unsynced) = changes.split_at(synced_len(changes));
        Remains { durable: apply(self.before.clone(), synced, |_| true), unsynced: unsynced.to_vec(), allowed }
    }

    fn cuts(&self) -> RangeInclusive<usize> {
        self.promises[0].0..=self.changes.len()
    }
}

/// Crashes after each change in turn, and then again during the recovery and the commits that follow it.
fn crash_everywhere(rounds: u64, disk: impl Fn() -> Disk) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("power.db");
    let recording =
        Recording::make(&path, disk(), Remains { durable: Vec::new(), unsynced: Vec::new(), allowed: 0..=0 }, 20);
    for (seed, cut) in (0..rounds).flat_map(|_| recording.cuts()).enumerate() {
        println!("seed {seed}");
        let random = &mut fastrand::Rng::with_seed(seed as u64);
        let recovery = Recording::make(&path, disk(), recording.crash(cut, random), u64::from(seed % 4 == 0));
        Recording::make(&path, disk(), recovery.crash(random.usize(recovery.cuts()), random), 0);
    }
}

#[test]
fn every_acknowledged_commit_survives_a_crash_at_any_step_and_another_in_recovery() {
    crash_everywhere(size(2, 20), Disk::default);
}

#[test]
fn so_it_does_in_an_encrypted_file() {
    crash_everywhere(size(1, 20), || Disk::encrypted_if(true));
}

#[test]
fn leaving_out_any_kind_of_sync_is_caught() {
    for barrier in [Barrier::Log, Barrier::BeforeHeader, Barrier::Header, Barrier::Recovery] {
        let caught = catch_unwind(AssertUnwindSafe(|| {
            crash_everywhere(30, || Disk { skipped: Some(barrier), ..Disk::default() })
        }));
        assert!(caught.is_err(), "nothing went wrong without {barrier:?}");
    }
}

#[test]
fn after_a_crash_in_a_change_of_key_one_of_the_two_opens_the_file_and_afterwards_only_the_new() {
    let (folder, disk, budget) = (tempfile::tempdir().unwrap(), Arc::new(Disk::encrypted_if(true)), Budget::default());
    let path = folder.path().join("keys.db");
    let database = disk.open(&path, &budget).unwrap();
    (1..=3).for_each(|generation| workload::commit(&database, generation).unwrap());
    budget.wait_for_background();
    let (before, _) = (std::fs::read(&path).unwrap(), disk.take_counts());
    database.change_key(SecretKey::new([8; 32])).unwrap();
    let changes = disk.changes.lock().clone();
    assert!(disk.take_counts().0 < 8 << 10);
    drop(database);
    for (seed, cut) in (0..40).zip((0..=changes.len()).cycle()) {
        replace_file(&path, &after_power_loss(before.clone(), &changes[..cut], &mut fastrand::Rng::with_seed(seed)));
        let opens = [7, 8].map(|byte| {
            match disk.builder().key(SecretKey::new([byte; 32])).mode(OpenMode::ReadOnly).open(&path, &budget) {
                Ok(database) => workload::verify(&database) == 3,
                Err(error) => (assert_eq!(error.kind(), ErrorKind::WrongKey), false).1,
            }
        });
        assert!(if cut == changes.len() { opens == [false, true] } else { opens.contains(&true) }, "{cut}: {opens:?}");
    }
}
