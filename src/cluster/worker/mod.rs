//! The worker: a manager whose partitions are shards, and a thread for each shard that it holds.

mod builder;
mod keeper;
mod serving;
mod shards;

use std::fmt;
use std::sync::Arc;

pub use self::builder::WorkerBuilder;
use self::shards::Shards;
use super::manager::Board;
use super::nats::Link;
use super::shard::{Root, Storage};
use super::{Manager, NatsOptions, Settings, WorkerStatus};
use crate::error::Result;

/// Serves its share of a cluster's shards to [`Client`](super::Client)s.
///
/// The data lives in the object store. A worker's local databases are caches in the budget's temp folder, which vanish
/// with the process, so a worker needs no lasting disk.
///
/// ```no_run
/// use overspill::cluster::{NatsOptions, Worker};
///
/// let nats = NatsOptions::new("nats://127.0.0.1:4222");
/// let worker = Worker::builder(&nats, "s3://my-bucket/orders").shards(64).build()?;
/// worker.start()?;
/// println!("{:?}", worker.status());
/// worker.stop()?;
/// # Ok::<(), overspill::Error>(())
/// ```
pub struct Worker {
    manager: Manager,
    shards: Shards,
}

/// What the threads of all shards share.
struct Context {
    link: Link,
    settings: Settings,
    root: Root,
    storage: Arc<Storage>,
    board: Arc<Board>,
    checkpoint_slots: u64,
    /// The bytes of requests that may wait, over all shards.
    queue_room: Arc<tokio::sync::Semaphore>,
}

impl Worker {
    /// Starts building a worker. `store` is `s3://BUCKET/PREFIX`, or a folder that all workers share.
    pub fn builder(nats: &NatsOptions, store: impl Into<String>) -> WorkerBuilder {
        WorkerBuilder::new(nats.clone(), store.into())
    }

    /// Joins the cluster, as [`Manager::start`] does. Its shards may still be loading when this returns.
    pub fn start(&self) -> Result<()> {
        self.manager.start()
    }

    /// Finishes the commits that are under way, and leaves the cluster as [`Manager::stop`] does. Dropping the worker
    /// stops it too.
    pub fn stop(&self) -> Result<()> {
        self.manager.stop().map(|()| self.shards.close())
    }

    /// Its ID, its state and the shards that it serves.
    pub fn status(&self) -> WorkerStatus {
        self.shards.status()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.manager.stop();
        self.shards.close();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.manager).finish()
    }
}
