//! Writing new records first, and seeing afterwards that their unique keys were free.
//!
//! A unique key is looked for in a gate, which is seldom in the processor's cache. Copying the records takes about as
//! long as the gate's line takes to come, so it costs nothing if it is done meanwhile. Both happen under the store's
//! lock and the buffer's, and the bound rises last, so nobody ever sees records that are taken back.

use std::ops::DerefMut;

use super::{History, State};
use crate::error::Result;
use crate::records::buffer::{Buffer, Encoded};
use crate::records::change::{Change, Write, Writes};
use crate::records::layers::{Layer, Stack};
use crate::records::lookup::{Hashes, Probe};
use crate::records::space::{Moment, Space};

/// A record of a set, which may be written only if its key has no value.
#[derive(Clone, Copy)]
pub(in crate::records) struct Claim {
    pub space: Space,
    pub position: usize,
    pub hashes: Hashes,
}

impl Claim {
    #[inline]
    pub(in crate::records) fn key<'a>(&self, set: &'a Encoded) -> &'a [u8] {
        set.key(&set.records[self.position])
    }

    #[inline]
    pub(in crate::records) fn probe<'a>(&self, set: &'a Encoded) -> Probe<'a> {
        Probe::with_hashes(self.space, self.key(set), self.hashes)
    }

    #[inline(always)]
    fn is_held_by(&self, buffer: &Buffer, set: &Encoded) -> bool {
        buffer.may_hold(self.space, self.hashes.table)
            && buffer.get(self.space, self.key(set), self.hashes.table, Moment::MAX).is_held()
    }

    /// Whether gates and the filters of buffers are enough to say that no closed layer has the key.
    #[inline(always)]
    fn is_ruled_out(&self, stack: &Stack) -> bool {
        stack.closed.bands.iter().all(|band| match (&band.gate, self.hashes.filter) {
            (Some(gate), Some(hash)) => !band.ungated.may_hold(self.space) && !gate.admitting(hash).meet(band.columns),
            _ => stack.closed.layers[band.layers.clone()].iter().all(|layer| {
                layer.slot.with_buffer(|buffer| buffer.may_hold(self.space, self.hashes.table)) == Some(false)
            }),
        })
    }

    #[inline(never)]
    fn has_value_at(&self, moment: Moment, stack: &Stack, set: &Encoded) -> Result<bool> {
        Ok(stack.get(&self.probe(set), moment, None)?.is_found())
    }
}

impl History {
    /// Applies all of `set` if its records can be [streamed](Buffer::stream) and no layer has a value for any of
    /// `claims`. Otherwise it applies none, and returns false.
    #[inline]
    pub(in crate::records) fn stream(&self, set: &mut Encoded, tail: &[u8], claims: &[Claim]) -> Result<bool> {
        let state = &mut *self.state.write();
        let Some((top, mut buffer)) = self.open_top(state) else { return Ok(false) };
        let highest_pin = top.slot.highest_pin().max(state.marks.last().map_or(0, |mark| mark.moment));
        if claims.iter().any(|claim| claim.is_held_by(&buffer, set)) || !buffer.stream(set, tail, highest_pin) {
            return Ok(false);
        }
        for claim in claims {
            if claim.is_ruled_out(&state.stack) {
                continue;
            }
            let is_taken = claim.has_value_at(top.slot.start, &state.stack, set);
            if !matches!(is_taken, Ok(false)) {
                buffer.take_back(set.writes(tail), top.bound, highest_pin);
                top.slot.note_buffer_bytes(buffer.memory_bytes());
                return is_taken.map(|_| false);
            }
        }
        let end = buffer.end();
        drop(buffer);
        self.show(state, end, set.writes(tail));
        Ok(true)
    }

    /// As [`Buffer::stream_one`].
    #[inline]
    pub(in crate::records) fn stream_one(&self, space: Space, key: &[u8], value: &[u8]) -> bool {
        let state = &mut *self.state.write();
        let Some((_, mut buffer)) = self.open_top(state) else { return false };
        if !buffer.stream_one(space, key, value) {
            return false;
        }
        let end = buffer.end();
        drop(buffer);
        self.show(state, end, std::iter::once(Write { space, key, change: Change::to(Some(value)), hash: None }));
        true
    }

    /// The top layer and its buffer, if that takes writes and nothing must be seen to first.
    #[inline(always)]
    fn open_top<'a>(&self, state: &'a State) -> Option<(&'a Layer, impl DerefMut<Target = Buffer> + use<'a>)> {
        let top = state.stack.top.as_ref().filter(|_| state.log.damage.is_none())?;
        let buffer = top.slot.open_buffer(self)?;
        // After a rollback the layer has a pin of its own at its bound, which only an ordinary write takes away.
        let is_ready = buffer.end() == top.bound && top.slot.highest_pin() < top.bound && !buffer.is_full();
        is_ready.then_some((top, buffer))
    }

    /// Makes `writes` visible, which are in the top buffer up to `end`.
    #[inline(always)]
    fn show<'a>(&self, state: &mut State, end: Moment, writes: impl Writes<'a>) {
        state.stack.top.iter_mut().for_each(|top| top.bound = end);
        if !state.gaps.is_empty() {
            self.fill_gaps(&mut state.gaps, writes);
        }
    }
}
