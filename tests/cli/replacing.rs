//! `load --replace-all`.

use crate::shell::Shell;

#[test]
fn the_collection_becomes_the_file_and_keeps_its_id_and_indexes() {
    let shell =
        Shell::loaded("id,mail,city,old\na,x,Oslo,1\nb,y,Bern,2\nc,z,Oslo,3\n", "--id id --unique mail --index city");
    let corrected = "id,city,mail\nd,Rome,z\nb,Oslo,x\na,Bern,y\n";
    shell.load(corrected, "--replace-all").ok().says(&["Loaded 3 rows", "in place of 3 documents"]);
    shell.run("scan db c --format csv").prints(corrected);
    shell.run("get db c c").exits(1);
    shell.run("index db c --format csv").prints("fields,unique\nmail,true\ncity,false\n");
    assert_eq!(shell.run("find db c city=Oslo --fields id").prints("{\"id\":\"b\"}\n").err, "");
    shell.run("check db").ok();

    shell.load("ID,Mail\ne,x\n", "--replace-all").ok().says(&["no row has `city`"]);
    shell.run("get db c e").prints("{\"id\":\"e\",\"mail\":\"x\"}\n");
}

#[test]
fn a_load_that_fails_or_rehearses_leaves_the_old_documents() {
    let shell = Shell::loaded("id,mail\na,x\nb,y\n", "--id id --unique mail");
    let old = shell.documents();
    shell.load("id,mail\nb,p\nb,q\n", "--replace-all").fails(&["line 3", "line 2"]);
    shell.load("id,mail\nc,p\nd,p\n", "--replace-all").fails(&["must be unique"]);
    shell.load("\n", "--replace-all").fails(&["in: the file is empty"]);
    shell.load("id,mail\nc,p\n", "--replace-all --id mail").fails(&["IDs from `id`"]);
    shell.load("id,mail\nc,p\n", "--replace-all --dry-run").ok().says(&["in place of 2 documents"]);
    assert_eq!(shell.documents(), old);
}

#[test]
fn numbered_rows_start_again() {
    let shell = Shell::loaded("v\na\nb\n", "--replace-all");
    shell.load("v\nc\n", "--replace-all").ok();
    shell.run("scan db c --with-id").prints("{\"_id\":\"1\",\"v\":\"c\"}\n");
    shell.load("v\n", "--replace-all").ok();
    shell.run("scan db c --count").prints("0\n");
}

#[test]
fn types_follow_the_correction_unless_a_flag_set_them() {
    let shell = Shell::loaded("zip,kg,note\n10001,1O,NA\n", "--type zip=text --null NA");
    for warnings in [1, 0] {
        let ran = shell.load("zip,kg,note\n10001,10,NA\n", "--replace-all").ok();
        assert_eq!(ran.err.matches("`kg` was text and is now integer").count(), warnings, "{}", ran.err);
        assert_eq!(shell.documents(), [r#"{"zip":"10001","kg":10,"note":null}"#]);
    }
}
