//! The command line. Each step is a process of its own, which knows only the store and the name.

use overspill::publish::Layout;

use crate::minio::Minio;
use crate::place::{Place, name, names, noise, publish};
use crate::proxy::{Fate, Proxy};
use crate::records::snapshot;
use crate::retention::fill;
use crate::shell::Shell;
use crate::uploads::LARGE_BYTES;

const FLIGHTS: &[u8] = include_bytes!("../../data/flights-sample.csv");
const NAME: &str = "noetl://t_acme/p_gen/results/1/a/0/0/1";
const PROJECT: &str = "--tenant t_acme --project p_gen";

on_both_stores! {
    flights_are_published_read_and_restored,
    keyspaces_and_files_are_published_and_listed,
    old_results_expire,
    a_file_is_written_out_and_deleted_in_any_layout,
    a_topology_stands_in_for_the_registration,
}

fn flights_are_published_read_and_restored(place: &Place) {
    let (writer, reader) = (Shell::new(place), Shell::new(place));
    writer.write("flights.csv", FLIGHTS);
    writer.ok("load db c flights.csv --index tailnum --index origin,dest");
    writer.says(&format!("publish db c --name {NAME} --layout dated --memory 4MiB"), 0, "published");

    for flags in ["--with-id", "--after 100 --reverse --limit 7 --format csv"] {
        assert!(reader.ok(&format!("results scan {NAME} {flags}")) == writer.ok(&format!("scan db c {flags}")));
    }
    assert_eq!(reader.ok(&format!("results get {NAME} 20000")), writer.ok("get db c 20000"));
    reader.says(&format!("results get {NAME} 0x"), 1, "has no document with the ID `0x`");
    reader.says(&format!("results scan {NAME} --prefix 1"), 1, "holds documents");

    reader.says(&format!("results restore {NAME} db copy"), 0, "27,004 documents and 2 indexes");
    let found = reader.run("find db copy origin=JFK dest=LAX --count");
    assert_eq!((&found.stdout[..], &found.stderr[..]), (&b"937\n"[..], &b""[..]));
    reader.says(&format!("results restore {NAME} db copy"), 1, "copy");
}

fn keyspaces_and_files_are_published_and_listed(place: &Place) {
    let (shell, legacy) = (Shell::new(place), "noetl://execution/1/result/stock/9");
    shell.ok("kv put db stock apples 3");
    shell.ok("kv put db stock pears 4");
    shell.write("part.parquet", "PAR1");
    let child = name(-2, "b");
    shell.ok(&format!("publish db stock --keyspace --name {NAME} --legacy {legacy}"));
    shell.ok(&format!("publish --file part.parquet --name {child} --parent 1"));

    assert_eq!(shell.ok(&format!("results get {legacy} 7065617273 --hex")), "34\n");
    assert_eq!(shell.ok(&format!("results scan {NAME} --reverse")), shell.ok("kv scan db stock --reverse"));
    shell.ok(&format!("results restore {NAME} db copy"));
    assert_eq!(shell.ok("kv scan db copy"), shell.ok("kv scan db stock"));

    let url = format!("{}/t_acme/p_gen/results/1/children/-2/b/0/0/1.parquet", place.url);
    assert_eq!(shell.ok(&format!("results locate {child}")), format!("{url}\n"));
    assert_eq!(
        shell.ok(&format!("results list -2 {PROJECT}")),
        format!(r#"{{"name":"{child}","bytes":4,"url":"{url}"}}"#) + "\n"
    );
    for execution in ["", "1"] {
        assert_eq!(shell.ok(&format!("results list {execution} {PROJECT}")).lines().count(), 2);
    }
    let said = format!("error: {url}: it is no sealed result, but another kind of file or one cut short\n");
    for line in [format!("scan {child}"), format!("get {child} a"), format!("restore {child} db c")] {
        shell.says(&format!("results {line}"), 1, &said);
    }
    shell.ok("kv put db stock plums 5");
    shell.says(&format!("publish db stock --keyspace --name {NAME}"), 1, "other contents");

    place.write("t_acme/p_gen/executions/1.json", "cut");
    assert_eq!(
        shell.says(&format!("results get {NAME} apples"), 0, "warning: looked only under the flat prefix"),
        "3\n"
    );
}

fn old_results_expire(place: &Place) {
    let (shell, expire) = (Shell::new(place), format!("results expire {PROJECT} --older-than"));
    fill(place, Layout::Dated, "2001-02-03T00:00:00Z", 1);
    let (keys, bucket) = (place.keys(), format!("{}/t_acme/p_gen/results/2001/02/03\n", place.url));
    shell.says(&format!("{expire} 30"), 2, "30d");
    shell.says(&format!("{expire} 4000000000w"), 0, "removed 0 results");
    assert_eq!(shell.says(&format!("{expire} 30d --dry-run"), 0, "would remove 2 results"), bucket);
    assert_eq!(place.keys(), keys);
    assert_eq!(shell.says(&format!("{expire} 30d"), 0, "removed 2 results"), bucket);
    assert_eq!(place.keys(), [""; 0]);
}

fn a_file_is_written_out_and_deleted_in_any_layout(place: &Place) {
    let shell = Shell::new(place);
    for (id, layout, len) in [(1, "flat", 0), (2, "dated", LARGE_BYTES), (3, "cell", 100)] {
        let (result, neighbour, legacy) = (name(id, "a"), name(id, "b"), format!("noetl://execution/{id}/result/a/1"));
        let bytes = noise(1, len);
        shell.write("a.bin", &bytes);
        shell.ok(&format!("publish --file a.bin --name {neighbour} --layout {layout}"));
        shell.ok(&format!("publish --file a.bin --name {result} --legacy {legacy}"));
        let written = shell.run(&format!("results cat {result}"));
        assert!(written.status.success() && written.stdout == bytes && written.stderr.is_empty(), "{layout}");

        shell.says(&format!("results delete {legacy}"), 0, &format!("deleted {result}"));
        for command in ["cat", "delete"] {
            shell.says(&format!("results {command} {result}"), 1, "there is no result");
        }
        shell.ok(&format!("publish --file - --extension csv --name {result}"));
        shell.ok(&format!("results delete {result}"));
        assert_eq!(names(place.open().list(result.execution())), [neighbour]);
    }
}

fn a_topology_stands_in_for_the_registration(place: &Place) {
    // Neither names a store, and the reader does not even have the default folder.
    let [writer, reader] = [(); 2].map(|()| Shell::with(place.variables()));
    let cell = format!("env = 'e', region = 'r', name = 'c', shards = [[0, 255]], store = '{}'", place.url);
    [&writer, &reader].iter().for_each(|shell| shell.write("t.toml", format!("cell = [{{ {cell} }}]")));
    writer.ok("kv put db stock apples 3");
    writer.ok(&format!("publish db stock --keyspace --name {NAME} --topology t.toml"));

    let results = |line: &str| reader.ok(&format!("results {line} --topology t.toml"));
    assert_eq!(results(&format!("get {NAME} apples")), "3\n");
    assert_eq!(results(&format!("scan {NAME}")), writer.ok("kv scan db stock"));
    assert_eq!(results(&format!("locate {NAME}")), writer.ok(&format!("results locate {NAME}")));
    assert_eq!(results(&format!("list 1 {PROJECT}")), writer.ok(&format!("results list {PROJECT}")));
    reader.says(&format!("results cat {NAME} --topology t.toml --store typo"), 1, "typo does not exist");
    results(&format!("delete {NAME}"));
    reader.says(&format!("results cat {NAME} --topology t.toml"), 1, "or in the cell \"c\"");
    assert_eq!(place.keys(), [""; 0]);
}

#[test]
fn a_flag_that_is_ignored_and_an_unknown_parent_are_warned_of() {
    let place = Place::folder();
    let shell = Shell::new(&place);
    shell.write("a.txt", "a");
    for cell in ["a", "b"] {
        shell.write(cell, format!("cell = [{{ env = 'e', region = 'r', name = '{cell}', shards = [[0, 255]] }}]"));
    }
    let flat = "is ignored: execution 1 keeps its flat prefix t_acme/p_gen/results/1/";
    for (id, flags, warning) in [
        (1, "", None),
        (1, "--layout flat", None),
        (1, "--layout dated", Some(format!("--layout dated {flat}"))),
        (1, "--topology a", Some(format!("--topology {flat}"))),
        (2, "--parent 1", None),
        (3, "--parent 1 --layout cell", Some(format!("--layout cell {flat}"))),
        (4, "--layout dated --topology a", Some("--topology is ignored with --layout dated".into())),
        (4, "", None),
        (5, "--topology a", None),
        (5, "--topology b", Some("--topology is ignored: execution 5 keeps its cell prefix noetl/".into())),
        (6, "--topology a --parent 5", None),
        (7, "--parent 99", Some("--parent 99 was unknown, and is now registered at t_acme/p_gen/results/99/".into())),
    ] {
        let output = shell.run(&format!("publish --file a.txt --name {} {flags}", name(id, "a")));
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{flags}: {said}");
        assert_eq!(said.matches("warning: ").count(), usize::from(warning.is_some()), "{flags}: {said}");
        assert!(warning.is_none_or(|words| said.contains(&words)), "{flags}: {said}");
    }
    let dated = Shell::with(vec![("OVERSPILL_STORE", &place.url), ("STORAGE_DATE_LAYOUT_ENABLED", "true")]);
    let line = format!("publish --file - --extension txt --name {}", name(1, "b"));
    dated.says(&line, 0, &format!("STORAGE_DATE_LAYOUT_ENABLED {flat}"));
}

#[test]
fn a_listing_that_finds_nothing_says_where_it_looked() {
    let place = Place::folder();
    let shell = Shell::new(&place);
    publish(&place.open(), &name(1, "a"));
    let project = format!("for --tenant `default` and --project `default` in {}", place.url);
    assert_eq!(shell.says("results list", 0, &format!("found no results of any registered execution {project}")), "");
    assert_eq!(shell.says(&format!("results list 2 {PROJECT}"), 0, "found no results of execution 2 for"), "");
    assert_eq!(shell.run(&format!("results list {PROJECT}")).stderr, b"");
}

#[test]
fn mistakes_are_explained_and_leave_nothing() {
    let place = Place::folder();
    let shell = Shell::new(&place);
    shell.ok("kv put db stock apples 3");
    shell.write("bad.toml", "shard_count = 4\ncell = []");
    for (line, status, words) in [
        (format!("publish db stok --keyspace --name {NAME}"), 1, "did you mean `stock`"),
        (format!("publish none c --name {NAME}"), 1, "none"),
        (format!("publish db --name {NAME}"), 2, "COLLECTION"),
        (format!("publish --file none.csv --name {NAME}"), 1, "none.csv"),
        (format!("publish --file - --name {NAME}"), 2, "--extension"),
        (format!("publish db stock --keyspace --name {NAME} --topology bad.toml"), 1, "shard 0 is in no cell"),
        ("publish db stock --keyspace --name noetl://t/p/results/1/../0/0/1".to_owned(), 2, "step"),
        ("results list --tenant execution".to_owned(), 2, "legacy"),
        ("results list --store typo".to_owned(), 1, "typo does not exist"),
        (format!("results restore {NAME} new.db c"), 1, "there is no result"),
    ] {
        shell.says(&line, status, words);
    }
    assert_eq!(place.keys(), [""; 0]);
    assert!(!shell.folder.path().join("new.db").exists());
}

#[test]
fn a_deletion_is_shown_as_null_and_is_not_found() {
    let place = Place::folder();
    let shell = Shell::new(&place);
    place.open().publish_records(&name(1, "a"), &snapshot([("gone", None::<&str>)])).unwrap();
    assert_eq!(shell.ok(&format!("results scan {NAME}")), "{\"key\":\"gone\",\"value\":null}\n");
    shell.says(&format!("results get {NAME} gone"), 1, "has no key `gone`");
}

#[test]
fn the_default_store_is_a_folder_and_s3_needs_keys() {
    let proxy = Proxy::start(Minio::shared().address);
    let endpoint = proxy.endpoint();
    let shell = Shell::with(vec![("AWS_ENDPOINT_URL", &endpoint)]);
    shell.write("a.txt", "a");
    shell.says(&format!("publish --file a.txt --name {NAME}"), 0, "/overspill-results/t_acme/");
    shell.says(&format!("publish --file a.txt --name {NAME} --store s3://results"), 1, "set AWS_ACCESS_KEY_ID");
    assert_eq!(proxy.take_traffic().0, [""; 0]);
}

#[test]
fn the_timeout_can_be_set() {
    let (place, proxy) = (Place::minio(), Proxy::start(Minio::shared().address));
    let endpoint = proxy.endpoint();
    let shell = Shell::with([place.variables(), vec![("AWS_ENDPOINT_URL", &endpoint)]].concat());
    proxy.set_rule(|_| Fate::Stall(0));
    shell.says(&format!("results list --store {} --s3-timeout 200ms", place.url), 1, "did not answer within 200ms");
    for bad in ["0s", "5", "soon"] {
        shell.says(&format!("results list --s3-timeout {bad}"), 2, "such as 500ms");
    }
}
