use gluesql_core::data::{Key, Value};
use gluesql_core::store::{Store, StoreMut};
use overspill::{CancelToken, Scan};
use tempfile::TempDir;

use crate::Connection;

#[test]
fn a_statement_that_fails_halfway_leaves_no_trace() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE INDEX share ON t (100 / n)");
    sql.run("BEGIN; INSERT INTO t VALUES (1, 10)");

    sql.fails("INSERT INTO t VALUES (2, 20), (3, 25), (2, 50)", "duplicate entry");
    sql.fails("INSERT INTO t VALUES (2, 20), (3, 0)", "divisor");
    // These make several calls to the storage.
    sql.fails("DROP TABLE t, missing", "missing");
    sql.fails("CREATE TABLE copy AS SELECT * FROM t WHERE 1 / (n - 10) = 1", "divisor");

    assert_eq!(sql.run("COMMIT; SELECT * FROM t WHERE 100 / n >= 0"), "1 10");
    assert_eq!(sql.run("SELECT TABLE_NAME FROM GLUE_TABLES"), "t");
}

#[test]
fn a_second_begin_is_refused_and_loses_nothing() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("BEGIN; CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    sql.fails("BEGIN", "already open");
    sql.run("COMMIT");
    assert_eq!(sql.another().run("SELECT * FROM t"), "1");
}

#[test]
fn a_cancelled_statement_leaves_its_transaction_open() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)");
    let token = CancelToken::new();
    sql.0.storage.set_cancel_token(token.clone());
    token.cancel();
    sql.fails("UPDATE t SET n = 2", "[Overspill] Cancelled");
    sql.0.storage.set_cancel_token(CancelToken::new());
    assert_eq!(sql.run("COMMIT; SELECT * FROM t"), "1");
}

#[test]
fn concurrent_inserts_conflict_only_over_a_unique_value() {
    let dir = TempDir::new().unwrap();
    let mut one = Connection::open(&dir);
    let mut other = one.another();
    one.run("CREATE TABLE t (id INT PRIMARY KEY, name TEXT UNIQUE, n INT); CREATE INDEX by_n ON t (n)");
    for (first, second, conflicts) in [
        ("1, 'a'", "2, 'b'", false),
        ("3, NULL", "4, NULL", false),
        ("5, 'c'", "5, 'd'", true),
        ("6, 'e'", "7, 'e'", true),
    ] {
        one.run(&format!("BEGIN; INSERT INTO t VALUES ({first}, 0)"));
        other.run(&format!("BEGIN; INSERT INTO t VALUES ({second}, 0)"));
        one.run("COMMIT");
        if conflicts {
            other.fails("COMMIT", "[Overspill] Conflict");
        } else {
            other.run("COMMIT");
        }
    }
    assert_eq!(other.run("SELECT id FROM t WHERE n = 0"), "1, 2, 3, 4, 5, 6");
}

#[test]
fn a_row_is_never_committed_under_a_replaced_schema() {
    let dir = TempDir::new().unwrap();
    let mut writer = Connection::open(&dir);
    writer.run("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1)");
    writer.another().run("ALTER TABLE t ADD COLUMN m INT DEFAULT 2");
    writer.fails("COMMIT", "[Overspill] Conflict");
    assert_eq!(writer.run("INSERT INTO t (n) VALUES (1); SELECT * FROM t"), "1 2");
}

#[test]
fn functions_roll_back_and_everything_outlives_the_process() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (n INT); CREATE INDEX by_n ON t (n); INSERT INTO t VALUES (2), (1)");
    sql.run("CREATE FUNCTION twice(x INT) RETURN x * 2");
    assert_eq!(sql.run("BEGIN; CREATE OR REPLACE FUNCTION twice(x INT) RETURN 0; SELECT twice(4)"), "0");
    assert_eq!(sql.run("ROLLBACK; SELECT twice(4)"), "8");
    sql.run("BEGIN; DELETE FROM t");
    drop(sql);

    let mut sql = Connection::open(&dir);
    assert_eq!(sql.run("INSERT INTO t VALUES (3); SELECT twice(n) FROM t WHERE n > 0"), "2, 4, 6");
    std::thread::spawn(move || assert_eq!(sql.run("SELECT * FROM t"), "2, 1, 3")).join().unwrap();
}

#[test]
fn a_direct_write_commits_alone_and_a_wrong_key_is_refused() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE heap (id INT)");
    let storage = &mut sql.0.storage;
    storage.insert_data("t", vec![(Key::I64(1), vec![Value::I64(1)])]).unwrap();
    for table in ["t", "heap"] {
        let refused = storage.insert_data(table, vec![(Key::I64(2), vec![Value::I64(3)])]).unwrap_err();
        assert!(refused.to_string().contains("under the key I64(2)"), "{refused}");
    }
    assert_eq!(storage.fetch_data("t", &Key::I64(1)).unwrap(), Some(vec![Value::I64(1)]));
    assert_eq!(sql.another().run("SELECT * FROM t"), "1");
}

#[test]
fn a_table_that_is_not_ours_is_an_error() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    let mut transaction = sql.0.storage.database().begin().unwrap();
    transaction.create_table("foreign_table").unwrap();
    transaction.commit().unwrap();
    sql.fails("SELECT * FROM foreign_table", "the schema of \"foreign_table\" was not written by");
}

#[test]
fn the_stored_bytes_of_a_row_stay_as_they_are() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (id INT PRIMARY KEY, name TEXT, flag BOOLEAN); INSERT INTO t VALUES (300, 'a', NULL)");
    let transaction = sql.0.storage.database().begin().unwrap();
    let page = transaction.table("t").unwrap().scan(&transaction, Scan::all()).next().unwrap().unwrap();
    let row = page.iter().next().unwrap().1.unwrap();
    assert_eq!(row.data(), [1, 3, 4, 0xd8, 4, 14, 1, b'a', 25]);
    assert_eq!(row.keys().next().unwrap().bytes(), [2, 0x82, 1, 44]);
}
