//! The promises to users of earlier releases: their programs keep working, and their data stays readable.
//!
//! The folders `d859318` and `54d2084` hold what those commits listed and what their own code wrote, and are never
//! written again. What needs the old code itself is in `.ci/released`.

mod format2;
mod interface;
#[cfg(all(feature = "cluster", unix))]
#[allow(dead_code)]
#[path = "../cluster/server.rs"]
mod server;
mod stores;
mod upgrade;
mod version1;

use std::fs;
use std::path::{Path, PathBuf};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

fn opens_whole_and_takes_writes(check: fn(&Path, u32), write: fn(&Path, u32)) {
    let folder = tempfile::tempdir().unwrap();
    copy(&stored("d859318/stores"), folder.path());
    check(folder.path(), 0);
    write(folder.path(), 1);
    check(folder.path(), 1);
}

#[test]
fn its_database_opens_whole_and_takes_writes() {
    opens_whole_and_takes_writes(stores::database::check, stores::database::write);
}

#[cfg(feature = "publish")]
#[test]
fn its_published_results_open_whole_and_take_more() {
    opens_whole_and_takes_writes(stores::results::check, stores::results::write);
}

#[cfg(all(feature = "cluster", unix))]
#[test]
fn its_shards_open_whole_and_take_writes() {
    opens_whole_and_takes_writes(stores::shards::check, stores::shards::write);
}
