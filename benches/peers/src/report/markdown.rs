//! The report's tables, in which each figure stands once.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::{machine, rounded, speed};
use crate::catalog::{StoreName, Workload};
use crate::job::{Extent, Measurement};
use crate::ratios::{Comparison, Rival, compare};
use crate::results::{Results, Summary};

pub fn markdown(results: &Results) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let setups: BTreeSet<_> = results.samples().map(|sample| sample.setup.to_string()).collect();
    for setup in setups {
        writeln!(out, "On {}: {setup}.", machine())?;
    }
    overspill(&mut out, results)?;
    let title = "Each peer's speed, and its peak heap in MiB";
    grid(
        &mut out,
        results,
        title,
        |store, _| !store.is_overspill(),
        |summary| format!("{} ({})", marked_speed(summary.median), mib(summary.peak_heap_bytes)),
    )?;
    let title = "KiB read from disk for each cold lookup";
    grid(
        &mut out,
        results,
        title,
        |_, workload| workload.is_cold_lookup(),
        |Summary { median, .. }| rounded(median.read_bytes_each() / 1024.0) + median.extent.mark(),
    )?;
    notes(&mut out, results)?;
    Ok(out)
}

fn overspill(out: &mut String, results: &Results) -> fmt::Result {
    let ours = results.samples().filter(|sample| sample.store.is_overspill());
    let pairs: BTreeSet<_> = ours.map(|sample| (sample.workload, sample.store)).collect();
    let rows = pairs.into_iter().filter_map(|(workload, store)| {
        let summary = results.summary(store, workload)?;
        let fastest = compare(results, store, workload, Rival::FastestPeer);
        let named = Rival::named(workload).and_then(|rival| compare(results, store, workload, rival));
        let ratio = |comparison: &Comparison| ratio(comparison, summary.rounds);
        let (fastest, named) = (fastest.as_ref().map(ratio), named.as_ref().map(ratio));
        let variant = if store == StoreName::OverspillZstd { ", zstd forced on" } else { "" };
        Some(vec![
            format!("{workload}{variant}"),
            marked_speed(summary.median),
            fastest.clone().unwrap_or_default(),
            if named.is_some() && named == fastest { "the same".to_owned() } else { named.unwrap_or_default() },
            mib(summary.peak_heap_bytes),
            mib(summary.median.written_bytes),
        ])
    });
    let header =
        ["Workload", "Speed", "Against the fastest peer", "Against a named rival", "Peak heap, MiB", "Written, MiB"];
    table(out, "Overspill", &header, rows.collect())
}

fn ratio(comparison: &Comparison, our_rounds: usize) -> String {
    let Comparison { rival, theirs, rounds, .. } = comparison;
    let name = if rival.is_overspill() { format!("its own `{}`", theirs.workload) } else { rival.to_string() };
    let fewer = if *rounds < our_rounds { format!(" ({rounds} of {our_rounds} rounds)") } else { String::new() };
    format!("**{}×** {name}{}{fewer}", rounded(comparison.ratio), theirs.extent.mark())
}

fn marked_speed(measurement: &Measurement) -> String {
    speed(measurement.workload, measurement.rate()) + measurement.extent.mark()
}

/// A table with a row for each workload and a column for each store, of the pairs that `shows` admits.
fn grid(
    out: &mut String,
    results: &Results,
    title: &str,
    shows: impl Fn(StoreName, Workload) -> bool,
    cell: impl Fn(&Summary) -> String,
) -> fmt::Result {
    let pairs = results.samples().map(|sample| (sample.store, sample.workload));
    let (stores, workloads): (BTreeSet<_>, BTreeSet<_>) =
        pairs.filter(|&(store, workload)| shows(store, workload)).unzip();
    let rows = workloads.into_iter().map(|workload| {
        let cells = stores.iter().map(|&store| match results.summary(store, workload) {
            Some(summary) => cell(&summary),
            None if results.of(store, workload).next().is_some() => "fails".to_owned(),
            None => String::new(),
        });
        [workload.to_string()].into_iter().chain(cells).collect()
    });
    let header: Vec<_> = ["Workload".to_owned()].into_iter().chain(stores.iter().map(ToString::to_string)).collect();
    table(out, title, &header, rows.collect())
}

fn notes(out: &mut String, results: &Results) -> fmt::Result {
    let rounds = results.samples().map(|sample| sample.round).max().unwrap_or(0);
    writeln!(
        out,
        "\n- Rounds: {rounds}. A speed is the median of a store's rounds, and a ratio that of each round's ratios."
    )?;
    writeln!(out, "- Above 1×, Overspill is faster. An empty cell was not run. A peer far behind ran once.")?;
    if let Some(sample) = results.samples().find(|sample| sample.workload.is_statement()) {
        let memory = sample.setup.statement_memory_mib();
        writeln!(out, "- copy, update, delete and upsert have {memory} MiB. Of the peers, only SQLite runs them.")?;
    }
    for (extent, meaning) in [
        (Extent::Capped, "Stopped at the cap and credited with its rate so far, which as a rule flatters it."),
        (
            Extent::PartialData,
            "On partial data, as its writes were capped. It is the fastest only for want of another.",
        ),
    ] {
        if results.samples().any(|sample| sample.measurement().is_some_and(|it| it.extent == extent)) {
            writeln!(out, "- {} {meaning}", extent.mark())?;
        }
    }
    for sample in results.samples() {
        if let Some(message) = sample.failure() {
            writeln!(out, "- {} fails {} in round {}: {message}", sample.store, sample.workload, sample.round)?;
        }
    }
    Ok(())
}

fn table(out: &mut String, title: &str, header: &[impl AsRef<str>], rows: Vec<Vec<String>>) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let header: Vec<_> = header.iter().map(AsRef::as_ref).collect();
    writeln!(out, "\n### {title}\n\n| {} |\n{}|", header.join(" | "), "|---".repeat(header.len()))?;
    rows.iter().try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
}

fn mib(bytes: u64) -> String {
    format!("{:.0}", bytes as f64 / f64::from(1 << 20))
}

#[cfg(test)]
mod tests {
    use super::*;
    use StoreName::{Lmdb, Overspill, Redb};

    #[test]
    fn a_row_has_the_fastest_peer_and_the_named_rival() {
        let rates: [(_, &[u64]); 3] = [(Overspill, &[400, 400]), (Lmdb, &[1000, 1000]), (Redb, &[200])];
        let report = markdown(&Results::with_rates(Workload::SmallCommits, &rates)).unwrap();
        let row = "| small-commits | 400/s | **0.400×** LMDB, flat | **2.00×** redb (1 of 2 rounds) |";
        assert!(report.contains(row), "{report}");
        assert_eq!(["400/s", "1000/s", "200/s"].map(|speed| report.matches(speed).count()), [1; 3]);
    }
}
