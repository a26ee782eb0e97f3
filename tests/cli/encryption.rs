//! Keys from a file and from the environment.

use overspill::{Budget, Database, SecretKey};

use crate::shell::{Ran, Shell};

const KEY: &str = "a0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebf";
const PEOPLE: &str = "id,city\na,Kristiansand\n";
const DOCUMENT: &str = "{\"id\":\"a\",\"city\":\"Kristiansand\"}\n";

/// `db` is encrypted under the file `key`, and `other` is another key.
fn encrypted() -> Shell {
    let shell = Shell::new();
    shell.write("key", KEY);
    shell.run("key new other").ok();
    shell.load(PEOPLE, "--id id --index city --key-file key").ok();
    shell
}

fn with_variable(shell: &Shell, value: &str, line: &str) -> Ran {
    shell.command(line).env("OVERSPILL_KEY", value).output().unwrap().into()
}

fn is_readable(shell: &Shell, name: &str) -> bool {
    std::fs::read(shell.path(name)).unwrap().windows(12).any(|bytes| bytes == b"Kristiansand")
}

#[track_caller]
fn shows_no_key(ran: Ran) {
    let shown = (ran.out + &ran.err).to_lowercase();
    assert!((0..KEY.len() - 8).all(|at| !shown.contains(&KEY[at..at + 8])), "{shown}");
}

#[test]
fn every_command_takes_the_key_from_a_file_or_the_environment() {
    let lines = [
        "load db c in --replace-all",
        "load db c in --replace-all --dry-run",
        "get db c a",
        "find db c city=Kristiansand",
        "scan db c",
        "index db c id",
        "kv put db k a 1",
        "kv get db k a",
        "kv scan db k",
        "kv delete db k a",
        "kv delete-range db k --all",
        "stats db",
        "check db",
        "backup db copy",
        "compact db",
        #[cfg(feature = "publish")]
        "publish db c --store store --name noetl://t/p/results/1/s/0/0/1",
        "delete db c a",
        "drop db c",
    ];
    let (by_file, by_variable) = (encrypted(), encrypted());
    assert!(!is_readable(&by_file, "db"));
    for line in lines {
        by_file.run(line).fails(&["db is encrypted", "--key-file", "OVERSPILL_KEY"]);
        shows_no_key(by_file.run(&format!("{line} --key-file key")).ok());
        shows_no_key(with_variable(&by_variable, KEY, line).ok());
    }
}

#[test]
fn the_digits_are_the_bytes_of_the_librarys_key() {
    let (shell, key) = (encrypted(), SecretKey::new(std::array::from_fn(|at| 0xa0 + at as u8)));
    let database = Database::builder().key(key).open(shell.path("db"), &Budget::default()).unwrap();
    assert_eq!(database.check().unwrap().records(), 1);
}

#[test]
fn a_wrong_key_is_refused_with_its_source() {
    let shell = encrypted();
    shell.run("get db c a --key-file other").fails(&["another key", "came from --key-file"]);
    with_variable(&shell, &shell.read("other"), "get db c a").fails(&["another key", "came from OVERSPILL_KEY"]);
    with_variable(&shell, &shell.read("other"), "get db c a --key-file key").prints(DOCUMENT);

    shell.run("kv put plain k a 1").ok();
    shows_no_key(with_variable(&shell, KEY, "kv put plain k a 2").fails(&["is not encrypted", "OVERSPILL_KEY"]));
    shell.run("kv get plain k a").prints("1\n");
}

#[test]
fn a_key_file_works_however_it_was_saved() {
    let shell = encrypted();
    let wrapped = format!("{}\n{}\n", &KEY[..60], &KEY[60..]);
    let texts = [format!("{KEY}\n"), format!("\u{feff}{KEY}\r\n"), format!(" {KEY} \n\n"), KEY.to_uppercase(), wrapped];
    let utf16 = format!("\u{feff}{KEY}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        shell.write("saved", saved);
        shell.run("get db c a --key-file saved").prints(DOCUMENT);
    }
}

#[test]
fn what_is_no_key_creates_no_database_and_is_not_shown() {
    let shell = Shell::new();
    for (text, cause) in [
        ("", "is empty"),
        (&KEY[1..], "has 63 digits"),
        (&format!("{KEY}\n{KEY}"), "has 128 digits"),
        (&format!("KEY={KEY}"), "has other characters"),
    ] {
        shell.write("bad", text);
        shows_no_key(shell.run("kv put db k a 1 --key-file bad").fails(&["key file bad", "64 hexadecimal", cause]));
        shows_no_key(with_variable(&shell, text, "kv put db k a 1").fails(&["OVERSPILL_KEY", cause]));
    }
    shell.write("bad", format!("{KEY}{}1", " ".repeat(5000)));
    shell.run("kv put db k a 1 --key-file bad").fails(&["too long"]);
    shell.load(PEOPLE, "--dry-run --key-file missing").fails(&["key file missing"]);
    shows_no_key(shell.run(&format!("kv put db k a 1 --key-file {KEY}")).fails(&["looks like a key"]));
    shows_no_key(shell.run(&format!("kv put db k a 1 --key {KEY}")).exits(2));
    shows_no_key(shell.run(&format!("kv put db k a 1 --key={KEY}")).exits(2));
    assert!(!shell.path("db").exists());
}

#[test]
fn a_new_key_is_private_and_replaces_nothing() {
    let shell = Shell::new();
    let (ran, key) = (shell.run("key new first").prints(""), shell.read("first"));
    assert!(key.len() == 65 && !ran.err.contains(key.trim()));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&shell.path("first").metadata().unwrap()) & 0o777, 0o600);
    shell.run("key new first").fails(&["already exists"]);
    shell.run("key new second").ok();
    assert!(shell.read("first") == key && shell.read("second") != key);
    shell.run("key new -").exits(2);
    shell.run("key new no/folder").fails(&["no/folder"]);
}

#[test]
fn only_the_new_key_opens_a_database_after_a_change() {
    let shell = encrypted();
    shell.run("key change db --new-key-file other").fails(&["no key was given"]);
    shell.run("key change db --key-file other --new-key-file other").fails(&["another key"]);
    shell.run("key change db --key-file key --new-key-file in").fails(&["key file in"]);
    shows_no_key(shell.run("key change db --key-file key --new-key-file other").ok());
    shell.run("get db c a --key-file key").fails(&["another key"]);
    shell.run("get db c a --key-file other").prints(DOCUMENT);

    shell.run("kv put plain k a 1").ok();
    shell.run("key change plain --new-key-file key").fails(&["not encrypted", "backup --new-key-file"]);
}

#[test]
fn a_backup_keeps_changes_loses_or_gains_a_key() {
    let shell = encrypted();
    for (backup, copy, key) in [
        ("db same --key-file key", "same", "--key-file key"),
        ("db changed --key-file key --new-key-file other", "changed", "--key-file other"),
        ("db plain --key-file key --unencrypted", "plain", ""),
        ("plain gained --new-key-file other", "gained", "--key-file other"),
    ] {
        shell.run(&format!("backup {backup}")).ok();
        for tried in ["--key-file key", "--key-file other", ""] {
            let ran = shell.run(&format!("get {copy} c a {tried}"));
            _ = if tried == key { ran.prints(DOCUMENT) } else { ran.fails(&["encrypted"]) };
        }
    }
    shell.run("backup db both --key-file key --new-key-file other --unencrypted").exits(2);
}
