//! Memory: counting it, and finding some when there is none.
//!
//! A buffer asks for 64 KiB, and the [ledger] has 10 KiB free. The [scheduler] then tries, until the request fits:
//!
//! ```text
//! a spare chunk       freed, which costs nothing
//! the host's pool     asked for another MiB, if there is one
//! the best offer      an idle scan's cursors, or else the largest buffer, which this thread spills
//! the headroom        as far as the request's purpose may go into it
//! a wait              while memory that comes back by itself would be enough
//! ```
//!
//! Only then is it `OutOfMemory`. What is granted is a [reservation], which gives its bytes back when it is dropped.

pub(super) mod chunks;
pub(super) mod host;
pub(super) mod ledger;
pub(super) mod purpose;
pub(super) mod reservation;
pub(super) mod scheduler;
pub(super) mod slab;
