//! The one switch between the sizes that every run can afford and the full ones.

/// `small`, or `full` if `OVERSPILL_FULL_SIZE=1`.
pub fn size(small: u64, full: u64) -> u64 {
    if std::env::var_os("OVERSPILL_FULL_SIZE").is_some_and(|value| value == "1") { full } else { small }
}
