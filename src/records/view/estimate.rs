//! About how much a range of keys holds, from the indexes of the runs and the blocks at the range's edges.

use super::{View, as_count};
use crate::error::Result;
use crate::records::cursor::{Origin, Plan, Tournament};
use crate::records::layers::Contents;
use crate::records::range::KeyRange;
use crate::records::space::Space;
use crate::records::spill::LayerRun;
use crate::run::{Block, BlockCursor, Direction};

/// About how much a scan would return. It is for choosing between plans, and no answer should depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    rows: u64,
    bytes: u64,
}

impl Estimate {
    /// The rows, keys or index entries.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// What they take where they are stored, so after any compression.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn scaled(self, factor: f64) -> Self {
        let scale = |number: u64| (number as f64 * factor).round() as u64;
        Self { rows: scale(self.rows), bytes: scale(self.bytes) }
    }

    /// Given that the space, for which `whole` is the estimate, is known to have `rows`. Versions that newer ones hide
    /// are taken to be evenly spread.
    pub(crate) fn corrected(self, whole: Self, rows: u64) -> Self {
        self.scaled(rows as f64 / whole.rows.max(1) as f64).at_most(Some(rows))
    }

    pub(crate) fn at_most(self, limit: Option<u64>) -> Self {
        limit.filter(|&limit| limit < self.rows).map_or(self, |limit| self.scaled(limit as f64 / self.rows as f64))
    }
}

fn sum(one: Estimate, other: Estimate) -> Estimate {
    Estimate { rows: one.rows + other.rows, bytes: one.bytes + other.bytes }
}

impl View {
    /// A key counts in each layer that has a version of it.
    pub(crate) fn estimate(&self, space: Space, range: &KeyRange) -> Result<Estimate> {
        let add = |so_far, origin: &Origin| Ok(sum(so_far, estimate_in(origin, space, range)?));
        self.origins().iter().try_fold(Estimate::default(), add)
    }

    /// Of the keys in a space whose layers may all have the same ones, or each its own.
    pub(crate) fn estimate_distinct(&self, space: Space) -> Result<u64> {
        let (mut distinct, mut origins, frozen) = (0, Vec::new(), self.freeze()?);
        for origin in frozen.origins() {
            let estimate = estimate_in(&origin, space, &KeyRange::default())?;
            origins.push((origin, estimate));
        }
        origins.retain(|(_, estimate)| estimate.rows > 0);
        origins.sort_by_key(|(_, estimate)| std::cmp::Reverse(estimate.rows));
        // Each layer adds as much of its keys as, among a few at its ends, no larger layer has.
        for (position, (origin, estimate)) in origins.iter().enumerate() {
            let (mut asked, mut new) = (0, 0);
            for key in end_keys(origin, space)? {
                let is_in = |found: bool, (larger, _): &(Origin, _)| -> Result<bool> {
                    Ok(found || estimate_in(larger, space, &KeyRange::only(&key))?.rows > 0)
                };
                (asked, new) = (asked + 1, new + u64::from(!origins[..position].iter().try_fold(false, is_in)?));
            }
            distinct += estimate.rows * new / asked.max(1);
        }
        Ok(distinct)
    }

    /// As [`View::count`], but it is no read for the commit to validate.
    pub(crate) fn unnoted_count(&self, space: Space) -> Result<u64> {
        let committed = self.base().map_or(Ok(0), |base| base.layers().count(space, &[]))?;
        as_count(self.staged_change(space)?.wrapping_add(committed))
    }

    fn origins(&self) -> Vec<Origin> {
        self.frozen().origins(self.base().map(|base| base.layers()).as_deref()).collect()
    }
}

fn estimate_in(origin: &Origin, space: Space, range: &KeyRange) -> Result<Estimate> {
    let (mut estimate, [start, end]) = (Estimate::default(), space.flat_bounds(range));
    match origin.slot().filter(|_| !range.is_empty()).map(|slot| slot.contents()) {
        Some(Contents::Buffer(buffer)) if range.is_all() && buffer.lane_at(space, origin.bound()).is_some() => {
            let lane = buffer.lane_at(space, origin.bound());
            estimate = lane.map_or(estimate, |lane| Estimate { rows: lane.keys.into(), bytes: lane.bytes });
        }
        Some(Contents::Buffer(buffer)) => {
            buffer.scan((space, range, Direction::Forward), origin.bound(), |key, version| {
                let found = version.value.map(|value| Estimate { rows: 1, bytes: (key.len() + value.len()) as u64 });
                estimate = sum(estimate, found.unwrap_or_default());
                true
            })
        }
        Some(Contents::Runs(runs)) => {
            for run in runs.all()[runs.overlapping(&start, &end)].iter().filter(|run| run.spaces.may_hold(space)) {
                estimate = sum(estimate, estimate_in_run(run, &start, &end)?);
            }
        }
        None => {}
    }
    Ok(estimate)
}

/// A few of the first keys that a layer has in `space`, and of the last.
fn end_keys(origin: &Origin, space: Space) -> Result<Vec<Vec<u8>>> {
    const AT_EACH_END: usize = 8;
    let mut keys = Vec::new();
    for direction in [Direction::Forward, Direction::Reverse] {
        let plan = Plan { space, range: KeyRange::default(), direction, is_merge: false };
        let mut cursors = Tournament::open(vec![origin.clone()], &plan, AT_EACH_END)?;
        for _ in 0..AT_EACH_END {
            let Some(key) = cursors.first(&plan)?.map(|cursor| cursor.key().to_vec()) else { break };
            while cursors.next_of_key(&key, &plan)?.is_some() {}
            keys.push(key);
        }
    }
    Ok(keys)
}

/// Where a flat key falls in a run.
struct KeyPosition {
    block: u64,
    /// Of that block's entries.
    before: u64,
    after: u64,
    offset: u64,
    entry_bytes: u64,
}

impl KeyPosition {
    fn of(run: &LayerRun, flat_key: &[u8]) -> Result<Self> {
        let (mut blocks, mut block) = (BlockCursor::default(), Block::default());
        blocks.seek(&run.run, flat_key, &mut block)?;
        let (before, len) = (block.position(flat_key, 0, std::cmp::Ordering::is_lt)? as u64, block.len() as u64);
        let (offset, entry_bytes) = (run.run.offset_of(flat_key)?, block.bytes().len() as u64 / len.max(1));
        Ok(Self { block: blocks.block_number(), before, after: len - before, offset, entry_bytes })
    }
}

/// It reads three blocks at most.
fn estimate_in_run(run: &LayerRun, start: &[u8], end: &[u8]) -> Result<Estimate> {
    if run.first.order(start).is_gt() && run.last.order(end).is_lt() {
        return Ok(Estimate { rows: run.keys_in(run.bytes()), bytes: run.bytes() });
    }
    let past_last = run.clip.as_ref().map(|_| [run.last.bytes(), &[0]].concat());
    let end = past_last.as_deref().map_or(end, |past_last| end.min(past_last));
    let (from, to) = (KeyPosition::of(run, start.max(run.first.bytes()))?, KeyPosition::of(run, end)?);
    if to.block <= from.block {
        let rows = to.before.saturating_sub(from.before);
        return Ok(Estimate { rows, bytes: rows * from.entry_bytes });
    }
    // The blocks at the edges may hold other spaces, whose entries have other sizes.
    let mut middle = Block::default();
    run.run.sample(from.offset.midpoint(to.offset) as f64 / run.run.layout().stored_bytes as f64, &mut middle)?;
    let rows = from.after + (to.block - from.block - 1) * middle.len() as u64 + to.before;
    let bytes = to.offset.saturating_sub(from.offset) * rows / (rows + from.before - to.before).max(1);
    Ok(Estimate { rows, bytes })
}
