//! The database: transactions over one redb file.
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
//! The files here are the handles. [`committed`] is what a transaction reads below its records, [`commit`] validates
//! and writes, [`maintenance`] checks and copies, and [`redb`](self::redb) is the file.

mod collection;
mod commit;
mod committed;
mod handle;
mod keyspace;
mod maintenance;
mod names;
mod open;
mod options;
mod redb;
#[cfg(feature = "cluster")]
mod scratch;
mod shared;
#[cfg(test)]
mod tests;
mod transaction;

pub use self::collection::Collection;
pub use self::collection::segment::Segment;
pub use self::collection::stored_document::{DocumentPage, StoredDocument};
pub use self::commit::{Conflict, Progress};
pub use self::handle::Database;
pub use self::keyspace::Keyspace;
pub use self::maintenance::CheckReport;
pub use self::open::{DatabaseBuilder, OpenMode};
pub use self::options::{Isolation, TransactionOptions};
#[cfg(any(test, fuzzing))]
pub(crate) use self::redb::fuzzing;
pub use self::redb::history::{CommitToken, Receipt};
pub use self::transaction::{Transaction, TransactionSnapshot};
