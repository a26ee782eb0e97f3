//! Statements from flags and from standard input, and how they fail.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::run::{Folder, utf16};
use crate::support::assert_has;

#[test]
fn the_first_example_of_the_readme_prints_what_it_says() {
    let readme = include_str!("../../../README.md");
    let block = |language: &str| readme.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let sql =
        block("sh").split('"').nth(1).unwrap().replace("data/", concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/"));
    let folder = Folder::new();
    for _ in 0..2 {
        folder.run(&["-c", &sql, "--format", "table"]).prints(block("text"));
    }
}

#[test]
fn tables_constraints_and_indexes_last_from_one_run_to_the_next() {
    let folder = Folder::new();
    folder
        .run(&["-c", "CREATE TABLE t (k TEXT PRIMARY KEY, n INT DEFAULT 7)", "-c", "CREATE INDEX by_n ON t (n)"])
        .prints("");
    folder.run(&["-c", "BEGIN", "-c", "INSERT INTO t (k) VALUES ('a;b'); COMMIT", "--memory", "4MiB"]).prints("");
    folder.sql("INSERT INTO t VALUES ('a;b', 1)").fails("error: duplicate key: two rows of \"t\" would have k = 'a;b'");
    assert_has(folder.sql("EXPLAIN SELECT * FROM t WHERE n = 7").out, "index=by_n");
    folder.sql("SELECT * FROM t WHERE n = 7").prints("k,n\n\"a;b\",7\n");
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let script =
        "-- Zürich; a comment\nCREATE TABLE t (v TEXT);\n\nINSERT INTO t\nVALUES ('é;');SELECT * /* ; */ FROM t";
    let crlf = script.replace('\n', "\r\n");
    for saved in [script.into(), format!("\u{feff}{crlf};\r\n\r\n").into_bytes(), utf16(&crlf)] {
        Folder::new().piped(saved, &[]).prints("v\n\"é;\"\n");
    }
    Folder::new().piped(script.replace('\n', "\r"), &[]).fails("a comment ends in CR alone");
    Folder::new().piped(b"SELECT 1;\nSELECT 'Z\xfcrich';", &[]).fails("line 2 is not UTF-8");
    Folder::new().piped("SELECT 1;\nSELECT 'open;\n", &[]).fails("Line: 2");
}

#[test]
fn the_first_failure_ends_a_script_unless_it_is_told_to_keep_going() {
    let folder = Folder::new();
    folder.sql("CREATE TABLE t (n INT PRIMARY KEY)").prints("");
    let script =
        "BEGIN;\nINSERT INTO t VALUES (1);\nINSERT INTO t VALUES (2), (1);\nINSERT INTO t VALUES (3);\nCOMMIT;";
    folder.piped(script, &[]).fails("line 3: duplicate key");
    folder.sql("BEGIN; INSERT INTO t VALUES (4)").fails("ended without COMMIT");
    folder.run(&["-c", "INSERT INTO t VALUES (5)", "-c", "SELEC 1"]).fails("statement 2");
    folder.sql("SELECT * FROM t").prints("n\n");
    folder.piped(script, &["--keep-going"]).fails("1 statement(s) failed");
    folder.sql("SELECT * FROM t").prints("n\n1\n3\n");
}

#[test]
fn a_mistake_in_the_arguments_is_named_and_leaves_no_file() {
    let folder = Folder::new();
    folder.sql("SELECT * FROM t").fails("there is no table, collection or file \"t\"");
    folder.run(&["--read-only", "-c", "SELECT 1"]).fails("test.db");
    for (flag, value) in [("--memory", "lots"), ("--memory", "1KiB"), ("--temp-dir", "nowhere"), ("--format", "xml")] {
        assert_eq!(folder.run(&[flag, value]).status, Some(2), "{flag} {value}");
    }
    assert!(!folder.path("test.db").exists());
    folder.write("test.db", "a,b\n1,2\n");
    folder.sql("CREATE TABLE t (n INT)").fails("test.db");
    assert_eq!(std::fs::read(folder.path("test.db")).unwrap(), b"a,b\n1,2\n");
}

/// Returns once the process has a row in an open transaction, and goes on to `then`.
fn writer(folder: &Folder, then: &str) -> Child {
    folder.sql("CREATE TABLE t AS SELECT 1 AS n").prints("");
    let mut child = folder.command(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "BEGIN; INSERT INTO t VALUES (2); SELECT 1; {then}").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn queries_run_beside_a_process_that_writes() {
    let folder = Folder::new();
    let mut child = writer(&folder, "");
    folder.sql("SELECT * FROM t").prints("n\n1\n");
    folder.piped("DELETE FROM t", &["--read-only"]).fails("is open for reading only");
    writeln!(child.stdin.take().unwrap(), "COMMIT;").unwrap();
    assert!(child.wait().unwrap().success());
    folder.sql("SELECT * FROM t").prints("n\n1\n2\n");
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_an_endless_statement_and_rolls_back() {
    let folder = Folder::new();
    let mut child = writer(&folder, "INSERT INTO t SELECT * FROM generate_series(1, 1000000000000); COMMIT;");
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    folder.sql("SELECT * FROM t").prints("n\n1\n");
}
