//! The database: transactions over one file.
//!
//! A transaction is a store of private records, laid over one commit of the file. A read asks the records first, and
//! a write goes only to them, so nothing is locked before the commit:
//!
//! ```text
//!                    apples    pears      plums
//! private records    5         deleted
//! commit 7           3         4          9
//! it reads           5         absent     9          a serializable one notes that it read plums from the file
//! ```
//!
//! Its commit succeeds if no later commit has written apples or pears, or plums if that was noted.
//!
//! The files here are the handles. Below them, [`file`] is the format, [`engine`] keeps the committed layers in it,
//! [`committed`] is what a transaction reads below its records, and [`commit`] validates and writes. Above them,
//! [`maintenance`] checks and copies, and [`upgrade`] converts a file of version 1.

mod collection;
mod commit;
mod committed;
mod counting;
mod engine;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod handle;
mod keyspace;
mod maintenance;
mod names;
mod open;
mod options;
mod receipt;
mod shared;
#[cfg(test)]
mod tests;
mod transaction;
mod upgrade;

pub use self::collection::Collection;
pub use self::collection::segment::Segment;
pub use self::collection::stored_document::{DocumentPage, StoredDocument};
pub use self::commit::{Conflict, Progress};
pub use self::file::area::FileReads;
pub use self::file::keys::SecretKey;
pub use self::handle::Database;
pub use self::keyspace::Keyspace;
pub use self::maintenance::{BackupOptions, CheckReport};
pub use self::open::{DatabaseBuilder, OpenMode};
pub use self::options::{Durability, Isolation, TransactionOptions};
pub use self::receipt::{CommitToken, Receipt};
pub use self::transaction::{Transaction, TransactionSnapshot};
