//! The root object, which fixes for ever how keys map to shards. Its version is also that of the keys beside it.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::log::FOLDER;
use crate::cluster::manager::random_u64;
use crate::error::{Error, Result};
use crate::publish::objects::{Created, ObjectStore};
use crate::publish::{Project, Shard, versioned};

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

impl Root {
    /// Reads the root, creating it if this is the first worker. What the caller gives must agree with it.
    pub(crate) fn establish(store: &ObjectStore, project: Option<&Project>, shards: Option<u32>) -> Result<Self> {
        let count = NonZeroU32::new(shards.unwrap_or(Shard::DEFAULT_COUNT.get())).filter(|n| n.get() <= SHARD_LIMIT);
        let count = count.ok_or_else(|| Error::invalid(format!("shards must be from 1 to {SHARD_LIMIT}")))?;
        check_create_only(store)?;
        let (tenant, name) = project.map_or(("default", "default"), |project| (project.tenant(), project.name()));
        let wanted = Self { id: random_u64(), tenant: tenant.into(), project: name.into(), shards: count };
        let key = format!("{FOLDER}/root.json");
        let Created::Theirs(bytes) = store.create(&key, versioned::encode(&wanted))? else {
            return Ok(wanted);
        };
        let root: Self = versioned::decode(&bytes, store.url(&key))?;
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

/// Some S3 look-alikes accept the condition and ignore it.
fn check_create_only(store: &ObjectStore) -> Result<()> {
    let key = format!("{FOLDER}/probe-{:016x}", random_u64());
    let outcomes = (store.create(&key, "first")?, store.create(&key, "second")?);
    let deleted = store.delete([&key]);
    if outcomes == (Created::Ours, Created::Theirs("first".into())) {
        return deleted;
    }
    let problem = "overwrote an object that it was told only to create, so two owners could both commit";
    Err(Error::invalid(format!("the store {} {problem}", store.address())))
}
