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

/// A commit panics when it comes to write this key.
pub(super) const PANICKING_KEY: &[u8] = b"\xffthe key that panics";

/// `small`, or `full` if `OVERSPILL_FULL_SIZE=1`.
fn size(small: u64, full: u64) -> u64 {
    if std::env::var_os("OVERSPILL_FULL_SIZE").is_some_and(|value| value == "1") { full } else { small }
}
