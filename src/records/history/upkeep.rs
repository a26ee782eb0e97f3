//! Deciding when a store's closed buffers spill and its layers merge, and on which thread.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::History;
use super::state::State;
use crate::budget::sync::take_turn;
use crate::budget::{CancelToken, Event, Offer, Reclaim, Stop, TempUse, Urgency};
use crate::error::{Error, ErrorKind, Result};
use crate::records::buffer::Buffer;
use crate::records::cursor::Cursor;
use crate::records::layers::{Layer, Slot, SlotWriter};
use crate::records::merge::plan::{self, Job, LayerSize, Limits, Pressure};
use crate::records::merge::{Merge, dead_bytes, merge_probes};
use crate::records::space::Moment;
use crate::records::spill::{GateColumn, RUN_BYTES};

/// What is short.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// Nothing yet.
    Routine,
    Disk,
    Memory,
}

impl State {
    /// The closed layers that merges consider. Those still on their way to disk are left out, unless they pile up.
    fn layer_sizes(&self, limits: Limits) -> Vec<LayerSize> {
        let (closed, mut savepoints) = (&self.stack.closed, self.marks.as_slice());
        let spilled =
            closed.layers.iter().rposition(|layer| layer.slot.runs().is_some()).map_or(0, |newest| newest + 1);
        let len = if closed.layers.len() - spilled >= limits.inherited_layers { closed.layers.len() } else { spilled };
        let size_of = |Layer { slot, bound, .. }: &Layer| {
            savepoints = &savepoints[savepoints.partition_point(|mark| mark.moment <= slot.start)..];
            LayerSize {
                bytes: slot.runs().map_or(slot.buffer_bytes() as u64, |runs| runs.stored_bytes),
                dead_bytes: 0,
                cursor_bytes: slot.runs().map_or(0, Cursor::bytes_over),
                merge_probes: 0,
                wasted_probes: slot.wasted_probes.load(Relaxed),
                is_inherited: slot.start < self.forked_at,
                is_shared: Arc::strong_count(closed) > 1 || Arc::strong_count(slot) > 1,
                has_savepoint: savepoints.first().is_some_and(|mark| mark.moment <= *bound),
            }
        };
        closed.layers[..len].iter().map(size_of).collect()
    }

    fn has_new_dead_records(&self) -> bool {
        self.log.survey_after.is_some_and(|moment| moment <= self.oldest_moment())
    }

    fn is_survey_due(&self) -> bool {
        let (now, then) = (self.disk_size(), self.log.surveyed);
        // Keys count too, since a few bytes of deletions can kill many bytes.
        now.bytes > 0 && (self.has_new_dead_records() || now.bytes > then.bytes / 8 * 9 || now.keys > then.keys / 8 * 9)
    }

    /// Twice the newest spill: about what the store's share of memory comes to on disk.
    fn slack_bytes(&self) -> u64 {
        2 * self.stack.layers().find_map(|layer| layer.slot.runs()).map_or(0, |runs| runs.stored_bytes)
    }

    /// Changes with anything that could change what tidying achieves.
    fn fingerprint(&self, sizes: &[LayerSize]) -> u64 {
        let mut hasher = DefaultHasher::new();
        sizes.iter().for_each(|size| (size.bytes, size.is_shared).hash(&mut hasher));
        let end = sizes.len().checked_sub(1).map_or(0, |newest| self.stack.closed.layers[newest].bound);
        self.marks.partition_point(|mark| mark.moment < end).hash(&mut hasher);
        hasher.finish()
    }
}

impl History {
    fn limits(&self) -> Limits {
        let (budget, settings) = (self.budget(), self.budget().settings());
        // Narrower merges come sooner, and so leave fewer runs to describe.
        let (width, unread_layers) = match budget.crowding() {
            0 => (settings.merge_width, settings.unread_layers),
            1 => (settings.merge_width.min(4), 0),
            _ => (2, 0),
        };
        let (cursor_bytes, room_bytes) = (settings.merge_cursor_bytes(), budget.temp_room_bytes(TempUse::Merge));
        let (scan_bytes, inherited_layers) = (budget.capacity_bytes() / 8, 2 * settings.merge_width);
        Limits { width, unread_layers, scan_bytes, inherited_layers, cursor_bytes, room_bytes }
    }

    /// Starts the spills and merges that are due, and does them itself if no thread will soon enough.
    ///
    /// Only cancellation fails it. Spills and merges that fail are tried again when they are needed.
    pub(super) fn see_to_closed_layers(self: &Arc<Self>, cancel: &CancelToken) -> Result<()> {
        let (settings, stop) = (self.budget().settings(), || cancel.check());
        let least_bytes = (self.full_bytes(None) / 8).min(1 << 20);
        let state = self.state.read();
        // A store that has spilled once will spill again, so it need not wait for the next refusal.
        let is_spilling = settings.spills_without_pressure || state.stack.has_spilled();
        let slots = state.stack.closed.layers.iter().map(|layer| &layer.slot);
        let due: Vec<_> =
            slots.filter(|slot| is_spilling && slot.buffer_bytes() >= least_bytes.max(1)).cloned().collect();
        let has_layers = is_spilling || state.stack.closed.layers.len() >= settings.merge_width;
        drop(state);
        if settings.background_threads == 0 {
            let _ = due.into_iter().try_for_each(|slot| slot.spill_after_tidying(&stop));
        } else {
            due.iter().for_each(Slot::spill_in_background);
            // With every thread still at an older buffer, the writer would only wait for memory.
            let newest = due.into_iter().skip(settings.background_threads).next_back();
            if let Some(newest) = newest {
                cancel.check()?;
                newest.with_buffer(Buffer::sort);
            }
        }
        match has_layers {
            true if settings.background_threads == 0 || self.is_far_behind() => {
                self.upkeep(Goal::Routine, &stop).map(drop)?
            }
            true => self.queue_upkeep(),
            false => {}
        }
        cancel.check()
    }

    /// Whether a writer that went on would break the bounds on layers or on disk.
    fn is_far_behind(&self) -> bool {
        let (limits, state) = (self.limits(), self.state.read());
        let unsurveyed_bytes = state.disk_size().bytes.saturating_sub(state.log.surveyed.bytes);
        let is_piling_up = |(_, is_twice_due)| is_twice_due || self.budget().crowding() > 1;
        unsurveyed_bytes > state.slack_bytes().max(state.log.live_bytes / 4)
            || plan::for_fewer_layers(&state.layer_sizes(limits), limits).is_some_and(is_piling_up)
    }

    fn queue_upkeep(self: &Arc<Self>) {
        if self.budget().settings().background_threads > 0 && !self.is_upkeep_queued.swap(true, Relaxed) {
            let history = Arc::downgrade(self);
            self.budget().submit(move || {
                let Some(history) = history.upgrade() else { return };
                let _ = history.upkeep(Goal::Routine, &|| Ok(()));
            });
        }
    }

    /// Sees to the merges that reads have called for. Without a thread the reader does them, unless it would have to wait.
    pub(in crate::records) fn merge_for_reads(self: &Arc<Self>, cancel: &CancelToken) -> Result<()> {
        let budget = self.budget();
        if budget.settings().background_threads > 0 {
            self.queue_upkeep();
        } else if !self.merge_turn.is_locked() && budget.has_free_workspace() {
            self.upkeep(Goal::Routine, &|| cancel.check())?;
        }
        Ok(())
    }

    /// Comes after a savepoint has ended or a rollback, and releases the lock. It never waits.
    #[inline]
    pub(in crate::records) fn note_fewer_readers(self: &Arc<Self>, state: impl std::ops::Deref<Target = State>) {
        let is_due = state.has_new_dead_records() && state.stack.has_spilled();
        drop(state);
        if is_due {
            self.queue_upkeep();
        }
    }

    /// Does on this thread what [`History::note_fewer_readers`] would have another do.
    pub(super) fn drop_dead_records(self: &Arc<Self>, cancel: &CancelToken) -> Result<()> {
        let state = self.state.read();
        let is_due = state.has_new_dead_records() && state.stack.has_spilled();
        drop(state);
        if is_due { self.upkeep(Goal::Routine, &|| cancel.check()).map(drop) } else { Ok(()) }
    }

    /// Moves all that is in memory to disk.
    pub(in crate::records) fn spill_all(self: &Arc<Self>, cancel: &CancelToken) -> Result<()> {
        let mut state = self.state.write();
        state.close_top(self.budget());
        let buffers = state.stack.closed.layers.iter().filter(|layer| layer.slot.runs().is_none());
        let slots: Vec<_> = buffers.map(|layer| layer.slot.clone()).collect();
        drop(state);
        slots.into_iter().try_for_each(|slot| slot.spill_after_tidying(&|| cancel.check()))?;
        self.see_to_closed_layers(cancel)
    }

    /// Merges for as long as that serves the goal, and says whether it merged at all. Only `stop` can fail it.
    fn upkeep(&self, goal: Goal, stop: Stop<'_>) -> Result<bool> {
        let _turn = take_turn(&self.merge_turn, stop)?;
        self.is_upkeep_queued.store(false, Relaxed);
        if goal == Goal::Routine && self.state.write().log.backoff.skips_a_chance() {
            return Ok(false);
        }
        let (mut has_merged, mut planned_quarters) = (false, 4);
        loop {
            self.budget().empty_trash();
            let mut limits = self.limits();
            limits.room_bytes = limits.room_bytes / 4 * planned_quarters;
            let outcome = self.merge_once(goal, limits, stop);
            let log = &mut self.state.write().log;
            log.running_until = 0;
            match outcome {
                Ok(true) => {
                    log.backoff.reset();
                    has_merged = true;
                }
                Ok(false) => return Ok(has_merged),
                Err(error) if error.kind() == ErrorKind::Cancelled => {
                    log.tidied = None;
                    return stop().map(|()| has_merged);
                }
                // A survey is only a sample, so more may be alive than there was room for. Then less is merged at once.
                Err(error) if error.kind() == ErrorKind::TempQuota && goal == Goal::Disk && planned_quarters > 1 => {
                    (log.tidied, planned_quarters) = (None, planned_quarters / 2);
                }
                Err(error) => {
                    self.budget().count(Event::FailedMerge, 1);
                    log.backoff.note_failure();
                    if error.kind() == ErrorKind::Corrupt {
                        log.damage =
                            Some(Error::new(error.kind(), format!("a merge of spilled records found {error}")));
                    }
                    return Ok(has_merged);
                }
            }
            if goal == Goal::Memory {
                return Ok(true);
            }
        }
    }

    /// Returns whether it made the layers fewer or clearly smaller.
    fn merge_once(&self, goal: Goal, limits: Limits, stop: Stop<'_>) -> Result<bool> {
        let mut state = self.state.write();
        let mut sizes = state.layer_sizes(limits);
        let surveys = match goal {
            Goal::Routine => state.is_survey_due(),
            Goal::Disk => state.has_new_dead_records() || state.log.tidied != Some(state.fingerprint(&sizes)),
            Goal::Memory => false,
        };
        // A rollback from here on abandons what follows, and is seen by the next chance to merge.
        let (layers, disk_size, slack_bytes) =
            (state.stack.closed.layers[..sizes.len()].to_vec(), state.disk_size(), state.slack_bytes());
        let savepoints: Vec<_> = state.savepoints_after(0).collect();
        state.log.running_until = layers.last().map_or(0, |layer| layer.bound);
        self.is_merge_abandoned.store(false, Relaxed);
        if surveys {
            if state.has_new_dead_records() {
                state.log.survey_after = state.retired_at.filter(|&moment| moment > state.oldest_moment());
            }
            state.log.tidied = Some(state.fingerprint(&sizes)).filter(|_| goal == Goal::Disk);
        }
        drop(state);

        let stop = &|| if self.is_merge_abandoned.load(Relaxed) { Err(CancelToken::error()) } else { stop() };
        let mut job = None;
        if surveys {
            let dead = dead_bytes(&layers, &savepoints, &|space| self.is_dead(space), stop)?;
            sizes.iter_mut().zip(&dead).for_each(|(size, &dead_bytes)| size.dead_bytes = dead_bytes.min(size.bytes));
            let least_bytes = slack_bytes.min(self.budget().memory_limit_bytes() / 2);
            job = plan::for_less_disk(
                &sizes,
                limits,
                if goal == Goal::Disk { Pressure::Urgent } else { Pressure::Routine { least_bytes } },
            );
            let log = &mut self.state.write().log;
            (log.surveyed, log.live_bytes) = (disk_size, disk_size.bytes.saturating_sub(dead.iter().sum()));
        }
        let is_for_disk = job.is_some();
        let job = job.or_else(|| match goal {
            Goal::Routine => plan::for_fewer_layers(&sizes, limits).map(|(job, _)| job).or_else(|| {
                sizes.iter().any(|size| size.wasted_probes > 0).then_some(())?;
                sizes.iter_mut().zip(merge_probes(&layers)).for_each(|(size, probes)| size.merge_probes = probes);
                plan::for_faster_reads(&sizes, limits)
            }),
            Goal::Memory => plan::for_less_memory(&sizes, limits),
            Goal::Disk => None,
        });
        let Some(Job { inputs, witnesses }) = job else { return Ok(false) };
        let input_bytes: u64 = sizes[inputs.clone()].iter().map(|size| size.bytes).sum();
        // The other layers must be free to go meanwhile.
        let (inputs, witnesses) = (layers[inputs].to_vec(), layers[witnesses].to_vec());
        drop(layers);
        self.state.write().log.running_until = witnesses.last().or(inputs.last()).map_or(0, |layer| layer.bound);

        let merge = Merge {
            budget: self.budget(),
            inputs: &inputs,
            witnesses: &witnesses,
            savepoints,
            is_dead: &|space| self.is_dead(space),
        };
        let merged = merge.run(stop)?;
        let bytes = merged.slot.runs().map_or(0, |runs| runs.stored_bytes);
        let mut state = self.state.write();
        stop()?;
        let Some(positions) = state.positions_of(&inputs) else { return Ok(false) };
        let before = state.disk_size();
        state.splice(positions, [merged], self.budget());
        state.merges += 1;
        // What was spilled meanwhile still counts as not surveyed.
        let (after, surveyed) = (state.disk_size(), &mut state.log.surveyed);
        surveyed.bytes = (surveyed.bytes + after.bytes).saturating_sub(before.bytes);
        surveyed.keys = (surveyed.keys + after.keys).saturating_sub(before.keys);
        let is_progress = inputs.len() > 1 || bytes < input_bytes - input_bytes / 32;
        if is_for_disk && is_progress {
            state.log.survey_after = Some(0);
        }
        Ok(is_progress)
    }

    /// Replaces each buffer that is much made of dead spaces with runs of the rest, which then need little disk.
    fn shed_dead_buffers(&self, stop: Stop<'_>) -> Result<()> {
        let _turn = take_turn(&self.merge_turn, stop)?;
        let state = self.state.read();
        let buffers = state.stack.layers().filter(|layer| state.retired_at.is_some() && layer.slot.runs().is_none());
        let slots: Vec<_> = buffers.map(|layer| layer.slot.clone()).collect();
        drop(state);
        for slot in slots {
            let lanes = slot.with_buffer(|buffer| buffer.lanes().map(|(_, lane)| (lane.space, lane.bytes)).collect());
            let mut lanes: Vec<_> = lanes.unwrap_or_default();
            let all_bytes: u64 = lanes.iter().map(|(_, bytes)| bytes).sum();
            lanes.retain(|&(space, _)| self.is_dead(space).is_ok_and(|is_dead| is_dead));
            lanes.sort_unstable();
            if 8 * lanes.iter().map(|(_, bytes)| bytes).sum::<u64>() <= all_bytes {
                continue;
            }
            let mut state = self.state.write();
            if state.stack.top.as_ref().is_some_and(|top| Arc::ptr_eq(&top.slot, &slot)) {
                state.close_top(self.budget());
            }
            let Some(layer) = state.stack.closed.layers.iter().find(|layer| Arc::ptr_eq(&layer.slot, &slot)).cloned()
            else {
                continue;
            };
            let branch = state.branch;
            drop(state);
            let dead_spaces: Vec<_> = lanes.into_iter().map(|(space, _)| space).collect();
            let copy = slot.copy_without(&dead_spaces, stop);
            let (Ok(Some(runs)), mut state) = (copy, self.state.write()) else { continue };
            if let Some(position) = state.positions_of(std::slice::from_ref(&layer)).filter(|_| state.branch == branch)
            {
                let copy = Layer::pinned(Slot::on_disk(self.budget(), slot.start, runs), layer.bound);
                state.splice(position, [copy], self.budget());
            }
        }
        stop()
    }
}

impl SlotWriter for History {
    fn moments_in(&self, slot: &Slot) -> Vec<Moment> {
        let state = self.state.read();
        let present = state.stack.top.as_ref().filter(|top| std::ptr::eq(&*top.slot, slot)).map(|top| top.bound);
        state.savepoints_after(slot.start).chain(present).collect()
    }

    fn gate_column(&self, keys: u64) -> Option<GateColumn> {
        self.gates.lock().column_for(keys)
    }

    fn note_spill(self: Arc<Self>) {
        let mut state = self.state.write();
        if state.stack.top.as_ref().is_some_and(|top| top.slot.runs().is_some()) {
            state.close_top(self.budget());
        } else if !state.stack.closed.layers.is_empty() {
            // The same layers, now grouped by their gates.
            state.splice(0..0, [], self.budget());
        }
        drop(state);
        self.queue_upkeep();
    }
}

impl Reclaim for History {
    fn offer(&self) -> Option<Offer> {
        let state = self.state.try_read()?;
        let closed = Some(&state.stack.closed).filter(|closed| Arc::strong_count(closed) == 1)?;
        let own = closed.layers.iter().rev().take_while(|layer| Arc::strong_count(&layer.slot) == 1);
        let runs = own.filter(|layer| layer.slot.runs().is_some()).count();
        (runs > 1).then_some(Offer { urgency: Urgency::Merge, bytes: runs * RUN_BYTES })
    }

    fn reclaim(self: Arc<Self>, cancel: &CancelToken) -> Result<()> {
        let has_merged = self.upkeep(Goal::Memory, &|| cancel.check())?;
        if has_merged { Ok(()) } else { Err(Error::new(ErrorKind::OutOfMemory, "no layers could be merged")) }
    }

    fn tidy(self: Arc<Self>, stop: Stop<'_>) -> Result<()> {
        self.upkeep(Goal::Disk, stop)?;
        self.budget().empty_trash();
        self.shed_dead_buffers(stop)
    }
}
