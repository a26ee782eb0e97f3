//! Writing a transaction's records as one stored layer, in portions that two threads share out.

use std::cmp::Reverse;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::changes::{Changes, Coverage, Tally, Written};
use crate::budget::CancelToken;
use crate::database::file::records::{LogItems, items_in};
use crate::error::Result;
use crate::records::{Density, KeyRange, LayerWriter, OldDeletions, Sources, StoredLayer, Watcher, Writing};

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

pub(super) struct Staged {
    /// `None` if all the writes were rolled back.
    pub layer: Option<StoredLayer>,
    /// The spaces of which it leaves no committed record visible, unless others have written there meanwhile.
    pub covered: Vec<Coverage>,
}

/// Whole spaces, or one half of a large one.
struct Portion<'a> {
    /// Where its runs come in the layer: the number of its spaces among the portions', and which half.
    place: (usize, usize),
    spaces: &'a [Written],
    half: Option<KeyRange>,
}

impl Portion<'_> {
    fn records(&self) -> u64 {
        self.spaces.iter().map(|written| written.records).sum::<u64>() / self.half.as_ref().map_or(1, |_| 2)
    }
}

/// What has been written of a portion.
struct Part {
    place: (usize, usize),
    layer: Option<StoredLayer>,
    /// Of a half. Its count can be written only once the other half is through.
    half: Option<Tally>,
    covered: Vec<Coverage>,
}

pub(super) fn write_staged(changes: &Changes, report: &mut dyn FnMut(Progress)) -> Result<Staged> {
    let (sources, settings) = (changes.staged.sources(), changes.staged.budget().settings());
    let may_share = settings.background_threads > 0 && changes.records() >= 2 * settings.portion_records;
    // Cursors get their memory before anything optional does.
    let helpers_sources = may_share.then(|| changes.staged.sources()).filter(Sources::has_room);
    let portions = portions_of(changes, helpers_sources.as_ref())?;
    let (done_records, has_failed) = Default::default();
    let job = Job { changes, portions, taken: AtomicUsize::new(1), done_records, has_failed };
    let mut parts = job.write_all(sources, helpers_sources.filter(|_| job.portions.len() > 1), report)?;
    parts.sort_unstable_by_key(|part| part.place);
    let (mut layers, mut covered, mut lower_half) = (Vec::new(), Vec::new(), None);
    for part in parts {
        layers.extend(part.layer);
        covered.extend(part.covered);
        match (lower_half.take(), part.half) {
            (Some(lower), Some(upper)) => {
                let (tally, mut items) = (upper.add(lower), LogItems::default());
                tally.count_change().inspect(|(count, change)| items.push(*count, &[], Some(change)));
                layers.extend(write_items(
                    &items,
                    &changes.snapshot.database.engine.rewriting(Density::Plain, &|| Ok(())),
                )?);
                covered.extend(job.coverage(&tally)?);
            }
            (_, half) => lower_half = half,
        }
    }
    Ok(Staged { layer: StoredLayer::joined(layers, changes.snapshot.database.budget()), covered })
}

pub(super) fn write_items(items: &LogItems, writing: &Writing<'_>) -> Result<Option<StoredLayer>> {
    let mut sorted = items_in(&items.bytes).collect::<Result<Vec<_>>>()?;
    if sorted.is_empty() {
        return Ok(None);
    }
    sorted.sort_unstable();
    let mut writer = LayerWriter::new(writing, 0)?;
    sorted.into_iter().try_for_each(|(space, key, value)| writer.add(space, key, value))?;
    writer.finish()
}

/// Largest first. A large space is halved only if there is a helper, who has `helpers_sources`.
fn portions_of<'a>(changes: &'a Changes, helpers_sources: Option<&Sources>) -> Result<Vec<Portion<'a>>> {
    let least = changes.staged.budget().settings().portion_records.max(changes.records() / 32);
    let (mut so_far, mut portions) = (0, Vec::new());
    let groups = changes.spaces.chunk_by(|one, next| {
        so_far += one.records;
        let goes_on = so_far < least && next.records < least;
        so_far *= u64::from(goes_on);
        goes_on
    });
    for (number, spaces) in groups.enumerate() {
        let middle = match (spaces, helpers_sources) {
            ([only], Some(sources)) if only.records >= 4 * least => sources.middle_key(only.space)?,
            _ => None,
        };
        let halves = middle.map_or(vec![None], |middle| {
            let lower = KeyRange { start: Vec::new(), end: Some(middle.clone()) };
            vec![Some(lower), Some(KeyRange { start: middle, end: None })]
        });
        portions.extend((0..).zip(halves).map(|(which, half)| Portion { place: (number, which), spaces, half }));
    }
    portions.sort_by_key(|portion| Reverse(portion.records()));
    Ok(portions)
}

struct Job<'a> {
    changes: &'a Changes,
    portions: Vec<Portion<'a>>,
    taken: AtomicUsize,
    done_records: AtomicU64,
    /// Set when one thread fails, so that the other leaves off.
    has_failed: AtomicBool,
}

impl Job<'_> {
    fn write_all(&self, own: Sources, helpers: Option<Sources>, report: &mut dyn FnMut(Progress)) -> Result<Vec<Part>> {
        let total = Progress::at_end_of(self.changes).total;
        thread::scope(|scope| {
            let helper = helpers.map(|sources| {
                let help = move || self.write_from(self.taken.fetch_add(1, Relaxed), sources, &mut |_| {});
                thread::Builder::new().name("overspill-commit".into()).spawn_scoped(scope, help)
            });
            let own = self.write_from(0, own, &mut |done| report(Progress { done: done.min(total - 1), total }));
            let helped = helper
                .and_then(Result::ok)
                .map_or(Ok(Vec::new()), |helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            match (own, helped) {
                (Ok(own), Ok(helped)) => Ok(own.into_iter().chain(helped).collect()),
                (Err(error), Err(cause)) if error.kind() == crate::ErrorKind::Cancelled => Err(cause),
                (Err(error), _) | (_, Err(error)) => Err(error),
            }
        })
    }

    fn coverage(&self, tally: &Tally) -> Result<Option<Coverage>> {
        let Some(coverage) = tally.coverage(&self.changes.staged)? else { return Ok(None) };
        Ok(coverage.hides_all_of(&self.changes.snapshot.version.layers())?.then_some(coverage))
    }

    /// Writes the portion `first`, and then each that no other thread has taken.
    fn write_from(&self, first: usize, sources: Sources, report: &mut dyn FnMut(u64)) -> Result<Vec<Part>> {
        let (staged, engine) = (&self.changes.staged, &self.changes.snapshot.database.engine);
        let stop = || if self.has_failed.load(Relaxed) { Err(CancelToken::error()) } else { staged.cancel.check() };
        let (mut parts, failing) = (Vec::new(), SetOnDrop(&self.has_failed));
        let positions = std::iter::once(first).chain(std::iter::repeat_with(|| self.taken.fetch_add(1, Relaxed)));
        for portion in positions.map_while(|position| self.portions.get(position)) {
            // Rows in order need only be copied, and packing them would take most of that time again.
            let density = match portion.spaces.iter().any(|written| sources.spilled_in_order(written.space)) {
                true => Density::Plain,
                false => Density::of_layer(staged.size_bytes(), engine.budget()),
            };
            let shelf = engine.shelf(staged.size_bytes(), density);
            let writing = Writing { budget: engine.budget(), shelf, pins: Vec::new(), stop: &stop };
            let (mut writer, mut half, mut whole) = (LayerWriter::new(&writing, 0)?, None, Vec::new());
            for written in portion.spaces {
                let mut watch =
                    Watch { tally: self.changes.tally(written), unreported: 0, done: &self.done_records, report };
                let keys = (written.space, portion.half.clone().unwrap_or_default());
                writer.copy_watched(&sources, keys, OldDeletions::Kept, &mut watch)?;
                self.done_records.fetch_add(watch.unreported, Relaxed);
                if portion.half.is_some() {
                    half = Some(watch.tally.ended());
                } else {
                    let change = watch.tally.count_change();
                    change.map(|(count, change)| writer.add(count, &[], Some(&change))).transpose()?;
                    // Few records are left to the merges.
                    let is_large = written.records >= staged.budget().settings().portion_records;
                    whole.extend(is_large.then(|| watch.tally.ended()));
                }
            }
            let layer = writer.finish()?;
            let covered = whole.iter().filter_map(|tally| self.coverage(tally).transpose()).collect::<Result<_>>()?;
            parts.push(Part { place: portion.place, layer, half, covered });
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
