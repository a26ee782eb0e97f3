//! Giving a file its name, once.

use std::io::{self, Read};

use super::catalog::Location;
use super::layout::check_extension;
use super::names::Coordinates;
use super::objects::{Created, Object};
use super::resolver::Access;
use super::store::ResultStore;
use crate::error::{Error, ErrorKind, Result};

const COPY_BYTES: usize = 64 << 10;

impl ResultStore {
    /// Publishes a file of the caller's own, such as Parquet, byte for byte.
    ///
    /// Readers see all of it or nothing. Publishing the same bytes again succeeds, so a call that failed can be
    /// repeated; other contents fail with [`ErrorKind::AlreadyExists`]. An unregistered execution becomes flat.
    pub fn publish_file(&self, name: &Coordinates, extension: &str, mut file: impl Read) -> Result<Location> {
        check_extension(extension)?;
        let resolved = self.resolve(name.execution(), Access::Write)?;
        let key = resolved.prefix.key(name, extension);
        let taken = |url: String| {
            Error::new(ErrorKind::AlreadyExists, format!("{name} is already published with other contents, at {url}"))
        };
        if let Some(other) = resolved.files_of(name)?.iter().find(|file| file.key() != key) {
            return Err(taken(other.url()));
        }
        let mut upload = resolved.objects.upload(&key)?;
        let mut buffer = vec![0; COPY_BYTES];
        loop {
            match file.read(&mut buffer) {
                Ok(0) => break,
                Ok(len) => upload.write(&buffer[..len])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::io(format_args!("read the file for {name}"), error)),
            }
        }
        let size_bytes = upload.size_bytes();
        match upload.finish()? {
            Created::Ours => Ok(resolved.location(name.clone(), Object { key, size_bytes })),
            Created::Theirs(()) => Err(taken(resolved.objects.url(&key))),
        }
    }
}
