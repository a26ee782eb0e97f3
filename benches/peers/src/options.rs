//! The command line.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, Subcommand, ValueEnum, value_parser};

use crate::catalog::{StoreName, Workload};
use crate::job::{Compression, Setup, ValueKind};
use crate::ratios::is_named_rival;

/// Stands for the cold workloads.
const COLD: &str = "cold";
/// Stands for the phases of `life`.
const LIFE: &str = "life";

/// Runs Overspill and its peers in turns, and prints the ratios as Markdown.
#[derive(Parser)]
pub struct Options {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Workloads, separated by commas [default: all]
    #[arg(short, long, value_delimiter = ',', value_parser = workload_names())]
    workloads: Vec<String>,
    /// Stores, separated by commas [default: all in this build]
    #[arg(short, long, value_delimiter = ',')]
    stores: Vec<StoreName>,
    /// Run only Overspill, the peers that are usually the fastest, and for one round the other named rivals
    #[arg(long, conflicts_with = "stores")]
    best: bool,
    /// Rounds [default: 3]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Run every store in every round, however far behind it is
    #[arg(long)]
    pub repeat_all: bool,
    /// Append every result to this file as a line of JSON, for `report`
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
    /// Draw the results into this SVG file
    #[arg(long, value_name = "FILE", global = true)]
    pub chart: Option<PathBuf>,

    /// A twentieth of the work, in 8 MiB, in one round, with a cap of one second
    #[arg(short, long, global = true)]
    quick: bool,
    /// Multiply the rows that are loaded; the numbers of gets, undone puts and small commits stay
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = positive, global = true)]
    scale: f64,
    /// Stop a peer's `stage`, `mixed` or `scatter` after this long, and its other work after a third of it [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = positive, global = true)]
    cap: Option<f64>,
    /// What values are cut from
    #[arg(long, default_value = "words", global = true)]
    values: ValueKind,
    /// Memory for every store [default: 64]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(4..), global = true)]
    memory: Option<u32>,
    /// Overspill's background threads [default: the library's]
    #[arg(long, global = true)]
    threads: Option<usize>,
    /// Overspill's compression
    #[arg(long, default_value = "auto", global = true)]
    compression: Compression,
    /// The level wherever zstd is forced on
    #[arg(long, value_name = "LEVEL", default_value = "-1", allow_negative_numbers = true, global = true)]
    zstd_level: i32,
    /// Overspill maps its database's file
    #[arg(long, global = true)]
    mapped: bool,
    /// Overspill's database has a key
    #[arg(long, global = true)]
    encrypted: bool,
    /// Throttle Overspill's writes to temp files, in millions of bytes a second
    #[cfg(overspill_testing)]
    #[arg(long, value_name = "MB_PER_S", value_parser = value_parser!(u32).range(1..), global = true)]
    disk_speed: Option<u32>,
    /// Where the stores keep their files [default: the system's temp folder]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one workload once in this process, for a profiler
    One {
        workload: Workload,
        #[arg(default_value = "overspill")]
        store: StoreName,
    },
    /// Report on the logs of earlier runs; a later result replaces one of the same store, workload and round
    Report {
        #[arg(required = true)]
        logs: Vec<PathBuf>,
    },
    #[command(hide = true)]
    Child { job: String },
}

impl Options {
    pub fn setup(&self) -> Setup {
        let (size, memory_mib, cap_seconds) = if self.quick { (0.05, 8, 1.0) } else { (1.0, 64, 10.0) };
        Setup {
            size,
            scale: self.scale,
            cap_seconds: self.cap.unwrap_or(cap_seconds),
            values: self.values,
            memory_mib: self.memory.unwrap_or(memory_mib),
            threads: self.threads,
            compression: self.compression,
            zstd_level: self.zstd_level,
            is_mapped: self.mapped,
            is_encrypted: self.encrypted,
            #[cfg(overspill_testing)]
            disk_megabytes_per_second: self.disk_speed,
            #[cfg(not(overspill_testing))]
            disk_megabytes_per_second: None,
        }
    }

    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(if self.quick { 1 } else { 3 })
    }

    pub fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// Every pair of a store and a workload that was asked for and can run.
    pub fn entries(&self) -> Result<Vec<(StoreName, Workload)>> {
        self.stores.iter().try_for_each(|store| store.ensure_built())?;
        let mut entries = Vec::new();
        for &workload in Workload::value_variants() {
            for &store in StoreName::value_variants() {
                if self.wants(store, workload) && store.missing_feature().is_none() && store.can_run(workload) {
                    entries.push((store, workload));
                }
            }
        }
        (!entries.is_empty()).then_some(entries).ok_or_else(|| anyhow!("none of these stores runs these workloads"))
    }

    /// Whether this pair may run after the first round.
    pub fn repeats(&self, store: StoreName, workload: Workload) -> bool {
        !self.best || store == StoreName::Overspill || workload.best_peers().contains(&store)
    }

    fn wants(&self, store: StoreName, workload: Workload) -> bool {
        let needs_it = |other: &Workload| other.baseline() == Some(workload) && self.names(*other);
        (self.names(workload) || store == StoreName::Overspill && Workload::value_variants().iter().any(needs_it))
            && (self.stores.is_empty() || self.stores.contains(&store))
            && (self.repeats(store, workload) || is_named_rival(store, workload))
    }

    fn names(&self, workload: Workload) -> bool {
        let is_it = |name: &String| {
            Workload::from_str(name, false) == Ok(workload)
                || name == COLD && workload.is_cold()
                || name == LIFE && workload.is_life()
        };
        self.workloads.is_empty() || self.workloads.iter().any(is_it)
    }
}

fn workload_names() -> PossibleValuesParser {
    let names = Workload::value_variants().iter().filter_map(Workload::to_possible_value);
    PossibleValuesParser::new(names.chain([COLD, LIFE].map(PossibleValue::new)))
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.001..=1e6).contains(number)).ok_or("expected a number from 0.001 to 1000000")
}

#[cfg(test)]
mod tests {
    use super::*;
    use Workload::*;

    #[test]
    fn cold_names_every_cold_workload_and_committers_brings_its_baseline() {
        let entries = Options::parse_from(["peers", "-s", "overspill", "-w", "cold,committers"]).entries().unwrap();
        let workloads: Vec<_> = entries.into_iter().map(|(_, workload)| workload).collect();
        assert_eq!(
            workloads,
            [ColdScan, ColdHit, ColdMiss, SmallCommits, ColdCommittedGets, ColdCommittedMany, Committers]
        );
    }
}
