//! Files as people save them give the documents of a clean file, or a message with the flag that settles it.

use std::io::Write;

use crate::shell::Shell;

const CLEAN: &str = "city,zip,km\nZürich,08001,1.5\nOslo,00150,20\n";
const DOCUMENTS: [&str; 2] =
    [r#"{"city":"Zürich","zip":"08001","km":1.5}"#, r#"{"city":"Oslo","zip":"00150","km":20.0}"#];

#[track_caller]
fn gives_the_clean_documents(content: impl AsRef<[u8]>, flags: &str) {
    let shown = String::from_utf8_lossy(content.as_ref()).into_owned();
    assert_eq!(Shell::loaded(content, flags).documents(), DOCUMENTS, "{shown:?}");
}

fn gzip(content: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn line_ends_and_blank_rows() {
    for content in [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replacen('\n', "\r\n", 1),
        CLEAN.trim_end().to_owned(),
        format!("\n{}", CLEAN.replace('\n', "\n\n  \n,,\n\"\",\"\",\"\"\n")),
    ] {
        gives_the_clean_documents(content, "");
    }
}

#[test]
fn delimiters() {
    for delimiter in [";", "\t", "|", ", "] {
        gives_the_clean_documents(CLEAN.replace(',', delimiter), "");
    }
    gives_the_clean_documents(format!("sep=:\r\n{}", CLEAN.replace(',', ":")), "");
    gives_the_clean_documents(CLEAN.replace(',', "~"), "--delimiter ~");
    gives_the_clean_documents(CLEAN.replace('\n', ",\n"), "");
    gives_the_clean_documents(CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1), "");
    gives_the_clean_documents(CLEAN.replacen('\n', ",\n", 1), "");
    gives_the_clean_documents(
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\", \""))).collect::<String>(),
        "",
    );

    Shell::new().load("a,b;c\nd,e;f\n", "").fails(&["','", "';'", "--delimiter"]);
    assert_eq!(Shell::loaded("id,tags\nx,a;b;c\ny,d;e;f\n", "").documents()[1], r#"{"id":"y","tags":"d;e;f"}"#);
}

#[test]
fn encodings() {
    gives_the_clean_documents(format!("\u{feff}{CLEAN}"), "");
    for text in [format!("\u{feff}{CLEAN}"), CLEAN.to_owned()] {
        gives_the_clean_documents(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "");
        gives_the_clean_documents(text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "");
    }
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    Shell::new().load(&windows, "").fails(&["in: line 2", "--encoding windows-1252"]);
    gives_the_clean_documents(&windows, "--encoding windows-1252");

    let lone_surrogate = [0xfeff, 0x61, 0x0a, 0x62, 0x0a, 0xd800, 0x0a].into_iter().flat_map(u16::to_le_bytes);
    Shell::new().load(lone_surrogate.collect::<Vec<_>>(), "").fails(&["line 3", "invalid text"]);
    Shell::new().load(b"PK\x03\x04....", "").fails(&["workbook"]);
}

#[test]
fn compression_and_standard_input() {
    let (head, tail) = CLEAN.split_at(20);
    gives_the_clean_documents([gzip(head), gzip(tail)].concat(), "");
    gives_the_clean_documents(zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(), "");

    let (shell, whole) = (Shell::new(), gzip(CLEAN));
    shell.load(&whole[..whole.len() - 6], "--on-error skip").fails(&["in: line", "cut short"]);
    shell.pipe(&whole, "load db c -").ok();
    assert_eq!(shell.documents(), DOCUMENTS);
}

#[test]
fn titles_above_the_header() {
    for title in
        ["Cities\n", "Cities, by distance\n\n", "Cities,,\n,,\n", "Cities,,\n", "Report\nExported,2024-01-31\n\n"]
    {
        let shell = Shell::new();
        shell.load(format!("{title}{CLEAN}"), "").ok().says(&["the header is on line", "--header-line"]);
        assert_eq!(shell.documents(), DOCUMENTS, "{title:?}");
    }
    gives_the_clean_documents(format!("a,b,c\n{CLEAN}"), "--header-line 2");
    Shell::new().load("name\nSmith, Ann\nJones, Bo\n", "").fails(&["line 2", "--header-line", "--delimiter"]);
}

#[test]
fn titles_as_wide_as_the_table() {
    let dated = ["Exported,2024-01-05\n\n", "2024-01-05,Report\n\n", "Report,Sales\nExported,05.01.2024 10:30\n\n"];
    let others = ["Customer list,\n", "Report,2024\n", "Exported by:,Ann\n", "Sales, by city, in total\n"];
    for table in ["name,city\nAnn,Oslo\nBo,Bern\n", "Nr,Kunde\n1,Ann\n2,Bo\n", "kunde,ort\nAnn,Oslo\nBo,Bern\n"] {
        let clean = Shell::loaded(table, "").documents();
        for title in dated.into_iter().chain(others) {
            let shell = Shell::new();
            shell.load(format!("{title}{table}"), "").ok().says(&["the header is on line", "--header-line"]);
            assert_eq!(shell.documents(), clean, "{title:?} above {table:?}");
        }
    }
    assert_eq!(Shell::loaded("Report,Sales\nid,name\n1,Ann\n", "").documents(), [r#"{"id":1,"name":"Ann"}"#]);
    assert_eq!(Shell::loaded("As of,2024-01-05\n\nland,2019\nNO,3\n", "").documents(), [r#"{"land":"NO","2019":3}"#]);
    assert_eq!(Shell::loaded("Customers\n\nname\nAnn\n", "").documents(), [r#"{"name":"Ann"}"#]);
}

#[test]
fn a_title_that_could_be_the_header_is_pointed_out() {
    let (shell, table) = (Shell::new(), "Kunde,Ort\nAnn,Oslo\nBo,Bern\n");
    shell.load(format!("Liste,\n{table}"), "").fails(&["line 1", "`Liste` may be a title", "--header-line 2"]);
    shell.load(format!("Liste,\n{table}"), "--header-line 2").ok();
    assert_eq!(shell.documents()[0], r#"{"Kunde":"Ann","Ort":"Oslo"}"#);
    assert_eq!(Shell::loaded(format!("Liste,\n{table}"), "--header-line 1").documents().len(), 3);

    for title in ["Liste,2024\n", "Liste,Januar\n\n"] {
        Shell::new().load(format!("{title}{table}"), "").ok().says(&["`Liste` may be a title", "--header-line"]);
    }
    Shell::new().load("As of,2024-01-05\n\nname,name\nAnn,Lee\n", "").ok().says(&["--header-line 3"]);
}

#[test]
fn a_header_keeps_its_place_above_odd_rows() {
    for content in [
        "name,city\n\nAnn,Oslo\nBo,Bern\nCy,Rome\n",
        "kunde,ort\n\nAnn,Oslo\n\nBo,Bern\n\nCy,Rome\n",
        "kunde,ort\nAnn,Oslo\n\nBo,Bern\nCy,Rome\n",
        "land,2024\nNorway,NA\nSweden,5\nFinland,6\n",
        "team,2024-01-05\nAnn,here\nBo,away\nCy,here\n",
        "kunde,alter\nAnn,1\nBo,old\nCy,3\n",
        "field,kind\nid,int\nname,text\ncity,word\n",
        "kunde,ort,notiz\nAnn,Oslo,\nBo,Bern,\nCy,Rome,\n",
        "Kunde:,Ort:\nAnn,Oslo\nBo,Bern\nCy,Rome\n",
        "land,ISO3166\nNorway,NO\nSweden,SE\nFinland,FI\n",
        "hex,firma\n6C5D3A,Acme\n001E3C,Bolt\n002272,Cog\n",
        "name,\nAnn,Oslo\nBo,Bern\nCy,Rome\n",
        ",ort\nAnn,Oslo\nBo,Bern\nCy,Rome\n",
    ] {
        let shell = Shell::new();
        let ran = shell.load(content, "").ok().says(&["3 rows"]);
        assert!(!ran.err.contains("--header-line"), "{content:?}: {}", ran.err);
    }
}

#[test]
fn files_without_a_header() {
    let (shell, rows) = (Shell::new(), "Ann,31\nBo,45\n");
    shell.load(rows, "").fails(&["line 1", "--no-header"]);
    shell.load("Ann,2024-01-05\nBo,2024-02-06\n", "").fails(&["line 1", "--no-header"]);
    shell.load(rows, "--no-header --id column_1").ok();
    shell.run("get db c Ann").prints("{\"column_1\":\"Ann\",\"column_2\":31}\n");
    assert_eq!(Shell::loaded("land,2019,2020\nNO,1,2\n", "").documents(), [r#"{"land":"NO","2019":1,"2020":2}"#]);
}

#[test]
fn decimal_commas_and_thousands() {
    gives_the_clean_documents(CLEAN.replace(',', ";").replace('.', ","), "");
    let only = |content: &str, flags| Shell::loaded(content, flags).documents().remove(0);
    assert_eq!(only("a;b\n1.234;1.234,5\n", ""), r#"{"a":1234,"b":1234.5}"#);
    assert_eq!(only("a;b\n1.234;0.5\n", ""), r#"{"a":1.234,"b":0.5}"#);
    assert_eq!(only("a,b\n1.234,\"1,234.5\"\n", ""), r#"{"a":1.234,"b":1234.5}"#);

    for content in ["a;b\nx;1,234\n", "a;b\nx;1.234\n", "a,b\nx,\"1,234\"\n", "a,b\nx,\"1,5\"\n"] {
        Shell::new().load(content, "").fails(&["line 2", "`b`", "--decimal", "--type"]);
    }
    assert_eq!(only("a;b\nx;1,234\n", "--decimal comma"), r#"{"a":"x","b":1.234}"#);
    assert_eq!(only("a;b\nx;1,234\n", "--decimal point"), r#"{"a":"x","b":1234}"#);
    assert_eq!(only("a;b\nx;1,234\n", "--type b=text"), r#"{"a":"x","b":"1,234"}"#);
}

#[test]
fn quotes_keep_what_they_hold() {
    let shell = Shell::loaded("a,b\r\n\"x\r\ny\",\"say \"\"hi\"\", ok\"\r\n5'10\", z \r\n", "");
    assert_eq!(shell.documents(), [r#"{"a":"x\r\ny","b":"say \"hi\", ok"}"#, r#"{"a":"5'10\"","b":" z "}"#]);
}

#[test]
fn quotes_can_be_ordinary_text() {
    let (shell, tsv) = (Shell::new(), "name\tn\n\"Al\" Y\t1\n");
    shell.load(tsv, "").fails(&["line 2", "--no-quotes"]);
    shell.load(tsv, "--no-quotes").ok();
    assert_eq!(shell.documents(), [r#"{"name":"\"Al\" Y","n":1}"#]);
}

#[test]
fn rows_that_straddle_reads_keep_their_lines() {
    let rows: String = (0..90_000).map(|n| format!("{n},\"a\r\n\"\"b\"\r\n")).collect();
    let shell = Shell::new();
    shell
        .load(format!("n,text\r\n{rows}77777,\r\n"), "--id n --on-error skip")
        .ok()
        .says(&["line 180002", "line 155556"]);
    assert_eq!(shell.count("text=a\r\n\"b"), 90_000);
}

#[test]
fn odd_column_names() {
    let shell = Shell::new();
    let flags = "--id first␣name --index A.B --index size,␣CM";
    shell.load(",x,x,x_2, First Name ,a.b,\"Size, cm\"\n1,2,3,4,Ann,6,7\n", flags).ok().says(&["`column_1`", "`x_3`"]);
    let expected = r#"{"column_1":1,"x":2,"x_3":3,"x_2":4,"First Name":"Ann","a.b":6,"Size, cm":7}"#;
    assert_eq!(shell.run("get db c Ann").ok().out.trim_end(), expected);

    shell.load("FIRST_NAME,A.B\nBo,6\n", "").ok().says(&["loaded as `First Name`"]);
    assert_eq!(shell.count("a.b=6"), 2);
}

#[test]
fn json_in_any_layout() {
    let [first, second] = DOCUMENTS;
    let indented = |json: &str| json.replace('{', "{\n  ").replace(",\"", ",\n  \"").replace('}', "\n}");
    for content in [
        format!("{first}\n{second}"),
        format!("\u{feff}{first}\r\n\r\n{second}\r"),
        format!("[{first},{second}]"),
        format!("[\n{},\n{}\n]\n", indented(first), indented(second)),
        format!("{}\n{}\n", indented(first), indented(second)),
    ] {
        gives_the_clean_documents(content, "--id CITY");
    }
}

#[test]
fn files_without_rows_load_nothing() {
    for content in ["", "\n\n", "a,b\n", "[]"] {
        let shell = Shell::new();
        shell.load(content, "").ok().says(&["0 rows"]);
        assert!(shell.documents().is_empty());
    }
}

#[test]
fn comments() {
    let many: String = (0..150).map(|n| format!("# remark {n}\n")).collect();
    for notes in ["# made on Monday\n# by: Ann, Bo, Cy\n", "#one \"\n#two\n", &many] {
        for table in [CLEAN.to_owned(), CLEAN.replace(',', "\t"), CLEAN.replace('\n', "\r")] {
            gives_the_clean_documents(format!("{notes}{}#end", table.replace("Oslo", "#x,\"\nOslo")), "--comment #");
            let shell = Shell::new();
            match shell.load(format!("{notes}{table}"), "") {
                ran if ran.status == Some(0) => assert_eq!(shell.documents(), DOCUMENTS, "{notes}"),
                ran => drop(ran.fails(&["--comment '#'"])),
            }
        }
    }
    gives_the_clean_documents(format!("## about\n#{CLEAN}"), "--comment # --header-line 2");
    assert_eq!(Shell::loaded("a\n\"x\n#y\"\n\"#z\"\n", "--comment #").documents().len(), 2);

    Shell::new().load("# people\nkunde\nAnn\n", "").fails(&["line 1", "--comment '#'"]);
    Shell::new().load(format!("{CLEAN}# end\n"), "").fails(&["line 4", "--comment '#'"]);
    Shell::new().load("a,b\nx,y\n# so, far\n", "").ok().says(&["line 3", "--comment '#'"]);
    Shell::new().load("# so, far\nx,y\nz,w\n", "").ok().says(&["line 1", "--comment '#'"]);
    Shell::new().load("a;b\n;y\n", "--comment ; --delimiter ;").fails(&["is the delimiter"]);
    for content in ["#,name\n#1,Ann\nx,Bo\n", "#id,name\n1,Ann\n2,Bo\n", "#tag\n#a\n#b\n"] {
        assert!(!Shell::new().load(content, "").ok().says(&["2 rows"]).err.contains("--comment"), "{content}");
    }
}

#[test]
fn spaces_as_the_delimiter_are_suggested() {
    let spaced = CLEAN.replace(',', " ");
    Shell::new().load(&spaced, "").ok().says(&["--delimiter ' '"]);
    gives_the_clean_documents(&spaced, "--delimiter ␣");
    Shell::new().load("\"a\" \"b\"\n\"1\" \"x y\" 2\n", "").fails(&["--delimiter ' '"]);
    Shell::new().load("a    b\n1    2\n", "").ok().says(&["--delimiter ' '", "tr -s"]);
    for content in ["name\nAnn Lee\nBo Ek\n", "the note\nfine\nall is well\n"] {
        assert!(!Shell::new().load(content, "").ok().err.contains("warning"), "{content}");
    }
}

#[test]
fn files_that_were_joined_lose_every_byte_order_mark() {
    let shell = Shell::loaded("\u{feff}p,1\n\u{feff}q,2\n\u{feff}\"r\",3\n\u{feff}", "--no-header --id column_1");
    shell.run("get db c p q r --fields column_1 --format csv").prints("column_1\np\nq\nr\n");
    gives_the_clean_documents(DOCUMENTS.map(|line| format!("\u{feff}{line}\n")).concat(), "");
}

#[test]
fn escapes() {
    for (cell, text) in [
        (r#""a \"b\", c""#, r#"a "b", c"#),
        (r#""5\"""#, r#"5""#),
        (r#""x\", y""#, r#"x", y"#),
        (r"x\,y\\", r"x,y\"),
        ("\"é\\\"\\\r\n\"\"C:\\temp\"", "é\"\r\n\"C:\\temp"),
    ] {
        let (shell, csv) = (Shell::new(), format!("n,v\n1,{cell}\n2,z\n"));
        let refused = shell.load(&csv, "").fails(&["line 2", r"--escape '\'"]);
        assert!(!refused.err.contains("--no-quotes"));
        shell.load(&csv, r"--escape \").ok().says(&["2 rows"]);
        assert_eq!(shell.documents()[0], format!(r#"{{"n":1,"v":{}}}"#, serde_json::json!(text)));
    }
    let shell = Shell::loaded("a\tb\nx\\\ny\t\\N\nz\tw\\", r"--escape \ --null \N");
    assert_eq!(shell.documents(), [r#"{"a":"x\ny","b":null}"#, r#"{"a":"z","b":"w\\"}"#]);
}

#[test]
fn a_header_that_is_one_cell_short_leaves_a_column_of_row_names() {
    let quoted = "\"city\",\"km\"\n\"r1\",\"Oslo\",1.5\n\"r2\",\"Bern\",2\n";
    for content in [quoted.to_owned(), quoted.replace(',', "\t"), quoted.replace(',', "\t").replace('"', "")] {
        let shell = Shell::new();
        shell.load(&content, "").ok().says(&["one cell short", "`column_1`"]);
        assert_eq!(shell.documents()[0], r#"{"column_1":"r1","city":"Oslo","km":1.5}"#);
    }
    Shell::new().load("\"Liste\"\n\"Kunde\",\"Ort\"\n\"Ann\",\"Oslo\"\n", "").fails(&["--header-line"]);
    for content in ["id,name\n1,Lee, Ann\n2,Ek, Bo\n", "a\tb\n1\t2\t3\n4\t5\n", "a\tb\n1\t2\t3\n1\t5\t6\n"] {
        Shell::new().load(content, "").fails(&["line 2", "too long"]);
    }
}

#[test]
fn a_zstd_window_must_fit_in_memory() {
    let frame = |text: &str, window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(window_log).unwrap();
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let (head, tail) = CLEAN.split_at(20);
    let two_frames = [frame(head, 20), frame(tail, 23)].concat();
    let refused = Shell::new().load(&two_frames, "--memory 4MiB").fails(&["8.00 MiB", "--memory 8MiB", "zstd -dc"]);
    assert!(!refused.err.contains("cut short"));
    gives_the_clean_documents(&two_frames, "--memory 8MiB");

    // The window's size is the sixth byte. An encoder would take that much memory to write it.
    let mut long = frame(CLEAN, 20);
    long[5] = (31 - 10) << 3;
    Shell::new().load(&long, "").fails(&["2.00 GiB", "--memory 2048MiB"]);
    long[5] = (28 - 10) << 3;
    gives_the_clean_documents(&long, "--memory 256MiB");
    Shell::new().load(&two_frames[..two_frames.len() - 3], "").fails(&["cut short"]);
}

#[test]
fn what_an_encoding_cannot_read_is_a_bad_row() {
    let shell = Shell::new();
    shell
        .load(b"a\n\x93\xfa\n\x81\x20\nx\n", "--encoding shift_jis --on-error skip")
        .ok()
        .says(&["line 3", "Shift_JIS"]);
    assert_eq!(shell.documents(), [r#"{"a":"日"}"#, r#"{"a":"x"}"#]);
    Shell::new().load(b"\xff\xfea\0\n\0b\0c", "").fails(&["line 2", "invalid text"]);
    Shell::new().load(b"\xef\xbb\xbfa\n\xff\n", "--encoding windows-1252").fails(&["line 2", "invalid text"]);
    assert_eq!(Shell::loaded("a\n\u{fffd}\n", "--encoding utf-8").documents(), ["{\"a\":\"\u{fffd}\"}"]);
}
