//! Reading a sealed result by name.

use std::fmt;

use super::catalog::Location;
use super::store::ResultStore;
use crate::error::{Error, Result};
use crate::publish::file::{FileReader, ResultKind, ResultPages};
use crate::publish::names::Reference;
use crate::records::{Lookup, Scan};

/// A sealed result, read by ranges within the store's budget. It can be cloned, and shared between threads.
///
/// Every block is checked as it is read: a cut or altered file gives [`Corrupt`](crate::ErrorKind::Corrupt), never a
/// wrong record. The [module](crate::publish) has an example.
#[derive(Clone)]
pub struct ResultReader {
    location: Location,
    pub(crate) file: FileReader,
}

impl ResultStore {
    /// Opens a sealed result. Costs what [`locate`](Self::locate) does, and a request for the file's last 16 KiB.
    pub fn read(&self, name: impl Into<Reference>) -> Result<ResultReader> {
        let location = self.locate(name)?;
        let file = FileReader::open_sized(&location.objects, location.key(), location.size_bytes(), self.budget())?;
        Ok(ResultReader { location, file })
    }
}

impl ResultReader {
    /// Where the result was found, and whether that took a fallback.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// What it was made from.
    pub fn kind(&self) -> ResultKind {
        self.file.kind()
    }

    /// How many bytes of the file this reader and its clones have fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.file.fetched_bytes()
    }

    /// Looks a key up in private records or a keyspace. Costs about two requests of a few KiB each.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup> {
        self.check_holds_keys()?;
        self.file.get(key.as_ref())
    }

    /// Scans private records, deletions included, or a keyspace. [`ResultPages`] says what that costs.
    pub fn scan(&self, scan: Scan) -> ResultPages {
        self.check_holds_keys().map_or_else(ResultPages::failed, |()| self.file.scan(scan))
    }

    /// Reads the whole file, and checks every block.
    pub fn verify(&self) -> Result<()> {
        self.file.verify()
    }

    fn check_holds_keys(&self) -> Result<()> {
        if self.kind() == ResultKind::Collection {
            return Err(Error::invalid(format!("{} holds documents, not keys and values", self.location.name())));
        }
        Ok(())
    }
}

impl fmt::Debug for ResultReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultReader").field("url", &self.location.url()).field("kind", &self.kind()).finish()
    }
}
