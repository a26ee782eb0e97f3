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
    let untidy = "Cities;\n\nid;name\n 1 ;\"Zü,\nrich\"\n;\n2;\n";
    let texts = [csv, crlf, &crlf.replace("\r\n", "\r"), &csv.replace("id,name", "\"id\", name"), untidy];
    for saved in texts.map(Vec::from).into_iter().chain([utf16(csv)]) {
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
        ("2024-02-29 10:00:00", "2024-02-29T10:00:00.5", "Timestamp(µs)"),
        ("2024-02-29 10:00:00", "9999-12-31 00:00:00", "Timestamp(µs)"),
        ("2024-02-29 10:00:00", "2024-02-29 10:00:00.000000001", "Timestamp(ns)"),
        ("1.5", "NaN", "Float64"),
        ("2024-02-29 10:00:00", "2024-02-29T10:00:00Z", "Utf8View"),
    ];
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(cell)).join(",") + "\n";
    let (early, late) = (line(&|at| columns[at].0.to_owned()), line(&|at| columns[at].1.to_owned()));
    let csv = line(&|at| format!("c{at}")) + &early.repeat(8000) + &late;
    let types = columns.iter().enumerate().map(|(at, (.., data_type))| format!("c{at},{data_type},YES\n"));
    read(csv, "CREATE TABLE t AS SELECT * FROM 'in.csv'; DESCRIBE t; SELECT min(c1) AS zip FROM t")
        .prints(&format!("column_name,data_type,is_nullable\n{}zip\n00501\n", String::from_iter(types)));
}

#[test]
fn a_file_that_would_be_misread_is_refused_with_its_line_and_cause() {
    for (csv, cause) in [
        (&b"a,b\r\n1,2\r\n\r\n3\r\n"[..], "in.csv: line 4: the row is too short"),
        (b"a,b\n\"x\ny\",1\nz,2,3\nw,4\n", "in.csv: line 4: the row is too long"),
        (b"a,b\n1,\"x\n2,y\n", "line 2: a quote is not closed"),
        (b"a,b\n1,Z\xfcrich\n", "name its encoding, such as OPTIONS (encoding 'windows-1252')"),
        (b"1,Ada\n2,Bob\n", "pass OPTIONS (has_header 'false'), or OPTIONS (header_line '1') if these"),
        (b"a;b\nx;1,234\n", "line 2: `1,234` in column `b` can be read in two ways"),
        (b"", "in.csv: the file is empty"),
    ] {
        read(csv, "SELECT * FROM 'in.csv'").fails(cause);
    }
}

#[test]
fn what_may_not_be_meant_gets_a_note() {
    for (csv, note) in [
        (
            "n\n1\n3\nNA\n",
            "column `n` is text, because line 4 has `NA`; if that means no value, pass OPTIONS (null 'NA')",
        ),
        ("n\n1\n--null x\n", "column `n` is text, because line 3 has `--null x`"),
        ("Report\n\na,b\n1,2\n", "the header is on line 3, below `Report`"),
        ("a,a\nx,1\n", "column 2 is headed `a` and is loaded as `a_2`"),
    ] {
        assert_has(read(csv, "SELECT * FROM 'in.csv'").err, &format!("note: in.csv: {note}"));
    }
    assert_eq!(read("a,n\nx,1\ny,2\n7,\n", "SELECT * FROM 'in.csv'").err, "");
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
