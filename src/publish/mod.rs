//! Results with one name for ever, in a local folder or on S3.
//!
//! A [`ResultStore`] seals a snapshot into an immutable file under a `noetl://` name. Any other process that is given
//! the store and the name reads keys and pages from it by ranges, without downloading it.
//!
//! ```
//! use overspill::publish::{Coordinates, Layout, Project, ResultStore};
//! use overspill::{Budget, Lookup, Records};
//!
//! # let folder = tempfile::tempdir()?;
//! # let url = folder.path().to_str().unwrap();
//! let budget = Budget::default();
//! let mut records = Records::new(&budget)?;
//! records.put("apples", "3")?;
//!
//! let store = ResultStore::builder(url).layout(Layout::Dated).open(&budget)?;
//! let execution = Project::new("acme", "shop")?.execution(325);
//! store.register(&execution)?;
//! store.publish_records(&execution.result("count")?, &records.snapshot()?)?;
//!
//! // Anywhere else, on any later day, with no settings:
//! let name: Coordinates = "noetl://acme/shop/results/325/count/0/0/1".parse()?;
//! let result = ResultStore::open(url, &budget)?.read(&name)?;
//! assert!(matches!(result.get("apples")?, Lookup::Found(value) if value == b"3"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each part uses only those before it: `names`, `objects`, `file`, `layout`, `results`, `contents`.
mod contents;
pub(crate) mod file;
#[cfg(fuzzing)]
pub mod fuzzing;
mod layout;
mod names;
pub(crate) mod objects;
mod results;

pub use contents::CollectionReader;
pub use file::{ResultKind, ResultPages};
pub use layout::{Layout, Registration};
pub use names::{
    Coordinates, Execution, LegacyReference, Locator, LocatorError, Placement, Project, Reference, Shard, Topology,
};
#[cfg(feature = "cluster")]
pub(crate) use objects::versioned;
pub use objects::{S3Options, S3Role};
pub use results::{Expired, Listing, Location, ResultReader, ResultStore, ResultStoreBuilder, Retention};
