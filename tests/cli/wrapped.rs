//! JSON whose rows are inside an object.

use crate::shell::Shell;

const ROWS: [&str; 2] = [r#"{"id":1,"n":"a"}"#, r#"{"id":2,"n":"b"}"#];

#[test]
fn the_flag_is_suggested_and_finds_the_rows() {
    let rows = ROWS.join(",");
    for (content, path) in [
        (format!(r#"{{"total":2,"items":[{rows}]}}"#), "items"),
        (
            format!("{{\r\n \"a\": \"]}}\\\"\",\r\n \"it\\u0065ms\" : [\r\n{rows}\r\n],\r\n \"b\": null\r\n}}\r\n"),
            "items",
        ),
        (format!(r#"{{"x":{{"hits":[1]}},"hits":{{"max":1.5,"hits":[{rows}],"y":[[]]}},"z":0}}"#), "hits.hits"),
    ] {
        Shell::new().load(&content, "").ok().says(&["1 row", &format!("pass --records {path}\n")]);
        let shell = Shell::new();
        let ran = shell.load(&content, &format!("--records {path} --id ID")).ok();
        assert!(!ran.err.contains("warning"), "{}", ran.err);
        assert_eq!(shell.documents(), ROWS);
    }
}

#[test]
fn each_of_several_objects_gives_its_rows() {
    let pages = format!("{{\"data\":[{}]}}\n{{\"data\":[]}}\n{{\"data\":[{}]}}\n", ROWS[0], ROWS[1]);
    assert_eq!(Shell::loaded(&pages, "--records data").documents(), ROWS);
    assert!(!Shell::new().load(&pages, "").ok().err.contains("warning"));
}

#[test]
fn neither_the_rows_nor_their_neighbours_must_fit_in_memory() {
    let list = vec![format!("{{\"v\":\"{}\"}}", "x".repeat(1000)); 1500].join(",\r\n");
    let (shell, content) = (Shell::new(), format!("{{\"other\":[{list}],\"rows\":[{list},\r\n7]}}"));
    shell.load(&content, "--memory 4MiB").fails(&["--records other"]);
    shell.load(&content, "--memory 4MiB --records rows --on-error skip").ok().says(&["1,500 rows", "line 3000"]);
}

#[test]
fn a_wrong_path_or_a_broken_object_stops_the_load() {
    for (content, cause) in [
        (r#"{"date":[{}]}"#, "did you mean `date`?"),
        (r#"{"data":{"a":1}}"#, "not an array"),
        (r#"[{"data":[]}]"#, "no object"),
        (r#"{"data":[{}]"#, "may be cut"),
        (r#"{"a":[1,"#, "invalid JSON"),
        (r#"{"a" 1,"data":[{}]}"#, "invalid JSON"),
        (r#"{"data":[{}],}"#, "invalid JSON"),
        (r#"{"data":[{}],"data":[{}]}"#, "`data` twice"),
    ] {
        Shell::new().load(content, "--records data --on-error skip").fails(&["in: line 1", cause]);
    }
}
