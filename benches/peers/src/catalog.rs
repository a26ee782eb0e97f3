//! The workloads and the stores, and which goes with which.

use std::fmt;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// One measured figure. README.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Workload {
    Stage,
    #[value(name = "stage+commit", alias = "stage-commit")]
    StageCommit,
    Mixed,
    Append,
    SpillFile,
    Scatter,
    Hit,
    HitMany,
    Miss,
    Scan,
    ScanResume,
    ColdScan,
    Rollback,
    // Last after `scatter`, since the model that checks it would count as heap in those that follow.
    ShortScans,
    ColdHit,
    ColdMiss,
    Tiny,
    Interleave,
    SmallCommits,
    CommittedGets,
    CommittedMany,
    CommittedScans,
    ColdCommittedGets,
    ColdCommittedMany,
    Committers,
    DeferredCommits,
    Copy,
    Update,
    Delete,
    Upsert,
    LifeLoad,
    LifeCommits,
    LifeBatches,
    LifeGets,
    LifeScans,
    LifeThreads,
    LifeSize,
    LifeRemovals,
}

impl Workload {
    /// The workload whose writes this one follows. Those with the same base share a process.
    pub fn base(self) -> Self {
        match self {
            Self::StageCommit => Self::Stage,
            Self::Hit | Self::Miss | Self::Scan | Self::ScanResume | Self::ColdScan | Self::Rollback => Self::Scatter,
            Self::HitMany | Self::ShortScans => Self::Scatter,
            // Apart from `scatter`, since a peer's best settings for cold lookups are bad for scans.
            Self::ColdMiss => Self::ColdHit,
            Self::Update | Self::Delete | Self::Upsert => Self::Copy,
            Self::CommittedGets | Self::CommittedMany | Self::CommittedScans => Self::SmallCommits,
            Self::ColdCommittedMany => Self::ColdCommittedGets,
            _ if self.is_life() => Self::LifeLoad,
            other => other,
        }
    }

    pub fn is_durable(self) -> bool {
        matches!(self, Self::StageCommit | Self::DeferredCommits)
            || self.is_life()
            || matches!(self.base(), Self::SmallCommits | Self::ColdCommittedGets | Self::Committers | Self::Copy)
    }

    pub fn is_life(self) -> bool {
        (Self::LifeLoad..=Self::LifeRemovals).contains(&self)
    }

    /// Whether it is one statement on a committed table.
    pub fn is_statement(self) -> bool {
        self.base() == Self::Copy
    }

    pub fn is_cold_lookup(self) -> bool {
        self.base() == Self::ColdHit
    }

    pub fn is_cold(self) -> bool {
        self.is_cold_lookup() || matches!(self, Self::ColdScan | Self::ColdCommittedGets | Self::ColdCommittedMany)
    }

    /// The same work, done by Overspill without what this workload measures.
    pub fn baseline(self) -> Option<Self> {
        match self {
            Self::Committers => Some(Self::SmallCommits),
            Self::HitMany => Some(Self::Hit),
            Self::CommittedMany => Some(Self::CommittedGets),
            Self::ColdCommittedMany => Some(Self::ColdCommittedGets),
            _ => None,
        }
    }

    /// The peers that are the fastest at this workload, as a rule. Where there is none, no peer runs it.
    pub fn best_peers(self) -> &'static [StoreName] {
        use StoreName::{Fjall, Lmdb, LmdbNested, Rocksdb, Sqlite, Surrealkv};
        match self {
            Self::Stage | Self::StageCommit | Self::Mixed | Self::Append | Self::Tiny | Self::Interleave => &[Lmdb],
            Self::Hit | Self::Scan | Self::ScanResume | Self::CommittedGets => &[Lmdb],
            Self::HitMany | Self::ShortScans | Self::CommittedMany | Self::CommittedScans => &[Lmdb],
            Self::SpillFile | Self::ColdCommittedGets | Self::ColdCommittedMany => &[],
            Self::Scatter | Self::Miss | Self::ColdScan | Self::ColdHit | Self::ColdMiss => &[Lmdb, Rocksdb],
            Self::Rollback => &[LmdbNested],
            Self::SmallCommits | Self::Committers | Self::DeferredCommits => &[Rocksdb, Fjall, Surrealkv],
            Self::LifeLoad | Self::LifeCommits | Self::LifeBatches | Self::LifeRemovals => &[Lmdb, Rocksdb, Fjall],
            Self::LifeGets | Self::LifeScans | Self::LifeThreads | Self::LifeSize => &[Lmdb, Rocksdb, Fjall],
            Self::Copy | Self::Update | Self::Delete | Self::Upsert => &[Sqlite],
        }
    }
}

/// A store in one configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum StoreName {
    Overspill,
    OverspillZstd,
    Lmdb,
    Rocksdb,
    Fjall,
    Surrealkv,
    Redb,
    Sqlite,
    LmdbNested,
    RocksdbTransaction,
    Uqa,
    Write,
}

impl StoreName {
    pub fn is_overspill(self) -> bool {
        matches!(self, Self::Overspill | Self::OverspillZstd)
    }

    /// Plain `write` is a yardstick, and no rival.
    pub fn is_peer(self) -> bool {
        !self.is_overspill() && self != Self::Write
    }

    pub fn undoes_statements(self) -> bool {
        !matches!(self, Self::Lmdb | Self::Rocksdb | Self::Fjall | Self::Redb | Self::Write)
    }

    pub fn can_run(self, workload: Workload) -> bool {
        match self {
            Self::OverspillZstd => workload == Workload::Stage,
            Self::Write => matches!(workload, Workload::Append | Workload::SpillFile),
            _ if workload.best_peers().is_empty() => self == Self::Overspill,
            _ if workload.is_statement() => matches!(self, Self::Overspill | Self::Sqlite),
            _ if workload == Workload::DeferredCommits => {
                self == Self::Overspill || workload.best_peers().contains(&self)
            }
            // Until it commits, its transaction is a map on the heap, however large.
            Self::Surrealkv => workload.is_durable(),
            // It has the file to itself.
            Self::Sqlite if workload == Workload::LifeThreads => false,
            Self::LmdbNested | Self::RocksdbTransaction if workload.is_life() => false,
            // These keep a transaction on the heap, and add nothing to their plain forms in a commit of one put.
            Self::LmdbNested | Self::RocksdbTransaction => !workload.is_cold() && workload != Workload::Committers,
            // Its temp files are outside the job's folder, so they would not be evicted.
            Self::Uqa => !workload.is_durable() && !workload.is_cold(),
            _ => workload != Workload::Rollback || self.undoes_statements(),
        }
    }

    /// The Cargo feature that this store needs and this build lacks.
    pub fn missing_feature(self) -> Option<&'static str> {
        match self {
            Self::Overspill | Self::OverspillZstd | Self::Redb | Self::Write => None,
            Self::Rocksdb | Self::RocksdbTransaction => (!cfg!(feature = "rocksdb")).then_some("rocksdb"),
            _ => (!cfg!(feature = "peers")).then_some("peers"),
        }
    }

    pub fn ensure_built(self) -> Result<()> {
        let feature = self.missing_feature();
        ensure!(feature.is_none(), "{self} needs a build with the feature `{}`", feature.unwrap_or_default());
        Ok(())
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for StoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Overspill => "Overspill",
            Self::OverspillZstd => "Overspill, zstd",
            Self::Lmdb => "LMDB, flat",
            Self::Rocksdb => "RocksDB, plain",
            Self::Fjall => "fjall",
            Self::Surrealkv => "SurrealKV",
            Self::Redb => "redb",
            Self::Sqlite => "SQLite",
            Self::LmdbNested => "LMDB, nested",
            Self::RocksdbTransaction => "RocksDB, transaction",
            Self::Uqa => "uqa-storage",
            Self::Write => "plain write",
        })
    }
}
