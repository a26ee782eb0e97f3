//! Signals, terminals and a second process.

use std::io::Write;
use std::process::Child;

use crate::shell::{FLIGHTS, PROGRAM, Ran, Shell};

/// A load that has taken in the sample, far more than a pipe holds, and waits for more.
fn load_in_progress(shell: &Shell) -> Child {
    let mut child = shell.command("load db flights - --null NA --memory 4MiB").spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(FLIGHTS).unwrap();
    child
}

/// Closes the load's input right after the signal, unless the caller has taken it.
fn interrupt(shell: &Shell, load: Child) {
    assert!(shell.program("sh").args(["-c", &format!("kill -INT {}", load.id())]).status().unwrap().success());
    Ran::from(load.wait_with_output().unwrap()).exits(130).says(&["nothing was changed"]);
}

/// What the command shows on a terminal, which util-linux's `script` provides.
fn on_terminal(shell: &Shell, line: &str) -> String {
    in_script(shell, &format!("'{PROGRAM}' {line}"))
}

fn in_script(shell: &Shell, commands: &str) -> String {
    let mut script = shell.program("script");
    script.args(["-qec", commands, "/dev/null"]).env("TERM", "xterm");
    let mut child = script.spawn().unwrap();
    let _open_pipe = child.stdin.take();
    Ran::from(child.wait_with_output().unwrap()).ok().out
}

#[test]
fn ctrl_c_changes_nothing_whether_the_pipe_stays_open_or_closes() {
    let shell = Shell::new();
    let mut load = load_in_progress(&shell);
    let _open_pipe = load.stdin.take();
    interrupt(&shell, load);
    assert!(!shell.path("db").exists());

    shell.load("v\nx\n", "").ok();
    interrupt(&shell, load_in_progress(&shell));
    shell.run("scan db flights").exits(1);
    assert_eq!(shell.documents().len(), 1);
}

#[test]
fn reads_work_beside_a_load() {
    let shell = Shell::loaded("v\nx\n", "--index v");
    let load = load_in_progress(&shell);
    for line in ["get db c 1", "find db c v=x", "scan db c", "index db c", "stats db", "check db", "backup db copy"] {
        shell.run(line).ok();
    }
    shell.run("scan db flights").exits(1);
    shell.run("delete db c 1").fails(&["db"]);
    Ran::from(load.wait_with_output().unwrap()).ok();
    shell.run("scan db flights --count").prints("27004\n");
}

#[test]
fn a_killed_load_leaves_the_database_readable() {
    let shell = Shell::loaded("v\nx\n", "");
    let mut load = load_in_progress(&shell);
    load.kill().unwrap();
    load.wait().unwrap();
    assert_eq!(shell.documents(), [r#"{"v":"x"}"#]);
}

#[test]
fn a_terminal_gets_progress_a_table_and_no_control_characters() {
    let shell = Shell::new();
    shell.write("in", "v\n\x1b]0;title\x07\u{9b}\nplain\n");
    let progress = on_terminal(&shell, "load db c in");
    assert!(progress.contains("Staging") && progress.contains("Committing"), "{progress:?}");

    assert!(on_terminal(&shell, "scan db c").starts_with("_id  v"));
    shell.run("kv put db k a \x1b]0;title\x07").ok();
    for line in ["scan db c", "scan db c --format jsonl", "scan db c --format csv", "kv get db k a"] {
        let shown = on_terminal(&shell, line);
        assert!(shown.contains("title") && !shown.contains(['\x1b', '\x07', '\u{9b}']), "{shown:?}");
    }
}

#[test]
fn a_table_takes_the_width_of_the_terminal() {
    let shell = Shell::loaded("first,second,third\na,b,c\nd,e,f\n", "");
    let shown = in_script(&shell, &format!("stty cols 20 rows 24; '{PROGRAM}' scan db c"));
    assert!(shown.starts_with("_id  first  second\r\n") && shown.contains("`third`"), "{shown:?}");
}
