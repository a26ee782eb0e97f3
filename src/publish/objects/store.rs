//! Opening a store, and creating, reading and deleting whole objects.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error as ClientError, ObjectStoreExt, PutMode, PutPayload};

use super::address::Address;
use super::s3::{self, S3Options};
use super::{folder, runtime};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::names::check_segment;

const S3_KEY_LIMIT_BYTES: usize = 1024;
/// How often a create is sent while reading back finds nothing.
const CREATE_ATTEMPTS: usize = 3;
const CONCURRENT_READS: usize = 16;

pub(super) type Client = Arc<dyn object_store::ObjectStore>;

/// How a create-only write ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Created<T> {
    /// The object holds the bytes that we gave, whether this call or an earlier one wrote them.
    Ours,
    /// The object holds other bytes.
    Theirs(T),
}

#[derive(Clone)]
pub(crate) struct ObjectStore(pub(super) Arc<Inner>);

pub(super) struct Inner {
    address: Address,
    pub(super) client: Client,
    pub(super) backend: Backend,
    /// What the client needs in front of a key: empty, or ending in a slash.
    pub(super) root: String,
}

/// What streaming uploads need beyond the client.
pub(super) enum Backend {
    Folder(folder::Folder),
    S3(s3::Clients),
}

impl ObjectStore {
    /// Makes no request and no folder. For S3 without `s3`, reads [`S3Options::from_env`].
    pub(crate) fn open(url: &str, s3: Option<&S3Options>) -> Result<Self> {
        let address = Address::parse(url)?;
        let (client, backend, root): (Client, _, _) = match &address {
            Address::Folder(path) => {
                let unusable = |error| Error::invalid(format!("the folder {path:?} cannot be a store: {error}"));
                let root = Path::from_absolute_path(path).map_err(unusable)?;
                let root = root.parts().map(|part| format!("{}/", part.as_ref())).collect();
                let backend = Backend::Folder(folder::Folder::new(path.clone()));
                (Arc::new(LocalFileSystem::new().with_fsync(true)), backend, root)
            }
            Address::S3 { bucket, prefix } => {
                let clients = s3::Clients::new(&s3.cloned().map_or_else(S3Options::from_env, Ok)?, bucket)?;
                (Arc::new(clients.plain.clone()), Backend::S3(clients), prefix.clone())
            }
        };
        Ok(Self(Arc::new(Inner { address, client, backend, root })))
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    /// From now on a write fails while `folder` is missing, as on a share that is not mounted, instead of creating it.
    #[cfg(feature = "cluster")]
    pub(crate) fn never_create(&self, folder: &str) {
        if let Backend::Folder(root) = &self.0.backend {
            root.never_create(folder);
        }
    }

    /// The key as other tools name it: a path or an `s3://` URL.
    pub(crate) fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.0.address)
    }

    /// Writes an object durably unless it exists. A refusal or a lost reply is settled by reading the object back.
    /// After an error the object may or may not exist.
    pub(crate) fn create(&self, key: &str, bytes: impl Into<Bytes>) -> Result<Created<Bytes>> {
        let bytes = bytes.into();
        let read_back =
            || Ok(self.get(key)?.map(|stored| if stored == bytes { Created::Ours } else { Created::Theirs(stored) }));
        let Backend::Folder(root) = &self.0.backend else {
            return self.create_with(key, &bytes.clone().into(), read_back);
        };
        self.check_key(key)?;
        for _ in 0..CREATE_ATTEMPTS {
            if let Some(created) = if root.create(key, &bytes)? { Some(Created::Ours) } else { read_back()? } {
                return Ok(created);
            }
        }
        Err(Error::new(ErrorKind::Io, format!("could not write {}: the name is taken, but by no file", self.url(key))))
    }

    pub(super) fn create_with<T>(
        &self,
        key: &str,
        payload: &PutPayload,
        read_back: impl Fn() -> Result<Option<Created<T>>>,
    ) -> Result<Created<T>> {
        let mut attempts = 0;
        loop {
            let payload = payload.clone();
            let put = async move |client: Client, path| client.put_opts(&path, payload, PutMode::Create.into()).await;
            let Err(error) = self.request(key, put)? else { return Ok(Created::Ours) };
            attempts += 1;
            let refused = matches!(error, ClientError::AlreadyExists { .. });
            match read_back() {
                Ok(Some(created)) => return Ok(created),
                // S3 also refuses a write that races with one that then fails.
                Ok(None) if refused && attempts < CREATE_ATTEMPTS => {}
                Err(unread) if refused => return Err(unread),
                _ => return Err(self.failure("write", key, error)),
            }
        }
    }

    /// The whole of a small object.
    pub(crate) fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.found(key, self.request(key, read_whole)?)
    }

    /// [`get`](Self::get) for each key, several at a time.
    pub(crate) fn get_each(&self, keys: &[String]) -> Result<Vec<Option<Bytes>>> {
        let reads = keys.iter().map(|key| Ok(read_whole(self.0.client.clone(), self.path(key)?)));
        let reads = stream::iter(reads.collect::<Result<Vec<_>>>()?).buffered(CONCURRENT_READS);
        let replies = runtime::wait(reads.collect::<Vec<_>>())?;
        keys.iter().zip(replies).map(|(key, reply)| self.found(key, reply)).collect()
    }

    /// Exactly the bytes of `range`, or an error.
    pub(crate) fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (start, end) = (range.start, range.end);
        let reply = self.request(key, async move |client, path| client.get_range(&path, range).await)?;
        let cut = || Error::corrupt(format_args!("{} ends before byte {end}", self.url(key)));
        match reply {
            Ok(bytes) if bytes.len() as u64 == end - start => Ok(bytes),
            Ok(_) => Err(cut()),
            // A range that starts past the end is refused, in each store's own words.
            Err(_) if self.size(key).is_ok_and(|size| size.is_some_and(|size| size < end)) => Err(cut()),
            Err(error) => Err(self.failure("read", key, error)),
        }
    }

    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        let reply = self.request(key, async |client, path| client.head(&path).await)?;
        Ok(self.found(key, reply)?.map(|meta| meta.size))
    }

    /// Deletes objects, in no order. One that is already gone is no error.
    pub(crate) fn delete(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let paths = keys.into_iter().map(|key| self.path(key.as_ref())).collect::<Result<Vec<_>>>()?;
        let replies = self.0.client.delete_stream(stream::iter(paths).map(Ok).boxed());
        let failures = replies.filter(|reply| std::future::ready(!reply.as_ref().is_err_and(is_absent)));
        let done = runtime::wait(failures.try_for_each(|_| std::future::ready(Ok(()))))?;
        done.map_err(|error| self.failure("delete from", "", error))
    }

    /// The error for a write that lost to other contents.
    pub(crate) fn taken(&self, key: &str) -> Error {
        Error::new(ErrorKind::AlreadyExists, format!("the name is taken: {} has other contents", self.url(key)))
    }

    /// Refuses a key that this store cannot hold.
    pub(crate) fn check_key(&self, key: &str) -> Result<()> {
        self.path(key).map(drop)
    }

    pub(super) fn path(&self, key: &str) -> Result<Path> {
        key.split('/').try_for_each(|segment| check_segment("key segment", segment))?;
        let whole = format!("{}{key}", self.0.root);
        if matches!(self.0.backend, Backend::S3(_)) {
            Error::check_size("S3 key", whole.len(), S3_KEY_LIMIT_BYTES)?;
        }
        Path::parse(whole).map_err(|error| Error::invalid(error.to_string()))
    }

    /// The outer error is ours, and the inner one the client's, for the caller to interpret.
    pub(super) fn request<F>(&self, key: &str, call: impl FnOnce(Client, Path) -> F) -> Result<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        runtime::wait(call(self.0.client.clone(), self.path(key)?))
    }

    fn found<T>(&self, key: &str, reply: Result<T, ClientError>) -> Result<Option<T>> {
        match reply {
            Err(error) if is_absent(&error) => Ok(None),
            reply => reply.map(Some).map_err(|error| self.failure("read", key, error)),
        }
    }

    pub(super) fn failure(&self, action: &str, key: &str, error: ClientError) -> Error {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let disk_full = causes.any(|cause| {
            use std::io::ErrorKind::{QuotaExceeded, StorageFull};
            cause.downcast_ref::<std::io::Error>().is_some_and(|io| matches!(io.kind(), StorageFull | QuotaExceeded))
        });
        let kind = match () {
            () if disk_full => ErrorKind::DiskFull,
            () if is_absent(&error) => ErrorKind::NotFound,
            () => ErrorKind::Io,
        };
        Error::new(kind, format!("could not {action} {}: {}", self.url(key), s3::explain(&error))).with_source(error)
    }
}

async fn read_whole(client: Client, path: Path) -> Result<Bytes, ClientError> {
    client.get(&path).await?.bytes().await
}

pub(super) fn is_absent(error: &ClientError) -> bool {
    matches!(error, ClientError::NotFound { .. })
}

impl fmt::Debug for ObjectStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ObjectStore({})", self.0.address)
    }
}
