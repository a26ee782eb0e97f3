//! Dropping a future or a stream stops its work, and no call holds up the runtime's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, ThreadId};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion_overspill::{Connection, Output};
use futures::TryStreamExt;
use overspill::{Budget, MemoryPool};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::support::{Fixture, MIB, RUNTIME};

/// Adds `seen(n)`, which gives `n` and reports how many rows it was given.
fn watch(connection: &Connection, report: impl Fn(u64) + Send + Sync + 'static) {
    let seen = move |arguments: &[ColumnarValue]| {
        report(if let ColumnarValue::Array(values) = &arguments[0] { values.len() as u64 } else { 1 });
        Ok(arguments[0].clone())
    };
    let seen = create_udf("seen", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, Arc::new(seen));
    connection.context().register_udf(seen);
}

#[test]
fn a_dropped_statement_stops_and_is_undone_and_its_transaction_goes_on() {
    for (start, end) in [("BEGIN", "COMMIT"), ("SELECT 1", "SELECT 1")] {
        let fixture = Fixture::with_memory(8 * MIB);
        let mut client = fixture.connect();
        client.run_all(&format!("{start}; CREATE TABLE t (n BIGINT PRIMARY KEY); INSERT INTO t VALUES (-1)"));
        let (rows, is_under_way) = (AtomicU64::new(0), Arc::new(Notify::new()));
        let notify = is_under_way.clone();
        watch(&client.connection, move |more| {
            if rows.fetch_add(more, SeqCst) > 20_000 {
                notify.notify_one();
            }
        });
        RUNTIME.block_on(async {
            let endless = "INSERT INTO t SELECT seen(value) FROM generate_series(0, 1000000000000)";
            tokio::select! {
                outcome = client.connection.execute(endless) => panic!("{outcome:?}"),
                () = is_under_way.notified() => {}
            }
        });
        client.run_all(&format!("INSERT INTO t VALUES (5); {end}"));
        assert_eq!(fixture.connect().text("SELECT * FROM t ORDER BY n"), "-1, 5");
    }
}

#[test]
fn a_scan_reads_only_what_is_asked_for_and_never_changes() {
    let fixture = Fixture::with_memory(8 * MIB);
    let mut client = fixture.connect();
    client.run_all("BEGIN; CREATE TABLE t AS SELECT value AS n FROM generate_series(1, 30000)");
    let rows = Arc::new(AtomicU64::new(0));
    let counted = rows.clone();
    watch(&client.connection, move |more| _ = counted.fetch_add(more, SeqCst));
    RUNTIME.block_on(async {
        let dropped = client.connection.execute("SELECT n FROM t WHERE seen(n) > 0").await.unwrap();
        let Output::Rows(mut dropped) = dropped else { panic!("{dropped:?}") };
        dropped.try_next().await.unwrap();
        drop(dropped);

        let earlier = client.connection.execute("SELECT n FROM t").await.unwrap();
        client.connection.execute("ROLLBACK").await.unwrap();
        assert_eq!(earlier.collect().await.unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>(), 30_000);
    });
    assert!((1..3000).contains(&rows.load(SeqCst)), "{rows:?}");
}

/// Sees each thread on which the budget grows, which is where staging, spilling and committing happen.
#[derive(Default)]
struct Witness {
    is_watching: AtomicBool,
    threads: Mutex<Vec<ThreadId>>,
}

impl MemoryPool for Witness {
    fn try_grow(&self, _: u64) -> bool {
        self.threads.lock().extend(self.is_watching.load(SeqCst).then(|| thread::current().id()));
        true
    }

    fn shrink(&self, _: u64) {}
}

#[test]
fn rows_are_neither_written_nor_read_on_the_thread_that_polls() {
    let witness = Arc::new(Witness::default());
    let fixture = Fixture::on(&Budget::builder().memory(8 * MIB).pool(witness.clone()).build().unwrap());
    let (mut connection, readers) = (fixture.engine.connect(), Arc::new(Mutex::new(Vec::new())));
    let noted = readers.clone();
    watch(&connection, move |_| noted.lock().push(thread::current().id()));
    witness.is_watching.store(true, SeqCst);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let create = "CREATE TABLE t AS SELECT value AS n, repeat('x', 1000) AS v FROM generate_series(1, 10000)";
        for sql in ["BEGIN", create, "CREATE INDEX ON t (n)", "COMMIT", "DELETE FROM t WHERE seen(n) > 9"] {
            connection.execute(sql).await.unwrap();
        }
    });
    for threads in [&witness.threads, &readers] {
        assert!(!threads.lock().is_empty());
        assert!(!threads.lock().contains(&thread::current().id()));
    }
}
