//! The three formats.

use std::process::Stdio;

use super::run::Folder;
use crate::support::assert_has;

const ROWS: &str = "SELECT * FROM (VALUES (-7, '=1+1', NULL), (10, '東京, \"x\"', '')) AS t (n, text, note)";

#[test]
fn each_format_keeps_values_apart() {
    let print = |flags: &[&str]| Folder::new().run(&[&["-c", ROWS], flags].concat());
    let csv = print(&[]);
    csv.prints("n,text,note\n-7,'=1+1,\n10,\"東京, \"\"x\"\"\",\"\"\n");
    assert_has(csv.err, "put an apostrophe before 1 cell");
    assert_has(print(&["--raw"]).out, "\n-7,=1+1,\n");
    print(&["--format", "jsonl"])
        .prints("{\"n\":-7,\"text\":\"=1+1\",\"note\":null}\n{\"n\":10,\"text\":\"東京, \\\"x\\\"\",\"note\":\"\"}\n");
    print(&["--format", "table"])
        .prints(" n  text       note\n--  ---------  ----\n-7  =1+1       NULL\n10  東京, \"x\"\n");
}

#[test]
fn a_row_of_one_null_is_no_blank_line() {
    Folder::new().sql("SELECT * FROM (VALUES (1), (NULL), (3)) AS t (n)").prints("n\n1\n\"\"\n3\n");
}

#[test]
fn a_table_shows_control_characters_and_json_keeps_columns_of_one_name() {
    let folder = Folder::new();
    folder.run(&["-c", "SELECT chr(27) || '[2J' AS x", "--format", "table"]).prints("x\n---------\n\\u{1b}[2J\n");
    let join = "SELECT * FROM (SELECT 1 AS id) a, (SELECT 2 AS id) b";
    folder.run(&["-c", join, "--format", "jsonl"]).prints("{\"id\":1,\"id_2\":2}\n");
}

#[test]
fn json_tells_nan_and_the_infinities_from_null() {
    let sql = "SELECT CAST(column1 AS DOUBLE) AS x FROM (VALUES ('NaN'), ('-inf'), (NULL), ('2.5'))";
    let lines = "{\"x\":\"NaN\"}\n{\"x\":\"-inf\"}\n{\"x\":null}\n{\"x\":2.5}\n";
    Folder::new().run(&["-c", sql, "--format", "jsonl"]).prints(lines);
}

#[test]
fn a_closed_pipe_ends_a_query_and_the_changes_after_it_still_happen() {
    let folder = Folder::new();
    let sql = "SELECT * FROM generate_series(1, 1000000000000); CREATE TABLE t AS SELECT 1 AS n";
    let mut child = folder.command(&["-c", sql]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    folder.sql("SELECT * FROM t").prints("n\n1\n");
}

#[test]
fn a_name_has_the_brackets_that_its_expression_needs() {
    let sql = r#"SELECT (a + b) * b, (a) + (b * a), "a + b" * b FROM (SELECT 1 AS a, 2 AS b, 4 AS "a + b")"#;
    Folder::new().run(&["-c", sql]).prints("(a + b) * b,a + b * a,a + b * b\n6,3,8\n");
}
