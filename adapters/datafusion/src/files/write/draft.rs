//! Local files are written into a hidden folder beside their target, which only their owner can enter. Once all are
//! whole and synced they are moved, so a `COPY` that fails leaves what was there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use tempfile::TempDir;

pub(crate) struct Draft {
    folder: TempDir,
    /// The first part of the target that does not exist, or else the target.
    top: PathBuf,
    /// Stands for the target.
    pub path: PathBuf,
}

/// In the hidden folder, what will be moved to `top`.
const TOP: &str = "draft";

impl Draft {
    pub fn new(target: &Path, database: &Path) -> Result<Self> {
        let (name, whole) = (target.display(), std::path::absolute(target)?);
        let existing = whole.ancestors().find(|part| part.exists()).unwrap_or(&whole);
        // A link stays, and what it names is replaced.
        let (real, mut rest) = (existing.canonicalize()?, whole.strip_prefix(existing).unwrap_or(&whole).iter());
        if database.canonicalize().is_ok_and(|path| path == real) {
            return plan_err!("COPY would overwrite the database, {name}");
        }
        let (beside, top) = match rest.next() {
            Some(first) => (real.clone(), real.join(first)),
            None if real.is_file() => (real.parent().unwrap_or(&real).to_owned(), real),
            None => (real.clone(), real),
        };
        if !beside.is_dir() || rest.clone().chain(top.file_name()).any(|part| part == "..") {
            return Err(plan_datafusion_err!("COPY writes files and folders, and {name} is neither"));
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(".overspill-copy-").tempdir_in(beside);
        let folder = folder.map_err(|error| exec_datafusion_err!("could not write to {name}: {error}"))?;
        let path = [TOP.as_ref()].into_iter().chain(rest).fold(folder.path().to_owned(), |path, part| path.join(part));
        Ok(Self { folder, top, path })
    }

    /// The `replaced` files go once the new ones are in place.
    pub fn publish(self, replaced: &[PathBuf]) -> Result<()> {
        let draft = self.folder.path().join(TOP);
        let published = sync_tree(&draft)
            .and_then(|()| move_into(&draft, &self.top))
            .and_then(|()| replaced.iter().try_for_each(|old| fs::remove_file(old).and_then(|()| sync_parent(old))));
        published.map_err(|error| exec_datafusion_err!("could not write to {}: {error}", self.top.display()))
    }
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return File::options().write(true).open(path)?.sync_all();
    }
    fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    sync_folder(path)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), sync_folder)
}

fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    match fs::metadata(to) {
        Ok(old) if old.is_dir() && from.is_dir() => {
            let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            return names.iter().try_for_each(|name| move_into(&from.join(name), &to.join(name)));
        }
        Ok(old) if old.is_file() && from.is_file() => take_access(from, &old)?,
        _ => {}
    }
    fs::rename(from, to)?;
    sync_parent(to)
}

/// Lets those read the draft who could read the file that it replaces, and nobody else.
fn take_access(draft: &Path, old: &fs::Metadata) -> io::Result<()> {
    let (file, permissions) = (File::options().write(true).open(draft)?, old.permissions());
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        match fchown(&file, None, Some(old.gid())) {
            Ok(()) => permissions,
            Err(_) => fs::Permissions::from_mode(permissions.mode() & !0o070),
        }
    };
    file.set_permissions(permissions)?;
    file.sync_all()
}
