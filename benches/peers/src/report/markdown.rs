//! The report's tables.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::{duration, machine, rounded, speed};
use crate::catalog::{StoreName, Workload};
use crate::results::{Results, Summary};
use crate::targets::{Comparison, FAR_BEHIND, Goal, HEAP_ALLOWANCE_MIB, TARGETS, ZSTD_TEMP_SHARE};

pub fn markdown(results: &Results) -> Result<String, fmt::Error> {
    let mut out = String::new();
    for setup in results.samples().map(|sample| sample.setup.to_string()).collect::<BTreeSet<_>>() {
        writeln!(out, "On {}: {setup}.", machine())?;
    }
    ratios(&mut out, results)?;
    overspill(&mut out, results)?;
    grid(&mut out, results, "Speed (median, and the number of rounds)", |summary| {
        let median = summary.median;
        format!("{}{} ({})", speed(median.workload, median.rate()), median.extent.mark(), summary.rounds)
    })?;
    grid(&mut out, results, "Peak heap / bytes written, in MiB", |summary| {
        let median = summary.median;
        format!("{} / {}{}", mib(summary.peak_heap_bytes), mib(median.written_bytes), median.extent.mark())
    })?;
    notes(&mut out, results)?;
    Ok(out)
}

fn ratios(out: &mut String, results: &Results) -> fmt::Result {
    let rows = TARGETS.iter().filter_map(|target| {
        let comparison = target.compare(results)?;
        let (ours, theirs) = (comparison.ours, comparison.theirs);
        let variant = if target.store == StoreName::OverspillZstd { ", zstd forced on" } else { "" };
        let same_work = theirs.workload == ours.workload;
        Some(vec![
            format!("{}{variant}", target.workload),
            speed(ours.workload, ours.rate()),
            if same_work {
                comparison.rival.to_string()
            } else {
                format!("{} ({})", comparison.rival, theirs.workload)
            },
            format!("{}{}", speed(theirs.workload, theirs.rate()), theirs.extent.mark()),
            format!("**{}×**", rounded(comparison.ratio())),
            goal(target.at_least, &comparison),
            goal(target.aim, &comparison),
        ])
    });
    let header = ["Workload", "Overspill", "Against", "Its speed", "Ratio", "At least", "Aim"];
    table(out, "Ratios (the round with the median ratio)", &header, rows.collect())
}

fn goal(goal: Goal, comparison: &Comparison) -> String {
    match goal {
        Goal::None => String::new(),
        Goal::Ratio(ratio) => format!("{ratio}× {}", verdict(comparison.ratio() >= ratio)),
        Goal::Seconds(seconds) => format!("{} {}", duration(seconds), verdict(comparison.ours.seconds <= seconds)),
    }
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "missed" }
}

fn overspill(out: &mut String, results: &Results) -> fmt::Result {
    let rows = results.samples().filter(|sample| sample.round == 1).filter_map(|sample| {
        let summary = results.summary(sample.store, sample.workload)?;
        let usage = summary.median.usage?;
        let limit_mib = sample.setup.memory_mib + HEAP_ALLOWANCE_MIB;
        let within = summary.peak_heap_bytes <= u64::from(limit_mib) << 20;
        let excuse = if !within && sample.workload.is_durable() { " (includes redb's bookkeeping)" } else { "" };
        let variant = if sample.store == StoreName::OverspillZstd { ", zstd forced on" } else { "" };
        Some(vec![
            format!("{}{variant}", sample.workload),
            summary.median.operations.to_string(),
            duration(1.0 / summary.median.rate()),
            mib(summary.peak_heap_bytes),
            format!("{limit_mib} {}{excuse}", verdict(within)),
            mib(usage.peak_memory_bytes),
            mib(usage.peak_temp_bytes),
            usage.spills.to_string(),
            usage.merges.to_string(),
        ])
    });
    let header = ["Workload", "Rows", "Each", "Peak heap", "At most", "Peak charged", "Peak temp", "Spills", "Merges"];
    table(out, "Overspill (sizes in MiB)", &header, rows.collect())?;

    let temp_bytes = |store| Some(results.summary(store, Workload::Stage)?.median.usage?.peak_temp_bytes as f64);
    if let (Some(zstd), Some(usual @ 1.0..)) = (temp_bytes(StoreName::OverspillZstd), temp_bytes(StoreName::Overspill))
    {
        let (percent, limit) = (100.0 * zstd / usual, 100.0 * ZSTD_TEMP_SHARE);
        let verdict = verdict(percent <= limit);
        writeln!(
            out,
            "\nWith zstd forced on, stage takes {percent:.0}% of the temp bytes (at most {limit}%: {verdict})."
        )?;
    }
    Ok(())
}

/// A table with a row for each workload and a column for each store.
fn grid(out: &mut String, results: &Results, title: &str, cell: impl Fn(&Summary) -> String) -> fmt::Result {
    let stores: BTreeSet<_> = results.samples().map(|sample| sample.store).collect();
    let workloads: BTreeSet<_> = results.samples().map(|sample| sample.workload).collect();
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
    writeln!(out, "\n- † Stopped at the cap and credited with its rate so far, which as a rule flatters it.")?;
    writeln!(
        out,
        "- ‡ On partial data, because the writes before it were capped. It sets a ratio only for want of another."
    )?;
    writeln!(
        out,
        "- A peer with fewer rounds than Overspill was not repeated: in the first it was over {FAR_BEHIND} times slower \
         than the fastest peer, or no ratio depends on it."
    )?;
    writeln!(out, "- An empty cell is a workload that the store cannot run, or that was not chosen.")?;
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
