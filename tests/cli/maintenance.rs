use serde_json::json;

use crate::shell::{FLIGHTS, Shell};

const PEOPLE: &str = "id,city\na,Oslo\nb,Oslo\nc,Bern\n";

#[test]
fn delete_is_all_or_nothing() {
    let shell = Shell::loaded(PEOPLE, "--id id --index city");
    shell.run("delete db c a z").fails(&["`z`"]);
    assert_eq!(shell.count("city=Oslo"), 2);
    shell.run("delete db c a c a").ok();
    assert_eq!((shell.count("city=Oslo"), shell.documents().len()), (1, 1));
}

#[test]
fn a_dropped_collection_is_forgotten() {
    let shell = Shell::loaded(PEOPLE, "--id id");
    shell.run("drop db c").ok();
    shell.run("scan db c").exits(1);
    shell.load("n\n5\n", "").ok();
    shell.run("get db c 1").prints("{\"n\":5}\n");
}

#[test]
fn indexes_are_added_listed_and_dropped() {
    let shell = Shell::loaded(PEOPLE, "--id id");
    shell.run("index db c city --unique").fails(&["city"]);
    shell.run("index db c citty").fails(&["did you mean `city`?"]);
    shell.run("index db c city").ok();
    shell.run("index db c city").ok().says(&["already"]);
    shell.run("index db c city,id --unique").ok();
    shell.run("index db c --format csv").prints("fields,unique\ncity,false\n\"city,id\",true\n");
    shell.run("index db c city --drop").ok();
    shell.run("index db c --format csv").prints("fields,unique\n\"city,id\",true\n");
    shell.run("index db c").prints("{\"fields\":[\"city\",\"id\"],\"unique\":true}\n");
}

#[test]
fn stats_describe_the_database() {
    let shell = Shell::loaded(PEOPLE, "--id id --index city");
    shell.run("kv put db k a 1").ok();
    let stats: serde_json::Value = serde_json::from_str(&shell.run("stats db --json").ok().out).unwrap();
    let collection = json!({
        "name": "c", "documents": 3, "id": ["id"], "fields": ["id", "city"], "types": {"id": "text", "city": "text"},
        "indexes": [{"fields": ["city"], "unique": false}],
    });
    assert_eq!(stats["collections"], json!([collection]));
    assert_eq!(stats["keyspaces"], json!([{"name": "k", "keys": 1}]));
    assert!(stats["file_bytes"].as_u64().unwrap() > 0);
    assert!(shell.run("stats db").ok().out.contains("3 documents"));
}

#[test]
fn a_backup_is_whole_and_overwrites_nothing() {
    let shell = Shell::loaded(PEOPLE, "--id id --index city");
    shell.run("backup db copy").ok();
    shell.run("check copy").ok();
    shell.run("find copy c city=Oslo --count").prints("2\n");
    shell.run("backup db in").fails(&["in"]);
    assert_eq!(shell.read("in"), PEOPLE);
}

#[test]
fn compact_gives_space_back() {
    let shell = Shell::loaded(PEOPLE, "--id id");
    shell.pipe(FLIGHTS, "load db flights - --null NA").ok();
    let size = || shell.path("db").metadata().unwrap().len();
    let full = size();
    shell.run("drop db flights").ok();
    shell.run("compact db").ok();
    assert!(size() < full / 2, "{} of {full}", size());
    assert_eq!(shell.documents().len(), 3);
}

#[test]
fn check_finds_damage() {
    let shell = Shell::loaded("id,city\na,Kristiansand\n", "--id id");
    let mut file = std::fs::read(shell.path("db")).unwrap();
    let at = file.windows(12).position(|bytes| bytes == b"Kristiansand").unwrap();
    file[at] = b'C';
    shell.write("db", file);
    shell.run("check db").fails(&["damaged"]);
    shell.run("get db c a").fails(&["damaged"]);
}

#[test]
fn a_dash_never_becomes_a_file() {
    let shell = Shell::loaded(PEOPLE, "--id id");
    for line in ["backup db -", "load - c in", "kv put - k a 1"] {
        shell.run(line).exits(2).says(&["./-"]);
    }
    assert_eq!(shell.run("load db c in --on-conflict skip --rejects -").ok().out.lines().count(), 3);
    assert!(!shell.path("-").exists());
    shell.run("backup db ./-").ok();
    shell.run("check ./-").ok();
}
