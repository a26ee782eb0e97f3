//! An embedded key-value engine for query executors.

mod budget;
#[cfg(feature = "cluster")]
pub mod cluster;
mod codec;
mod document;
mod error;
mod io;
#[cfg(feature = "publish")]
pub mod publish;
mod records;
mod registry;
mod run;
mod store;
mod table;
#[cfg(any(test, fuzzing, overspill_testing))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use budget::{Budget, BudgetBuilder, CancelToken, Compression, Encryption, SpillReads, Usage};
pub use document::*;
pub use error::{Error, ErrorKind, Result};
pub use records::{Lookup, MAX_KEY_BYTES, Page, Pages, Readable, Record, Records, Savepoint, Scan, Snapshot, Writable};
pub use registry::{CollectionId, DocumentId, SegmentReference};
pub use store::*;
pub use table::{
    Entry, EntryPage, Index, IndexInfo, IndexKey, OwnedRow, PresencePage, Row, RowId, RowPage, Table, UniqueViolation,
    Uniqueness,
};
