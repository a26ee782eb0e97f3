//! The file, as redb holds it.

pub(super) mod chunks;
pub(super) mod engine;
pub(super) mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
pub(super) mod history;
pub(super) mod write_behind;
