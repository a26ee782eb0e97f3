//! One shard's data: a numbered log and checkpoints in the object store, and a local database that caches them.
//!
//! Safety rests on create-if-absent alone. A commit is the creation of the next slot. A new owner creates a *fence* in
//! the first empty slot, which is exactly the slot that the old owner must create next, so the old owner can never
//! commit again. Fences are never deleted. Data slots are, once a checkpoint covers them, so an empty slot may also be
//! a deleted one: that is why a takeover looks for a newer checkpoint after fencing. Nothing here knows about NATS.
//!
//! ```text
//! slot      1           2          3          4
//!           A's fence   put a=1    B's fence  put a=2       A tries to create slot 3, finds it taken, and closes
//! ```

mod anchor;
mod cache;
mod checkpoint;
mod format;
mod log;
mod mount;
mod probe;
mod replica;
mod root;
#[cfg(test)]
mod tests;

pub(crate) use self::cache::{RequestId, Verdict};
pub(crate) use self::format::Marker;
pub(crate) use self::log::{Log, Storage};
pub(crate) use self::mount::check_mount;
pub(crate) use self::probe::Probe;
pub(crate) use self::replica::{Commit, Payload, Replica, Staging, Trouble};
pub(crate) use self::root::{Root, StoreName};

/// Holds every object of the shards.
const FOLDER: &str = "overspill-shards";
