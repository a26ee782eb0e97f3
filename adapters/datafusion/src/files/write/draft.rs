//! Local files are written into a hidden folder beside their target, which only their owner can enter. Once all are
//! whole and synced they are moved, so a `COPY` that fails leaves what was there.

use std::collections::HashSet;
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
    /// Neither the database nor the working directory is in `top`, so another folder may take its place.
    holds_no_work: bool,
    /// Stands for the target.
    pub path: PathBuf,
}

/// In the hidden folder, what will be moved to `top`.
const TOP: &str = "draft";
const PREFIX: &str = ".overspill-copy-";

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
        let folder =
            hidden_folder(&beside).map_err(|error| exec_datafusion_err!("could not write to {name}: {error}"))?;
        let places = [std::env::current_dir(), database.canonicalize()];
        let holds_no_work = !places.into_iter().flatten().any(|place| place.starts_with(&top));
        let path = [TOP.as_ref()].into_iter().chain(rest).fold(folder.path().to_owned(), |path, part| path.join(part));
        Ok(Self { folder, top, holds_no_work, path })
    }

    /// The `replaced` files, which are in the target, go as the new ones come.
    pub fn publish(self, replaced: &[PathBuf]) -> Result<()> {
        let draft = self.folder.path().join(TOP);
        let published = sync_tree(&draft).and_then(|()| {
            if !replaced.is_empty() && self.holds_no_work && exchange_folders(&draft, &self.top, replaced)? {
                return Ok(());
            }
            move_into(&draft, &self.top)?;
            replaced.iter().try_for_each(|old| fs::remove_file(old).and_then(|()| sync_parent(old)))
        });
        published.map_err(|error| exec_datafusion_err!("could not write to {}: {error}", self.top.display()))
    }
}

fn hidden_folder(beside: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(PREFIX).tempdir_in(beside)
}

/// Makes a whole new folder of `draft` and of what `target` keeps, and puts that in the place of `target` in one step.
///
/// Says `false`, with both as they were, where that cannot be done: at a mount point, under a parent that is not
/// writable, or on a file system without the means.
fn exchange_folders(draft: &Path, target: &Path, replaced: &[PathBuf]) -> io::Result<bool> {
    // A link among them is itself what goes.
    let real = |old: &PathBuf| {
        let old = std::path::absolute(old)?;
        Ok(old.parent().unwrap_or(&old).canonicalize()?.join(old.file_name().unwrap_or_default()))
    };
    let replaced = replaced.iter().map(real).collect::<io::Result<HashSet<_>>>()?;
    let Some(Ok(beside)) = target.parent().map(hidden_folder) else { return Ok(false) };
    let (other, own) = (beside.path().join(TOP), draft.parent().unwrap_or(draft));
    let is_kept = |place: &Path| !replaced.contains(place) && place != own;
    // One in a linked folder is not this folder's to take along.
    let exchanged = replaced.iter().all(|old| old.starts_with(target))
        && link_tree(target, &other, target, &is_kept)
            .and_then(|()| link_tree(draft, &other, draft, &|_| true))
            .and_then(|()| exchange(&other, target))
            .is_ok();
    if exchanged {
        // What another program has put there meanwhile must not go with the old folder.
        let finished = sync_parent(target).and_then(|()| link_tree(&other, target, target, &is_kept));
        finished.inspect_err(|_| drop(beside.keep()))?;
    }
    Ok(exchanged)
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Gives `to` the files of `from` that it lacks, as hard links. `is_kept` is asked about their paths under `known_as`.
fn link_tree(from: &Path, to: &Path, known_as: &Path, is_kept: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    let is_new = to.symlink_metadata().is_err();
    if !from.symlink_metadata()?.is_dir() {
        return if is_new { fs::hard_link(from, to) } else { Ok(()) };
    } else if is_new {
        fs::create_dir(to)?;
        take_access(to, &from.metadata()?)?;
    }
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if is_kept(&known_as.join(&name)) {
            link_tree(&from.join(&name), &to.join(&name), &known_as.join(&name), is_kept)?;
        }
    }
    sync_folder(to)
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

/// Lets those read the draft who could read what it replaces, and nobody else.
fn take_access(draft: &Path, old: &fs::Metadata) -> io::Result<()> {
    let (file, permissions) = (File::options().read(true).write(!old.is_dir()).open(draft)?, old.permissions());
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        // Only root can give a file away.
        let _ = fchown(&file, Some(old.uid()), None);
        match fchown(&file, None, Some(old.gid())) {
            Ok(()) => permissions,
            Err(_) => fs::Permissions::from_mode(permissions.mode() & !0o070),
        }
    };
    file.set_permissions(permissions)?;
    file.sync_all()
}
