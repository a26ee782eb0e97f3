//! Nothing is changed silently.

use crate::shell::Shell;

/// Enough rows to fill the sample, then `last`.
fn past_the_sample(last: &str) -> String {
    format!("n,late,text\n{}{last}", format!("1,,{}\n", "x".repeat(1100)).repeat(1000))
}

#[test]
fn what_only_looks_like_a_number_stays_text() {
    let csv = "zip,hex,long,land,day,phone,n,x,ok\n\
               00501,1E5000,1234567890123456789012345,NA,01/02/2024,+4722,-3,2,TRUE\n\
               10001,00D0EF,1,NO,2024-02-01,+4733,,2.5,false\n";
    let shell = Shell::loaded(csv, "");
    let first = r#"{"zip":"00501","hex":"1E5000","long":"1234567890123456789012345","land":"NA","day":"01/02/2024","phone":"+4722","n":-3,"x":2.0,"ok":true}"#;
    let second = r#"{"zip":"10001","hex":"00D0EF","long":"1","land":"NO","day":"2024-02-01","phone":"+4733","n":null,"x":2.5,"ok":false}"#;
    assert_eq!(shell.documents(), [first, second]);
    for condition in
        ["zip=00501", "zip=10001", "hex=1E5000", "land=NA", "x=2", "x=2.0", "n=-3.0", "n=null", "n=", "ok=true"]
    {
        assert_eq!(shell.count(condition), 1, "{condition}");
    }
    assert_eq!(shell.count("zip=501"), 0);
}

#[test]
fn a_null_marker_is_suggested_but_never_assumed() {
    let (csv, shell) = ("n\n1\n2\nNA\n", Shell::new());
    shell.load(csv, "").ok().says(&["`n` is text", "line 4", "--null NA"]);
    assert_eq!(shell.documents()[0], r#"{"n":"1"}"#);
    assert_eq!(Shell::loaded(csv, "--null NA").documents(), [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":null}"#]);
}

#[test]
fn dressed_numbers_are_read_or_pointed_out() {
    let shell = Shell::new();
    let ran = shell.load("item,a,b,c\nx,\u{2212}5,$1.50,(7)\nTotal,\u{2212}5,$1.50,7-\n", "").ok();
    ran.says(&["`b` is text", "`c` is text", "line 3: the last row, `Total`"]);
    assert_eq!(shell.documents()[0], r#"{"item":"x","a":-5,"b":"$1.50","c":"(7)"}"#);
}

#[test]
fn a_late_cell_that_does_not_fit_is_text_with_one_warning() {
    let shell = Shell::new();
    let ran = shell.load(past_the_sample("007,5,a\nmany,6,b\n"), "").ok().says(&["line 1002", "`007`", "column `n`"]);
    assert_eq!(ran.err.matches("warning").count(), 1, "{}", ran.err);
    shell.run("find db c n=007").prints("{\"n\":\"007\",\"late\":\"5\",\"text\":\"a\"}\n");
}

#[test]
fn a_declared_type_converts_or_refuses() {
    let flags = "--type A=integer --type b=text --type c=bool";
    let expected = [r#"{"a":7,"b":"1.50","c":true}"#];
    assert_eq!(Shell::loaded("a,b,c\n007,1.50,yes\n", flags).documents(), expected);
    assert_eq!(Shell::loaded(r#"{"a":"007","b":1.50,"c":1}"#, flags).documents(), expected);
    Shell::new().load("a,b,c\n1,,\n1.5,,\n", flags).fails(&["line 3", "`1.5`", "integer"]);
}

#[test]
fn a_later_load_keeps_the_types() {
    let shell = Shell::loaded("zip,n\n00501,1\n", "");
    shell.load("zip,n\n10001,1.5\n", "").ok();
    assert_eq!(shell.documents()[1], r#"{"zip":"10001","n":1.5}"#);
}

#[test]
fn json_numbers_are_exact_or_text() {
    let shell = Shell::new();
    let exact = r#"{"s":"-1 \"2\\","a":[18446744073709551615,-9223372036854775808,0.30000000000000004,1e-7]}"#;
    let json = format!("{exact}\n{{\"big\":18446744073709551616,\"b\":{{\"fine\":0.1234567890123456789}}}}");
    shell.load(json, "").ok().says(&["line 2", "`big`", "`b.fine`", "kept as text"]);
    assert_eq!(shell.documents(), [exact, r#"{"big":"18446744073709551616","b":{"fine":"0.1234567890123456789"}}"#]);
    shell.load(r#"{"a":1e999}"#, "").fails(&["line 1", "out of range"]);
}

#[test]
fn an_id_is_text_as_written() {
    for content in ["id\n1.50\n1.5\n", "{\"id\":1.50}\n{\"id\":1.5}"] {
        Shell::loaded(content, "--id id").run("get db c 1.50 1.5").prints("{\"id\":1.5}\n{\"id\":1.5}\n");
    }
    let shell = Shell::loaded("a,b\nx/y,z\nx,y/z\nx\\,y\n", "--id a,b");
    shell.run(r"get db c x\/y/z").prints("{\"a\":\"x/y\",\"b\":\"z\"}\n");
    shell.run(r"get db c x/y\/z").prints("{\"a\":\"x\",\"b\":\"y/z\"}\n");
    shell.run(r"get db c x\\/y").ok();
}
