//! The record in NATS that ties a cluster to its store, so that a mistyped store is not served as an empty cluster.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Settings;
use crate::cluster::coordination::{Bucket, Entry, PLAN_KEY, Reply, Value};
use crate::cluster::nats::{Buckets, Link};
use crate::cluster::shard::{Root, StoreName};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::objects::ObjectStore;

const KEY: &str = "store";

/// What to do when the cluster has had another store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OtherStore {
    Refuse,
    StartAfresh,
}

/// The tie of one cluster, as a joining worker deals with it.
pub(super) struct Tie<'a> {
    pub(super) link: &'a Link,
    pub(super) buckets: &'a Buckets,
    pub(super) settings: &'a Settings,
    pub(super) other_store: OtherStore,
}

impl Tie<'_> {
    /// Refuses a store that is not the cluster's, before anything is created in it. NATS is read first, since the
    /// worker that wrote there had created its store by then.
    pub(super) fn check(&self, store: &ObjectStore) -> Result<()> {
        let buckets = self.buckets.clone();
        self.link.wait(async move { buckets.open_only(&[Bucket::Assignment]).await })?;
        if self.other_store == OtherStore::StartAfresh {
            return Ok(());
        }
        let (tied, plan) = self.persist("read the cluster's store", |buckets| async move {
            let plan = buckets.read(Bucket::Assignment, PLAN_KEY).await?.value;
            Ok((named(buckets.read(Bucket::Assignment, KEY).await?), plan))
        })?;
        if tied.is_none() && plan.is_none() {
            return Ok(());
        }
        let found = Root::read(store)?.map(|root| root.name_at(store.address()));
        match (tied, found) {
            (Some(tied), Some(found)) if tied.id != found.id => Err(self.refusal(&tied, &found)),
            (Some(tied), None) => Err(self.refusal(&tied, &vacant(store))),
            // Its workers kept no record, but they had a store, and this is none.
            (None, None) => Err(self.refusal(&"the one that it ran on before", &vacant(store))),
            _ => Ok(()),
        }
    }

    /// Makes `ours` the cluster's store, unless another worker has just tied it to another.
    pub(super) fn bind(&self, ours: &StoreName) -> Result<()> {
        let (name, other_store) = (ours.clone(), self.other_store);
        let before = self.persist("record the cluster's store", move |buckets| {
            let ours = name.clone();
            async move {
                let entry = buckets.read(Bucket::Assignment, KEY).await?;
                let (revision, before) = (entry.revision, named(entry));
                let is_other = before.as_ref().is_some_and(|before| before.id != ours.id);
                if before.as_ref() == Some(&ours) || (is_other && other_store == OtherStore::Refuse) {
                    return Ok(before);
                } else if is_other {
                    // It shares out the old store's shards.
                    buckets.write(Bucket::Assignment, PLAN_KEY, None, None).await?;
                }
                match buckets.write(Bucket::Assignment, KEY, Some(Value::Store(ours)), Some(revision)).await? {
                    Reply::Conflict => Err(Error::new(ErrorKind::Busy, "another worker wrote it first")),
                    _ => Ok(before),
                }
            }
        })?;
        match before.filter(|before| before.id != ours.id) {
            Some(before) if other_store == OtherStore::Refuse => return Err(self.refusal(&before, ours)),
            Some(before) => tracing::warn!(old = %before, new = %ours, "the cluster starts afresh with another store"),
            None => {}
        }
        Ok(())
    }

    fn persist<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        action: &'static str,
        step: impl Fn(Buckets) -> F + Send + Sync + 'static,
    ) -> Result<T> {
        let (buckets, limit) = (self.buckets.clone(), self.settings.start_timeout);
        self.link.wait(async move {
            let attempt = |patience: Duration| {
                let (step, silence) = (step(buckets.clone()), Error::new(ErrorKind::Busy, "JetStream did not answer"));
                async move { tokio::time::timeout(patience * 2, step).await.unwrap_or(Err(silence)) }
            };
            buckets.persist(action, Instant::now() + limit, attempt).await
        })
    }

    fn refusal(&self, tied: &dyn std::fmt::Display, found: &dyn std::fmt::Display) -> Error {
        Error::invalid(format!(
            "the cluster {:?} uses another store, {tied}, than {found}; correct the store, or give --start-afresh \
             (`WorkerBuilder::start_afresh`) to leave the cluster's data behind",
            self.settings.name
        ))
    }
}

/// Names a place that holds no store.
pub(super) fn vacant(store: &ObjectStore) -> String {
    format!("{} (which holds none)", store.address())
}

/// Writes the record again if NATS has lost it, and gives the store that it names instead of ours, if it does.
pub(super) async fn renew(buckets: Buckets, ours: StoreName) -> Result<Option<StoreName>> {
    let entry = buckets.read(Bucket::Assignment, KEY).await?;
    if entry.value.is_none() {
        buckets.write(Bucket::Assignment, KEY, Some(Value::Store(ours.clone())), Some(entry.revision)).await?;
    }
    Ok(named(entry).filter(|tied| tied.id != ours.id))
}

fn named(entry: Entry) -> Option<StoreName> {
    if let Some(Value::Store(name)) = entry.value { Some(name) } else { None }
}
