//! What the transactions of one open database share.

use std::sync::Arc;

use parking_lot::Mutex;

use super::engine::Engine;
use super::receipt::Opening;
use crate::budget::{Budget, Tenancy};
use crate::error::Result;
use crate::io::random_bytes;
use crate::records::Family;
use crate::registry::Registry;

/// Where an engine's records came from.
pub(super) enum Provenance {
    /// This opening made the file.
    Created,
    Opened,
    /// They are a nameless copy of a file of version 1, which is open for reading only.
    Converted(Box<Original>),
}

pub(super) struct Original {
    pub has_changed: Box<dyn Fn() -> bool + Send + Sync>,
    pub open_again: Box<dyn Fn() -> Result<(Arc<Engine>, Provenance)> + Send + Sync>,
    /// What was opened when it was last found to have changed.
    pub successor: Mutex<Option<Arc<Shared>>>,
}

pub(super) struct Shared {
    pub engine: Arc<Engine>,
    pub origin: Provenance,
    pub is_writable: bool,
    pub family: Arc<Family>,
    pub registry: Arc<Registry>,
    pub opening: Opening,
    /// Last, so that the engine's memory is gone when it ends.
    _cleanup: Cleanup,
}

/// Has the budget free its spare memory when the database closes, as it does when its last tenant goes. The database
/// holds no [`Tenancy`] while it is open, so that this happens after its last transaction too.
struct Cleanup(Budget);

impl Drop for Cleanup {
    fn drop(&mut self) {
        drop(Tenancy::new(&self.0));
    }
}

impl Shared {
    pub(super) fn new(engine: Arc<Engine>, origin: Provenance) -> Result<Self> {
        let counters = engine.versions.latest().counters;
        Ok(Self {
            is_writable: engine.is_writable && !matches!(origin, Provenance::Converted(_)),
            family: Family::new(counters.next_id),
            registry: Registry::new(counters.next_collection, engine.budget()),
            opening: random_bytes()?,
            _cleanup: Cleanup(engine.budget().clone()),
            engine,
            origin,
        })
    }

    #[inline]
    pub(super) fn budget(&self) -> &Budget {
        self.engine.budget()
    }

    /// What has the last commit. That is this, unless it is a copy of a file that has since been written or upgraded.
    #[inline]
    pub(super) fn current(self: &Arc<Self>) -> Result<Arc<Self>> {
        let Provenance::Converted(original) = &self.origin else { return Ok(self.clone()) };
        let mut successor = original.successor.lock();
        let latest = successor.as_ref().unwrap_or(self);
        if matches!(&latest.origin, Provenance::Converted(original) if (original.has_changed)()) {
            let (engine, origin) = (original.open_again)()?;
            let mut next = Self::new(engine, origin)?;
            // So that handles stay valid.
            next.family = self.family.clone();
            *successor = Some(Arc::new(next));
        }
        Ok(successor.as_ref().unwrap_or(self).clone())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Whoever needs to know that deferred commits are durable calls `sync` first.
        let _ = self.engine.close();
    }
}
