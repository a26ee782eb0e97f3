//! Spill files and database files. Tests inject the faults of spill files here.

mod database;
mod temp;

#[cfg(feature = "cluster")]
pub(crate) use database::unlinked_database_file;
pub(crate) use database::{Access, FileIdentity, NewFile, open_database_file};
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
