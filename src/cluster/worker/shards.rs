//! The shards that a worker holds, kept in step with its assignment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use futures_util::StreamExt;
use parking_lot::Mutex;

use super::Context;
use super::keeper::{Keeper, Order};
use crate::cluster::nats::{Buckets, failure};
use crate::cluster::status::{Report, status_subject};
use crate::cluster::{Assignment, CallbackError, Consumer, Incoming, Partition, WorkerStatus};
use crate::error::{Error, Result};
use crate::publish::{Shard, versioned};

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
    status_task: Option<tokio::task::JoinHandle<()>>,
}

impl Shards {
    /// Starts answering requests for its status.
    pub(super) fn open(context: Arc<Context>) -> Result<Self> {
        let shards = Self(Arc::new(Inner { context: context.clone(), held: Mutex::default() }));
        let (client, subject) = (context.link.client.clone(), status_subject(&context.settings.name));
        let subscribe =
            async move { client.subscribe(subject).await.map_err(|error| failure("listen to NATS", error)) };
        let (mut requests, weak) = (context.link.wait(subscribe)?, Arc::downgrade(&shards.0));
        let (client, root) = (context.link.client.clone(), context.root.clone());
        shards.0.held.lock().status_task = Some(context.link.spawn(async move {
            while let Some(request) = requests.next().await {
                if let (Some(status), Some(inbox)) = (weak.upgrade().map(|inner| Self(inner).status()), request.reply) {
                    let report = versioned::encode(&Report { root: root.clone(), status });
                    let _ = client.publish(inbox, report.into()).await;
                }
            }
        }));
        Ok(shards)
    }

    pub(super) fn status(&self) -> WorkerStatus {
        let held = self.0.held.lock();
        let serving = held.keepers.iter().filter(|(_, keeper)| keeper.serving.load(Relaxed));
        let shards = serving.map(|(shard, _)| shard.get()).collect();
        let notices = self.0.context.board.read();
        let (id, state, is_leader) = (notices.worker.clone(), notices.state, notices.is_leader);
        let assignment_version = held.assignment.version();
        WorkerStatus { id, pid: std::process::id(), state, is_leader, assignment_version, shards }
    }

    pub(super) fn close(&self) {
        let Held { keepers, mut ending, status_task, .. } = std::mem::take(&mut *self.0.held.lock());
        let Some(status_task) = status_task else { return };
        status_task.abort();
        ending.extend(keepers.into_values().map(Keeper::release));
        ending.into_iter().for_each(|thread| _ = thread.join());
        // Lets the last replies out.
        let Context { link, settings, .. } = &*self.0.context;
        let client = link.client.clone();
        let flush = async move { client.flush().await.map_err(|error| failure("flush", error)) };
        let _ = link.wait(Buckets::within(settings.heartbeat, flush));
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
