//! The shards that a worker holds, kept in step with its assignment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Context;
use super::inbox::Order;
use super::keeper::Keeper;
use crate::cluster::nats::{failure, within};
use crate::cluster::{Assignment, CallbackError, Consumer, Incoming, Partition, WorkerStatus};
use crate::error::{Error, Result};
use crate::publish::Shard;

#[derive(Clone)]
pub(super) struct Shards(Arc<Inner>);

struct Inner {
    context: Arc<Context>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    keepers: BTreeMap<Shard, Keeper>,
    assignment: Assignment,
    /// Threads that were told to end. Nothing waits for them but the stop, since the log's fences keep them harmless.
    ending: Vec<JoinHandle<()>>,
}

impl Shards {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self(Arc::new(Inner { context, held: Mutex::default() }))
    }

    /// Gives the status without keeping the shards, and so the connection, alive.
    pub(super) fn reporter(&self) -> impl Fn() -> Option<WorkerStatus> + Send + use<> {
        let weak = Arc::downgrade(&self.0);
        move || weak.upgrade().map(|inner| Self(inner).status())
    }

    pub(super) fn status(&self) -> WorkerStatus {
        let held = self.0.held.lock();
        let serving = held.keepers.iter().filter(|(_, keeper)| keeper.serving.load(Relaxed));
        let shards = serving.map(|(shard, _)| shard.get()).collect();
        let notices = self.0.context.board.read();
        let (id, state, is_leader) = (notices.worker.clone(), notices.state, notices.is_leader);
        let assignment_version = held.assignment.version();
        let store_error = self.0.context.store_error.lock().clone();
        WorkerStatus { id, pid: std::process::id(), state, is_leader, assignment_version, shards, store_error }
    }

    pub(super) fn close(&self) {
        let Held { keepers, mut ending, .. } = std::mem::take(&mut *self.0.held.lock());
        ending.extend(keepers.into_values().map(Keeper::release));
        let Context { link, settings, .. } = &*self.0.context;
        // One that waits for a store which never answers is left behind.
        let deadline = Instant::now() + settings.operation_timeout;
        let is_stuck = || Instant::now() >= deadline || self.0.context.store_error.lock().is_some();
        while !ending.iter().all(JoinHandle::is_finished) && !is_stuck() {
            thread::sleep(Duration::from_millis(2));
        }
        // Lets the last replies out.
        let client = link.client.clone();
        let flush = async move { client.flush().await.map_err(|error| failure("flush", error)) };
        let _ = link.wait(within(settings.heartbeat, flush));
    }

    fn order(&self, held: &mut Held, partition: &Partition, order: Order) -> Result<()> {
        let index = partition.id().strip_prefix('s').and_then(|digits| digits.parse().ok());
        let index = index.filter(|&index| index < self.0.context.root.shards.get());
        let stranger =
            || Error::invalid(format!("the assigned partition {:?} is not one of the shards", partition.id()));
        let shard = Shard::new(index.ok_or_else(stranger)?);
        if held.keepers.get(&shard).is_none_or(|keeper| keeper.has_ended()) {
            held.keepers.insert(shard, Keeper::spawn(self.0.context.clone(), shard)?);
        }
        held.keepers[&shard].order(order);
        Ok(())
    }
}

impl Consumer for Shards {
    fn assign(&self, assignment: &Assignment) -> Result<(), CallbackError> {
        let held = &mut *self.0.held.lock();
        let before = std::mem::replace(&mut held.assignment, assignment.clone());
        let left = |shard: &Shard| before.contains(&shard.to_string()) && !assignment.contains(&shard.to_string());
        held.ending.retain(|thread| !thread.is_finished());
        held.ending.extend(held.keepers.extract_if(.., |shard, _| left(shard)).map(|(_, keeper)| keeper.release()));
        Ok(assignment.partitions().iter().try_for_each(|partition| self.order(held, partition, Order::Serve))?)
    }

    fn prepare(&self, incoming: Incoming) {
        if let Err(error) = self.order(&mut self.0.held.lock(), incoming.partition(), Order::Warm(incoming.clone())) {
            tracing::warn!(%error, "could not load a shard ahead of its move");
        }
    }
}
