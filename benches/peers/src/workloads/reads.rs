//! Workloads that read what another has written.

use anyhow::{Result, ensure};

use super::Bench;
use crate::catalog::Workload;
use crate::data::{absent_key, random_key, random_row};
use crate::job::Measurement;
use crate::stores::Reader;
use crate::tally::{Tally, WRONG_ANSWER};

const PAGE_RECORDS: usize = 256;
/// Records in a short range read.
pub const RANGE_RECORDS: usize = 10;

/// Gets of random rows among `rows`: one by one, or a thousand in each call.
pub fn hit<'a, const BYTES: usize>(
    bench: &mut Bench,
    workload: Workload,
    reader: &mut dyn Reader,
    rows: u64,
    record: impl Fn(u64) -> ([u8; BYTES], &'a [u8]),
) -> Result<Measurement> {
    let key_of = |row| record(row).0;
    let (mut tally, mut clock) = (Tally::default(), bench.start(workload));
    // Each workload has draws of its own, so that none finds its blocks cached by another.
    let row_of = |draw: u64| random_row(draw | (workload as u64) << 32, rows);
    if workload.baseline().is_some() {
        clock.in_batches(|draws| {
            let keys: Vec<_> = draws.map(|draw| key_of(row_of(draw))).collect();
            reader.get_many(&Vec::from_iter(keys.iter().map(|key| &key[..])), &mut |key, value| tally.add(key, value))
        })?;
    } else {
        clock.for_each(|draw| {
            let key = key_of(row_of(draw));
            reader.get(&key, &mut |value| tally.add(&key, value))
        })?;
    }
    let measurement = bench.stop_reading(&clock, reader)?;
    tally.check((0..clock.done).map(row_of).map(&record))?;
    Ok(measurement)
}

/// Range reads of the few records after a random one among `rows`.
pub fn short_scans<'a, const BYTES: usize>(
    bench: &mut Bench,
    workload: Workload,
    reader: &mut dyn Reader,
    rows: u64,
    record: impl Fn(u64) -> ([u8; BYTES], &'a [u8]),
) -> Result<Measurement> {
    let key_of = |row| record(row).0;
    let (mut tally, mut clock) = (Tally::default(), bench.start(workload));
    let after = |draw| key_of(random_row(draw, rows));
    clock.for_each(|draw| reader.scan(&after(draw), RANGE_RECORDS, &mut |key, value| tally.add(key, value)))?;
    let measurement = bench.stop_reading(&clock, reader)?;
    let mut model: Vec<_> = (0..rows).map(&record).collect();
    model.sort_unstable_by_key(|(key, _)| *key);
    let from = |draw| model[model.partition_point(|(key, _)| *key <= after(draw))..].iter().copied();
    tally.check((0..clock.done).flat_map(|draw| from(draw).take(RANGE_RECORDS)))?;
    Ok(measurement)
}

pub fn miss(bench: &mut Bench, workload: Workload, reader: &mut dyn Reader) -> Result<Measurement> {
    let mut clock = bench.start(workload);
    clock.for_each(|draw| reader.expect_absent(&absent_key(draw)))?;
    bench.stop_reading(&clock, reader)
}

/// Everything that `scatter` wrote: through one cursor, or through a new one for each page.
pub fn scan(bench: &mut Bench, workload: Workload, reader: &mut dyn Reader, rows: u64) -> Result<Measurement> {
    let limit = if workload == Workload::ScanResume { PAGE_RECORDS } else { usize::MAX };
    let (mut tally, mut last, mut ordered) = (Tally::default(), [0; 17], true);
    let rank = |key: &[u8; 17]| u128::from_be_bytes(std::array::from_fn(|place| key[place + 1]));
    let mut clock = bench.start(workload);
    let finished = loop {
        let (after, before) = (last, tally.records());
        reader.scan(&after, limit, &mut |key, value| {
            tally.add(key, value);
            let key = key.try_into().unwrap_or([0; 17]);
            ordered &= rank(&key) > rank(&last);
            last = key;
        })?;
        let finished = tally.records() - before < limit as u64;
        if finished || !ordered || clock.is_out_of_time() {
            break finished;
        }
    };
    clock.done = tally.records();
    let measurement = bench.stop_reading(&clock, reader)?;
    ensure!(ordered, "{WRONG_ANSWER}: a scan's keys were out of order");
    let written = (0..rows).map(|row| (random_key(row), bench.values.short(row)));
    tally.check(written.filter(|(key, _)| finished || *key <= last))?;
    Ok(measurement)
}

/// Reads back a thousand of `rows` records and the last, to show that timed writes arrived.
pub fn spot_check<'a, const BYTES: usize>(
    reader: &mut dyn Reader,
    rows: u64,
    record: impl Fn(u64) -> ([u8; BYTES], &'a [u8]),
) -> Result<()> {
    // Not the draws of `hit`, whose blocks would then be cached.
    let sample = || (0..1_000).map(|draw| random_row(draw | 1 << 40, rows)).chain([rows - 1]).map(&record);
    let mut tally = Tally::default();
    sample().try_for_each(|(key, _)| reader.get(&key, &mut |value| tally.add(&key, value)))?;
    tally.check(sample())
}
