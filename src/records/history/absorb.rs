//! Copying small buffers into a new one, so that forks and rollbacks under snapshots do not leave a layer each.
//!
//! A buffer is absorbed only if it is tiny or no larger than those after it together, so sizes double from one layer
//! to the next, and a record is copied a logarithmic number of times.

use std::sync::Arc;

use super::History;
use crate::records::buffer::Buffer;
use crate::records::layers::{Layer, Slot};
use crate::records::space::Moment;

const TINY_BYTES: Moment = 2 << 10;

impl History {
    /// Replaces the top layer, which takes no more writes, with one that does. False if that is not worth it, or fails.
    #[cold]
    pub(super) fn absorb_small_buffers(self: &Arc<Self>) -> bool {
        let (full_bytes, state) = (self.full_bytes(None), self.state.read());
        let mut bytes = 0;
        let is_small = |layer: &&Layer| {
            let own_bytes = layer.bound - layer.slot.start;
            bytes += own_bytes;
            let fits = own_bytes <= TINY_BYTES.max(bytes - own_bytes) && bytes <= full_bytes as u64 / 8;
            fits && layer.slot.with_buffer(|buffer| !buffer.has_long_values() && !buffer.is_full()) == Some(true)
        };
        let mut layers: Vec<_> = state.stack.layers().take_while(is_small).cloned().collect();
        layers.reverse();
        let Some(start) = layers.first().map(|oldest| oldest.slot.start).filter(|_| state.stack.top.is_some()) else {
            return false;
        };
        let mut savepoints: Vec<_> = state.savepoints_after(start).collect();
        drop(state);

        let mut buffer = Box::new(Buffer::new(self.budget(), start, full_bytes, None));
        if self.copy(&layers, &mut buffer, &mut savepoints).is_none() {
            return false;
        }
        let (state, present) = (&mut *self.state.write(), buffer.end());
        let (closed, end) = (&layers[..layers.len() - 1], state.stack.closed.layers.len());
        let is_unchanged = state.stack.top.is_some()
            && state.stack.closed.layers[end.saturating_sub(closed.len())..]
                .iter()
                .map(|layer| layer.slot.start)
                .eq(closed.iter().map(|layer| layer.slot.start));
        if !is_unchanged || state.log.running_until > start {
            return false;
        }
        if !closed.is_empty() {
            state.splice(end - closed.len()..end, [], self.budget());
        }
        state.stack.top = Some(Layer::unpinned(Slot::in_memory(buffer, Arc::downgrade(self) as _), present));
        state.marks.iter_mut().rev().zip(savepoints.into_iter().rev()).for_each(|(mark, moment)| mark.moment = moment);
        state.gaps.postpone(start, present, self.budget());
        state.branch += 1;
        state.forked_at = state.forked_at.min(start);
        state.log.survey_after = state.log.survey_after.map(|moment| moment.min(start));
        state.retired_at = state.retired_at.map(|moment| if moment > start { present } else { moment });
        state.memos_valid_from = if state.memos_valid_from > start { present } else { state.memos_valid_from };
        true
    }

    /// Writes what `layers` show into `buffer`, and changes each of `savepoints` to its moment there.
    fn copy(&self, layers: &[Layer], buffer: &mut Buffer, savepoints: &mut [Moment]) -> Option<()> {
        let (mut passed, mut highest_pin) = (0, 0);
        for layer in layers {
            let mut done = layer.slot.start;
            // Memory is reserved between the attempts, when the source is not locked.
            loop {
                let attempt = layer.slot.with_buffer(|source| {
                    source.writes(done, layer.bound).try_for_each(|(moment, write)| {
                        while savepoints.get(passed).is_some_and(|&savepoint| savepoint < moment) {
                            (savepoints[passed], highest_pin, passed) = (buffer.end(), buffer.end(), passed + 1);
                        }
                        done = moment - 1;
                        buffer.write(std::iter::once(write), highest_pin)
                    })
                });
                let Err(lacking) = attempt? else { break };
                buffer.deposit(self.budget().try_reserve(lacking + buffer.memory_bytes() / 8)?);
            }
        }
        savepoints[passed..].fill(buffer.end());
        Some(())
    }
}
