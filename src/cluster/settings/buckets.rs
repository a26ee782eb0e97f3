//! The five buckets that workers coordinate through: their names, and how long their entries last.

use std::time::Duration;

use super::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bucket {
    Ids,
    Heartbeats,
    Election,
    Assignment,
    Claims,
}

impl Bucket {
    pub(crate) const ALL: [Self; 5] = [Self::Ids, Self::Heartbeats, Self::Election, Self::Assignment, Self::Claims];
}

impl Settings {
    pub(crate) fn bucket_name(&self, bucket: Bucket) -> String {
        let (chosen, suffix) = match bucket {
            Bucket::Ids => (&self.id_bucket, "ids"),
            Bucket::Heartbeats => (&self.heartbeat_bucket, "heartbeats"),
            Bucket::Election => (&self.election_bucket, "election"),
            Bucket::Assignment => (&self.assignment_bucket, "assignment"),
            Bucket::Claims => (&self.claim_bucket, "claims"),
        };
        if chosen.is_empty() { format!("{}-{suffix}", self.name) } else { chosen.clone() }
    }

    /// How long an entry lasts after it was written. The assignment and the claims last for ever.
    pub(crate) fn lifetime(&self, bucket: Bucket) -> Option<Duration> {
        match bucket {
            Bucket::Ids => Some(self.id_lease),
            Bucket::Heartbeats => Some(self.heartbeat_expiry),
            Bucket::Election => Some(self.leader_lease),
            Bucket::Assignment | Bucket::Claims => None,
        }
    }
}
