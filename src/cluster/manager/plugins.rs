//! What users plug into a manager: a source of partitions, consumers, hooks and an election.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use super::Events;
use crate::cluster::coordination::Event;
use crate::cluster::{Alert, Assignment, Partition, State, WorkerId};
use crate::error::{Error, ErrorKind, Result};

/// Any error of the user's own code.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// Calls the user's code, and turns its error or panic into ours.
pub(crate) fn guarded<T>(what: &str, call: impl FnOnce() -> Result<T, CallbackError>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("it panicked".into()));
    outcome.map_err(|error| Error::new(ErrorKind::Io, format!("{what} failed: {error}")).with_source(error))
}

/// Where the list of partitions comes from. A `Vec<Partition>` is a static source. The leader's list is the one that
/// counts; it is read when a worker starts or is elected, on a refresh, and when a watch fires.
pub trait Source: Send + Sync {
    /// The whole list, in any order.
    fn partitions(&self) -> Result<Vec<Partition>, CallbackError>;

    /// Called at the start. A source that can tell when it changes keeps the watcher.
    fn watch(&self, _watcher: Watcher) {}
}

impl Source for Vec<Partition> {
    fn partitions(&self) -> Result<Vec<Partition>, CallbackError> {
        Ok(self.clone())
    }
}

/// Lets a [`Source`] tell a manager that it has changed.
#[derive(Clone, Debug)]
pub struct Watcher(pub(super) mpsc::SyncSender<()>);

impl Watcher {
    /// Has the manager read the source again. It never blocks, and returns false once the manager has stopped.
    pub fn changed(&self) -> bool {
        self.0.try_send(()) != Err(mpsc::TrySendError::Disconnected(()))
    }
}

/// A list of partitions that can be replaced. Clones share the list.
#[derive(Clone, Debug, Default)]
pub struct UpdatableSource(Arc<Mutex<(Vec<Partition>, Vec<Watcher>)>>);

impl UpdatableSource {
    /// A source that starts with these partitions.
    pub fn new(partitions: Vec<Partition>) -> Self {
        Self(Arc::new(Mutex::new((partitions, Vec::new()))))
    }

    /// Replaces the list. A leader that uses this source rebalances once its cooldown is over.
    pub fn update(&self, partitions: Vec<Partition>) -> Result<()> {
        let (list, watchers) = &mut *self.0.lock();
        *list = Partition::checked(partitions)?;
        watchers.retain(Watcher::changed);
        Ok(())
    }
}

impl Source for UpdatableSource {
    fn partitions(&self) -> Result<Vec<Partition>, CallbackError> {
        Ok(self.0.lock().0.clone())
    }

    fn watch(&self, watcher: Watcher) {
        self.0.lock().1.push(watcher);
    }
}

/// Serves the partitions that a worker is assigned. Consumers and hooks are called on one thread, in order.
pub trait Consumer: Send + Sync {
    /// Takes the whole assignment, and must have stopped serving everything else when it returns. After an error, all
    /// consumers are called again a heartbeat later, and no partition is handed on meanwhile.
    fn assign(&self, assignment: &Assignment) -> Result<(), CallbackError>;

    /// With two-phase handoff: a partition is about to arrive from a live worker, which serves it until every consumer
    /// has dropped `incoming`. Move it to another thread for slow work. The partition may never arrive.
    fn prepare(&self, _incoming: Incoming) {}
}

/// A partition on its way to this worker. Drop it when ready.
#[derive(Clone, Debug)]
pub struct Incoming(Arc<Arrival>);

#[derive(Debug)]
struct Arrival {
    partition: Partition,
    events: Events,
}

impl Incoming {
    pub(super) fn new(partition: Partition, events: Events) -> Self {
        Self(Arc::new(Arrival { partition, events }))
    }

    /// The partition.
    pub fn partition(&self) -> &Partition {
        &self.0.partition
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let _ = self.events.send(Event::Prepared(self.partition.id.clone()));
    }
}

/// Hears what happens to a manager, in order. A slow hook delays later hooks and consumers, but no heartbeat.
#[expect(unused_variables, reason = "the names are documentation")]
pub trait Hooks: Send + Sync {
    /// The consumers have been given a new assignment.
    fn assignment_changed(&self, old: &Assignment, new: &Assignment) {}

    /// The manager's state changed.
    fn state_changed(&self, old: State, new: State) {}

    /// Something failed. The manager goes on, and tries again.
    fn error(&self, error: &Error) {}

    /// The worker is still degraded.
    fn alert(&self, alert: &Alert) {}
}

/// An election to use instead of the lease in NATS. Two leaders at once do no harm beyond needless rebalancing.
pub trait Election: Send + Sync {
    /// Takes or renews the leadership for `lease`, if it can, and says whether `worker` leads. Called every third of it.
    fn campaign(&self, worker: &WorkerId, lease: Duration) -> Result<bool, CallbackError>;

    /// Gives up the leadership, if `worker` has it.
    fn resign(&self, worker: &WorkerId) -> Result<(), CallbackError>;
}
