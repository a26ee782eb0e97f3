use crate::shell::Shell;

const QUAKES: &str = r#"{"id":"a","p":{"net":"ci","mag":2,"code":"37"}}
{"id":"b","p":{"net":"ak","mag":2.0,"code":"38"}}
{"id":"c","p":{"net":"ci","mag":1.5,"code":null}}
{"id":"d","p":{"net":"ci","mag":2}}
"#;

#[track_caller]
pub fn ids(shell: &Shell, line: &str) -> String {
    let id = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["id"].as_str().unwrap().to_owned();
    shell.run(line).ok().out.lines().map(id).collect()
}

#[test]
fn find_gives_the_same_with_any_index() {
    for indexes in ["", "--index p.net", "--index p.mag,p.net --index p.code", "--index p.net,p.code --unique id"] {
        let shell = Shell::loaded(QUAKES, &format!("--id id {indexes}"));
        for (conditions, expected) in [
            ("p.net=ci", "acd"),
            ("p.mag=2", "abd"),
            ("P.Mag=2.0 p.net=ci", "ad"),
            ("p.code=37", "a"),
            ("p.code=null", "cd"),
            ("id=b p.net=ak", "b"),
        ] {
            let mut found: Vec<_> = ids(&shell, &format!("find db c {conditions}")).chars().collect();
            found.sort_unstable();
            assert_eq!(String::from_iter(found), expected, "{indexes}: {conditions}");
            assert_eq!(shell.count(conditions), expected.len() as u64, "{indexes}: {conditions}");
        }
        assert_eq!(ids(&shell, "find db c p.net=ci --limit 2").len(), 2);
        assert_eq!(shell.count("p.net=ci p.net=ak"), 0);
    }
}

#[test]
fn find_says_when_it_scans() {
    let shell = Shell::loaded(QUAKES, "--index p.net,p.mag");
    assert_eq!(shell.run("find db c p.net=ci").ok().err, "");
    shell.run("find db c p.mag=2").ok().says(&["scanning", "overspill index"]);
    shell.run("index db c p.mag").ok();
    assert_eq!(shell.run("find db c p.mag=2").ok().err, "");
}

#[test]
fn scan_pages_in_both_directions() {
    let shell = Shell::loaded(QUAKES, "--id id");
    shell.run("scan db c").prints(QUAKES);
    for (flags, expected) in
        [("--after b", "cd"), ("--reverse --limit 3", "dcb"), ("--reverse --after c", "ba"), ("--limit 0", "")]
    {
        assert_eq!(ids(&shell, &format!("scan db c {flags}")), expected);
    }
    shell.run("scan db c --count").prints("4\n");
    shell.run("scan db c --after a --count").prints("3\n");
    shell.run("delete db c b").ok();
    assert_eq!(ids(&shell, "scan db c --after b"), "cd");
}

#[test]
fn what_is_not_there_exits_1_with_near_names() {
    let shell = Shell::new();
    shell.pipe(QUAKES.as_bytes(), "load db quakes - --id id").ok();
    shell.run("get db quakes z").fails(&["`z`"]);
    shell.run("scan db quakes --after z").fails(&["`z`"]);
    shell.run("find db quakes p.net=zz").fails(&["no document"]);
    shell.run("scan db quaks").fails(&["did you mean `quakes`?"]);
    shell.run("find db quakes net=ci").fails(&["did you mean `p.net`?"]);
    shell.run("find db quakes p.net").exits(2);
}

#[test]
fn only_load_and_put_create_a_database() {
    let shell = Shell::new();
    for line in [
        "get db c a",
        "find db c a=1",
        "scan db c",
        "delete db c a",
        "drop db c",
        "index db c a",
        "kv get db k a",
        "kv scan db k",
        "kv delete db k a",
        "stats db",
        "check db",
        "backup db copy",
        "compact db",
    ] {
        shell.run(line).fails(&["db"]);
        assert!(!shell.path("db").exists(), "{line}");
    }
}
