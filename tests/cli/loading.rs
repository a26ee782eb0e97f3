use crate::shell::{FLIGHTS, Shell};

#[test]
fn the_sample_spills_and_loads_twice() {
    let shell = Shell::new();
    let flags = "--id time_hour,carrier,flight --index tailnum --index origin,dest --null NA --memory 4MiB --on-conflict replace";
    let first = shell.load(FLIGHTS, flags).ok().says(&["27,004 rows", "spill", "peak memory"]);
    assert!(!first.err.contains(" 0 spills") && !first.err.contains("warning"), "{}", first.err);
    shell.load(FLIGHTS, flags).ok().says(&["27,004 replaced"]);

    assert_eq!(
        [shell.count("tailnum=N725MQ"), shell.count("origin=JFK dest=LAX"), shell.count("tailnum=null")],
        [65, 937, 155]
    );
    assert!(shell.run("get db c 2013-01-01T10:00:00Z/UA/1545").ok().out.contains(r#""dep_time":517,"#));
    let as_loaded = str::from_utf8(FLIGHTS).unwrap().replace(",NA,", ",,").replace(",NA,", ",,");
    assert!(shell.run("scan db c --format csv").ok().out == as_loaded);
    shell.run("check db").ok();
}

#[test]
fn a_repeated_id_names_both_lines_and_files() {
    let shell = Shell::new();
    shell.write("one", "id,v\na,\"two\nlines\"\n\nb,x\n");
    shell.write("two", "id,v\nc,x\nb,y\n");
    shell.run("load db c one two --id id").fails(&["two: line 3", "`b`", "line 5 of one", "--on-conflict"]);
    shell.run("load db c one --id id").ok();
    shell.run("load db c two").fails(&["line 3", "already in the collection"]);
}

#[test]
fn conflicts_are_skipped_or_replaced() {
    let csv = "id,v\na,1\nb,2\na,3\n";
    let shell = Shell::new();
    shell.load(csv, "--id id --on-conflict skip").ok().says(&["2 rows", "1 skipped", "3 read"]);
    assert_eq!(shell.documents(), [r#"{"id":"a","v":1}"#, r#"{"id":"b","v":2}"#]);

    let shell = Shell::loaded(csv, "--id id --index v --on-conflict replace");
    assert_eq!(shell.documents(), [r#"{"id":"a","v":3}"#, r#"{"id":"b","v":2}"#]);
    assert_eq!([shell.count("v=1"), shell.count("v=3")], [0, 1]);
}

#[test]
fn a_unique_index_holds_across_loads() {
    let shell = Shell::new();
    shell.load("id,mail\na,x\nb,\nc,\nd,x\n", "--id id --unique mail").fails(&["line 5", "line 2", "mail"]);
    shell.load("id,mail\na,x\nb,\nc,\n", "--id id --unique mail").ok();
    shell.load("id,mail\nd,x\n", "--on-conflict replace").fails(&["line 2", "`a`"]);
    shell.load("id,mail\nd,x\ne,y\n", "--on-conflict skip").ok().says(&["1 skipped"]);
    assert_eq!(shell.documents().len(), 4);
}

#[test]
fn numbered_rows_continue_across_loads() {
    let shell = Shell::loaded("v\na\nb\n", "");
    shell.run("delete db c 2").ok();
    shell.load("v\nc\n", "").ok();
    shell.run("scan db c --with-id").prints("{\"_id\":\"1\",\"v\":\"a\"}\n{\"_id\":\"3\",\"v\":\"c\"}\n");
    shell.load("v\nd\n", "--id v").fails(&["numbered"]);
}

#[test]
fn a_collection_remembers_its_id_and_indexes() {
    let shell = Shell::loaded("id,v\na,1\n", "--id id --index v");
    shell.load("v,id\n1,b\n", "").ok();
    assert_eq!(shell.run("find db c v=1 --count").prints("2\n").err, "");
    shell.load("id,v\nc,2\n", "--id v").fails(&["`id`"]);
    shell.load("v\n2\n", "").fails(&["`id`"]);
}

#[test]
fn a_dry_run_checks_everything_and_changes_nothing() {
    let shell = Shell::new();
    shell.load("id\na\n", "--id id --dry-run").ok().says(&["1 row", "nothing was changed"]);
    assert!(!shell.path("db").exists());
    shell.run("load nowhere/db c in --dry-run").fails(&["nowhere"]);
    shell.load("id\na\n", "--id id").ok();
    shell.load("id\na\n", "--dry-run").fails(&["already"]);
    shell.load("id\nb\n", "--dry-run").ok();
    assert_eq!(shell.documents().len(), 1);
}

#[test]
fn a_misspelt_field_gets_the_near_names() {
    for content in ["tailnum,origin\nx,y\n", r#"{"tailnum":"x","origin":"y"}"#] {
        for flags in ["--id tailnun", "--index origin,tailnun", "--unique tailnun", "--type tailnun=text"] {
            Shell::new().load(content, flags).fails(&["`tailnun`", "did you mean `tailnum`?"]);
        }
    }
    let late = format!("{}{{\"late\":1}}\n", "{\"early\":\"................................\"}\n".repeat(4000));
    assert_eq!(Shell::loaded(late, "--index late").count("late=1"), 1);
}

#[test]
fn limits_and_missing_files_are_named() {
    let shell = Shell::new();
    shell.load(FLIGHTS, "--memory 4MiB --temp-limit 10KiB").fails(&["--temp-limit"]);
    shell.run("load db c in --memory 4MiB --temp-dir nowhere").fails(&["nowhere"]);
    shell.run("load db c in absent.csv").fails(&["absent.csv"]);
    for flags in ["--memory 1MiB", "--memory lots", "--type x", "--encoding klingon", "--delimiter ab", "--nonsense"] {
        shell.run(&format!("load db c in {flags}")).exits(2);
    }
    assert!(!shell.path("db").exists());

    shell.write("notes.csv", "a,b\n1,2\n");
    shell.run("load notes.csv c in").fails(&["notes.csv"]);
    assert_eq!(shell.read("notes.csv"), "a,b\n1,2\n");
}
