//! The file that reports the rows that were not loaded, as JSON Lines.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Row;
use crate::failure::{Failure, Result};
use crate::output::hex;

pub struct Rejects {
    path: PathBuf,
    out: BufWriter<Box<dyn Write>>,
}

#[derive(Serialize)]
struct Reject<'a> {
    file: &'a str,
    line: u64,
    cause: &'a str,
    row: &'a str,
    /// The exact bytes, where `row` cannot hold them.
    #[serde(skip_serializing_if = "Option::is_none")]
    hex: Option<String>,
}

impl Rejects {
    /// Refuses to overwrite any of `in_use`, or anything else but the reports of an earlier load.
    pub fn create<'a>(path: &Path, mut in_use: impl Iterator<Item = &'a Path>) -> Result<Self> {
        if path == "-" {
            return Ok(Self { path: "standard output".into(), out: BufWriter::new(Box::new(io::stdout())) });
        }
        if let Some(other) = in_use.find(|other| is_same_file(path, other)) {
            return Err(Failure::Usage(format!("--rejects would overwrite {}", other.display())));
        }
        if holds_other_data(path) {
            return Err(Failure::Usage(format!(
                "--rejects would overwrite {}, which holds other data",
                path.display()
            )));
        }
        let file = File::create(path).map_err(|error| failure(path, error))?;
        Ok(Self { path: path.to_owned(), out: BufWriter::new(Box::new(file)) })
    }

    pub fn add(&mut self, file: &str, row: &Row, cause: &str) -> Result<()> {
        let text = String::from_utf8_lossy(&row.text);
        let hex = (text.as_bytes() != row.text).then(|| hex(&row.text));
        let reject = Reject { file, line: row.line, cause, row: text.trim_end_matches(['\r', '\n']), hex };
        let written = serde_json::to_writer(&mut self.out, &reject).map_err(io::Error::from);
        written.and_then(|()| self.out.write_all(b"\n")).map_err(|error| failure(&self.path, error))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(|error| failure(&self.path, error))
    }
}

fn holds_other_data(path: &Path) -> bool {
    const REPORT_START: [u8; 8] = *br#"{"file":"#;
    let mut start = [0; REPORT_START.len()];
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
        && (File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_err() || start != REPORT_START)
}

fn failure(path: &Path, error: io::Error) -> Failure {
    Failure::new(format_args!("could not write {}: {error}", path.display()))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        let metadata = if path == "-" { Path::new("/dev/stdin") } else { path }.metadata();
        metadata.ok().filter(|metadata| metadata.is_file()).map(|metadata| (metadata.dev(), metadata.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| path.canonicalize().ok();

    let same_name =
        matches!((std::path::absolute(one), std::path::absolute(other)), (Ok(one), Ok(other)) if one == other);
    same_name || identity(one).is_some_and(|one| Some(one) == identity(other))
}
