//! Many small durable transactions, from one thread or many, and reads of committed data.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, anyhow};

use super::{Bench, reads};
use crate::catalog::Workload;
use crate::data::{ascending_key, random_key, statements};
use crate::evict::evict;
use crate::stores::{End, Store};
use crate::tally::Tally;

const COMMITTER_THREADS: usize = 64;

pub fn commits(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    if bench.job.wants(Workload::SmallCommits) {
        small_commits(bench, store, Workload::SmallCommits)?;
    }
    if bench.job.workloads != [Workload::SmallCommits] {
        committed_reads(bench, store)?;
    }
    Ok(())
}

/// Commits of one put. Of `deferred-commits`, only the last waits for the disk.
pub fn small_commits(bench: &mut Bench, store: &mut dyn Store, workload: Workload) -> Result<()> {
    let (values, mut clock) = (bench.values, bench.start(workload));
    while clock.done < clock.planned && !clock.is_out_of_time() {
        let row = clock.done;
        let end = if workload == Workload::DeferredCommits && row + 1 < clock.planned { End::Defer } else { End::Keep };
        store.transaction(end, &mut |transaction| transaction.put(&random_key(row), values.short(row)))?;
        clock.done += 1;
    }
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    store.read(&mut |reader| reads::spot_check(reader, clock.done, |row| (random_key(row), values.short(row))))?;
    bench.submit(measurement)
}

/// The transactions of `small-commits`, from many threads. No two write the same key.
pub fn committers(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    let (values, commit, next_row) = (bench.values, store.committer()?, AtomicU64::new(0));
    let mut clock = bench.start(Workload::Committers);
    let work = || loop {
        let row = next_row.fetch_add(1, Relaxed);
        if row < clock.planned {
            commit(&random_key(row), values.short(row))?;
        }
        if row >= clock.planned || clock.is_out_of_time() {
            return anyhow::Ok(());
        }
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..COMMITTER_THREADS).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a committer panicked"))?)
    })?;
    drop(commit);
    clock.done = next_row.into_inner().min(clock.planned);
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    let mut tally = Tally::default();
    store.read(&mut |reader| reader.scan(&[0], usize::MAX, &mut |key, value| tally.add(key, value)))?;
    tally.check((0..clock.done).map(|row| (random_key(row), values.short(row))))?;
    bench.submit(measurement)
}

fn committed_reads(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    // Loaded in key order, which is quick and leaves every store's pages full.
    let (values, rows) = (bench.values, bench.job.setup.rows(2_000_000));
    store.transaction(End::Keep, &mut |transaction| {
        statements(0..rows).try_for_each(|batch| {
            let mut records = batch.map(|row| (ascending_key(row), values.short(row)));
            transaction.statement(End::Keep, &mut |statement| statement.append_all(&mut records))
        })
    })?;
    store.settle()?;
    let record = |row| (ascending_key(row), values.short(row));
    store.read(&mut |reader| {
        for &workload in &bench.job.workloads {
            if workload.is_cold() {
                evict(&bench.job.dir, &bench.job.pool)?;
            }
            let measurement = match workload {
                Workload::SmallCommits => continue,
                Workload::CommittedScans => reads::short_scans(bench, workload, reader, rows, record)?,
                _ => reads::hit(bench, workload, reader, rows, record)?,
            };
            bench.submit(measurement)?;
        }
        Ok(())
    })
}
