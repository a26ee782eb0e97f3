//! Listing objects, and finding and removing what interrupted uploads left.
//!
//! An upload to `KEY` leaves `KEY#DIGITS` while it runs. In a folder that is the partial file, and on S3 it holds the
//! ID of the multipart upload. Either way it is no object, and listings leave it out.

use std::vec;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::{Error as ClientError, ObjectMeta};

use super::store::{Backend, ObjectStore};
use super::{folder, multipart, runtime};
use crate::error::Result;

const BATCH_OBJECTS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Object {
    pub(crate) key: String,
    pub(crate) size_bytes: u64,
}

/// The trace of an upload that was interrupted, or is still running.
#[derive(Clone, Debug)]
pub(crate) struct Leftover {
    key: String,
    target_len: usize,
}

impl Leftover {
    fn recognise(key: &str) -> Option<Self> {
        let (target, digits) = key.rsplit_once('#')?;
        let numbered = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        numbered.then(|| Self { key: key.to_owned(), target_len: target.len() })
    }

    /// The key that was being written.
    pub(crate) fn target(&self) -> &str {
        &self.key[..self.target_len]
    }
}

impl ObjectStore {
    /// Every object below `folder`, at any depth and in no order, fetched a batch at a time.
    pub(crate) fn list(&self, folder: &str) -> Result<impl Iterator<Item = Result<Object>> + use<>> {
        let is_leftover = |object: &Object| Leftover::recognise(&object.key).is_some();
        Ok(self.list_raw(folder)?.filter(move |object| !object.as_ref().is_ok_and(is_leftover)))
    }

    fn list_raw(&self, folder: &str) -> Result<Batches> {
        let stream = Some(self.0.client.list(Some(&self.path(folder)?)));
        Ok(Batches { store: self.clone(), folder: folder.to_owned(), stream, batch: Vec::new().into_iter() })
    }

    /// The names of the folders directly below `folder`, sorted.
    pub(crate) fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let reply = self.request(folder, async |client, path| client.list_with_delimiter(Some(&path)).await)?;
        let found = reply.map_err(|error| self.failure("list", folder, error))?.common_prefixes;
        let mut names: Vec<_> = found.iter().filter_map(|path| path.filename().map(str::to_owned)).collect();
        names.sort();
        Ok(names)
    }

    /// The leftovers below `folder`, at any depth.
    pub(crate) fn leftovers(&self, folder: &str) -> Result<Vec<Leftover>> {
        self.check_key(folder)?;
        let mut found = Vec::new();
        let mut visit = |key: &str| found.extend(Leftover::recognise(key));
        match &self.0.backend {
            // object_store hides these files from its own listings.
            Backend::Folder(root) => folder::visit_files(root, folder, &mut visit)?,
            Backend::S3(_) => self.list_raw(folder)?.try_for_each(|object| object.map(|object| visit(&object.key)))?,
        }
        Ok(found)
    }

    /// Frees a leftover's space. If its upload is still running, that fails.
    pub(crate) fn discard(&self, leftover: &Leftover) -> Result<()> {
        match &self.0.backend {
            Backend::Folder(root) => folder::remove_file(&root.join(&leftover.key)),
            Backend::S3(clients) => multipart::abandon(self, clients, leftover.target(), &leftover.key),
        }
    }

    /// Removes the empty folders that deleting leaves on a disk: those below `folder`, and itself.
    pub(crate) fn prune(&self, folder: &str) {
        if let Backend::Folder(root) = &self.0.backend {
            folder::prune(&root.join(folder));
        }
    }
}

struct Batches {
    store: ObjectStore,
    folder: String,
    /// `None` after the last batch or an error.
    stream: Option<BoxStream<'static, Result<ObjectMeta, ClientError>>>,
    batch: vec::IntoIter<ObjectMeta>,
}

impl Batches {
    fn refill(&mut self) -> Result<()> {
        let Some(mut stream) = self.stream.take() else { return Ok(()) };
        let (batch, stream) = runtime::wait(async move {
            let batch = futures_util::TryStreamExt::try_collect::<Vec<_>>(stream.by_ref().take(BATCH_OBJECTS)).await;
            (batch, stream)
        })?;
        let batch = batch.map_err(|error| self.store.failure("list", &self.folder, error))?;
        self.stream = (batch.len() == BATCH_OBJECTS).then_some(stream);
        self.batch = batch.into_iter();
        Ok(())
    }
}

impl Iterator for Batches {
    type Item = Result<Object>;

    fn next(&mut self) -> Option<Result<Object>> {
        if self.batch.len() == 0
            && let Err(error) = self.refill()
        {
            return Some(Err(error));
        }
        let meta = self.batch.next()?;
        let whole = meta.location.as_ref();
        let key = whole.strip_prefix(&self.store.0.root).unwrap_or(whole).to_owned();
        Some(Ok(Object { key, size_bytes: meta.size }))
    }
}
