//! How the engine creates its files: spill files, where tests inject faults, and database files.
//!
//! A run is written to a [`Sink`] and read from a [`Source`], so the same code serves a spill file and an upload:
//!
//! ```text
//! TempWriter::create    a file with no name
//! append                charges the temp quota, and then writes
//! finish                maps the file and closes it. Dropping the source frees the disk and the quota
//! ```
//!
//! A database's pages do not pass through here: redb is handed the open file. Nor do the objects of `publish`.

mod database;
mod random;
mod temp;

#[cfg(feature = "cluster")]
pub(crate) use database::unlinked_database_file;
pub(crate) use database::{Access, FileIdentity, NewFile, open_database_file};
pub(crate) use random::random_bytes;
#[cfg(feature = "cluster")]
pub(crate) use random::random_u64;
pub(crate) use temp::TempWriter;

use crate::error::Result;

/// Where runs are written: append only, in large pieces.
pub(crate) trait Sink {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
}

/// Where runs are read from: immutable bytes.
pub(crate) trait Source: Send + Sync {
    /// Exactly `len` bytes at `offset`, borrowed from the source itself or copied into `scratch`.
    ///
    /// A range past the end is a corruption error.
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]>;

    /// All the bytes, if they are addressable.
    fn as_slice(&self) -> Option<&[u8]> {
        None
    }

    /// Says that `range` will soon be read.
    fn read_ahead(&self, _range: std::ops::Range<u64>) {}
}

/// `len` bytes at `offset`, for a [`Source`] whose bytes are addressable.
pub(crate) fn slice_at(bytes: &[u8], offset: u64, len: usize) -> Result<&[u8]> {
    let slice = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)?.get(..len));
    slice.ok_or_else(past_the_end)
}

fn past_the_end() -> crate::Error {
    crate::Error::corrupt("a block lies past the end of its file")
}
