//! Putting a manager together.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Board, Consumer, Election, Hooks, Life, Manager, Parts, Source};
use crate::cluster::{NatsOptions, Settings, Sticky, Strategy};
use crate::error::Result;

/// Builds a [`Manager`].
#[must_use]
pub struct ManagerBuilder(Parts);

impl ManagerBuilder {
    pub(super) fn new(nats: NatsOptions, source: Box<dyn Source>) -> Self {
        Self(Parts {
            nats,
            settings: Arc::default(),
            source: Mutex::new(source),
            strategy: Arc::new(Sticky),
            consumers: Vec::new(),
            hooks: Vec::new(),
            election: None,
        })
    }

    /// Replaces the default settings.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.0.settings = Arc::new(settings);
        self
    }

    /// Replaces the default strategy, [`Sticky`].
    pub fn strategy(mut self, strategy: impl Strategy + 'static) -> Self {
        self.0.strategy = Arc::new(strategy);
        self
    }

    /// Adds a consumer. They are called in the order of adding.
    pub fn consumer(mut self, consumer: impl Consumer + 'static) -> Self {
        self.0.consumers.push(Box::new(consumer));
        self
    }

    /// Adds hooks. They are called in the order of adding.
    pub fn hooks(mut self, hooks: impl Hooks + 'static) -> Self {
        self.0.hooks.push(Box::new(hooks));
        self
    }

    /// Replaces the election by a lease in NATS.
    pub fn election(mut self, election: impl Election + 'static) -> Self {
        self.0.election = Some(Box::new(election));
        self
    }

    /// Checks the settings and logs any warnings. It does no I/O.
    pub fn build(self) -> Result<Manager> {
        self.build_on(Arc::default())
    }

    pub(crate) fn build_on(self, board: Arc<Board>) -> Result<Manager> {
        for warning in self.0.settings.check()? {
            tracing::warn!("{warning}");
        }
        Ok(Manager { parts: Arc::new(self.0), board, life: Mutex::new(Life::New) })
    }
}

impl fmt::Debug for ManagerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagerBuilder").field("nats", &self.0.nats).finish_non_exhaustive()
    }
}
