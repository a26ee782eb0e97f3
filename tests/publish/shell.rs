//! Running the command in a folder of its own.

use std::process::{Command, Output};

use tempfile::TempDir;

use crate::place::Place;

pub struct Shell<'a> {
    pub folder: TempDir,
    variables: Vec<(&'a str, &'a str)>,
}

impl<'a> Shell<'a> {
    pub fn new(place: &'a Place) -> Self {
        Self::with([place.variables(), vec![("OVERSPILL_STORE", place.url.as_str())]].concat())
    }

    /// The command sees no other variables.
    pub fn with(variables: Vec<(&'a str, &'a str)>) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables }
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(file), bytes).unwrap();
    }

    pub fn run(&self, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_overspill"));
        command.current_dir(&self.folder).env_clear().envs(self.variables.iter().copied());
        command.args(line.split_whitespace()).output().unwrap()
    }

    /// Returns the standard output of a run that must end with `status` and have `words` on standard error.
    #[track_caller]
    pub fn says(&self, line: &str, status: i32, words: &str) -> String {
        let output = self.run(line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && said.contains(words), "{line}: {}: {said}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.says(line, 0, "")
    }
}
