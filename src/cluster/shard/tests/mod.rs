//! Replicas of one shard in a real folder, where a test can step in before and after each use of the store.

mod formats;
mod interleavings;
mod scenarios;

use std::sync::Arc;

use tempfile::TempDir;

use super::*;
use crate::cluster::changes::Changes;
use crate::publish::Shard;
use crate::publish::objects::ObjectStore;
use crate::{Budget, Result};

pub(super) type Interference = dyn Fn(&str) -> Result<()> + Send + Sync;

/// One shard in a real folder.
struct Bench {
    dir: TempDir,
    log: Log,
}

impl Bench {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = ObjectStore::open(dir.path().to_str().unwrap(), None).unwrap();
        let root = Root::establish(&store, None, Some(64)).unwrap();
        Self { dir, log: Log::new(Storage::new(store, Budget::default(), &root), Shard::new(0)) }
    }

    fn log_with(&self, interfere: impl Fn(&str) -> Result<()> + Send + Sync + 'static) -> Log {
        Log { interfere: Arc::new(interfere), ..self.log.clone() }
    }

    fn owner(&self) -> Replica {
        take_over(&self.log).unwrap()
    }

    fn count(&self, folder: &str) -> usize {
        std::fs::read_dir(self.dir.path().join("overspill-shards/s0000").join(folder)).map_or(0, Iterator::count)
    }
}

fn take_over(log: &Log) -> Result<Replica> {
    Replica::take_over(log, None, || Some(1))
}

fn change(key: &str, value: &str) -> Changes {
    Changes::from_iter([(key.as_bytes(), Some(value.as_bytes()))])
}

fn put(id: RequestId, key: &str, value: &str) -> Commit {
    Commit { id, conditions: Changes::default(), payload: Payload::Inline(change(key, value)) }
}

fn staged(commit: Commit) -> Commit {
    let (Payload::Inline(changes), mut staging) = (&commit.payload, Staging::new(&Budget::default()).unwrap()) else {
        unreachable!()
    };
    staging.add(changes).unwrap();
    Commit { payload: Payload::Staged(Box::new(staging)), ..commit }
}

fn read(replica: &Replica, key: &str) -> Option<String> {
    replica.view().unwrap().get(key.as_bytes()).unwrap().map(|value| String::from_utf8(value).unwrap())
}

fn checkpoint(replica: &mut Replica) -> Result<()> {
    let marker = replica.begin_checkpoint()?()?;
    replica.checkpointed(marker);
    Ok(())
}
