//! The write path: a few records at a time, all or nothing.

use super::buffer::{Buffer, Parts};
use super::probe::table_hash;
use super::slot::{Layer, Slot};
use super::{Records, Space};
use crate::budget::Reservation;
use crate::error::Result;

/// The least that a buffer reserves at a time. It takes more as it grows, up to a chunk.
const LEAST_STEP_BYTES: usize = 2 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub space: Space,
    pub key: &'a [u8],
    pub change: Change<'a>,
    pub(super) hash: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Put(Parts<'a>),
    Delete,
    /// Only in a space of counts.
    Add(i64),
}

impl<'a> Change<'a> {
    #[inline]
    pub(crate) fn to(value: Option<&'a [u8]>) -> Self {
        value.map_or(Self::Delete, |value| Self::Put(Parts(&[], value)))
    }

    #[inline]
    pub(super) fn value_len(self) -> usize {
        match self {
            Self::Put(value) => value.len(),
            Self::Delete => 0,
            Self::Add(_) => size_of::<i64>(),
        }
    }
}

enum Attempt {
    Written,
    Lacks { bytes: usize },
    NeedsAnotherBuffer,
}

impl Records {
    #[inline]
    pub(crate) fn write_one(&mut self, space: Space, key: &[u8], change: Change<'_>) -> Result<()> {
        let hash = table_hash(space, key);
        self.table.prefetch(hash);
        self.write(std::iter::once(Write { space, key, change, hash }))
    }

    /// Applies all of `writes`, at least one, or none. The caller has checked their sizes.
    #[inline]
    pub(crate) fn write<'a>(&mut self, writes: impl ExactSizeIterator<Item = Write<'a>> + Clone) -> Result<()> {
        self.view.cancel.check()?;
        self.collect_merge()?;
        let (mut deposit, mut _passing) = (None, None);
        loop {
            match self.append(writes.clone(), deposit.take()) {
                Attempt::Written => return Ok(()),
                // With no lock held, since making room may spill this very buffer.
                Attempt::Lacks { bytes } => {
                    _passing = None;
                    if self.view.sealed.is_outdated() {
                        self.view.set_sealed(self.view.sealed.layers.clone());
                    }
                    deposit = Some(self.reserve_step(bytes)?);
                    _passing = Some(self.view.budget().passing());
                }
                Attempt::NeedsAnotherBuffer => {
                    _passing = None;
                    return self.write_to_new_buffer(writes);
                }
            }
        }
    }

    #[inline]
    fn append<'a>(
        &mut self,
        writes: impl ExactSizeIterator<Item = Write<'a>> + Clone,
        deposit: Option<Reservation>,
    ) -> Attempt {
        let Some(Layer { slot, bound, pin }) = &mut self.view.top else { return Attempt::NeedsAnotherBuffer };
        let Some(mut buffer) = slot.open_buffer(self.id) else { return Attempt::NeedsAnotherBuffer };
        if buffer.end() > *bound {
            // A rollback only lowered the bound. What it hid can go, unless a snapshot or fork still sees it.
            if slot.highest_pin() > *bound {
                return Attempt::NeedsAnotherBuffer;
            }
            buffer.truncate(*bound);
        }
        if buffer.is_full() {
            // Taken now, since by the time of the first spill there is no memory to spare.
            buffer.gate();
            self.forecast = buffer.forecast(self.view.sealed.layers.iter().any(|layer| layer.slot.runs().is_some()));
            return Attempt::NeedsAnotherBuffer;
        }
        *pin = None;
        deposit.into_iter().for_each(|deposit| buffer.deposit(deposit));
        let written = buffer.write(writes, slot.highest_pin());
        slot.note_buffer_bytes(buffer.memory_bytes());
        (*bound, self.table) = (buffer.end(), buffer.table_hint());
        written.map_or_else(|bytes| Attempt::Lacks { bytes }, |()| Attempt::Written)
    }

    /// A buffer becomes a layer only once it holds something: savepoints rely on the top layer never being empty.
    #[cold]
    fn write_to_new_buffer<'a>(&mut self, writes: impl ExactSizeIterator<Item = Write<'a>> + Clone) -> Result<()> {
        self.seal_top()?;
        let mut buffer = Buffer::new(
            self.view.budget(),
            self.view.seq(),
            std::mem::take(&mut self.forecast),
            self.gatekeeper.clone(),
        );
        let lacking = buffer.write(writes.clone(), 0).expect_err("a new buffer has no memory");
        buffer.deposit(self.reserve_step(lacking)?);
        let _passing = self.view.budget().passing();
        buffer.write(writes, 0).expect("it has what it asked for");
        self.view.top = Some(Layer { bound: buffer.end(), slot: Slot::in_memory(buffer, self.id), pin: None });
        Ok(())
    }

    #[cold]
    fn reserve_step(&self, bytes: usize) -> Result<Reservation> {
        let budget = self.view.budget();
        let size = self.view.top.as_ref().map_or(0, |top| top.slot.buffer_bytes());
        let step = (size / 16).clamp(LEAST_STEP_BYTES, budget.settings().chunk_bytes);
        budget.reserve(bytes + step, &self.view.cancel)
    }
}
