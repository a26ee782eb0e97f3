//! Gives the stores their turns, round after round.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::catalog::{StoreName, Workload};
use crate::job::{Job, Setup, scratch_dir};
use crate::options::Options;
use crate::results::{Results, Sample};
use crate::{pool, process, ratios};

pub fn run(options: &Options) -> Result<Results> {
    let (setup, mut entries, started) = (options.setup(), options.entries()?, Instant::now());
    let open_log = |path| {
        File::options().create(true).append(true).open(path).with_context(|| format!("cannot open the log {path:?}"))
    };
    let mut log = options.log.as_ref().map(open_log).transpose()?;
    let root = scratch_dir(&options.dir())?;
    let pool = pool::create(root.path(), setup.values)?;
    let mut results = Results::default();
    for round in 1..=options.rounds() {
        for (store, workloads) in turns(&entries) {
            let dir = scratch_dir(root.path())?;
            process::warm_page_cache(dir.path(), footprint_bytes(&setup, workloads[0]))?;
            let job = Job { store, workloads, setup, pool: pool.clone(), dir: dir.path().to_owned() };
            for (workload, outcome) in process::run(&job)? {
                eprintln!("{:4} s  round {round}  {workload:14} {store:20} {outcome}", started.elapsed().as_secs());
                let sample = Sample { store, workload, round, setup, outcome };
                if let Some(log) = &mut log {
                    writeln!(log, "{}", serde_json::to_string(&sample)?)?;
                }
                results.add(sample);
            }
        }
        if round == 1 && !options.repeat_all {
            entries.retain(|&(store, workload)| {
                options.repeats(store, workload) && ratios::is_worth_repeating(&results, store, workload)
            });
        }
    }
    Ok(results)
}

/// One turn for each process, with those that are compared next to each other in time.
fn turns(entries: &[(StoreName, Workload)]) -> Vec<(StoreName, Vec<Workload>)> {
    let mut turns = BTreeMap::<_, Vec<_>>::new();
    for &(store, workload) in entries {
        // A peer commits what it has staged. Overspill stages on bare records, and commits from a transaction.
        let apart = store.is_overspill() && workload.is_durable();
        turns.entry((workload.base(), store, apart)).or_default().push(workload);
    }
    turns.into_iter().map(|((_, store, _), workloads)| (store, workloads)).collect()
}

/// A generous guess at the file and heap pages that a job touches.
fn footprint_bytes(setup: &Setup, workload: Workload) -> u64 {
    match workload.base() {
        Workload::Stage | Workload::Mixed | Workload::Copy | Workload::LifeLoad => {
            setup.operations(Workload::Stage) * 700
        }
        Workload::SmallCommits | Workload::ColdCommittedGets => setup.operations(Workload::Stage) * 300,
        Workload::ColdHit => setup.operations(Workload::Scatter) * 300,
        base => setup.operations(base) * 300,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use StoreName::{Overspill, Redb};
    use Workload::{Hit, Miss, Stage, StageCommit};

    #[test]
    fn workloads_share_a_process_when_they_share_their_writes() {
        let entries: Vec<_> =
            [Stage, StageCommit, Hit, Miss].iter().flat_map(|&w| [(Overspill, w), (Redb, w)]).collect();
        let expected = [
            (Overspill, vec![Stage]),
            (Overspill, vec![StageCommit]),
            (Redb, vec![Stage, StageCommit]),
            (Overspill, vec![Hit, Miss]),
            (Redb, vec![Hit, Miss]),
        ];
        assert_eq!(turns(&entries), expected);
    }
}
