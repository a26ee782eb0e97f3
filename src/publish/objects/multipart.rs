//! A create-only multipart upload to S3, with a marker object by which it can be found if its process dies.

use object_store::multipart::{MultipartStore, PartId};
use object_store::{Error as ClientError, MultipartId, PutPayload};

use super::s3::Clients;
use super::store::{ObjectStore, is_absent};
use crate::error::Result;

const FIRST_PART_BYTES: usize = 5 << 20;
/// S3 takes 10,000 parts. Doubling their size this often reaches 4.8 TiB.
const PARTS_PER_DOUBLING: usize = 1000;

/// The size of the part that follows `sent` others.
pub(super) fn part_bytes(sent: usize) -> usize {
    FIRST_PART_BYTES << (sent / PARTS_PER_DOUBLING).min(9)
}

/// Dropping it gives up whatever was not completed.
pub(super) struct Multipart {
    store: ObjectStore,
    clients: Clients,
    key: String,
    marker: String,
    id: MultipartId,
    parts: Vec<PartId>,
}

impl Multipart {
    pub(super) fn start(store: &ObjectStore, clients: &Clients, key: &str, marker: &str) -> Result<Self> {
        let s3 = clients.plain.clone();
        let reply = store.request(key, async move |_, path| s3.create_multipart(&path).await)?;
        let id = reply.map_err(|error| store.failure("start writing", key, error))?;
        let (key, marker) = (key.to_owned(), marker.to_owned());
        let upload = Self { store: store.clone(), clients: clients.clone(), key, marker, id, parts: Vec::new() };
        let _ = store.create(&upload.marker, upload.id.clone())?;
        Ok(upload)
    }

    pub(super) fn parts_sent(&self) -> usize {
        self.parts.len()
    }

    pub(super) fn send(&mut self, part: PutPayload) -> Result<()> {
        let (s3, id, index) = (self.clients.plain.clone(), self.id.clone(), self.parts.len());
        let reply = self.store.request(&self.key, async move |_, path| s3.put_part(&path, &id, index, part).await)?;
        self.parts.push(reply.map_err(|error| self.store.failure("write", &self.key, error))?);
        Ok(())
    }

    /// The inner error does not say whether the object exists: it may be another's, or ours with the reply lost.
    pub(super) fn complete(mut self) -> Result<Result<(), ClientError>> {
        let (s3, id, parts) = (self.clients.create_only.clone(), self.id.clone(), std::mem::take(&mut self.parts));
        self.store.request(&self.key, async move |_, path| s3.complete_multipart(&path, &id, parts).await.map(drop))
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        // On failure the marker stays, for retention to find.
        let _ = abort(&self.store, &self.clients, &self.key, self.id.clone(), &self.marker);
    }
}

/// Gives up the upload that `marker` stands for.
pub(super) fn abandon(store: &ObjectStore, clients: &Clients, key: &str, marker: &str) -> Result<()> {
    match store.get(marker)? {
        Some(id) => abort(store, clients, key, String::from_utf8_lossy(&id).into_owned(), marker),
        None => Ok(()),
    }
}

fn abort(store: &ObjectStore, clients: &Clients, key: &str, id: MultipartId, marker: &str) -> Result<()> {
    let s3 = clients.plain.clone();
    match store.request(key, async move |_, path| s3.abort_multipart(&path, &id).await)? {
        Err(error) if !is_absent(&error) => Err(store.failure("abort the upload to", key, error)),
        _ => store.delete([marker]),
    }
}
