//! Commands on a file of format version 1.

use crate::shell::{Ran, Shell};

const OLD: &[u8] = include_bytes!("../released/54d2084/collection");
const KILLED: &[u8] = include_bytes!("../released/54d2084/killed");

fn with(database: &[u8]) -> Shell {
    let shell = Shell::new();
    shell.write("db", database);
    shell.write("in", "id,email,team\nnew,new@example.com,0\n");
    shell
}

fn is_unchanged(shell: &Shell, database: &[u8]) -> bool {
    std::fs::read(shell.path("db")).unwrap() == database
}

fn has_draft(shell: &Shell) -> bool {
    shell.path("").read_dir().unwrap().any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with('.'))
}

#[test]
fn only_a_command_that_writes_upgrades() {
    for old in [OLD, KILLED] {
        let shell = with(old);
        let before = shell.run("scan db people").ok().out;
        for line in ["check db", "stats db", "index db people", "backup db copy", "load db people in --dry-run"] {
            shell.run(line).ok();
        }
        shell.run("key new key").ok();
        shell.run("key change db --new-key-file key").fails(&["not encrypted"]);
        shell.write("taken", "id,email,team\nnew,1@example.com,0\n");
        shell.run("load db people taken --dry-run").fails(&["email"]);
        assert!(is_unchanged(&shell, old));

        shell.run("load db people in").ok();
        assert!(!is_unchanged(&shell, old));
        shell.run("scan copy people").prints(&before);
        shell.run("scan db people").prints(&(before + "{\"id\":\"new\",\"email\":\"new@example.com\",\"team\":0}\n"));
    }
}

#[test]
fn damage_is_one_line_of_error_and_the_file_stays() {
    for step in [97, 4096] {
        let mut damaged = OLD.to_vec();
        damaged.iter_mut().skip(4096).step_by(step).for_each(|byte| *byte ^= 4);
        let shell = with(&damaged);
        for line in ["get db people p1", "load db people in", "compact db"] {
            assert_eq!(shell.run(line).fails(&["db", "damaged"]).err.lines().count(), 1);
            assert!(is_unchanged(&shell, &damaged) && !has_draft(&shell));
        }
    }
}

#[test]
fn of_processes_that_upgrade_together_none_undoes_anothers_commit() {
    for race in 0..20 {
        let shell = with([OLD, KILLED][race % 2]);
        let puts = ["a", "b", "c"].map(|key| (key, shell.command(&format!("kv put db k {key} 1")).spawn().unwrap()));
        let puts = puts.map(|(key, child)| (key, Ran::from(child.wait_with_output().unwrap())));
        assert!(puts.iter().any(|(_, put)| put.status == Some(0)), "{puts:?}");
        for (key, put) in puts {
            let get = shell.run(&format!("kv get db k {key}"));
            if put.status == Some(0) {
                get.prints("1\n");
            } else {
                put.fails(&["process"]);
                get.fails(&["has no key"]);
            }
        }
        assert!(!has_draft(&shell));
        shell.run("scan db people --count").prints("257\n");
    }
}

/// The key file is a pipe, which holds the command between its watch for signals and its opening.
#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_ends_a_command_that_is_still_opening() {
    use std::io::Write;

    let shell = Shell::new();
    shell.run("key new key").ok();
    shell.run("kv put db k a 1 --key-file key").ok();
    assert!(shell.program("mkfifo").arg("pipe").status().unwrap().success());
    let compact = shell.command("compact db --key-file pipe").spawn().unwrap();
    let mut pipe = std::fs::File::create(shell.path("pipe")).unwrap();
    assert!(shell.program("sh").args(["-c", &format!("kill -INT {}", compact.id())]).status().unwrap().success());
    pipe.write_all(shell.read("key").as_bytes()).unwrap();
    drop(pipe);
    Ran::from(compact.wait_with_output().unwrap()).exits(130).says(&["nothing was changed"]);
}
