//! Converting a database of version 1, which was a redb file.
//!
//! Its records stream into a new file beside it, which is checked, synced and renamed over the old one. Until that
//! rename the old file is not written to, so a failure or a crash at any point leaves it whole.

mod overlay;
mod version1;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::version1::Version1;
use super::engine::Engine;
use super::engine::open::Setup;
use super::file::locks::Lock;
use super::file::opened::{Naming, OpenFile, Through};
use super::handle::Database;
use super::maintenance::check;
use super::shared::Provenance;
use crate::budget::Stop;
use crate::error::{Error, ErrorKind, Result};
use crate::io::sync_folder_of;
use crate::records::Density;

/// Puts a file of format 2 in the place of `old`, which is open for writing.
pub(super) fn upgrade(old: &OpenFile, setup: Setup<'_>, through: Through<'_>, stop: Stop<'_>) -> Result<()> {
    if !old.locks.set_all(Lock::Exclusive).map_err(|error| old.failed("lock", error))? {
        return Err(old.refusal(
            ErrorKind::Busy,
            "is of version 1, and cannot be upgraded while another process or handle has it open",
        ));
    }
    let upgraded = replace(old, setup, through, stop);
    let _ = old.locks.set_all(Lock::None);
    upgraded
}

fn replace(old: &OpenFile, setup: Setup<'_>, through: Through<'_>, stop: Stop<'_>) -> Result<()> {
    // Another upgrader may have finished first, and taken commits since.
    old.check_is_in_place()?;
    let source = Version1::open_alone(old, setup.budget)?;
    // A symbolic link stays, and its target is replaced.
    let path = fs::canonicalize(&old.absolute_path).map_err(|error| old.failed("look at", error))?;
    let (draft, file) = Draft::create(&path, old)
        .map_err(|error| Error::io(format_args!("create a file beside {} to upgrade it", old.path.display()), error))?;
    let engine =
        Engine::create(OpenFile::new(file, &draft.0, Naming::Draft, through)?, Setup { cache_bytes: 0, ..setup })?;
    fill(&engine, source, old, stop)?;
    let database = Database::on(engine.clone(), Provenance::Opened)?;
    check(&database)
        .map_err(|error| Error::new(error.kind(), format!("could not upgrade {}: {error}", old.path.display())))?;
    engine.finish_draft().and_then(|()| stop()).and_then(|()| old.check_is_in_place())?;
    fs::rename(&draft.0, &path).and_then(|()| sync_folder_of(&path)).map_err(|error| old.failed("replace", error))
}

/// Copies `old`, which is open for reading, into `nameless`.
pub(super) fn convert(old: &OpenFile, nameless: &Arc<Engine>, stop: Stop<'_>) -> Result<()> {
    let filled = Version1::open_shared(old, nameless.budget()).and_then(|source| fill(nameless, source, old, stop));
    let _ = old.locks.set_all(Lock::None);
    filled
}

fn fill(engine: &Engine, source: Version1<'_>, old: &OpenFile, stop: Stop<'_>) -> Result<()> {
    let bytes = old.len()? / 2;
    engine.fill(source.last_commit()?, (bytes, Density::of_layer(bytes, engine.budget())), stop, |writer| {
        source.copy_to(writer)
    })
}

/// The new file, until it is renamed. Its name follows from the old file, so the next try removes what a crash left.
struct Draft(PathBuf);

impl Draft {
    fn create(path: &Path, old: &OpenFile) -> io::Result<(Self, File)> {
        let name = crc32fast::hash(path.file_name().unwrap_or_default().as_encoded_bytes());
        let (draft, metadata) = (path.with_file_name(format!(".overspill-upgrade-{name:08x}")), old.handle.metadata()?);
        let _ = fs::remove_file(&draft);
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let (file, draft) = (options.read(true).write(true).create_new(true).open(&draft)?, Self(draft));
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()))
                .or_else(|_| fchown(&file, None, Some(metadata.gid())));
        }
        file.set_permissions(metadata.permissions()).and_then(|()| file.sync_all()).map(|()| (draft, file))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
