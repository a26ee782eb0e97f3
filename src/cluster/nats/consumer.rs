//! The two built-in consumers, which feed a JetStream stream's messages to a handler.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, AckKind};
use aws_lc_rs::digest::{SHA256, digest};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Link, NatsOptions, escape, failure, within};
use crate::cluster::manager::guarded;
use crate::cluster::settings::check_name;
use crate::cluster::{Assignment, CallbackError, Consumer};
use crate::error::{Error, Result};

const PLACEHOLDER: &str = "{partition}";
/// How long one pull waits for a message, and so how long letting go of a quiet partition takes.
const PULL_WAIT: Duration = Duration::from_millis(500);
const RETRY_WAIT: Duration = Duration::from_millis(500);
const CALL_LIMIT: Duration = Duration::from_secs(10);
const NAME_LIMIT_BYTES: usize = 255;

/// A message from a stream.
#[derive(Debug)]
pub struct Message {
    inner: async_nats::Message,
    partition: Option<String>,
}

impl Message {
    /// The subject that it was published on.
    pub fn subject(&self) -> &str {
        &self.inner.subject
    }

    /// Its bytes.
    pub fn payload(&self) -> &[u8] {
        &self.inner.payload
    }

    /// The ID of its partition; none in a broadcast.
    pub fn partition(&self) -> Option<&str> {
        self.partition.as_deref()
    }
}

type Handler = dyn Fn(&Message) -> Result<(), CallbackError> + Send + Sync;

/// A [`Consumer`] that reads a JetStream stream, which must exist, through durable consumers.
///
/// Each durable consumer hands over one message at a time, in order, at least once: a message is acknowledged when the
/// handler returns `Ok`, and otherwise comes again. Different partitions are handled on different threads.
pub struct StreamConsumer {
    link: Link,
    feed: Feed,
    reach: Reach,
    /// By the name of the durable consumer.
    running: Mutex<BTreeMap<String, Running>>,
}

#[derive(Clone, Copy, Debug)]
enum Reach {
    Partitioned,
    Broadcast,
}

#[derive(Clone)]
struct Feed {
    client: async_nats::Client,
    stream: String,
    name: String,
    subject: String,
    handler: Arc<Handler>,
}

struct Running {
    /// Dropping it asks the task to end.
    stop: watch::Sender<()>,
    task: tokio::task::JoinHandle<()>,
}

impl StreamConsumer {
    /// Follows the subjects of the worker's partitions. In `subject`, `{partition}` stands for a partition's
    /// [token](Self::token). Each partition has the durable consumer `NAME-TOKEN`, so its position moves with it.
    /// Past 255 bytes, that name is cut short and ends in a hash of the whole.
    pub fn partitioned(
        nats: &NatsOptions,
        stream: &str,
        name: &str,
        subject: &str,
        handler: impl Fn(&Message) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Result<Self> {
        if !subject.contains(PLACEHOLDER) {
            return Err(Error::invalid(format!("the subject {subject:?} has no {PLACEHOLDER} in it")));
        }
        Self::new(Reach::Partitioned, nats, [stream, name, subject], Arc::new(handler))
    }

    /// Gives every worker every message on `subject`, whatever its partitions. Each worker ID has the durable consumer
    /// `NAME-ID`, so a replacement goes on where its predecessor stopped.
    pub fn broadcast(
        nats: &NatsOptions,
        stream: &str,
        name: &str,
        subject: &str,
        handler: impl Fn(&Message) -> Result<(), CallbackError> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(Reach::Broadcast, nats, [stream, name, subject], Arc::new(handler))
    }

    /// A partition ID as it appears in a subject: bytes other than ASCII letters, digits, `-` and `_` become `=XX`.
    pub fn token(partition: &str) -> String {
        escape(partition)
    }

    fn new(
        reach: Reach,
        nats: &NatsOptions,
        [stream, name, subject]: [&str; 3],
        handler: Arc<Handler>,
    ) -> Result<Self> {
        check_name("a consumer's name", name)?;
        let link = Link::connect(nats, CALL_LIMIT)?;
        let client = link.client.clone();
        let feed = Feed { client, stream: stream.into(), name: name.into(), subject: subject.into(), handler };
        Ok(Self { link, feed, reach, running: Mutex::default() })
    }
}

/// No escaped text holds `==`, so a name that was cut short is never another's whole name.
fn durable_name(name: &str, id: &str) -> String {
    let whole = format!("{name}-{}", escape(id));
    if whole.len() <= NAME_LIMIT_BYTES {
        return whole;
    }
    let hash = digest(&SHA256, whole.as_bytes());
    let hash: String = hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}=={hash}", &whole[..NAME_LIMIT_BYTES - 2 - hash.len()])
}

impl Consumer for StreamConsumer {
    fn assign(&self, assignment: &Assignment) -> Result<(), CallbackError> {
        let durable = |suffix: &str| durable_name(&self.feed.name, suffix);
        let wanted: BTreeMap<String, Option<String>> = match self.reach {
            Reach::Partitioned => {
                assignment.partitions().iter().map(|p| (durable(p.id()), Some(p.id().into()))).collect()
            }
            Reach::Broadcast => assignment.worker().iter().map(|worker| (durable(worker.as_str()), None)).collect(),
        };
        let mut running = self.running.lock();
        let leaving = running.extract_if(.., |durable, _| !wanted.contains_key(durable));
        let ending = leaving.map(|(_, Running { stop, task })| {
            drop(stop);
            task
        });
        let ending = futures_util::future::join_all(ending);
        self.link.wait(async { Ok(ending.await) })?;

        let mut outcome = Ok(());
        for (durable, partition) in wanted {
            if running.contains_key(&durable) {
                continue;
            }
            match self.link.wait(self.feed.clone().open(durable.clone(), partition.clone())) {
                Ok(consumer) => {
                    let (stop, stopped) = watch::channel(());
                    let task = self.link.spawn(self.feed.clone().follow(consumer, partition, stopped));
                    running.insert(durable, Running { stop, task });
                }
                Err(error) => outcome = Err(error.into()),
            }
        }
        outcome
    }
}

impl Feed {
    async fn open(self, durable: String, partition: Option<String>) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(durable.clone()),
            filter_subject: self.subject.replace(PLACEHOLDER, &partition.as_deref().map_or("*".into(), escape)),
            ack_policy: AckPolicy::Explicit,
            // Keeps the order even while two workers pull, as they may without handoff.
            max_ack_pending: 1,
            ..pull::Config::default()
        };
        let created = jetstream::new(self.client).create_consumer_on_stream(config, &self.stream).await;
        created.map_err(|error| failure(format_args!("create the consumer {durable} on {}", self.stream), error))
    }

    async fn follow(self, mut consumer: PullConsumer, partition: Option<String>, stop: watch::Receiver<()>) {
        while stop.has_changed().is_ok() {
            if let Err(error) = self.handle_one(&consumer, &partition).await {
                tracing::warn!(%error, "a stream consumer failed, and will try again");
                tokio::time::sleep(RETRY_WAIT).await;
                // The server may have lost the consumer.
                let durable = consumer.cached_info().name.clone();
                consumer = self.clone().open(durable, partition.clone()).await.unwrap_or(consumer);
            }
        }
    }

    async fn handle_one(&self, consumer: &PullConsumer, partition: &Option<String>) -> Result<()> {
        let pull = async {
            let batch = consumer.batch().max_messages(1).expires(PULL_WAIT).messages().await;
            let next = batch.map_err(|error| failure("ask for a message", error))?.next().await;
            next.transpose().map_err(|error| failure("receive a message", error))
        };
        let Some(message) = within(CALL_LIMIT, pull).await? else { return Ok(()) };
        let (inner, acker) = message.split();
        let (handler, message) = (self.handler.clone(), Message { inner, partition: partition.clone() });
        let handled = tokio::task::spawn_blocking(move || guarded("a message handler", || handler(&message))).await;
        let handled = handled.map_err(|error| failure("run a message handler", error))?;
        metrics::counter!("overspill_cluster_messages_total").increment(1);
        let answer = async {
            let answered =
                if handled.is_ok() { acker.double_ack().await } else { acker.ack_with(AckKind::Nak(None)).await };
            answered.map_err(|error| failure("acknowledge a message", error))
        };
        within(CALL_LIMIT, answer).await.and(handled)
    }
}

impl fmt::Debug for StreamConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamConsumer").field("reach", &self.reach).field("stream", &self.feed.stream).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durable_consumers_keep_their_names() {
        assert_eq!(durable_name("n", "a.b"), "n-a=2Eb");
        assert_eq!(durable_name("n", &"x".repeat(253)), format!("n-{}", "x".repeat(253)));
        assert_eq!(
            durable_name("n", &"x".repeat(254)),
            format!("n-{}==afdd523268b48473c62619eb736a7094", "x".repeat(219))
        );
    }
}
