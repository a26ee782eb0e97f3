//! A shard's contents, in a local database that lasts as long as the worker holds the shard.
//!
//! ```text
//! 'd' KEY                      the user's value
//! 'h'                          u64 milliseconds: requests older than this are forgotten, and so refused
//! 'r' u64 milliseconds, u128   varint: 0 if the request was applied, else 1 + the index of the failed condition
//! ```

use std::time::{Duration, SystemTime};

use super::Storage;
use crate::cluster::changes::{Change, page_of};
use crate::codec::{Reader, put_varint};
use crate::error::{Error, Result};
use crate::io::random_u64;
use crate::records::KeyRange;
use crate::{Database, Keyspace, Page, Pages, Scan, Transaction};

const DATA: u8 = b'd';
const HORIZON: &[u8] = b"h";
const REQUEST: u8 = b'r';
const REMEMBERED_FOR: Duration = Duration::from_secs(15 * 60);

/// Names one commit through all its retries. The client's time comes first, so that old IDs can be dropped by range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestId(pub(crate) [u8; 24]);

fn now_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl RequestId {
    pub(crate) fn new() -> Self {
        Self::at(now_millis())
    }

    pub(super) fn at(millis: u64) -> Self {
        let words = [millis, random_u64(), random_u64()].map(u64::to_be_bytes);
        Self(std::array::from_fn(|index| words[index / 8][index % 8]))
    }

    fn key(self) -> Vec<u8> {
        [&[REQUEST][..], &self.0].concat()
    }
}

/// What became of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Applied,
    /// The condition with this index did not hold. It is remembered too, or a delayed copy could still be applied.
    Conflict(u32),
    /// Too old to tell whether it was seen before.
    Forgotten,
    /// Its changes were staged with an earlier owner, or have expired.
    Unstaged,
}

pub(super) fn data_key(key: &[u8]) -> Vec<u8> {
    [&[DATA], key].concat()
}

/// The record that remembers a request, and the condition that it failed on, if any.
pub(super) fn receipt(id: RequestId, failed: Option<u32>) -> (Vec<u8>, Vec<u8>) {
    let mut value = Vec::new();
    put_varint(&mut value, failed.map_or(0, |index| u64::from(index) + 1));
    (id.key(), value)
}

pub(super) struct Cache {
    database: Database,
    keyspace: Keyspace,
}

/// A transaction on the cache.
pub(crate) struct Draft {
    transaction: Transaction,
    keyspace: Keyspace,
}

impl Cache {
    pub(super) fn new(storage: &Storage) -> Result<Self> {
        // The folder holds nothing by name, so a cleaner may have taken it for unused.
        let folder = &storage.budget.settings().temp_dir;
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::io(format_args!("create {}", folder.display()), error))?;
        let database = Database::builder().cache(storage.cache_bytes).temporary(&storage.budget)?;
        let mut transaction = database.begin()?;
        let keyspace = transaction.create_keyspace("shard")?;
        transaction.commit()?;
        Ok(Self { database, keyspace })
    }

    pub(super) fn begin(&self) -> Result<Draft> {
        Ok(Draft { transaction: self.database.begin()?, keyspace: self.keyspace })
    }
}

impl Draft {
    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.transaction.get(self.keyspace, data_key(key))
    }

    /// The first page of the user's keys that `scan` asks for.
    pub(crate) fn page(&self, scan: &Scan) -> Result<Page> {
        let KeyRange { start, end } = scan.remaining_range();
        let range = KeyRange { start: data_key(&start), end: Some(end.map_or(vec![DATA + 1], |end| data_key(&end))) };
        let scan = Scan { range, after: None, ..scan.clone() };
        let tagged = self.transaction.scan(self.keyspace, scan).next().transpose()?.unwrap_or_default();
        let records = tagged.iter().map(|record| (&record.key()[1..], record.value()));
        Ok(page_of(records, tagged.resume().map(|key| &key[1..])))
    }

    pub(super) fn everything(&self) -> Pages {
        self.transaction.scan(self.keyspace, Scan::all())
    }

    /// Takes a key with its tag.
    pub(super) fn apply(&mut self, (key, value): Change) -> Result<()> {
        match value {
            Some(value) => self.transaction.put(self.keyspace, key, value),
            None => self.transaction.delete(self.keyspace, key),
        }
    }

    pub(super) fn apply_page(&mut self, page: &Page) -> Result<()> {
        page.iter().try_for_each(|record| self.apply((record.key(), record.value())))
    }

    pub(super) fn commit(self) -> Result<()> {
        self.transaction.commit().map(drop)
    }

    fn horizon(&self) -> Result<Vec<u8>> {
        Ok(self.transaction.get(self.keyspace, HORIZON)?.unwrap_or_default())
    }

    /// The answer to a request that must not be applied now.
    pub(super) fn recall(&self, id: RequestId) -> Result<Option<Verdict>> {
        let Some(value) = self.transaction.get(self.keyspace, id.key())? else {
            return Ok((id.0[..] < self.horizon()?[..]).then_some(Verdict::Forgotten));
        };
        let failed = Reader::new(&value, "a remembered request").varint::<u32>()?.checked_sub(1);
        Ok(Some(failed.map_or(Verdict::Applied, Verdict::Conflict)))
    }

    /// The horizon follows the slower of our clock and the newest request's, so one wrong clock locks nobody out.
    pub(super) fn forget_old_requests(&mut self) -> Result<()> {
        let last =
            self.transaction.scan(self.keyspace, Scan::prefix([REQUEST]).reverse().limit(1)).next().transpose()?;
        let newest = last.and_then(|page| page.iter().next()?.key()[1..].first_chunk().copied());
        let millis = newest.map_or(0, u64::from_be_bytes).min(now_millis());
        let horizon = millis.saturating_sub(REMEMBERED_FOR.as_millis() as u64).to_be_bytes();
        if horizon[..] <= self.horizon()?[..] {
            return Ok(());
        }
        for page in self.transaction.scan(self.keyspace, Scan::range([REQUEST], [&[REQUEST][..], &horizon].concat())) {
            page?.iter().try_for_each(|record| self.apply((record.key(), None)))?;
        }
        self.apply((HORIZON, Some(&horizon)))
    }
}
