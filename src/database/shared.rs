//! What the transactions of one open database share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::redb::engine::Engine;
use super::redb::history::Opening;
use crate::budget::{Budget, MemoryReservation};
use crate::records::Family;
use crate::registry::Registry;

pub(super) struct Shared {
    pub engine: Engine,
    pub budget: Budget,
    pub family: Arc<Family>,
    pub registry: Arc<Registry>,
    pub opening: Opening,
    /// Whether a commit has stored `opening`.
    pub is_opening_stored: AtomicBool,
    /// For redb's page cache. Last, since dropping it repays a host's pool.
    pub cache: MemoryReservation,
}

impl Shared {
    /// Whether the budget lets the database start threads.
    pub(super) fn may_use_threads(&self) -> bool {
        self.budget.settings().background_threads > 0
    }
}
