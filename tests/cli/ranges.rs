//! Comparisons in `find` and `delete --where`.

use crate::queries::ids;
use crate::shell::Shell;

const DELAYS: &str = r#"{"id":"a","from":"JFK","delay":-5}
{"id":"b","from":"JFK","delay":120}
{"id":"c","from":"JFK","delay":120.5}
{"id":"d","from":"EWR","delay":300}
{"id":"e","from":"JFK","delay":null}
{"id":"f","from":"JFK","delay":"late"}
{"id":"g","from":"LGA"}
{"id":"h","from":"JFK","delay":true}
{"id":"i","from":"JFK","delay":[200]}
"#;

const PARCELS: &str = "id,kg,zip,ok\na,9,00501,true\nb,10,10001,false\nc,,9,true\n";

#[test]
fn comparisons_give_the_same_with_any_index() {
    for indexes in ["", "--index delay", "--index from,delay", "--unique delay,id --index from"] {
        let shell = Shell::loaded(DELAYS, &format!("--id id {indexes}"));
        for (conditions, expected) in [
            ("delay>=120", "bcd"),
            ("delay␣>␣120.0", "cd"),
            ("delay<120", "a"),
            ("delay<=120", "ab"),
            ("from=JFK delay>=120", "bc"),
            ("delay>-5 delay<300", "bc"),
            ("delay>0 delay>200", "d"),
            ("delay>=120 delay=300", "d"),
            ("delay>a", "f"),
            ("from>EWR from<=LGA delay<0", "a"),
            ("delay!=120", "acdfhi"),
            ("from!=JFK delay!=null", "d"),
        ] {
            let mut found: Vec<_> = ids(&shell, &format!("find db c {conditions}")).chars().collect();
            found.sort_unstable();
            assert_eq!(String::from_iter(found), expected, "{indexes}: {conditions}");
            assert_eq!(shell.count(conditions), expected.len() as u64, "{indexes}: {conditions}");
        }
        for conditions in ["delay>200 delay<100", "delay>0 delay<z", "delay>=null"] {
            assert_eq!(shell.count(conditions), 0, "{indexes}: {conditions}");
        }
    }
}

#[test]
fn a_range_uses_an_index_also_after_equalities() {
    let shell = Shell::loaded("id,from,delay\na,JFK,9\nb,JFK,7\nc,EWR,8\nd,JFK,1\n", "--index from --index from,delay");
    assert_eq!(ids(&shell, "find db c delay>5 from=JFK"), "ba");
    assert_eq!(shell.run("find db c from<F").ok().err, "");
    shell.run("find db c delay>5").ok().says(&["scanning", "`delay`"]);
    shell.run("find db c from!=JFK").ok().says(&["scanning", "`!=` uses no index"]);
}

#[test]
fn a_value_of_another_type_gets_a_warning() {
    let (csv, json) = (Shell::loaded(PARCELS, ""), Shell::loaded(r#"{"kg":9,"ok":true}"#, ""));
    for shell in [&csv, &json] {
        for condition in ["kg>=2h", "kg=heavy", "kg==9", "ok=maybe", "ok>7"] {
            shell.run(&format!("find db c {condition} --count")).prints("0\n").says(&["warning", "does not fit"]);
        }
        shell.run("find db c kg>null --count").prints("0\n").says(&["warning", "null"]);
    }
    csv.run("find db c kg=9.5 --count").prints("0\n").says(&["`9.5` does not fit `kg`, which holds integers"]);
    for (condition, count) in
        [("kg>9.5", 1), ("kg>=09", 2), ("kg=9.0", 1), ("ok>no", 2), ("zip=9", 1), ("zip<\"1\"", 1)]
    {
        let ran = csv.run(&format!("find db c {condition} --count")).prints(&format!("{count}\n"));
        assert!(!ran.err.contains("warning"), "{}", ran.err);
    }
}

#[test]
fn digits_are_compared_as_text_in_a_text_column_with_a_warning() {
    for content in ["day\n2023-12-31\n2024-01-05\n", "{\"day\":\"2023-12-31\"}\n{\"day\":\"2024-01-05\"}"] {
        let shell = Shell::loaded(content, "");
        shell.run("find db c day>=2024").prints("{\"day\":\"2024-01-05\"}\n").says(&["`day` holds text", "\"2024\""]);
        assert!(!shell.run("find db c day>=2024-01 --count").prints("1\n").err.contains("warning"));
    }
}

#[test]
fn a_number_that_stands_for_null_is_still_a_bound() {
    let shell = Shell::loaded("t\n-999\n-5\n3\n", "--null -999");
    assert_eq!([shell.count("t>-999"), shell.count("t=-999"), shell.count("t!=-999")], [2, 1, 2]);
}

#[test]
fn names_and_values_may_hold_the_signs() {
    let shell = Shell::loaded("a,a>b,a!,km<5\n<x>,1,2,3\n", "");
    for condition in ["a=<x>", "a>b=1", "a!=2", "km<5>=3"] {
        assert_eq!(shell.count(condition), 1, "{condition}");
    }
    shell.run("find db c a<>1").exits(2).says(&["!="]);
    shell.run("find db c aa>=1").fails(&["`aa`"]);
}

#[test]
fn delete_takes_conditions() {
    for indexes in ["", "--index from,delay"] {
        let shell = Shell::loaded(DELAYS, &format!("--id id {indexes}"));
        for deleted in ["Deleted 2 documents", "Deleted 0 documents"] {
            shell.run("delete db c --where from=JFK --where delay>=120").ok().says(&[deleted]);
        }
        assert_eq!(ids(&shell, "scan db c"), "adefghi");
        shell.run("check db").ok();
        shell.run("delete db c a --where from=JFK").exits(2);
        shell.run("delete db c").exits(2);
    }
}

#[test]
fn delete_reaches_every_page_of_matches() {
    let rows: String = (0..30_000).map(|n| format!("{n}\n")).collect();
    let shell = Shell::loaded(format!("n\n{rows}"), "--index n");
    shell.run("delete db c --where n>0 --memory 4MiB").ok().says(&["Deleted 29,999 documents"]);
    assert_eq!(shell.documents(), [r#"{"n":0}"#]);
}

#[test]
fn delete_refuses_a_condition_that_may_match_more_than_was_meant() {
    let shell = Shell::loaded(PARCELS, "--id id");
    for condition in ["kg!=9kg", "zip>=10000", "kg<x", "weight>1"] {
        shell.run(&format!("delete db c --where {condition}")).exits(1);
    }
    shell.run("delete db c --where kg=9kg").ok().says(&["warning", "Deleted 0"]);
    shell.run("delete db c --where zip>=\"10000\"").ok().says(&["Deleted 2"]);
    assert_eq!(ids(&shell, "scan db c"), "a");
}
