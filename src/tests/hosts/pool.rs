//! A host's pool behind a budget, and trimming.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::{MIB, assert_filled, filled, put};
use crate::testing::{assert_unused, fill_disk, heal};
use crate::tests::support::total;
use crate::{Budget, Database, ErrorKind, MemoryPool, OpenMode, Records, Scan};

type Hook = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(super) struct Pool {
    limit_bytes: AtomicU64,
    lent_bytes: AtomicU64,
    grants: Mutex<Vec<u64>>,
    /// Runs at the start of each call.
    hook: Mutex<Option<Hook>>,
}

impl Pool {
    pub(super) fn of(limit_bytes: u64) -> Arc<Self> {
        Arc::new(Self { limit_bytes: limit_bytes.into(), ..Self::default() })
    }

    fn budget(self: &Arc<Self>, threads: usize) -> Budget {
        Budget::builder().memory(256 * MIB).background_threads(threads).pool(self.clone()).build().unwrap()
    }

    fn lent_bytes(&self) -> u64 {
        self.lent_bytes.load(SeqCst)
    }

    fn run_hook(&self) {
        let hook = self.hook.lock().clone();
        hook.inspect(|hook| hook());
    }
}

impl MemoryPool for Pool {
    fn try_grow(&self, bytes: u64) -> bool {
        self.run_hook();
        let grown = |lent| Some(lent + bytes).filter(|&sum| sum <= self.limit_bytes.load(SeqCst));
        self.lent_bytes.fetch_update(SeqCst, SeqCst, grown).inspect(|_| self.grants.lock().push(bytes)).is_ok()
    }

    fn shrink(&self, bytes: u64) {
        self.run_hook();
        assert!(self.lent_bytes.fetch_sub(bytes, SeqCst) >= bytes);
    }
}

#[test]
fn a_pool_is_asked_in_coarse_steps_and_repaid_in_full() {
    let pool = Pool::of(u64::MAX);
    let budget = pool.budget(1);
    assert_eq!(pool.lent_bytes(), 0);
    let records = filled(&budget, 10_000);
    let (usage, grants) = (budget.usage(), pool.grants.lock().clone());
    assert_eq!(usage.spills(), 0);
    assert!(grants.len() <= 16 && grants.iter().all(|&bytes| bytes >= MIB), "{grants:?}");
    assert!((usage.memory_bytes()..usage.memory_bytes() + 5 * MIB).contains(&pool.lent_bytes()));
    drop(records);
    assert_eq!(pool.lent_bytes(), 0);
}

#[test]
fn a_database_opens_on_a_small_pool_and_repays_it_when_it_closes_or_fails_to_open() {
    let (folder, pool) = (tempfile::tempdir().unwrap(), Pool::of(8 * MIB));
    let (path, budget) = (folder.path().join("pooled.db"), pool.budget(1));
    Database::builder().mode(OpenMode::Existing).open(&path, &budget).unwrap_err();
    assert_eq!(pool.lent_bytes(), 0);
    let database = Database::open(&path, &budget).unwrap();
    let mut transaction = database.begin().unwrap();
    transaction.create_table("table").unwrap();
    transaction.commit().unwrap();
    assert!(pool.lent_bytes() > 0);
    drop(database);
    assert_eq!(pool.lent_bytes(), 0);
}

#[test]
fn a_refusal_by_the_pool_is_a_reason_to_spill() {
    for threads in [0, 1] {
        let pool = Pool::of(5 * MIB);
        let budget = pool.budget(threads);
        let records = filled(&budget.child().build().unwrap(), 12_000);
        assert_filled(&records, 12_000);
        assert!(budget.usage().spills() > 0 && budget.usage().peak_memory_bytes() <= 5 * MIB, "{budget:?}");
        drop(records);
        budget.wait_for_background();
        assert_unused(&budget);
        assert_eq!(pool.lent_bytes(), 0);
    }
}

#[test]
fn an_empty_pool_is_out_of_memory_until_it_has_room() {
    let pool = Pool::of(0);
    let budget = pool.budget(1);
    let error = Records::new(&budget).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("pool"), "{error}");
    pool.limit_bytes.store(8 * MIB, SeqCst);
    assert_filled(&filled(&budget, 100), 100);
    assert_eq!(pool.lent_bytes(), 0);
}

/// Works on a budget whose pool calls `trim` in its own way whenever it is asked or repaid.
fn work_while_the_pool_trims(trim: fn(&Budget)) {
    for threads in [0, 1] {
        let (done, has_ended) = mpsc::channel();
        thread::spawn(move || {
            let pool = Pool::of(5 * MIB);
            let (budget, trims) = (pool.budget(threads), Arc::new(AtomicU64::new(0)));
            let (trimmed, counted) = (budget.clone(), trims.clone());
            *pool.hook.lock() = Some(Arc::new(move || {
                // Trimming repays the pool, which must not then trim again without end.
                if !IS_TRIMMING.get() {
                    trim(&trimmed);
                    counted.fetch_add(1, SeqCst);
                }
            }));
            let mut records = filled(&budget, 4000);
            let savepoint = records.savepoint().unwrap();
            (4000..6000).for_each(|number| put(&mut records, number).unwrap());
            drop(budget.reserve(2 * MIB).unwrap());
            records.rollback_to(savepoint).unwrap();
            assert_filled(&records, 4000);
            drop(records);
            budget.wait_for_background();
            *pool.hook.lock() = None;
            assert!(trims.load(SeqCst) > 1 && budget.usage().spills() > 0);
            assert_unused(&budget);
            assert_eq!(pool.lent_bytes(), 0);
            done.send(()).unwrap();
        });
        has_ended.recv_timeout(Duration::from_secs(300)).expect("the work neither panics nor deadlocks");
    }
}

thread_local! {
    static IS_TRIMMING: Cell<bool> = const { Cell::new(false) };
}

fn trim_here(budget: &Budget) {
    IS_TRIMMING.set(true);
    budget.trim().unwrap();
    IS_TRIMMING.set(false);
}

#[test]
fn a_pool_can_trim_the_budget_that_calls_it() {
    work_while_the_pool_trims(trim_here);
}

#[test]
fn a_pool_can_wait_for_a_thread_that_trims() {
    work_while_the_pool_trims(|budget| thread::scope(|scope| _ = scope.spawn(|| trim_here(budget))));
}

#[test]
fn trimming_takes_back_what_stores_and_snapshots_hold() {
    let pool = Pool::of(u64::MAX);
    let budget = pool.budget(1);
    let (records, snapshot) = (filled(&budget, 6000), filled(&budget, 3000).snapshot().unwrap());
    assert!(pool.lent_bytes() > 8 * MIB);
    thread::scope(|scope| _ = scope.spawn(|| budget.trim().unwrap()));
    assert!(budget.usage().memory_bytes() < MIB && pool.lent_bytes() <= 3 * MIB, "{budget:?}");
    assert_filled(&records, 6000);
    assert_eq!(total(snapshot.scan(Scan::all())), 3000);
}

#[test]
fn trimming_a_child_leaves_its_sibling_in_memory() {
    let root = Budget::default();
    let [trimmed, other] = [(); 2].map(|()| root.child().build().unwrap());
    let _stores = [&trimmed, &other].map(|budget| filled(budget, 2000));
    trimmed.trim().unwrap();
    assert!(trimmed.usage().memory_bytes() < MIB / 8, "{trimmed:?}");
    assert!(other.usage().spills() == 0 && other.usage().memory_bytes() > MIB);
}

#[test]
fn a_trim_that_cannot_spill_says_so_and_loses_nothing() {
    let budget = Budget::builder().background_threads(0).build().unwrap();
    let records = filled(&budget, 2000);
    fill_disk(&budget);
    assert_eq!(budget.trim().unwrap_err().kind(), ErrorKind::DiskFull);
    assert_filled(&records, 2000);
    heal(&budget);
    budget.trim().unwrap();
    assert!(budget.usage().memory_bytes() < MIB / 8, "{budget:?}");
}

#[test]
fn a_pool_that_panics_is_given_back_only_what_it_granted() {
    let pool = Pool::of(64 * MIB);
    let budget = pool.budget(0);
    *pool.hook.lock() = Some(Arc::new(|| panic!("the host has a fault")));
    assert!(catch_unwind(AssertUnwindSafe(|| budget.reserve(8 * MIB))).is_err());
    *pool.hook.lock() = None;
    let reservation = budget.reserve(8 * MIB).unwrap();
    assert!(pool.lent_bytes() >= 8 * MIB);
    drop(reservation);
    assert_eq!(pool.lent_bytes(), 0);
    drop(budget);
    assert_eq!(pool.lent_bytes(), 0);
}
