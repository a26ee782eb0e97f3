//! The positions of sequences, which are outside all transactions.
//!
//! Values are reserved a stretch at a time, by a commit of its own that moves the stored position past them. They are
//! then handed out from memory. A crash skips the rest of the stretch, and closing the engine gives it back.
//!
//! Closing also removes the positions that no sequence needs any more. Until then a rollback may bring a dropped
//! sequence back, and an older snapshot may draw on it.

use std::collections::{HashMap, HashSet};

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use overspill::{Database, ErrorKind, Transaction};
use parking_lot::Mutex;

use crate::error::{OrSqlError, error_kind, if_found, refusal};
use crate::format::{CounterId, Position, Relation, Sequence, is_definition};
use crate::table::Store;

const KEYSPACE: &str = "overspill_sql_sequences";
/// Stretches double up to this, so a crash skips fewer values than were used, and at most this many.
const LONGEST_STRETCH: u64 = 1024;

/// Its calls may block.
#[derive(Debug)]
pub(crate) struct Counters {
    database: Database,
    counters: Mutex<HashMap<CounterId, Counter>>,
    /// Those that this engine's statements have made or given up, whether or not they committed. Any other that no
    /// committed sequence has may belong to an open transaction of another engine.
    doubtful: Mutex<HashSet<CounterId>>,
}

#[derive(Debug)]
struct Counter {
    /// The definition under which the stretch was reserved.
    sequence: Sequence,
    position: Position,
    /// What this engine last stored, if the sequence is durable.
    stored: Option<Position>,
    spare_values: u64,
    stretch: u64,
}

impl Counters {
    pub fn new(database: Database) -> Self {
        Self { database, counters: Mutex::default(), doubtful: Mutex::default() }
    }

    pub fn doubt(&self, counters: impl IntoIterator<Item = CounterId>) {
        self.doubtful.lock().extend(counters);
    }

    pub fn next_values(&self, store: Store, name: &str, sequence: &Sequence, count: usize) -> Result<Vec<i64>> {
        let mut counters = self.counters.lock();
        let counter = counters.entry(sequence.counter).or_insert_with(|| Counter::new(sequence));
        if counter.sequence != *sequence {
            (counter.sequence, counter.spare_values) = (sequence.clone(), 0);
        }
        let next = |position| {
            let end = if sequence.increment > 0 { sequence.max } else { sequence.min };
            sequence
                .next(position)
                .ok_or_else(|| exec_datafusion_err!("the sequence {name:?} has reached its end, {end}"))
        };
        let mut values = Vec::with_capacity(count);
        while values.len() < count {
            if store == Store::Durable && counter.spare_values == 0 {
                let wanted = counter.stretch.max((count - values.len()) as u64);
                let (position, (spare_values, last)) = self.update(|transaction| {
                    let position = counter.resume_from(read(transaction, sequence.counter)?);
                    let (len, last) = sequence.stretch(next(position)?, wanted);
                    write(transaction, sequence.counter, Position::After(last)).map(|()| (position, (len, last)))
                })?;
                (counter.position, counter.stored) = (position, Some(Position::After(last)));
                (counter.spare_values, counter.stretch) = (spare_values, (counter.stretch * 2).min(LONGEST_STRETCH));
            }
            let value = next(counter.position)?;
            (counter.position, counter.spare_values) = (Position::After(value), counter.spare_values.saturating_sub(1));
            values.push(value);
        }
        Ok(values)
    }

    pub fn set(&self, store: Store, sequence: &Sequence, position: Position) -> Result<()> {
        let (mut counters, mut counter) = (self.counters.lock(), Counter { position, ..Counter::new(sequence) });
        if store == Store::Durable {
            self.update(|transaction| write(transaction, sequence.counter, position))?;
            counter.stored = Some(position);
        }
        counters.insert(sequence.counter, counter);
        Ok(())
    }

    /// That of a durable sequence. In another process than the writer's, it may be past values that are only reserved.
    pub fn position(&self, sequence: &Sequence) -> Result<Position> {
        let counters = self.counters.lock();
        let stored = read(&self.database.begin().or_sql_error()?, sequence.counter)?;
        Ok(counters.get(&sequence.counter).unwrap_or(&Counter::new(sequence)).resume_from(stored))
    }

    /// Another engine on the same database may be reserving too.
    fn update<T>(&self, mut change: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        loop {
            let mut transaction = self.database.begin().or_sql_error()?;
            let outcome = change(&mut transaction)?;
            match transaction.commit().or_sql_error() {
                Err(error) if error_kind(&error) == Some(ErrorKind::Conflict) => {}
                committed => return committed.map(|_| outcome),
            }
        }
    }
}

impl Counter {
    fn new(sequence: &Sequence) -> Self {
        let position = Position::Before(sequence.first);
        Self { sequence: sequence.clone(), position, stored: None, spare_values: 0, stretch: 1 }
    }

    /// If nobody else has moved the position, what is left of this engine's stretch is still unused.
    fn resume_from(&self, stored: Option<Position>) -> Position {
        stored.filter(|_| stored != self.stored).unwrap_or(self.position)
    }
}

fn read(transaction: &Transaction, counter: CounterId) -> Result<Option<Position>> {
    let Some(keyspace) = if_found(transaction.keyspace(KEYSPACE))? else { return Ok(None) };
    let damaged = || refusal(ErrorKind::Corrupt, "the position of a sequence is damaged");
    let stored = transaction.get(keyspace, counter.to_key()).or_sql_error()?;
    stored.map(|bytes| Position::from_bytes(&bytes).ok_or_else(damaged)).transpose()
}

fn write(transaction: &mut Transaction, counter: CounterId, position: Position) -> Result<()> {
    let keyspace = if_found(transaction.keyspace(KEYSPACE))?.map_or_else(|| transaction.create_keyspace(KEYSPACE), Ok);
    transaction.put(keyspace.or_sql_error()?, counter.to_key(), position.to_bytes()).or_sql_error()
}

/// Removes the positions of those `counters` that no sequence has.
fn sweep(transaction: &mut Transaction, mut counters: HashSet<CounterId>) -> Result<()> {
    let keyspace = if_found(transaction.keyspace(KEYSPACE))?;
    let Some(keyspace) = keyspace.filter(|_| !counters.is_empty()) else { return Ok(()) };
    for name in transaction.table_names().or_sql_error()? {
        let metadata = transaction.table(&name).and_then(|table| table.metadata(transaction)).or_sql_error()?;
        if is_definition(&metadata)
            && let Relation::Sequence(sequence) = Relation::from_metadata(&name, &metadata)?
        {
            counters.remove(&sequence.counter);
        }
    }
    counters.iter().try_for_each(|counter| transaction.delete(keyspace, counter.to_key()).map(drop)).or_sql_error()
}

impl Drop for Counters {
    fn drop(&mut self) {
        let mut unfinished = std::mem::take(self.counters.get_mut());
        unfinished.retain(|_, counter| counter.spare_values > 0);
        let doubtful = std::mem::take(self.doubtful.get_mut());
        if !(unfinished.is_empty() && doubtful.is_empty()) {
            // A failure only leaves a gap, or a few bytes.
            let _ = self.update(|transaction| {
                for (&id, counter) in &unfinished {
                    let position = counter.resume_from(read(transaction, id)?);
                    write(transaction, id, position)?;
                }
                sweep(transaction, doubtful.clone())
            });
        }
    }
}
