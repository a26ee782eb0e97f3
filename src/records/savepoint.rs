//! Savepoints: a savepoint is a moment, and a rollback lowers the store's bound to it.

use super::pins::Pin;
use super::slot::Layer;
use super::{Records, Seq, StoreId};
use crate::budget::{Budget, Reservation};
use crate::error::{Error, ErrorKind, Result};

/// A mark, with its pin and its place in a merge's list.
const MARK_BYTES: usize = 96;

/// A point that a store can be rolled back to. It is valid until it, or an earlier one, is released, or until the
/// store is rolled back past it. It never comes to mean another point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Savepoint {
    store: StoreId,
    depth: usize,
    serial: u64,
}

struct Mark {
    serial: u64,
    seq: Seq,
    _pin: Option<Pin>,
}

pub(super) struct Savepoints {
    marks: Vec<Mark>,
    next_serial: u64,
    /// How many marks are out of reach, because `transact` is running.
    floor: usize,
    charge: Reservation,
}

impl Savepoints {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { marks: Vec::new(), next_serial: 0, floor: 0, charge: budget.empty_reservation() }
    }

    pub(super) fn len(&self) -> usize {
        self.marks.len()
    }

    pub(super) fn moments(&self) -> Vec<Seq> {
        self.marks.iter().map(|mark| mark.seq).collect()
    }

    pub(super) fn oldest(&self) -> Option<Seq> {
        self.marks.first().map(|mark| mark.seq)
    }

    #[inline]
    fn truncate(&mut self, len: usize) {
        // Newest first, which is the cheap order for pins.
        while self.marks.len() > len {
            self.marks.pop();
        }
        if self.marks.capacity() > 64.max(4 * len) {
            self.marks.shrink_to(2 * len);
            drop(self.charge.split(self.charge.bytes().saturating_sub(self.marks.capacity() * MARK_BYTES)));
        }
    }
}

impl Records {
    /// Marks the present state. Savepoints nest to any depth, in constant time and with no file.
    #[inline]
    pub fn savepoint(&mut self) -> Result<Savepoint> {
        let savepoints = &mut self.savepoints;
        let depth = savepoints.marks.len();
        if depth == savepoints.marks.capacity() {
            let more = (depth / 4).max(4);
            savepoints.charge.absorb(self.view.budget().reserve(more * MARK_BYTES, &self.view.cancel)?);
            savepoints.marks.reserve_exact(more);
        }
        let (serial, seq) = (savepoints.next_serial, self.view.seq());
        savepoints.next_serial += 1;
        savepoints.marks.push(Mark {
            serial,
            seq,
            _pin: self.view.newest_layer().and_then(|layer| layer.slot.pin(seq)),
        });
        Ok(Savepoint { store: self.id, depth, serial })
    }

    /// Undoes every write since `savepoint`, which stays valid, and ends the later savepoints.
    ///
    /// It works when memory and disk are full, waits for no spill or merge, and takes about the same time whatever it
    /// undoes. It fails only for a savepoint that has ended or is another store's, and then changes nothing.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<()> {
        let seq = self.mark(savepoint)?.seq;
        self.savepoints.truncate(savepoint.depth + 1);
        self.rewind(seq);
        Ok(())
    }

    /// Ends `savepoint` and the later ones, and keeps the writes.
    ///
    /// It fails only for a savepoint that has ended or is another store's, and then changes nothing.
    #[inline]
    pub fn release(&mut self, savepoint: Savepoint) -> Result<()> {
        self.mark(savepoint)?;
        self.savepoints.truncate(savepoint.depth);
        Ok(())
    }

    /// Runs `statement`, and undoes its writes if it fails or panics. An error always means that nothing was written.
    ///
    /// Inside it, savepoints from before it are refused.
    pub fn transact<T, E: From<Error>>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        transact(self, |records| records, statement)
    }

    #[inline]
    fn mark(&self, savepoint: Savepoint) -> Result<&Mark> {
        let mark = self.savepoints.marks.get(savepoint.depth).filter(|mark| mark.serial == savepoint.serial);
        let problem = match mark {
            _ if savepoint.store != self.id => "the savepoint belongs to another store",
            None => "the savepoint has ended",
            Some(_) if savepoint.depth < self.savepoints.floor => "the savepoint is older than the running `transact`",
            Some(mark) => return Ok(mark),
        };
        Err(Error::new(ErrorKind::InvalidHandle, problem))
    }

    fn rewind(&mut self, seq: Seq) {
        if seq == self.view.seq() {
            return;
        }
        self.merge.take_if(|merge| seq < merge.end);
        self.retired.truncate(self.retired.partition_point(|(_, retired_at, _)| *retired_at <= seq));
        if self.memos_valid_from > seq {
            self.memos_valid_from = seq;
            self.view.forget_memos();
        }
        // The old layers go last, so that whatever is kept stays pinned throughout.
        let (old_top, old_sealed) = (self.view.top.take(), self.view.sealed.clone());
        let whole = old_sealed.layers.partition_point(|layer| layer.bound <= seq);
        let cut = old_sealed.layers.get(whole).or(old_top.as_ref()).filter(|layer| layer.slot.start < seq);
        self.view.top = cut.map(|layer| Layer::pinned(layer.slot.clone(), seq));
        if whole < old_sealed.layers.len() {
            self.view.set_sealed(old_sealed.layers[..whole].to_vec());
        }
    }
}

/// `transact` for anything that has records inside.
pub(crate) fn transact<S, T, E: From<Error>>(
    store: &mut S,
    records_of: fn(&mut S) -> &mut Records,
    statement: impl FnOnce(&mut S) -> Result<T, E>,
) -> Result<T, E> {
    struct Guard<'a, S> {
        store: &'a mut S,
        records_of: fn(&mut S) -> &mut Records,
        savepoint: Savepoint,
        outer_floor: usize,
        succeeded: bool,
    }

    impl<S> Drop for Guard<'_, S> {
        fn drop(&mut self) {
            let records = (self.records_of)(self.store);
            // The statement can have swapped the store for another, which is then none of our business.
            if records.id == self.savepoint.store {
                records.savepoints.floor = self.outer_floor;
                if !self.succeeded {
                    let _ = records.rollback_to(self.savepoint);
                }
                let _ = records.release(self.savepoint);
            }
        }
    }

    let records = records_of(store);
    let savepoint = records.savepoint()?;
    let outer_floor = std::mem::replace(&mut records.savepoints.floor, savepoint.depth + 1);
    let mut guard = Guard { store, records_of, savepoint, outer_floor, succeeded: false };
    let result = statement(guard.store);
    guard.succeeded = result.is_ok();
    result
}
