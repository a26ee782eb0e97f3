//! Tests that reach inside the database.

mod costs;
mod damage;
mod disk;
mod exhaustion;
mod faults;
mod groups;
mod kills;
mod large_commits;
mod laws;
mod packing;
mod power_loss;
mod rewrites;
mod upgrade;
mod workload;

use crate::testing::size;
