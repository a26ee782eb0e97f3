//! What a plan reads, by EXPLAIN and by the rows that its scans count.

use crate::support::{Client, Fixture, assert_has};

/// `t` has indexes, and `plain` has the same rows and none.
fn loaded() -> (Fixture, Client) {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    client.run_all(
        "SET datafusion.execution.target_partitions = 2; SET datafusion.execution.batch_size = 1024;
         CREATE TABLE t (id BIGINT PRIMARY KEY, city TEXT NOT NULL, n BIGINT, note TEXT);
         CREATE INDEX by_city ON t (city, n); CREATE INDEX by_n ON t (n);
         INSERT INTO t SELECT value, 'c' || (value % 100), value * 7 % 20000, 'x' FROM generate_series(0, 19999);
         CREATE TABLE plain AS SELECT * FROM t",
    );
    (fixture, client)
}

fn rows_read(client: &mut Client, sql: &str) -> u64 {
    count_in(&client.text(&format!("EXPLAIN ANALYZE {sql}")))
}

fn count_in(plan: &str) -> u64 {
    let (_, count) = plan.split_once("rows_read=").unwrap_or_else(|| panic!("{plan}"));
    let count = count.split([',', ']']).next().unwrap();
    count.strip_suffix(" K").map_or_else(|| count.parse().unwrap(), |k| (k.parse::<f64>().unwrap() * 1e3) as u64)
}

#[test]
fn equality_ranges_and_lists_read_only_their_rows() {
    let (_fixture, mut client) = loaded();
    for (filter, index, rows) in [
        ("id = 77", "t_pkey", 1),
        ("id BETWEEN 100 AND 109", "t_pkey", 10),
        ("id IN (5, 19999, 20000, -1, 300)", "t_pkey", 3),
        ("id > 99.5 AND 109.5 > id", "t_pkey", 10),
        ("city = 'c7'", "by_city", 200),
        ("city IN ('c1', 'c2') AND n < 10000", "by_city", 200),
        ("n >= 19990 OR n < 5", "by_n", 15),
        ("n < 3000 AND note = 'x'", "by_n", 3000),
        ("city = 'c7' AND n = 49", "", 1),
    ] {
        let sql = format!("SELECT sum(id) FROM t WHERE {filter}");
        assert_has(client.text(&format!("EXPLAIN {sql}")), &format!("OverspillScan: table=t, index={index}"));
        assert_eq!(rows_read(&mut client, &sql), rows, "{filter}");
        assert_eq!(client.rows(&sql), client.rows(&sql.replace(" t ", " plain ")), "{filter}");
    }
    assert_has(client.text("EXPLAIN UPDATE t SET note = 'y' WHERE city = 'c7'"), "index=by_city");
    assert_has(client.text("EXPLAIN DELETE FROM t WHERE id = 7"), "index=t_pkey");
}

#[test]
fn a_number_with_a_point_uses_the_index_of_a_real_or_a_decimal() {
    let (_fixture, mut client) = loaded();
    client.run_all(
        "CREATE TABLE u (r REAL UNIQUE, price DECIMAL(12, 2) UNIQUE);
         INSERT INTO u SELECT id / 10.0, id + 12345678.91 FROM t",
    );
    // The REAL that is nearest to 0.1 is above it, and the one for 0.7 below.
    for (filter, read, passing) in
        [("r > 0.1 AND r < 0.7", 7, "7"), ("r IN (0.1, 0.5, 1.5, 2.5)", 4, "4"), ("price = 12345679.91", 1, "1")]
    {
        let sql = format!("SELECT count(*) FROM u WHERE {filter}");
        assert_eq!((rows_read(&mut client, &sql), &*client.text(&sql)), (read, passing), "{filter}");
    }
}

#[test]
fn a_wide_range_is_a_scan_on_all_cores_of_only_the_columns_it_needs() {
    let (_fixture, mut client) = loaded();
    let sql = "SELECT count(*), sum(id) FROM t WHERE n > 0";
    assert_has(client.text(&format!("EXPLAIN {sql}")), "table=t, columns=[id], filters=[n > 0], partitions=2");
    assert_eq!(client.text(sql), "19999 199990000");
    assert_has(client.text("EXPLAIN SELECT sum(n) FROM t WHERE id >= 9000"), "partitions=2");
    assert_eq!(client.text("SELECT count(*), min(id), max(id) FROM t WHERE id >= 9000"), "11000 9000 19999");
}

#[test]
fn limits_and_sorts_are_pushed_down() {
    let (_fixture, mut client) = loaded();
    assert_eq!(rows_read(&mut client, "SELECT * FROM t LIMIT 3"), 3);
    for (sql, scan, most_rows) in [
        ("SELECT id FROM t ORDER BY id DESC LIMIT 3", "index=t_pkey, order=descending", 3),
        ("SELECT id FROM t ORDER BY n LIMIT 3 OFFSET 2", "index=by_n, order=ascending", 5),
        (
            "SELECT id FROM t WHERE city = 'c7' ORDER BY n DESC LIMIT 3",
            "index=by_city, ranges=1, order=descending",
            200,
        ),
        ("SELECT id FROM t ORDER BY city, n", "index=by_city, order=ascending", 20000),
    ] {
        let plan = client.text(&format!("EXPLAIN {sql}"));
        assert_has(&plan, scan);
        assert!(!plan.contains("SortExec"), "{plan}");
        assert!(rows_read(&mut client, sql) <= most_rows, "{sql}");
        assert!(client.rows(sql) == client.rows(&sql.replace(" t ", " plain ")), "{sql}");
    }
    assert_eq!(client.text("SELECT count(*) FROM (SELECT * FROM t WHERE n > 5 LIMIT 3000)"), "3000");
    assert_eq!(client.text("SELECT count(*) FROM (SELECT * FROM t LIMIT 15000)"), "15000");
}

#[test]
fn a_count_of_all_rows_reads_none_and_includes_the_transaction() {
    let (_fixture, mut client) = loaded();
    client.run_all("BEGIN; DELETE FROM t WHERE id < 10; INSERT INTO t VALUES (-1, 'c', 0, '')");
    assert!(!client.text("EXPLAIN SELECT count(*) FROM t").contains("OverspillScan"));
    assert_eq!(client.text("SELECT count(*) FROM t"), "19991");
}

#[test]
fn an_index_orders_every_type_as_a_sort_does() {
    let fixture = Fixture::new();
    let mut client = fixture.connect();
    for (sql_type, values) in [
        ("BIGINT", "-9223372036854775808 -257 -256 -129 -128 -2 -1 0 1 127 128 255 256 9223372036854775807"),
        ("BIGINT UNSIGNED", "0 255 9223372036854775808 18446744073709551615"),
        ("DOUBLE", "-inf -1e300 -1.5 -5e-324 0 5e-324 2 inf NaN"),
        ("FLOAT", "-inf -1.5 0 0.1 inf NaN"),
        ("DECIMAL(50, 2)", "-100000000000000000000000000000000000000000 -2.56 -0.01 0 1.28"),
        ("TEXT", " \0 \0\0 \u{1} \u{2} \u{3} a a\0 a\u{1}b aa é 東"),
        ("BYTEA", " \0 \u{2} a"),
        ("BOOLEAN", "false true"),
        ("DATE", "1900-01-01 1969-12-31 1970-01-01 2024-02-29"),
        ("TIMESTAMP(9)", "1969-12-31T23:59:59.999999999 1970-01-01T00:00:00 2024-02-29T12:00:00"),
    ] {
        let values = Vec::from_iter(values.split(' '));
        let rows = Vec::from_iter(values.iter().enumerate().rev().map(|(rank, value)| format!("({rank}, '{value}')")));
        client.run(&format!("CREATE OR REPLACE TABLE t (rank INT, x {sql_type} UNIQUE)"));
        client.run(&format!("INSERT INTO t VALUES ({}, NULL), {}", values.len(), rows.join(", ")));
        let ranks = |ranks: std::ops::Range<usize>| Vec::from_iter(ranks.map(|rank| rank.to_string())).join(", ");
        assert_has(client.text("EXPLAIN SELECT rank FROM t ORDER BY x"), "order=ascending");
        assert_eq!(client.text("SELECT rank FROM t ORDER BY x"), ranks(0..values.len() + 1), "{sql_type}");
        for (rank, value) in values.iter().enumerate() {
            let sql = format!("SELECT rank FROM t WHERE x > CAST('{value}' AS {sql_type}) ORDER BY x");
            assert_eq!(client.text(&sql), ranks(rank + 1..values.len()), "{sql}");
        }
    }
}

/// Of all the scans of `table` in the plan.
fn rows_read_of(client: &mut Client, table: &str, sql: &str) -> u64 {
    let plan = client.text(&format!("EXPLAIN ANALYZE {sql}"));
    plan.lines().filter(|line| line.contains(&format!("OverspillScan: table={table},"))).map(count_in).sum()
}

#[test]
fn a_join_with_a_small_side_looks_its_rows_up() {
    let (_fixture, mut client) = loaded();
    client.run_all(
        "CREATE TABLE few AS SELECT (value * 1000)::INT AS k, 'c' || value AS city FROM generate_series(1, 10);
         INSERT INTO few VALUES (NULL, NULL), (-1, 'nowhere'), (1000, 'c1');
         CREATE TABLE hubs (id INT PRIMARY KEY, name TEXT); INSERT INTO hubs SELECT value, 'h' FROM generate_series(0, 9999)",
    );
    for (sql, rows) in [
        ("SELECT sum(n) FROM t JOIN few ON id = k", 10),
        ("SELECT sum(id), count(*) FROM few LEFT JOIN t ON n = k", 10),
        ("SELECT sum(id) FROM t JOIN few ON t.city = few.city AND n = k + 7", 11),
        ("SELECT sum(n) FROM t WHERE id IN (SELECT k FROM few)", 10),
        ("SELECT count(*) FROM few WHERE NOT EXISTS (SELECT 1 FROM t WHERE id = k)", 10),
        ("SELECT sum((SELECT max(id) FROM t WHERE n = k)) FROM few", 10),
        ("SELECT sum(n) FROM t JOIN (VALUES (5), (6)) AS v (k) ON id = k", 2),
        ("SELECT sum(n) FROM hubs JOIN t ON hubs.id = n JOIN few ON t.id = k", 10),
        ("SELECT count(*) FROM few RIGHT JOIN t ON id = k", 20000),
        ("SELECT count(*) FROM hubs JOIN t ON t.id = hubs.id", 20000),
    ] {
        assert_eq!(rows_read_of(&mut client, "t", sql), rows, "{sql}");
        let plain = sql.replace(" t ", " plain t ");
        assert_eq!(client.rows(sql), client.rows(&plain), "{sql}");
    }
    assert!(
        rows_read_of(&mut client, "hubs", "SELECT sum(n) FROM hubs JOIN t ON hubs.id = n JOIN few ON t.id = k") <= 10
    );
    for change in [
        "UPDATE t SET note = few.city FROM few WHERE id = k",
        "DELETE FROM t USING few WHERE id = k",
        "MERGE INTO t USING few ON id = k WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (k, 'x')",
    ] {
        assert_has(client.text(&format!("EXPLAIN {change}")), "table=t, join_index=t_pkey");
    }
}

/// The engine can estimate only ranges of keys, so a sample of rows tells that this filter leaves few.
#[test]
fn a_filter_that_no_index_covers_can_make_a_side_small() {
    let (_fixture, mut client) = loaded();
    client.run("CREATE TABLE people AS SELECT value AS k, 'p' || value AS email FROM generate_series(1, 120000)");
    assert_eq!(rows_read_of(&mut client, "t", "SELECT city FROM t JOIN people ON id = k WHERE email = 'p7'"), 1);
}

#[test]
fn min_max_and_count_read_no_table() {
    let (_fixture, mut client) = loaded();
    client.run_all("INSERT INTO t VALUES (-1, 'c7', NULL); INSERT INTO plain VALUES (-1, 'c7', NULL)");
    for (list, filter, rows) in [
        ("count(*)", "", 0),
        ("max(id)", "", 1),
        ("min(n), max(n), count(*), max(city)", "", 3),
        ("min(n), max(n)", "WHERE city = 'c7'", 2),
        ("max(n)", "WHERE city = 'nowhere'", 0),
    ] {
        let sql = format!("SELECT {list} FROM t {filter}");
        let read = rows_read_of(&mut client, "t", &sql);
        assert!(if filter.is_empty() { read <= rows * 256 } else { read <= rows * 201 }, "{sql} read {read}");
        assert_eq!(client.rows(&sql), client.rows(&sql.replace(" t ", " plain ")), "{sql}");
    }
}

#[test]
fn an_index_on_an_expression_or_a_partial_one_serves_the_queries_that_it_covers() {
    let (_fixture, mut client) = loaded();
    client.run_all(
        "CREATE INDEX by_upper ON t (upper(city), (id % 1000)); CREATE INDEX rare ON t (note) WHERE id % 500 = 0",
    );
    for (filter, rows) in [
        ("upper(city) = 'C7'", 200),
        ("upper(city) IN ('C7', 'C8') AND id % 1000 < 100", 40),
        ("id % 500 = 0", 40),
        ("id % 500 = 0 AND note = 'y'", 0),
        ("note = 'x' AND id % 250 = 0", 20000),
    ] {
        let sql = format!("SELECT sum(id) FROM t WHERE {filter}");
        assert_eq!(rows_read_of(&mut client, "t", &sql), rows, "{filter}");
        assert_eq!(client.rows(&sql), client.rows(&sql.replace(" t ", " plain ")), "{filter}");
    }
}
