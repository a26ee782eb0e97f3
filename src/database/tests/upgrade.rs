//! Upgrades that fail, crash or meet damage. What an upgrade keeps is tested through the API, in `tests/released`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Call, Change, Disk, after_power_loss, replace_file};
use crate::testing::assert_unused;
use crate::{Budget, CancelToken, CheckReport, Database, ErrorKind, OpenMode};

const OLD: &[u8] = include_bytes!("../../../tests/database/version1.redb");

fn old_file() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.db");
    std::fs::write(&path, OLD).unwrap();
    (folder, path)
}

fn report_of(path: &Path) -> CheckReport {
    Database::builder().mode(OpenMode::ReadOnly).open(path, &Budget::default()).unwrap().check().unwrap()
}

fn is_alone(path: &Path) -> bool {
    path.parent().unwrap().read_dir().unwrap().count() == 1
}

#[test]
fn a_failure_at_any_step_leaves_the_old_file_or_the_whole_new_one_and_no_draft() {
    let right = report_of(&old_file().1);
    for call in [Call::Read, Call::Write, Call::Sync] {
        for number in 0.. {
            let ((_folder, path), disk, budget) = (old_file(), Arc::<Disk>::default(), Budget::default());
            *disk.fault.lock() = Some((call, number));
            let error = disk.open(&path, &budget).err();
            assert_unused(&budget);
            let bytes = std::fs::read(&path).unwrap();
            assert!(is_alone(&path) && report_of(&path) == right, "{call:?} {number}");
            assert!(bytes == OLD && error.is_some() || bytes.starts_with(b"overspill"), "{call:?} {number}");
            if disk.fault.lock().is_some() {
                assert!(error.is_none() && number > 2);
                break;
            }
        }
    }
}

#[test]
fn a_full_disk_or_a_cancellation_leaves_the_old_file() {
    let ((_folder, path), disk, token) = (old_file(), Arc::<Disk>::default(), CancelToken::new());
    token.cancel();
    let cancelled = Database::builder().cancel_token(token).open(&path, &Budget::default()).unwrap_err();
    *disk.capacity.lock() = Some(20 << 10);
    let full = disk.open(&path, &Budget::default()).unwrap_err();
    assert_eq!([cancelled.kind(), full.kind()], [ErrorKind::Cancelled, ErrorKind::DiskFull]);
    assert!(is_alone(&path) && std::fs::read(&path).unwrap() == OLD);
}

#[test]
fn the_new_file_is_whole_on_the_disk_before_it_gets_the_name() {
    let ((_folder, path), disk) = (old_file(), Arc::<Disk>::default());
    let right = report_of(&path);
    let database = disk.open(&path, &Budget::default()).unwrap();
    // The last sync is that of the opening that follows the rename.
    let mut changes = std::mem::take(&mut *disk.changes.lock());
    assert!(matches!(changes.pop(), Some(Change::Sync)));
    drop(database);
    for seed in 0..20 {
        replace_file(&path, &after_power_loss(Vec::new(), &changes, &mut fastrand::Rng::with_seed(seed)));
        assert_eq!(report_of(&path), right);
    }
}

#[test]
fn damage_stops_the_upgrade_unless_it_is_harmless() {
    let ((_folder, path), budget, mut refusals) = (old_file(), Budget::default(), 0);
    let (right, used) = (report_of(&path), Vec::from_iter((0..OLD.len()).filter(|&at| OLD[at] != 0)));
    for seed in 0..super::size(150, 5000) {
        let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), OLD.to_vec());
        damaged[random.choice(&used).copied().unwrap()] ^= 1 << random.u8(..8);
        replace_file(&path, &damaged);
        match Arc::<Disk>::default().open(&path, &budget) {
            Ok(database) => assert_eq!(database.check().unwrap(), right, "seed {seed}"),
            Err(error) => {
                assert!(
                    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::UnsupportedFormat),
                    "seed {seed}: {error:?}"
                );
                assert!(is_alone(&path) && std::fs::read(&path).unwrap() == damaged, "seed {seed}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 20, "{refusals}");
}
