//! The nouns of coordination: workers, partitions, and what one worker holds.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const PARTITION_ID_LIMIT_BYTES: usize = 255;

/// A worker's stable name, such as `worker-0`. A process that replaces another takes over its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct WorkerId(Arc<str>);

impl WorkerId {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for WorkerId {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl From<WorkerId> for String {
    fn from(worker: WorkerId) -> Self {
        worker.as_str().to_owned()
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A unit of work that one worker owns at a time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Partition {
    pub(crate) id: Arc<str>,
    weight: u64,
}

impl Partition {
    /// A partition of weight 1. The ID is any text of 1 to 255 bytes.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self { id: id.as_ref().into(), weight: 1 }
    }

    /// Sets the relative cost, which the [`Weighted`](super::Weighted) strategy balances.
    #[must_use]
    pub fn with_weight(self, weight: u64) -> Self {
        Self { weight, ..self }
    }

    /// The partition's ID.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The partition's relative cost.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Sorts by ID, and refuses IDs that are empty, too long or repeated.
    pub(crate) fn checked(mut partitions: Vec<Self>) -> Result<Vec<Self>> {
        partitions.sort_by(|a, b| a.id.cmp(&b.id));
        for partition in &partitions {
            Error::check_size("partition ID", partition.id.len(), PARTITION_ID_LIMIT_BYTES)?;
            if partition.id.is_empty() {
                return Err(Error::invalid("a partition ID is empty"));
            }
        }
        match partitions.windows(2).find(|pair| pair[0].id == pair[1].id) {
            Some(pair) => Err(Error::invalid(format!("the partition ID {:?} is listed twice", pair[0].id))),
            None => Ok(partitions),
        }
    }
}

/// A pair, because the whole assignment record must fit in one message.
#[derive(Serialize, Deserialize)]
struct Stored(String, u64);

impl From<Stored> for Partition {
    fn from(Stored(id, weight): Stored) -> Self {
        Self { id: id.into(), weight }
    }
}

impl From<Partition> for Stored {
    fn from(partition: Partition) -> Self {
        Self(partition.id().to_owned(), partition.weight)
    }
}

/// Everything that one worker should be serving. With two-phase handoff, a partition enters it once its former owner
/// has let go, and leaves it once its next owner is ready.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub(crate) worker: Option<WorkerId>,
    pub(crate) version: u64,
    pub(crate) partitions: Arc<[Partition]>,
}

impl Assignment {
    /// The worker that it is for: none before an ID is claimed, after it is lost, and when stopping.
    pub fn worker(&self) -> Option<&WorkerId> {
        self.worker.as_ref()
    }

    /// The version of the leader's record that it follows. It never falls, and is 0 before the first.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The partitions, sorted by ID.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Whether it has the partition with this ID. Takes logarithmic time.
    pub fn contains(&self, id: &str) -> bool {
        self.partitions.binary_search_by(|partition| partition.id().cmp(id)).is_ok()
    }
}
