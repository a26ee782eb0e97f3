//! What every later release must keep: the commands and flags, and what a load stores.

use overspill::{Budget, Database, Uniqueness};

use crate::shell::Shell;

const STORED: &str = r#"{"overspill_load":{"version":1,"id":["zip","n"],"last_row_number":0,"types":{"km":"float","n":"integer","ok":"bool","zip":"text"}}}"#;

/// The usage of `command` and of those under it, and each flag with its default and its values.
fn describe(shell: &Shell, command: &str, listing: &mut Vec<String>) {
    let help = shell.run(&format!("{command} -h")).ok().out;
    // Beside a long flag, the description takes a line of its own.
    let help = help.replace(&format!("\n{}", " ".repeat(10)), "  ");
    for section in help.split("\n\n") {
        let entries = section.lines().skip(1).map(str::trim);
        if let Some(usage) = section.strip_prefix("Usage:") {
            listing.extend(usage.lines().map(|line| line.trim().replace(".exe", "")));
        } else if section.starts_with("Commands:") {
            for name in entries.filter_map(|entry| entry.split(' ').next()).filter(|name| *name != "help") {
                describe(shell, &format!("{command} {name}"), listing);
            }
        } else {
            for entry in entries.filter(|entry| !entry.starts_with("-h, --help")) {
                let (flag, description) = entry.split_once("  ").unwrap_or((entry, ""));
                // A default that is given in prose may be reworded.
                let is_fixed = |note: &&str| note.starts_with("possible values: ") || note.matches(' ').count() == 1;
                let notes = description.split(['[', ']']).skip(1).step_by(2).filter(is_fixed);
                let notes: String = notes.map(|note| format!(" [{note}]")).collect();
                if flag.starts_with('-') || !notes.is_empty() {
                    listing.push(format!("overspill{command}: {flag}{notes}"));
                }
            }
        }
    }
}

#[test]
fn the_commands_and_flags_are_as_listed() {
    let absent = [("publish results", cfg!(feature = "publish")), ("worker cluster", cfg!(feature = "cluster"))];
    let absent: Vec<_> = absent.iter().filter(|(_, built)| !built).flat_map(|(names, _)| names.split(' ')).collect();
    let is_built = |line: &&str| !line.split([' ', ':']).nth(1).is_some_and(|name| absent.contains(&name));
    let listed: Vec<_> = include_str!("flags.txt").lines().filter(is_built).collect();

    let mut actual = Vec::new();
    describe(&Shell::new(), "", &mut actual);
    let gone: Vec<_> = listed.iter().filter(|line| !actual.iter().any(|other| other == *line)).collect();
    let new: Vec<_> = actual.iter().filter(|line| !listed.contains(&line.as_str())).cloned().collect();
    assert!(gone.is_empty() && new.is_empty(), "flags.txt has {gone:#?}, and lacks:\n{}\n", new.join("\n"));
}

#[test]
fn other_spellings_of_values_stay() {
    let types = "--type a=string --type b=int --type c=number --type d=boolean";
    let expected = [r#"{"a":"1","b":1,"c":1.0,"d":true}"#];
    assert_eq!(
        Shell::loaded(r#"{"a":1,"b":1,"c":1,"d":1}"#, &format!("--format ndjson {types}")).documents(),
        expected
    );
    for (mark, document) in [(",", r#"{"a":1.234,"b":1}"#), (".", r#"{"a":1234,"b":1}"#)] {
        assert_eq!(
            Shell::loaded("a\tb\n1,234\t1\n", &format!("--format tab --decimal {mark}")).documents(),
            [document]
        );
    }
}

fn open(shell: &Shell) -> Database {
    Database::open(shell.path("db"), &Budget::default()).unwrap()
}

/// A shell whose collection has `metadata` and no documents.
fn with_metadata(metadata: &str) -> Shell {
    let shell = Shell::new();
    let mut transaction = open(&shell).begin().unwrap();
    transaction.get_or_create_collection("c").unwrap().set_metadata(&mut transaction, metadata).unwrap();
    transaction.commit().unwrap();
    shell
}

fn metadata(shell: &Shell) -> String {
    let transaction = open(shell).begin().unwrap();
    String::from_utf8(transaction.collection("c").unwrap().metadata(&transaction).unwrap()).unwrap()
}

#[test]
fn a_load_stores_exactly_this() {
    let shell = Shell::loaded("zip,n,km,ok\n00501,1,1.5,true\n", "--id zip,n --unique km --index ok,n");
    assert_eq!(metadata(&shell), STORED);
    let transaction = open(&shell).begin().unwrap();
    let indexes = transaction.collection("c").unwrap().indexes(&transaction).unwrap();
    let indexes: Vec<_> = indexes.iter().map(|index| (index.name(), index.uniqueness())).collect();
    assert_eq!(indexes, [("km", Uniqueness::Unique), ("ok,n", Uniqueness::Plain)]);

    let numbered = r#"{"overspill_load":{"version":1,"id":[],"last_row_number":2,"types":{"v":"text"}}}"#;
    assert_eq!(metadata(&Shell::loaded("v\na\nb\n", "")), numbered);

    let flagged = r#"{"overspill_load":{"version":1,"id":[],"last_row_number":1,"types":{"v":"text"},"stated_types":["v"],"null":["NA"]}}"#;
    assert_eq!(metadata(&Shell::loaded("v\n1\n", "--type v=text --null NA")), flagged);
}

#[test]
fn a_load_follows_what_is_stored() {
    let shell = with_metadata(STORED);
    shell.load("zip,n,km\n10001,2,3\n", "").ok();
    shell.run("get db c 10001/2").prints("{\"zip\":\"10001\",\"n\":2,\"km\":3.0}\n");
}

#[test]
fn what_a_load_cannot_read_is_never_overwritten() {
    for (stored, cause) in [
        (r#"{"overspill_load":{"version":2}}"#, "needs a newer overspill"),
        (r#"{"overspill_load":{"version":1,"id":7}}"#, "cannot be read"),
    ] {
        let shell = with_metadata(stored);
        shell.load("v\na\n", "").fails(&[cause]);
        assert_eq!(metadata(&shell), stored);
    }
    let shell = with_metadata("another program's");
    shell.load("v\na\n", "").ok().says(&["not remembered"]);
    assert_eq!(metadata(&shell), "another program's");
}
