//! An embedded key-value engine for query executors: transactions far larger than memory, with savepoints, snapshots
//! and indexes, within a fixed budget.
//!
//! | To | Use |
//! |---|---|
//! | Limit memory and temp disk | A [`Budget`], shared by any number of stores, with a [child](Budget::child) for each query |
//! | Spill an operator's own bytes | A [`SpillFile`] |
//! | Hold changes over storage of your own | [`Records`], with staged [`Table`]s |
//! | Store data durably | A [`Database`], whose [`Transaction`]s hold [`Keyspace`]s, [`Table`]s and [`Collection`]s |
//! | Map external IDs to small integers | A collection's [`Segment`] |
//! | Read in bounded pieces | A [`Scan`], which gives [`Pages`] |
//! | Read one pair, row or document at a time | The [`Items`] of those pages, such as [`Pages::pairs`] |
//! | Use tuples of numbers and text as keys | [`encode_key`], [`decode_key`] and [`Scan::key_prefix`] |
//! | Publish results to a folder or S3 | The feature and module `publish` |
//! | Spread shards over workers | The feature and module `cluster` |
//!
//! ```
//! use overspill::{Budget, Lookup, Records, Scan};
//!
//! let budget = Budget::builder().memory(4 << 20).build()?;
//! let mut records = Records::new(&budget)?;
//! for id in 0..100_000_u64 {
//!     records.put(id.to_be_bytes(), [7; 100])?;
//! }
//! assert!(budget.usage().spills() > 0);
//!
//! // A snapshot keeps what a rollback undoes.
//! let statement = records.savepoint()?;
//! records.delete(5_u64.to_be_bytes())?;
//! let snapshot = records.snapshot()?;
//! records.rollback_to(statement)?;
//! assert_eq!(snapshot.get(5_u64.to_be_bytes())?, Lookup::Deleted);
//!
//! for page in records.scan(Scan::all().reverse().limit(1000)) {
//!     assert!(page?.iter().all(|record| record.value() == Some(&[7; 100])));
//! }
//! # Ok::<(), overspill::Error>(())
//! ```

mod budget;
#[cfg(feature = "cluster")]
pub mod cluster;
mod codec;
#[cfg(feature = "command-parts")]
#[doc(hidden)]
pub mod command;
mod database;
mod document;
mod error;
mod io;
mod items;
#[cfg(feature = "publish")]
pub mod publish;
mod records;
mod registry;
mod run;
mod table;
#[cfg(any(test, fuzzing, overspill_testing))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use budget::{
    Budget, BudgetBuilder, CancelToken, Compression, Encryption, MemoryPool, MemoryReservation, SpillReads, Usage,
};
pub use database::{
    BackupOptions, CheckReport, Collection, CommitToken, Conflict, Database, DatabaseBuilder, DocumentPage, Durability,
    FileReads, Isolation, Keyspace, OpenMode, Progress, Receipt, SecretKey, Segment, StoredDocument, Transaction,
    TransactionOptions, TransactionSnapshot,
};
pub use document::{
    Document, FieldId, FieldPath, Fields, FromKey, Integer, KeyInfo, ToKey, Value, append_key, decode_key, encode_key,
};
pub use error::{Error, ErrorKind, Result};
pub use items::Items;
pub use records::{
    Estimate, Lookup, MAX_KEY_BYTES, Page, Pages, Readable, Record, Records, Savepoint, Scan, Snapshot, Statement,
    Writable,
};
pub use registry::{CollectionId, DocumentId, SegmentReference};
pub use run::{SpillFile, SpillFileReader, SpillFileWriter};
pub use table::{
    Entry, EntryPage, Index, IndexInfo, IndexKey, IndexedRowPage, OwnedRow, PresencePage, Row, RowId, RowPage, Table,
    UniqueViolation, Uniqueness,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;
