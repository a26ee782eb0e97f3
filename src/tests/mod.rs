//! Tests that need the hooks in [`crate::testing`]. Those that use only the public API are in `tests/`.

mod costs;
mod fuzz_targets;
mod models;
