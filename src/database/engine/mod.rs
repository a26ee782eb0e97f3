//! The committed side of an open database: its versions, and all that changes them but the commits themselves.
//!
//! ```text
//! small commit ──► tail, and the log ──┐ when the log is full
//!                                      ▼
//! large commit ──► its own runs ──► checkpoint: the tail becomes runs, a new edition begins an empty log
//!                                      │
//!                                      ▼
//!                                   upkeep: merges a slice at a time, frees dropped runs, shortens the file
//! ```
//!
//! Each step ends by publishing a [`Version`](versions::Version), and a transaction keeps the one that it began with.
//! A handle that only reads [follows](follow) the same steps through the file.
//!
//! Locks are taken in this order: the turn for upkeep, the [`Journal`](journal::Journal), a workspace, and then the
//! published versions or the file's free room.

mod checkpoint;
mod close;
mod follow;
pub(super) mod journal;
pub(super) mod liveness;
pub(super) mod open;
mod shrink;
pub(super) mod state;
mod upkeep;
pub(super) mod versions;

pub(super) use self::checkpoint::{Failure, NextLog};
pub(super) use self::state::Engine;
pub(super) use self::upkeep::{Hold, UpkeepDue};
