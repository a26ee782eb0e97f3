//! Rows read equal rows loaded plus rows reported.

use crate::shell::Shell;

const CSV: [(&[u8], &str); 8] = [
    (b"x\n", "too short"),
    (b"x,y,z\n", "too long"),
    (b"x,y,\n", "too long"),
    (b"x,\"y\n", "quote is not closed"),
    (b"x,\"y\"z\n", "follows a closing quote"),
    (b"x,\xff\n", "invalid text"),
    (b",y\n", "ID is missing"),
    (b"a,y\n", "line 2"),
];

const JSON: [(&[u8], &str); 8] = [
    (b"{\"id\":\"x\",\"v\":\"y\n", "may be cut"),
    (b"{\"id\":\"x\",}\n", "invalid JSON"),
    (b"{\"id\":\"x\"} {}\n", "invalid JSON"),
    (b"[1]\n", "must be a JSON object"),
    (b"{\"id\":\"\xff\"}\n", "invalid text"),
    (b"{\"id\":\"x\",\"v\":1,\"v\":2}\n", "`v` twice"),
    (b"{\"id\":null}\n", "ID is missing"),
    (b"{\"id\":\"a\"}\n", "line 2"),
];

/// `bad` is line 3, between the good rows `a`, and `b` and `c`.
#[track_caller]
fn stops_or_is_reported(before: &str, bad: &[u8], after: &str, cause: &str) {
    let shell = Shell::loaded("id,v\nold,v\n", "--id id");
    let (content, old) = ([before.as_bytes(), bad, after.as_bytes()].concat(), shell.documents());
    shell.load(&content, "--memory 4MiB").fails(&["in: line 3: ", cause]);
    assert_eq!(shell.documents(), old);

    shell.load(&content, "--memory 4MiB --on-error skip --rejects rejects").ok().says(&[
        "3 rows",
        "1 rejected",
        "4 read",
    ]);
    assert_eq!(shell.documents().len(), 4);
    let reject: serde_json::Value = serde_json::from_str(&shell.read("rejects")).unwrap();
    assert_eq!((reject["file"].as_str(), reject["line"].as_u64()), (Some("in"), Some(3)));
    assert!(reject["cause"].as_str().unwrap().contains(cause), "{}", reject["cause"]);
    assert!(String::from_utf8_lossy(bad).starts_with(reject["row"].as_str().unwrap()));
}

fn in_csv(bad: &[u8], cause: &str) {
    stops_or_is_reported("id,v\na,v\n", bad, "b,v\nc,\"v\"\n", cause);
}

fn in_json(bad: &[u8], cause: &str) {
    stops_or_is_reported("\n{\"id\":\"a\"}\n", bad, "{\"id\":\"b\"}\n{\"id\":\"c\"}\n", cause);
}

#[test]
fn a_bad_row_stops_the_load_or_is_reported() {
    CSV.into_iter().for_each(|(bad, cause)| in_csv(bad, cause));
    JSON.into_iter().for_each(|(bad, cause)| in_json(bad, cause));
}

#[test]
fn a_row_past_a_limit_is_refused() {
    let huge = "x".repeat(3 << 20);
    in_csv(format!("x,{huge}\n").as_bytes(), "size limit");
    in_csv(format!("x,\"{huge}\"\n").as_bytes(), "size limit");
    in_csv(format!("{},v\n", &huge[..20_000]).as_bytes(), "limit");
    in_json(format!("{{\"id\":\"x\",\"v\":\"{huge}\"}}\n").as_bytes(), "size limit");
    in_json(format!("{{\"id\":\"x\",\"v\":[{}0]}}\n", "0,".repeat(200_000)).as_bytes(), "size limit");

    let nested = |levels| format!("{{\"id\":\"x\",\"v\":{}{}}}\n", "[".repeat(levels), "]".repeat(levels));
    in_json(nested(128).as_bytes(), "depth limit");
    in_json(nested(100_000).as_bytes(), "depth limit");
    Shell::loaded(nested(127), "").run("scan db c").prints(&nested(127));
}

#[test]
fn an_unclosed_quote_swallows_no_rows() {
    let (shell, rows) = (Shell::new(), format!("7,{}\n", "x".repeat(1000)).repeat(3000));
    let ran = shell.load(format!("a,b\n1,\"y\n{rows}"), "--memory 4MiB --on-error skip");
    ran.ok().says(&["line 2", "not closed", "3,000 rows", "1 rejected"]);
    assert!(shell.run("get db c 1").ok().out.starts_with(r#"{"a":7,"#));
}

#[test]
fn a_repeated_header_is_no_row() {
    let (shell, joined) = (Shell::new(), "\u{feff}a,n\nx,1\n\u{feff}a,n\ny,2\n");
    shell.load(joined, "").fails(&["line 3", "header is repeated"]);
    shell.load(joined, "--on-error skip").ok();
    assert_eq!(shell.documents(), [r#"{"a":"x","n":1}"#, r#"{"a":"y","n":2}"#]);
}

#[test]
fn a_bad_record_in_an_array_is_numbered() {
    Shell::new().load(r#"[{},{"a":NaN},{}]"#, "--on-error skip").ok().says(&["line 1: record 2", "NaN", "2 rows"]);
}

#[test]
fn a_cut_file_is_named_and_creates_no_database() {
    for content in ["a,b\n1,2\n3", "a,b\n1,2\n3,\"4", "{}\n{}\n{\"a\":1", "[\n{},\n{\"a\":", "[\n{},\n{}"] {
        let shell = Shell::new();
        let ran = shell.load(content, "").fails(&["in: line 3"]);
        assert!(ran.err.contains("may be cut") || ran.err.contains("not closed"), "{}", ran.err);
        assert!(!shell.path("db").exists());
    }
}

#[test]
fn a_broken_array_is_never_skipped_over() {
    for (content, cause) in
        [("[{} {}]", "comma is missing"), ("[{},]", "no record after"), ("[{}][{}]", "follows the end")]
    {
        Shell::new().load(content, "--on-error skip").fails(&[cause]);
    }
}

#[test]
fn rejects_never_overwrite_an_input_or_the_database() {
    let shell = Shell::loaded("a\nx\n", "");
    for name in ["in", "./db"] {
        shell.run(&format!("load db c in --on-error skip --rejects {name}")).exits(2).says(&["--rejects"]);
    }
    assert_eq!((shell.read("in").as_str(), shell.documents().len()), ("a\nx\n", 1));
}

#[test]
fn rejects_overwrite_only_earlier_rejects() {
    let shell = Shell::new();
    shell.write("notes", "precious\n");
    shell.load("a,b\nx,y\n", "--on-error skip --rejects notes").exits(2).says(&["--rejects", "other data"]);
    assert_eq!(shell.read("notes"), "precious\n");
    for _ in 0..2 {
        shell.load("a,b\nx,y\nx,y\nx,y,z\n", "--on-error skip --rejects rejects").ok();
        assert_eq!(shell.read("rejects").lines().count(), 1);
    }
}
