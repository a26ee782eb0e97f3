//! An empty store for one test, and a way to look into it and damage it behind the library's back.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use overspill::publish::{
    Coordinates, Execution, Layout, Listing, Location, Project, ResultStore, ResultStoreBuilder, S3Options,
};
use overspill::{Budget, ErrorKind, Result};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::minio::{ACCESS_KEY, BUCKET, Minio, SECRET_KEY};

pub struct Place {
    pub url: String,
    backend: Backend,
}

enum Backend {
    Folder(TempDir),
    Minio { endpoint: String, client: AmazonS3, runtime: Runtime },
}

impl Place {
    pub fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: folder.path().canonicalize().unwrap().to_str().unwrap().into(), backend: Backend::Folder(folder) }
    }

    pub fn minio() -> Self {
        Self::on(Minio::shared())
    }

    pub fn on(server: &Minio) -> Self {
        let client = AmazonS3Builder::new()
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(SECRET_KEY)
            .with_endpoint(server.endpoint())
            .with_allow_http(true)
            .with_bucket_name(BUCKET);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let backend = Backend::Minio { endpoint: server.endpoint(), client: client.build().unwrap(), runtime };
        Self { url: server.new_store(), backend }
    }

    /// Another empty store of the same kind.
    pub fn sibling(&self) -> Self {
        if self.endpoint().is_some() { Self::minio() } else { Self::folder() }
    }

    fn endpoint(&self) -> Option<&str> {
        match &self.backend {
            Backend::Folder(_) => None,
            Backend::Minio { endpoint, .. } => Some(endpoint),
        }
    }

    /// What another process needs in its environment to reach the store.
    pub fn variables(&self) -> Vec<(&str, &str)> {
        let keys = [("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)];
        self.endpoint().map_or(Vec::new(), |endpoint| [&keys[..], &[("AWS_ENDPOINT_URL", endpoint)]].concat())
    }

    pub fn builder(&self) -> ResultStoreBuilder {
        let builder = ResultStore::builder(&self.url).layout(Layout::Flat);
        match self.endpoint() {
            Some(endpoint) => builder.s3(s3_options(endpoint)),
            None => builder,
        }
    }

    pub fn open(&self) -> ResultStore {
        self.builder().open(&budget()).unwrap()
    }

    /// A store whose clock stands still at `time`.
    pub fn open_at(&self, layout: Layout, time: &str) -> ResultStore {
        self.builder().layout(layout).clock(clock(time)).open(&budget()).unwrap()
    }

    fn s3_key(&self, key: &str) -> Key {
        Key::parse(format!("{}/{key}", self.url.rsplit('/').next().unwrap())).unwrap()
    }

    /// Everything in the store, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys = match &self.backend {
            Backend::Folder(folder) => files(folder.path(), ""),
            Backend::Minio { client, runtime, .. } => {
                let objects = runtime.block_on(client.list(Some(&self.s3_key(""))).try_collect::<Vec<_>>()).unwrap();
                objects.iter().map(|object| object.location.as_ref().split_once('/').unwrap().1.to_owned()).collect()
            }
        };
        keys.sort();
        keys
    }

    pub fn read(&self, key: &str) -> Vec<u8> {
        match &self.backend {
            Backend::Folder(folder) => fs::read(folder.path().join(key)).unwrap(),
            Backend::Minio { client, runtime, .. } => {
                runtime.block_on(async { client.get(&self.s3_key(key)).await?.bytes().await }).unwrap().into()
            }
        }
    }

    pub fn write(&self, key: &str, bytes: impl AsRef<[u8]>) {
        match &self.backend {
            Backend::Folder(folder) => {
                let path = folder.path().join(key);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                // Some file systems sync a file that is overwritten in place.
                let _ = fs::remove_file(&path);
                fs::write(path, bytes).unwrap();
            }
            Backend::Minio { client, runtime, .. } => {
                runtime.block_on(client.put(&self.s3_key(key), bytes.as_ref().to_vec().into())).unwrap();
            }
        }
    }
}

fn files(folder: &Path, prefix: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let keys = entries.flat_map(|entry| {
        let key = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() { files(&entry.path(), &format!("{key}/")) } else { vec![key] }
    });
    keys.collect()
}

/// The least that there can be.
pub fn budget() -> Budget {
    Budget::builder().memory(4 << 20).build().unwrap()
}

pub fn s3_options(endpoint: &str) -> S3Options {
    S3Options::new(ACCESS_KEY, SECRET_KEY).endpoint(endpoint)
}

pub fn clock(time: &str) -> impl Fn() -> SystemTime + use<> {
    let time = SystemTime::try_from(time.parse::<jiff::Timestamp>().unwrap()).unwrap();
    move || time
}

pub fn project() -> Project {
    Project::new("t_acme", "p_gen").unwrap()
}

pub fn execution(id: i64) -> Execution {
    project().execution(id)
}

pub fn name(id: i64, step: &str) -> Coordinates {
    execution(id).result(step).unwrap()
}

/// Publishes a small file that holds its own name.
pub fn publish(store: &ResultStore, name: &Coordinates) -> Location {
    store.publish_file(name, "txt", name.to_string().as_bytes()).unwrap()
}

pub fn names(listing: Result<Listing>) -> Vec<Coordinates> {
    listing.unwrap().results().iter().map(|result| result.name().clone()).collect()
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "not {kind:?} with {words:?}: {error:?}");
}
