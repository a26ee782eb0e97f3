//! A scratch folder in which to run the command.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_overspill");
pub const FLIGHTS: &[u8] = include_bytes!("../../data/flights-sample.csv");

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A shell in which `content` has been loaded into the collection `c` of `db`.
    #[track_caller]
    pub fn loaded(content: impl AsRef<[u8]>, flags: &str) -> Self {
        let shell = Self::new();
        shell.load(content, flags).ok();
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_remove("COLUMNS").env_remove("OVERSPILL_KEY");
        command.current_dir(self.0.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The words of `line` are split at spaces; `␣` stands for a space inside one.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(PROGRAM);
        command.args(line.split(' ').filter(|word| !word.is_empty()).map(|word| word.replace('␣', " ")));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.pipe(b"", line)
    }

    pub fn pipe(&self, input: &[u8], line: &str) -> Ran {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// Loads `content`, as the file `in`, into the collection `c` of `db`.
    pub fn load(&self, content: impl AsRef<[u8]>, flags: &str) -> Ran {
        self.write("in", content);
        self.run(&format!("load db c in {flags}"))
    }

    #[track_caller]
    pub fn documents(&self) -> Vec<String> {
        self.run("scan db c").ok().out.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn count(&self, conditions: &str) -> u64 {
        self.run(&format!("find db c {conditions} --count")).ok().out.trim().parse().unwrap()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn prints(self, expected: &str) -> Self {
        assert_eq!(self.out, expected, "{}", self.err);
        self.ok()
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.err.contains(part), "no {part:?} in {:?}", self.err);
        }
        self
    }

    #[track_caller]
    pub fn fails(self, parts: &[&str]) -> Self {
        self.exits(1).says(parts)
    }
}
