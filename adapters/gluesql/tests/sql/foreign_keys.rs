//! Two connections never leave an orphan.

use tempfile::TempDir;

use crate::Connection;

const PARENTS: &str = "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2)";
const CHILDREN: &str = "CREATE TABLE child (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id))";

/// Runs both in transactions that overlap, and commits them in each order. Says whether the later one committed.
fn race(setup: &str, one: &str, other: &str) -> [bool; 2] {
    [[one, other], [other, one]].map(|[first, second]| {
        let dir = TempDir::new().unwrap();
        let mut winner = Connection::open(&dir);
        // It has seen the database without any foreign key.
        let mut loser = winner.another();
        loser.run("BEGIN; COMMIT");
        winner.run(setup);
        winner.run(&format!("BEGIN; {first}"));
        loser.run(&format!("BEGIN; {second}"));
        winner.run("COMMIT");
        loser.0.execute("COMMIT").inspect_err(|error| assert!(error.to_string().contains("Conflict"))).is_ok()
    })
}

#[test]
fn a_new_child_and_the_deletion_of_its_parent_cannot_both_commit() {
    let setup = format!("{PARENTS}; {CHILDREN}; INSERT INTO child VALUES (9, 2)");
    for adoption in ["INSERT INTO child VALUES (1, 1)", "UPDATE child SET up = 1"] {
        assert_eq!(race(&setup, adoption, "DELETE FROM parent WHERE id = 1"), [false; 2]);
    }
    assert_eq!(race(&setup, "INSERT INTO child VALUES (1, 1)", "INSERT INTO child VALUES (2, 1)"), [true; 2]);
    assert_eq!(race(&setup, "INSERT INTO child VALUES (1, 1)", "INSERT INTO parent VALUES (3)"), [true; 2]);
}

#[test]
fn a_foreign_key_holds_against_a_transaction_that_began_before_it() {
    let declaration = format!("{CHILDREN}; INSERT INTO child VALUES (1, 1)");
    assert_eq!(race(PARENTS, &declaration, "DELETE FROM parent WHERE id = 1"), [false; 2]);
    assert_eq!(race(PARENTS, &declaration, "DROP TABLE parent"), [false; 2]);
}

#[test]
fn a_foreign_key_holds_in_a_file_that_has_no_mark() {
    let dir = TempDir::new().unwrap();
    let mut earlier = Connection::open(&dir);
    earlier.run(&format!("{PARENTS}; {CHILDREN}"));
    let mut transaction = earlier.0.storage.database().begin().unwrap();
    transaction.drop_keyspace(transaction.keyspace("gluesql foreign keys").unwrap()).unwrap();
    transaction.commit().unwrap();

    let mut adding = earlier.another();
    adding.run("BEGIN; INSERT INTO child VALUES (1, 1)");
    earlier.another().run("DELETE FROM parent WHERE id = 1");
    adding.fails("COMMIT", "of the table \"parent\"");
}

#[test]
fn without_foreign_keys_updates_of_different_rows_both_commit() {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0)";
    assert_eq!(race(setup, "UPDATE t SET n = 1 WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 2"), [true; 2]);
}
