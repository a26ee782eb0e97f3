//! One SQL transaction of two million indexed rows, in 16 MiB.
//!
//! `large_transaction [overspill|redb] [ROWS]` prints the time of each step and the peak memory. `redb` runs it on
//! gluesql-redb-storage, which has no indexes and lets a statement repeat a key, so it is spared those two steps.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use gluesql_core::prelude::{Glue, Payload, Value};
use gluesql_core::store::{GStore, GStoreMut, Planner};
use gluesql_overspill_storage::OverspillStorage;
use gluesql_redb_storage::RedbStorage;
use overspill::Budget;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const STATEMENT_ROWS: i64 = 1000;
const CUSTOMERS: i64 = 100_003;
const CUSTOMER: i64 = 7919;

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Overspill,
    Redb,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let rows = arguments.get(1).map_or(Ok(2_000_000), |rows| rows.parse());
    let (Ok(rows @ 1..), ..=2) = (rows, arguments.len()) else { usage() };
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("orders.db");
    let (start, mut peak_heap_kib) = (Instant::now(), 0);
    thread::scope(|scope| {
        let work = scope.spawn(|| -> std::result::Result<(), String> {
            match arguments.first().map_or("overspill", String::as_str) {
                "overspill" => on_overspill(&path, rows),
                "redb" => run(Storage::Redb, rows, || Ok(RedbStorage::new(&path)?)),
                _ => usage(),
            }
            .map_err(|error| error.to_string())
        });
        while !work.is_finished() {
            peak_heap_kib = peak_heap_kib.max(status_kib("RssAnon:").unwrap_or(0));
            thread::sleep(Duration::from_millis(10));
        }
        work.join().expect("a check failed")
    })?;
    println!("{:<32}{:>9.3} s", "total", start.elapsed().as_secs_f64());
    println!("{:<32}{:>9} MiB", "database file", fs::metadata(&path)?.len() >> 20);
    if let Some(peak_kib) = status_kib("VmHWM:") {
        println!("{:<32}{:>9} MiB", "peak anonymous memory", peak_heap_kib >> 10);
        println!("{:<32}{:>9} MiB", "peak with mapped files", peak_kib >> 10);
    }
    Ok(())
}

fn usage() -> ! {
    eprintln!("usage: large_transaction [overspill|redb] [ROWS]");
    process::exit(2)
}

fn on_overspill(path: &std::path::Path, rows: i64) -> Result<()> {
    let budget = Budget::builder().memory(16 << 20).build()?;
    run(Storage::Overspill, rows, || Ok(OverspillStorage::open(path, &budget)?))?;
    let usage = budget.usage();
    println!("{:<32}{:>9.1} MiB", "peak charged to the budget", usage.peak_memory_bytes() as f64 / f64::from(1 << 20));
    println!("{:<32}{:>9} MiB in {} spills", "peak temp disk", usage.peak_temp_bytes() >> 20, usage.spills());
    Ok(())
}

fn run<S: GStore + GStoreMut + Planner>(storage: Storage, rows: i64, open: impl Fn() -> Result<S>) -> Result<()> {
    let mut glue = Glue::new(open()?);
    glue.execute("CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, note TEXT)")?;
    if storage == Storage::Overspill {
        glue.execute("CREATE INDEX by_customer ON orders (customer)")?;
    }

    glue.execute("BEGIN")?;
    timed("insert", || {
        for first in (0..rows).step_by(STATEMENT_ROWS as usize) {
            glue.execute(insert((first..rows.min(first + STATEMENT_ROWS)).map(|id| (id, customer_of(id)))))?;
        }
        Ok(())
    })?;
    if storage == Storage::Overspill {
        timed("a statement that fails halfway", || {
            // The 501st row repeats the first one's key, which only the storage notices.
            let ids = (0..STATEMENT_ROWS).map(|offset| rows + offset % (STATEMENT_ROWS / 2));
            let refused = glue.execute(insert(ids.map(|id| (id, CUSTOMER)))).expect_err("a key is repeated");
            assert!(refused.to_string().contains("duplicate entry"), "{refused}");
            Ok(())
        })?;
    }
    timed("two queries, uncommitted", || check_queries(&mut glue, rows))?;
    timed("commit", || Ok(glue.execute("COMMIT").map(drop)?))?;
    drop(glue);
    timed("reopen, and the same queries", || check_queries(&mut Glue::new(open()?), rows))
}

/// Scatters the rows over the index.
fn customer_of(id: i64) -> i64 {
    id * CUSTOMER % CUSTOMERS
}

fn insert(orders: impl Iterator<Item = (i64, i64)>) -> String {
    let rows: Vec<_> = orders.map(|(id, customer)| format!("({id}, {customer}, 'order number {id:020}')")).collect();
    format!("INSERT INTO orders VALUES {}", rows.join(", "))
}

/// Any row of the failed statement would be counted by both.
fn check_queries<S: GStore + GStoreMut + Planner>(glue: &mut Glue<S>, rows: i64) -> Result<()> {
    for (condition, customers) in [("=", CUSTOMER..=CUSTOMER), ("<=", 0..=CUSTOMER)] {
        let expected = (0..rows).filter(|&id| customers.contains(&customer_of(id))).count() as i64;
        let found = glue.execute(format!("SELECT COUNT(*) FROM orders WHERE customer {condition} {CUSTOMER}"))?;
        assert!(matches!(&found[0], Payload::Select { rows, .. } if *rows == [[Value::I64(expected)]]), "{found:?}");
    }
    Ok(())
}

fn timed(step: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    work()?;
    println!("{step:<32}{:>9.3} s", start.elapsed().as_secs_f64());
    Ok(())
}

/// A figure from Linux's account of this process.
fn status_kib(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}
