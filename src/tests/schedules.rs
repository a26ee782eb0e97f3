//! Writers, spills, merges and reclaim, with shuttle choosing which thread goes next. `.ci/schedules` runs these.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, MaxSteps, Runner, thread};

use super::support::{noise, scattered, small};
use crate::testing::{assert_unused, churning_budget};
use crate::{Budget, BudgetBuilder, Compression, ErrorKind, Lookup, MemoryPool, Pages, Records, Result, Scan};
use crate::{IndexKey, Row, RowId, Table, Uniqueness};

const KEYS: u8 = 12;
const VALUE_BYTES: usize = 400;

type Model = BTreeMap<u8, Vec<u8>>;

/// Runs `scenario` in many schedules. Each must leave the budget unused, and between them they must spill and merge.
fn explore(builder: fn() -> BudgetBuilder, scenario: fn(&Budget)) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (seed, schedules) = (setting("OVERSPILL_SEED", 0), setting("OVERSPILL_SCHEDULES", 10) as usize);
    let mut config = Config::new();
    config.stack_size = 2 << 20;
    config.max_steps = MaxSteps::FailAfter(2_000_000);
    config.silence_warnings = true;
    // The seed repeats a failure, and a printed schedule would be pages long.
    config.failure_persistence = FailurePersistence::None;
    let merges = Arc::new(AtomicU64::new(0));
    let counted = merges.clone();
    let once = move || {
        let budget = churning_budget(builder().compression(Compression::None), 2 << 10, 2);
        scenario(&budget);
        assert_unused(&budget);
        counted.fetch_add(budget.usage().merges(), Relaxed);
    };
    Runner::new(RandomScheduler::new_from_seed(seed, schedules), config.clone()).run(once.clone());
    Runner::new(PctScheduler::new_from_seed(seed, 8, schedules), config).run(once);
    assert!(merges.load(Relaxed) > 0);
}

fn check(model: &Model, get: impl Fn([u8; 1]) -> Result<Lookup>, pages: Pages) {
    for key in 0..KEYS {
        assert!(get([key]).unwrap().found().as_ref() == model.get(&key), "key {key}");
    }
    let mut found = Model::new();
    for page in pages {
        found.extend(page.unwrap().iter().filter_map(|record| Some((record.key()[0], record.value()?.to_vec()))));
    }
    assert!(found == *model, "a scan differs from the model");
}

/// A store, and what it must hold.
struct Writer {
    records: Records,
    model: Model,
}

impl Writer {
    fn new(budget: &Budget) -> Self {
        Self { records: Records::new(budget).unwrap(), model: Model::new() }
    }

    fn write(&mut self, writes: usize) {
        for _ in 0..writes {
            let draw: u64 = thread_rng().r#gen();
            let key = (draw >> 8) as u8 % KEYS;
            if draw.is_multiple_of(6) {
                self.records.delete([key]).unwrap();
                self.model.remove(&key);
            } else {
                self.records.put([key], noise(draw, VALUE_BYTES)).unwrap();
                self.model.insert(key, noise(draw, VALUE_BYTES));
            }
        }
    }

    /// Each round writes under two savepoints, and keeps all of that, the first part or none.
    fn write_and_roll_back(&mut self, rounds: usize) {
        for _ in 0..rounds {
            let marks = [(); 2].map(|()| {
                let mark = (self.records.savepoint().unwrap(), self.model.clone());
                self.write(thread_rng().gen_range(1..10));
                mark
            });
            if let Some((savepoint, model)) = marks.get(thread_rng().gen_range(0..4)) {
                self.records.rollback_to(*savepoint).unwrap();
                self.model = model.clone();
            }
            self.records.release(marks[0].0).unwrap();
            self.check();
        }
    }

    fn check(&self) {
        check(&self.model, |key| self.records.get(key), self.records.scan(Scan::all()));
    }
}

fn roll_back(budget: &Budget) {
    let mut writer = Writer::new(budget);
    writer.write_and_roll_back(5);
    budget.wait_for_background();
    writer.check();
}

fn reclaim(budget: &Budget) {
    let (trimming, reserving) = (budget.clone(), budget.clone());
    let trimmer = thread::spawn(move || {
        for _ in 0..6 {
            trimming.trim().unwrap();
            thread::yield_now();
        }
    });
    let reserver = thread::spawn(move || {
        for _ in 0..3 {
            // Never fits, but asks every holder to give way first.
            let refusal = reserving.reserve(reserving.memory_limit_bytes()).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::OutOfMemory);
            thread::yield_now();
        }
    });
    let mut writer = Writer::new(budget);
    writer.write_and_roll_back(3);
    trimmer.join().unwrap();
    reserver.join().unwrap();
    writer.check();
}

fn share(budget: &Budget) {
    let mut writer = Writer::new(budget);
    writer.write(8);
    let (savepoint, before) = (writer.records.savepoint().unwrap(), writer.model.clone());
    writer.write(7);
    let (snapshot, seen) = (writer.records.snapshot().unwrap(), writer.model.clone());
    let mut fork = Writer { records: writer.records.fork().unwrap(), model: seen.clone() };
    let reader = thread::spawn(move || {
        for _ in 0..3 {
            check(&seen, |key| snapshot.get(key), snapshot.scan(Scan::all()));
            thread::yield_now();
        }
    });
    let forker = thread::spawn(move || fork.write_and_roll_back(2));
    writer.records.rollback_to(savepoint).and_then(|()| writer.records.release(savepoint)).unwrap();
    writer.model = before;
    writer.write_and_roll_back(2);
    drop(writer);
    reader.join().unwrap();
    forker.join().unwrap();
}

#[test]
fn a_writer_rolls_back_beside_spills_and_merges() {
    explore(|| small(1), roll_back);
    explore(|| small(2).memory(8 << 20), roll_back);
}

#[test]
fn other_threads_trim_and_are_refused_beside_a_writer() {
    explore(|| small(1), reclaim);
    explore(|| small(0), reclaim);
}

#[test]
fn a_snapshot_and_a_fork_are_read_while_their_store_moves_on_and_ends() {
    explore(|| small(1), share);
}

#[test]
fn a_store_that_is_dropped_in_mid_merge_leaves_its_budget_unused_at_once() {
    explore(
        || small(1),
        |budget| {
            let mut neighbour = Writer::new(budget);
            neighbour.write(6);
            let query = churning_budget(budget.child().memory(1 << 20), 2 << 10, 2);
            Writer::new(&query).write(thread_rng().gen_range(10..40));
            assert_eq!((query.usage().memory_bytes(), query.usage().temp_bytes()), (0, 0));
            neighbour.write(20);
            neighbour.check();
        },
    );
}

#[test]
fn two_writers_whose_live_records_fit_a_quota_are_never_refused() {
    const QUOTA_BYTES: u64 = 48 << 10;
    explore(
        || small(1).temp_limit(QUOTA_BYTES),
        |budget| {
            let writers = [(); 2].map(|()| Writer::new(budget)).map(|mut writer| {
                thread::spawn(move || {
                    writer.write(60);
                    writer.records.spill().unwrap();
                    writer.write_and_roll_back(2);
                })
            });
            writers.into_iter().for_each(|writer| writer.join().unwrap());
            assert!(budget.usage().peak_temp_bytes() <= QUOTA_BYTES);
        },
    );
}

/// New rows are streamed, and some are taken back for their key, while another thread spills and reads.
fn stream_rows(budget: &Budget) {
    const ROWS: u64 = 40;
    let mut records = Records::new(budget).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let index = table.add_index(&mut records, "i", Uniqueness::Unique).unwrap();
    let mut readers = Vec::new();
    for row in 0..ROWS {
        let mut put = |id, key: u64| {
            let keys = [IndexKey::owned(index, scattered(key))];
            table.put(&mut records, RowId::new(id), Row::new(&[7; 40]).with_keys(&keys))
        };
        put(2 * row, row).unwrap();
        if row % 20 == 19 {
            let holder = thread_rng().gen_range(0..row);
            assert_eq!(put(2 * row + 1, holder).unwrap_err().unique_violation().unwrap().holder().get(), 2 * holder);
        } else if row % 20 == 10 {
            let (snapshot, budget) = (records.snapshot().unwrap(), budget.clone());
            readers.push(thread::spawn(move || {
                budget.trim().unwrap();
                assert_eq!(table.count(&snapshot).unwrap(), row + 1);
            }));
        }
    }
    readers.into_iter().for_each(|reader| reader.join().unwrap());
    let rows: usize = table.scan(&records, Scan::all()).map(|page| page.unwrap().len()).sum();
    assert_eq!((table.count(&records).unwrap(), rows as u64), (ROWS, ROWS));
}

#[test]
fn streamed_rows_meet_spills_and_snapshots() {
    explore(|| small(1), stream_rows);
}

#[test]
fn a_hosts_pool_gets_everything_back() {
    /// Fails the test if it is not repaid in full.
    #[derive(Default)]
    struct Lender(AtomicU64);

    impl MemoryPool for Lender {
        fn try_grow(&self, bytes: u64) -> bool {
            thread::yield_now();
            self.0.fetch_add(bytes, Relaxed);
            true
        }

        fn shrink(&self, bytes: u64) {
            assert!(self.0.fetch_sub(bytes, Relaxed) >= bytes);
            thread::yield_now();
        }
    }

    impl Drop for Lender {
        fn drop(&mut self) {
            assert!(self.0.load(Relaxed) == 0 || std::thread::panicking());
        }
    }

    explore(|| small(1).pool(Arc::new(Lender::default())), reclaim);
}
