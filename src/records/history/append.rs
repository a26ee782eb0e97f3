//! The write path: a few records at a time, all or nothing.

use std::sync::Arc;

use super::History;
use super::gaps::Gaps;
use crate::budget::{CancelToken, Purpose, Reservation, Share};
use crate::error::{Error, Result};
use crate::records::buffer::{Buffer, Forecast, TableHint};
use crate::records::change::Writes;
use crate::records::layers::{Layer, Slot};
use crate::records::space::Space;
use crate::records::spill::{Gate, GateHint, Gatekeeper, gated_keys};

/// The least that a buffer reserves at a time. It takes more as it grows, up to a chunk.
const LEAST_STEP_BYTES: usize = 512;
/// A store with no more than this in memory may use the budget's headroom.
const SMALL_STORE_BYTES: usize = 16 << 10;
const MOST_PREFETCHED_GATES: usize = 12;
const LEAST_FULL_BYTES: usize = 64 << 10;
/// Large buffers make few layers, which matters only if they overlap. So keys that come in order go to small ones,
/// which are still in the cache when they spill, and which several threads can share out.
const RISING_FULL_BYTES: usize = 4 << 20;

/// What the thread that writes to a store knows without its lock.
#[derive(Default)]
pub(in crate::records) struct Writer {
    /// Of the buffer that was written to last.
    pub table: TableHint,
    /// Of the gate before the newest spills. None until there is a layer to look in.
    pub gate: Option<GateHint>,
    pub older_gates: Vec<GateHint>,
    /// The space of the last ordinary write, if its lane is likely to take the next key without a search.
    pub streaming: Option<Space>,
    /// From the last buffer, if it filled.
    forecast: Option<Forecast>,
    /// About how many keys the last buffer will put in a gate.
    gated_keys: u64,
}

enum Attempt {
    Written,
    Lacks {
        bytes: usize,
    },
    /// As `Lacks`, in a nearly full buffer, while the one before it is still on its way to disk.
    LacksAheadOfSpill {
        bytes: usize,
        forecast: Forecast,
    },
    NeedsAnotherBuffer,
    Damaged(Error),
}

impl History {
    /// Applies all of `writes`, at least one, or none. The caller has checked their sizes.
    #[inline]
    pub(in crate::records) fn write<'a>(
        self: &Arc<Self>,
        writes: impl Writes<'a>,
        writer: &mut Writer,
        cancel: &CancelToken,
    ) -> Result<()> {
        let (mut deposit, mut has_absorbed) = (None, false);
        loop {
            match self.append(writes.clone(), &mut deposit, writer) {
                Attempt::Written => return Ok(()),
                Attempt::Damaged(error) => return Err(error),
                // With no lock held, since making room may spill this very buffer.
                Attempt::Lacks { bytes } => deposit = Some(self.reserve_step(bytes, cancel)?),
                Attempt::LacksAheadOfSpill { bytes, forecast } => {
                    let (purpose, bytes) = self.next_step(bytes, cancel)?;
                    deposit = self.budget().try_reserve_for(purpose, bytes);
                    // Better to have it ready for the next spill than to wait for the last one's memory.
                    if deposit.is_none() {
                        writer.forecast = Some(forecast);
                        return self.write_to_new_buffer(writes, writer, cancel);
                    }
                }
                Attempt::NeedsAnotherBuffer => {
                    deposit = None;
                    if std::mem::replace(&mut has_absorbed, true) || !self.absorb_small_buffers() {
                        return self.write_to_new_buffer(writes, writer, cancel);
                    }
                }
            }
        }
    }

    #[inline]
    fn append<'a>(&self, writes: impl Writes<'a>, deposit: &mut Option<Reservation>, writer: &mut Writer) -> Attempt {
        let state = &mut *self.state.write();
        if let Some(error) = state.log.damage.take() {
            return Attempt::Damaged(error);
        }
        let Some(top) = &mut state.stack.top else { return Attempt::NeedsAnotherBuffer };
        if top.slot.is_written_by(self) {
            top.unpin();
        }
        let Some(mut buffer) = top.slot.open_buffer(self) else { return Attempt::NeedsAnotherBuffer };
        let highest_pin = top.slot.highest_pin();
        if buffer.end() > top.bound {
            // A rollback only lowered the bound. What it hid can go, unless a snapshot or fork still sees it.
            if highest_pin > top.bound {
                return Attempt::NeedsAnotherBuffer;
            }
            buffer.truncate(top.bound);
        }
        if buffer.is_full() {
            (writer.forecast, writer.gated_keys) = (Some(buffer.forecast()), gated_keys(&buffer));
            top.slot.note_buffer_bytes(buffer.memory_bytes());
            return Attempt::NeedsAnotherBuffer;
        }
        if deposit.is_some() {
            deposit.take().into_iter().for_each(|deposit| buffer.deposit(deposit));
        }
        let written = buffer.write(writes.clone(), highest_pin.max(state.marks.last().map_or(0, |mark| mark.moment)));
        top.slot.note_buffer_bytes(buffer.memory_bytes());
        (top.bound, writer.table) = (buffer.end(), buffer.table_hint());
        if let Err(bytes) = written {
            writer.gated_keys = gated_keys(&buffer);
            let is_ahead = state.stack.closed.layers.last().is_some_and(|layer| layer.slot.is_leaving_memory());
            return match is_ahead && buffer.is_nearly_full() {
                true => Attempt::LacksAheadOfSpill { bytes, forecast: buffer.forecast() },
                false => Attempt::Lacks { bytes },
            };
        }
        if writes.len() == 1 {
            writer.streaming = writes.clone().map(|write| write.space).find(|&space| buffer.is_streaming(space));
        }
        if !state.gaps.is_empty() {
            self.fill_gaps(&mut state.gaps, writes);
        }
        Attempt::Written
    }

    #[inline(never)]
    pub(super) fn fill_gaps<'a>(&self, gaps: &mut Gaps, writes: impl Writes<'a>) {
        let values = writes.filter(|write| !write.change.is_deletion());
        values.for_each(|write| gaps.split_at(&write.space.flatten(write.key), self.budget()));
    }

    /// A buffer becomes a layer only once it holds something: savepoints rely on no layer being empty.
    #[cold]
    fn write_to_new_buffer<'a>(
        self: &Arc<Self>,
        writes: impl Writes<'a>,
        writer: &mut Writer,
        cancel: &CancelToken,
    ) -> Result<()> {
        self.state.write().close_top(self.budget());
        self.budget().expect_more_from_host();
        let (start, forecast) = (self.state.read().stack.moment(), writer.forecast.take());
        // An empty store has no closed layer to spill, merge or put behind a gate.
        if start > 0 {
            self.prepare_gate(writer, cancel);
            self.see_to_closed_layers(cancel)?;
        }
        let mut buffer = Box::new(Buffer::new(self.budget(), start, self.full_bytes(forecast), forecast));
        let lacking = buffer.write(writes.clone(), 0).expect_err("a new buffer has no memory");
        buffer.deposit(self.reserve_step(lacking, cancel)?);
        buffer.write(writes.clone(), 0).expect("it has what it asked for");
        let (state, bound) = (&mut *self.state.write(), buffer.end());
        (writer.table, writer.gated_keys) = (buffer.table_hint(), 0);
        state.stack.top = Some(Layer::unpinned(Slot::in_memory(buffer, Arc::downgrade(self) as _), bound));
        if !state.gaps.is_empty() {
            self.fill_gaps(&mut state.gaps, writes);
        }
        Ok(())
    }

    /// The size at which the next buffer stops taking writes.
    pub(super) fn full_bytes(&self, forecast: Option<Forecast>) -> usize {
        let (budget, has_spilled) = (self.budget(), self.state.read().stack.has_spilled());
        // With a thread, one buffer fills while another is written.
        let buffers = if budget.settings().background_threads > 0 { 2 } else { 1 };
        let mut bytes = budget.room_for_buffers() / buffers;
        if has_spilled {
            // A layer must be small enough to shed its dead records in the part of a quota that is kept for that.
            bytes = budget.quota_bytes().map_or(bytes, |quota| bytes.min(usize::try_from(quota / 16).unwrap_or(bytes)));
            bytes = forecast.filter(|forecast| forecast.is_rising).map_or(bytes, |_| bytes.min(RISING_FULL_BYTES));
        }
        bytes.max(LEAST_FULL_BYTES).min(budget.settings().buffer_bytes)
    }

    /// Takes a gate's memory now, since a spill cannot wait for any.
    fn prepare_gate(&self, writer: &mut Writer, cancel: &CancelToken) {
        let budget = self.budget();
        if self.gates.lock().hint().is_none() && writer.gated_keys > 0 {
            // A store that fits its budget must not spill for the sake of a gate.
            let has_spilled = self.state.read().stack.has_spilled();
            if budget.room_in(Share::Gates) < Gate::wanted_bytes(writer.gated_keys, budget) {
                self.gates_in_use().iter().for_each(|gate| gate.store(budget));
            }
            let reserve = |bytes| match has_spilled {
                true => budget.reserve_for(Purpose::Optional, bytes, cancel).ok(),
                false => budget.try_reserve(bytes),
            };
            let keeper = Gatekeeper::new(Gate::new(writer.gated_keys, budget, reserve), budget);
            *self.gates.lock() = keeper;
        }
        writer.gate = self.gates.lock().hint().or(writer.gate);
        let older = self.gates_in_use().into_iter().map(|gate| gate.hint()).filter(|&hint| Some(hint) != writer.gate);
        writer.older_gates = older.take(MOST_PREFETCHED_GATES).collect();
    }

    fn gates_in_use(&self) -> Vec<Arc<Gate>> {
        self.state.read().stack.closed.bands.iter().filter_map(|band| band.gate.clone()).collect()
    }

    #[cold]
    fn reserve_step(self: &Arc<Self>, bytes: usize, cancel: &CancelToken) -> Result<Reservation> {
        let (purpose, bytes) = self.next_step(bytes, cancel)?;
        self.budget().reserve_for(purpose, bytes, cancel)
    }

    /// What to ask for when the buffer lacks `bytes`.
    #[cold]
    fn next_step(self: &Arc<Self>, bytes: usize, cancel: &CancelToken) -> Result<(Purpose, usize)> {
        let budget = self.budget();
        if budget.settings().background_threads == 0 {
            self.drop_dead_records(cancel)?;
            budget.empty_trash();
        }
        let state = self.state.read();
        let top_bytes = state.stack.top.as_ref().map_or(0, |top| top.slot.buffer_bytes());
        let bytes = bytes + (top_bytes / 16).clamp(LEAST_STEP_BYTES, budget.settings().chunk_bytes);
        let own = state.stack.layers().take_while(|layer| layer.slot.start >= state.forked_at);
        let is_small = bytes + own.map(|layer| layer.slot.buffer_bytes()).sum::<usize>() <= SMALL_STORE_BYTES;
        Ok((if is_small { Purpose::SmallBuffer } else { Purpose::Buffer }, bytes))
    }
}
