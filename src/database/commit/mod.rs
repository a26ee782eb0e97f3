//! Committing: validation against what others have committed meanwhile, and then one of two ways into the file.
//!
//! ```text
//! small   encodes its records ─► waits in the queue ─► the first in line takes the journal for all who wait:
//!                                                      validates each, adds it to the tail, one record, one sync
//! large   validates ─► writes runs of its own ─► validates again ─► takes the journal: validates what is left,
//!                                                                   and a checkpoint puts its layer on top
//! ```
//!
//! All long work is done before the journal is taken, so no small commit waits for a large one.

mod changes;
mod committer;
mod conflict;
mod group;
mod large;
mod portions;
mod queue;
mod validate;
mod work;

pub(super) use self::committer::{Committer, validate_now};
pub use self::conflict::Conflict;
pub use self::portions::Progress;
