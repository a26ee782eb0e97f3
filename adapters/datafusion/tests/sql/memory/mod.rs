//! One limit holds for transactions and for DataFusion's operators.

mod operators;

use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_overspill::{error_kind, runtime_env};
use futures::TryStreamExt;
use overspill::{Budget, ErrorKind};

use crate::support::{Answer, Fixture, MIB, RUNTIME, assert_has};

const SECRET: &str = "a secret that must not reach the disk";

/// About 20 MB, in no order.
fn wide_rows() -> String {
    format!("SELECT value * 7919 % 50000 AS k, repeat('{SECRET}', 10) || value AS v FROM generate_series(0, 49999)")
}

#[test]
fn a_transaction_larger_than_memory_survives_a_failed_statement_and_commits() {
    let fixture = Fixture::with_memory(8 * MIB);
    let mut client = fixture.connect();
    client.run_all("BEGIN; CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT, n INT DEFAULT 0); CREATE INDEX ON t (n)");
    client.run(&format!("INSERT INTO t (k, v) {}", wide_rows()));
    let upsert =
        "INSERT INTO t (k) SELECT * FROM generate_series(45000, 54999) ON CONFLICT (k) DO UPDATE SET n = n + 1";
    assert_eq!(client.run(upsert), Answer::Changed(10_000));
    assert_has(client.try_run("UPDATE t SET n = 5 + 1 / (k - 25000)").unwrap_err(), "Divide by zero");
    assert_eq!(client.run("UPDATE t SET k = k + 1 WHERE k >= 30000"), Answer::Changed(25_000));
    client.run("COMMIT");

    assert_eq!(client.text("SELECT count(*), count(v), sum(n), max(k) FROM t"), "55000 50000 5000 55000");
    let usage = fixture.budget().usage();
    assert!(usage.spills() > 0 && usage.peak_memory_bytes() <= 8 * MIB, "{usage:?}");
    fixture.database().check().unwrap();
}

#[test]
fn sorts_groups_and_joins_larger_than_memory_run_beside_a_transaction() {
    let fixture = Fixture::with_memory(16 * MIB);
    let mut client = fixture.connect();
    client.run_all(&format!("BEGIN; CREATE TABLE t AS {}", wide_rows()));
    let sorted = client.rows("SELECT k, v FROM t ORDER BY k");
    assert!(sorted.iter().map(|row| row[0].parse::<u32>().unwrap()).eq(0..50_000));
    assert_eq!(client.rows("SELECT k, v FROM t ORDER BY k LIMIT 2 OFFSET 49000"), sorted[49_000..49_002]);
    assert_eq!(client.text("SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM t GROUP BY v)"), "50000 1");
    assert_eq!(client.text("SELECT count(*) FROM t a JOIN t b ON a.v = b.v WHERE a.k <= b.k"), "50000");
    let copy = format!(
        "COPY (SELECT k FROM t UNION ALL SELECT a.k FROM t a JOIN t b USING (v)) TO '{}/out/' STORED AS CSV",
        fixture.dir.path().display()
    );
    assert_eq!(client.run(&copy), Answer::Changed(100_000));
    let written =
        std::fs::read_dir(fixture.path("out")).unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()));
    assert_eq!(written.map(|text| text.unwrap().lines().count() - 1).sum::<usize>(), 100_000);
    let merge = "MERGE INTO t USING t AS s ON t.v = s.v WHEN MATCHED AND s.k % 10 = 0 THEN DELETE";
    assert_eq!(client.run(merge), Answer::Changed(5000));
    client.run("ROLLBACK");
    fixture.budget().wait_for_background();
    assert!(fixture.budget().usage().peak_memory_bytes() <= 16 * MIB);
    assert_eq!(client.connection.context().runtime_env().memory_pool.reserved(), 0);
}

#[test]
fn a_join_on_short_texts_runs_in_the_least_memory() {
    let fixture = Fixture::with_memory(4 * MIB);
    let mut client = fixture.connect();
    client.run("CREATE TABLE t AS SELECT value AS k, repeat('x', 40) || value AS v FROM generate_series(1, 40000)");
    assert_eq!(client.text("SELECT count(*), max(a.k - b.k) FROM t a JOIN t b ON a.v = b.v"), "40000 0");
}

fn plain_context(budget: &Budget) -> SessionContext {
    let config = SessionConfig::new().with_batch_size(256).with_sort_spill_reservation_bytes(256 << 10);
    SessionContext::new_with_config_rt(config.with_target_partitions(1), runtime_env(budget).unwrap())
}

#[test]
fn without_a_database_a_sort_spills_inside_the_quota_and_gives_it_back() {
    let budget = Budget::builder().memory(8 * MIB).temp_limit(100 * MIB).build().unwrap();
    let sorted = RUNTIME
        .block_on(async { plain_context(&budget).sql(&format!("{} ORDER BY k", wide_rows())).await?.collect().await });
    assert_eq!(sorted.unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>(), 50_000);
    budget.wait_for_background();
    let usage = budget.usage();
    assert!(usage.peak_temp_bytes() > 10 * MIB && usage.peak_memory_bytes() <= 8 * MIB, "{usage:?}");
    assert_eq!((usage.temp_bytes(), usage.memory_bytes()), (0, 0));
}

#[test]
fn a_sort_that_outgrows_the_quota_says_so_and_the_transaction_goes_on() {
    let fixture = Fixture::on(&Budget::builder().memory(8 * MIB).temp_limit(4 * MIB).build().unwrap());
    let mut client = fixture.connect();
    client.run_all("BEGIN; CREATE TABLE t AS SELECT 1 AS n");
    let error = client.try_run(&format!("{} ORDER BY k", wide_rows())).unwrap_err();
    assert_eq!(error_kind(&error), Some(ErrorKind::TempQuota), "{error}");
    client.run("COMMIT");
    assert_eq!(client.text("SELECT * FROM t"), "1");
}

/// The files have no names, so they are found by the descriptors that plain reads keep open.
#[cfg(target_os = "linux")]
#[test]
fn a_sort_leaves_no_readable_row_on_disk() {
    use overspill::{Encryption, SpillReads};
    let spilled_bytes = |encryption| {
        let dir = tempfile::tempdir().unwrap();
        let budget = Budget::builder().memory(8 * MIB).temp_dir(dir.path()).spill_reads(SpillReads::Plain);
        let budget = budget.compression(overspill::Compression::None).encryption(encryption).build().unwrap();
        RUNTIME.block_on(async {
            let sorted = plain_context(&budget).sql(&format!("{} ORDER BY k", wide_rows())).await.unwrap();
            let mut batches = sorted.execute_stream().await.unwrap();
            batches.try_next().await.unwrap();
            let open = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
            let ours = open.filter(|path| path.read_link().is_ok_and(|file| file.starts_with(dir.path())));
            ours.flat_map(|path| std::fs::read(path).unwrap().into_iter().take(1 << 20)).collect::<Vec<u8>>()
        })
    };
    let has_secret = |bytes: &[u8]| bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
    assert!(has_secret(&spilled_bytes(Encryption::None)));
    let encrypted = spilled_bytes(Encryption::default());
    assert!(encrypted.len() >= 1 << 20 && !has_secret(&encrypted));
}

#[test]
fn a_long_list_of_values_is_one_statement_and_another_long_statement_is_refused() {
    let fixture = Fixture::with_memory(8 * MIB);
    let mut client = fixture.connect();
    client.run("CREATE TABLE t (id INT PRIMARY KEY, next INT REFERENCES t, note TEXT DEFAULT 'none')");
    let rows =
        Vec::from_iter((0..1500).map(|id| format!("({id}, {}, /* ) */ 'a),(''')", (id + 750) % 1500))).join(",\n");
    for (last, cause) in [("(0, 1, '')", "duplicate key"), ("(1500, 7777, '')", "7777"), ("(1 2)", "Line: 1501")] {
        assert_has(client.try_run(&format!("INSERT INTO t VALUES {rows},\n{last}")).unwrap_err(), cause);
    }
    assert_eq!(client.text("SELECT count(*) FROM t"), "0");
    assert_eq!(client.run(&format!("INSERT INTO t VALUES {rows}, (1499.6, NULL, DEFAULT);")), Answer::Changed(1501));
    assert_eq!(client.text("SELECT id, note FROM t WHERE id > 1498 ORDER BY id"), "1499 a),(', 1500 none");
    let upsert = format!("INSERT INTO t VALUES {rows}, (-1, 0, '') ON CONFLICT (id) DO NOTHING RETURNING id");
    assert_eq!(client.text(&upsert), "-1");
    let long = format!("SELECT * FROM t WHERE id IN (0{})", ", 1".repeat(100_000));
    assert_has(client.try_run(&long).unwrap_err(), "would pass the memory limit");
}
