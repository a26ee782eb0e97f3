//! Creating the buckets, and correcting those that no live worker depends on.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::buckets::{Buckets, accepted, error_code};
use crate::cluster::coordination::{Bucket, Entry};
use crate::error::{Error, ErrorKind, Result};

const NO_STREAM: u64 = 10059;
/// Of two workers that create a bucket at once, the server may refuse one.
const WAITS_AFTER_REFUSAL: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(500)];
const WAIT_FOR_JETSTREAM: Duration = Duration::from_millis(250);

impl Buckets {
    /// Makes every bucket ready, within the start timeout.
    pub(crate) async fn open(&self) -> Result<()> {
        self.open_only(&Bucket::ALL).await
    }

    pub(crate) async fn open_only(&self, buckets: &[Bucket]) -> Result<()> {
        let deadline = Instant::now() + self.settings.start_timeout;
        for &bucket in buckets {
            let action = format!("open the bucket {}", self.settings.bucket_name(bucket));
            self.persist(&action, deadline, |patience| self.ensure(bucket, patience)).await?;
        }
        Ok(())
    }

    /// Repeats a step of the start while JetStream is not ready, with twice the patience each time. `action` completes
    /// "could not".
    pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        action: &str,
        deadline: Instant,
        step: impl Fn(Duration) -> F,
    ) -> Result<T> {
        let (mut patience, mut waits, mut cause) = (self.patience(), WAITS_AFTER_REFUSAL.iter(), None);
        while let Ok(outcome) = timeout_at(deadline, step(patience)).await {
            let error = match outcome {
                Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::Io) => error,
                outcome => return outcome,
            };
            if error.kind() == ErrorKind::Busy {
                if cause.is_none() {
                    tracing::info!(%error, "waiting to {action}");
                }
                patience = patience.saturating_mul(2).min(self.settings.start_timeout / 4);
                sleep(WAIT_FOR_JETSTREAM).await;
            } else if let Some(wait) = waits.next() {
                sleep(*wait).await;
            } else {
                return Err(Error::new(ErrorKind::Io, format!("could not {action}: {error}")));
            }
            cause = Some(error.to_string());
            if Instant::now() >= deadline {
                break;
            }
        }
        let (limit, cause) = (self.settings.start_timeout, cause.as_deref().unwrap_or("NATS did not answer"));
        Err(Error::new(ErrorKind::Io, format!("could not {action} within {limit:?}: {cause}")))
    }

    /// After a failure: brings the bucket back if it was deleted, and says so.
    pub(super) async fn restore(&self, bucket: Bucket) -> Option<Error> {
        let (name, patience) = (self.settings.bucket_name(bucket), self.settings.heartbeat);
        let is_gone = self.config(bucket, patience).await.is_ok_and(|config| config.is_none());
        (is_gone && self.create(bucket, patience).await.is_ok())
            .then(|| Error::new(ErrorKind::NotFound, format!("the bucket {name} had vanished, and was created again")))
    }

    async fn config(&self, bucket: Bucket, patience: Duration) -> Result<Option<Json>> {
        let info = self.call("INFO", bucket, &json!({}), patience).await?;
        (error_code(&info) != Some(NO_STREAM)).then(|| Ok(accepted(info)?["config"].take())).transpose()
    }

    fn max_age(&self, bucket: Bucket) -> u64 {
        self.settings.lifetime(bucket).unwrap_or_default().as_nanos() as u64
    }

    async fn create(&self, bucket: Bucket, patience: Duration) -> Result<()> {
        let name = self.settings.bucket_name(bucket);
        let subjects = format!("$KV.{name}.>");
        let mut config = json!({
            "name": format!("KV_{name}"), "subjects": [subjects], "storage": "file", "discard": "new",
            "max_msgs_per_subject": 1, "max_age": self.max_age(bucket), "num_replicas": self.settings.replicas,
            "allow_rollup_hdrs": true, "deny_delete": true, "allow_direct": true,
        });
        if self.settings.lifetime(bucket).is_none() {
            let hints = format!("{}>", self.hint_prefix(bucket));
            config["republish"] = json!({ "src": subjects, "dest": hints, "headers_only": true });
        }
        accepted(self.call("CREATE", bucket, &config, patience).await?).map(drop)
    }

    /// Creates the bucket if it is missing, and corrects the expiry of one that exists.
    async fn ensure(&self, bucket: Bucket, patience: Duration) -> Result<()> {
        let Some(mut config) = self.config(bucket, patience).await? else { return self.create(bucket, patience).await };
        let (name, lifetime) = (self.settings.bucket_name(bucket), self.settings.lifetime(bucket));
        if config["storage"] != "file" {
            let problem = "is kept in memory, so a restart of NATS would lose it: delete it, or name another";
            return Err(Error::invalid(format!("the bucket {name} {problem}")));
        }
        let found = Duration::from_nanos(config["max_age"].as_u64().unwrap_or(0));
        if found == lifetime.unwrap_or_default() && config["allow_direct"] == true {
            return Ok(());
        }
        if let Some(wanted) = lifetime.filter(|wanted| *wanted != found)
            && self.has_live_workers(patience).await?
        {
            return Err(Error::invalid(format!(
                "the settings differ from the live cluster's: entries of {name} last {found:?}, not {wanted:?}; \
                 to change them, stop every worker first"
            )));
        }
        tracing::warn!(bucket = name, ?lifetime, "changing a bucket to match the settings");
        (config["max_age"], config["duplicate_window"]) = (self.max_age(bucket).into(), 0.into());
        config["allow_direct"] = true.into();
        accepted(self.call("UPDATE", bucket, &config, patience).await?).map(drop)
    }

    /// Watches the heartbeats until one is renewed, or those that killed workers left have expired.
    async fn has_live_workers(&self, patience: Duration) -> Result<bool> {
        let config = self.config(Bucket::Heartbeats, patience).await?;
        // Our workers use no bucket that lacks either.
        if !config.is_some_and(|config| config["allow_direct"] == true && config["max_age"].as_u64() > Some(0)) {
            return Ok(false);
        }
        let newest = |entries: Vec<Entry>| entries.iter().map(|entry| entry.revision).max();
        let Some(first) = newest(self.list(Bucket::Heartbeats).await?) else { return Ok(false) };
        tracing::info!("the buckets have other settings; waiting to see whether a live worker uses them");
        loop {
            sleep(WAIT_FOR_JETSTREAM).await;
            match newest(self.list(Bucket::Heartbeats).await?) {
                Some(revision) if revision <= first => {}
                renewed => return Ok(renewed.is_some()),
            }
        }
    }
}
