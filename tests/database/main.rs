//! The database, through its public API.

mod maintenance;
mod support;
