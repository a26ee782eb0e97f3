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
//! A database has sinks and sources of its own, which share its one file and its [`BlockCache`].

mod cache;
mod database;
mod random;
mod temp;

use std::any::Any;

pub(crate) use cache::{BlockCache, BlockId};
pub(crate) use database::{Access, FileIdentity, NewFile, open_database_file, sync_folder_of, unlinked_database_file};
pub(crate) use random::random_bytes;
#[cfg(feature = "cluster")]
pub(crate) use random::random_u64;
pub(crate) use temp::{TempWriter, read_exact_at};

use crate::error::{Error, Result};

/// Where runs are written: append only, in large pieces.
pub(crate) trait Sink {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
}

/// A sink whose bytes can be read once they are all written.
pub(crate) trait RunSink: Sink + Send {
    fn into_source(self: Box<Self>) -> Result<Box<dyn Source>>;
}

impl Sink for Box<dyn RunSink> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        (**self).append(bytes)
    }
}

/// Where runs are read from: immutable bytes.
pub(crate) trait Source: Any + Send + Sync {
    /// Exactly `len` bytes at `offset`, borrowed from the source itself or copied into `scratch`.
    ///
    /// A range past the end is a corruption error.
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]>;

    /// All the bytes, if they are addressable.
    fn as_slice(&self) -> Option<&[u8]> {
        None
    }

    /// Exactly `len` bytes at `offset`, if those are addressable.
    #[inline]
    fn addressable(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.as_slice()?.get(usize::try_from(offset).ok()?..)?.get(..len)
    }

    /// As [`Source::read`], in place of the contents of `out`.
    fn read_into(&self, offset: u64, len: usize, out: &mut Vec<u8>) -> Result<()> {
        self.read(offset, len, &mut Vec::new()).map(|bytes| bytes.clone_into(out))
    }

    /// Says that `range` will soon be read.
    fn read_ahead(&self, _range: std::ops::Range<u64>) {}

    /// Where its blocks are kept once they have been read and checked.
    fn cache(&self) -> Option<&BlockCache> {
        None
    }

    /// Adds their place to an error about the bytes at `offset`.
    fn locate(&self, offset: u64, error: Error) -> Error {
        Error::new(error.kind(), format!("{error}, at byte {offset}"))
    }
}

/// `len` bytes at `offset`, for a [`Source`] whose bytes are addressable.
pub(crate) fn slice_at(bytes: &[u8], offset: u64, len: usize) -> Result<&[u8]> {
    let slice = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)?.get(..len));
    slice.ok_or_else(past_the_end)
}

pub(crate) fn past_the_end() -> Error {
    Error::corrupt("a block lies past the end of its file")
}
