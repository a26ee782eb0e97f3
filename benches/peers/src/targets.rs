//! The ratios that Overspill means to reach, and against whom.

use crate::catalog::StoreName::{self, LmdbNested, Overspill, OverspillZstd, Redb, Sqlite, Write};
use crate::catalog::Workload::{self, *};
use crate::job::{Extent, Measurement};
use crate::results::{Results, median_by};

/// A peer this many times slower than the fastest in the first round is not run again.
pub const FAR_BEHIND: f64 = 2.0;
/// What the heap may take beyond the budget.
pub const HEAP_ALLOWANCE_MIB: u32 = 8;
/// With zstd forced on, `stage` may use this share of the temp bytes.
pub const ZSTD_TEMP_SHARE: f64 = 0.6;

#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    FastestPeer,
    Named(StoreName),
}

#[derive(Clone, Copy)]
pub enum Goal {
    None,
    Ratio(f64),
    Seconds(f64),
}

pub struct Target {
    pub store: StoreName,
    pub workload: Workload,
    pub rival: Rival,
    pub rival_workload: Workload,
    pub at_least: Goal,
    pub aim: Goal,
}

const fn target(workload: Workload, rival: Rival, at_least: Goal, aim: Goal) -> Target {
    Target { store: Overspill, workload, rival, rival_workload: workload, at_least, aim }
}

pub const TARGETS: &[Target] = {
    use Goal::{None, Ratio, Seconds};
    use Rival::{FastestPeer, Named};
    &[
        target(Stage, FastestPeer, Ratio(5.0), Ratio(12.0)),
        Target { store: OverspillZstd, ..target(Stage, FastestPeer, Ratio(2.5), Ratio(6.0)) },
        target(StageCommit, FastestPeer, Ratio(2.5), Ratio(5.0)),
        target(Append, FastestPeer, Ratio(2.0), None),
        target(Append, Named(Write), None, Ratio(0.5)),
        target(Scatter, FastestPeer, Ratio(3.0), Ratio(8.0)),
        target(Tiny, FastestPeer, Ratio(3.0), Ratio(8.0)),
        target(Miss, FastestPeer, Ratio(2.0), Ratio(6.0)),
        target(Hit, FastestPeer, Ratio(1.0), Ratio(2.0)),
        target(Scan, Named(Sqlite), Ratio(1.2), None),
        target(Scan, FastestPeer, None, Ratio(2.0)),
        Target { rival_workload: Scan, ..target(ScanResume, Named(Sqlite), Ratio(0.6), None) },
        target(Rollback, Named(LmdbNested), Ratio(1.0), Seconds(10e-6)),
        target(Interleave, Named(Sqlite), Ratio(0.5), Ratio(1.0)),
        target(SmallCommits, Named(Redb), Ratio(0.75), Ratio(1.0)),
        target(CommittedGets, Named(Redb), Ratio(0.75), Ratio(1.0)),
    ]
};

/// Overspill beside its rival in one round.
pub struct Comparison<'a> {
    pub ours: &'a Measurement,
    pub rival: StoreName,
    pub theirs: &'a Measurement,
}

impl Comparison<'_> {
    pub fn ratio(&self) -> f64 {
        self.ours.rate() / self.theirs.rate()
    }
}

impl Target {
    /// The round with the median ratio, among those in which both sides ran.
    pub fn compare<'a>(&self, results: &'a Results) -> Option<Comparison<'a>> {
        let rounds = results.of(self.store, self.workload).filter_map(|sample| {
            let (rival, theirs) = self.rival_in(results, sample.round)?;
            Some(Comparison { ours: sample.measurement()?, rival, theirs })
        });
        median_by(rounds.collect(), Comparison::ratio)
    }

    /// Reads on partial data are an easier task, so they count only if no rival read the whole.
    fn rival_in<'a>(&self, results: &'a Results, round: u32) -> Option<(StoreName, &'a Measurement)> {
        let is_whole = |measurement: &Measurement| measurement.extent != Extent::PartialData;
        results
            .samples()
            .filter(|sample| sample.round == round && sample.workload == self.rival_workload)
            .filter(|sample| self.admits(sample.store))
            .filter_map(|sample| Some((sample.store, sample.measurement()?)))
            .max_by(|(_, a), (_, b)| is_whole(a).cmp(&is_whole(b)).then(a.rate().total_cmp(&b.rate())))
    }

    fn admits(&self, store: StoreName) -> bool {
        match self.rival {
            Rival::FastestPeer => store.is_peer(),
            Rival::Named(name) => store == name,
        }
    }
}

/// Whether, going by the first round, this store could decide a ratio on this workload.
pub fn is_worth_repeating(results: &Results, store: StoreName, workload: Workload) -> bool {
    let Some(summary) = results.summary(store, workload) else { return false };
    let is_close = |target: &Target| {
        target.rival_in(results, 1).is_some_and(|(_, best)| {
            let counts = summary.median.extent != Extent::PartialData || best.extent == Extent::PartialData;
            counts && summary.median.rate() * FAR_BEHIND >= best.rate()
        })
    };
    store.is_overspill()
        || TARGETS.iter().any(|target| target.rival_workload == workload && target.admits(store) && is_close(target))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::catalog::StoreName::{Fjall, Lmdb};
    use crate::options::Options;
    use crate::results::{Outcome, Sample};

    fn results(workload: Workload, rates: &[(StoreName, &[u64])]) -> Results {
        let (setup, mut results) = (Options::parse_from(["peers"]).setup(), Results::default());
        for &(store, rates) in rates {
            for (&operations, round) in rates.iter().zip(1..) {
                let (seconds, extent) = (1.0, if store == LmdbNested { Extent::PartialData } else { Extent::Whole });
                let measurement = Measurement { workload, operations, seconds, extent, written_bytes: 0, usage: None };
                let outcome = Outcome::Measured { measurement, peak_heap_bytes: 0 };
                results.add(Sample { store, workload, round, setup, outcome });
            }
        }
        results
    }

    #[test]
    fn the_ratio_is_the_median_against_each_rounds_fastest_peer() {
        let rates: [(_, &[u64]); 4] =
            [(Overspill, &[60, 90, 80]), (OverspillZstd, &[50]), (Lmdb, &[20, 10, 10]), (Fjall, &[5, 5, 16])];
        let results = results(Stage, &rates);
        let comparison = TARGETS[0].compare(&results).unwrap();
        assert_eq!((comparison.ratio(), comparison.rival), (5.0, Fjall));
    }

    #[test]
    fn reads_on_partial_data_give_way_to_reads_on_the_whole() {
        let results = results(Hit, &[(Overspill, &[30]), (Lmdb, &[10]), (LmdbNested, &[20])]);
        let target = TARGETS.iter().find(|target| target.workload == Hit).unwrap();
        assert_eq!(target.compare(&results).unwrap().rival, Lmdb);
        assert!(!is_worth_repeating(&results, LmdbNested, Hit));
    }

    #[test]
    fn only_close_peers_and_named_rivals_are_repeated() {
        let results =
            results(Scan, &[(Overspill, &[1]), (Lmdb, &[100]), (Redb, &[50]), (Fjall, &[49]), (Sqlite, &[2])]);
        let repeated = [Overspill, Lmdb, Redb, Fjall, Sqlite].map(|store| is_worth_repeating(&results, store, Scan));
        assert_eq!(repeated, [true, true, true, false, true]);
    }
}
