//! Commands that start together on a path that does not exist yet.

use crate::shell::{Ran, Shell};

#[test]
fn a_command_that_fails_never_removes_the_commit_of_another() {
    let shell = Shell::new();
    shell.write("bad.csv", "a,b\n1,2,3\n");
    let mut acknowledged = 0;
    for race in 0..120 {
        let mut lines = [format!("load db{race} c bad.csv"), format!("kv put db{race} k key value")];
        lines.rotate_left(race % 2);
        let mut ran = lines.map(|line| shell.command(&line).spawn().unwrap()).map(|child| child.wait_with_output());
        ran.rotate_left(race % 2);
        let [load, put] = ran.map(|output| Ran::from(output.unwrap()));
        assert_ne!(load.status, Some(0));
        if put.status == Some(0) {
            acknowledged += 1;
            assert_eq!(shell.run(&format!("kv get db{race} k key")).ok().out.trim(), "value", "race {race}");
        }
    }
    assert!(acknowledged > 0);
}
