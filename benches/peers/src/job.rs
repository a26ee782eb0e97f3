//! What one process is asked to do, and what it answers.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::catalog::{StoreName, Workload};

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum ValueKind {
    Words,
    Random,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum Compression {
    Auto,
    None,
    Zstd,
}

/// The settings that all jobs of a run share.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// Multiplies all work.
    pub size: f64,
    /// Multiplies the rows that are loaded.
    pub scale: f64,
    pub cap_seconds: f64,
    pub values: ValueKind,
    pub memory_mib: u32,
    pub threads: Option<usize>,
    pub compression: Compression,
    pub zstd_level: i32,
    pub is_mapped: bool,
    pub is_encrypted: bool,
    pub disk_megabytes_per_second: Option<u32>,
}

impl Setup {
    /// How many operations a workload times; for `rollback`, how many puts it undoes.
    pub fn operations(&self, workload: Workload) -> u64 {
        use Workload::*;
        match workload {
            Append | SpillFile | Scatter | Scan | ScanResume | ColdScan => self.rows(4_000_000),
            Stage | StageCommit | Mixed | LifeLoad | LifeSize => self.rows(2_000_000),
            Tiny | Copy | Update | LifeRemovals => self.rows(1_000_000),
            Delete => self.rows(500_000),
            Upsert => self.rows(300_000),
            ColdHit | ColdMiss => 300,
            ColdCommittedGets | ColdCommittedMany => 1_000,
            Committers => (6_400.0 * self.size) as u64,
            Interleave => self.rows(200_000),
            ShortScans | CommittedScans | LifeScans => (20_000.0 * self.size) as u64,
            Hit | HitMany | Miss | CommittedGets | CommittedMany | LifeGets => (200_000.0 * self.size) as u64,
            LifeThreads => (400_000.0 * self.size) as u64,
            LifeBatches | DeferredCommits => (100_000.0 * self.size) as u64,
            Rollback => (1_000_000.0 * self.size) as u64,
            SmallCommits | LifeCommits => (2_000.0 * self.size) as u64,
        }
    }

    pub fn rows(&self, at_full_size: u32) -> u64 {
        (f64::from(at_full_size) * self.size * self.scale).round() as u64
    }

    /// The memory for one statement on a committed table.
    pub fn statement_memory_mib(&self) -> u32 {
        (self.memory_mib / 4).max(4)
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_mib as usize * (1 << 20)
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = if self.values == ValueKind::Words { "words" } else { "random bytes" };
        write!(f, "{} rows staged in {} MiB, values of {values}", self.operations(Workload::Stage), self.memory_mib)?;
        if let Some(threads) = self.threads {
            write!(f, ", {threads} background threads")?;
        }
        match self.compression {
            Compression::Auto => {}
            Compression::None => write!(f, ", no compression")?,
            Compression::Zstd => write!(f, ", zstd level {}", self.zstd_level)?,
        }
        for (is_set, what) in [(self.is_mapped, "a mapped database"), (self.is_encrypted, "an encrypted database")] {
            if is_set {
                write!(f, ", {what}")?;
            }
        }
        if let Some(speed) = self.disk_megabytes_per_second {
            write!(f, ", temp writes throttled to {speed} MB/s")?;
        }
        write!(f, ", peers capped at {} s", self.cap_seconds)
    }
}

/// Workloads of one base, on one store, in one process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub store: StoreName,
    pub workloads: Vec<Workload>,
    pub setup: Setup,
    pub pool: PathBuf,
    pub dir: PathBuf,
}

impl Job {
    pub fn wants(&self, workload: Workload) -> bool {
        self.workloads.contains(&workload)
    }

    /// Whether a store should be set up for many small commits.
    pub fn commits_often(&self) -> bool {
        use Workload::*;
        [SmallCommits, Committers, DeferredCommits, LifeCommits].into_iter().any(|workload| self.wants(workload))
    }

    /// How long a workload may take. The peers that usually set the ratios get enough time to finish.
    pub fn cap(&self, workload: Workload) -> Duration {
        let store_factor = match self.store {
            StoreName::Overspill | StoreName::OverspillZstd => return Duration::MAX,
            // The later phases need the rows.
            _ if workload == Workload::LifeLoad => return Duration::MAX,
            StoreName::Lmdb | StoreName::Rocksdb => 3.0,
            StoreName::Fjall if workload == Workload::Scatter => 3.0,
            _ => 1.0,
        };
        let divisor = if matches!(workload, Workload::Stage | Workload::Mixed | Workload::Scatter) { 1.0 } else { 3.0 };
        Duration::from_secs_f64(self.setup.cap_seconds * store_factor / divisor)
    }
}

/// How much of its workload a store got through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    Whole,
    /// Stopped at the cap, and credited with the rate so far.
    Capped,
    /// Ran on fewer rows than it should have, because the writes before it were capped.
    PartialData,
}

impl Extent {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Whole => "",
            Self::Capped => "†",
            Self::PartialData => "‡",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub workload: Workload,
    pub operations: u64,
    pub seconds: f64,
    pub extent: Extent,
    /// What came from the disk, and not from the page cache.
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// What the store's files take on the disk, where that is the figure.
    pub file_bytes: Option<u64>,
    /// Overspill's own account, when the clock stopped.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub peak_memory_bytes: u64,
    pub peak_temp_bytes: u64,
    pub spills: u64,
    pub merges: u64,
}

impl Measurement {
    /// Operations a second, or records for a byte of file. A rollback is one operation, whatever it undoes.
    pub fn rate(&self) -> f64 {
        let operations = if self.workload == Workload::Rollback { 1 } else { self.operations };
        operations as f64 / self.file_bytes.map_or(self.seconds, |bytes| bytes as f64)
    }

    pub fn read_bytes_each(&self) -> f64 {
        self.read_bytes as f64 / self.operations as f64
    }

    /// Marks this as made on partial data, if the `load` before it was capped.
    pub fn after(self, load: &Self) -> Self {
        if load.extent == Extent::Capped { Self { extent: Extent::PartialData, ..self } } else { self }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::report::{duration, speed};
        let figure = speed(self.workload, self.rate());
        write!(f, "{figure}{}, {} in {}", self.extent.mark(), self.operations, duration(self.seconds))?;
        write!(f, ", {} MiB written", self.written_bytes >> 20)?;
        if self.workload.is_cold() {
            write!(f, ", {:.0} bytes read for each", self.read_bytes_each())?;
        }
        self.usage.map_or(Ok(()), |Usage { peak_memory_bytes, peak_temp_bytes, spills, merges }| {
            let (charged, temp) = (peak_memory_bytes >> 20, peak_temp_bytes >> 20);
            write!(f, ", {spills} spills, {merges} merges, peaks of {charged} MiB charged and {temp} MiB temp")
        })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// A store has been opened afresh: what the heap did before does not count.
    Prepared,
    /// The clock has stopped: what the heap does from here on is the check's doing.
    Stopped(Workload),
    /// The store's answers were right, so the figure counts.
    Checked(Measurement),
}

pub fn scratch_dir(parent: &Path) -> Result<TempDir> {
    TempDir::with_prefix_in("overspill-peers-", parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))
}
