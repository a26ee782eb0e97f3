//! Everything that was measured, and its medians.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::catalog::{StoreName, Workload};
use crate::job::{Measurement, Setup};
use crate::tally::WRONG_ANSWER;

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Measured { measurement: Measurement, peak_heap_bytes: u64 },
    Failed(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measured { measurement, peak_heap_bytes } => {
                write!(f, "{measurement}, heap {} MiB", peak_heap_bytes >> 20)
            }
            Self::Failed(message) => write!(f, "fails: {message}"),
        }
    }
}

/// One store on one workload in one round: a line of the log.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub store: StoreName,
    pub workload: Workload,
    pub round: u32,
    pub setup: Setup,
    pub outcome: Outcome,
}

impl Sample {
    pub fn measurement(&self) -> Option<&Measurement> {
        match &self.outcome {
            Outcome::Measured { measurement, .. } => Some(measurement),
            Outcome::Failed(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Measured { .. } => None,
            Outcome::Failed(message) => Some(message),
        }
    }
}

/// One store on one workload, over all rounds.
pub struct Summary<'a> {
    /// The round with the median rate.
    pub median: &'a Measurement,
    pub rounds: usize,
    /// The highest of any round.
    pub peak_heap_bytes: u64,
}

#[derive(Default)]
pub struct Results {
    samples: BTreeMap<(Workload, StoreName, u32), Sample>,
}

impl Results {
    pub fn read(logs: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        for path in logs {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            for (line, number) in text.lines().zip(1..) {
                let place = || format!("line {number} of {} is not a result", path.display());
                results.add(serde_json::from_str(line).with_context(place)?);
            }
        }
        Ok(results)
    }

    pub fn add(&mut self, sample: Sample) {
        self.samples.insert((sample.workload, sample.store, sample.round), sample);
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.samples.values()
    }

    pub fn of(&self, store: StoreName, workload: Workload) -> impl Iterator<Item = &Sample> {
        self.samples.range((workload, store, 0)..=(workload, store, u32::MAX)).map(|(_, sample)| sample)
    }

    pub fn summary(&self, store: StoreName, workload: Workload) -> Option<Summary<'_>> {
        let (measurements, heaps): (Vec<_>, Vec<u64>) = self
            .of(store, workload)
            .filter_map(|sample| match &sample.outcome {
                Outcome::Measured { measurement, peak_heap_bytes } => Some((measurement, *peak_heap_bytes)),
                Outcome::Failed(_) => None,
            })
            .unzip();
        let median = median_by(measurements, |measurement| measurement.rate())?;
        Some(Summary { median, rounds: heaps.len(), peak_heap_bytes: heaps.into_iter().max()? })
    }

    /// A peer may give up on a workload, but Overspill may not, and no store may answer wrongly.
    pub fn has_fault(&self) -> bool {
        self.samples().any(|sample| {
            sample.failure().is_some_and(|message| sample.store.is_overspill() || message.contains(WRONG_ANSWER))
        })
    }
}

#[cfg(test)]
impl Results {
    /// Each store's rate in each round. Nested LMDB is on partial data.
    pub fn with_rates(workload: Workload, rates: &[(StoreName, &[u64])]) -> Self {
        use crate::job::Extent;
        let setup = <crate::options::Options as clap::Parser>::parse_from(["peers"]).setup();
        let mut results = Self::default();
        for &(store, rates) in rates {
            let extent = if store == StoreName::LmdbNested { Extent::PartialData } else { Extent::Whole };
            for (&operations, round) in rates.iter().zip(1..) {
                let (seconds, read_bytes, written_bytes, file_bytes, usage) = (1.0, 0, 0, None, None);
                let measurement =
                    Measurement { workload, operations, seconds, extent, read_bytes, written_bytes, file_bytes, usage };
                let outcome = Outcome::Measured { measurement, peak_heap_bytes: 0 };
                results.add(Sample { store, workload, round, setup, outcome });
            }
        }
        results
    }
}

/// The middle item, or the lower of the two in the middle.
pub fn median_by<T>(mut items: Vec<T>, key: impl Fn(&T) -> f64) -> Option<T> {
    items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    let middle = items.len().checked_sub(1)? / 2;
    Some(items.swap_remove(middle))
}
