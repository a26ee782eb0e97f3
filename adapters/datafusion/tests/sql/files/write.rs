//! What COPY writes comes back as it was.

use super::{Files, names};

#[test]
fn null_empty_text_and_nan_survive_each_format() {
    let mut files = Files::new(&[]);
    files.run("CREATE TABLE t (name TEXT, x DOUBLE)");
    files.run(
        "INSERT INTO t VALUES ('', 'NaN'), (NULL, NULL), (' ', '-inf'), ('', NULL), (NULL, 1.5), ('NaN', 2), ('a', 3)",
    );
    let query = "SELECT name IS NULL, length(name), x * 2 FROM";
    let expected = files.text(&format!("{query} t"));
    for name in ["t.csv", "t.tsv", "t.json", "t.jsonl.gz", "t.parquet", "t.arrow"] {
        files.run(&format!("COPY t TO '~/{name}'"));
        assert_eq!(files.text(&format!("{query} '~/{name}'")), expected, "{name}");
    }
    files.run("COPY (SELECT x FROM t) TO '~/x.csv'");
    assert_eq!(files.text("SELECT count(*), count(x) FROM '~/x.csv'"), "7 5");
    files.refuses("COPY (SELECT name FROM t) TO '~/name.csv'", "row 2 has only nulls");
    assert!(!files.fixture.path("name.csv").exists());
    files.run("COPY (SELECT name FROM t) TO '~/name.csv' OPTIONS (null_value 'NA')");
    assert_eq!(files.read("name.csv"), "name\n\"\"\nNA\n\" \"\n\"\"\nNA\nNaN\na\n");
}

#[test]
fn types_survive_where_the_format_or_the_declared_columns_have_them() {
    let mut files = Files::new(&[]);
    let columns = "(at TIMESTAMPTZ, id UUID, bytes BYTEA, amount NUMERIC, day DATE)";
    files.run("SET TIME ZONE 'Asia/Tokyo'");
    files.run(&format!("CREATE TABLE t {columns}"));
    files.run("INSERT INTO t VALUES ('2024-03-01 22:00-05', '0b7e6a52-91c4-4d0f-8a3e-5f21c7d9e4ab', '\\x00ff', 1.25, '1500-01-01')");
    for format in ["csv", "json", "parquet"] {
        files.run(&format!("COPY t TO '~/t.{format}'"));
    }
    files.run("SET TIME ZONE 'UTC'");
    for (format, columns) in [("csv", columns), ("json", columns), ("parquet", "")] {
        files.run(&format!("CREATE OR REPLACE EXTERNAL TABLE f {columns} STORED AS {format} LOCATION '~/t.{format}'"));
        assert_eq!(files.text("SELECT * FROM f"), files.text("SELECT * FROM t"), "{format}");
    }
    assert_eq!(files.text("SELECT CAST(at AS TEXT) FROM '~/t.parquet'"), "2024-03-02 03:00:00+00");
}

#[test]
fn a_second_copy_to_a_folder_does_not_double_its_rows() {
    for rest in ["STORED AS CSV", "STORED AS PARQUET PARTITIONED BY (k)"] {
        let mut files = Files::new(&[("out/notes.md", b"kept")]);
        let copy = |k: &str| format!("COPY (SELECT 1 AS n, '{k}' AS k) TO '~/out' {rest}");
        files.run(&copy("a"));
        files.refuses(&copy("b"), "already has");
        assert_eq!(files.text("SELECT * FROM '~/out'"), "1 a");
        files.run(&format!("{} OPTIONS (overwrite true)", copy("c")));
        assert_eq!(files.text("SELECT * FROM '~/out'"), "1 c");
        files.run(&format!("{} OPTIONS (append true)", copy("d")));
        assert_eq!(files.text("SELECT * FROM '~/out' WHERE k > 'c'"), "1 d");
        assert_eq!(files.text("SELECT count(*) FROM '~/out'"), "2");
        assert_eq!(files.read("out/notes.md"), "kept");
    }
}

/// The old folder is never changed: whoever has it open sees all the old rows until it is gone.
#[cfg(target_os = "linux")]
#[test]
fn overwriting_puts_a_whole_folder_in_the_place_of_the_old_one() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let mut files = Files::new(&[("out/notes/read.md", b"kept"), ("out/k=a/.hidden", b"too")]);
    let folder = files.fixture.path("out");
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o750)).unwrap();
    let copy = |n| {
        format!(
            "COPY (SELECT {n} AS n, k FROM (VALUES ('a'), ('b')) v (k)) TO '~/out' STORED AS CSV PARTITIONED BY (k)"
        )
    };
    files.run(&copy(1));
    let (old, beside) = (folder.metadata().unwrap(), names(&files.fixture, ""));
    files.run(&format!("{} OPTIONS (overwrite true)", copy(2)));
    let new = folder.metadata().unwrap();
    assert!(new.ino() != old.ino() && new.mode() == old.mode());
    assert_eq!(files.text("SELECT count(*), sum(n) FROM '~/out'"), "2 4");
    assert_eq!([files.read("out/notes/read.md"), files.read("out/k=a/.hidden")], ["kept", "too"]);
    assert_eq!(names(&files.fixture, "out"), ["k=a", "k=b", "notes"]);
    assert_eq!(names(&files.fixture, ""), beside);
}

#[test]
fn a_query_without_rows_leaves_its_columns_in_folders_that_are_new() {
    let mut files = Files::new(&[]);
    files.run("COPY (SELECT 1 AS n WHERE false) TO '~/a/b/out.csv'");
    assert_eq!(files.read("a/b/out.csv"), "n\n");
    files.run("COPY (SELECT 1 AS n WHERE false) TO '~/a/c/' STORED AS PARQUET");
    assert_eq!(files.text("SELECT count(n) FROM '~/a/c/'"), "0");
    assert_eq!(names(&files.fixture, "a"), ["b", "c"]);
}

#[test]
fn each_option_for_csv_is_obeyed() {
    let mut files = Files::new(&[]);
    for (options, csv) in [
        ("delimiter '|', has_header false", "1|\" a\"\"\"|2024-02-29\n"),
        ("format csv, delimiter '|'", "1|\" a\"\"\"|2024-02-29\n"),
        ("format csv, header true", "n,t,d\n1,\" a\"\"\",2024-02-29\n"),
        ("quote_style 'Always', terminator '!'", "\"n\",\"t\",\"d\"!\"1\",\" a\"\"\",\"2024-02-29\"!"),
        ("double_quote false, date_format '%d.%m.'", "n,t,d\n1,\" a\\\"\",29.02.\n"),
        ("quote '''', ignore_leading_whitespace true", "n,t,d\n1,a\",2024-02-29\n"),
    ] {
        files.run(&format!(
            "COPY (SELECT 1 AS n, ' a\"' AS t, DATE '2024-02-29' AS d) TO '~/out.csv' OPTIONS ({options})"
        ));
        assert_eq!(files.read("out.csv"), csv, "{options}");
    }
    files.refuses("COPY (SELECT 'a,b' AS t) TO '~/out.csv' OPTIONS (quote_style 'Never')", "needs quotes");
}

/// The query itself looks at the folder, since the draft is there only while it runs.
#[cfg(unix)]
#[test]
fn nobody_else_can_enter_the_draft() {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::Arc;

    use datafusion::arrow::datatypes::DataType;
    use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

    let mut files = Files::new(&[]);
    let folder = files.fixture.dir.path().to_owned();
    let modes = move |_: &[ColumnarValue]| {
        let entries = std::fs::read_dir(&folder)?.map(|entry| entry.unwrap().metadata().unwrap());
        let modes =
            entries.filter(|entry| entry.is_dir()).map(|draft| format!("{:o}", draft.permissions().mode() & 0o777));
        Ok(ColumnarValue::Scalar(String::from_iter(modes).into()))
    };
    let function = create_udf("modes", Vec::new(), DataType::Utf8, Volatility::Volatile, Arc::new(modes));
    files.client.connection.context().register_udf(function);
    files.run("COPY (SELECT modes() AS mode) TO '~/out.csv'");
    assert_eq!(files.read("out.csv"), "mode\n700\n");
}
