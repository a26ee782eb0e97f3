//! Running the command.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::assert_has;

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// On `test.db`, printing CSV unless `arguments` say otherwise.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_overspill-sql"));
        command.current_dir(self.0.path()).env_remove("OVERSPILL_KEY").arg("test.db").args(arguments);
        if !arguments.contains(&"--format") {
            command.args(["--format", "csv"]);
        }
        command
    }

    pub fn piped(&self, script: impl AsRef<[u8]>, arguments: &[&str]) -> Outcome {
        self.write("script.sql", script);
        let output = self.command(arguments).stdin(File::open(self.path("script.sql")).unwrap()).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), out, err }
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.piped("", arguments)
    }

    pub fn sql(&self, sql: &str) -> Outcome {
        self.run(&["-c", sql])
    }
}

impl Outcome {
    #[track_caller]
    pub fn prints(&self, out: &str) {
        assert_eq!((self.status, &*self.out), (Some(0), out), "{}", self.err);
    }

    #[track_caller]
    pub fn fails(&self, cause: &str) {
        assert_eq!(self.status, Some(1), "{self:?}");
        assert_has(&self.err, cause);
    }
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
