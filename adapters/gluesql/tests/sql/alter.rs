use tempfile::TempDir;

use crate::Connection;

#[test]
fn indexes_and_constraints_follow_a_renamed_column() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE INDEX i ON t (CAST(-(n) AS INT) + id)");
    sql.run("INSERT INTO t VALUES (1, 5); ALTER TABLE t RENAME COLUMN n TO m; ALTER TABLE t RENAME COLUMN id TO n");
    sql.run("INSERT INTO t VALUES (2, 9)");
    assert_eq!(sql.run("SELECT n FROM t WHERE CAST(-(m) AS INT) + n < 0"), "2, 1");
    sql.fails("INSERT INTO t VALUES (1, 0)", "duplicate entry");
}

#[test]
fn foreign_keys_follow_a_renamed_table_and_no_table_is_overwritten() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1)");
    sql.run("CREATE TABLE child (parent INT, FOREIGN KEY (parent) REFERENCES parent (id))");
    sql.fails("ALTER TABLE parent RENAME TO child", "already exists");
    sql.run("ALTER TABLE parent RENAME TO elder; INSERT INTO child VALUES (1)");
    sql.fails("DELETE FROM elder", "referencing column exists");
}

#[test]
fn constraints_come_and_go_with_their_columns() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (2, 20), (1, 10)");
    sql.fails("ALTER TABLE t ADD COLUMN same INT UNIQUE DEFAULT 7", "UniqueViolation");
    sql.run("ALTER TABLE t DROP COLUMN id; UPDATE t SET n = 11 WHERE n = 10");
    sql.run("ALTER TABLE t ADD COLUMN id UUID PRIMARY KEY DEFAULT GENERATE_UUID(); DELETE FROM t WHERE n = 20");
    assert_eq!(sql.run("SELECT n FROM t"), "11");
}

#[test]
fn a_table_larger_than_the_budget_is_altered_and_indexed() {
    let dir = TempDir::new().unwrap();
    let mut sql = Connection::open(&dir);
    sql.run("BEGIN; CREATE TABLE t (gone INT, n INT, padding TEXT)");
    sql.run("INSERT INTO t SELECT 0, N, REPEAT('x', 4000) FROM SERIES(2000)");
    sql.run("ALTER TABLE t ADD COLUMN small INT8 DEFAULT 7; ALTER TABLE t DROP COLUMN gone; CREATE INDEX i ON t (n)");
    assert_eq!(sql.run("COMMIT; SELECT n, small FROM t WHERE n > 1998"), "1999 7, 2000 7");
    let usage = sql.0.storage.database().budget().usage();
    assert!(usage.spills() > 3 && usage.peak_memory_bytes() <= 4 << 20, "{usage:?}");
}
