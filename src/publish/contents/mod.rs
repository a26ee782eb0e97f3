//! A database's keyspaces and collections as results, and back.
//!
//! A result file holds only ordered records. A keyspace is that already. A collection is read in two ways, in order
//! and by ID, so it becomes two ranges of keys and a description. With the documents `UA1545` and then `AA1141`:
//!
//! ```text
//! number 0      ->  UA1545, its row
//! number 1      ->  AA1141, its row
//! ID AA1141     ->  1
//! ID UA1545     ->  0
//! description   ->  2 documents, the paths of their fields, the metadata, the definitions of the indexes
//! ```
//!
//! A scan reads the first range, and `get("AA1141")` takes two lookups. Restoring builds the indexes again.

mod collection;
mod description;
mod keyspace;

pub use collection::CollectionReader;
