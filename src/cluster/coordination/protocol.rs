//! What a node hears, what it asks for, and the values that it keeps in buckets.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agenda::Ticket;
use super::{Alert, Bucket, Claim, State};
use crate::cluster::shard::StoreName;
use crate::cluster::{Assignment, Partition, WorkerId};
use crate::error::{Error, Result};

/// The time since the node was made, by a clock that never goes back. Nodes never compare their clocks.
pub(crate) type Time = Duration;

pub(crate) const LEADER_KEY: &str = "leader";
pub(crate) const PLAN_KEY: &str = "assignment";

/// Names one plan. The nonce tells apart two that got the same version because a bucket was wiped between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) version: u64,
    pub(crate) nonce: u64,
}

/// The assignment record: who should own every partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) stamp: Stamp,
    /// Sorted.
    pub(crate) workers: Vec<WorkerId>,
    /// Sorted by ID.
    pub(crate) partitions: Vec<Partition>,
    /// For each partition, an index into `workers`.
    pub(crate) owners: Vec<usize>,
    /// Those of `workers` that own nothing, and stay only to serve until their successors are ready. Sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) leaving: Vec<WorkerId>,
}

/// What a worker says of itself in its heartbeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    #[default]
    Fit,
    /// It cannot serve. Its partitions move if another worker can.
    Unfit,
    /// It is stopping, and serves until its partitions have moved.
    Leaving,
}

impl Condition {
    pub(super) fn is_fit(&self) -> bool {
        *self == Self::Fit
    }
}

impl Plan {
    pub(crate) fn has(&self, worker: &WorkerId) -> bool {
        self.workers.binary_search(worker).is_ok()
    }

    /// Whether it has the worker, and not as one that is leaving.
    pub(crate) fn employs(&self, worker: &WorkerId) -> bool {
        self.has(worker) && !self.leaving.contains(worker)
    }

    pub(crate) fn owner(&self, id: &str) -> Option<&WorkerId> {
        let index = self.partitions.binary_search_by(|partition| partition.id().cmp(id)).ok()?;
        self.workers.get(*self.owners.get(index)?)
    }

    pub(crate) fn share(&self, worker: &WorkerId) -> impl Iterator<Item = &Partition> {
        let index = self.workers.binary_search(worker).ok();
        self.partitions.iter().zip(&self.owners).filter(move |(_, owner)| Some(**owner) == index).map(|(p, _)| p)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Value {
    /// An ID or the leadership. The token is random for each process, since names and revisions are both reused.
    Lease {
        worker: WorkerId,
        token: u64,
    },
    /// `seen` is the newest plan that the worker knows of, so that versions keep rising after a wipe.
    Heartbeat {
        worker: WorkerId,
        seen: Stamp,
        #[serde(default, skip_serializing_if = "Condition::is_fit")]
        condition: Condition,
    },
    Plan(Box<Plan>),
    Claim(Claim),
    /// Beside the plan, in a cluster of shards. No node reads it.
    Store(StoreName),
}

/// A key's state. One that was never written, or has expired, has no value and revision 0.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub(crate) value: Option<Value>,
    pub(crate) revision: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Request {
    Read(Bucket, Arc<str>),
    /// Every entry that has a value.
    List(Bucket),
    /// No value deletes. With a revision, it happens only if the key is still at that revision.
    Write {
        bucket: Bucket,
        key: Arc<str>,
        value: Option<Value>,
        revision: Option<u64>,
    },
    /// To the user's own election.
    Campaign(WorkerId),
    Resign(WorkerId),
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Entry(Entry),
    Entries(Vec<Entry>),
    Written,
    Conflict,
    Elected(bool),
}

#[derive(Debug)]
pub(crate) enum Event {
    /// It may come late, or never. A request that failed may still have happened.
    Reply(Ticket, Result<Reply>),
    /// A hint that the plan changed. Hints only hasten what polling would find.
    PlanChanged,
    ClaimChanged(Arc<str>),
    /// Another worker's `Action::Announce`.
    WorkersChanged,
    /// The consumers can serve again.
    Fit,
    /// They cannot serve anything, for a reason that other workers may not have.
    Unfit,
    /// A consumer's trouble, for the log and the hooks.
    Trouble(Error),
    /// The source's list, already checked.
    Partitions(Vec<Partition>),
    /// The leader should rebalance at once.
    Refresh,
    /// Answers `Action::Prepare`.
    Prepared(Arc<str>),
    /// Answers `Action::Deliver`: every consumer has taken the assignment.
    Delivered,
    /// Answers `Action::Deliver`: a consumer failed, so it may still be using what it had.
    DeliveryFailed,
    /// Gives the partitions up, for whoever takes the ID next.
    Stop,
    /// Stops once other workers have the partitions and the leadership.
    HandOver,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// The reply is of no use after the duration.
    Send(Ticket, Request, Duration),
    /// Answer with `Event::Partitions`.
    ReadSource,
    /// Hints to all workers that this one's heartbeat has changed, or that it has given up the leadership.
    Announce,
    Prepare(Partition),
    Deliver(Assignment),
    StateChanged(State, State),
    Published(u64, Reason),
    Error(Error),
    Alert(Alert),
}

/// Why a leader wrote a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    ColdStart,
    Scaling,
    Emergency,
    Partitions,
    /// The record was wiped, or is behind what a worker has seen.
    Repair,
}

impl Reason {
    /// For metrics, so it never changes.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::ColdStart => "cold_start",
            Self::Scaling => "scaling",
            Self::Emergency => "emergency",
            Self::Partitions => "partitions",
            Self::Repair => "repair",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::versioned;

    #[test]
    fn values_keep_their_json() {
        let claim = |state| {
            let parties = r#""partition":"a","owner":"w-0","pending":null"#;
            format!(r#""claim":{{{parties},"state":"{state}","epoch":4,"stamp":{{"version":2,"nonce":3}}}}"#)
        };
        let others = [
            r#""store":{"id":18446744073709551615,"address":"s3://b/p"}"#,
            r#""lease":{"worker":"w-0","token":18446744073709551615}"#,
            r#""heartbeat":{"worker":"w-0","seen":{"version":2,"nonce":3}}"#,
            r#""plan":{"stamp":{"version":2,"nonce":3},"workers":["w-0"],"partitions":[["a",5]],"owners":[0]}"#,
            r#""heartbeat":{"worker":"w-0","seen":{"version":2,"nonce":3},"condition":"unfit"}"#,
            r#""heartbeat":{"worker":"w-0","seen":{"version":2,"nonce":3},"condition":"leaving"}"#,
            r#""plan":{"stamp":{"version":2,"nonce":3},"workers":["w"],"partitions":[],"owners":[],"leaving":["w"]}"#,
        ];
        for field in ["stable", "prepare", "commit"].map(claim).into_iter().chain(others.map(String::from)) {
            let json = format!(r#"{{"version":1,{field}}}"#);
            assert_eq!(versioned::encode(&versioned::decode::<Value>(json.as_bytes(), "a value").unwrap()), json);
        }
    }
}
