//! Deciding when a store's full buffers spill and its layers merge.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::compact::{Compaction, Reuse};
use super::runs::{RUN_BYTES, RunSet};
use super::slot::Layer;
use super::{Records, Seq};
use crate::budget::{CancelToken, JobKind, Settings};
use crate::error::Result;

/// A writer waits for the running merge once it is this many merges ahead of it.
const MOST_MERGES_BEHIND: usize = 2;

/// A merge in the background, which a store shares with its forks. Dropping this abandons it.
pub(super) struct RunningMerge {
    /// Which of the sealed layers it replaces.
    positions: Range<usize>,
    pub end: Seq,
    /// Disconnects without a layer if the merge fails.
    incoming: Mutex<mpsc::Receiver<Layer>>,
    result: OnceLock<Option<Layer>>,
    has_ended: Arc<AtomicBool>,
    abandon: CancelToken,
}

impl RunningMerge {
    /// The merged layer, unless the merge failed.
    fn wait(&self, cancel: &CancelToken) -> Result<Option<Layer>> {
        loop {
            if let Some(result) = self.result.get() {
                return Ok(result.clone());
            }
            if let Some(incoming) = self.incoming.try_lock_for(CancelToken::POLL) {
                match incoming.recv_timeout(CancelToken::POLL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    received => return Ok(self.result.get_or_init(|| received.ok()).clone()),
                }
            }
            cancel.check()?;
        }
    }
}

impl Drop for RunningMerge {
    fn drop(&mut self) {
        self.abandon.cancel();
    }
}

impl Records {
    /// Closes the layer that takes writes, and sees to the layers that are closed.
    ///
    /// Only cancellation fails it. Spills and merges that fail are tried again when they are needed.
    pub(super) fn seal_top(&mut self) -> Result<()> {
        let Some(top) = self.view.top.take() else { return Ok(()) };
        let top = Layer::pinned(top.slot.clone(), top.bound);
        self.view.set_sealed(self.view.sealed.layers.iter().cloned().chain([top]).collect());

        // A store that has spilled once will spill again, so it need not wait for the next refusal.
        let (budget, layers) = (self.view.budget(), &self.view.sealed.layers);
        if budget.settings().spills_without_pressure || self.view.has_spilled() {
            let is_worth_a_file =
                |layer: &&Layer| layer.slot.buffer_bytes() >= (budget.settings().buffer_bytes / 8).min(1 << 20);
            for layer in layers.iter().filter(is_worth_a_file) {
                if budget.settings().background_threads > 0 {
                    layer.slot.spill_in_background(budget);
                } else if layer.slot.spill(&|| self.view.cancel.check()).is_err() {
                    break;
                }
            }
            self.view.cancel.check()?;
        }
        if let Some(merge) = &self.merge {
            let is_far_behind =
                layers.len() - merge.positions.end >= MOST_MERGES_BEHIND * budget.settings().merge_width;
            if is_far_behind {
                self.wait_for_merge()?;
            }
        }
        if self.merge.is_none() { self.start_merge() } else { Ok(()) }
    }

    /// Puts a finished merge's layer in the place of its inputs.
    #[inline]
    pub(super) fn collect_merge(&mut self) -> Result<()> {
        if self.merge.as_ref().is_some_and(|merge| merge.has_ended.load(Relaxed)) {
            self.wait_for_merge()
        } else {
            Ok(())
        }
    }

    fn wait_for_merge(&mut self) -> Result<()> {
        let Some(merge) = &self.merge else { return Ok(()) };
        let (positions, merged) = (merge.positions.clone(), merge.wait(&self.view.cancel)?);
        self.merge = None;
        merged.into_iter().for_each(|layer| self.replace_layers(positions.clone(), layer));
        Ok(())
    }

    fn replace_layers(&mut self, positions: Range<usize>, merged: Layer) {
        let mut layers = self.view.sealed.layers.clone();
        layers.splice(positions, [merged]);
        self.view.set_sealed(layers);
    }

    fn start_merge(&mut self) -> Result<()> {
        let budget = self.view.budget().clone();
        let layers = &self.view.sealed.layers;
        let crowded = description_bytes(layers) > budget.settings().memory_bytes / 16;
        let Some((positions, level)) = choose_merge(layers, budget.settings(), crowded) else { return Ok(()) };
        let inputs = layers[positions.clone()].to_vec();
        let runs = || inputs.iter().filter_map(|layer| layer.slot.runs()).flat_map(RunSet::all);
        // The inputs stay until the merge ends, and the spills that go on meanwhile matter more than it does.
        if runs().map(|run| run.run.layout().stored_bytes).sum::<u64>() > budget.temp_room_bytes() / 2 {
            return Ok(());
        }
        let mut spaces: Vec<_> = runs().map(|run| run.space).collect();
        spaces.sort_unstable();
        spaces.dedup();
        let funds = budget.reserve(spaces.len() * RUN_BYTES, &self.view.cancel);
        let compaction = Compaction {
            level,
            savepoints: self.savepoints.moments(),
            dead_spaces: self.dead_spaces(),
            reuse: if crowded && level == 1 { Reuse::RewriteAll } else { Reuse::KeepLoneRuns },
            funds: funds.unwrap_or_else(|_| budget.empty_reservation()),
            inputs,
        };
        if budget.settings().background_threads == 0 {
            if let Ok(layer) = compaction.run(&|| self.view.cancel.check()) {
                self.replace_layers(positions, layer);
            }
            return self.view.cancel.check();
        }
        let (sender, incoming) = mpsc::channel();
        let end = layers[positions.end - 1].bound;
        let merge = RunningMerge {
            positions,
            end,
            incoming: incoming.into(),
            result: OnceLock::new(),
            has_ended: Arc::default(),
            abandon: CancelToken::new(),
        };
        let (has_ended, abandon) = (merge.has_ended.clone(), merge.abandon.clone());
        self.merge = Some(Arc::new(merge));
        budget.submit(JobKind::Awaited, move || {
            if let Ok(layer) = abandon.check().and_then(|()| compaction.run(&|| abandon.check())) {
                let _ = sender.send(layer);
            }
            has_ended.store(true, Relaxed);
        });
        Ok(())
    }
}

fn description_bytes(layers: &[Layer]) -> usize {
    layers.iter().filter_map(|layer| layer.slot.runs()).flat_map(RunSet::all).map(|run| run.charge.bytes()).sum()
}

/// The oldest layers of a level that has enough of them, and the level of their merge. Levels never rise with time.
fn choose_merge(layers: &[Layer], settings: &Settings, crowded: bool) -> Option<(Range<usize>, u8)> {
    let mut end = layers.len();
    for group in layers.chunk_by(|left, right| left.slot.level == right.slot.level).rev() {
        let (start, level) = (end - group.len(), group[0].slot.level);
        end = start;
        let mut cursor_bytes = 0;
        let fits = |layer: &&Layer| {
            cursor_bytes += layer.slot.runs().map_or(0, RunSet::cursor_bytes);
            cursor_bytes <= settings.merge_cursor_bytes()
        };
        let fitting = group.iter().take(settings.merge_width).take_while(fits).count().max(2);
        // Where one layer has runs for very many spaces, a few layers already take too much memory.
        let is_heavy = crowded && description_bytes(group) > settings.memory_bytes / 16 && level == 0;
        if group.len() >= settings.merge_width || group.len() > fitting || (is_heavy && group.len() >= 4) {
            return Some((start..start + fitting, level.saturating_add(1)));
        }
    }
    // Scans have to pass over what a rollback hid, which in a merged layer can be a great deal.
    let position = layers.iter().position(|Layer { slot, bound, .. }| {
        let latest = slot.runs().and_then(|runs| runs.all().iter().map(|run| run.latest).max());
        slot.level > 0 && latest.is_some_and(|latest| (latest.saturating_sub(slot.start)) / 2 > bound - slot.start)
    })?;
    Some((position..position + 1, layers[position].slot.level))
}
