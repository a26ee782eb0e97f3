//! One store's history: its layers and savepoints, which its writer, its merges and any refused thread all work on.
//!
//! A savepoint is a moment, and a rollback lowers the store's bound to it:
//!
//! ```text
//! before               | 0 .. 400, runs | 400 .. 700, runs | 700 .. 950, buffer |
//! rollback_to(520)     | 0 .. 400, runs | 400 .. 520, runs |
//! next write           | 0 .. 400, runs | 400 .. 520, runs | 520 .. 560, buffer |
//! ```
//!
//! The second slot still holds what came from 520 to 700. Readers pass over it, and a merge drops it.
//!
//! That is right because the version of each key that was visible at 520 still exists. A buffer overwrites in place
//! only what came after the newest savepoint and pin, and a spill or a merge keeps what each open savepoint sees.
//!
//! Locks are taken in this order: the turn to merge, a slot's turn to spill, a workspace, the [`State`], a slot's
//! buffer and then older ones, its order, and then pins, gates and roots. No memory is reserved under any but from a
//! [`Share`](crate::budget::Share), which never waits.

mod absorb;
mod append;
mod gaps;
mod state;
mod stream;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use self::append::Writer;
pub(crate) use self::gaps::{Gap, Gaps, Standpoint};
pub(super) use self::state::{Mark, State};
pub(super) use self::stream::Claim;
use super::buffer::Buffer;
use super::layers::Layer;
use super::space::{Moment, Space};
use super::spill::Gatekeeper;
use crate::budget::sync::{AtomicBool, Mutex, RwLock};
use crate::budget::{Budget, CancelToken, Reservation};
use crate::error::Result;

/// A store's own size, with its handle, its ceilings and the records that it builds before it writes them.
const STORE_BYTES: usize = 1280;

pub(super) struct History {
    pub state: RwLock<State>,
    gates: Mutex<Gatekeeper>,
    merge_turn: Mutex<()>,
    is_merge_abandoned: AtomicBool,
    is_upkeep_queued: AtomicBool,
    charge: Reservation,
}

impl History {
    pub(super) fn new(budget: &Budget, cancel: &CancelToken) -> Result<Arc<Self>> {
        let history = Arc::new(Self {
            charge: budget.hold(STORE_BYTES, cancel)?,
            state: RwLock::default(),
            gates: Mutex::default(),
            merge_turn: Mutex::default(),
            is_merge_abandoned: AtomicBool::new(false),
            is_upkeep_queued: AtomicBool::new(false),
        });
        budget.register(Arc::downgrade(&history) as _);
        Ok(history)
    }

    #[inline]
    pub(super) fn budget(&self) -> &Budget {
        self.charge.budget()
    }

    /// Another history that begins as this one is now.
    pub(super) fn fork(&self, cancel: &CancelToken) -> Result<Arc<Self>> {
        let fork = Self::new(self.budget(), cancel)?;
        let own = self.state.read();
        let (stack, gaps) = (own.stack.clone(), own.gaps.for_fork(self.budget()));
        let mut state = State {
            forked_at: stack.moment(),
            stack,
            gaps,
            merges: own.merges,
            retired_at: own.retired_at,
            ..State::default()
        };
        // What is dead here is this store's to merge away. A fork that did so too would only make a copy.
        (state.log.surveyed, state.log.live_bytes) = (own.disk_size(), own.disk_size().bytes);
        drop(own);
        *fork.state.write() = state;
        Ok(fork)
    }

    /// Lets go of the layers and abandons any merge. Views that outlive the store have layers of their own.
    pub(super) fn end(&self) {
        let mut state = self.state.write();
        self.is_merge_abandoned.store(true, Relaxed);
        let branch = state.branch + 1;
        let ended = std::mem::replace(&mut *state, State { branch, ..State::default() });
        drop((state, ended));
        *self.gates.lock() = Gatekeeper::default();
    }

    /// Undoes all that came after `moment`. It waits for nothing, reserves nothing and touches no file.
    pub(super) fn roll_back(&self, state: &mut State, moment: Moment) {
        if moment == state.stack.moment() {
            return;
        }
        if moment < state.log.running_until {
            self.is_merge_abandoned.store(true, Relaxed);
        }
        state.cut(moment, self.budget());
        state.gaps.take_after(moment);
        state.branch += 1;
    }

    /// Says that the last write retired a space.
    pub(super) fn note_retirement(&self) {
        let mut state = self.state.write();
        state.retired_at = Some(state.stack.moment());
        state.log.survey_after = state.log.survey_after.or(state.retired_at);
    }

    /// Whether `space` was retired, and no rollback can bring it back.
    fn is_dead(&self, space: Space) -> Result<bool> {
        let state = self.state.read();
        Ok(state.retired_at.is_some() && state.stack.is_retired(space, state.oldest_moment())?)
    }

    /// Remembers `gap` for later scans, unless the store has since changed in a way that may have filled it.
    pub(super) fn note_gap(&self, gap: &Gap, branch: u64, scanned_at: Moment) -> bool {
        /// A scan is often a few writes behind its store. Reading so many bytes of them is still cheap.
        const MOST_LAG: Moment = 16 << 10;
        let mut state = self.state.write();
        let stays_empty = |top: &Layer| {
            let is_recent = top.slot.start <= scanned_at && top.bound - scanned_at <= MOST_LAG;
            let has_no_value_there = |buffer: &Buffer| {
                let values = buffer.writes(scanned_at, top.bound).filter(|(_, write)| !write.change.is_deletion());
                !values
                    .map(|(_, write)| write.space.flatten(write.key))
                    .any(|key| *gap.start <= *key && *key < *gap.end)
            };
            is_recent && top.slot.with_buffer(has_no_value_there) == Some(true)
        };
        let is_current = state.branch == branch
            && (state.stack.moment() == scanned_at || state.stack.top.as_ref().is_some_and(stays_empty));
        is_current && state.gaps.note(gap.clone(), self.budget())
    }
}
