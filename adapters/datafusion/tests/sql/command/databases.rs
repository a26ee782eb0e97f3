//! Databases that are encrypted, or that an earlier release wrote.

use super::run::Folder;

#[test]
fn an_encrypted_database_needs_its_key() {
    let folder = Folder::new();
    folder.write("key", "a1".repeat(32));
    folder.write("other", "b2".repeat(32));
    let with = |key: &str, sql: &str| folder.run(&["--key-file", key, "-c", sql]);
    with("key", "CREATE TABLE t AS SELECT 'a secret' AS v").prints("");
    assert!(!std::fs::read(folder.path("test.db")).unwrap().windows(8).any(|bytes| bytes == b"a secret"));
    folder.sql("SELECT * FROM t").fails("--key-file");
    with("other", "SELECT * FROM t").fails("the database's own key");
    with("key", "SELECT * FROM t").prints("v\na secret\n");
}

#[test]
fn a_file_of_version_1_is_read_as_it_is_and_can_be_changed() {
    let (folder, released) = (Folder::new(), include_bytes!("../../../../../tests/released/54d2084/sql"));
    folder.write("test.db", released);
    let check = || {
        folder.sql("SELECT * FROM orders WHERE id < 2 ORDER BY id").prints(
            "id,code,city,price,weight,paid,day,at,seen,note\n\
             -1,,Zürich,12.34,0.5,true,2024-02-29,2024-02-29T01:02:03.456,2024-02-28T23:02:03,\\x00ff\n\
             1,c1,city 1,1.50,,,,,,\n",
        );
        folder.sql("SELECT count(*) AS n FROM orders WHERE city = 'city 1'").prints("n\n18\n");
    };
    check();
    assert!(std::fs::read(folder.path("test.db")).unwrap() == released);
    folder.sql("INSERT INTO orders (id, code) VALUES (200, 'c1')").fails("duplicate key");
    folder.sql("INSERT INTO orders (id, code) VALUES (200, 'c200') RETURNING price").prints("price\n1.50\n");
    check();
}
