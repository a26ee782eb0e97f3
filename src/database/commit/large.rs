//! A commit that writes runs of its own: one clean layer, made with no lock held.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::changes::{Changes, Tally, Written};
use super::work::{SharedFailure, Work, counters_of};
use crate::budget::{CancelToken, Compression};
use crate::database::engine::NextLog;
use crate::database::engine::versions::Filled;
use crate::database::file::records::{LogItems, items_in};
use crate::database::receipt::Receipt;
use crate::error::Result;
use crate::records::{LayerWriter, OldDeletions, StoredLayer, Watcher, Writing};

/// Spaces are shared out between two threads in portions of at least so many records.
const PORTION_RECORDS: u64 = 20_000;

/// How far a commit has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// The records written so far, index entries included. It reaches the total just before the final step.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// At least as many records as there are to write.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn at_end_of(changes: &Changes) -> Self {
        let total = changes.records().max(1);
        Self { done: total, total }
    }
}

pub(super) fn commit_large(work: &mut Work, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
    write_and_publish(work, report).inspect_err(|_| work.database().engine.give_back_free_end())
}

fn write_and_publish(work: &mut Work, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
    let database = work.database().clone();
    let engine = &*database.engine;
    engine.file().check_is_sound().and_then(|()| work.validate_ahead())?;
    let layer = Portions::of(&work.changes).write(report)?;
    if layer.is_none() && !work.has_more_than_records() {
        return work.commit_nothing();
    }
    report(Progress::at_end_of(&work.changes));
    work.validate_ahead()?;

    // Deleting a range clips the stored layers. A merge that had read them before would bring the deleted keys back,
    // so this waits for its slice to end.
    let turn = work.changes.hides_keys().then(|| engine.upkeep.turn.lock());
    let mut journal = engine.journal.lock();
    let mut state = engine.versions.latest().state();
    work.admit(&state)?;
    let last = write_items(
        &work.last_items(&state, !journal.has_committed)?,
        &engine.rewriting(Compression::None, &|| Ok(())),
    )?;
    (state.commit, state.counters) = (state.commit + 1, counters_of(&database));
    state.layers.moment += 1;
    if turn.is_some() {
        state.layers = state.layers.with_tail_stored(engine.store_tail(&state.layers)?);
        work.changes.for_each_cut(|cut| match cut.hidden_keys {
            0 => Ok(()),
            _ => state.layers.cut_out(cut.space, &cut.range, engine.budget()),
        })?;
    }
    work.note_cuts(&mut state.layers)?;
    let added = layer.iter().chain(&last).filter_map(|layer| layer.at(state.layers.moment, engine.budget())).collect();
    let (commit, stored) = (state.commit, engine.checkpoint(&mut journal, &mut state, added, NextLog::AsNeeded));
    stored.map_err(|failure| SharedFailure::from(failure).for_commit(&database, commit))?;
    journal.has_committed = true;
    work.note_committed(commit);
    engine.versions.publish(state, Filled::Unknown, engine.budget());
    Ok(Receipt(commit))
}

fn write_items(items: &LogItems, writing: &Writing<'_>) -> Result<Option<StoredLayer>> {
    let mut sorted = items_in(&items.bytes).collect::<Result<Vec<_>>>()?;
    if sorted.is_empty() {
        return Ok(None);
    }
    sorted.sort_unstable();
    let mut writer = LayerWriter::new(writing, 0)?;
    sorted.into_iter().try_for_each(|(space, key, value)| writer.add(space, key, value))?;
    writer.finish()
}

struct Portions<'a> {
    changes: &'a Changes,
    /// Largest first, each with its place in the layer.
    portions: Vec<(usize, &'a [Written])>,
    taken: AtomicUsize,
    done_records: AtomicU64,
    /// Set when one thread fails, so that the other leaves off.
    has_failed: AtomicBool,
}

impl<'a> Portions<'a> {
    fn of(changes: &'a Changes) -> Self {
        let (least, mut so_far) = (PORTION_RECORDS.max(changes.records() / 32), 0);
        let portions = changes.spaces.chunk_by(|one, next| {
            so_far += one.records;
            let goes_on = so_far < least && (next.records < least || so_far < least / 16);
            so_far *= u64::from(goes_on);
            goes_on
        });
        let mut portions: Vec<_> = portions.enumerate().collect();
        portions.sort_by_key(|(_, spaces)| Reverse(spaces.iter().map(|written| written.records).sum::<u64>()));
        let (done_records, has_failed) = Default::default();
        Self { changes, portions, taken: AtomicUsize::new(1), done_records, has_failed }
    }

    fn write(self, report: &mut dyn FnMut(Progress)) -> Result<Option<StoredLayer>> {
        let (budget, total) = (self.changes.staged.budget(), Progress::at_end_of(self.changes).total);
        let is_helped = self.portions.len() > 1 && budget.settings().background_threads > 0;
        let mut parts = thread::scope(|scope| {
            let help = || self.write_from(self.taken.fetch_add(1, Relaxed), &mut |_| {});
            let helper =
                is_helped.then(|| thread::Builder::new().name("overspill-commit".into()).spawn_scoped(scope, help));
            let own = self.write_from(0, &mut |done| report(Progress { done: done.min(total - 1), total }));
            let helped = helper
                .and_then(Result::ok)
                .map_or(Ok(Vec::new()), |helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            match (own, helped) {
                (Ok(own), Ok(helped)) => Ok([own, helped].concat()),
                (Err(error), Err(cause)) if error.kind() == crate::ErrorKind::Cancelled => Err(cause),
                (Err(error), _) | (_, Err(error)) => Err(error),
            }
        })?;
        parts.sort_unstable_by_key(|(place, _)| *place);
        Ok(StoredLayer::joined(parts.into_iter().map(|(_, part)| part), self.changes.snapshot.database.budget()))
    }

    /// Writes the portion `first`, and then each that no other thread has taken.
    fn write_from(&self, first: usize, report: &mut dyn FnMut(u64)) -> Result<Vec<(usize, StoredLayer)>> {
        let (staged, engine) = (&self.changes.staged, &self.changes.snapshot.database.engine);
        let stop = || if self.has_failed.load(Relaxed) { Err(CancelToken::error()) } else { staged.cancel.check() };
        let shelf = engine.shelf(staged.size_bytes(), Compression::None);
        let writing = Writing { budget: engine.budget(), shelf, pins: Vec::new(), stop: &stop };
        let (sources, mut parts, failing) = (staged.sources(), Vec::new(), SetOnDrop(&self.has_failed));
        let positions = std::iter::once(first).chain(std::iter::repeat_with(|| self.taken.fetch_add(1, Relaxed)));
        for &(place, spaces) in positions.map_while(|position| self.portions.get(position)) {
            let mut writer = LayerWriter::new(&writing, 0)?;
            for written in spaces {
                let mut watch =
                    Watch { tally: self.changes.tally(written), unreported: 0, done: &self.done_records, report };
                writer.copy_watched(&sources, written.space, OldDeletions::Kept, &mut watch)?;
                self.done_records.fetch_add(watch.unreported, Relaxed);
                watch.tally.count_change().map(|(count, change)| writer.add(count, &[], Some(&change))).transpose()?;
            }
            parts.extend(writer.finish()?.map(|part| (place, part)));
            report(self.done_records.load(Relaxed));
            stop()?;
        }
        std::mem::forget(failing);
        Ok(parts)
    }
}

/// Tells of an error or a panic.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

struct Watch<'a, 'r> {
    tally: Tally,
    unreported: u64,
    done: &'a AtomicU64,
    report: &'a mut (dyn FnMut(u64) + 'r),
}

impl Watcher for Watch<'_, '_> {
    #[inline]
    fn wants(&mut self, key: &[u8], has_value: bool) -> Result<bool> {
        #[cfg(test)]
        assert!(key != crate::testing::PANICKING_KEY, "a bug of ours");
        self.unreported += 1;
        self.tally.wants(key, has_value)
    }

    fn between_runs(&mut self) {
        let unreported = std::mem::take(&mut self.unreported);
        (self.report)(self.done.fetch_add(unreported, Relaxed) + unreported);
    }
}
