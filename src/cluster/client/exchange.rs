//! Sending one request until its shard's owner, whoever that is by then, answers it.

use std::time::Duration;

use async_nats::RequestErrorKind;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use crate::cluster::wire::Reply;
use crate::error::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A silent owner may be slow or dead, so the request is sent again while the earlier copy can still be answered.
const RESEND_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Outcome {
    pub(super) reply: Result<Reply>,
    /// Whether a copy may have reached a worker. A refusal proves little: during a move, two can get the same copy.
    pub(super) delivered: bool,
}

pub(super) async fn exchange(client: async_nats::Client, subject: String, request: Bytes, limit: Duration) -> Outcome {
    let deadline = Instant::now() + limit;
    let (mut copies, mut at_large) = (FuturesUnordered::new(), 0_u32);
    let (mut send_at, mut pause, mut reason) = (Instant::now(), FIRST_PAUSE, "its owner did not answer".to_owned());
    while Instant::now() < deadline {
        if Instant::now() >= send_at {
            copies.push(client.request(subject.clone(), request.clone()));
            (at_large, send_at) = (at_large + 1, Instant::now() + RESEND_AFTER);
        }
        let next = async { if copies.is_empty() { std::future::pending().await } else { copies.next().await } };
        let Ok(Some(answer)) = timeout_at(send_at.min(deadline), next).await else { continue };
        reason = match answer.map(|message| Reply::decode(&message.payload)) {
            Ok(Ok(Reply::Retry(reason))) => reason,
            Ok(reply) => return Outcome { reply, delivered: true },
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                at_large -= 1;
                "no worker serves it".into()
            }
            Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                let message = format!("a request of {} bytes is past the NATS server's max_payload", request.len());
                return Outcome { reply: Err(Error::new(ErrorKind::TooLarge, message)), delivered: at_large > 1 };
            }
            Err(error) => error.to_string(),
        };
        metrics::counter!("overspill_cluster_client_retries_total").increment(1);
        send_at = send_at.min(Instant::now() + pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    let error = Error::new(ErrorKind::Io, format!("gave up on {subject} after {limit:?}: {reason}"));
    Outcome { reply: Err(error), delivered: at_large > 0 }
}
