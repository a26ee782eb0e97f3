//! Results for people: tables and a chart.

mod chart;
mod markdown;

pub use chart::chart;
pub use markdown::markdown;

use crate::catalog::Workload;

/// A rate with its unit; for a rollback, the time that it takes.
pub fn speed(workload: Workload, rate: f64) -> String {
    match workload {
        Workload::Rollback => duration(1.0 / rate),
        Workload::SmallCommits | Workload::Committers | Workload::LifeCommits => format!("{rate:.0}/s"),
        Workload::LifeSize => format!("{} bytes a record", rounded(1.0 / rate)),
        _ if workload.is_cold() && workload != Workload::ColdScan => format!("{rate:.0}/s"),
        _ => format!("{} M/s", rounded(rate / 1e6)),
    }
}

pub fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= *unit).unwrap_or((1e-9, "ns"));
    format!("{} {name}", rounded(seconds / unit))
}

/// Three significant digits, or as many of them as three decimals hold.
fn rounded(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| number < bound).count();
    format!("{number:.decimals$}")
}

/// The processor and the number of cores that this process may use.
fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!("{cores} cores of {}", model.map_or(std::env::consts::ARCH, |(_, model)| model))
}
