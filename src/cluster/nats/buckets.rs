//! The coordination core's key-value store, on JetStream buckets. Values are versioned JSON.
//!
//! It uses the stream API, not the client's key-value layer, which cannot create a bucket on a 2.9 server and lists keys
//! through a consumer that may end early. Reads are direct gets: the other kind crashes nats-server 2.9.10 if it meets a
//! stream that another worker is creating. A replica may answer a little behind, which a write's revision catches.

use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, HeaderMap, RequestErrorKind, StatusCode};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

use super::{escape, failure, unescape, within};
use crate::cluster::coordination::{Bucket, Entry, Event, Reply, Value};
use crate::cluster::{Claim, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::versioned;

/// From NATS 2.11, a replicated stream gives the second when the rival's write is still under way.
const WRONG_REVISION: [u64; 2] = [10071, 10164];
/// JetStream is unavailable, has too few servers or resources, or the stream is offline, with or without a stated
/// reason. All of these pass as servers come up.
const NOT_YET: [u64; 5] = [10008, 10005, 10023, 10118, 10194];
/// Requests in flight for one listing, and for all claims, so that they never crowd out a heartbeat.
const CONCURRENCY: usize = 16;

#[derive(Clone)]
pub(crate) struct Buckets {
    client: Client,
    pub(super) settings: Arc<Settings>,
    claim_permits: Arc<Semaphore>,
}

pub(super) fn error_code(reply: &Json) -> Option<u64> {
    reply["error"]["err_code"].as_u64()
}

pub(super) fn accepted(reply: Json) -> Result<Json> {
    let passes = error_code(&reply).is_some_and(|code| NOT_YET.contains(&code));
    let kind = if passes { ErrorKind::Busy } else { ErrorKind::Io };
    match reply["error"]["description"].as_str() {
        Some(description) => Err(Error::new(kind, format!("NATS answered: {description}"))),
        None => Ok(reply),
    }
}

fn outcome_of_write(reply: Json) -> Result<Reply> {
    if error_code(&reply).is_some_and(|code| WRONG_REVISION.contains(&code)) {
        return Ok(Reply::Conflict);
    }
    accepted(reply).map(|_| Reply::Written)
}

fn parse(payload: &[u8]) -> Result<Json> {
    serde_json::from_slice(payload).map_err(|error| failure("understand NATS", error))
}

impl Buckets {
    pub(crate) fn new(client: Client, settings: Arc<Settings>) -> Self {
        Self { client, settings, claim_permits: Arc::new(Semaphore::new(CONCURRENCY)) }
    }

    /// A replicated JetStream drops what it cannot answer yet, so silence ends the wait, as [`ErrorKind::Busy`].
    pub(super) async fn call(&self, verb: &str, bucket: Bucket, body: &Json, patience: Duration) -> Result<Json> {
        let subject = format!("$JS.API.STREAM.{verb}.KV_{}", self.settings.bucket_name(bucket));
        let reply = tokio::time::timeout(patience, self.client.request(subject, body.to_string().into())).await;
        let reply = reply.map_err(|_| Error::new(ErrorKind::Busy, "JetStream did not answer"))?;
        parse(&reply.map_err(|error| failure("reach JetStream (is it enabled?)", error))?.payload)
    }

    pub(super) fn hint_prefix(&self, bucket: Bucket) -> String {
        format!("{}.changed.{}.", self.settings.name, self.settings.bucket_name(bucket))
    }

    /// How long to wait before a request that has no effect is sent again.
    pub(super) fn patience(&self) -> Duration {
        (self.settings.heartbeat / 2).min(self.settings.leader_lease / 6)
    }

    async fn permit(&self, bucket: Bucket) -> Option<tokio::sync::SemaphorePermit<'_>> {
        if bucket == Bucket::Claims { self.claim_permits.acquire().await.ok() } else { None }
    }

    fn subject(&self, bucket: Bucket, key: &str) -> String {
        format!("$KV.{}.{}", self.settings.bucket_name(bucket), escape(key))
    }

    pub(crate) async fn read(&self, bucket: Bucket, key: &str) -> Result<Entry> {
        let _permit = self.permit(bucket).await;
        self.read_subject(bucket, self.subject(bucket, key)).await
    }

    async fn read_subject(&self, bucket: Bucket, subject: String) -> Result<Entry> {
        let get = format!("$JS.API.DIRECT.GET.KV_{}.{subject}", self.settings.bucket_name(bucket));
        // A direct get from a missing bucket gets no answer at all, so silence is looked into and the get repeated.
        let mut patience = self.patience();
        let message = loop {
            match tokio::time::timeout(patience, self.client.request(get.clone(), "".into())).await {
                Ok(Ok(message)) if message.status == Some(StatusCode::NOT_FOUND) => return Ok(Entry::default()),
                Ok(Ok(message)) => break message,
                Ok(Err(error)) => return Err(self.restore(bucket).await.unwrap_or(failure("read a bucket", error))),
                Err(_) => self.restore(bucket).await.map_or(Ok(()), Err)?,
            }
            patience = patience.saturating_mul(2);
        };
        let revision = message.headers.as_ref().and_then(|headers| headers.get("Nats-Sequence")?.as_str().parse().ok());
        let refusal =
            || failure(format_args!("read {subject}"), message.description.as_deref().unwrap_or("no revision"));
        let revision = revision.ok_or_else(refusal)?;
        let decode = || versioned::decode(&message.payload, format_args!("the value of {subject}"));
        let value = (!message.payload.is_empty()).then(decode).transpose()?;
        Ok(Entry { value, revision })
    }

    /// Every handoff claim, sorted by partition.
    pub(crate) async fn claims(self) -> Result<Vec<Claim>> {
        let entries = within(self.settings.operation_timeout, self.list(Bucket::Claims)).await?;
        let claim = |value| if let Value::Claim(claim) = value { Some(claim) } else { None };
        let mut claims: Vec<Claim> = entries.into_iter().filter_map(|entry| claim(entry.value?)).collect();
        claims.sort_by(|a, b| a.partition.cmp(&b.partition));
        Ok(claims)
    }

    pub(crate) async fn list(&self, bucket: Bucket) -> Result<Vec<Entry>> {
        let (all, mut patience) = (json!({ "subjects_filter": ">" }), self.patience());
        let info = loop {
            match self.call("INFO", bucket, &all, patience).await {
                Err(error) if error.kind() == ErrorKind::Busy => patience = patience.saturating_mul(2),
                reply => break reply?,
            }
        };
        let info = match accepted(info) {
            Ok(info) => info,
            Err(error) => return Err(self.restore(bucket).await.unwrap_or(error)),
        };
        let subjects: Vec<String> =
            info["state"]["subjects"].as_object().into_iter().flat_map(|subjects| subjects.keys().cloned()).collect();
        if info["total"].as_u64().is_some_and(|total| total > subjects.len() as u64) {
            return Err(Error::new(ErrorKind::Io, "NATS cut a listing short"));
        }
        let reads = stream::iter(subjects).map(|subject| self.read_subject(bucket, subject));
        let entries: Vec<Entry> = reads.buffered(CONCURRENCY).try_collect().await?;
        Ok(entries.into_iter().filter(|entry| entry.value.is_some()).collect())
    }

    pub(crate) async fn write(
        &self,
        bucket: Bucket,
        key: &str,
        value: Option<Value>,
        revision: Option<u64>,
    ) -> Result<Reply> {
        let _permit = self.permit(bucket).await;
        let subject = self.subject(bucket, key);
        let mut headers = HeaderMap::new();
        if let Some(revision) = revision {
            headers.insert("Nats-Expected-Last-Subject-Sequence", revision.to_string());
        }
        let payload = match value {
            Some(value) => versioned::encode(&value).into_bytes(),
            None => {
                headers.insert("KV-Operation", "DEL");
                Vec::new()
            }
        };
        let reply = match self.client.request_with_headers(subject.clone(), headers, payload.into()).await {
            Ok(reply) => parse(&reply.payload)?,
            Err(error) => {
                let unheard = error.kind() == RequestErrorKind::NoResponders;
                let error = failure(format_args!("write {subject}"), error);
                return Err(if unheard { self.restore(bucket).await.unwrap_or(error) } else { error });
            }
        };
        outcome_of_write(reply)
    }

    /// The buckets that expire announce nothing themselves, since every renewal would reach every worker.
    pub(crate) async fn announce(self) {
        let _ = self.client.publish(self.announcement(), "".into()).await;
    }

    fn announcement(&self) -> String {
        format!("{}.changed.workers", self.settings.name)
    }

    /// The server announces each write after storing it. A plain subscription has no consumer that could stall.
    pub(crate) async fn hints(&self) -> Result<impl Stream<Item = Event> + use<>> {
        let subject = format!("{}.changed.>", self.settings.name);
        let changes = self.client.subscribe(subject).await.map_err(|error| failure("watch for changes", error))?;
        let (claims, announcement) = (self.hint_prefix(Bucket::Claims), self.announcement());
        Ok(changes.map(move |change| match change.subject.strip_prefix(claims.as_str()).and_then(unescape) {
            Some(id) => Event::ClaimChanged(id.into()),
            None if change.subject.as_str() == announcement => Event::WorkersChanged,
            None => Event::PlanChanged,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_codes_of_a_lost_race_are_conflicts() {
        let refusal = |code: u64| json!({ "error": { "code": 400, "err_code": code, "description": "no" } });
        assert!([10071, 10164].iter().all(|&code| matches!(outcome_of_write(refusal(code)), Ok(Reply::Conflict))));
        assert!(outcome_of_write(refusal(10077)).is_err());
    }
}
