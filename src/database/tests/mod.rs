//! Tests that reach inside the database.

mod costs;
mod damage;
mod disk;
mod exhaustion;
mod faults;
mod groups;
mod kills;
mod large_commits;
mod power_loss;
mod workload;

use crate::testing::size;

/// A commit panics when it comes to write this key.
pub(super) const PANICKING_KEY: &[u8] = b"\xffthe key that panics";
