//! Merging some of a store's own layers.

use std::sync::Arc;

use super::merging::{Merging, Outcome, Rules};
use crate::budget::{Budget, Event, Share, Stop, TempUse};
use crate::error::Result;
use crate::records::cursor::{Cursor, Origin, Plan, Tournament};
use crate::records::layers::{Layer, Slot};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space};
use crate::records::spill::{Expected, LayerRun, RunFiles, RunKind, Sieve};
use crate::run::Direction;

pub(in crate::records) struct Merge<'a> {
    pub budget: &'a Budget,
    /// Oldest first.
    pub inputs: &'a [Layer],
    /// Newer layers that are only read, to learn which keys of the inputs they hide. No savepoint lies between.
    pub witnesses: &'a [Layer],
    /// The store's savepoints, rising.
    pub savepoints: Vec<Moment>,
    /// Whether nothing can bring a space back.
    pub is_dead: &'a dyn Fn(Space) -> Result<bool>,
}

impl Merge<'_> {
    /// The layer that takes the place of the inputs.
    pub(in crate::records) fn run(mut self, stop: Stop<'_>) -> Result<Layer> {
        self.inputs.iter().try_for_each(|layer| layer.slot.spill(stop))?;
        let (budget, start, newest) =
            (self.budget, self.inputs[0].slot.start, self.inputs[self.inputs.len() - 1].bound);
        let mut files = RunFiles::new((budget, budget.workspace(stop)?), TempUse::Merge, newest, None);
        let runs = || self.inputs.iter().filter_map(|layer| layer.slot.runs()).flat_map(|runs| runs.all());
        files.begin_run(Expected {
            kind: RunKind::Shared,
            bytes: runs().map(|run| run.run.layout().stored_bytes).sum(),
            filtered_keys: runs().map(|run| run.run.layout().filtered_keys).sum(),
        })?;
        let plan = Plan { space: Space(0), range: KeyRange::default(), direction: Direction::Forward, is_merge: true };
        let origins = self.inputs.iter().chain(self.witnesses).rev().map(Origin::of).collect();
        let mut sieve = Sieve::new(files, std::mem::take(&mut self.savepoints), stop);
        let outcome = Outcome::Private { witnesses: self.witnesses.len(), is_oldest: start == 0 };
        let rules = Rules { outcome, is_dead: self.is_dead, can_keep: &|run, leader| self.can_keep(run, leader) };
        let mut merging = Merging::new(rules, Tournament::open(origins, &plan, 0)?, plan, &mut sieve);
        while merging.step()? {}
        let runs = sieve.files.finish()?;
        budget.count(Event::Merge, 1);
        Ok(Layer::pinned(Slot::on_disk(budget, start, runs), newest))
    }

    /// A large run that holds nothing dead can stay as it is, so rising rows are written once.
    fn can_keep(&self, run: &Arc<LayerRun>, leader: &Cursor) -> bool {
        let is_whole = run.kind == RunKind::Rising && run.latest <= leader.bound() && !run.has_old_versions;
        // Well before the descriptions of runs fill their share, merges must start to make them fewer.
        is_whole && self.budget.room_in(Share::Runs) > self.budget.share_bytes(Share::Runs) / 4
    }
}
