//! What becomes of a row that cannot be loaded: it stops the load, or it is reported and passed over.

use std::path::{Path, PathBuf};

use super::Row;
use super::feed::file_name;
use super::rejects::Rejects;
use crate::failure::{Failure, Result};
use crate::output::Progress;

#[derive(clap::Args)]
pub struct BadRowArgs {
    /// What to do with a bad row
    #[arg(long, value_name = "ACTION", default_value = "stop")]
    on_error: OnError,
    /// Report the rows that were not loaded in this file, as JSON Lines; - is standard output
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OnError {
    /// Load nothing
    Stop,
    /// Report the row and carry on
    Skip,
}

impl BadRowArgs {
    /// Creates the rejects file, if one is asked for. It may be none of `files`, nor `database`.
    pub fn open<'a>(&self, files: &'a [PathBuf], database: Option<&Path>) -> Result<BadRows<'a>> {
        let in_use = files.iter().map(PathBuf::as_path).chain(database);
        let rejects = self.rejects.as_deref().map(|path| Rejects::create(path, in_use)).transpose()?;
        Ok(BadRows { files, on_error: self.on_error, rejects })
    }
}

/// A row's `file` is its place in `files`.
pub struct BadRows<'a> {
    files: &'a [PathBuf],
    on_error: OnError,
    rejects: Option<Rejects>,
}

impl BadRows<'_> {
    pub fn has_rejects_file(&self) -> bool {
        self.rejects.is_some()
    }

    /// Fails, unless bad rows are skipped.
    pub fn reject(&mut self, file: usize, row: &Row, cause: &str, progress: &Progress) -> Result<()> {
        self.report(file, row, cause)?;
        let message = || format!("{}: line {}: {cause}", file_name(&self.files[file]), row.line);
        match self.on_error {
            OnError::Stop => return Err(Failure::new(message())),
            OnError::Skip if self.rejects.is_none() => progress.say(format_args!("rejected: {}", message())),
            OnError::Skip => {}
        }
        Ok(())
    }

    /// Only adds the row to the rejects file, if there is one.
    pub fn report(&mut self, file: usize, row: &Row, cause: &str) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), |rejects| rejects.add(&file_name(&self.files[file]), row, cause))
    }

    /// Rows count as reported only once this has succeeded.
    pub fn flush(&mut self) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), Rejects::flush)
    }
}
