//! Commit: transactions take turns, and those that wait together share one redb transaction and its sync.
//!
//! A, B and C arrive while an earlier group is syncing. All three began after commit 7, and C writes a key of A's:
//!
//! ```text
//! A is first in the queue, so it leads, and takes B and C along
//! A   nothing was committed since 7                      written, as commit 8
//! B   its table was written by 8, but none of its keys   written, as commit 9
//! C   a key of its own now has the stamp 8               refused, before any of it is written
//! one sync, and then each gets its verdict
//! ```
//!
//! redb cannot undo part of a transaction. So if B were cancelled or failed halfway, the redb transaction would be
//! aborted, B would get its error, and A and C would be validated and written again.
//!
//! Locks are taken in this order: the queue's, then a ticket's. Neither is held while anything is written.

mod apply;
mod changes;
mod committer;
mod conflict;
mod group;
mod helpers;
mod member;
mod queue;
mod spaces;
mod stretches;
mod thread;
mod ticket;
mod validate;

pub(super) use self::committer::Committer;
pub use self::conflict::Conflict;
#[cfg(test)]
pub(super) use self::helpers::HELPED_RECORDS;
pub use self::ticket::Progress;
pub(super) use self::validate::validate_now;
