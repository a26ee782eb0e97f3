//! Opening the database file.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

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

/// A commit to a new file is durable only if the file's name is.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
