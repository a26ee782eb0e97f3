//! Many small durable transactions, then gets from committed data.

use anyhow::Result;

use super::{Bench, reads};
use crate::catalog::Workload;
use crate::data::{ascending_key, random_key, statements};
use crate::stores::{End, Store};

pub fn commits(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    if bench.job.wants(Workload::SmallCommits) {
        small_commits(bench, store)?;
    }
    if bench.job.wants(Workload::CommittedGets) {
        committed_gets(bench, store)?;
    }
    Ok(())
}

fn small_commits(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    let (values, mut clock) = (bench.values, bench.start(Workload::SmallCommits));
    while clock.done < clock.planned && !clock.is_out_of_time() {
        let row = clock.done;
        store.transaction(End::Keep, &mut |transaction| transaction.put(&random_key(row), values.short(row)))?;
        clock.done += 1;
    }
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    store.read(&mut |reader| reads::spot_check(reader, clock.done, |row| (random_key(row), values.short(row))))?;
    bench.submit(measurement)
}

fn committed_gets(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    // Loaded in key order, which is quick and leaves every store's pages full.
    let (values, rows) = (bench.values, bench.job.setup.rows(2_000_000));
    store.transaction(End::Keep, &mut |transaction| {
        statements(0..rows).try_for_each(|batch| {
            let mut records = batch.map(|row| (ascending_key(row), values.short(row)));
            transaction.statement(End::Keep, &mut |statement| statement.append_all(&mut records))
        })
    })?;
    store.settle()?;
    store.read(&mut |reader| {
        let measurement = reads::hit(bench, Workload::CommittedGets, reader, rows, ascending_key)?;
        bench.submit(measurement)
    })
}
