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

use super::{escape, failure, unescape};
use crate::cluster::Settings;
use crate::cluster::coordination::{Bucket, Entry, Event, Reply, Value};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::versioned;

const NO_STREAM: u64 = 10059;
const WRONG_REVISION: u64 = 10071;
/// Requests in flight for one listing, and for all claims, so that they never crowd out a heartbeat.
const CONCURRENCY: usize = 16;

#[derive(Clone)]
pub(crate) struct Buckets {
    client: Client,
    settings: Arc<Settings>,
    claim_permits: Arc<Semaphore>,
}

fn error_code(reply: &Json) -> Option<u64> {
    reply["error"]["err_code"].as_u64()
}

fn accepted(reply: Json) -> Result<Json> {
    match reply["error"]["description"].as_str() {
        Some(description) => Err(Error::new(ErrorKind::Io, format!("NATS answered: {description}"))),
        None => Ok(reply),
    }
}

fn parse(payload: &[u8]) -> Result<Json> {
    serde_json::from_slice(payload).map_err(|error| failure("understand NATS", error))
}

impl Buckets {
    pub(crate) fn new(client: Client, settings: Arc<Settings>) -> Self {
        Self { client, settings, claim_permits: Arc::new(Semaphore::new(CONCURRENCY)) }
    }

    async fn call(&self, verb: &str, bucket: Bucket, body: &Json) -> Result<Json> {
        let subject = format!("$JS.API.STREAM.{verb}.KV_{}", self.settings.bucket_name(bucket));
        let reply = self.client.request(subject, body.to_string().into()).await;
        parse(&reply.map_err(|error| failure("reach JetStream (is it enabled?)", error))?.payload)
    }

    fn hint_prefix(&self, bucket: Bucket) -> String {
        format!("{}.changed.{}.", self.settings.name, self.settings.bucket_name(bucket))
    }

    /// Creates the bucket if it is missing, and corrects the expiry of one that exists.
    pub(crate) async fn ensure(&self, bucket: Bucket) -> Result<()> {
        // Of two workers that create it at once, the server may refuse one.
        for wait_millis in [20, 100, 500] {
            match self.try_ensure(bucket).await {
                Err(error) if error.kind() == ErrorKind::Io => {
                    tokio::time::sleep(Duration::from_millis(wait_millis)).await
                }
                outcome => return outcome,
            }
        }
        self.try_ensure(bucket).await
    }

    async fn try_ensure(&self, bucket: Bucket) -> Result<()> {
        let name = self.settings.bucket_name(bucket);
        let lifetime = self.settings.lifetime(bucket).unwrap_or_default();
        let max_age = lifetime.as_nanos() as u64;
        let info = self.call("INFO", bucket, &json!({})).await?;
        if error_code(&info) == Some(NO_STREAM) {
            let subjects = format!("$KV.{name}.>");
            let mut config = json!({
                "name": format!("KV_{name}"), "subjects": [subjects], "storage": "file", "discard": "new",
                "max_msgs_per_subject": 1, "max_age": max_age, "num_replicas": self.settings.replicas,
                "allow_rollup_hdrs": true, "deny_delete": true, "allow_direct": true,
            });
            if lifetime.is_zero() {
                let hints = format!("{}>", self.hint_prefix(bucket));
                config["republish"] = json!({ "src": subjects, "dest": hints, "headers_only": true });
            }
            return accepted(self.call("CREATE", bucket, &config).await?).map(drop);
        }
        let mut config = accepted(info)?["config"].clone();
        if config["storage"] != "file" {
            let problem = "is kept in memory, so a restart of NATS would lose it: delete it, or name another";
            return Err(Error::invalid(format!("the bucket {name} {problem}")));
        }
        if config["max_age"].as_u64().unwrap_or(0) != max_age || config["allow_direct"] != true {
            tracing::warn!(bucket = name, ?lifetime, "changing a bucket to match the settings");
            (config["max_age"], config["duplicate_window"]) = (max_age.into(), 0.into());
            config["allow_direct"] = true.into();
            accepted(self.call("UPDATE", bucket, &config).await?)?;
        }
        Ok(())
    }

    /// Whether the bucket exists.
    async fn exists(&self, bucket: Bucket) -> Result<bool> {
        Ok(error_code(&self.call("INFO", bucket, &json!({})).await?) != Some(NO_STREAM))
    }

    /// After a failure: brings the bucket back if it was deleted, and says so.
    async fn restore(&self, bucket: Bucket) -> Option<Error> {
        let name = self.settings.bucket_name(bucket);
        let restored = self.exists(bucket).await.is_ok_and(|exists| !exists) && self.ensure(bucket).await.is_ok();
        restored
            .then(|| Error::new(ErrorKind::NotFound, format!("the bucket {name} had vanished, and was created again")))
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
        let mut patience = (self.settings.heartbeat / 2).min(self.settings.leader_lease / 6);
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

    pub(crate) async fn list(&self, bucket: Bucket) -> Result<Vec<Entry>> {
        let info = match accepted(self.call("INFO", bucket, &json!({ "subjects_filter": ">" })).await?) {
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
        if error_code(&reply) == Some(WRONG_REVISION) {
            return Ok(Reply::Conflict);
        }
        accepted(reply).map(|_| Reply::Written)
    }

    /// The server announces each write after storing it. A plain subscription has no consumer that could stall.
    pub(crate) async fn hints(&self) -> Result<impl Stream<Item = Event> + use<>> {
        let subject = format!("{}.changed.>", self.settings.name);
        let changes = self.client.subscribe(subject).await.map_err(|error| failure("watch for changes", error))?;
        let claims = self.hint_prefix(Bucket::Claims);
        Ok(changes.map(move |change| match change.subject.strip_prefix(claims.as_str()).and_then(unescape) {
            Some(id) => Event::ClaimChanged(id.into()),
            None => Event::PlanChanged,
        }))
    }

    /// Gives up on `work` after `limit`.
    pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::new(ErrorKind::Io, format!("NATS did not answer within {limit:?}"));
        tokio::time::timeout(limit, work).await.map_err(late)?
    }
}
