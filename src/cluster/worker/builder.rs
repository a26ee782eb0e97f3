//! Putting a worker together.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use super::desk::Desk;
use super::peers::Peers;
use super::shards::Shards;
use super::tie::{OtherStore, Tie};
use super::watch::Watch;
use super::{Context, Worker};
use crate::Budget;
use crate::cluster::nats::{Buckets, Link};
use crate::cluster::shard::{Root, Storage, check_mount};
use crate::cluster::{ConsistentHash, RoundRobin, Sticky, Weighted};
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
    strategy_name: &'static str,
    other_store: OtherStore,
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
            strategy_name: name_of(&Sticky),
            other_store: OtherStore::Refuse,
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

    /// The budget that all shards share. Waiting requests, up to 32 MiB, are outside it. Each shard has a temporary
    /// database in the temp folder, as large as its data, which is outside the temp quota.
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
        Self { strategy_name: name_of(&strategy), manager: self.manager.strategy(strategy), ..self }
    }

    /// As [`ManagerBuilder::hooks`].
    pub fn hooks(self, hooks: impl Hooks + 'static) -> Self {
        Self { manager: self.manager.hooks(hooks), ..self }
    }

    /// Lets the cluster start again with this store although it has had another, whose data it then no longer serves.
    /// Every worker on the other store must have stopped. Use it once: while it is set, a mistyped store is accepted.
    pub fn start_afresh(self) -> Self {
        Self { other_store: OtherStore::StartAfresh, ..self }
    }

    /// Connects to NATS and the store. It checks that the store is the cluster's and honours create-if-absent, that
    /// the project and shard count agree with the store's, and that the running workers have the same settings.
    pub fn build(self) -> Result<Worker> {
        let settings = self.settings.handoff(true);
        settings.check()?;
        if self.checkpoint_slots == 0 {
            return Err(Error::invalid("checkpoint_slots must be at least 1"));
        }
        let store = ObjectStore::open(&self.store, self.s3.as_ref())?;
        check_mount(store.address())?;
        let mut shared_settings = settings.shared();
        shared_settings.insert("strategy".into(), self.strategy_name.into());
        // Requests have a connection to themselves, so that a flood of them delays no heartbeat.
        let link = Link::connect(&self.nats, settings.start_timeout)?;
        let buckets = Buckets::new(link.client.clone(), Arc::new(settings.clone()));

        let peers = Peers { link: &link, settings: &settings, shared_settings: &shared_settings, store: &store };
        let tie = Tie { link: &link, buckets: &buckets, settings: &settings, other_store: self.other_store };
        let has_members = peers.check_members()?;
        tie.check(&store)?;
        let root = Root::establish(&store, self.project.as_ref(), self.shards)?;
        tie.bind(&root.name_at(store.address()))?;

        self.source
            .update((0..root.shards.get()).map(|index| Partition::new(Shard::new(index).to_string())).collect())?;
        let context = Arc::new(Context {
            storage: Storage::new(store.clone(), self.budget.unwrap_or_default(), &root),
            link: link.clone(),
            buckets,
            settings: settings.clone(),
            shared_settings: shared_settings.clone(),
            root,
            store_error: Mutex::default(),
            board: Arc::default(),
            checkpoint_slots: self.checkpoint_slots,
            queue_room: Arc::new(tokio::sync::Semaphore::new(QUEUE_LIMIT_BYTES)),
        });
        let shards = Shards::new(context.clone());
        let desk = Desk::open(&context, &shards)?;
        if !has_members {
            peers.check_starters(&context.root)?;
        }
        let manager = self.manager.settings(settings).consumer(shards.clone()).build_on(context.board.clone())?;
        Ok(Worker { manager, shards, duties: Mutex::new(Some((desk, Watch::start(&context)?))) })
    }
}

/// What workers compare. They cannot tell one strategy of the user's own from another.
fn name_of(strategy: &dyn Any) -> &'static str {
    let names = [
        (strategy.is::<Sticky>(), "sticky"),
        (strategy.is::<Weighted>(), "weighted"),
        (strategy.is::<ConsistentHash>(), "consistent-hash"),
        (strategy.is::<RoundRobin>(), "round-robin"),
    ];
    names.into_iter().find_map(|(is_it, name)| is_it.then_some(name)).unwrap_or("custom")
}
