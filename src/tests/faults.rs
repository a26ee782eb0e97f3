//! The Nth call of each kind fails, for every N, in a transaction that spills, merges and commits.

use std::collections::BTreeMap;

use super::support::{Place, small};
use crate::testing::{Operation, assert_unused, churning_budget, count, fail, heal};
use crate::{
    Budget, Database, Error, ErrorKind, Index, IndexKey, Readable, Records, Result, Row, RowId, Scan, Table,
    Transaction, Uniqueness,
};

type Rows = BTreeMap<u64, Vec<u8>>;

struct Workload {
    database: Database,
    table: Table,
    index: Index,
    row_bytes: usize,
    /// The only kind of error that the failing operation may cause.
    allowed: Option<ErrorKind>,
    errors: std::cell::Cell<u64>,
}

impl Workload {
    fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        let note = |error: &Error| {
            assert_eq!(Some(error.kind()), self.allowed, "{error}");
            self.errors.set(self.errors.get() + 1);
        };
        result.inspect_err(note).ok()
    }

    fn put_all(&self, transaction: &mut Transaction, rows: &Rows) -> Result<()> {
        let put = |transaction: &mut Transaction, (id, data): (&u64, &Vec<u8>)| {
            self.table.put(
                transaction,
                RowId::new(*id),
                Row::new(data).with_keys(&[IndexKey::new(self.index, &data[..1])]),
            )
        };
        match rows.first_key_value().filter(|_| rows.len() == 1) {
            Some(row) => put(transaction, row),
            None => transaction.transact(|transaction| rows.iter().try_for_each(|row| put(transaction, row))),
        }
    }

    /// Carries on after each error, and returns the rows that the writes which succeeded add up to, if it commits.
    fn run(&self, round: u64, mut rows: Rows) -> Option<Rows> {
        let mut transaction = self.tolerate(self.database.begin())?;
        for step in 0..24 {
            let data =
                [vec![(step % 3) as u8], round.to_le_bytes().to_vec(), vec![step as u8; self.row_bytes]].concat();
            let ids = (0..if step % 4 == 1 { 3 } else { 1 }).map(|offset| (step * 7 + offset) % 16);
            let changes: Rows = ids.map(|id| (id, data.clone())).collect();
            if step % 8 == 5 {
                let Some(savepoint) = self.tolerate(transaction.savepoint()) else { continue };
                self.tolerate(self.put_all(&mut transaction, &changes));
                self.tolerate(transaction.spill());
                transaction.rollback_to(savepoint).and_then(|()| transaction.release(savepoint)).unwrap();
            } else if step % 8 == 6 {
                if let Some(existed) = self.tolerate(self.table.delete(&mut transaction, RowId::new(step % 16))) {
                    assert_eq!(existed, rows.remove(&(step % 16)).is_some());
                }
            } else if self.tolerate(self.put_all(&mut transaction, &changes)).is_some() {
                rows.extend(changes);
            }
        }
        self.tolerate(self.check(&transaction, &rows));
        self.tolerate(transaction.commit()).map(|_| rows)
    }

    fn check(&self, store: &impl Readable, rows: &Rows) -> Result<()> {
        let (mut found, mut entries) = (Rows::new(), Vec::new());
        for page in self.table.scan(store, Scan::all()) {
            found.extend(page?.iter().map(|(id, row)| (id.get(), row.unwrap().data().to_vec())));
        }
        assert!(found == *rows);
        for page in self.index.scan(store, Scan::all()) {
            entries.extend(page?.iter().map(|entry| (entry.row_id().get(), entry.key()[0])));
        }
        entries.sort_unstable();
        assert!(entries.into_iter().eq(rows.iter().map(|(id, data)| (*id, data[0]))));
        assert_eq!(self.index.count(store, [1])?, rows.values().filter(|data| data[0] == 1).count() as u64);
        assert_eq!(self.table.count(store)?, rows.len() as u64);
        self.check_reads_for_joins(store, rows)
    }

    fn check_reads_for_joins(&self, store: &impl Readable, rows: &Rows) -> Result<()> {
        let ids = [11, 2, 7].map(RowId::new);
        for (id, row) in ids.iter().zip(self.table.get_many(store, &ids)?) {
            assert!(row.found().as_ref().map(|row| row.data()) == rows.get(&id.get()).map(Vec::as_slice));
        }
        let (mut pages, mut found) = (self.index.scan(store, Scan::all()), 0);
        pages.seek([1]);
        for page in pages {
            found += page?.iter().count();
        }
        assert_eq!(found, rows.values().filter(|data| data[0] >= 1).count());
        assert_eq!(self.index.count_in(store, Scan::bounds(vec![1]..))?, found as u64);
        Ok(())
    }
}

/// Fails `burst` calls in a row from each N, until the workload ends before the Nth. Returns how many errors it saw.
fn fail_each_call(budget: Budget, row_bytes: usize, operation: Operation, burst: u64) -> u64 {
    let place = Place::new();
    let database = place.open(&budget);
    let mut transaction = database.begin().unwrap();
    let table = transaction.create_table("t").unwrap();
    let index = table.add_index(&mut transaction, "i", Uniqueness::Plain).unwrap();
    transaction.commit().unwrap();
    let allowed = match operation {
        Operation::Reserve => Some(ErrorKind::OutOfMemory),
        Operation::Job => None,
        _ => Some(ErrorKind::Io),
    };
    let workload = Workload { database, table, index, row_bytes, allowed, errors: 0.into() };
    let mut committed = Rows::new();
    for number in 0.. {
        let (calls, merges) = (count(&budget, operation), budget.usage().merges());
        fail(&budget, operation, number..number.saturating_add(burst));
        let outcome = workload.run(number, committed.clone());
        let was_struck = count(&budget, operation) - calls > number;
        heal(&budget);
        assert!(outcome.is_some() || was_struck);
        committed = outcome.unwrap_or(committed);
        workload.check(&workload.database.begin().unwrap(), &committed).unwrap();
        let usage = budget.usage();
        assert_eq!(usage.temp_bytes(), 0, "{operation:?} {number}");
        if !was_struck {
            // How many merges a background thread finishes before the commit is up to the scheduler.
            assert!(number > 2 && (usage.merges() > merges || budget.settings().background_threads > 0), "{usage:?}");
            break;
        }
    }
    let errors = workload.errors.get();
    drop(workload);
    assert_unused(&budget);
    errors
}

fn churning(threads: usize) -> Budget {
    churning_budget(small(threads), 3 << 10, 3)
}

#[test]
fn any_create_write_or_map_of_a_spill_file_can_fail() {
    for operation in [Operation::Create, Operation::Write, Operation::Map] {
        let errors = [(0, 1), (0, u64::MAX), (1, 1)]
            .map(|(threads, burst)| fail_each_call(churning(threads), 200, operation, burst));
        assert!(errors.iter().sum::<u64>() > 0);
    }
}

#[test]
fn any_spill_that_a_write_is_waiting_for_can_fail() {
    for operation in [Operation::Create, Operation::Write, Operation::Map] {
        let budget = small(0).build_with(|settings| (settings.merge_width, settings.unread_layers) = (2, 2)).unwrap();
        assert!(fail_each_call(budget, 100 << 10, operation, 3) > 0);
    }
}

#[test]
fn a_failed_spill_keeps_its_buffer_readable_and_the_next_write_tries_again() {
    let budget = small(1).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    fail(&budget, Operation::Write, 0..u64::MAX);
    let written = (0..255).take_while(|&key| records.put([key], vec![key; 100 << 10]).is_ok()).count() as u8;
    let holds = |records: &Records, key| records.get([key]).unwrap().found() == Some(vec![key; 100 << 10]);
    assert!((0..written).all(|key| holds(&records, key)) && !holds(&records, written));
    heal(&budget);
    records.put([written], vec![written; 100 << 10]).unwrap();
    assert!((0..=written).all(|key| holds(&records, key)) && budget.usage().spills() > 0);
}

#[test]
fn any_read_of_a_spill_file_can_fail() {
    assert!(fail_each_call(churning(0), 200, Operation::Read, 1) > 0);
}

#[test]
fn any_reservation_can_be_refused() {
    for burst in [1, u64::MAX] {
        assert!(fail_each_call(churning(0), 200, Operation::Reserve, burst) > 0);
    }
}

#[test]
fn any_background_job_can_die_without_an_error() {
    for burst in [1, u64::MAX] {
        assert_eq!(fail_each_call(churning(1), 200, Operation::Job, burst), 0);
    }
}
