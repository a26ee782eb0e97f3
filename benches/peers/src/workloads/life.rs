//! The life of a database with random keys: a load, commits of one and of a thousand, reads, and removals.
//!
//! The store is opened again, off the clock, when large commits give way to small ones and back, since a peer's best
//! settings for the two differ.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::{Bench, reads};
use crate::catalog::Workload;
use crate::data::{Values, mix, random_row, unique_key};
use crate::job::{Job, Measurement};
use crate::stores::{self, End, Store};
use crate::tally::Tally;

const READER_THREADS: u64 = 4;

fn key(row: u64) -> [u8; 24] {
    let mut key = [0; 24];
    key[..16].copy_from_slice(&unique_key(row));
    key[16..].copy_from_slice(&mix(mix(row)).to_be_bytes());
    key
}

fn value(values: Values<'_>, row: u64) -> &[u8] {
    &values.long(row)[..150]
}

/// Each phase that writes runs whether it is wanted or not, as long as a later phase is.
pub fn life(bench: &mut Bench) -> Result<()> {
    let job = bench.job;
    let open = |phase| stores::open(&Job { workloads: vec![phase], ..job.clone() });
    let is_needed = |phase| job.workloads.iter().any(|&wanted| wanted >= phase);

    let mut rows = load(bench, &mut *open(Workload::LifeLoad)?)?;
    if is_needed(Workload::LifeCommits) {
        let store = &mut *open(Workload::LifeCommits)?;
        rows = commits(bench, store, Workload::LifeCommits, rows, 1)?;
        if is_needed(Workload::LifeBatches) {
            rows = commits(bench, store, Workload::LifeBatches, rows, 1_000)?;
        }
        read(bench, store, rows)?;
    }
    if job.wants(Workload::LifeSize) {
        let mut clock = bench.start(Workload::LifeSize);
        (clock.planned, clock.done) = (rows, rows);
        let file_bytes = Some(disk_bytes(&job.dir, &job.pool)?);
        let measurement = Measurement { file_bytes, ..bench.stop(&clock, || None)? };
        bench.submit(measurement)?;
    }
    if job.wants(Workload::LifeRemovals) {
        remove_half(bench, &mut *open(Workload::LifeRemovals)?, rows)?;
    }
    Ok(())
}

fn load(bench: &mut Bench, store: &mut dyn Store) -> Result<u64> {
    let (values, mut clock) = (bench.values, bench.start(Workload::LifeLoad));
    store.transaction(End::Keep, &mut |transaction| {
        clock.in_statements(transaction, |statement, mut rows| {
            rows.try_for_each(|row| statement.put(&key(row), value(values, row)))
        })
    })?;
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    store.read(&mut |reader| reads::spot_check(reader, clock.done, |row| (key(row), value(values, row))))?;
    bench.submit(measurement)?;
    Ok(clock.done)
}

/// Adds to `rows` in commits of `batch`, and returns how many there are then.
fn commits(bench: &mut Bench, store: &mut dyn Store, phase: Workload, rows: u64, batch: u64) -> Result<u64> {
    let (values, mut clock) = (bench.values, bench.start(phase));
    while clock.done < clock.planned && !clock.is_out_of_time() {
        let end = clock.planned.min(clock.done + batch);
        store.transaction(End::Keep, &mut |transaction| {
            (rows + clock.done..rows + end).try_for_each(|row| transaction.put(&key(row), value(values, row)))
        })?;
        clock.done = end;
    }
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    let added = |row| (key(rows + row), value(values, rows + row));
    store.read(&mut |reader| reads::spot_check(reader, clock.done, added))?;
    bench.submit(measurement)?;
    Ok(rows + clock.done)
}

fn read(bench: &mut Bench, store: &mut dyn Store, rows: u64) -> Result<()> {
    let values = bench.values;
    let record = |row| (key(row), value(values, row));
    store.read(&mut |reader| {
        if bench.job.wants(Workload::LifeGets) {
            let measurement = reads::hit(bench, Workload::LifeGets, reader, rows, record)?;
            bench.submit(measurement)?;
        }
        if bench.job.wants(Workload::LifeScans) {
            let measurement = reads::short_scans(bench, Workload::LifeScans, reader, rows, record)?;
            bench.submit(measurement)?;
        }
        Ok(())
    })?;
    if bench.job.wants(Workload::LifeThreads) { get_from_threads(bench, store, rows) } else { Ok(()) }
}

fn get_from_threads(bench: &mut Bench, store: &mut dyn Store, rows: u64) -> Result<()> {
    let (values, get, mut clock) = (bench.values, store.getter()?, bench.start(Workload::LifeThreads));
    let share = clock.planned / READER_THREADS;
    let rows_of = |thread: u64| (0..share).map(move |draw| random_row(draw | (thread + 1) << 48, rows));
    let work = |thread| {
        let mut tally = Tally::default();
        get(&mut rows_of(thread).map(key), &mut |key, value| tally.add(key, value)).map(|()| tally)
    };
    let tallies = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..READER_THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        let joined = threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a reader panicked"))?);
        joined.collect::<Result<Vec<_>>>()
    })?;
    drop(get);
    (clock.planned, clock.done) = (share * READER_THREADS, share * READER_THREADS);
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    for (tally, thread) in tallies.iter().zip(0..) {
        tally.check(rows_of(thread).map(|row| (key(row), value(values, row))))?;
    }
    bench.submit(measurement)
}

fn remove_half(bench: &mut Bench, store: &mut dyn Store, rows: u64) -> Result<()> {
    let (values, mut clock) = (bench.values, bench.start(Workload::LifeRemovals));
    store.transaction(End::Keep, &mut |transaction| {
        clock.in_statements(transaction, |statement, mut rows: Range<u64>| {
            rows.try_for_each(|row| statement.delete(&key(row)))
        })
    })?;
    store.settle()?;
    let measurement = bench.stop(&clock, || store.usage())?;
    let mut tally = Tally::default();
    store.read(&mut |reader| reader.scan(&[0], usize::MAX, &mut |key, value| tally.add(key, value)))?;
    tally.check((clock.done..rows).map(|row| (key(row), value(values, row))))?;
    bench.submit(measurement)
}

/// What the files below `path` take on the disk, without `spared`. Holes do not count.
fn disk_bytes(path: &Path, spared: &Path) -> Result<u64> {
    let about = path.metadata()?;
    if about.is_dir() {
        path.read_dir()?.map(|entry| disk_bytes(&entry?.path(), spared)).sum()
    } else {
        Ok(if path == spared { 0 } else { about.blocks() * 512 })
    }
}
