//! Merging adjacent layers into one.
//!
//! Deletions stay, since they hide the layers below, and so do the versions that a savepoint can return to. Snapshots
//! keep the old layers, and a fork's savepoints all come after the merged ones. A large run that overlaps no other is
//! kept as it is, so rows that were written in order are never written again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cursor::{Cursor, Origin, Plan, Versions};
use super::merge::Merge;
use super::runs::{RunSet, SpilledRun};
use super::slot::{Layer, Slot};
use super::spill::SpillWriter;
use super::{KeyRange, Seq, Space, SpaceKind, decode_count};
use crate::budget::Reservation;
use crate::error::Result;
use crate::run::{Direction, ValueKind};

pub(super) struct Compaction {
    /// Oldest first.
    pub inputs: Vec<Layer>,
    pub level: u8,
    pub savepoints: Vec<Seq>,
    /// Spaces that nothing can bring back.
    pub dead_spaces: Vec<Space>,
    pub reuse: Reuse,
    pub funds: Reservation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    KeepLoneRuns,
    /// For when there are so many runs that describing them takes too much memory.
    RewriteAll,
}

struct Input<'a> {
    run: &'a Arc<SpilledRun>,
    bound: Seq,
}

impl Compaction {
    pub(super) fn run(self, stop: &dyn Fn() -> Result<()>) -> Result<Layer> {
        self.inputs.iter().try_for_each(|layer| layer.slot.spill(stop))?;
        let (start, newest) = (self.inputs[0].slot.start, self.inputs[self.inputs.len() - 1].bound);
        let mut runs: Vec<Input<'_>> = Vec::new();
        for Layer { slot, bound, .. } in &self.inputs {
            let all = slot.runs().expect("just spilled").all().iter();
            let live = all.filter(|run| run.earliest <= *bound && self.dead_spaces.binary_search(&run.space).is_err());
            runs.extend(live.map(|run| Input { run, bound: *bound }));
        }
        runs.sort_by_key(|input| (input.run.space, input.run.first_key()));

        let budget = self.funds.budget().clone();
        let mut writer = SpillWriter::new(&budget, budget.workspace(stop)?, self.savepoints, newest, self.funds, stop);
        let mut kept = Vec::new();
        for space_runs in runs.chunk_by(|left, right| left.run.space == right.run.space) {
            let (mut stretch_start, mut highest_key) = (0, None);
            for (position, Input { run, bound }) in space_runs.iter().enumerate() {
                let is_lone = highest_key < Some(run.first_key())
                    && space_runs.get(position + 1).is_none_or(|next| run.last_key() < next.run.first_key());
                highest_key = highest_key.max(Some(run.last_key()));
                if self.reuse == Reuse::KeepLoneRuns && is_lone && run.has_own_file && run.latest <= *bound {
                    rewrite(&self.inputs, &space_runs[stretch_start..position], &mut writer)?;
                    kept.push(Arc::clone(run));
                    stretch_start = position + 1;
                }
            }
            rewrite(&self.inputs, &space_runs[stretch_start..], &mut writer)?;
        }
        kept.extend(writer.finish()?);
        budget.counters().merges.fetch_add(1, Relaxed);
        Ok(Layer::pinned(Slot::merged(start, self.level, RunSet::new(kept)), newest))
    }
}

/// Merges the keys that `runs` cover. They are in one space, and ordered by their first keys.
fn rewrite(layers: &[Layer], runs: &[Input<'_>], writer: &mut SpillWriter<'_>) -> Result<()> {
    let Some(last_key) = runs.iter().map(|input| input.run.last_key()).max() else { return Ok(()) };
    let range = KeyRange { start: runs[0].run.first_key().to_vec(), ..KeyRange::only(last_key) };
    let plan = Plan { space: runs[0].run.space, range, direction: Direction::Forward, versions: Versions::WithOlder };
    let layouts = runs.iter().map(|input| input.run.run.layout());
    let (keys, bytes) = (layouts.clone().map(|run| run.keys).sum(), layouts.map(|run| run.stored_bytes).sum());
    writer.begin(plan.space, keys, bytes, Some([&plan.range.start, last_key]))?;

    let open = |layer: &Layer| Cursor::open(Origin::Slot(layer.slot.clone(), layer.bound), &plan, 0);
    let mut merge = Merge::new(layers.iter().rev().map(open).collect::<Result<_>>()?, plan.direction);
    let (mut key, mut counts) = (Vec::new(), Vec::new());
    while let Some(cursor) = merge.first() {
        key.clear();
        key.extend_from_slice(cursor.key());
        writer.begin_key()?;
        if plan.space.kind() == SpaceKind::Counts {
            add_counts(&mut merge, &plan, &key, &mut counts, writer)?;
            continue;
        }
        let mut next = Some(cursor);
        while let Some(cursor) = next {
            let (run, seq) = cursor.version();
            match cursor.kind() {
                ValueKind::Inline => writer.add(&key, seq, Some(cursor.inline_value()))?,
                ValueKind::Deleted => writer.add(&key, seq, None)?,
                ValueKind::Large => writer.copy_large(&key, seq, &run.run, cursor.inline_value())?,
            }
            next = merge.next_of_key(&key, &plan)?;
        }
    }
    Ok(())
}

struct Count {
    layer: u32,
    seq: Seq,
    total: i64,
}

/// Each version holds its own layer's total at that moment. In the merged layer it must include the older layers.
fn add_counts(
    merge: &mut Merge,
    plan: &Plan,
    key: &[u8],
    counts: &mut Vec<Count>,
    writer: &mut SpillWriter<'_>,
) -> Result<()> {
    counts.clear();
    while let Some(cursor) = merge.first() {
        let total = decode_count(cursor.inline_value())?;
        counts.push(Count { layer: merge.first_position(), seq: cursor.version().1, total });
        if merge.next_of_key(key, plan)?.is_none() {
            break;
        }
    }
    let mut older_layers = 0;
    for layer in counts.chunk_by_mut(|left, right| left.layer == right.layer).rev() {
        layer.iter_mut().for_each(|count| count.total = count.total.wrapping_add(older_layers));
        older_layers = layer[0].total;
    }
    counts.iter().try_for_each(|count| writer.add(key, count.seq, Some(&count.total.to_le_bytes())))
}
