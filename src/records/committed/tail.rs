//! The records of the commits that are in the log, in buffers of their own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::layers::CommittedLayers;
use crate::budget::sync::AtomicU64;
use crate::budget::{Budget, CancelToken, Purpose, Reservation};
use crate::error::Result;
use crate::records::buffer::Buffer;
use crate::records::change::{Change, Write};
use crate::records::layers::{Layer, Slot, SlotWriter};
use crate::records::space::{Moment, Space};
use crate::records::spill::GateColumn;

/// A tail with no more than this in memory may use the budget's headroom.
const SMALL_BYTES: usize = 16 << 10;

/// The last moment that has been written, which a spill must keep although no reader has pinned it yet.
struct Present(AtomicU64);

impl SlotWriter for Present {
    fn moments_in(&self, _: &Slot) -> Vec<Moment> {
        vec![self.0.load(Relaxed)]
    }

    fn gate_column(&self, _: u64) -> Option<GateColumn> {
        None
    }

    fn note_spill(self: Arc<Self>) {}
}

/// One thread at a time writes to it. Readers have [`CommittedLayers`], which no write changes.
pub(crate) struct Tail {
    budget: Budget,
    /// Oldest first.
    closed: Vec<Layer>,
    open: Option<Arc<Slot>>,
    present: Arc<Present>,
}

impl Tail {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), closed: Vec::new(), open: None, present: Arc::new(Present(AtomicU64::new(0))) }
    }

    /// Goes on from the tail of `layers`, whatever has been written since.
    pub(crate) fn go_on_from(&mut self, layers: &CommittedLayers) {
        (self.closed, self.open) = (layers.logged.clone(), None);
        self.present.0.store(layers.moment, Relaxed);
    }

    /// What has been written so far, over the stored layers of `layers`.
    pub(crate) fn over(&self, layers: &CommittedLayers) -> CommittedLayers {
        let moment = self.present.0.load(Relaxed);
        let open = self.open.clone().map(|slot| Layer::pinned(slot, moment));
        layers.with_tail(self.closed.iter().cloned().chain(open).collect(), moment)
    }

    /// Whether it has outgrown its share of memory, or has had to spill more than once.
    pub(crate) fn is_crowded(&self) -> bool {
        self.closed.len() > 2 || self.memory_bytes() > self.budget.capacity_bytes() / 8
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.closed.iter().map(|layer| &layer.slot).chain(&self.open).map(|slot| slot.buffer_bytes()).sum()
    }

    /// A failure leaves the earlier writes, which [`Tail::go_on_from`] can undo.
    pub(crate) fn write(&mut self, space: Space, key: &[u8], change: Change<'_>) -> Result<()> {
        let (write, mut deposit) = (std::iter::once(Write { space, key, change, hash: None }), None);
        while let Some(slot) = &self.open {
            let Some(mut buffer) = slot.open_buffer(&*self.present).filter(|buffer| !buffer.is_full()) else { break };
            deposit.take().into_iter().for_each(|deposit| buffer.deposit(deposit));
            let written = buffer.write(write.clone(), slot.highest_pin());
            slot.note_buffer_bytes(buffer.memory_bytes());
            self.present.0.store(buffer.end(), Relaxed);
            drop(buffer);
            let Err(lacking) = written else { return Ok(()) };
            // With no lock held, since making room may spill this very buffer.
            deposit = Some(self.reserve(lacking)?);
        }
        drop(deposit);
        let start = self.present.0.load(Relaxed);
        self.closed.extend(self.open.take().map(|slot| Layer::pinned(slot, start)));
        let mut buffer = Box::new(Buffer::new(&self.budget, start, self.budget.settings().buffer_bytes, None));
        while let Err(lacking) = buffer.write(write.clone(), 0) {
            buffer.deposit(self.reserve(lacking)?);
        }
        self.present.0.store(buffer.end(), Relaxed);
        self.open = Some(Slot::in_memory(buffer, Arc::downgrade(&self.present) as _));
        Ok(())
    }

    fn reserve(&self, lacking: usize) -> Result<Reservation> {
        let held = self.memory_bytes();
        let bytes = lacking + (held / 16).clamp(512, self.budget.settings().chunk_bytes);
        let purpose = if held + bytes <= SMALL_BYTES { Purpose::SmallBuffer } else { Purpose::Buffer };
        self.budget.reserve_for(purpose, bytes, &CancelToken::new())
    }
}
