//! Tables with three indexes: staging into several, and whole statements on a committed one.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;

use super::Bench;
use crate::catalog::Workload;
use crate::data::Values;
use crate::job::{Event, Job, Setup, scratch_dir};
use crate::rows::{MIXED_TABLES, TableRow, flat_row_key, updated, upsert_match};
use crate::stores::{self, End, Reader, Statement, Store};
use crate::tally::Tally;

pub fn mixed(bench: &mut Bench, store: &mut dyn Store) -> Result<()> {
    store.open_tables(MIXED_TABLES)?;
    store.transaction(End::Undo, &mut |transaction| {
        let (values, mut clock) = (bench.values, bench.start(Workload::Mixed));
        clock.in_statements(transaction, |statement, mut numbers| {
            numbers.try_for_each(|number| statement.insert(&TableRow::mixed(values, number)))
        })?;
        let measurement = bench.stop_settled(&clock, transaction)?;
        let mut expected = Tally::default();
        (0..clock.done).for_each(|number| expect(&mut expected, &TableRow::mixed(values, number)));
        verify(transaction, &expected)?;
        bench.submit(measurement)
    })
}

/// Loads the table once, and runs each statement on a fresh copy of the database.
pub fn statements(bench: &mut Bench) -> Result<()> {
    let (job, values) = (bench.job, bench.values);
    let (rows, loaded) = (job.setup.operations(Workload::Copy), scratch_dir(&job.dir)?);
    let mut initial = (0..rows).map(|id| TableRow::committed(values, id));
    open(job, loaded.path(), job.setup)?.execute(Statement::Load(&mut initial))?;

    for &workload in &job.workloads {
        let dir = scratch_dir(&job.dir)?;
        copy_files(loaded.path(), dir.path())?;
        let mut store = open(job, dir.path(), Setup { memory_mib: job.setup.statement_memory_mib(), ..job.setup })?;
        (bench.emit)(Event::Prepared)?;
        let mut clock = bench.start(workload);
        let mut upserts = (0..clock.planned).map(|draw| TableRow::upserted(values, draw, rows));
        store.execute(match workload {
            Workload::Copy => Statement::Copy,
            Workload::Update => Statement::Update,
            Workload::Delete => Statement::DeleteBelow(clock.planned),
            _ => Statement::Upsert(&mut upserts),
        })?;
        store.settle()?;
        clock.done = clock.planned;
        let measurement = bench.stop(&clock, || store.usage())?;
        let expected = expected_after(workload, values, rows, clock.done);
        store.read(&mut |reader| verify(reader, &expected))?;
        bench.submit(measurement)?;
    }
    Ok(())
}

/// The job's store in `dir`, with the table and the one that it is copied to.
fn open(job: &Job, dir: &Path, setup: Setup) -> Result<Box<dyn Store>> {
    let mut store = stores::open(&Job { dir: dir.to_owned(), setup, ..job.clone() })?;
    store.open_tables(2)?;
    Ok(store)
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        fs::copy(entry.path(), &copy)?;
        // Otherwise the statement's commit would pay for it.
        File::open(copy)?.sync_all()?;
    }
    Ok(())
}

/// What the tables hold once a statement has worked on `operations` rows.
fn expected_after(workload: Workload, values: Values, rows: u64, operations: u64) -> Tally {
    let (mut tally, mut replaced) = (Tally::default(), HashMap::new());
    if workload == Workload::Upsert {
        for draw in 0..operations {
            let row = TableRow::upserted(values, draw, rows);
            match upsert_match(draw, rows) {
                Some(id) => drop(replaced.insert(id, row.data)),
                None => expect(&mut tally, &row),
            }
        }
    }
    for row in (0..rows).map(|id| TableRow::committed(values, id)) {
        match workload {
            Workload::Copy => {
                expect(&mut tally, &row);
                expect(&mut tally, &TableRow { table: 1, ..row });
            }
            Workload::Update => {
                expect(&mut tally, &TableRow { data: &[&[updated(row.data[0])], &row.data[1..]].concat(), ..row })
            }
            Workload::Delete if row.id < operations => {}
            _ => expect(&mut tally, &TableRow { data: replaced.get(&row.id).unwrap_or(&row.data), ..row }),
        }
    }
    tally
}

fn expect(tally: &mut Tally, row: &TableRow) {
    tally.add(&flat_row_key(row.table, row.id), row.data);
    row.entries().iter().for_each(|(key, value)| tally.add(key, value));
}

/// Checks every row and every entry of every index.
fn verify(reader: &mut dyn Reader, expected: &Tally) -> Result<()> {
    let mut tally = Tally::default();
    reader.scan_tables(&mut |key, value| tally.add(key, value))?;
    tally.check_against(expected)
}
