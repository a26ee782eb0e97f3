//! What the commands `overspill` and `overspill-sql` share, so that they read, print and fail alike.
//!
//! This is no part of the library's API, and any release may change it. It is here because a crate of its own would
//! need this one, which `overspill` the command is in, and Cargo allows no such ring. It uses the public API alone.

#![allow(missing_debug_implementations)]

pub mod allocator;
pub mod budget;
pub mod failure;
pub mod input;
pub mod key;
pub mod names;
pub mod output;
pub mod panics;
pub mod types;
