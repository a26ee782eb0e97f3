//! Tests that need the hooks in [`crate::testing`]. Those that use only the public API are in `tests/`.

mod budgets;
mod cancellation;
mod costs;
mod damage;
mod faults;
mod formats;
mod fuzz_targets;
mod hosts;
mod late_keys;
mod laws;
mod limits;
mod models;
mod outlines;
mod savepoints;
mod scans;
#[cfg(overspill_shuttle)]
mod schedules;
mod support;
mod threads;
mod uniqueness;
