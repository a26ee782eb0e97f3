//! The client, which reaches each shard's owner through NATS.
//!
//! It does not know who the owner is. Whoever serves shard 42 listens on `NAME.shard.s0042`, and the client repeats its
//! request there until it has an answer:
//!
//! ```text
//! commit, request 7    worker A logs it, and dies before it answers
//! commit, request 7    nobody listens
//! commit, request 7    worker B has taken over, finds request 7 in the log, and answers "applied"
//! ```

mod exchange;
mod shard;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::shard::{ShardClient, ShardPages};
use super::nats::Link;
use super::settings::check_name;
use super::shard::Root;
use super::status::{ClaimsReply, ClaimsRequest, ask, claims_subject, gather};
use super::{Claim, NatsOptions, WorkerStatus};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::{Project, Shard};

/// Retries must end well before the owner forgets a request's ID.
const TIMEOUT_LIMIT: Duration = Duration::from_secs(10 * 60);
const STATUS_WAIT: Duration = Duration::from_millis(500);
const EXPLANATION_WAIT: Duration = Duration::from_millis(100);

/// How fresh a read must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consistency {
    /// It sees every commit that was acknowledged before it began. Costs one request to the object store.
    #[default]
    Strict,
    /// It skips the object store, so a former owner that does not yet know may answer with old data.
    Stale,
}

/// Reads and writes a cluster of [`Worker`](super::Worker)s. It needs NATS only, and follows shards as they move.
///
/// Calls block. Clones share one connection, and commits that wait together share one write to the object store, so
/// use many threads for throughput.
///
/// ```no_run
/// use std::time::Duration;
/// use overspill::cluster::{Client, NatsOptions};
/// use overspill::{Budget, Records};
///
/// let client = Client::connect(&NatsOptions::new("nats://127.0.0.1:4222"), "overspill", Duration::from_secs(30))?;
/// client.put("greeting", "hello")?;
/// assert_eq!(client.get("greeting")?.as_deref(), Some(&b"hello"[..]));
///
/// // Keys with one affinity share a shard, so they can change together.
/// let mut changes = Records::new(&Budget::default())?;
/// changes.put("ann/checking", "70")?;
/// changes.put("ann/savings", "30")?;
/// client.shard("ann").commit_if(&changes, [("ann/checking", Some("100"))])?;
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone)]
pub struct Client {
    link: Link,
    cluster: Arc<Cluster>,
    timeout: Duration,
    consistency: Consistency,
}

struct Cluster {
    name: String,
    root: Root,
    project: Project,
}

impl Client {
    /// Connects, and waits for a worker of the cluster called `name` to say how keys map to shards. `timeout`, at most
    /// 10 minutes, limits the two together, and the retries of each later call; it should outlast a failover.
    pub fn connect(nats: &NatsOptions, name: &str, timeout: Duration) -> Result<Self> {
        check_name("the cluster's name", name)?;
        check_timeout(timeout)?;
        let (deadline, mut wait) = (Instant::now() + timeout, STATUS_WAIT);
        let (link, left) = (Link::connect(nats, timeout)?, || deadline.saturating_duration_since(Instant::now()));
        let root = loop {
            if let Some(report) = gather(&link, name, wait.min(left()), |_| true)?.pop() {
                break report.root;
            }
            std::thread::sleep(exchange::LONGEST_PAUSE.min(left()));
            if left().is_zero() {
                let message = format!("no worker of the cluster {name:?} answered within {timeout:?}");
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            wait += exchange::LONGEST_PAUSE;
        };
        let project = Project::new(&root.tenant, &root.project)?;
        let cluster = Arc::new(Cluster { name: name.into(), root, project });
        Ok(Self { link, cluster, timeout, consistency: Consistency::Strict })
    }

    /// A client on the same connection whose reads have this consistency.
    #[must_use]
    pub fn with_consistency(&self, consistency: Consistency) -> Self {
        Self { consistency, ..self.clone() }
    }

    /// A client on the same connection whose calls keep trying for this long, at most 10 minutes.
    pub fn with_timeout(&self, timeout: Duration) -> Result<Self> {
        check_timeout(timeout).map(|()| Self { timeout, ..self.clone() })
    }

    /// The tenant and project, which are part of the shard hash.
    pub fn project(&self) -> &Project {
        &self.cluster.project
    }

    /// The shard that keys with this affinity live in. A key must be read with the affinity that it was written with.
    pub fn shard(&self, affinity: impl AsRef<[u8]>) -> ShardClient {
        ShardClient::new(self, self.project().shard(Some(affinity.as_ref()), self.cluster.root.shards))
    }

    /// Every shard, in order.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = ShardClient> {
        (0..self.cluster.root.shards.get()).map(|index| ShardClient::new(self, Shard::new(index)))
    }

    /// [`ShardClient::get`], with the key as its own affinity.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.shard(&key).get(key)
    }

    /// [`ShardClient::put`], with the key as its own affinity.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.shard(&key).put(key, value)
    }

    /// [`ShardClient::delete`], with the key as its own affinity.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.shard(&key).delete(key)
    }

    /// The workers that answer within half a second, in the order of their IDs.
    pub fn workers(&self) -> Result<Vec<WorkerStatus>> {
        let reports = gather(&self.link, &self.cluster.name, STATUS_WAIT, |_| false)?;
        let mut workers: Vec<_> = reports.into_iter().map(|report| report.status).collect();
        workers.sort_by_key(|worker| worker.id.clone().map(|id| (id.as_str().len(), id)));
        Ok(workers)
    }

    /// The handoff claim of each shard that has had an owner, in order. A worker reads them, at one NATS request each.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        let (deadline, mut all) = (Instant::now() + self.timeout, Vec::<Claim>::new());
        let mut cause = "no worker answered".to_owned();
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let request = ClaimsRequest { after: all.last().map(|claim| claim.partition.clone()) };
            match ask(&self.link, claims_subject(&self.cluster.name), &request, left.min(self.timeout / 3))? {
                Some(ClaimsReply::Page { claims, is_last }) => {
                    all.extend(claims);
                    if is_last {
                        return Ok(all);
                    }
                    continue;
                }
                Some(ClaimsReply::Failed(reason)) => cause = reason,
                None => {}
            }
            std::thread::sleep(exchange::LONGEST_PAUSE.min(left));
        }
        Err(Error::new(ErrorKind::Io, format!("could not get the claims within {:?}: {cause}", self.timeout)))
    }

    /// Adds why nobody answered, if a worker knows.
    fn explain(&self, error: Error) -> Error {
        let wait = EXPLANATION_WAIT.min(self.timeout / 4);
        let reports = gather(&self.link, &self.cluster.name, wait, |report| report.status.store_error.is_some());
        match reports.ok().and_then(|mut reports| reports.pop()?.status.store_error) {
            Some(cause) => Error::new(error.kind(), format!("{error}; a worker says: {cause}")),
            None => error,
        }
    }
}

fn check_timeout(timeout: Duration) -> Result<()> {
    if timeout.is_zero() || timeout > TIMEOUT_LIMIT {
        return Err(Error::invalid(format!("the timeout must be above zero and at most 10 minutes, not {timeout:?}")));
    }
    Ok(())
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("cluster", &self.cluster.name).finish_non_exhaustive()
    }
}
