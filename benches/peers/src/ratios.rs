//! Whom Overspill is compared with, and the ratios.

use crate::catalog::{StoreName, Workload};
use crate::job::{Extent, Measurement};
use crate::results::{Results, median_by};

/// A peer this many times slower than the fastest in the first round is not run again.
const FAR_BEHIND: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    FastestPeer,
    /// This store, on this workload.
    Named(StoreName, Workload),
}

impl Rival {
    /// The store that is most like Overspill in this workload, or the natural yardstick.
    pub fn named(workload: Workload) -> Option<Self> {
        use Workload::*;
        let store = match workload {
            Append | SpillFile => StoreName::Write,
            Scan | ScanResume | Interleave | Copy | Update | Delete | Upsert => StoreName::Sqlite,
            Rollback => StoreName::LmdbNested,
            SmallCommits | CommittedGets => StoreName::Redb,
            _ => return workload.baseline().map(|baseline| Self::Named(StoreName::Overspill, baseline)),
        };
        Some(Self::Named(store, workload))
    }

    /// Reads on partial data are an easier task, so they count only if no rival read the whole.
    fn in_round(self, results: &Results, workload: Workload, round: u32) -> Option<(StoreName, &Measurement)> {
        let is_whole = |measurement: &Measurement| measurement.extent != Extent::PartialData;
        results
            .samples()
            .filter(|sample| sample.round == round)
            .filter(|sample| match self {
                Self::FastestPeer => sample.store.is_peer() && sample.workload == workload,
                named => named == Self::Named(sample.store, sample.workload),
            })
            .filter_map(|sample| Some((sample.store, sample.measurement()?)))
            .max_by(|(_, a), (_, b)| is_whole(a).cmp(&is_whole(b)).then(a.rate().total_cmp(&b.rate())))
    }
}

pub fn is_named_rival(store: StoreName, workload: Workload) -> bool {
    Rival::named(workload) == Some(Rival::Named(store, workload))
}

/// Overspill beside its rival, in the round with the median ratio.
pub struct Comparison<'a> {
    pub ratio: f64,
    pub rival: StoreName,
    pub theirs: &'a Measurement,
    /// The rounds in which both sides ran.
    pub rounds: usize,
}

pub fn compare(results: &Results, ours: StoreName, workload: Workload, rival: Rival) -> Option<Comparison<'_>> {
    let each_round = results.of(ours, workload).filter_map(|sample| {
        let (rival, theirs) = rival.in_round(results, workload, sample.round)?;
        Some((sample.measurement()?.rate() / theirs.rate(), rival, theirs))
    });
    let each_round: Vec<_> = each_round.collect();
    let rounds = each_round.len();
    median_by(each_round, |round| round.0).map(|(ratio, rival, theirs)| Comparison { ratio, rival, theirs, rounds })
}

/// Whether, going by the first round, this store could decide a ratio on this workload.
pub fn is_worth_repeating(results: &Results, store: StoreName, workload: Workload) -> bool {
    let Some(summary) = results.summary(store, workload) else { return false };
    let is_close = Rival::FastestPeer.in_round(results, workload, 1).is_some_and(|(_, best)| {
        let counts = summary.median.extent != Extent::PartialData || best.extent == Extent::PartialData;
        counts && summary.median.rate() * FAR_BEHIND >= best.rate()
    });
    store.is_overspill() || is_named_rival(store, workload) || is_close
}

#[cfg(test)]
mod tests {
    use super::*;
    use StoreName::{Fjall, Lmdb, LmdbNested, Overspill, OverspillZstd, Redb, Sqlite};
    use Workload::{Hit, Scan, Stage};

    #[test]
    fn the_ratio_is_the_median_against_each_rounds_fastest_peer() {
        let rates: [(_, &[u64]); 4] =
            [(Overspill, &[60, 90, 80]), (OverspillZstd, &[50]), (Lmdb, &[20, 10, 10]), (Fjall, &[5, 5, 16])];
        let results = Results::with_rates(Stage, &rates);
        let comparison = compare(&results, Overspill, Stage, Rival::FastestPeer).unwrap();
        assert_eq!((comparison.ratio, comparison.rival), (5.0, Fjall));
    }

    #[test]
    fn reads_on_partial_data_give_way_to_reads_on_the_whole() {
        let results = Results::with_rates(Hit, &[(Overspill, &[30]), (Lmdb, &[10]), (LmdbNested, &[20])]);
        assert_eq!(compare(&results, Overspill, Hit, Rival::FastestPeer).unwrap().rival, Lmdb);
        assert!(!is_worth_repeating(&results, LmdbNested, Hit));
    }

    #[test]
    fn only_close_peers_and_named_rivals_are_repeated() {
        let results = Results::with_rates(
            Scan,
            &[(Overspill, &[1]), (Lmdb, &[100]), (Redb, &[50]), (Fjall, &[49]), (Sqlite, &[2])],
        );
        let repeated = [Overspill, Lmdb, Redb, Fjall, Sqlite].map(|store| is_worth_repeating(&results, store, Scan));
        assert_eq!(repeated, [true, true, true, false, true]);
    }
}
