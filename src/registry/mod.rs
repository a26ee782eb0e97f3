//! The registry: names and external IDs to small integers.
//!
//! Names and document mappings are records, so they spill, roll back, conflict and commit like any other. The counters
//! belong to the open database instead, and never roll back: that is why a committed ID is never handed out twice.
//!
//! A collection's field dictionary is shared too, so that all transactions encode a field alike. A new field is
//! *provisional* until a commit stores it, and lasts only while a transaction has a *claim* on it:
//!
//! ```text
//!                                    ID 0           ID 1
//! A inserts {typo: 1}                typo (A)
//! B inserts {name: "Ada"}            typo (A)       name (B)
//! B commits                          typo (A)       name          the file has a placeholder for ID 0
//! A aborts                           free           name
//! C inserts {age: 36} and commits    age            name
//! ```

mod changes;
mod claims;
mod dictionary;
pub(crate) mod directory;
mod ids;
pub(crate) mod mapping;
mod segment;
mod shared;
mod stored;

pub(crate) use changes::SegmentChanges;
pub(crate) use claims::{Fate, RegistryUse};
pub use directory::SegmentReference;
pub use ids::{CollectionId, DocumentId};
pub(crate) use segment::SegmentState;
pub(crate) use shared::Registry;
pub(crate) use stored::{COUNTERS_KEY, is_kept_by_commits};
