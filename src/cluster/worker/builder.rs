//! Putting a worker together.

use std::sync::Arc;

use super::shards::Shards;
use super::{Context, Worker};
use crate::Budget;
use crate::cluster::nats::Link;
use crate::cluster::shard::{Root, Storage};
use crate::cluster::status::gather;
use crate::cluster::{Hooks, Manager, ManagerBuilder, NatsOptions, Partition, Settings, Strategy, UpdatableSource};
use crate::error::{Error, Result};
use crate::publish::objects::ObjectStore;
use crate::publish::{Project, S3Options, Shard};

const QUEUE_LIMIT_BYTES: usize = 32 << 20;

/// Builds a [`Worker`].
#[derive(Debug)]
#[must_use]
pub struct WorkerBuilder {
    manager: ManagerBuilder,
    source: UpdatableSource,
    nats: NatsOptions,
    store: String,
    s3: Option<S3Options>,
    settings: Settings,
    budget: Option<Budget>,
    project: Option<Project>,
    shards: Option<u32>,
    checkpoint_slots: u64,
}

impl WorkerBuilder {
    pub(super) fn new(nats: NatsOptions, store: String) -> Self {
        let source = UpdatableSource::default();
        Self {
            manager: Manager::builder(&nats, source.clone()),
            source,
            nats,
            store,
            s3: None,
            settings: Settings::default(),
            budget: None,
            project: None,
            shards: None,
            checkpoint_slots: 1000,
        }
    }

    /// Replaces the default settings of coordination. Handoff is on whatever they say.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// The keys and endpoint for an S3 store. By default they come from the `AWS_*` variables.
    pub fn s3(self, options: S3Options) -> Self {
        Self { s3: Some(options), ..self }
    }

    /// The budget that all shards share. Waiting requests, up to 32 MiB, are outside it. Each shard has an unencrypted
    /// cache in the temp folder, as large as its data, which is outside the temp quota.
    pub fn budget(self, budget: &Budget) -> Self {
        Self { budget: Some(budget.clone()), ..self }
    }

    /// The tenant and project, each `default` in a new store. The first worker fixes them for ever.
    pub fn project(self, project: Project) -> Self {
        Self { project: Some(project), ..self }
    }

    /// The number of shards, from 1 to 4,096, and 256 in a new store. The first worker fixes it for ever.
    pub fn shards(self, count: u32) -> Self {
        Self { shards: Some(count), ..self }
    }

    /// A shard is checkpointed after this many log objects. Default 1,000.
    pub fn checkpoint_slots(self, slots: u64) -> Self {
        Self { checkpoint_slots: slots, ..self }
    }

    /// As [`ManagerBuilder::strategy`]. A shard's partition ID is its name, such as `s0042`.
    pub fn strategy(self, strategy: impl Strategy + 'static) -> Self {
        Self { manager: self.manager.strategy(strategy), ..self }
    }

    /// As [`ManagerBuilder::hooks`].
    pub fn hooks(self, hooks: impl Hooks + 'static) -> Self {
        Self { manager: self.manager.hooks(hooks), ..self }
    }

    /// Connects to NATS and the store. It checks that the store honours create-if-absent, that the project and shard
    /// count agree with the store's, and that the workers already running use the same store.
    pub fn build(self) -> Result<Worker> {
        let settings = self.settings.handoff(true);
        settings.check()?;
        if self.checkpoint_slots == 0 {
            return Err(Error::invalid("checkpoint_slots must be at least 1"));
        }
        let store = ObjectStore::open(&self.store, self.s3.as_ref())?;
        // Requests have a connection to themselves, so that a flood of them delays no heartbeat.
        let link = Link::connect(&self.nats)?;
        let root = Root::establish(&store, self.project.as_ref(), self.shards)?;
        self.source
            .update((0..root.shards.get()).map(|index| Partition::new(Shard::new(index).to_string())).collect())?;
        let context = Arc::new(Context {
            storage: Storage::new(store.clone(), self.budget.unwrap_or_default(), root.shards.get()),
            link,
            settings,
            root,
            board: Arc::default(),
            checkpoint_slots: self.checkpoint_slots,
            queue_room: Arc::new(tokio::sync::Semaphore::new(QUEUE_LIMIT_BYTES)),
        });
        let shards = Shards::open(context.clone())?;
        let manager = self.manager.settings(context.settings.clone()).consumer(shards.clone());
        let worker = Worker { manager: manager.build_on(context.board.clone())?, shards };

        // It answers before it asks, so of two that start together at least one sees the other.
        let Context { link, settings, root, .. } = &*context;
        if gather(link, &settings.name, settings.heartbeat / 8, usize::MAX)?.iter().any(|other| other.root != *root) {
            let (name, store) = (&settings.name, store.address());
            return Err(Error::invalid(format!(
                "other workers of the cluster {name:?} use another store than {store}"
            )));
        }
        Ok(worker)
    }
}
