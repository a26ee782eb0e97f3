//! What a store in a local folder needs beyond object_store: create-only streaming, and tidying up.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, Result};

/// A file that takes its name when it is complete, and is removed if dropped before.
pub(super) struct PartialFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl PartialFile {
    pub(super) fn create(target: PathBuf, partial: PathBuf) -> Result<Self> {
        let create = || {
            target.parent().map_or(Ok(()), create_folder_durably)?;
            Ok(NamedTempFile::from_parts(File::create_new(&partial)?, TempPath::try_from_path(&partial)?))
        };
        let file = create().map_err(|error| write_error(&target, error))?;
        Ok(Self { file, target })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file_mut().write_all(bytes).map_err(|error| write_error(&self.target, error))
    }

    /// Returns false, and changes nothing, if the name is taken.
    pub(super) fn finish(self) -> Result<bool> {
        let Self { file, target } = self;
        let finish = || {
            file.as_file().sync_all()?;
            let created = match file.persist_noclobber(&target) {
                Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => false,
                named => named.map(|_| true)?,
            };
            // Also when it is taken: its writer may have died before this step.
            target.parent().map_or(Ok(()), sync_folder)?;
            Ok(created)
        };
        finish().map_err(|error| write_error(&target, error))
    }
}

fn write_error(target: &Path, error: io::Error) -> Error {
    Error::io(format_args!("write {}", target.display()), error)
}

fn create_folder_durably(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Calls `visit` with the key of each file below `folder`. Follows no links.
pub(super) fn visit_files(root: &Path, folder: &str, visit: &mut impl FnMut(&str)) -> Result<()> {
    let path = root.join(folder);
    let failed = |error| Error::io(format_args!("list {}", path.display()), error);
    let entries = match fs::read_dir(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(failed)?,
    };
    for entry in entries {
        let entry = entry.map_err(failed)?;
        let Some(key) = entry.file_name().to_str().map(|name| format!("{folder}/{name}")) else { continue };
        if entry.file_type().map_err(failed)?.is_dir() { visit_files(root, &key, visit)? } else { visit(&key) }
    }
    Ok(())
}

pub(super) fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(|error| Error::io(format_args!("delete {}", path.display()), error)),
    }
}

/// A folder that holds anything refuses to go, which is how we learn to keep it.
pub(super) fn prune(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            prune(&entry.path());
        }
    }
    let _ = fs::remove_dir(folder);
}
