//! Tests that need the hooks in [`crate::testing`]. Those that use only the public API are in `tests/`.

mod models;
