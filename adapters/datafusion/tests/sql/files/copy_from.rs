//! COPY ... FROM fills a table with all of a file's rows, or with none.

use super::Files;
use crate::support::{RUNTIME, assert_has};

const TABLE: &str = "CREATE TABLE t (id SERIAL PRIMARY KEY, name TEXT, price DECIMAL(9, 2) DEFAULT 9)";

#[test]
fn each_form_gives_its_rows() {
    for (name, bytes, rest, rows) in [
        ("in", &b"1\ta\\tb\\\\\\101\\x42\t\\N\r\n2\t\t1.005\n\\.\n"[..], "", "1 a\tb\\AB NULL, 2  1.01"),
        ("in.txt", b"1|a\\|\\\nb|-", "(FORMAT text, DELIMITER '|', NULL '-')", "1 a|\nb NULL"),
        ("in.csv", b"1,\"\",\n2,,3\n", "(FORMAT csv)", "1  NULL, 2 NULL 3.00"),
        ("in.csv", b"x;y;z\n1;\"NA\";NA\n2;;1\n", "WITH CSV HEADER DELIMITER AS ';' NULL 'NA'", "1 NA NULL, 2  1.00"),
        ("in.csv", b"id,name,price\n1,a,2\n", "(FORMAT csv, HEADER MATCH)", "1 a 2.00"),
        ("in.csv", b"Prices\n\nPrice;Name\n1,50;a\n", "OPTIONS (decimal 'comma')", "1 a 1.50"),
        ("in.csv", b"name\n007\n", "", "1 007 9.00"),
        ("in.csv", b"x,y,z\n5,a,1\n", "(HEADER)", "5 a 1.00"),
        ("in.json", br#"[{"ID": 4, "price": 1.25}]"#, "", "4 NULL 1.25"),
    ] {
        let mut files = Files::new(&[(name, bytes)]);
        files.run(TABLE);
        files.run(&format!("COPY t FROM '~/{name}' {rest}"));
        assert_eq!(files.text("SELECT * FROM t ORDER BY id"), rows, "{rest}");
    }
}

#[test]
fn a_file_that_does_not_fit_is_refused_and_leaves_no_row() {
    for (name, bytes, rest, cause) in [
        ("in", &b"1\ta\t1\n2\tb\n"[..], "", "in: line 2: the row has 2 cells, and should have 3"),
        ("in", b"1,a,1\n", "", "for CSV, add (FORMAT csv)"),
        ("in", b"1\ta\t1\n2\tb\tmuch\n", "", "line 2: column `price`"),
        ("in", b"1\t\xff\t1\n", "", "line 1: the text is not UTF-8"),
        ("in", b"1\ta\t1\n\\.\n2\tb\t1\n", "", "rows follow"),
        ("in", b"1\ta\t1\n1\tb\t1\n", "", "duplicate key"),
        ("in.csv", b"ada\nbob\n", "", "the header's `ada` is none of the columns"),
        ("in.csv", b"name,id,price\n", "(FORMAT csv, HEADER MATCH)", "in their order"),
        ("in.csv", b"1,a,1\n", "(FORMAT csv, FREEZE)", "no option freeze"),
        ("in.csv", b"1,a,1\n", "CSV WHERE id > 1", "WHERE"),
        ("in.csv", b"1,a,1\n", "(FORMAT binary)", "no format binary"),
        ("in.json", b"{\"id\":1}\n{\"id\":2,\"colour\":3}", "", "line 2: no column is named `colour`"),
    ] {
        let mut files = Files::new(&[(name, bytes)]);
        files.run(TABLE);
        files.refuses(&format!("COPY t FROM '~/{name}' {rest}"), cause);
        assert_eq!(files.text("SELECT count(*) FROM t"), "0");
    }
}

#[test]
fn parquet_goes_by_name_unless_the_columns_are_listed() {
    let mut files = Files::new(&[]);
    files.run(TABLE);
    files.run("COPY (SELECT 1.5 AS price, 'a' AS name) TO '~/named/' STORED AS PARQUET");
    files.run("COPY (SELECT 'b' AS label) TO '~/other.parquet'");
    files.run("COPY t FROM '~/named/' (FORMAT parquet)");
    files.refuses("COPY t FROM '~/other.parquet'", "the file has a column \"label\"");
    files.run("COPY t (name) FROM '~/other.parquet'");
    files.refuses("COPY t FROM '~/missing.csv'", "there is no file");
    assert_eq!(files.text("SELECT * FROM t ORDER BY id"), "1 a 1.50, 2 b 9.00");
}

#[test]
fn a_host_gives_the_rows_of_stdin() {
    let mut files = Files::new(&[]);
    files.run(TABLE);
    files.refuses("COPY t FROM STDIN", "Connection::copy_from");
    let connection = &mut files.client.connection;
    RUNTIME.block_on(connection.copy_from("COPY t (name) FROM STDIN CSV", &b"a\n\n\"\"\n"[..])).unwrap();
    assert_has(RUNTIME.block_on(connection.copy_from("DELETE FROM t", &b""[..])).unwrap_err(), "only COPY");
    assert_eq!(files.text("SELECT id, length(name) FROM t ORDER BY id"), "1 1, 2 NULL, 3 0");
}
