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
    for ids in [["1.10", "1.1"], ["1.50", "2.00"], ["1e3", "7"], ["TRUE", "false"], ["1,234", "1,235"]] {
        let shell = Shell::loaded(format!("id;n\n{};1\n{};1\n", ids[0], ids[1]), "--id id");
        for id in ids {
            shell.run(&format!("get db c {id}")).prints(&format!("{{\"id\":\"{id}\",\"n\":1}}\n"));
        }
    }
    let shell = Shell::new();
    shell.load("{\"id\":1.10}\n{\"id\":1.1}\n{\"id\":7}", "--id id").ok().says(&["line 1", "`1.10`", "kept as text"]);
    shell.run("get db c 1.10 1.1 7").prints("{\"id\":\"1.10\"}\n{\"id\":1.1}\n{\"id\":7}\n");

    let shell = Shell::loaded("a,b\nx/y,z\nx,y/z\nx\\,y\n", "--id a,b");
    shell.run(r"get db c x\/y/z").prints("{\"a\":\"x/y\",\"b\":\"z\"}\n");
    shell.run(r"get db c x/y\/z").prints("{\"a\":\"x\",\"b\":\"y/z\"}\n");
    shell.run(r"get db c x\\/y").ok();
}

#[test]
fn codes_that_differ_in_a_last_zero_stay_text() {
    for (csv, later) in [("v\n1.10\n2\n1.1\n", "1.1"), ("v;n\n1,1;\n2;\n1,10;\n", "1,10")] {
        let shell = Shell::new();
        shell.load(csv, "").ok().says(&["`v` is text", "line 4", "--type 'v=float'"]);
        assert!(shell.documents()[2].starts_with(&format!(r#"{{"v":"{later}""#)));
        assert_eq!(shell.count(&format!("v={later}")), 1);
    }
    assert_eq!(Shell::loaded("v\n1.10\n1.1\n", "--type v=float").count("v=1.1"), 2);
}

#[test]
fn zeros_that_pad_a_number_are_dropped_quietly() {
    let shell = Shell::new();
    let ran = shell.load("price,mag\n1.50,2\n2.00,2.0\n3.25,1.25\n4,1.5\n", "").ok();
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    assert_eq!(shell.documents()[0], r#"{"price":1.5,"mag":2.0}"#);
    assert_eq!([shell.count("price=1.50"), shell.count("mag=2.0")], [1, 2]);
}

#[test]
fn a_dropped_zero_that_pads_nothing_gets_one_warning() {
    let late = past_the_sample("1.10,,\n1.20,,\n").replacen("1,,", "1.1,,", 1);
    for (csv, line) in [("n\n1.9\n1.10\n1.20\n", "line 3"), ("n\n1.10\n1.9\n", "line 3"), (&late, "line 1002")] {
        let ran = Shell::new().load(csv, "").ok().says(&[line, "`1.10` loses its last zero", "--type 'n=text'"]);
        assert_eq!(ran.err.matches("warning").count(), 1, "{}", ran.err);
    }
    Shell::loaded("n\n0.5\n", "").load("n\n1.1\n1.10\n", "").ok().says(&["`1.10` loses its last zero"]);
}

#[test]
fn a_code_that_is_read_as_an_exponent_is_pointed_out() {
    Shell::new().load("hex\n1234\n12E3\n", "").ok().says(&["line 3", "`12E3`", "--type 'hex=text'"]);
    assert!(!Shell::new().load("x\n1.2E+04\n1e-7\n", "").ok().err.contains("warning"));
}

#[test]
fn a_code_never_finds_the_number_that_it_resembles() {
    for flags in ["", "--index zip"] {
        for first in ["zip\n501\n", "zip\n501\n0.5\n", "{\"zip\":501}"] {
            let shell = Shell::loaded(first, flags);
            assert_eq!([shell.count("zip=00501"), shell.count("zip=+501")], [0, 0], "{first:?}");
            shell.load("zip\n00501\n", "").ok();
            shell.run("find db c zip=00501").prints("{\"zip\":\"00501\"}\n");
            assert_eq!([shell.count("zip=501"), shell.count("zip=501.0")], [1, 1], "{first:?}");
        }
    }
}

#[test]
fn a_collection_remembers_what_stands_for_null() {
    let shell = Shell::loaded("v\nNA\n", "--null NA --null ?");
    shell.load("v\nNA\n?\n", "").ok();
    shell.load(r#"{"v":"NA"}"#, "").ok();
    assert_eq!([shell.count("v=null"), shell.count("v=NA")], [4, 4]);
    assert!(shell.run("stats db --json").ok().out.contains(r#""null":["NA","?"]"#));

    shell.load("v\nNA\n-\n", "--null -").ok();
    shell.load("v\n-\n", "--null=").ok();
    shell.load("v\n-\n", "").ok();
    assert_eq!(shell.documents()[4..], [r#"{"v":"NA"}"#, r#"{"v":null}"#, r#"{"v":"-"}"#, r#"{"v":"-"}"#]);
}

#[test]
fn digits_that_only_spell_a_double_out_are_a_float() {
    let shell = Shell::new();
    let ran = shell.load(format!("x,y\n{:.18e},{:.60}\n", 0.3, 0.7), "").ok();
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    shell.load(format!("{{\"x\":{:.20}}}", 0.3), "").ok();
    assert_eq!(shell.documents(), [r#"{"x":0.3,"y":0.7}"#, r#"{"x":0.3}"#]);
}

#[test]
fn a_fraction_that_a_double_would_round_is_text_with_a_warning() {
    let long = format!("0.{}", "3".repeat(70_000));
    for (other, exact) in [("2.5", "66.6666666666666667"), ("2,5", "66,6666666666666667"), (&long, &long)] {
        let (shell, csv) = (Shell::new(), format!("n;v\n1;{exact}\n2;{other}\n"));
        shell.load(&csv, "").ok().says(&["`v` is text", "line 2", "--type 'v=float'"]);
        assert_eq!(shell.documents()[0], format!(r#"{{"n":1,"v":"{exact}"}}"#));
    }
    assert_eq!(Shell::loaded("v\n66.6666666666666667\n", "--type v=float").documents(), [r#"{"v":66.66666666666667}"#]);
}

#[test]
fn floats_that_json_lacks_are_named_and_can_be_null() {
    let (shell, json) = (Shell::new(), r#"{"s":"NaN \" Infinity é","a":[NaN,2],"b":-Infinity,"c":3}"#);
    shell.load(json, "").fails(&["line 1", "`NaN` is not JSON", "--null NaN"]);
    shell.load(json, "--null NaN").fails(&["`-Infinity` is not JSON"]);
    shell.load(json, "--null NaN --null -Infinity").ok();
    assert_eq!(shell.documents(), [r#"{"s":"NaN \" Infinity é","a":[null,2],"b":null,"c":3}"#]);
    shell.load(r#"{"a":NaN,}"#, "").fails(&["invalid JSON"]);
}
