//! CSV files lose nothing on the way in, and run nothing on the way out.

use super::run::{Folder, Outcome, utf16};
use crate::support::assert_has;

fn read(csv: impl AsRef<[u8]>, sql: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("in.csv", csv);
    folder.run(&["-c", sql, "--raw"])
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let csv = "id,name\n1,\"Zü,\nrich\"\n2,\n";
    let crlf = "\u{feff}id,name\r\n1,\"Zü,\nrich\"\r\n\r\n2,";
    for saved in [csv, crlf, &crlf.replace("\r\n", "\r"), &csv.replace("id,name", "\"id\", name")] {
        read(saved, "SELECT id + 0 AS id, name FROM 'in.csv'").prints(csv);
    }
}

#[test]
fn a_column_takes_the_first_type_that_holds_every_cell_of_the_file() {
    let columns = [
        ("10001", "-5", "Int64"),
        ("10001", "00501", "Utf8View"),
        ("47", "+4722", "Utf8View"),
        ("1", "NA", "Utf8View"),
        ("1", "1.50", "Float64"),
        ("1e-7", "0.30000000000000004", "Float64"),
        ("0.5", "9007199254740993", "Utf8View"),
        ("1", "1E5000", "Utf8View"),
        ("1", "1e-400", "Utf8View"),
        ("", "TRUE", "Boolean"),
        ("", "", "Utf8View"),
        ("2024-02-29", "1999-12-31", "Date32"),
        ("2024-02-29", "2023-02-29", "Utf8View"),
        ("2024-02-29 10:00:00", "2024-02-29T10:00:00.5", "Timestamp(ns)"),
        ("2024-02-29 10:00:00", "2024-02-29T10:00:00Z", "Utf8View"),
    ];
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(cell)).join(",") + "\n";
    let (early, late) = (line(&|at| columns[at].0.to_owned()), line(&|at| columns[at].1.to_owned()));
    let csv = line(&|at| format!("c{at}")) + &early.repeat(1100) + &late;
    let types = columns.iter().enumerate().map(|(at, (.., data_type))| format!("c{at},{data_type},YES\n"));
    read(csv, "CREATE TABLE t AS SELECT * FROM 'in.csv'; DESCRIBE t; SELECT min(c1) AS zip FROM t")
        .prints(&format!("column_name,data_type,is_nullable\n{}zip\n00501\n", String::from_iter(types)));
}

#[test]
fn a_file_that_would_be_misread_is_refused_with_its_line_and_cause() {
    for (csv, cause) in [
        (&b"a;b\n1;2\n"[..], "in.csv, line 1: the cells seem to be separated by ';'"),
        (b"Report\na,b\n1,2\n", "line 2: the row has 2 cell(s), and the first has 1"),
        (b"a,b\r\n1,2\r\n\r\n3\r\n", "line 4: the row has 1 cell(s)"),
        (b"a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        (b"a,b\n1,Z\xfcrich\n", "line 2: the text is not UTF-8"),
        (&utf16("a,b\n1,2\n"), "line 1: the text is not UTF-8"),
        (b"a,a\n1,2\n", "two columns are named \"a\""),
        (b"1,Ada\n2,Bob\n", "the header looks like a row of values"),
        (b"", "the CSV file is empty"),
    ] {
        read(csv, "SELECT * FROM 'in.csv'").fails(cause);
    }
}

#[test]
fn what_may_not_be_meant_gets_a_note() {
    for (csv, note) in [
        (
            "n,m\n1,2\n3,4\nNA,\"5,0\"\n",
            "line 4: n is \"NA\", and for such cells these numbers are read as text: n, m;",
        ),
        ("a,n\nx, 1\n", "line 2: n is \" 1\""),
        ("Report,\na,b\n", "line 1: column 2 has no name"),
        ("a,b\nx,y\n,\n", "line 3: an empty row"),
    ] {
        assert_has(read(csv, "SELECT * FROM 'in.csv'").err, &format!("note: in.csv, {note}"));
    }
    assert_eq!(read("a,n\nx,1\n7,\n", "SELECT * FROM 'in.csv'").err, "");
}

#[test]
fn a_json_file_keeps_a_field_that_comes_late() {
    let folder = Folder::new();
    folder.write("in.json", "{\"a\":1}\n".repeat(1100) + "{\"b\":2}\n");
    folder.sql("SELECT max(b) AS b FROM 'in.json'").prints("b\n2\n");
    folder.write("in.txt", "{}");
    folder.sql("SELECT * FROM 'in.txt'").fails("STORED AS");
}

#[test]
fn json_lines_go_by_their_usual_names() {
    for name in ["t.jsonl", "t.ndjson"] {
        Folder::new().sql(&format!("COPY (SELECT 1 AS a) TO '{name}'; SELECT * FROM '{name}'")).prints("a\n1\n");
    }
}

#[test]
fn the_options_that_a_refusal_names_work() {
    let options = "OPTIONS (delimiter ';', has_header 'false', null_regex '^NA$')";
    let sql =
        format!("CREATE EXTERNAL TABLE f STORED AS CSV LOCATION 'in.csv' {options}; SELECT sum(column_2) AS n FROM f");
    read("a;1\nb;NA\nc;2\n", &sql).prints("n\n3\n");
}

#[test]
fn copy_guards_formulas_unless_it_is_raw() {
    let folder = Folder::new();
    let copy = "COPY (SELECT * FROM (VALUES (-1, 'a'), (-2, '=cmd()')) AS t (n, \"@x\") ORDER BY 2) TO 'out.csv'";
    assert_has(folder.sql(copy).err, "put an apostrophe before 2 cell");
    assert_eq!(std::fs::read_to_string(folder.path("out.csv")).unwrap(), "n,'@x\n-2,'=cmd()\n-1,a\n");
    folder.run(&["-c", copy, "--raw"]).prints("");
    assert_eq!(std::fs::read_to_string(folder.path("out.csv")).unwrap(), "n,@x\n-2,=cmd()\n-1,a\n");
}
