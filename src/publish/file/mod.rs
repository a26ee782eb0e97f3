//! The result file: ordered records and deletions, immutable, read by ranges.
//!
//! It is one [run](crate::run), with zstd and checksums, and then a [footer]. It has no filter: over a network a miss
//! costs a request either way, and a hit would cost one more.
//!
//! ```text
//! | data | data | ... | index | data | index | root | footer |
//!                                    `-- the last 16 KiB ----'
//! ```
//!
//! Opening fetches the tail, which says where the root is and usually holds it. A key then takes a request for an index
//! block and one for a data block. A scan walks the blocks with the run's own cursor: one run has no layers to merge and
//! no buffers, so it needs none of the machinery of a store's scans.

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
