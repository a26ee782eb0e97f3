//! What the transactions of one open database share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::redb::engine::Engine;
use super::redb::history;
use crate::budget::{Budget, Reservation};
use crate::records::Family;
use crate::registry::Registry;

pub(super) struct Shared {
    pub engine: Engine,
    pub budget: Budget,
    pub family: Arc<Family>,
    pub registry: Arc<Registry>,
    pub opening: history::Opening,
    /// Held through a commit. Says whether there has been one since the file was opened.
    pub commit_turn: Mutex<bool>,
    pub _cache: Reservation,
}
