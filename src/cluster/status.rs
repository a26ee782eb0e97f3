//! What workers say about themselves, as JSON on the subject `NAME.status`.

use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};

use super::nats::{Link, failure};
use super::shard::Root;
use super::{State, WorkerId};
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
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) root: Root,
    pub(crate) status: WorkerStatus,
}

pub(crate) fn status_subject(cluster: &str) -> String {
    format!("{cluster}.status")
}

/// Asks every worker, and listens for `wait`, or until `enough` have answered.
pub(crate) fn gather(link: &Link, cluster: &str, wait: Duration, enough: usize) -> Result<Vec<Report>> {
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
            while reports.len() < enough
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

        let states = concat!(
            r#"["init","claiming_id","election","waiting_for_assignment","stable","scaling","rebalancing","#,
            r#""emergency","degraded","shutdown"]"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Vec<State>>(states).unwrap()).unwrap(), states);
    }
}
