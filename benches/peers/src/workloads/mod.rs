//! The workloads, each written once for all stores.

mod cold;
mod commits;
mod life;
mod reads;
mod spill_file;
mod stage;
mod tables;
#[cfg(test)]
mod tests;
mod writes;

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::catalog::{StoreName, Workload};
use crate::data::{Values, statements};
use crate::job::{Event, Extent, Job, Measurement, Usage};
use crate::stores::{self, End, Reader, Transaction};
use crate::{pool, process};

pub fn run(job: &Job, emit: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
    let pool = pool::open(&job.pool)?;
    let mut bench = Bench { job, values: Values(&pool), emit };
    if job.wants(Workload::SpillFile) {
        return spill_file::write_and_read(&mut bench);
    }
    if job.store == StoreName::Write {
        return writes::plain_write(&mut bench);
    }
    if job.workloads[0].is_statement() {
        return tables::statements(&mut bench);
    }
    if job.workloads[0].is_life() {
        return life::life(&mut bench);
    }
    let store = &mut *stores::open(job)?;
    match job.workloads[0].base() {
        Workload::Stage => stage::stage(&mut bench, store),
        Workload::Mixed => tables::mixed(&mut bench, store),
        Workload::Committers => commits::committers(&mut bench, store),
        Workload::DeferredCommits => commits::small_commits(&mut bench, store, Workload::DeferredCommits),
        Workload::SmallCommits | Workload::ColdCommittedGets => commits::commits(&mut bench, store),
        base => store.transaction(End::Undo, &mut |transaction| match base {
            Workload::Append => writes::append(&mut bench, transaction),
            Workload::ColdHit => cold::lookups(&mut bench, transaction),
            Workload::Tiny => writes::tiny(&mut bench, transaction),
            Workload::Interleave => writes::interleave(&mut bench, transaction),
            _ => writes::scatter(&mut bench, transaction),
        }),
    }
}

/// What every workload needs: its job, its values, and someone to tell.
struct Bench<'a> {
    job: &'a Job,
    values: Values<'a>,
    emit: &'a mut dyn FnMut(Event) -> Result<()>,
}

impl Bench<'_> {
    fn start(&self, workload: Workload) -> Clock {
        let (planned, cap) = (self.job.setup.operations(workload), self.job.cap(workload));
        let (read_before, written_before) = (process::read_bytes(), process::written_bytes());
        Clock { workload, planned, cap, done: 0, read_before, written_before, started: Instant::now() }
    }

    fn stop(&mut self, clock: &Clock, usage: impl FnOnce() -> Option<Usage>) -> Result<Measurement> {
        let seconds = clock.started.elapsed().as_secs_f64();
        let read_bytes = process::read_bytes() - clock.read_before;
        let written_bytes = process::written_bytes() - clock.written_before;
        (self.emit)(Event::Stopped(clock.workload))?;
        let extent = if clock.done < clock.planned { Extent::Capped } else { Extent::Whole };
        let (workload, operations) = (clock.workload, clock.done);
        Ok(Measurement {
            workload,
            operations,
            seconds,
            extent,
            read_bytes,
            written_bytes,
            file_bytes: None,
            usage: usage(),
        })
    }

    /// Stops the clock once the store's background work has ended.
    fn stop_settled(&mut self, clock: &Clock, transaction: &mut dyn Transaction) -> Result<Measurement> {
        transaction.settle()?;
        self.stop(clock, || transaction.usage())
    }

    /// Stops the clock once the merges that the reads called for have ended.
    fn stop_reading(&mut self, clock: &Clock, reader: &dyn Reader) -> Result<Measurement> {
        reader.finish_merges();
        self.stop(clock, || reader.usage())
    }

    /// Hands in a measurement whose check has passed.
    fn submit(&mut self, measurement: Measurement) -> Result<()> {
        if self.job.wants(measurement.workload) { (self.emit)(Event::Checked(measurement)) } else { Ok(()) }
    }
}

#[derive(Clone)]
struct Clock {
    workload: Workload,
    planned: u64,
    done: u64,
    cap: Duration,
    read_before: u64,
    written_before: u64,
    started: Instant,
}

impl Clock {
    /// Does the planned operations a thousand at a time, until they are done or the cap is reached.
    fn in_batches(&mut self, mut work: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        for batch in statements(0..self.planned) {
            self.done = batch.end;
            work(batch)?;
            if self.is_out_of_time() {
                break;
            }
        }
        Ok(())
    }

    fn for_each(&mut self, mut work: impl FnMut(u64) -> Result<()>) -> Result<()> {
        self.in_batches(|mut batch| batch.try_for_each(&mut work))
    }

    /// Makes each batch a statement.
    fn in_statements(
        &mut self,
        transaction: &mut dyn Transaction,
        mut work: impl FnMut(&mut dyn Transaction, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        self.in_batches(|batch| transaction.statement(End::Keep, &mut |statement| work(statement, batch.clone())))
    }

    fn is_out_of_time(&self) -> bool {
        self.started.elapsed() > self.cap
    }
}
