//! The shell, typed into through a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::run::Folder;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

struct Terminal {
    child: Child,
    keys: File,
    shown: Receiver<Vec<u8>>,
    unread: String,
}

impl Terminal {
    /// `script` makes the terminal, and makes it the shell's own, so that Ctrl-C is a signal as it is for a person.
    fn start(folder: &Folder, arguments: &str) -> Self {
        let line = format!("stty cols 100 rows 30; exec \"$SHELL_UNDER_TEST\" {arguments}");
        let mut command = Command::new("script");
        match cfg!(target_os = "linux") {
            true => command.args(["--quiet", "--return", "--command", &line, "/dev/null"]),
            false => command.args(["-q", "/dev/null", "sh", "-c", &line]),
        };
        command
            .env("SHELL_UNDER_TEST", env!("CARGO_BIN_EXE_overspill-sql"))
            .env("SHELL", "/bin/sh")
            .env("TERM", "xterm");
        command
            .env("HOME", folder.path(""))
            .env_remove("OVERSPILL_SQL_HISTORY")
            .env_remove("OVERSPILL_KEY")
            .current_dir(folder.path(""));
        let ((input, keys), (mut screen, output)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        let (child, (sender, shown)) = (command.stdin(input).stdout(output).spawn().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = screen.read(&mut buffer) {
                let _ = sender.send(buffer[..len].to_vec());
            }
        });
        Self { child, keys: File::from(std::os::fd::OwnedFd::from(keys)), shown, unread: String::new() }
    }

    /// Says what was shown before `text`.
    #[track_caller]
    fn shows(&mut self, text: &str) -> String {
        while !self.unread.contains(text) {
            let Ok(bytes) = self.shown.recv_timeout(PATIENCE) else { panic!("no {text:?} in {:?}", self.unread) };
            self.unread.push_str(&String::from_utf8_lossy(&bytes));
        }
        let (before, after) =
            self.unread.split_once(text).map(|(one, other)| (one.to_owned(), other.to_owned())).unwrap();
        self.unread = after;
        before
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for a new line to be asked for, which the editor does by switching on bracketed paste.
    #[track_caller]
    fn at(&mut self, prompt: &str, keys: &str) {
        self.shows("\x1b[?2004h");
        self.shows(prompt);
        self.press(keys);
    }

    #[track_caller]
    fn leave(mut self) {
        self.at("sql> ", CTRL_D);
        assert!(self.child.wait().unwrap().success(), "{}", self.unread);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn statements_span_lines_and_a_mistake_keeps_the_shell() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "");
    terminal.shows("This database is temporary");
    terminal.at("sql> ", "CREATE TABLE towns (name TEXT PRIMARY KEY,\r");
    terminal.at("...> ", "people INT); INSERT INTO towns VALUES ('a;\r");
    terminal.at("...> ", "b', 7);\r");
    terminal.shows("1 row");
    terminal.at("sql> ", "SELEC 1;\r");
    terminal.shows("error: ");
    terminal.at("sql> ", "DELETE FROM towns\r");
    terminal.at("...> ", CTRL_C);
    terminal.at("sql> ", "COPY towns FROM STDIN CSV;\r");
    terminal.at("row> ", "c,35\r");
    terminal.at("row> ", "\\.\r");
    terminal.at("sql> ", ".timer on\r");
    terminal.at("sql> ", "SELECT sum(people) AS total FROM towns;\r");
    terminal.shows("total\r\n-----\r\n   42\r\n");
    assert!(terminal.shows(" s\r\n").parse::<f64>().is_ok());
    terminal.at("sql> ", "\\dt\r");
    terminal.shows("towns  table");
    terminal.at("sql> ", ".schema towns\r");
    terminal.shows("PRIMARY KEY");
    terminal.leave();
    let left = std::fs::read_dir(folder.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), [".overspill_sql_history"]);
}

#[test]
fn tab_completes_names_and_the_history_outlasts_the_shell() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    folder.write("prices.csv", "n\n40\n");
    let mut terminal = Terminal::start(&folder, "test.db --format csv");
    terminal.at("sql> ", "CREATE TABLE orders AS SELECT 2 AS \"Unit count\";\r");
    terminal.at("sql> ", "sele\t n + uni");
    terminal.press("t\t FROM 'pri\t',\r");
    terminal.at("...> ", "orders;\r");
    terminal.shows("\r\n42\r\n");
    terminal.leave();
    assert_eq!(folder.path(".overspill_sql_history").metadata().unwrap().permissions().mode() & 0o077, 0);

    let mut terminal = Terminal::start(&folder, "test.db --format csv");
    terminal.at("sql> ", &format!("{UP}\r"));
    terminal.shows("\r\n42\r\n");
    terminal.leave();
}

#[test]
fn a_long_statement_shows_progress_and_ctrl_c_cancels_only_it() {
    let folder = Folder::new();
    let mut terminal = Terminal::start(&folder, "test.db --format csv");
    terminal.at("sql> ", "BEGIN; CREATE TABLE t AS SELECT 1 AS n;\r");
    terminal.at("sql*> ", "INSERT INTO t SELECT 2 FROM generate_series(1, 1000000000000); DROP TABLE t;\r");
    terminal.shows("Running");
    terminal.shows(" rows");
    terminal.press(CTRL_C);
    terminal.shows("cancelled");
    terminal.at("sql*> ", "COMMIT;\r");
    terminal.leave();
    folder.sql("SELECT * FROM t").prints("n\n1\n");
}

#[test]
fn an_encrypted_database_leaves_no_history() {
    let folder = Folder::new();
    folder.write("key", "a1".repeat(32));
    let mut terminal = Terminal::start(&folder, "test.db --key-file key");
    terminal.at("sql> ", "CREATE TABLE t AS SELECT 'secret' AS v;\r");
    terminal.leave();
    assert!(!folder.path(".overspill_sql_history").exists());
}
