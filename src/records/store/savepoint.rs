//! Savepoints: a savepoint is a moment, and a rollback lowers the store's bound to it.

use super::Records;
use crate::budget::{Budget, Purpose, Reservation};
use crate::error::{Error, ErrorKind, Result};
use crate::records::history::{Mark, State};
use crate::records::view::StoreId;

/// A mark, with its place in the lists that a spill or merge makes.
const MARK_BYTES: usize = 64;

/// A point that a store can be rolled back to. It is valid until it, or an earlier one, is released, or until the
/// store is rolled back past it. It never comes to mean another point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Savepoint {
    pub(super) store: StoreId,
    pub(super) depth: usize,
    serial: u64,
}

/// The marks themselves are in the store's history, where spills and merges can see them.
pub(super) struct Savepoints {
    open: usize,
    next_serial: u64,
    /// How many are out of reach, because a statement is running.
    pub floor: usize,
    charge: Reservation,
}

impl Savepoints {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { open: 0, next_serial: 0, floor: 0, charge: Reservation::empty(budget, Purpose::Handle) }
    }

    fn paid_for(&self) -> usize {
        self.charge.bytes() / MARK_BYTES
    }

    #[inline]
    fn truncate(&mut self, state: &mut State, len: usize) {
        state.marks.truncate(len);
        self.open = len;
        if self.paid_for() > 64.max(4 * len) {
            state.marks.shrink_to(2 * len);
            self.charge.shrink_to(2 * len * MARK_BYTES);
        }
    }

    #[inline]
    fn mark(&self, store: StoreId, state: &State, savepoint: Savepoint) -> Result<Mark> {
        let mark = state.marks.get(savepoint.depth).filter(|mark| mark.serial == savepoint.serial);
        let problem = match mark {
            _ if savepoint.store != store => "the savepoint belongs to another store",
            None => "the savepoint has ended",
            Some(_) if savepoint.depth < self.floor => {
                "the savepoint is older than the running statement or `transact`"
            }
            Some(mark) => return Ok(*mark),
        };
        Err(Error::new(ErrorKind::InvalidHandle, problem))
    }
}

impl Records {
    /// Marks the present state. Savepoints nest to any depth, in constant time, 64 bytes and no file.
    #[inline]
    pub fn savepoint(&mut self) -> Result<Savepoint> {
        let savepoints = &mut self.savepoints;
        let (depth, serial) = (savepoints.open, savepoints.next_serial);
        if depth == savepoints.paid_for() {
            savepoints.charge.absorb(self.view.budget().hold((depth / 4).max(4) * MARK_BYTES, &self.view.cancel)?);
        }
        (savepoints.open, savepoints.next_serial) = (depth + 1, serial + 1);
        let mut state = self.history.state.write();
        let moment = state.stack.moment();
        state.marks.push(Mark { serial, moment });
        Ok(Savepoint { store: self.id, depth, serial })
    }

    /// Undoes every write since `savepoint`, which stays valid, and ends the later savepoints.
    ///
    /// It works when memory and disk are full, waits for no spill or merge, and takes about the same time whatever it
    /// undoes. It fails only for a savepoint that has ended, is another store's or is older than the running
    /// [statement](Records::statement), and then changes nothing.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<()> {
        let mut state = self.history.state.write();
        let moment = self.savepoints.mark(self.id, &state, savepoint)?.moment;
        self.savepoints.truncate(&mut state, savepoint.depth + 1);
        self.history.roll_back(&mut state, moment);
        if state.memos_valid_from > moment {
            state.memos_valid_from = moment;
            self.view.forget_memos();
        }
        self.history.note_fewer_readers(state);
        Ok(())
    }

    /// Ends `savepoint` and the later ones, and keeps the writes.
    ///
    /// It fails only where [`Records::rollback_to`] does, and then changes nothing.
    #[inline]
    pub fn release(&mut self, savepoint: Savepoint) -> Result<()> {
        let mut state = self.history.state.write();
        self.savepoints.mark(self.id, &state, savepoint)?;
        self.savepoints.truncate(&mut state, savepoint.depth);
        self.history.note_fewer_readers(state);
        Ok(())
    }
}
