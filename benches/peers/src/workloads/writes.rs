//! Workloads that put records into one transaction.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::ops::Range;

use anyhow::Result;

use super::reads::RANGE_RECORDS;
use super::{Bench, cold, reads};
use crate::catalog::Workload;
use crate::data::{Values, absent_key, ascending_key, random_key};
use crate::job::{Extent, Measurement};
use crate::stores::{End, Transaction};
use crate::tally::Tally;

pub fn append(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<()> {
    let (values, mut clock) = (bench.values, bench.start(Workload::Append));
    let record = |row| (ascending_key(row), values.long(row));
    clock.in_statements(transaction, |statement, rows| statement.append_all(&mut rows.map(record)))?;
    let measurement = bench.stop_settled(&clock, transaction)?;
    reads::spot_check(transaction, clock.done, record)?;
    bench.submit(measurement)
}

/// The bytes of `append`, written to a temp file a MiB at a time.
pub fn plain_write(bench: &mut Bench) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(&bench.job.dir)?);
    let mut clock = bench.start(Workload::Append);
    clock.for_each(|row| {
        file.write_all(&ascending_key(row))?;
        Ok(file.write_all(bench.values.long(row))?)
    })?;
    file.flush()?;
    let measurement = bench.stop(&clock, || None)?;
    bench.submit(measurement)
}

/// The writes of `scatter`, not yet checked.
pub fn load_scattered(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<Measurement> {
    let (values, mut clock) = (bench.values, bench.start(Workload::Scatter));
    clock.in_statements(transaction, |statement, rows| put_scattered(statement, values, rows))?;
    bench.stop_settled(&clock, transaction)
}

/// `scatter`, and whichever of the workloads that follow it the job wants.
pub fn scatter(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<()> {
    let load = load_scattered(bench, transaction)?;
    let (values, rows) = (bench.values, load.operations);
    let record = |row| (random_key(row), values.short(row));
    reads::spot_check(transaction, rows, record)?;
    bench.submit(load.clone())?;

    for &workload in &bench.job.workloads {
        let measurement = match workload {
            Workload::Hit | Workload::HitMany => reads::hit(bench, workload, transaction, rows, record)?,
            Workload::Miss => reads::miss(bench, workload, transaction)?,
            Workload::Scan | Workload::ScanResume => reads::scan(bench, workload, transaction, rows)?,
            Workload::ShortScans => reads::short_scans(bench, workload, transaction, rows, record)?,
            Workload::ColdScan => cold::scan(bench, transaction, rows)?,
            Workload::Rollback => rollback(bench, transaction, rows)?,
            _ => continue,
        };
        bench.submit(measurement.after(&load))?;
    }
    Ok(())
}

fn rollback(bench: &mut Bench, transaction: &mut dyn Transaction, rows: u64) -> Result<Measurement> {
    let (values, mut puts) = (bench.values, bench.start(Workload::Rollback));
    let mut clock = puts.clone();
    transaction.statement(End::Undo, &mut |statement| {
        puts.in_batches(|batch| put_scattered(statement, values, rows + batch.start..rows + batch.end))?;
        statement.settle()?;
        clock = bench.start(Workload::Rollback);
        Ok(())
    })?;
    // The caller can go on from here, so the clock does not wait for what a store frees in the background.
    clock.done = puts.done;
    let mut measurement = bench.stop(&clock, || transaction.usage())?;
    if measurement.extent == Extent::Capped {
        measurement.extent = Extent::PartialData;
    }
    reads::spot_check(transaction, rows, |row| (random_key(row), values.short(row)))?;
    (rows..rows + puts.done).step_by(1_000).try_for_each(|row| transaction.expect_absent(&random_key(row)))?;
    Ok(measurement)
}

pub fn tiny(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<()> {
    let (values, mut clock) = (bench.values, bench.start(Workload::Tiny));
    clock.for_each(|row| {
        transaction.statement(End::Keep, &mut |statement| statement.put(&random_key(row), values.short(row)))
    })?;
    let measurement = bench.stop_settled(&clock, transaction)?;
    reads::spot_check(transaction, clock.done, |row| (random_key(row), values.short(row)))?;
    bench.submit(measurement)
}

pub fn interleave(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<()> {
    let (values, mut tally, mut clock) = (bench.values, Tally::default(), bench.start(Workload::Interleave));
    clock.for_each(|row| {
        transaction.statement(End::Keep, &mut |statement| {
            statement.put(&random_key(row), values.short(row))?;
            statement.scan_snapshot(&absent_key(row), RANGE_RECORDS, &mut |key, value| tally.add(key, value))
        })
    })?;
    let measurement = bench.stop_settled(&clock, transaction)?;

    let mut model = BTreeMap::new();
    tally.check((0..clock.done).flat_map(|row| {
        model.insert(random_key(row), values.short(row));
        model.range(absent_key(row)..).take(RANGE_RECORDS).map(|(key, value)| (*key, *value)).collect::<Vec<_>>()
    }))?;
    bench.submit(measurement)
}

fn put_scattered(transaction: &mut dyn Transaction, values: Values, mut rows: Range<u64>) -> Result<()> {
    rows.try_for_each(|row| transaction.put(&random_key(row), values.short(row)))
}
