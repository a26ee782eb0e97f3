//! Tests that reach inside the database.

mod damage;
mod disk;
mod exhaustion;
mod faults;
mod kills;
mod large_commits;
mod power_loss;
mod workload;

/// `small`, or `full` if `OVERSPILL_FULL_SIZE=1`.
fn size(small: u64, full: u64) -> u64 {
    if std::env::var_os("OVERSPILL_FULL_SIZE").is_some_and(|value| value == "1") { full } else { small }
}
