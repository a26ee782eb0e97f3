//! Reads after the store's files have left the page cache.

use anyhow::Result;

use super::{Bench, reads, writes};
use crate::catalog::Workload;
use crate::data::random_key;
use crate::evict::evict;
use crate::job::Measurement;
use crate::stores::Transaction;

/// `cold-hit` and `cold-miss`. Nothing reads before them, so a store's own caches hold only what its writes left.
pub fn lookups(bench: &mut Bench, transaction: &mut dyn Transaction) -> Result<()> {
    let load = writes::load_scattered(bench, transaction)?;
    let (values, rows, mut measurements) = (bench.values, load.operations, Vec::new());
    for &workload in &bench.job.workloads {
        make_cold(bench, transaction)?;
        measurements.push(match workload {
            Workload::ColdHit => {
                reads::hit(bench, workload, transaction, rows, |row| (random_key(row), values.short(row)))?
            }
            _ => reads::miss(bench, workload, transaction)?,
        });
    }
    reads::spot_check(transaction, rows, |row| (random_key(row), values.short(row)))?;
    measurements.into_iter().try_for_each(|measurement| bench.submit(measurement.after(&load)))
}

pub fn scan(bench: &mut Bench, transaction: &mut dyn Transaction, rows: u64) -> Result<Measurement> {
    make_cold(bench, transaction)?;
    reads::scan(bench, Workload::ColdScan, transaction, rows)
}

fn make_cold(bench: &Bench, transaction: &mut dyn Transaction) -> Result<()> {
    transaction.settle()?;
    evict(&bench.job.dir, &bench.job.pool)
}
