//! What workers say about themselves and their cluster, as JSON.
//!
//! ```text
//! NAME.status    every worker answers with a report
//! NAME.claims    one worker answers with a page of the handoff claims
//! NAME.probe     every worker that can read its store says whether a joining worker's probe is there
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::RequestErrorKind;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::nats::{Link, failure};
use super::shard::Root;
use super::{Claim, State, WorkerId};
use crate::error::Result;
use crate::publish::versioned;

/// One worker's account of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// None while it is claiming an ID.
    pub id: Option<WorkerId>,
    /// Its process ID, on its own machine.
    pub pid: u32,
    /// Its manager's state.
    pub state: State,
    /// Whether it is the leader.
    pub is_leader: bool,
    /// The version of the assignment that it follows, or 0.
    pub assignment_version: u64,
    /// The numbers of the shards that it has loaded and serves, in order.
    pub shards: Vec<u32>,
    /// Why it cannot use the object store, while it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) root: Root,
    pub(crate) status: WorkerStatus,
    /// Where it reaches the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) settings: BTreeMap<String, String>,
}

/// Asks for the claims of the partitions that follow `after`.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClaimsRequest {
    pub(crate) after: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClaimsReply {
    Page { claims: Vec<Claim>, is_last: bool },
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProbeReply {
    pub(crate) found: bool,
}

pub(crate) fn claims_subject(cluster: &str) -> String {
    format!("{cluster}.claims")
}

pub(crate) fn probe_subject(cluster: &str) -> String {
    format!("{cluster}.probe")
}

pub(crate) fn status_subject(cluster: &str) -> String {
    format!("{cluster}.status")
}

/// The first worker's answer, or none if no worker listens or none answers within `wait`.
pub(crate) fn ask<T: DeserializeOwned>(
    link: &Link,
    subject: String,
    question: &impl Serialize,
    wait: Duration,
) -> Result<Option<T>> {
    let (client, question) = (link.client.clone(), versioned::encode(question));
    let reply = link.wait(async move {
        match tokio::time::timeout(wait, client.request(subject, question.into())).await {
            Ok(Ok(reply)) => Ok(Some(reply)),
            Ok(Err(error)) if error.kind() != RequestErrorKind::NoResponders => Err(failure("ask the workers", error)),
            _ => Ok(None),
        }
    })?;
    reply.map(|reply| versioned::decode(&reply.payload, "a worker's reply")).transpose()
}

/// Asks every worker, and listens for `wait`, or until a report is `enough`.
pub(crate) fn gather(
    link: &Link,
    cluster: &str,
    wait: Duration,
    enough: impl Fn(&Report) -> bool + Send + Sync + 'static,
) -> Result<Vec<Report>> {
    let (client, subject) = (link.client.clone(), status_subject(cluster));
    link.wait(async move {
        let mut reports = Vec::new();
        let listen = async {
            let inbox = client.new_inbox();
            let mut replies =
                client.subscribe(inbox.clone()).await.map_err(|error| failure("listen to NATS", error))?;
            let asked = client.publish_with_reply(subject, inbox, "".into()).await;
            asked.map_err(|error| failure("ask the workers", error))?;
            // A reply with a status is the server saying that nobody listens.
            while !reports.last().is_some_and(&enough)
                && let Some(reply) = replies.next().await.filter(|reply| reply.status.is_none())
            {
                reports.push(versioned::decode(&reply.payload, "a worker's status")?);
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(wait, listen).await;
        outcome.unwrap_or(Ok(())).map(|()| reports)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::shard::Probe;

    fn round_trip<T: Serialize + DeserializeOwned>(json: &str) {
        assert_eq!(versioned::encode(&versioned::decode::<T>(json.as_bytes(), "a message").unwrap()), json);
    }

    #[test]
    fn claims_and_probes_keep_their_subjects_and_their_json() {
        assert_eq!([claims_subject("orders"), probe_subject("orders")], ["orders.claims", "orders.probe"]);
        round_trip::<ClaimsRequest>(r#"{"version":1,"after":"s0001"}"#);
        round_trip::<ClaimsReply>(r#"{"version":1,"page":{"claims":[],"is_last":true}}"#);
        round_trip::<ClaimsReply>(r#"{"version":1,"failed":"why"}"#);
        round_trip::<Probe>(r#"{"version":1,"token":18446744073709551615}"#);
        round_trip::<ProbeReply>(r#"{"version":1,"found":true}"#);
    }

    #[test]
    fn a_report_keeps_its_subject_and_its_json() {
        let json = concat!(
            r#"{"version":1,"root":{"id":7,"tenant":"t","project":"p","shards":8},"#,
            r#""status":{"id":"worker-0","pid":9,"state":"stable","is_leader":true,"#,
            r#""assignment_version":3,"shards":[1,5]}}"#
        );
        let report: Report = versioned::decode(json.as_bytes(), "a report").unwrap();
        assert_eq!(versioned::encode(&report), json);
        assert_eq!(status_subject("orders"), "orders.status");
        let more = r#"[1,5],"store_error":"gone"},"address":"s3://b","settings":{"heartbeat":"2s"}}"#;
        round_trip::<Report>(&json.replace("[1,5]}}", more));

        let states = concat!(
            r#"["init","claiming_id","election","waiting_for_assignment","stable","scaling","rebalancing","#,
            r#""emergency","degraded","shutdown"]"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Vec<State>>(states).unwrap()).unwrap(), states);
    }
}
