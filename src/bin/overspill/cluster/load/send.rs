//! Committing the staged rows, a batch of one shard at a time, on several threads.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::HumanCount;
use overspill::cluster::{Client, ShardClient};
use overspill::{Budget, Records, Scan};

use super::stage::Staged;
use crate::failure::{Failure, Result, interrupt};
use crate::output::{Progress, counted};

/// Under 256 KiB, a commit is one message and one object.
const BATCH_BYTES: usize = 250 << 10;
/// What the lengths of a key and a value add to a message, at most.
const FRAMING_BYTES: usize = 7;
const SENDERS: usize = 8;

/// Rows of one shard.
struct Batch {
    shard: usize,
    rows: Vec<(Vec<u8>, Vec<u8>)>,
    size_bytes: usize,
}

/// The number of rows that a commit stored.
type Outcome = Result<u64>;

/// Returns the number of commits. After a failure its threads are left to end with the process, so that neither that
/// nor Ctrl-C waits for a timeout.
pub fn send(staged: Records, rows: u64, client: &Client, budget: &Budget, progress: &Progress) -> Result<u64> {
    let ((queue, batches), (report, outcomes)) = (mpsc::sync_channel(0), mpsc::channel());
    let (batches, shards) = (Arc::new(Mutex::new(batches)), Arc::<[_]>::from_iter(client.shards()));
    for _ in 0..SENDERS {
        let (batches, shards, budget) = (batches.clone(), shards.clone(), budget.clone());
        spawn(&report, move |report| {
            let next = || batches.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            std::iter::from_fn(next).try_for_each(|batch: Batch| {
                report.send(Ok(batch.commit(&shards, &budget)?)).map_err(|_| Failure::Interrupted)
            })
        })?;
    }
    spawn(&report, move |_| cut(&staged, |batch| queue.send(batch).map_err(|_| Failure::Interrupted)))?;
    drop(report);

    let (mut stored, mut commits) = (0, 0);
    while stored < rows {
        let outcome = interrupt::check().and_then(|()| match outcomes.recv_timeout(Duration::from_millis(50)) {
            Ok(outcome) => outcome.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Failure::new("the threads that send the rows have stopped")),
        });
        if let Some(more) = outcome.map_err(|failure| partly(&failure, stored, rows))? {
            (stored, commits) = (stored + more, commits + 1);
            progress.advance(stored, rows);
            progress.show_rows(stored);
        }
    }
    Ok(commits)
}

fn partly(failure: &Failure, stored: u64, rows: u64) -> Failure {
    let cause = if matches!(failure, Failure::Interrupted) { "interrupted".into() } else { failure.to_string() };
    let (stored, rows) = (HumanCount(stored), counted(rows, "row"));
    Failure::new(format_args!("{cause}; at least {stored} of {rows} are stored, and it is safe to repeat the load"))
}

fn spawn(report: &Sender<Outcome>, work: impl FnOnce(&Sender<Outcome>) -> Result<()> + Send + 'static) -> Result<()> {
    let report = report.clone();
    let spawned = thread::Builder::new().spawn(move || work(&report).map_err(|failure| report.send(Err(failure))));
    spawned.map(drop).map_err(|error| Failure::new(format_args!("could not start a thread: {error}")))
}

fn cut(staged: &Records, mut emit: impl FnMut(Batch) -> Result<()>) -> Result<()> {
    let mut open = None::<Batch>;
    for page in staged.scan(Scan::all()) {
        for record in page?.iter() {
            let Staged { shard, id, json } = Staged::new(record.key(), record.value().unwrap_or_default());
            let size_bytes = id.len() + json.len() + FRAMING_BYTES;
            let is_closed = |batch: &mut Batch| batch.shard != shard || batch.size_bytes + size_bytes > BATCH_BYTES;
            open.take_if(is_closed).map_or(Ok(()), &mut emit)?;
            let batch = open.get_or_insert_with(|| Batch { shard, rows: Vec::new(), size_bytes: 0 });
            batch.rows.push((id.to_vec(), json.to_vec()));
            batch.size_bytes += size_bytes;
        }
    }
    open.map_or(Ok(()), emit)
}

impl Batch {
    fn commit(self, shards: &[ShardClient], budget: &Budget) -> Outcome {
        let (mut changes, rows) = (Records::new(budget)?, self.rows.len() as u64);
        self.rows.into_iter().try_for_each(|(id, json)| changes.put(id, json))?;
        shards[self.shard].commit(&changes)?;
        Ok(rows)
    }
}
