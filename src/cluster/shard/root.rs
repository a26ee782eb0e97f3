//! The root object, which fixes for ever how keys map to shards. Its version is also that of the keys beside it.

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::probe::check_create_only;
use crate::error::{Error, Result};
use crate::io::random_u64;
use crate::publish::objects::{Created, ObjectStore};
use crate::publish::{Project, Shard, versioned};

pub(super) const ROOT_KEY: &str = "overspill-shards/root.json";
/// A worker has a thread and a file for each of its shards.
const SHARD_LIMIT: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Root {
    /// Random, so that workers and clients can tell that they mean the same store.
    pub(crate) id: u64,
    pub(crate) tenant: String,
    pub(crate) project: String,
    pub(crate) shards: NonZeroU32,
}

/// A store's identity, which its copies share. It prints as `root.json` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoreId(u64);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A store, as messages and the cluster's record in NATS name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoreName {
    pub(crate) id: StoreId,
    /// Where one worker reached it. Others may have it elsewhere.
    pub(crate) address: String,
}

impl fmt::Display for StoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (ID {})", self.address, self.id)
    }
}

impl Root {
    pub(crate) fn name_at(&self, address: impl ToString) -> StoreName {
        StoreName { id: self.store_id(), address: address.to_string() }
    }

    pub(crate) fn store_id(&self) -> StoreId {
        StoreId(self.id)
    }

    pub(crate) fn read(store: &ObjectStore) -> Result<Option<Self>> {
        store.get(ROOT_KEY)?.map(|bytes| versioned::decode(&bytes, store.url(ROOT_KEY))).transpose()
    }

    /// Reads the root, creating it if this is the first worker. What the caller gives must agree with it.
    pub(crate) fn establish(store: &ObjectStore, project: Option<&Project>, shards: Option<u32>) -> Result<Self> {
        let count = NonZeroU32::new(shards.unwrap_or(Shard::DEFAULT_COUNT.get())).filter(|n| n.get() <= SHARD_LIMIT);
        let count = count.ok_or_else(|| Error::invalid(format!("shards must be from 1 to {SHARD_LIMIT}")))?;
        check_create_only(store)?;
        let (tenant, name) = project.map_or(("default", "default"), |project| (project.tenant(), project.name()));
        let wanted = Self { id: random_u64(), tenant: tenant.into(), project: name.into(), shards: count };
        let Created::Theirs(bytes) = store.create(ROOT_KEY, versioned::encode(&wanted))? else {
            tracing::info!(store = %store.address(), id = wanted.id, shards = count.get(), "created a new store");
            return Ok(wanted);
        };
        let root: Self = versioned::decode(&bytes, store.url(ROOT_KEY))?;
        let other_project = project.is_some() && (root.tenant != tenant || root.project != name);
        if other_project || shards.is_some_and(|shards| shards != root.shards.get()) {
            let Self { tenant, project, shards, .. } = root;
            let fixed = format!("tenant {tenant:?}, project {project:?} and {shards} shards");
            return Err(Error::invalid(format!(
                "the store {} was created with {fixed}, which cannot change",
                store.address()
            )));
        }
        Ok(root)
    }
}
