//! What a store in a local folder needs beyond object_store: create-only writes that are durable, and tidying up.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, Result};
use crate::io::random_bytes;

const FILE_NAME_LIMIT_BYTES: usize = 255;
/// Forgetting a folder costs one more sync.
const REMEMBERED_FOLDERS: usize = 1 << 15;

/// The top folder of a store.
pub(super) struct Folder {
    root: PathBuf,
    /// Folders whose own names are durable. That one exists proves nothing: its maker's sync may have failed.
    synced: Mutex<HashSet<PathBuf>>,
    /// This folder and those above it are never created.
    floor: Mutex<Option<PathBuf>>,
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.root
    }
}

impl Folder {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, synced: Mutex::default(), floor: Mutex::default() }
    }

    /// Returns false, and changes nothing, if the name is taken. Either way the object is durable.
    pub(super) fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        let name_bytes = key.rsplit('/').next().map_or(0, str::len);
        let mut digits = format!("{:020}", u64::from_le_bytes(random_bytes()?));
        digits.truncate(FILE_NAME_LIMIT_BYTES.saturating_sub(name_bytes + 1).max(1));
        let mut file = PartialFile::create(self, key, &format!("{key}#{digits}"))?;
        file.write(bytes)?;
        file.finish()
    }

    #[cfg(feature = "cluster")]
    pub(super) fn never_create(&self, folder: &str) {
        *self.floor.lock() = Some(self.root.join(folder));
    }

    fn make_durably(&self, folder: &Path) -> io::Result<()> {
        let is_settled = !folder.starts_with(&self.root) || folder == self.root || self.synced.lock().contains(folder);
        let Some(parent) = folder.parent().filter(|_| !(is_settled && folder.is_dir())) else { return Ok(()) };
        if self.floor.lock().as_ref().is_some_and(|floor| floor.starts_with(folder)) {
            fs::metadata(folder)?;
        } else {
            self.make_durably(parent)?;
            match fs::create_dir(folder) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        if let Err(error) = sync_folder(parent) {
            if is_settled {
                // Or the next attempt would take it for durable.
                let _ = fs::remove_dir(folder);
            }
            return Err(error);
        }
        let mut synced = self.synced.lock();
        if synced.len() >= REMEMBERED_FOLDERS {
            synced.clear();
        }
        synced.insert(folder.to_owned());
        Ok(())
    }
}

/// A file that takes its name when it is complete, and is removed if dropped before.
pub(super) struct PartialFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl PartialFile {
    pub(super) fn create(root: &Folder, key: &str, partial_key: &str) -> Result<Self> {
        let (target, partial) = (root.join(key), root.join(partial_key));
        let create = || {
            target.parent().map_or(Ok(()), |folder| root.make_durably(folder))?;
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
            // Also when it is taken: its writer may have died before this step, or failed in it.
            target.parent().map_or(Ok(()), sync_folder)?;
            Ok(created)
        };
        finish().map_err(|error| write_error(&target, error))
    }
}

fn write_error(target: &Path, error: io::Error) -> Error {
    Error::io(format_args!("write {}", target.display()), error)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    #[cfg(test)]
    tests::before_sync(folder)?;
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::super::{Created, ObjectStore};
    use super::*;

    thread_local!(static UNSYNCABLE: RefCell<Option<PathBuf>> = const { RefCell::new(None) });

    pub(super) fn before_sync(folder: &Path) -> io::Result<()> {
        let fails = UNSYNCABLE.with_borrow(|broken| broken.as_deref() == Some(folder));
        if fails { Err(io::Error::other("the sync failed")) } else { Ok(()) }
    }

    fn store() -> (tempfile::TempDir, PathBuf, ObjectStore) {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("store");
        let store = ObjectStore::open(root.to_str().unwrap(), None).unwrap();
        (dir, root, store)
    }

    #[test]
    fn no_retry_succeeds_until_every_folder_above_the_object_is_synced() {
        for height in 0..4 {
            let (_dir, root, store) = store();
            UNSYNCABLE.set(root.join("a/b").ancestors().nth(height).map(Path::to_owned));
            for _ in 0..3 {
                assert!(store.create("a/b/slot", "ours").unwrap_err().to_string().contains("the sync failed"));
            }
            UNSYNCABLE.set(None);
            assert_eq!(store.create("a/b/slot", "ours").unwrap(), Created::Ours);
        }
    }

    #[test]
    fn a_name_can_be_nearly_as_long_as_a_files() {
        let (_dir, _, store) = store();
        assert_eq!(store.create(&"n".repeat(253), "ours").unwrap(), Created::Ours);
    }

    #[cfg(feature = "cluster")]
    #[test]
    fn a_folder_that_must_exist_is_not_created_again() {
        let (dir, root, store) = store();
        assert_eq!(store.create("top/log/1", "").unwrap(), Created::Ours);
        store.never_create("top");
        fs::rename(&root, dir.path().join("away")).unwrap();
        assert!(store.create("top/log/2", "").is_err() && !root.exists());
        fs::create_dir(&root).unwrap();
        assert!(store.create("top/log/2", "").is_err() && !root.join("top").exists());
        fs::rename(dir.path().join("away"), &root).unwrap();
        assert_eq!(store.create("top/new/1", "").unwrap(), Created::Ours);
    }
}
