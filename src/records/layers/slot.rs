//! A slot holds a stretch of a store's history: first as a buffer, then as the runs that replace it.
//!
//! Stores, forks, snapshots and scans share slots. Any thread may spill one, and all of them see the swap.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::pins::Pins;
use crate::budget::sync::{AtomicBool, AtomicUsize, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard, take_turn};
use crate::budget::{Budget, CancelToken, Offer, Reclaim, Stop, TempUse, Urgency};
use crate::error::{ErrorKind, Result};
use crate::records::buffer::Buffer;
use crate::records::space::{Moment, Space};
use crate::records::spill::{GateColumn, RunSet, Wanted, gated_keys, spill_buffer};

/// The store that fills a slot's buffer. It is called with no lock held but the slot's turn to spill.
pub(in crate::records) trait SlotWriter: Send + Sync {
    /// The moments in `slot` that it can read at without a pin: its savepoints, and the present.
    fn moments_in(&self, slot: &Slot) -> Vec<Moment>;

    /// Where in the store's gate a spill of so many keys goes, if there is a gate.
    fn gate_column(&self, keys: u64) -> Option<GateColumn>;

    /// Says that one of its buffers has been replaced by runs.
    fn note_spill(self: Arc<Self>);
}

enum Memory {
    Open(Box<Buffer>),
    /// Readers go on while it is written out, and the writer starts another buffer rather than wait.
    Spilling(Arc<Frozen>),
    /// Only once the runs have come.
    Gone,
}

struct Frozen(Box<Buffer>);

/// A spill that met the quota. It is not tried again until there is more room, or less to keep.
#[derive(Clone, Copy)]
struct Refusal {
    room_bytes: u64,
    pins: (usize, Option<Moment>),
}

pub(in crate::records) struct Slot {
    runs: OnceLock<RunSet>,
    /// The slot holds what was written after this moment.
    pub start: Moment,
    memory: RwLock<Memory>,
    writer: Option<Weak<dyn SlotWriter>>,
    pub(super) pins: Pins,
    /// Its share of what reads have lost by crossing many layers.
    pub wasted_probes: AtomicU64,
    buffer_bytes: AtomicUsize,
    spill_turn: Mutex<Option<Refusal>>,
    is_queued: AtomicBool,
    budget: Budget,
}

/// A lock on a slot that has a buffer.
pub(in crate::records) struct BufferGuard<G>(G);

impl<G: Deref<Target = Memory>> Deref for BufferGuard<G> {
    type Target = Buffer;

    #[inline]
    fn deref(&self) -> &Buffer {
        match &*self.0 {
            Memory::Open(buffer) => buffer,
            Memory::Spilling(frozen) => &frozen.0,
            Memory::Gone => unreachable!("the guard was made for a buffer"),
        }
    }
}

impl<G: DerefMut<Target = Memory>> DerefMut for BufferGuard<G> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Buffer {
        let Memory::Open(buffer) = &mut *self.0 else { unreachable!("the guard was made for an open buffer") };
        buffer
    }
}

pub(in crate::records) enum Contents<'a, B> {
    Buffer(B),
    Runs(&'a RunSet),
}

impl Slot {
    fn new(
        budget: &Budget,
        start: Moment,
        runs: OnceLock<RunSet>,
        memory: Memory,
        writer: Option<Weak<dyn SlotWriter>>,
    ) -> Arc<Self> {
        let buffer_bytes = if let Memory::Open(buffer) = &memory { buffer.memory_bytes() } else { 0 };
        let slot = Arc::new(Self {
            runs,
            start,
            memory: RwLock::new(memory),
            writer,
            pins: Pins::default(),
            wasted_probes: AtomicU64::new(0),
            buffer_bytes: AtomicUsize::new(buffer_bytes),
            spill_turn: Mutex::new(None),
            is_queued: AtomicBool::new(false),
            budget: budget.clone(),
        });
        budget.register(Arc::downgrade(&slot) as _);
        slot
    }

    pub(in crate::records) fn in_memory(buffer: Box<Buffer>, writer: Weak<dyn SlotWriter>) -> Arc<Self> {
        Self::new(&buffer.budget().clone(), buffer.start(), OnceLock::new(), Memory::Open(buffer), Some(writer))
    }

    pub(in crate::records) fn on_disk(budget: &Budget, start: Moment, runs: RunSet) -> Arc<Self> {
        Self::new(budget, start, OnceLock::from(runs), Memory::Gone, None)
    }

    #[inline]
    pub(in crate::records) fn runs(&self) -> Option<&RunSet> {
        self.runs.get()
    }

    #[inline]
    pub(in crate::records) fn contents(&self) -> Contents<'_, impl Deref<Target = Buffer>> {
        let memory =
            self.runs().is_none().then(|| self.memory.read()).filter(|memory| !matches!(**memory, Memory::Gone));
        match memory {
            Some(memory) => Contents::Buffer(BufferGuard::<RwLockReadGuard<'_, _>>(memory)),
            None => Contents::Runs(self.runs().expect("a buffer goes only when its runs have come")),
        }
    }

    /// What `read` finds in the buffer, if there still is one.
    #[inline]
    pub(in crate::records) fn with_buffer<T>(&self, read: impl FnOnce(&Buffer) -> T) -> Option<T> {
        if let Contents::Buffer(buffer) = self.contents() { Some(read(&buffer)) } else { None }
    }

    #[inline]
    pub(in crate::records) fn is_written_by(&self, writer: &dyn SlotWriter) -> bool {
        self.writer.as_ref().is_some_and(|own| std::ptr::addr_eq(own.as_ptr(), writer))
    }

    /// The buffer, if `writer` may still change it.
    #[inline]
    pub(in crate::records) fn open_buffer(
        &self,
        writer: &dyn SlotWriter,
    ) -> Option<impl DerefMut<Target = Buffer> + use<'_>> {
        let memory: RwLockWriteGuard<'_, _> = self.is_written_by(writer).then(|| self.memory.write())?;
        matches!(*memory, Memory::Open(_)).then_some(BufferGuard(memory))
    }

    #[inline]
    pub(in crate::records) fn buffer_bytes(&self) -> usize {
        self.buffer_bytes.load(Relaxed)
    }

    /// Called with the buffer locked.
    #[inline]
    pub(in crate::records) fn note_buffer_bytes(&self, bytes: usize) {
        self.buffer_bytes.store(bytes, Relaxed);
    }

    #[inline]
    pub(in crate::records) fn highest_pin(&self) -> Moment {
        self.pins.highest()
    }

    /// Runs `write` on the buffer, if there is one, while no write can change it and no lock on it is held.
    fn frozen<T>(&self, write: impl FnOnce(&Buffer) -> Result<T>) -> Result<Option<T>> {
        let mut memory = self.memory.write();
        let frozen = match std::mem::replace(&mut *memory, Memory::Gone) {
            Memory::Open(buffer) => Arc::new(Frozen(buffer)),
            Memory::Spilling(frozen) => frozen,
            Memory::Gone => return Ok(None),
        };
        *memory = Memory::Spilling(frozen.clone());
        drop(memory);
        let written = write(&frozen.0);
        let mut memory = self.memory.write();
        *memory = Memory::Gone;
        // After a failure the buffer takes writes again, so that a rollback can free its end.
        if self.runs().is_none() {
            *memory = Arc::try_unwrap(frozen).map_or_else(Memory::Spilling, |Frozen(buffer)| Memory::Open(buffer));
        } else {
            drop((memory, frozen));
            self.note_buffer_bytes(0);
        }
        written.map(Some)
    }

    fn write_runs(
        &self,
        buffer: &Buffer,
        dead_spaces: &[Space],
        refusal: &mut Option<Refusal>,
        stop: Stop<'_>,
    ) -> Result<RunSet> {
        let (budget, writer) = (&self.budget, || self.writer.as_ref().and_then(Weak::upgrade));
        let workspace = budget.workspace(stop)?;
        buffer.sort();
        // Read after the sort, by when the statement that filled the buffer has often released its savepoint. The
        // writer's come first: one that it gives up meanwhile has become a pin by then, if it is still read at.
        let mut pins = writer().map_or_else(Vec::new, |writer| writer.moments_in(self));
        self.pins.append_to(&mut pins);
        pins.retain(|&pin| pin <= buffer.end());
        pins.sort_unstable();
        pins.dedup();
        let summary = (pins.len(), pins.last().copied());
        if refusal.is_some_and(|last| last.pins == summary && budget.temp_room_bytes(TempUse::Spill) <= last.room_bytes)
        {
            return Err(budget.quota_error());
        }
        let gate = writer().and_then(|writer| writer.gate_column(gated_keys(buffer)));
        spill_buffer(buffer, workspace, Wanted { pins, dead_spaces, gate }, stop).inspect_err(|error| {
            budget.empty_trash();
            let room_bytes = budget.temp_room_bytes(TempUse::Spill);
            *refusal = (error.kind() == ErrorKind::TempQuota).then_some(Refusal { room_bytes, pins: summary });
        })
    }

    /// Moves the buffer to disk, or waits for the thread that is doing so. A failure leaves it as it was.
    pub(in crate::records) fn spill(&self, stop: Stop<'_>) -> Result<()> {
        let mut turn = take_turn(&self.spill_turn, stop)?;
        self.is_queued.store(false, Relaxed);
        let spilled = self.frozen(|buffer| {
            let runs = self.write_runs(buffer, &[], &mut turn, stop)?;
            self.runs.get_or_init(|| runs);
            Ok(())
        })?;
        drop(turn);
        spilled.and_then(|()| self.writer.as_ref()?.upgrade()).into_iter().for_each(SlotWriter::note_spill);
        Ok(())
    }

    /// Runs with all of the buffer but `dead_spaces`, for a store that no longer needs this slot itself.
    pub(in crate::records) fn copy_without(&self, dead_spaces: &[Space], stop: Stop<'_>) -> Result<Option<RunSet>> {
        let _turn = take_turn(&self.spill_turn, stop)?;
        self.frozen(|buffer| self.write_runs(buffer, dead_spaces, &mut None, stop))
    }

    /// As [`Slot::spill`], but under a quota all stores give up their dead data before this one is refused.
    pub(in crate::records) fn spill_after_tidying(self: &Arc<Self>, stop: Stop<'_>) -> Result<()> {
        let is_unwanted = || Arc::strong_count(self) == 1;
        self.budget.tidy_disk_for(self.buffer_bytes() as u64, stop)?;
        loop {
            let error = match self.spill(&|| if is_unwanted() { Err(CancelToken::error()) } else { stop() }) {
                Err(_) if is_unwanted() => return Ok(()),
                Err(error) if error.kind() == ErrorKind::TempQuota => error,
                other => return other,
            };
            // Another spill or a merge may have held the room.
            self.budget.tidy_disk_for(u64::MAX, stop)?;
            let refusal = *take_turn(&self.spill_turn, stop)?;
            let has_no_more_room = |last: Refusal| self.budget.temp_room_bytes(TempUse::Spill) <= last.room_bytes;
            if self.runs().is_none() && !is_unwanted() && refusal.is_some_and(has_no_more_room) {
                return Err(error);
            }
        }
    }

    /// Whether its spill is queued or under way.
    pub(in crate::records) fn is_leaving_memory(&self) -> bool {
        self.buffer_bytes() > 0 && (self.spill_turn.is_locked() || self.is_queued.load(Relaxed))
    }

    /// A failure goes unreported here: the next call that needs the room tries again, and gets the error.
    pub(in crate::records) fn spill_in_background(self: &Arc<Self>) {
        if !self.is_queued.swap(true, Relaxed) {
            let slot = Arc::downgrade(self);
            self.budget.submit(move || {
                let Some(slot) = slot.upgrade() else { return };
                let abandoned = || if Arc::strong_count(&slot) == 1 { Err(CancelToken::error()) } else { Ok(()) };
                let _ = slot.spill_after_tidying(&abandoned);
            });
        }
    }
}

impl Reclaim for Slot {
    fn offer(&self) -> Option<Offer> {
        let offer = match (self.buffer_bytes(), self.runs()) {
            (0, runs) => {
                Offer { urgency: Urgency::Evict, bytes: runs?.all().iter().map(|run| run.run.cached_bytes()).sum() }
            }
            (bytes, _) if self.spill_turn.is_locked() => Offer { urgency: Urgency::Wait, bytes },
            (bytes, _) if self.is_queued.load(Relaxed) => Offer { urgency: Urgency::Queued, bytes },
            (bytes, _) => Offer { urgency: Urgency::Spill, bytes },
        };
        (offer.bytes > 0).then_some(offer)
    }

    fn reclaim(self: Arc<Self>, cancel: &CancelToken) -> Result<()> {
        match self.runs().filter(|_| self.buffer_bytes() == 0) {
            Some(runs) => runs.all().iter().for_each(|run| run.run.evict()),
            None => self.spill_after_tidying(&|| cancel.check())?,
        }
        Ok(())
    }
}
