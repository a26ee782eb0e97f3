//! The result file: ordered records and deletions, immutable, read by ranges.
//!
//! It is one [run](crate::run), with zstd and checksums, and then a [footer]. It has no filter: over a network a miss
//! costs a request either way, and a hit would cost one more.

mod footer;
#[cfg(fuzzing)]
mod forge;
mod pages;
mod ranges;
mod reader;
mod writer;

pub use footer::ResultKind;
#[cfg(fuzzing)]
pub(crate) use forge::sealed_blocks;
pub use pages::ResultPages;
pub(crate) use reader::FileReader;
pub(crate) use writer::FileWriter;
