//! Short-lived objects that show what a store can do, and who shares it.

use super::FOLDER;
use crate::error::{Error, Result};
use crate::io::random_u64;
use crate::publish::objects::{Created, ObjectStore};

/// Names one such object.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Probe {
    token: u64,
}

impl Probe {
    /// Creates an object, and deletes it once `look` has returned.
    pub(crate) fn during<T>(store: &ObjectStore, look: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        let probe = Self { token: random_u64() };
        let _ = store.create(&probe.key(), "first")?;
        let (seen, deleted) = (look(probe), store.delete([probe.key()]));
        seen.and_then(|seen| deleted.map(|()| seen))
    }

    pub(crate) fn is_in(self, store: &ObjectStore) -> Result<bool> {
        Ok(store.size(&self.key())?.is_some())
    }

    fn key(self) -> String {
        format!("{FOLDER}/probe-{:016x}", self.token)
    }
}

/// Some S3 look-alikes accept the condition and ignore it.
pub(super) fn check_create_only(store: &ObjectStore) -> Result<()> {
    Probe::during(store, |probe| {
        if store.create(&probe.key(), "second")? == Created::Theirs("first".into()) {
            return Ok(());
        }
        let problem = "overwrote an object that it was told only to create, so two owners could both commit";
        Err(Error::invalid(format!("the store {} {problem}", store.address())))
    })
}
