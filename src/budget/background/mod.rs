//! What spills and merges run on: the root's [threads](workers), and [working memory](workspace) set aside for them.
//!
//! A job may outlast the store that it works for, and yet a budget that nobody uses must hold nothing:
//!
//! ```text
//! caller    submits a spill     drops its last store, whose tenancy waits ...........  returns, and the meters read 0
//! worker                        takes a workspace, sees that nobody wants the runs, and lets go
//! ```

pub(super) mod backoff;
pub(super) mod tenancy;
pub(super) mod workers;
pub(super) mod workspace;
