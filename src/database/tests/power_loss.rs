//! Images of the file as a power loss could leave it.

use std::path::Path;
use std::sync::Arc;

use super::disk::{Change, Disk, after_power_loss, replace_file};
use super::{size, workload};
use crate::Budget;
use crate::database::redb::engine::{Verification, builder};

/// What some work did to a file.
struct Recording {
    before: Vec<u8>,
    log: Vec<Change>,
    /// From this length of the log on, the file must hold at least this generation.
    promises: Vec<(usize, u64)>,
}

impl Recording {
    /// Opens `before`, which may need recovery, and makes `commits`. Every other one spills, and some compact or reopen.
    fn make(path: &Path, before: Vec<u8>, promised: u64, commits: u64) -> Self {
        replace_file(path, &before);
        let (disk, budget) = (Arc::<Disk>::default(), Budget::default());
        let mut database = disk.open(path, &budget).unwrap();
        let found = workload::verify(&database);
        assert!(found == promised || found == promised + 1, "found generation {found}, and {promised} was promised");
        let mut promises = vec![(0, promised), (disk.log.lock().len(), found)];
        for generation in (found + 1..).take(commits as usize) {
            let mut transaction = database.begin().unwrap();
            workload::stage(&mut transaction, generation).unwrap();
            if generation % 2 == 0 {
                transaction.spill().unwrap();
            }
            transaction.commit().unwrap();
            promises.push((disk.log.lock().len(), generation));
            if generation == 5 {
                database.compact().unwrap();
            } else if generation % 4 == 3 {
                drop(database);
                database = disk.open(path, &budget).unwrap();
            }
        }
        drop(database);
        let log = std::mem::take(&mut *disk.log.lock());
        Self { before, log, promises }
    }

    /// An image, and the generation promised for it. The power fails during a sync, when most is at stake, or anywhere.
    fn crash(&self, random: &mut fastrand::Rng) -> (Vec<u8>, u64) {
        let syncs: Vec<_> = (0..self.log.len()).filter(|&at| matches!(self.log[at], Change::Sync)).collect();
        let cut = if random.u8(..4) == 0 { random.usize(..=self.log.len()) } else { random.choice(syncs).unwrap() };
        let promised = self.promises.iter().rfind(|(from, _)| *from <= cut).unwrap().1;
        (after_power_loss(self.before.clone(), &self.log[..cut], random), promised)
    }
}

#[test]
fn every_acknowledged_commit_survives_a_power_loss_and_another_in_recovery() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("power.db");
    drop(Arc::<Disk>::default().open(&path, &Budget::default()).unwrap());
    let recording = Recording::make(&path, std::fs::read(&path).unwrap(), 0, 12);
    for seed in 0..size(1000, 10_000) {
        println!("seed {seed}");
        let random = &mut fastrand::Rng::with_seed(seed);
        let (image, promised) = recording.crash(random);
        let recovery = Recording::make(&path, image, promised, u64::from(seed % 16 == 0));
        if seed % 4 == 0 {
            let (image, promised) = recovery.crash(random);
            Recording::make(&path, image, promised, 0);
        }
    }
}

#[test]
fn a_commit_that_spilled_needs_no_full_repair() {
    let folder = tempfile::tempdir().unwrap();
    let [path, image] = ["live.db", "image.db"].map(|name| folder.path().join(name));
    let database =
        Arc::<Disk>::default().open(&path, &workload::spilling(Budget::builder().background_threads(0))).unwrap();
    let needs_full_repair = || {
        std::fs::copy(&path, &image).unwrap();
        builder(1 << 20, Verification::Skipped).set_repair_callback(redb::RepairSession::abort).open(&image).is_err()
    };
    workload::commit(&database, 1).unwrap();
    assert!(!needs_full_repair());
    let mut small = database.begin().unwrap();
    small.create_keyspace("small").unwrap();
    small.commit().unwrap();
    assert!(needs_full_repair());
}
