//! Doing one merge.

use std::sync::Arc;

use crate::budget::{Budget, Event, Share, Stop, TempUse};
use crate::error::{Error, Result};
use crate::records::cursor::{Cursor, Origin, Plan, Tournament};
use crate::records::layers::{Layer, Slot};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind, decode_count};
use crate::records::spill::{Expected, RunFiles, RunKind, Sieve, SpilledRun, Value};
use crate::run::{Direction, ValueKind};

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

/// One version of a count.
struct Count {
    layer: usize,
    moment: Moment,
    total: i64,
}

struct Merging<'a> {
    merge: &'a Merge<'a>,
    plan: Plan,
    tournament: Tournament,
    sieve: Sieve<'a>,
    /// The space that was last found to be alive.
    space: Option<Space>,
    flat_key: Vec<u8>,
    counts: Vec<Count>,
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
        let open = |layer: &Layer| Cursor::open(Origin::Slot(layer.slot.clone(), layer.bound), &plan, 0);
        let cursors = self.inputs.iter().chain(self.witnesses).rev().map(open).collect::<Result<_>>()?;
        let sieve = Sieve::new(files, std::mem::take(&mut self.savepoints), stop);
        let (tournament, flat_key, counts) = (Tournament::new(cursors, &plan), Vec::new(), Vec::new());
        let mut merging = Merging { merge: &self, plan, tournament, sieve, space: None, flat_key, counts };
        while merging.step()? {}
        let runs = merging.sieve.files.finish()?;
        budget.count(Event::Merge, 1);
        Ok(Layer::pinned(Slot::on_disk(budget, start, runs), newest))
    }
}

impl Merging<'_> {
    /// Deals with the next key, run or dead space. False at the end.
    #[inline]
    fn step(&mut self) -> Result<bool> {
        let Some(leader) = self.tournament.leader() else { return Ok(false) };
        let space = Space::of(leader.at().key());
        if self.space != Some(space) {
            if (self.merge.is_dead)(space)? {
                self.plan.space = Space(space.0 + 1);
                return self.tournament.catch_up(&self.plan).map(|()| true);
            }
            self.space = Some(space);
            self.sieve.begin_space(space);
        }
        match leader.waiting_run() {
            Some(run) if self.can_keep(run, leader) => {
                self.sieve.files.keep(run.clone())?;
                self.tournament.move_leader(|cursor| cursor.skip_run(&self.plan))?;
            }
            Some(_) => self.tournament.enter_leaders_run(&self.plan)?,
            None => {
                leader.at().key().clone_into(&mut self.flat_key);
                self.sieve.begin_key(leader.key());
                if space.kind() == SpaceKind::Counts { self.add_counts()? } else { self.add_versions(space)? }
            }
        }
        Ok(true)
    }

    fn is_led_by_witness(&self) -> bool {
        self.tournament.leader_position() < self.merge.witnesses.len()
    }

    /// A large run that overlaps nothing and holds nothing dead stays as it is, so rising rows are written once.
    fn can_keep(&self, run: &Arc<SpilledRun>, leader: &Cursor) -> bool {
        let is_whole = run.kind == RunKind::Rising && run.latest <= leader.bound() && !run.has_old_versions;
        // Well before the descriptions of runs fill their share, merges must start to make them fewer.
        let has_room = self.merge.budget.room_in(Share::Runs) > self.merge.budget.share_bytes(Share::Runs) / 4;
        let is_alone = || self.tournament.followers().all(|other| run.last.order(other.at().key()).is_lt());
        is_whole && has_room && !self.is_led_by_witness() && is_alone()
    }

    #[inline]
    fn add_versions(&mut self, space: Space) -> Result<()> {
        let mut is_dead = space == Space::RETIRED && self.is_needless_retirement()?;
        if self.is_led_by_witness() {
            while self.tournament.next_of_key(&self.flat_key, &self.plan)?.is_some() && self.is_led_by_witness() {}
            let Some(own) = self.tournament.leader().filter(|own| own.at().key() == self.flat_key) else {
                return self.sieve.note_work(0);
            };
            // A newer insertion relies on the deletion below it.
            is_dead |= own.at().entry.kind != ValueKind::Deleted;
        }
        let (mut next, mut is_fresh) = (self.tournament.leader(), false);
        while let Some(cursor) = next {
            let (entry, bytes) = (cursor.at().entry, cursor.at().value());
            let value = match (entry.kind, cursor.run()) {
                (ValueKind::Inline, _) => Value::Bytes(bytes),
                (ValueKind::Deleted, _) => Value::Deleted,
                (ValueKind::Large, run) => {
                    Value::Large { source: &run.expect("a merge reads only runs").run, reference: bytes }
                }
            };
            if is_dead {
                self.sieve.note_work(bytes.len())?
            } else {
                _ = self.sieve.add(cursor.moment(), value)?
            }
            is_fresh = entry.is_fresh;
            next = self.tournament.next_of_key(&self.flat_key, &self.plan)?;
        }
        self.sieve.end_key(is_fresh)
    }

    /// The record that retires a space can go with the last of that space's records, which are all older.
    fn is_needless_retirement(&self) -> Result<bool> {
        let retired =
            self.flat_key[Space::BYTES..].try_into().map_err(|_| Error::corrupt("a space's number is cut short"))?;
        let is_oldest = self.merge.inputs[0].slot.start == 0 && self.merge.witnesses.is_empty();
        Ok(is_oldest && (self.merge.is_dead)(Space(u64::from_be_bytes(retired)))?)
    }

    /// Each version holds its own layer's total at that moment. In the merged layer it must include the older layers.
    fn add_counts(&mut self) -> Result<()> {
        self.counts.clear();
        while let Some(cursor) = self.tournament.leader() {
            let (layer, total) = (self.tournament.leader_position(), decode_count(cursor.at().value())?);
            self.counts.extend((!self.is_led_by_witness()).then_some(Count { layer, moment: cursor.moment(), total }));
            if self.tournament.next_of_key(&self.flat_key, &self.plan)?.is_none() {
                break;
            }
        }
        let mut older_layers = 0;
        for layer in self.counts.chunk_by_mut(|left, right| left.layer == right.layer).rev() {
            layer.iter_mut().for_each(|count| count.total = count.total.wrapping_add(older_layers));
            older_layers = layer[0].total;
        }
        for count in &self.counts {
            self.sieve.add(count.moment, Value::Bytes(&count.total.to_le_bytes()))?;
        }
        self.sieve.note_work(0).and_then(|()| self.sieve.end_key(false))
    }
}
