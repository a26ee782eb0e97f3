//! The worker: a manager whose partitions are shards, and a thread for each shard that it holds.
//!
//! The manager assigns `s0042`, and `shards` starts a `keeper` for it. That takes the shard over and is then `serving`
//! the calls in its `inbox`. Beside them, the `desk` answers questions, and the `watch` checks the store.
//!
//! Locks are taken in this order: the shards, the manager's board, the store's error.

mod builder;
mod desk;
mod inbox;
mod keeper;
mod peers;
mod serving;
mod shards;
mod tie;
mod watch;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::builder::WorkerBuilder;
use self::desk::Desk;
use self::shards::Shards;
use self::watch::Watch;
use super::manager::Board;
use super::nats::{Buckets, Link};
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
    /// None once it has stopped.
    duties: Mutex<Option<(Desk, Watch)>>,
}

/// What the threads of all shards share.
struct Context {
    link: Link,
    buckets: Buckets,
    settings: Settings,
    /// What all workers must agree on, the strategy included.
    shared_settings: BTreeMap<String, String>,
    root: Root,
    storage: Arc<Storage>,
    /// Why the last check of the store failed, if it did.
    store_error: Mutex<Option<String>>,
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

    /// Hands the leadership and the shards to the other workers, serving each shard until its next owner has loaded
    /// it. Then it leaves the cluster as [`Manager::stop`] does. Dropping the worker stops it too.
    pub fn stop(&self) -> Result<()> {
        self.manager.hand_over().map(|()| self.close())
    }

    /// Its ID, its state and the shards that it serves.
    pub fn status(&self) -> WorkerStatus {
        self.shards.status()
    }

    fn close(&self) {
        let duties = self.duties.lock().take();
        if let Some((desk, watch)) = duties {
            drop(desk);
            // The watch tells it when to stop waiting for the store.
            self.shards.close();
            drop(watch);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.manager.hand_over();
        self.close();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.manager).finish()
    }
}
