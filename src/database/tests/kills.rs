//! Real writers in other processes, which are killed. Each test runs itself again as the writer.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use super::{size, workload};
use crate::{Budget, Database, ErrorKind, IndexKey, OpenMode, Row, RowId, Scan, Transaction, Uniqueness};

const FOLDER_VARIABLE: &str = "OVERSPILL_TEST_WRITER_FOLDER";

/// In the writer's process, the folder of the database and of the spill files.
fn folder_to_write_in() -> Option<PathBuf> {
    std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from)
}

fn open(folder: &Path, mode: OpenMode, budget: &Budget) -> crate::Result<Database> {
    Database::builder().mode(mode).open(folder.join("killed.db"), budget)
}

/// Dropping it kills it.
struct Writer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Writer {
    fn start(folder: &Path, test: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test, "--nocapture", "--quiet"]).env(FOLDER_VARIABLE, folder).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The number after `word`, in the next line that begins with it.
    fn next(&mut self, word: &str) -> Option<u64> {
        self.lines.find_map(|line| line.unwrap().strip_prefix(word)?.trim().parse().ok())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_killed_writer_loses_no_acknowledged_commit_and_readers_carry_on() {
    if let Some(folder) = folder_to_write_in() {
        let database =
            open(&folder, OpenMode::Create, &workload::spilling(Budget::builder().temp_dir(&folder))).unwrap();
        for generation in workload::seen_by(&database.begin().unwrap()) + 1.. {
            let mut transaction = database.begin().unwrap();
            println!("staging {generation}");
            workload::stage(&mut transaction, generation).unwrap();
            let announce = |progress: crate::Progress| {
                println!("{} {generation}", if progress.done() < progress.total() { "writing" } else { "syncing" })
            };
            transaction.commit_with_progress(announce).unwrap();
        }
    }
    let (folder, budget, mut random) = (tempfile::tempdir().unwrap(), Budget::default(), fastrand::Rng::with_seed(1));
    let open = |mode| open(folder.path(), mode, &budget);
    for round in 0..size(24, 600) {
        let mut writer = Writer::start(folder.path(), "a_killed_writer_loses_no_acknowledged_commit");
        let first = writer.next("staging").unwrap();
        assert_eq!(open(OpenMode::Existing).unwrap_err().kind(), ErrorKind::Busy);
        let reader = open(OpenMode::ReadOnly).unwrap();
        let early = reader.begin().unwrap();
        let seen_early = workload::seen_by(&early);
        while writer.next("staging").unwrap() < seen_early + 2 {}
        assert!(seen_early + 1 >= first && workload::seen_by(&reader.begin().unwrap()) > seen_early);

        let mut started = writer.next(["staging", "writing", "syncing"][round as usize % 3]).unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..1500)));
        writer.child.kill().unwrap();
        while let Some(generation) = writer.next("staging") {
            started = generation;
        }
        drop(writer);

        assert_eq!(workload::seen_by(&early), seen_early);
        let seen_after = workload::seen_by(&reader.begin().unwrap());
        let found = match round / 3 % 3 {
            0 => workload::verify(&reader),
            1 => workload::verify(&open(OpenMode::ReadOnly).unwrap()),
            _ => workload::verify(&open(OpenMode::Existing).unwrap()),
        };
        assert!(found >= seen_after && (found == started || found == started - 1), "{found} after {started} began");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "a spill file was left");
    }
}

fn write_rows(transaction: &mut Transaction, rows: u64, version: u8) {
    let table = transaction.table("rows").unwrap();
    let index = table.index(transaction, "key").unwrap();
    for id in 0..rows {
        let key = (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(version)).to_be_bytes();
        let keys = [IndexKey::new(index, &key[..])];
        table.put(transaction, RowId::new(id), Row::new(&[version; 200]).with_keys(&keys)).unwrap();
    }
}

/// The version that every row has.
fn version_of_rows(transaction: &Transaction, rows: u64) -> u8 {
    let mut counts = [0; 256];
    for page in transaction.table("rows").unwrap().scan(transaction, Scan::all()) {
        page.unwrap().iter().for_each(|(_, row)| counts[usize::from(row.unwrap().data()[0])] += 1);
    }
    counts.iter().position(|&count| count == rows).expect("the rows are a mix") as u8
}

#[test]
fn replacing_every_row_beside_a_reader_is_all_or_nothing_under_a_kill() {
    let (rows, budget) = (size(60_000, 5_000_000), Budget::builder().memory(16 << 20).build().unwrap());
    if let Some(folder) = folder_to_write_in() {
        let mut transaction = open(&folder, OpenMode::Existing, &budget).unwrap().begin().unwrap();
        write_rows(&mut transaction, rows, 2);
        let announce = |progress: crate::Progress| println!("percent {}", progress.done() * 100 / progress.total());
        transaction.commit_with_progress(announce).unwrap();
        assert!(budget.usage().spills() > 0 && budget.usage().peak_memory_bytes() <= 16 << 20);
        return println!("committed 2");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut transaction = open(folder.path(), OpenMode::Create, &budget).unwrap().begin().unwrap();
    transaction.create_table("rows").unwrap().add_index(&mut transaction, "key", Uniqueness::Unique).unwrap();
    write_rows(&mut transaction, rows, 1);
    transaction.commit().unwrap();

    let reader = open(folder.path(), OpenMode::ReadOnly, &budget).unwrap();
    let from_before = reader.begin().unwrap();
    for percent in [Some(40), Some(100), None] {
        let mut writer = Writer::start(folder.path(), "replacing_every_row_beside_a_reader");
        match percent {
            Some(percent) => while writer.next("percent").unwrap() < percent {},
            None => assert_eq!(writer.next("committed"), Some(2)),
        }
        drop(writer);
        let report = reader.check().unwrap();
        assert_eq!((report.records(), report.index_entries()), (rows, rows));
        let version = version_of_rows(&reader.begin().unwrap(), rows);
        assert_eq!(version, if report.commit_number() == 1 { 1 } else { 2 });
        assert!(percent.is_some() || version == 2);
    }
    assert_eq!(version_of_rows(&from_before, rows), 1);
}
