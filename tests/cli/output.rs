use unicode_width::UnicodeWidthStr;

use crate::shell::{Ran, Shell};

#[test]
fn csv_keeps_formulas_as_text_unless_raw() {
    let json = r#"{"=a":"=1+1","b":-5,"c":"-5"}
{"=a":" @x","b":"+47","c":"x;=1","d":{"e":[1,null]}}"#;
    let shell = Shell::loaded(json, "");
    let guarded = "'=a,b,c,d\n'=1+1,-5,-5,\n' @x,'+47,\"x;=1\",\"{\"\"e\"\":[1,null]}\"\n";
    shell.run("scan db c --format csv").prints(guarded);
    shell.run("scan db c --format csv --raw").prints(&guarded.replace('\'', ""));
}

#[test]
fn a_table_aligns_and_escapes() {
    let shell = Shell::loaded("{\"city\":\"東京\",\"at\":{\"km\":5}}\n{\"city\":\"a\\u001b\",\"at\":{\"km\":120}}", "");
    let table = "_id  city     at.km\n---  -------  -----\n1    東京         5\n2    a\\u{1b}    120\n";
    shell.run("scan db c --format table").prints(table);
    shell.run("get db c 1 --format table").prints("_id    1\ncity   東京\nat.km  5\n");
}

#[test]
fn messages_escape_control_characters() {
    let ran = Shell::new().load("id\n\x1b[2J\n\x1b[2J\n", "--id id").fails(&["\\u{1b}[2J"]);
    assert!(!ran.err.contains('\x1b'));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::loaded(format!("v\n{}", "x\n".repeat(20_000)), "");
    for line in ["scan db c", "scan db c --format csv", "scan db c --format table", "stats db", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{line}");
    }
}

#[test]
fn completions_know_the_flags() {
    for name in ["bash", "zsh", "fish"] {
        assert!(Shell::new().run(&format!("completions {name}")).ok().out.contains("on-conflict"));
    }
}

#[test]
fn csv_says_once_that_it_guarded_cells() {
    let shell = Shell::loaded("a,b\n=1,x\n@y,x\n", "");
    assert_eq!(
        shell.run("scan db c --format csv").ok().says(&["apostrophe", "2 cells", "--raw"]).err.lines().count(),
        1
    );
    for flags in ["--raw", "--fields b"] {
        assert_eq!(shell.run(&format!("scan db c --format csv {flags}")).ok().err, "");
    }
}

#[test]
fn csv_tells_empty_text_from_null() {
    let shell = Shell::loaded("{\"a\":\"\",\"b\":null}\n{\"a\":null,\"b\":\"\"}", "");
    shell.run("scan db c --format csv").prints("a,b\n\"\",\n,\"\"\n");
    shell.run("scan db c --format csv --fields a").exits(1).says(&["row 2 has only nulls", "--with-id"]);
}

#[test]
fn load_gives_back_what_scan_wrote_as_csv() {
    for json in [
        r#"{"n":null} {"n":1} {"n":null}"#,
        r#"{"a":""} {"a":"x"} {"a":" "}"#,
        r#"{"a":"x","b":"y"} {"a":"","b":""} {"a":null,"b":""} {"a":"","b":null}"#,
        r#"{"a":"x","n":1.5} {"a":null,"n":null} {"a":"","n":null}"#,
    ] {
        let first = Shell::loaded(json.replace("} {", "}\n{"), "");
        let second = Shell::loaded(first.run("scan db c --format csv").ok().out, "");
        assert_eq!(second.documents(), first.documents());
    }
}

#[test]
fn nan_and_the_infinities_stay_floats_in_csv() {
    let (csv, shell) = ("x\n1.5\nNaN\ninf\n-inf\n", Shell::new());
    shell.load(csv, "").ok().says(&["line 3: `NaN`", "--null NaN"]);
    shell.run("scan db c --format csv").prints(csv);
    assert_eq!(shell.count("x<2"), 2);
}

#[test]
fn fields_are_chosen_in_every_format() {
    let shell = Shell::loaded("{\"n\":1,\"p\":{\"x\":2,\"y\":3,\"z\":4},\"a.b\":5}\n{\"n\":6}", "");
    for command in ["get db c 1 2", "find db c n>0", "scan db c"] {
        let run = |flags: &str| shell.run(&format!("{command} --fields p.y,N,p.x {flags}"));
        run("").prints("{\"p\":{\"y\":3,\"x\":2},\"n\":1}\n{\"n\":6}\n");
        run("--format csv --fields a.b,n").prints("p.y,n,p.x,a.b\n3,1,2,5\n,6,,\n");
        run("--format table").prints("_id  p.y  n  p.x\n---  ---  -  ---\n1      3  1    2\n2         6\n");
    }
    shell.run("scan db c --fields _id,n --format csv").prints("_id,n\n1,1\n2,6\n");
    shell.run("scan db c --fields p.yy").fails(&["did you mean `p.y`"]);
}

#[test]
fn a_table_fits_its_width_and_says_what_it_left_out() {
    let shell = Shell::loaded(format!("note,n,last\n{},1234567,x\nshort,1,y\n", "東京".repeat(10)), "");
    let table = |columns: usize| -> Ran {
        shell.command("scan db c --format table").env("COLUMNS", columns.to_string()).output().unwrap().into()
    };
    assert_eq!(table(60).ok().err, "");
    table(59).ok().says(&["the table cut 1 cell;"]);
    let narrow = "_id  note                         n\n\
                  ---  ---------------------  -------\n\
                  1    東京東京東京東京東京…  1234567\n\
                  2    short                        1\n";
    table(35).prints(narrow).says(&["left out 1 column (`last`) and cut 1 cell", "--fields"]);
    for columns in [1, 2, 3, 24, 25, 40] {
        let shown = table(columns).ok().out;
        assert!(shown.lines().all(|line| line.width() <= columns), "{shown}");
    }
}
