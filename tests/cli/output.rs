use crate::shell::Shell;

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
