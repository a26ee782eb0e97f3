//! `overspill cluster load`.

use std::fs;

use crate::failures::{FLAGS, PROGRAM};
use crate::fleet::Fleet;
use crate::minio::Minio;
use crate::proxy::{Fate, Proxy};

fn fleet(files: &[(&str, &str)]) -> Fleet {
    let mut fleet = Fleet::new(PROGRAM, None, 3, FLAGS);
    files.iter().for_each(|(name, text)| fs::write(fleet.dir.path().join(name), text).unwrap());
    fleet.spawn();
    fleet
}

#[track_caller]
fn says(fleet: &Fleet, line: &str, status: i32, part: &str) {
    let outcome = fleet.run(&format!("cluster {line} --timeout 2min"));
    assert!(outcome.0 == status && outcome.1.contains(part), "{line}: {outcome:?}");
}

fn count(fleet: &Fleet) -> u64 {
    fleet.run("cluster scan --count --timeout 2min").1.trim().parse().unwrap()
}

/// More than fits in the least memory, or in one batch for each shard.
fn long_table() -> String {
    let rows = (0..6000).map(|n| format!("{n},{}\n", format!("x{n:04}").repeat(200)));
    format!("n,text\n{}", String::from_iter(rows))
}

#[test]
fn documents_are_stored_as_json_under_their_ids() {
    let csv = ("a.csv", "zip;part;km\r\n00501;a/b;1,5\r\n10001;é.>;NA\r\n");
    let fleet = fleet(&[csv, ("b.jsonl", r#"{"zip":"7","part":2,"deep":{"list":[1,null]}}"#)]);
    fleet.client().put("7/2", "older").unwrap();
    says(&fleet, "load a.csv b.jsonl --id zip,part --null NA", 0, "Loaded 3 rows");
    let get = |key| String::from_utf8(fleet.client().get(key).unwrap().unwrap()).unwrap();
    assert_eq!(get(r"00501/a\/b"), r#"{"zip":"00501","part":"a/b","km":1.5}"#);
    assert_eq!(get("10001/é.>"), r#"{"zip":"10001","part":"é.>","km":null}"#);
    assert_eq!(get("7/2"), r#"{"zip":"7","part":2,"deep":{"list":[1,null]}}"#);
    assert_eq!(count(&fleet), 3);
}

#[test]
fn a_bad_row_or_a_repeated_id_stores_nothing_unless_told_what_to_do() {
    let large = format!("id,v\nlarge,{}\n{},v\nfine,v\n", "v".repeat(512 << 10), "k".repeat(20_000));
    let files = [("a.csv", "id,v\na,first\nb,x\na,last\n"), ("b.csv", "id,v\nb,x\n"), ("large.csv", &large)];
    let fleet = fleet(&files);
    says(&fleet, "load a.csv", 2, "--id");
    says(&fleet, "load a.csv --id id --index v", 2, "no indexes");
    says(&fleet, "load a.csv --id idd", 1, "idd");
    says(&fleet, "load b.csv none.csv --id id", 1, "none.csv");
    says(&fleet, "load a.csv --id id", 1, "a.csv: line 4: the ID `a` repeats that of line 2; see --on-conflict");
    says(&fleet, "load b.csv a.csv --id id", 1, "repeats that of line 2 of b.csv");
    says(&fleet, "load b.csv large.csv --id id", 1, "large.csv: line 2: its JSON has");
    assert_eq!(count(&fleet), 0);

    for (action, summary, kept) in [("skip", "1 skipped", "first"), ("replace", "1 replaced", "last")] {
        says(&fleet, &format!("load a.csv --id id --on-conflict {action}"), 0, summary);
        says(&fleet, "get a", 0, kept);
    }
    says(&fleet, "load large.csv --id id --on-error skip --rejects bad.jsonl", 0, "2 rejected");
    assert!(fs::read_to_string(fleet.dir.path().join("bad.jsonl")).unwrap().contains("ID of 20000 bytes is too long"));
    assert_eq!(count(&fleet), 3);
}

#[test]
fn a_load_that_fails_half_way_says_so_and_can_be_repeated() {
    let minio = Minio::shared();
    let (mut fleet, proxy) = (Fleet::new(PROGRAM, Some(minio), 3, FLAGS), Proxy::start(minio.address));
    fs::write(fleet.dir.path().join("long.csv"), long_table()).unwrap();
    let mut worker = fleet.worker();
    worker.env("AWS_ENDPOINT_URL", proxy.endpoint());
    fleet.adopt(worker);
    fleet.settle(1);
    proxy.set_rule(
        |request| if request.starts_with("PUT") && request.contains("s0002/log") { Fate::Refuse } else { Fate::Pass },
    );
    let (status, text) = fleet.run("cluster load long.csv --id n --timeout 5s");
    assert!(status == 1 && text.contains("of 6,000 rows are stored, and it is safe to repeat"), "{text}");

    proxy.set_rule(|_| Fate::Pass);
    assert!(count(&fleet) < 6000);
    says(&fleet, "load long.csv --id n --memory 4MiB", 0, "Loaded 6,000 rows");
    assert_eq!(count(&fleet), 6000);
    says(&fleet, "get 5999", 0, "x5999x5999");
}
