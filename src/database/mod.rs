//! The database: transactions over one redb file. Nothing outside this folder knows about redb.

mod collection;
mod commit;
mod committed;
mod handle;
mod keyspace;
mod maintenance;
mod names;
mod open;
mod redb;
#[cfg(feature = "cluster")]
mod scratch;
mod segment;
mod shared;
mod stored_document;
#[cfg(test)]
mod tests;
mod transaction;

pub use self::collection::Collection;
pub use self::commit::Progress;
pub use self::handle::Database;
pub use self::keyspace::Keyspace;
pub use self::maintenance::CheckReport;
pub use self::open::{DatabaseBuilder, OpenMode};
#[cfg(any(test, fuzzing))]
pub(crate) use self::redb::fuzzing;
pub use self::redb::history::{CommitToken, Receipt};
pub use self::segment::Segment;
pub use self::stored_document::{DocumentPage, StoredDocument};
pub use self::transaction::{Transaction, TransactionSnapshot};
