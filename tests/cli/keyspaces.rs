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
