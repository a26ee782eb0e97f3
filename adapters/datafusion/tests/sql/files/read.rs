//! What is read from files is what they hold.

use std::fs::File;
use std::sync::Arc;

use datafusion::object_store::memory::InMemory;
use datafusion::parquet::data_type::{DoubleType, Int96, Int96Type};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use super::Files;

#[test]
fn a_folder_gives_all_its_files_however_their_names_end() {
    let mut files = Files::new(&[
        ("in/a.csv", b"n,name\n1,a\n"),
        ("in/b.CSV", b"Name;N\nb;2\n"),
        ("in/_SUCCESS", b""),
        ("in/.a.csv.crc", b"\0"),
        ("in/README.md", b"words"),
        ("in/old/a.csv", b"n,name\n100,old\n"),
    ]);
    for (n, name) in [(4, "c.csv.gz"), (8, "d.csv.bz2"), (16, "e.csv.zst"), (32, "f.csv.xz")] {
        files.run(&format!("COPY (SELECT {n} AS n, 'x' AS name) TO '~/in/{name}'"));
    }
    files.run("CREATE EXTERNAL TABLE f STORED AS CSV LOCATION '~/in'");
    for table in ["f", "'~/in/'"] {
        assert_eq!(files.text(&format!("SELECT sum(n), count(name) FROM {table}")), "63 6");
    }
    assert_eq!(files.text("SELECT sum(n) FROM '~/in/[ac].csv*'"), "5");
    assert_eq!(files.text("SELECT sum(n) FROM '~/in/*/a.csv'"), "100");
    std::fs::write(files.fixture.path("in/g.csv"), "n,name\n007,g\n").unwrap();
    files.refuses("SELECT sum(n) FROM f", "g.csv: line 2: `007` does not fit");
    std::fs::write(files.fixture.path("in/g.csv"), "n,other\n7,g\n").unwrap();
    files.refuses("SELECT * FROM '~/in/'", "g.csv: the header does not name the columns of the first file");
}

#[test]
fn the_name_of_a_file_that_exists_is_no_pattern() {
    let mut files = Files::new(&[("sales[1].csv", b"n\n1\n"), ("sales1.csv", b"n\n2\n"), ("d[1]/a.csv", b"n\n3\n")]);
    files.run("CREATE EXTERNAL TABLE f STORED AS CSV LOCATION '~/sales[1].csv'");
    files.run("COPY (SELECT 4 AS n) TO '~/out[1].parquet'");
    for (table, n) in [("'~/sales[1].csv'", "1"), ("f", "1"), ("'~/d[1]/*.csv'", "3"), ("'~/out[1].parquet'", "4")] {
        assert_eq!(files.text(&format!("SELECT * FROM {table}")), n);
    }
}

#[test]
fn json_is_read_whole_in_each_of_its_forms() {
    let rows = [
        r#"{"z":1,"big":0.5,"o":{"l":[1,2]},"u":18446744073709551615}"#,
        r#"{"z":{"a":true},"big":9007199254740993,"o":null}"#,
    ];
    let (lines, array) = (rows.join("\r\n"), format!("\u{feff}[\n{}\n]", rows.join(",\n")));
    let wrapped = format!(r#"{{"rows":[{}]}}"#, rows.join(","));
    let mut files = Files::new(&[
        ("a.jsonl", lines.as_bytes()),
        ("b.json", array.as_bytes()),
        ("c.json", wrapped.as_bytes()),
        ("bad.json", b"{\"a\":1}\n\n{\"a\":oops}\n"),
    ]);
    files.run("CREATE EXTERNAL TABLE c STORED AS JSON LOCATION '~/c.json' OPTIONS (records 'rows')");
    for table in ["'~/a.jsonl'", "'~/b.json'", "c"] {
        let expected = r#"1 0.5 {l: [1, 2]} 18446744073709551615, {"a":true} 9007199254740993 NULL NULL"#;
        assert_eq!(files.text(&format!("SELECT * FROM {table}")), expected);
    }
    files.refuses("SELECT * FROM '~/bad.json'", "bad.json: line 3: invalid JSON");
    files.run("CREATE EXTERNAL TABLE d (z INT) STORED AS JSON LOCATION '~/a.jsonl'");
    files.refuses("SELECT * FROM d", "a.jsonl: line 2: column `z`");
}

#[test]
fn each_option_for_csv_is_obeyed() {
    for (csv, options, rows) in [
        (&b"a|b\n1|x,y\n"[..], "delimiter '|'", "1 x,y"),
        (b"a,b\n1,'x,''y'\n", "'format.quote' ''''", "1 x,'y"),
        (b"a,b\n1,\"x\\\"y\"\n", "escape '\\'", "1 x\"y"),
        (b"# c\na,b\n# d\n1,x\n", "comment '#', has_header true", "1 x"),
        (b"a,b!1,x\ny!2,\"!\"!", "terminator '!'", "1 x\ny, 2 !"),
        (b"a,b\n1\n2,x\n", "truncated_rows true", "1 NULL, 2 x"),
        (b"1,2\n3,4\n", "has_header true", "3 4"),
        (b"x,y\na,b\n1,2\n", "header_line 2", "1 2"),
        (b"a,b\n-,n/a\n", "null '-', null_regex '^n/'", "NULL NULL"),
        (b"a,b\n1,Z\xfcrich\n", "encoding 'latin1'", "1 Zürich"),
        (b"a;b\n1,234;007\n", "decimal 'comma', type 'b=integer'", "1.234 7"),
        (b"a,b\n1,\"x\n", "no_quotes true, newlines_in_values true, schema_infer_max_rec 10", "1 \"x"),
    ] {
        let mut files = Files::new(&[("in.txt", csv)]);
        files.run(&format!("CREATE EXTERNAL TABLE f STORED AS CSV LOCATION '~/in.txt' OPTIONS ({options})"));
        assert_eq!(files.text("SELECT * FROM f"), rows, "{options}");
    }
}

#[test]
fn a_clause_or_an_option_that_would_do_nothing_is_refused() {
    let mut files = Files::new(&[("in.csv", b"n\n2\n1\n")]);
    files.run("COPY (SELECT 1 AS n) TO '~/in.parquet'");
    for (rest, cause) in [
        ("(n INT DEFAULT 1) STORED AS CSV", "DEFAULT 1"),
        ("(n INT CHECK (n > 5)) STORED AS CSV", "nothing would enforce"),
        ("(n INT) STORED AS CSV WITH ORDER (n)", "an order"),
        ("STORED AS CSV OPTIONS (date_format '%d')", "no option date_format for reading csv"),
        ("STORED AS CSV OPTIONS ('execution.batch_size' 1)", "no option execution.batch_size"),
        ("STORED AS JSON OPTIONS (delimiter ',')", "no option delimiter for reading json"),
        ("STORED AS PARQUET OPTIONS (max_row_group_size 5)", "no option max_row_group_size"),
        ("STORED AS CSV PARTITIONED BY (k)", "is in no folder k="),
    ] {
        files.refuses(&format!("CREATE EXTERNAL TABLE f {rest} LOCATION '~/in.csv'"), cause);
    }
    files.refuses("CREATE UNBOUNDED EXTERNAL TABLE f STORED AS CSV LOCATION '~/in.csv'", "UNBOUNDED");
    for (rest, cause) in [
        ("STORED AS XML", "no format \"xml\""),
        ("OPTIONS (null_regex 'x')", "no option null_regex for writing csv"),
        ("OPTIONS (delimiter ';', delimiter ',')", "given twice"),
        ("STORED AS PARQUET OPTIONS (pruning false)", "no option pruning"),
        ("OPTIONS (append true)", "only to a folder"),
    ] {
        files.refuses(&format!("COPY (SELECT 1) TO '~/out.csv' {rest}"), cause);
    }
}

#[test]
fn declared_columns_take_cells_by_position_and_name_the_line_of_a_bad_one() {
    let mut files = Files::new(&[("in.csv", b"x,y\n1,\"\"\n\"\",\"a\nb\"\nz,c\n")]);
    files.run("CREATE EXTERNAL TABLE f (n INT, t TEXT) STORED AS CSV LOCATION '~/in.csv'");
    assert_eq!(files.text("SELECT length(t) FROM f"), "0, 3, 1");
    files.refuses("SELECT n FROM f", "in.csv: line 5: column `n`");
    files.run("CREATE EXTERNAL TABLE g (n INT) STORED AS CSV LOCATION '~/in.csv'");
    files.refuses("SELECT n FROM g", "the file has 2 columns, and should have 1");
}

#[test]
fn parquet_keeps_nan_and_far_int96_years() {
    let mut files = Files::new(&[]);
    let schema = Arc::new(parse_message_type("message m { required double x; required int96 at; }").unwrap());
    let out = File::create(files.fixture.path("in.parquet")).unwrap();
    let mut writer = SerializedFileWriter::new(out, schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<DoubleType>().write_batch(&[4.0, -f64::NAN, 4.0], None, None).unwrap();
    column.close().unwrap();
    let julian_days = [2_268_924, 2_451_545, 5_373_484].map(|day| Int96::from(vec![0, 0, day]));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&julian_days, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    for (query, rows) in [
        ("SELECT x FROM f WHERE x > 9", "NaN"),
        ("SELECT x FROM f WHERE x <> 4", "NaN"),
        ("SELECT x FROM f", "4.0, NaN, 4.0"),
        ("SELECT x FROM f ORDER BY x DESC LIMIT 1", "NaN"),
        ("SELECT max(x) FROM f", "NaN"),
        ("SELECT CAST(at AS DATE) FROM f", "1500-01-01, 2000-01-01, 9999-12-31"),
    ] {
        assert_eq!(files.text(&query.replace("FROM f", "FROM '~/in.parquet'")), rows, "{query}");
    }
}

#[test]
fn an_object_store_is_read_and_written_as_the_disk_is() {
    let mut files = Files::new(&[]);
    files.client.connection.context().register_object_store(&"mem://b".parse().unwrap(), Arc::new(InMemory::new()));
    let copy = "COPY (SELECT '007' AS code, 'a' AS k) TO 'mem://b/out/' STORED AS CSV PARTITIONED BY (k)";
    files.run(copy);
    files.refuses(copy, "already has csv files");
    assert_eq!(files.text("SELECT * FROM 'mem://b/out'"), "007 a");
}

#[test]
fn a_nan_with_a_sign_is_the_largest_value_wherever_it_is_in_a_file() {
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, DictionaryArray, Float64Array, Int32Array, ListArray, RecordBatch};
    use datafusion::arrow::datatypes::Float64Type;
    use datafusion::arrow::ipc::writer::FileWriter;

    let floats: ArrayRef = Arc::new(Float64Array::from(vec![-f64::NAN, 1.0]));
    let packed = DictionaryArray::new(Int32Array::from(vec![0, 1]), floats.clone());
    let lists = ListArray::from_iter_primitive::<Float64Type, _, _>([-f64::NAN, 1.0].map(|x| Some([Some(x)])));
    let columns = [("plain", floats), ("packed", Arc::new(packed) as _), ("lists", Arc::new(lists) as _)];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    let mut files = Files::new(&[("x.arrow", &writer.into_inner().unwrap())]);
    for value in ["plain", "packed", "unnest(lists)"] {
        assert_eq!(
            files.text(&format!("SELECT x > 5 FROM (SELECT {value} AS x FROM '~/x.arrow') ORDER BY x")),
            "false, true"
        );
    }
}

#[test]
fn the_parquet_file_that_spoils_a_folder_is_named() {
    let mut files = Files::new(&[("cut/b.parquet", b"PAR1 and no more")]);
    for (name, value) in [("cut/a", "1"), ("mixed/a", "1"), ("mixed/b", "'x'")] {
        files.run(&format!("COPY (SELECT {value} AS n) TO '~/{name}.parquet'"));
    }
    files.refuses("SELECT * FROM '~/cut'", "cut/b.parquet as parquet");
    files.refuses("SELECT * FROM '~/mixed'", "mixed/b.parquet as parquet");
}

#[test]
fn feather_is_read_as_pandas_writes_it_and_written_back() {
    use datafusion::arrow::array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch};
    use datafusion::arrow::datatypes::Int8Type;
    use datafusion::arrow::ipc::CompressionType;
    use datafusion::arrow::ipc::writer::{FileWriter, IpcWriteOptions};

    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None, Some(3)]));
    let categories: ArrayRef = Arc::new(DictionaryArray::<Int8Type>::from_iter(["x", "y", "x"]));
    let rows = RecordBatch::try_from_iter([("n", numbers), ("kind", categories)]).unwrap();
    for compression in [CompressionType::LZ4_FRAME, CompressionType::ZSTD] {
        let options = IpcWriteOptions::default().try_with_compression(Some(compression)).unwrap();
        let mut writer = FileWriter::try_new_with_options(Vec::new(), &rows.schema(), options).unwrap();
        [rows.slice(0, 2), rows.slice(2, 1)].iter().for_each(|part| writer.write(part).unwrap());
        let whole = writer.into_inner().unwrap();
        let mut files =
            Files::new(&[("a.feather", &whole), ("cut.feather", &whole[..20]), ("old.feather", b"FEA1\0\0\0\0FEA1")]);
        files.run("COPY (SELECT * FROM '~/a.feather') TO '~/b.feather'");
        for name in ["a", "b"] {
            assert_eq!(files.text(&format!("SELECT * FROM '~/{name}.feather' ORDER BY n")), "1 x, 3 x, NULL y");
        }
        files.refuses("SELECT * FROM '~/cut.feather'", "cut.feather as arrow");
        files.refuses("SELECT * FROM '~/old.feather'", "Feather 1");
    }
}
