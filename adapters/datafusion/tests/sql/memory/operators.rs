//! Our spilling operators give, in the least memory, what DataFusion's own give in plenty.

use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::{Client, Fixture, MIB, RUNTIME, Rows, assert_has, texts};

/// `g` has a few large groups, `k` many small ones, and `skewed` one that is most of the table.
const TABLE: &str = "CREATE TABLE t AS SELECT value AS id, value % 3 AS g, NULLIF(value * 7919 % 5003, 7) AS k,
    CASE WHEN value % 10 < 8 THEN 0 ELSE value END AS skewed, CASE WHEN value % 4 > 1 THEN value END AS gappy,
    repeat('x', 200) || value AS pad FROM generate_series(1, 12000)";

struct Both {
    ours: Client,
    plain: SessionContext,
    fixture: Fixture,
}

impl Both {
    fn new() -> Self {
        let (fixture, config) = (Fixture::with_memory(4 * MIB), SessionConfig::new().with_target_partitions(1));
        let (mut ours, plain) = (fixture.connect(), SessionContext::new_with_config(config));
        ours.run(TABLE);
        RUNTIME.block_on(plain.sql(TABLE)).unwrap();
        Self { ours, plain, fixture }
    }

    #[track_caller]
    fn agree(&mut self, sql: &str) {
        let expected: Rows =
            RUNTIME.block_on(async { texts(&self.plain.sql(sql).await.unwrap().collect().await.unwrap()) });
        let found = self.ours.rows(sql);
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((found.len(), difference), (expected.len(), None), "{sql}");
    }

    #[track_caller]
    fn has_spilled(&self) {
        let usage = self.fixture.budget().usage();
        assert!(usage.peak_temp_bytes() > 0 && usage.peak_memory_bytes() <= 4 * MIB, "{usage:?}");
    }
}

#[test]
fn sorts() {
    let mut both = Both::new();
    both.agree("SELECT * FROM t ORDER BY k DESC NULLS LAST, id");
    both.agree("SELECT id, g FROM t ORDER BY reverse(pad), id");
    both.agree("SELECT id, pad FROM t ORDER BY pad DESC LIMIT 5 OFFSET 11000");
    both.agree("SELECT id, repeat(pad, 300) FROM t WHERE id % 40 = 0 ORDER BY repeat(pad, 300) DESC");
    let shuffled = "SELECT count(DISTINCT id), max(pad) FROM (SELECT * FROM t ORDER BY random() LIMIT 12000)";
    both.agree(shuffled);
    both.has_spilled();
}

#[test]
fn windows() {
    let mut both = Both::new();
    for functions in [
        "count(*) OVER (), max(k) FILTER (WHERE g = 1) OVER (), count(DISTINCT k) OVER ()",
        "count(k) OVER w, min(k) FILTER (WHERE id > 7000) OVER w, rank() OVER w, cume_dist() OVER w, percent_rank() OVER w
         FROM t WINDOW w AS (ORDER BY skewed)",
        "count(*) OVER (PARTITION BY skewed), max(id) OVER (PARTITION BY k ORDER BY g)",
        "ntile(7) OVER w, row_number() OVER w, lag(k, 2) OVER w, last_value(gappy) IGNORE NULLS OVER w, nth_value(k, 300) OVER w
         FROM t WINDOW w AS (PARTITION BY g ORDER BY id)",
        "first_value(gappy) IGNORE NULLS OVER w, last_value(k) OVER w, nth_value(id, 2) OVER w
         FROM t WINDOW w AS (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
        "max(k) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING), ntile(2) OVER (ORDER BY id)",
        "count(*) OVER (ORDER BY g RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING), cume_dist() OVER (ORDER BY g)",
        "max(k) OVER (ORDER BY id RANGE BETWEEN 5 PRECEDING AND 2 FOLLOWING), lag(pad) OVER (ORDER BY id)",
        "lead(k, 9000) OVER w, lag(gappy) IGNORE NULLS OVER w, min(k) OVER (w ROWS 9000 PRECEDING) FROM t WINDOW w AS (ORDER BY id)",
        "count(*) FILTER (WHERE gappy IS NULL) OVER (ORDER BY id ROWS BETWEEN 200 PRECEDING AND 3 FOLLOWING)",
    ] {
        let from = if functions.contains("FROM t") { "" } else { "FROM t" };
        both.agree(&format!("SELECT id, pad, {functions} {from} ORDER BY id"));
    }
    both.has_spilled();
}

/// In plenty of memory, these gather their values as they come.
#[test]
fn aggregates_that_gather_values() {
    let (small, large) = (Fixture::with_memory(4 * MIB), Fixture::with_memory(512 * MIB));
    let (mut frugal, mut ample) = (small.connect(), large.connect());
    let rows = "(SELECT value AS id, value % 3 AS g, NULLIF(value * 7919 % 100003, 7) AS k,
        repeat('x', 60) || value % 70000 AS pad FROM generate_series(1, 150000))";
    for query in [
        "SELECT count(DISTINCT pad), sum(DISTINCT k) FILTER (WHERE g = 1), count(*) FROM ~",
        "SELECT g, count(DISTINCT pad), median(k), percentile_cont(0.3) WITHIN GROUP (ORDER BY k DESC) FROM ~ GROUP BY g ORDER BY g",
        "SELECT percentile_disc(0.7) WITHIN GROUP (ORDER BY pad DESC), mode() WITHIN GROUP (ORDER BY pad) FROM ~",
        "SELECT g, id % 2, grouping(g), count(DISTINCT pad), median(k) FROM ~ GROUP BY ROLLUP (g, id % 2) ORDER BY 1, 2",
        "SELECT DISTINCT median(id) OVER (), count(DISTINCT pad) OVER () FROM ~",
    ] {
        let sql = query.replace('~', rows);
        assert_eq!(frugal.rows(&sql), ample.rows(&sql), "{query}");
    }
    let running = format!("SELECT count(n) FROM (SELECT count(DISTINCT pad) OVER (ORDER BY id) AS n FROM {rows})");
    assert_has(frugal.try_run(&running).unwrap_err(), "An aggregate over a window");
    let usage = small.budget().usage();
    assert!(usage.peak_temp_bytes() > 0 && usage.peak_memory_bytes() <= 4 * MIB, "{usage:?}");
}

#[test]
fn joins() {
    let mut both = Both::new();
    let totals = "SELECT count(*), count(a.id), count(b.id), min(a.pad), max(b.pad), bit_xor(a.id * 3 + b.id)";
    for kind in ["", "LEFT", "RIGHT", "FULL"] {
        both.agree(&format!("{totals} FROM t a {kind} JOIN t b ON a.k = b.k AND a.id < b.id"));
        both.agree(&format!("{totals} FROM t a {kind} JOIN t b ON a.skewed = b.id - 5"));
    }
    both.agree(&format!("{totals} FROM t a JOIN t b ON a.pad = b.pad JOIN t c ON c.pad = b.pad AND c.id <= a.id"));
    both.agree("SELECT pad FROM t EXCEPT SELECT pad FROM t WHERE g < 2 ORDER BY 1");
    let late = "SELECT 'first' UNION ALL SELECT max(a.pad || b.pad) FROM t a JOIN t b ON a.pad = b.pad";
    assert_eq!(both.ours.rows(late).len(), 2);
    both.has_spilled();
}

#[test]
fn not_in_with_and_without_nulls() {
    let mut both = Both::new();
    let text = |column: &str| format!("pad || {column}");
    for (value, listed, filter) in [
        (text("k"), text("k"), "g = 1 AND k IS NOT NULL"),
        (text("k"), text("k"), "true"),
        (text("k"), text("k"), "id < 0"),
        (text("gappy"), text("gappy"), "u.k = t.k AND u.g = 0"),
    ] {
        let list = format!("(SELECT {listed} FROM t u WHERE {filter})");
        both.agree(&format!("SELECT count(*), max(pad) FROM t WHERE {value} NOT IN {list}"));
        both.agree(&format!("SELECT count(*), max(pad) FROM t WHERE id = 9 OR ({value} NOT IN {list}) IS NULL"));
    }
    both.has_spilled();
}

/// With several partitions, DataFusion merges our sorts' rows, and that can fail at any row.
#[test]
fn sorted_batches_keep_no_other_rows_alive() {
    let fixture = Fixture::with_memory(64 * MIB);
    let mut client = fixture.connect();
    client.run_all(&format!("SET datafusion.execution.target_partitions = 1; {TABLE}"));
    let sorted =
        RUNTIME.block_on(async { client.connection.execute("SELECT pad FROM t ORDER BY k").await?.collect().await });
    for batch in sorted.unwrap() {
        assert!(batch.get_array_memory_size() < 600 * batch.num_rows(), "{}", batch.get_array_memory_size());
    }
}
