//! Names of results, and the shards and cells that they belong to. Nothing here does I/O.
//!
//! A name says what a result is, and nothing about where it lies, so it outlives any layout or store.
//!
//! ```text
//! noetl://t_acme/p_gen/results/325/load/2/0/1
//!         `-Project--'
//!         `-------Execution------'
//!         `------------Coordinates----------'    step load, frame 2, row 0, attempt 1
//! ```
//!
//! `t_acme`, `p_gen` and `325` hash to [`Shard`] 235 of 256. A [`Topology`] that gives shards 128 to 255 to the cell
//! `b` therefore places every result of this execution there. Numbers are read only as they are printed: `0325` is
//! refused, so that no result has two names.

mod coordinates;
mod locator;
mod reference;
mod segment;
mod shard;
mod topology;

pub use coordinates::{Coordinates, Execution, Project};
pub use locator::{LegacyReference, Locator, LocatorError};
pub use reference::Reference;
pub(crate) use segment::{check_segment, parse_decimal};
pub use shard::Shard;
pub use topology::{Placement, Topology};
