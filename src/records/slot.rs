//! A slot holds a stretch of a store's history: first as a buffer, then as the runs that replace it.
//!
//! Stores, forks, snapshots and scans share slots. Any thread may spill one, and all of them see the swap.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::buffer::Buffer;
use super::pins::{Pin, Pins};
use super::runs::RunSet;
use super::spill::spill_buffer;
use super::{Lookup, Probe, Seq, Space, StoreId};
use crate::budget::{CancelToken, JobKind, Offer, Reclaim, Urgency, note_steps};
use crate::error::Result;
use crate::run::key_prefix;

pub(super) struct Slot {
    runs: OnceLock<RunSet>,
    /// The slot holds what was written after this moment.
    pub start: Seq,
    /// How many merges its records have been through.
    pub level: u8,
    /// The only store that may append to the buffer.
    writer: Option<StoreId>,
    pins: Arc<Pins>,
    /// Emptied only after `runs` is set.
    buffer: RwLock<Option<Buffer>>,
    buffer_bytes: AtomicUsize,
    spill_turn: Mutex<()>,
    queued: AtomicBool,
}

pub(super) enum Contents<'a> {
    Buffer(MappedRwLockReadGuard<'a, Buffer>),
    Runs(&'a RunSet),
}

impl Contents<'_> {
    /// Starts loading what [`Contents::get`] will need first.
    #[inline]
    pub(super) fn prefetch(&self, probe: &Probe<'_>) {
        match self {
            Self::Buffer(buffer) => buffer.table_hint().prefetch(probe.hash),
            Self::Runs(runs) => runs.prefetch(probe),
        }
    }

    /// Appends the value to `out`, if there is one of each.
    #[inline]
    pub(super) fn get(&self, probe: &Probe<'_>, bound: Seq, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        match self {
            Self::Buffer(buffer) => Ok(buffer.get(probe, bound, out)),
            Self::Runs(runs) => runs.get(probe, bound, out),
        }
    }
}

impl Slot {
    fn new(
        start: Seq,
        level: u8,
        writer: Option<StoreId>,
        runs: OnceLock<RunSet>,
        buffer: Option<Buffer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            runs,
            start,
            level,
            writer,
            pins: Arc::default(),
            buffer_bytes: AtomicUsize::new(buffer.as_ref().map_or(0, Buffer::memory_bytes)),
            buffer: RwLock::new(buffer),
            spill_turn: Mutex::new(()),
            queued: AtomicBool::new(false),
        })
    }

    pub(super) fn in_memory(buffer: Buffer, writer: StoreId) -> Arc<Self> {
        let budget = buffer.budget().clone();
        let slot = Self::new(buffer.start(), 0, Some(writer), OnceLock::new(), Some(buffer));
        budget.register(Arc::downgrade(&slot) as _);
        slot
    }

    pub(super) fn merged(start: Seq, level: u8, runs: RunSet) -> Arc<Self> {
        Self::new(start, level, None, OnceLock::from(runs), None)
    }

    #[inline]
    pub(super) fn runs(&self) -> Option<&RunSet> {
        self.runs.get()
    }

    #[inline]
    pub(super) fn contents(&self) -> Contents<'_> {
        if self.runs().is_none()
            && let Ok(buffer) = RwLockReadGuard::try_map(self.buffer.read(), Option::as_ref)
        {
            return Contents::Buffer(buffer);
        }
        Contents::Runs(self.runs().expect("a buffer goes only when its runs have come"))
    }

    /// The buffer, if `writer` may still change it.
    #[inline]
    pub(super) fn open_buffer(&self, writer: StoreId) -> Option<MappedRwLockWriteGuard<'_, Buffer>> {
        // A spill holds the read lock for its whole length, and the writer has better things to do than wait.
        if self.writer != Some(writer) || self.spill_turn.is_locked() {
            return None;
        }
        RwLockWriteGuard::try_map(self.buffer.write(), |buffer| buffer.as_mut().filter(|_| self.runs().is_none())).ok()
    }

    #[inline]
    pub(super) fn buffer_bytes(&self) -> usize {
        self.buffer_bytes.load(Ordering::Relaxed)
    }

    /// Called with the buffer locked.
    #[inline]
    pub(super) fn note_buffer_bytes(&self, bytes: usize) {
        self.buffer_bytes.store(bytes, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn highest_pin(&self) -> Seq {
        self.pins.highest()
    }

    /// Keeps what is visible at `seq`. Runs never change, so they need no pin.
    #[inline]
    pub(super) fn pin(&self, seq: Seq) -> Option<Pin> {
        self.runs().is_none().then(|| self.pins.pin(seq))
    }

    /// Visits each space with one or more prefixes. None of its keys here is above the highest of them.
    pub(super) fn for_each_highest_prefix(&self, mut visit: impl FnMut(Space, u64)) {
        match self.contents() {
            Contents::Buffer(buffer) => buffer.lanes().for_each(|(_, lane)| visit(lane.space, lane.highest_prefix())),
            Contents::Runs(runs) => runs.all().iter().for_each(|run| visit(run.space, key_prefix(run.last_key()))),
        }
    }

    /// Each space with a number of its keys. A space may come more than once, and rolled-back keys may count.
    pub(super) fn key_counts(&self) -> Vec<(Space, u64)> {
        match self.contents() {
            Contents::Buffer(buffer) => buffer.lanes().map(|(_, lane)| (lane.space, lane.keys)).collect(),
            Contents::Runs(runs) => runs.all().iter().map(|run| (run.space, run.run.layout().keys)).collect(),
        }
    }

    /// Moves the buffer to disk, or waits for the thread that is doing so. A failure leaves it as it was.
    pub(super) fn spill(&self, stop: &dyn Fn() -> Result<()>) -> Result<()> {
        let _turn = loop {
            if let Some(turn) = self.spill_turn.try_lock_for(CancelToken::POLL) {
                break turn;
            }
            stop()?;
        };
        self.queued.store(false, Ordering::Relaxed);
        if let Contents::Buffer(buffer) = self.contents() {
            // Set under the read lock, so that no write can come between the copy and the swap.
            let runs = spill_buffer(&buffer, &self.pins, stop)?;
            self.runs.get_or_init(|| runs);
        }
        let buffer = self.buffer.write().take();
        drop(buffer);
        self.note_buffer_bytes(0);
        Ok(())
    }

    /// A failure goes unreported here: the next call that needs the room tries again, and gets the error.
    pub(super) fn spill_in_background(self: &Arc<Self>, budget: &crate::Budget) {
        if self.queued.swap(true, Ordering::Relaxed) {
            return;
        }
        let slot = Arc::downgrade(self);
        budget.submit(JobKind::Awaited, move || {
            let Some(slot) = slot.upgrade() else { return };
            let abandoned = || if Arc::strong_count(&slot) == 1 { Err(CancelToken::error()) } else { Ok(()) };
            let _ = slot.spill(&abandoned);
        });
    }
}

impl Reclaim for Slot {
    fn offer(&self) -> Option<Offer> {
        let urgency = match (self.spill_turn.is_locked(), self.queued.load(Ordering::Relaxed)) {
            (true, _) => Urgency::Wait,
            (false, true) => Urgency::Queued,
            (false, false) => Urgency::Spill,
        };
        Some(Offer { urgency, bytes: self.buffer_bytes() }).filter(|offer| offer.bytes > 0)
    }

    fn reclaim(self: Arc<Self>, cancel: &CancelToken) -> Result<()> {
        self.spill(&|| cancel.check())
    }
}

/// A slot as one reader sees it: up to a moment, and no further.
pub(super) struct Layer {
    pub slot: Arc<Slot>,
    pub bound: Seq,
    /// The layer that a store is appending to has none, since a buffer's end is always kept.
    pub pin: Option<Pin>,
}

impl Layer {
    #[inline]
    pub(super) fn pinned(slot: Arc<Slot>, bound: Seq) -> Self {
        note_steps(1);
        Self { pin: slot.pin(bound), slot, bound }
    }
}

impl Clone for Layer {
    #[inline]
    fn clone(&self) -> Self {
        Self::pinned(self.slot.clone(), self.bound)
    }
}
