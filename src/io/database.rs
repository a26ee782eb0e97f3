//! Opening and creating database files.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    WriteOrCreate,
}

pub(crate) fn open_database_file(path: &Path, access: Access) -> Result<File> {
    let open = || {
        let mut options = OpenOptions::new();
        options.read(true).write(access != Access::Read);
        options.create(access == Access::WriteOrCreate);
        let file = options.open(path)?;
        if access != Access::Read && file.metadata()?.len() == 0 {
            sync_folder_of(path)?;
        }
        Ok(file)
    };
    open().map_err(|error: io::Error| match (error.kind(), access) {
        (io::ErrorKind::NotFound, Access::Read | Access::Write) => {
            Error::new(ErrorKind::NotFound, format!("there is no database at {}", path.display())).with_source(error)
        }
        _ => Error::io(format_args!("open {}", path.display()), error),
    })
}

/// What tells an open file from any other, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// `None` on a system that has no such thing. `path` is for the error.
    pub(crate) fn of(file: &File, path: &Path) -> Result<Option<Self>> {
        Self::from_metadata(file.metadata(), path)
    }

    /// Of the file that `path` leads to now, if there is one.
    pub(crate) fn at(path: &Path) -> Result<Option<Self>> {
        // Once asked for a file's times, Linux updates them at the next write, which gives its sync one more block.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
            if let Ok(found) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
                return Ok(Some(Self {
                    device: makedev(found.stx_dev_major, found.stx_dev_minor),
                    inode: found.stx_ino,
                }));
            }
        }
        match path.metadata() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            metadata => Self::from_metadata(metadata, path),
        }
    }

    fn from_metadata(metadata: io::Result<Metadata>, path: &Path) -> Result<Option<Self>> {
        let _metadata = metadata.map_err(|error| Error::io(format_args!("look at {}", path.display()), error))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            Ok(Some(Self { device: _metadata.dev(), inode: _metadata.ino() }))
        }
        #[cfg(not(unix))]
        Ok(None)
    }
}

/// A file that gets its name only once it is whole. Dropping it before that removes it.
pub(crate) struct NewFile {
    temporary: tempfile::NamedTempFile,
    path: PathBuf,
}

impl NewFile {
    /// Refuses a path that is taken. The file gets the permissions of the one at `model`, or the usual ones.
    pub(crate) fn create(path: &Path, model: Option<&Path>) -> Result<(Self, File)> {
        let create = || {
            if path.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let permissions = model.map(Path::metadata).transpose()?.map(|metadata| metadata.permissions());
            let temporary =
                tempfile::Builder::new().prefix(".overspill-partial-").make_in(folder_of(path), |name| {
                    let mut options = OpenOptions::new();
                    // Whoever opens the file before its permissions are narrowed could go on reading it.
                    #[cfg(unix)]
                    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if model.is_some() { 0o600 } else { 0o666 });
                    options.read(true).write(true).create_new(true).open(name)
                })?;
            let file = temporary.as_file().try_clone()?;
            permissions.map(|permissions| file.set_permissions(permissions)).transpose()?;
            Ok((Self { temporary, path: path.to_owned() }, file))
        };
        create().map_err(|error| creation_failed(path, error))
    }

    /// Gives the file its name, durably, unless something else has taken it. Its bytes must have been synced.
    pub(crate) fn finish(self) -> Result<()> {
        let Self { temporary, path } = self;
        let named = temporary.persist_noclobber(&path).map_err(|refused| refused.error);
        named.and_then(|_| sync_folder_of(&path)).map_err(|error| creation_failed(&path, error))
    }
}

fn creation_failed(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Error::new(ErrorKind::AlreadyExists, format!("{} already exists", path.display()))
        }
        _ => Error::io(format_args!("create {}", path.display()), error),
    }
}

/// A file in `folder` that has no name, and so goes with its last descriptor.
pub(crate) fn unlinked_database_file(folder: &Path) -> Result<File> {
    tempfile::tempfile_in(folder)
        .map_err(|error| Error::io(format_args!("create a file in {}", folder.display()), error))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A commit to a new file is durable only if the file's name is.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder_of(path))?.sync_all()?;
    }
    Ok(())
}
