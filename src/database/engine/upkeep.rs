//! Keeping the stored layers few, and free of dead records.
//!
//! The work is done in steps of about one run, on the budget's threads. A writer that gets far ahead of them, or has
//! none, does steps itself, in proportion to what it has added. So does a database that is closing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::checkpoint::NextLog;
use super::liveness::Liveness;
use super::state::{Engine, UpkeepJob};
use crate::budget::{Event, Stop};
use crate::error::{ErrorKind, Result};
use crate::records::{
    CommittedLayers, DeadRecords, Density, Merged, Moment, OldDeletions, Rewrite, Slice, StoredLayer, layers_due,
    layers_worth_merging_for_reads,
};

/// A byte is written about three times on its way through each layer. A writer that must pay does more, to catch up.
const WORK_FOR_A_BYTE_AND_LAYER: u64 = 4;
const LEAST_STEP_BYTES: u64 = 512 << 10;
/// Background threads may be behind by this much, or by a quarter of the database.
const LEAST_BACKLOG_BYTES: u64 = 12 << 20;
const MOST_LAYERS: usize = 12;
/// Readers look for a merge that is worth their while only so often.
const PASSED_LAYERS_FOR_A_LOOK: u64 = 4096;

/// What a commit leaves for upkeep.
#[derive(Clone, Copy, Default)]
pub(crate) struct UpkeepDue {
    /// What upkeep had yet to deal with before this commit.
    pub backlog_bytes: u64,
    pub has_new_layer: bool,
    pub has_dead_spaces: bool,
    pub needs_survey: bool,
}

impl UpkeepDue {
    pub(crate) fn with_layer(self) -> Self {
        Self { has_new_layer: true, ..self }
    }
}

/// Keeps merges from dropping deletions that came after a moment.
pub(crate) struct Hold<'a>(&'a Engine, Moment);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut holds = self.0.upkeep.holds.lock();
        holds.iter().position(|&held| held == self.1).map(|position| holds.swap_remove(position));
    }
}

impl Engine {
    pub(crate) fn hold_deletions(&self, after: Moment) -> Hold<'_> {
        self.upkeep.holds.lock().push(after);
        Hold(self, after)
    }

    /// Whether another than `own` needs the deletions up to `moment`.
    pub(crate) fn others_hold_deletions(&self, own: &Hold<'_>, moment: Moment) -> bool {
        self.upkeep.holds.lock().iter().filter(|&&held| held < moment).count() > usize::from(own.1 < moment)
    }

    pub(crate) fn backlog_bytes(&self) -> u64 {
        self.upkeep.added_bytes.load(Relaxed)
    }

    /// Starts the upkeep that a commit has made due, and does some here if the threads are behind. No lock may be held.
    /// The commit has succeeded, so a failure here is only counted.
    pub(crate) fn upkeep_after_commit(self: &Arc<Self>, due: UpkeepDue, stop: Stop<'_>) {
        if !(due.has_new_layer || due.has_dead_spaces || due.needs_survey) {
            return;
        }
        let upkeep = &self.upkeep;
        let added_bytes = if due.has_new_layer { self.backlog_bytes().saturating_sub(due.backlog_bytes) } else { 0 };
        upkeep.needs_survey.store(true, Relaxed);
        if due.has_dead_spaces && !matches!(self.without_dead_runs(), Ok(None)) {
            // At once, since the caller may have dropped something to make room.
            upkeep.has_dead_spaces.store(true, Relaxed);
            upkeep.turn.lock().reset();
            self.work_for(1, stop);
        }
        let layers = self.versions.latest().layers();
        let is_behind =
            due.backlog_bytes > LEAST_BACKLOG_BYTES.max(layers.stored_bytes() / 4) || layers.stored.len() > MOST_LAYERS;
        drop(layers);
        if self.budget().settings().background_threads == 0 || is_behind && due.has_new_layer {
            self.pay_for(added_bytes, stop);
        }
        self.queue_upkeep();
    }

    /// Says that a reader has passed so many layers that did not have what it was after.
    pub(crate) fn note_passed_layers(self: &Arc<Self>, layers: u64) {
        let before = self.upkeep.passed_layers.fetch_add(layers, Relaxed);
        if before / PASSED_LAYERS_FOR_A_LOOK != (before + layers) / PASSED_LAYERS_FOR_A_LOOK
            && layers_worth_merging_for_reads(&self.versions.latest().layers().stored, before + layers).is_some()
        {
            self.queue_upkeep();
        }
    }

    fn queue_upkeep(self: &Arc<Self>) {
        if !self.is_writable
            || self.budget().settings().background_threads == 0
            || self.upkeep.job.is_queued.swap(true, Relaxed)
        {
            return;
        }
        let (queued, engine) = (Queued(self.upkeep.job.clone()), Arc::downgrade(self));
        // One step for each job, so that spills get their turn at the thread.
        self.budget().submit_unawaited(move || {
            let job = queued.0.clone();
            drop(queued);
            let is_dismissed = job.is_dismissed.lock();
            let engine = if *is_dismissed { None } else { engine.upgrade() };
            if let Some(engine) = engine.filter(|engine| engine.try_step(u64::MAX, &|| Ok(())).is_some()) {
                engine.queue_upkeep();
            }
        });
    }

    pub(super) fn pay_for(&self, added_bytes: u64, stop: Stop<'_>) {
        let layers = self.versions.latest().layers().stored.len().max(3) as u64;
        self.work_for((WORK_FOR_A_BYTE_AND_LAYER * layers * added_bytes).max(LEAST_STEP_BYTES), stop);
    }

    fn work_for(&self, mut bytes: u64, stop: Stop<'_>) {
        while let Some(done_bytes) = (bytes > 0).then(|| self.try_step(bytes, stop)).flatten() {
            bytes = bytes.saturating_sub(done_bytes.max(LEAST_STEP_BYTES / 8));
        }
    }

    /// How much work a step did, or `None` if there was none or it failed.
    fn try_step(&self, most_bytes: u64, stop: Stop<'_>) -> Option<u64> {
        let backoff = &mut *self.upkeep.turn.lock();
        if self.upkeep.is_closed.load(Relaxed) || backoff.skips_a_chance() {
            return None;
        }
        match self.file().check_is_sound().and_then(|()| self.step(most_bytes.max(LEAST_STEP_BYTES), stop)) {
            Ok(done_bytes) => {
                backoff.reset();
                done_bytes
            }
            Err(error) if error.kind() == ErrorKind::Cancelled => None,
            Err(_) => {
                self.budget().count(Event::FailedMerge, 1);
                backoff.note_failure();
                None
            }
        }
    }

    fn step(&self, most_bytes: u64, stop: Stop<'_>) -> Result<Option<u64>> {
        let (upkeep, backlog_bytes) = (&self.upkeep, self.backlog_bytes());
        if upkeep.has_dead_spaces.swap(false, Relaxed) {
            return self.free_dead_runs().map(|()| Some(0));
        }
        let mut layers = self.versions.latest().layers();
        let mut oldest_wanted = layers_worth_merging_for_reads(&layers.stored, upkeep.passed_layers.load(Relaxed));
        oldest_wanted.inspect(|_| upkeep.passed_layers.store(0, Relaxed));
        let is_idle = oldest_wanted.is_none() && layers_due(&layers.stored, self.budget()).is_none();
        if is_idle && upkeep.holds.lock().is_empty() && upkeep.needs_survey.swap(false, Relaxed) {
            let dead = layers.survey(&|space| Liveness::new(&layers).is_dead(space))?;
            upkeep.needs_survey.fetch_or(!matches!(dead, DeadRecords::Little), Relaxed);
            match dead {
                DeadRecords::Little => {}
                DeadRecords::InRun(slice) => {
                    return self.merge(&layers, &slice, most_bytes, stop).map(|merged| Some(merged.work_bytes));
                }
                DeadRecords::Hidden => {
                    if layers.has_tail() {
                        self.empty_log(NextLog::AsNeeded)?;
                    }
                    (layers, oldest_wanted) = (self.versions.latest().layers(), Some(0));
                }
            }
        }
        layers = Arc::new(layers.with_stored(draining_into(&layers.stored, oldest_wanted)));
        if let Some(due) = layers_due(&layers.stored, self.budget()) {
            return self
                .merge(&layers, &Slice::draining(&layers.stored, due), most_bytes, stop)
                .map(|merged| Some(merged.work_bytes));
        }
        drop(layers);
        let _ = upkeep.added_bytes.fetch_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_sub(backlog_bytes)));
        self.shrink_if_sparse()
    }

    fn merge(&self, layers: &CommittedLayers, slice: &Slice, most_bytes: u64, stop: Stop<'_>) -> Result<Merged> {
        let is_held = self.upkeep.holds.lock().iter().any(|&held| held < layers.moment);
        let deletions = if slice.layers.start == 0 && !is_held { OldDeletions::Dropped } else { OldDeletions::Kept };
        let density = match slice.rewrite {
            Rewrite::All => Density::Compressed,
            _ => Density::of_layer(
                layers.stored[slice.layers.clone()].iter().map(StoredLayer::bytes).sum(),
                self.budget(),
            ),
        };
        let writing = self.rewriting(density, stop);
        let (liveness, most_bytes) = (Liveness::new(layers), most_bytes.min(writing.shelf.run_bytes));
        let merged =
            slice.merge(&layers.stored, &writing, (deletions, &|space| liveness.is_dead(space)), most_bytes)?;
        self.replace_stored(layers.stored.len(), merged.layers.clone(), merged.forgotten).map(|()| merged)
    }

    /// Leaves out the runs that hold nothing but what was dropped. That takes no room.
    fn free_dead_runs(&self) -> Result<()> {
        self.without_dead_runs()?.map_or(Ok(()), |(before, after)| self.replace_stored(before, after, 0))
    }

    /// How many stored layers there are and what would be left of them, unless that is all.
    fn without_dead_runs(&self) -> Result<Option<(usize, Vec<StoredLayer>)>> {
        let (layers, mut kept) = (self.versions.latest().layers(), Vec::new());
        let liveness = Liveness::new(&layers);
        for layer in layers.stored.iter() {
            kept.extend(layer.without_dead(&|first, last| liveness.are_dead(first, last), self.budget())?);
        }
        let runs = |layers: &[StoredLayer]| layers.iter().flat_map(StoredLayer::runs).count();
        Ok((runs(&kept) < runs(&layers.stored)).then(|| (layers.stored.len(), kept)))
    }

    /// Writes all that is committed now again, as one compressed layer. Others get the turn between two slices.
    pub(super) fn compress_everything(&self) -> Result<()> {
        self.empty_log(NextLog::AsNeeded)?;
        self.in_turn(|| self.free_dead_runs())?;
        let mut next = self.in_turn(|| self.compress_slice(Vec::new(), Some(0)))?;
        while let Some(from) = next {
            next = self.in_turn(|| self.compress_slice(from, None))?;
        }
        Ok(())
    }

    pub(super) fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        let turn = self.upkeep.turn.lock();
        let done = work();
        MutexGuard::unlock_fair(turn);
        done
    }

    /// Goes on from the flat key `from`, and returns where the next slice does. The layers above `oldest_wanted` join.
    fn compress_slice(&self, from: Vec<u8>, oldest_wanted: Option<usize>) -> Result<Option<Vec<u8>>> {
        let layers = self.versions.latest().layers();
        let stored = draining_into(&layers.stored, oldest_wanted);
        // Commits may have added layers on top meanwhile, which are left as they are.
        let count = stored.len().min(1 + stored.iter().skip(1).take_while(|layer| layer.is_draining).count());
        let layers = layers.with_stored(stored[..count].to_vec());
        let slice = match layers_due(&layers.stored, self.budget()) {
            _ if count == 0 => return Ok(None),
            Some(newest) if newest.start > 0 => Slice::draining(&layers.stored, newest),
            _ => Slice::rewriting(&layers.stored, &from),
        };
        let merged = self.merge(&layers, &slice, u64::MAX, &|| Ok(()))?;
        Ok(if slice.rewrite == Rewrite::All { merged.resume } else { Some(from) })
    }
}

/// The same layers, with those above `oldest` on their way into it.
fn draining_into(stored: &[StoredLayer], oldest: Option<usize>) -> Vec<StoredLayer> {
    let mut stored = stored.to_vec();
    stored.iter_mut().skip(oldest.map_or(usize::MAX, |oldest| oldest + 1)).for_each(|layer| layer.is_draining = true);
    stored
}

/// Lets upkeep be queued again, whether or not its job ever runs.
struct Queued(Arc<UpkeepJob>);

impl Drop for Queued {
    fn drop(&mut self) {
        self.0.is_queued.store(false, Relaxed);
    }
}
