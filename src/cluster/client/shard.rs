//! Reads and transactions on one shard.

use std::iter::FusedIterator;
use std::mem;
use std::time::Duration;

use super::exchange::{Outcome, exchange};
use super::{Client, TIMEOUT_LIMIT};
use crate::cluster::changes::{Change, Changes, check_limits};
use crate::cluster::shard::{RequestId, Verdict};
use crate::cluster::wire::{Body, Read, Reply, Request, shard_subject};
use crate::error::{Error, ErrorKind, Result};
use crate::items::Items;
use crate::publish::Shard;
use crate::{Page, Records, Scan};

/// Changes go in one message up to this size, and otherwise in parts that end with the record that reaches it.
const PART_BYTES: usize = 256 << 10;
const CONDITIONS_LIMIT_BYTES: usize = 640 << 10;
/// The owner uploads and applies a large transaction before it answers, so the wait grows by this for each part.
const TIME_PER_PART: Duration = Duration::from_millis(250);
/// How often a large transaction is sent, if its shard keeps moving meanwhile.
const STAGING_ATTEMPTS: usize = 8;

/// One shard of a cluster: an ordered map with atomic commits. Keys have at most 16,383 bytes, and values 512 KiB.
///
/// A commit is durable in the object store when it returns. It is retried across moves and failovers under one request
/// ID, so it is never applied twice. After [`ErrorKind::OutcomeUnknown`] it may or may not be applied, even later;
/// after any other error it was not.
#[derive(Clone, Debug)]
pub struct ShardClient {
    client: Client,
    shard: Shard,
}

impl ShardClient {
    pub(super) fn new(client: &Client, shard: Shard) -> Self {
        Self { client: client.clone(), shard }
    }

    /// Which shard it is.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// A key's value. Costs one round trip to the owner.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        check_limits((key.as_ref(), None))?;
        match self.ask(&Request::Read(self.client.consistency, Read::Get(key.as_ref().to_vec())))? {
            Reply::Value(value) => Ok(value),
            reply => Err(self.unexpected(reply)),
        }
    }

    /// Pages of records, at one round trip each. Each page is read at one moment, but the scan as a whole is not.
    pub fn scan(&self, scan: Scan) -> ShardPages {
        ShardPages { shard: self.clone(), rest: Some(scan).filter(|scan| scan.limit != Some(0)) }
    }

    /// Commits one value. Costs one round trip to the owner, and one write from there to the object store.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.commit_one((key.as_ref(), Some(value.as_ref())))
    }

    /// Commits one deletion.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.commit_one((key.as_ref(), None))
    }

    /// Commits all the values and deletions in `changes`, or none. They can exceed the memory of client and worker:
    /// past 256 KiB they are streamed to the owner, which uploads them as a file and serves nothing else of this shard
    /// meanwhile.
    pub fn commit(&self, changes: &Records) -> Result<()> {
        self.commit_if::<&[u8], &[u8]>(changes, [])
    }

    /// As [`commit`](Self::commit), if each key of `conditions` has the value given (`None`: is absent). Otherwise
    /// the error is [`ErrorKind::Conflict`]. Conditions take at most 640 KiB together.
    pub fn commit_if<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        changes: &Records,
        conditions: impl IntoIterator<Item = (K, Option<V>)>,
    ) -> Result<()> {
        let mut expected = Changes::default();
        for (key, value) in conditions {
            let condition = (key.as_ref(), value.as_ref().map(V::as_ref));
            check_limits(condition)?;
            expected.push(condition);
            Error::check_size("conditions", expected.size_bytes(), CONDITIONS_LIMIT_BYTES)?;
        }
        self.commit_body(&expected, || self.stage(changes))
    }

    fn commit_one(&self, change: Change) -> Result<()> {
        check_limits(change)?;
        self.commit_body(&Changes::default(), || Ok(Some(Body::Inline(Changes::from_iter([change])))))
    }

    /// Sends the changes ahead if they are large. None means that the shard moved meanwhile.
    fn stage(&self, changes: &Records) -> Result<Option<Body>> {
        let (upload, mut parts, mut part) = (RequestId::new(), 0, Changes::default());
        let send = |index, changes| match self.ask(&Request::Stage { upload, index, changes })? {
            Reply::Staged => Ok(true),
            Reply::Verdict(Verdict::Unstaged) => Ok(false),
            reply => Err(self.unexpected(reply)),
        };
        for page in changes.scan(Scan::all()) {
            for record in page?.iter() {
                check_limits((record.key(), record.value()))?;
                part.push((record.key(), record.value()));
                if part.size_bytes() >= PART_BYTES {
                    if !send(parts, mem::take(&mut part))? {
                        return Ok(None);
                    }
                    parts += 1;
                }
            }
        }
        if parts == 0 {
            return Ok(Some(Body::Inline(part)));
        }
        Ok(send(parts, part)?.then_some(Body::Staged { upload, parts: parts + 1 }))
    }

    fn commit_body(&self, conditions: &Changes, body: impl Fn() -> Result<Option<Body>>) -> Result<()> {
        // The ID is dated, so it is made only once the changes have been sent.
        let (mut id, mut may_be_applied) = (None, false);
        let mut attempts = || {
            for _ in 0..STAGING_ATTEMPTS {
                let Some(body) = body()? else { continue };
                let parts = if let Body::Staged { parts, .. } = body { parts } else { 0 };
                let extra = TIME_PER_PART.saturating_mul(parts.try_into().unwrap_or(u32::MAX));
                let id = *id.get_or_insert_with(RequestId::new);
                let request = Request::Commit { id, conditions: conditions.clone(), body };
                let outcome = self.send(&request, (self.client.timeout + extra).min(TIMEOUT_LIMIT));
                may_be_applied |= outcome.delivered;
                match outcome.reply? {
                    Reply::Verdict(Verdict::Unstaged) => {}
                    Reply::Verdict(Verdict::Applied) => return Ok(None),
                    Reply::Verdict(Verdict::Conflict(index)) => return Ok(Some(index)),
                    Reply::Verdict(Verdict::Forgotten) => {
                        return Err(Error::invalid(
                            "the request is over 15 minutes old: is this machine's clock right?",
                        ));
                    }
                    reply => return Err(self.unexpected(reply)),
                }
            }
            Err(Error::new(ErrorKind::Busy, format!("{} kept moving while a transaction was sent to it", self.shard)))
        };
        match attempts() {
            Ok(None) => Ok(()),
            Ok(Some(index)) => {
                let key = conditions.iter().nth(index as usize).map_or(&[][..], |(key, _)| key).escape_ascii();
                Err(Error::new(ErrorKind::Conflict, format!("the key \"{key}\" does not have the expected value")))
            }
            Err(error) if may_be_applied => {
                let message = format!("the commit may or may not have been applied: {error}");
                Err(Error::new(ErrorKind::OutcomeUnknown, message).with_source(error))
            }
            Err(error) => Err(error),
        }
    }

    fn send(&self, request: &Request, limit: Duration) -> Outcome {
        let Client { link, cluster, .. } = &self.client;
        let subject = shard_subject(&cluster.name, self.shard);
        let work = exchange(link.client.clone(), subject, request.encode(cluster.root.id).into(), limit);
        let outcome = link.wait(async { Ok(work.await) });
        let Outcome { reply, delivered } =
            outcome.unwrap_or_else(|error| Outcome { reply: Err(error), delivered: true });
        let explain = |error: Error| if error.kind() == ErrorKind::Io { self.client.explain(error) } else { error };
        Outcome { reply: reply.map_err(explain), delivered }
    }

    fn ask(&self, request: &Request) -> Result<Reply> {
        self.send(request, self.client.timeout).reply
    }

    fn unexpected(&self, reply: Reply) -> Error {
        match reply {
            Reply::Failed(kind, message) => Error::new(kind, format!("the owner of {} says: {message}", self.shard)),
            _ => Error::corrupt("a worker's reply does not answer the request"),
        }
    }
}

/// The pages of a scan of one shard. It yields nothing after an error.
#[derive(Debug)]
pub struct ShardPages {
    shard: ShardClient,
    rest: Option<Scan>,
}

impl ShardPages {
    /// Each key with its value.
    pub fn pairs(self) -> Items<(Vec<u8>, Vec<u8>)> {
        Items::new(self, Page::into_pairs)
    }
}

impl Iterator for ShardPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        let scan = self.rest.take()?;
        let page = match self.shard.ask(&Request::Read(self.shard.client.consistency, Read::Page(scan.clone()))) {
            Ok(Reply::Page(page)) => page,
            other => return Some(other.and_then(|reply| Err(self.shard.unexpected(reply)))),
        };
        let limit = scan.limit.map(|limit| limit.saturating_sub(page.len() as u64));
        self.rest = page.resume().filter(|_| limit != Some(0)).map(|key| Scan { limit, ..scan }.after(key));
        Some(Ok(page))
    }
}

impl FusedIterator for ShardPages {}
