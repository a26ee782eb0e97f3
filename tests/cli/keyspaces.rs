use crate::shell::Shell;

#[test]
fn put_get_delete_and_scan() {
    let shell = Shell::new();
    for pair in ["b/1 one", "a zero", "b/2 -2"] {
        shell.run(&format!("kv put db stock {pair}")).ok();
    }
    shell.run("kv get db stock b/1").prints("one\n");
    shell.run("kv scan db stock --limit 1").prints("{\"key\":\"a\",\"value\":\"zero\"}\n");
    shell.run("kv scan db stock --prefix b/ --reverse --format csv").prints("key,value\nb/2,-2\nb/1,one\n");
    shell.run("kv scan db stock --after -1 --limit 1 --format csv").prints("key,value\na,zero\n");
    shell.run("kv delete db stock b/1").ok();
    shell.run("kv scan db stock --after a --format csv").prints("key,value\nb/2,-2\n");

    shell.run("kv get db stock b/1").fails(&["`b/1`"]);
    shell.run("kv delete db stock b/1").fails(&["`b/1`"]);
    shell.run("kv scan db stok").fails(&["did you mean `stock`?"]);
    shell.run("drop db stock --keyspace").ok();
    shell.run("kv scan db stock").exits(1);
}

#[test]
fn any_bytes_pass_through_hex_and_standard_input() {
    let shell = Shell::new();
    shell.pipe(b"\xff\n", "kv put db k 00ff --hex").ok();
    shell.run("kv get db k 00FF --hex").prints("ff0a\n");
    shell.run("kv scan db k --hex").prints("{\"key\":\"00ff\",\"value\":\"ff0a\"}\n");
    shell.run("kv scan db k --format csv").prints("key,value\n\\x00ff,\\xff0a\n");
    shell.run("kv get db k 0g --hex").exits(2);
}

const KEYS: [&str; 5] = ["-2", "a", "b/1", "b/2", "c"];

fn with_keys() -> Shell {
    let shell = Shell::new();
    KEYS.iter().for_each(|key| _ = shell.run(&format!("kv put db k {key} v")).ok());
    shell
}

fn keys(shell: &Shell, bounds: &str) -> Vec<String> {
    let rows = shell.run(&format!("kv scan db k --format csv --raw {bounds}")).ok().out;
    rows.lines().skip(1).map(|row| row.replace(",v", "")).collect()
}

#[test]
fn a_range_deletion_removes_what_the_scan_prints() {
    for (bounds, left) in [
        ("--prefix b/", "-2 a c"),
        ("--prefix 622f --hex", "-2 a c"),
        ("--prefix z", "-2 a b/1 b/2 c"),
        ("--after -2", "-2"),
        ("--after b/1 --reverse", "b/1 b/2 c"),
        ("--prefix b/ --after b/1", "-2 a b/1 c"),
    ] {
        let shell = with_keys();
        let scanned = keys(&shell, bounds).len();
        shell.run(&format!("kv delete-range db k {bounds}")).ok().says(&[&format!("Deleted {scanned} key")]);
        assert_eq!(keys(&shell, "").join(" "), left, "{bounds}");
        shell.run("check db").ok();
    }
}

#[test]
fn only_all_deletes_every_key() {
    let shell = with_keys();
    for slip in
        ["", "--prefix=", "--after=", "--prefix= --after a", "--after --hex", "--reverse", "--prefix b --limit 1", "b/"]
    {
        shell.run(&format!("kv delete-range db k {slip}")).exits(2);
    }
    shell.run("kv delete-range db k --all --prefix b").exits(2);
    shell.run("kv delete-range missing k --all").exits(1);
    assert_eq!(keys(&shell, ""), KEYS);
    shell.run("kv delete-range db k --all").ok().says(&["Deleted 5 keys"]);
    assert_eq!(keys(&shell, ""), [""; 0]);
}
