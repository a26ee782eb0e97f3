//! Results with one name for ever, in a local folder or on S3.

mod catalog;
mod layout;
mod legacy;
mod names;
pub(crate) mod objects;
mod publishing;
mod registration;
mod resolver;
mod retention;
mod store;

pub use catalog::{Listing, Location};
pub use layout::Layout;
pub use names::{
    Coordinates, Execution, LegacyReference, Locator, LocatorError, Placement, Project, Reference, Shard, Topology,
};
pub use objects::S3Options;
pub use registration::Registration;
pub use retention::{Expired, Retention};
pub use store::{ResultStore, ResultStoreBuilder};
