//! An index must give the answers that a scan gives.

use tempfile::TempDir;

use crate::Connection;

/// Each type, some of its values in rising order, and more to compare them with.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("BOOLEAN", &["FALSE", "TRUE"], &[]),
    ("INT8", &["-127", "-1", "0", "1", "127"], &["1000", "-1000", "0.5", "1.0"]),
    ("INT", &["-65537", "-65536", "-257", "-256", "-255", "-2", "-1", "0", "255", "256", "9007199254740993"], &["7"]),
    (
        "INT128",
        &["-100000000000000000000000000001", "-100000000000000000000000000000", "0", "9223372036854775809"],
        &[],
    ),
    (
        "UINT64",
        &["0", "1", "10000000000000000000", "10000000000000000001"],
        &["-1", "10000000000000000000 + 1", "1e30"],
    ),
    ("UINT128", &["0", "340282366920938463463374607431768211454", "340282366920938463463374607431768211455"], &[]),
    ("DECIMAL", &["-2", "0.1", "0.10000000000000000001", "1.50", "12345678901234567890.5"], &["1.5", "1e40", "1e-40"]),
    ("FLOAT", &["-1000.5", "-1", "-0.001", "0", "0.1", "2", "1000.5"], &["-0.0", "1"]),
    ("FLOAT32", &["-1.5", "0", "0.1", "3"], &["2"]),
    ("TEXT", &["''", "'a'", "'a\0'", "'ab'", "'b'", "'é'"], &["'aa'"]),
    ("BYTEA", &["X'00'", "X'0000'", "X'01'", "X'ff'"], &[]),
    ("DATE", &["'1969-12-31'", "'1970-01-01'", "'2024-02-29'"], &["DATE '2000-01-01'"]),
    ("TIME", &["'00:00:00'", "'00:00:00.5'", "'00:04:16'", "'23:59:59'"], &[]),
    ("TIMESTAMP", &["'1969-12-31 23:00:00'", "'1970-01-01 00:00:00'", "'1970-01-01 00:00:01'"], &["DATE '1970-01-01'"]),
    ("INTERVAL", &["INTERVAL '-1' DAY", "INTERVAL '1' SECOND", "INTERVAL '1' DAY"], &[]),
    ("UUID", &["'00000000-0000-0000-0000-000000000001'", "'f0000000-0000-0000-0000-000000000000'"], &[]),
    ("INET", &["'9.0.0.1'", "'10.0.0.1'", "'::1'"], &[]),
];

fn fill(sql: &mut Connection, data_type: &str, values: &[&str]) {
    let rows: Vec<_> = values.iter().enumerate().map(|(rank, value)| format!("({rank}, {value})")).collect();
    for table in ["indexed", "scanned"] {
        sql.run(&format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (rank INT, x {data_type})"));
        sql.run(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
    }
    sql.run("CREATE INDEX by_x ON indexed (x)");
}

fn assert_same(sql: &mut Connection, data_type: &str, value: &str) {
    let comparisons = ["<", "<=", "=", ">=", ">"].map(|operator| format!("WHERE x {operator} {value}"));
    for clause in comparisons.iter().map(String::as_str).chain(["ORDER BY x", "ORDER BY x DESC"]) {
        let expected = sql.run(&format!("SELECT rank FROM scanned {clause}"));
        assert_eq!(sql.run(&format!("SELECT rank FROM indexed {clause}")), expected, "{data_type} {clause}");
    }
}

#[test]
fn every_type_compares_and_sorts_as_in_a_scan() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("BEGIN");
    for (data_type, values, others) in CASES {
        fill(&mut sql, data_type, values);
        values.iter().chain(*others).for_each(|value| assert_same(&mut sql, data_type, value));
    }
}

#[test]
fn decimals_compare_by_value_whatever_their_scale() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    let values = ["-10.5", "-10", "-0.25", "0", "0.1", "0.11", "1.50", "10"];
    let values = values.map(|value| format!("CAST('{value}' AS DECIMAL)"));
    fill(&mut sql, "DECIMAL", &values.each_ref().map(String::as_str));
    values.iter().for_each(|value| assert_same(&mut sql, "DECIMAL", value));
    assert_eq!(sql.run("SELECT rank FROM indexed WHERE x = 1.5"), "6");
    assert_eq!(sql.run("SELECT rank FROM indexed WHERE x <= 0.1"), "0, 1, 2, 3, 4");
}

#[test]
fn a_long_literal_finds_its_row_wherever_an_index_is_used() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    for (data_type, values) in
        [("UINT64", ["10000000000000000000", "10000000000000000001"]), ("DECIMAL", ["0.1", "0.10000000000000000001"])]
    {
        fill(&mut sql, data_type, &values);
        for table in ["indexed", "scanned"] {
            let (condition, select) = (format!("{} = x", values[1]), format!("SELECT rank FROM {table} WHERE"));
            assert_eq!(sql.run(&format!("{select} rank >= 0 AND ({condition}) LIMIT 5")), "1");
            assert_eq!(sql.run(&format!("SELECT COUNT(*) FROM {table} WHERE {condition}")), "1");
            assert_eq!(sql.run(&format!("SELECT rank FROM scanned WHERE rank IN ({select} {condition})")), "1");
            assert_eq!(sql.run(&format!("{select} x <> {}", values[1])), "0");
            assert_eq!(sql.run(&format!("DELETE FROM {table} WHERE {condition}; {select} TRUE")), "0");
            fill(&mut sql, data_type, &values);
        }
    }
}

#[test]
fn a_value_that_the_indexed_type_cannot_hold_is_compared_row_by_row() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    fill(&mut sql, "DATE", &["'2020-01-01'", "'2020-01-02'"]);
    assert_same(&mut sql, "DATE", "TIMESTAMP '2020-01-01 12:00:00'");
    fill(&mut sql, "INT", &["1", "2", "3"]);
    assert_same(&mut sql, "INT", "CAST(1.5 AS FLOAT)");
}

#[test]
fn nulls_are_left_out_of_a_range_on_request() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    fill(&mut sql, "INT", &["1", "2", "NULL"]);
    assert_eq!(sql.run("SELECT rank FROM indexed WHERE x > 1 AND x IS NOT NULL"), "1");
}

#[test]
fn a_key_past_the_limit_is_refused() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (name TEXT PRIMARY KEY); INSERT INTO t VALUES (REPEAT('x', 16383))");
    sql.fails("INSERT INTO t VALUES (REPEAT('x', 16384))", "index key size limit");
}
