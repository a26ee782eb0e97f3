//! Runs Overspill's workloads on Overspill and on other embedded stores, and reports the ratios. See README.md.

mod catalog;
#[path = "../../spill/data.rs"]
mod data;
mod evict;
mod job;
mod options;
mod pool;
mod process;
mod ratios;
mod report;
mod results;
mod rows;
mod schedule;
mod stores;
mod tally;
mod workloads;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use catalog::{StoreName, Workload};
use job::{Event, Job, Setup};
use options::{Command, Options};
use results::Results;

fn main() -> Result<()> {
    let options = Options::parse();
    match &options.command {
        None => finish(&schedule::run(&options)?, options.chart.as_deref()),
        Some(Command::Report { logs }) => finish(&Results::read(logs)?, options.chart.as_deref()),
        Some(Command::One { workload, store }) => run_in_process(*store, *workload, options.setup(), &options.dir()),
        Some(Command::Child { job }) => workloads::run(&serde_json::from_str(job)?, &mut |event| {
            println!("{}", serde_json::to_string(&event)?);
            Ok(())
        }),
    }
}

fn finish(results: &Results, chart: Option<&Path>) -> Result<()> {
    print!("{}", report::markdown(results)?);
    if let Some(path) = chart {
        std::fs::write(path, report::chart(results)?).with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(!results.has_fault(), "Overspill failed a workload, or a store gave a wrong answer");
    Ok(())
}

fn run_in_process(store: StoreName, workload: Workload, setup: Setup, parent: &Path) -> Result<()> {
    store.ensure_built()?;
    ensure!(store.can_run(workload), "{store} cannot run {workload}");
    let dir = job::scratch_dir(parent)?;
    let pool = pool::create(dir.path(), setup.values)?;
    let job = Job { store, workloads: vec![workload], setup, pool, dir: dir.path().to_owned() };
    workloads::run(&job, &mut |event| {
        if let Event::Checked(measurement) = event {
            println!("{store} {workload}: {measurement}");
        }
        Ok(())
    })
}
