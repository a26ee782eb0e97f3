//! Writing a new stored layer, a space at a time: of a large commit, of the tail, of a backup or of an upgrade.

use std::sync::Arc;

use super::layers::{CommittedLayers, spaces_of};
use super::stored::StoredLayer;
use crate::budget::{Budget, CancelToken, Purpose, Reservation, Stop};
use crate::error::Result;
use crate::records::cursor::{Origin, Plan, Tournament, fold};
use crate::records::layers::Stack;
use crate::records::merge::{Merging, OldDeletions, Outcome, Rules};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space};
use crate::records::spill::{LayerRun, Pieces, RunFiles, RunKind, Shelf, Sieve, Value};
use crate::run::{Block, Direction, ValueKind};

/// What any writing of committed runs needs.
#[derive(Clone)]
pub(crate) struct Writing<'a> {
    pub budget: &'a Budget,
    pub shelf: Arc<Shelf>,
    /// The moments at which open transactions began, rising. The new runs tell what came after each.
    pub pins: Vec<Moment>,
    pub stop: Stop<'a>,
}

impl<'a> Writing<'a> {
    /// It takes a workspace, so no memory may be waited for until it is dropped.
    pub(super) fn sieve(&self, newest: Moment) -> Result<Sieve<'a>> {
        let files = RunFiles::on_shelf((self.budget, self.budget.workspace(self.stop)?), self.shelf.clone(), newest);
        Ok(Sieve::new(files, self.pins.clone(), self.stop))
    }
}

/// Layers to be read, newest first, with the memory for their cursors.
pub(crate) struct Sources {
    origins: Vec<Origin>,
    newest: Moment,
    /// `None` if there is no room for a cursor on each, so that they are read one at a time.
    room: Option<Option<Reservation>>,
}

impl Sources {
    fn new(origins: Vec<Origin>, newest: Moment, budget: &Budget) -> Self {
        let bytes = origins.iter().map(Origin::cursor_bytes).sum::<usize>();
        let room = match bytes.checked_sub(budget.settings().merge_cursor_bytes()) {
            None => Some(None),
            Some(lacking) => budget.reserve_for(Purpose::Optional, lacking, &CancelToken::new()).ok().map(Some),
        };
        Self { origins, newest, room }
    }

    /// The caller keeps `stack`, whose pins keep what it sees.
    pub(in crate::records) fn staged(stack: &Stack, budget: &Budget) -> Self {
        Self::new(stack.layers().map(Origin::of).collect(), stack.moment(), budget)
    }

    pub(crate) fn tail_of(layers: &CommittedLayers, budget: &Budget) -> Self {
        Self::new(layers.tail_origins().collect(), layers.moment, budget)
    }

    pub(crate) fn all_of(layers: &CommittedLayers, budget: &Budget) -> Self {
        Self::new(layers.origins().collect(), layers.moment, budget)
    }

    /// Whether all layers are read at once, which is many times as fast.
    pub(crate) fn has_room(&self) -> bool {
        self.room.is_some()
    }

    fn runs_with(&self, space: Space) -> Vec<&Arc<LayerRun>> {
        let [start, end] = space.flat_bounds(&KeyRange::default());
        let sets = self.origins.iter().filter_map(|origin| origin.slot()?.runs());
        let runs = sets.flat_map(|runs| &runs.all()[runs.overlapping(&start, &end)]);
        runs.filter(|run| run.spaces.may_hold(space)).collect()
    }

    /// Whether most spills of `space` had its keys in order.
    pub(crate) fn spilled_in_order(&self, space: Space) -> bool {
        let runs = self.runs_with(space);
        2 * runs.iter().filter(|run| run.kind == RunKind::Rising).count() > runs.len()
    }

    /// A key of `space` with about as much below it as above, if that has spilled.
    pub(crate) fn middle_key(&self, space: Space) -> Result<Option<Vec<u8>>> {
        let ([start, end], runs) = (space.flat_bounds(&KeyRange::default()), self.runs_with(space));
        // That is the middle of the space both if its keys came in order and if each run has some of all.
        let Some(run) = runs.get(runs.len() / 2).map(|middle| &middle.run) else { return Ok(None) };
        let (middle, mut block, mut key) =
            (run.offset_of(&start)?.midpoint(run.offset_of(&end)?), Block::default(), Vec::new());
        let entry = run.sample(middle as f64 / run.layout().stored_bytes as f64, &mut block)?;
        block.read_key(&entry, &mut key);
        Ok(key.strip_prefix(&space.to_bytes()).map(<[u8]>::to_vec))
    }

    /// Every space that may have records, in order.
    pub(crate) fn spaces(&self) -> Result<Vec<Space>> {
        spaces_of(self.origins.iter().cloned()).map(Vec::from_iter)
    }
}

/// Looks on while a space is copied.
pub(crate) trait Watcher {
    /// Whether the key is to be written.
    fn wants(&mut self, key: &[u8], has_value: bool) -> Result<bool>;

    /// It is called with no workspace held, so it may wait for memory.
    fn between_runs(&mut self) {}
}

struct Unwatched;

impl Watcher for Unwatched {
    #[inline]
    fn wants(&mut self, _: &[u8], _: bool) -> Result<bool> {
        Ok(true)
    }
}

/// Spaces and keys must come in rising order.
pub(crate) struct LayerWriter<'a> {
    budget: &'a Budget,
    sieve: Sieve<'a>,
    space: Option<Space>,
}

impl<'a> LayerWriter<'a> {
    /// For records from up to the moment `newest`.
    pub(crate) fn new(writing: &Writing<'a>, newest: Moment) -> Result<Self> {
        Ok(Self { budget: writing.budget, sieve: writing.sieve(newest)?, space: None })
    }

    pub(crate) fn add(&mut self, space: Space, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.add_value(space, key, value.map_or(Value::Deleted, Value::Bytes))
    }

    /// Adds a value that is too large to hold, which `pieces` makes as it is written.
    pub(crate) fn add_in_pieces(&mut self, space: Space, key: &[u8], pieces: Pieces<'_>) -> Result<()> {
        self.add_value(space, key, Value::InPieces(pieces))
    }

    fn add_value(&mut self, space: Space, key: &[u8], value: Value<'_>) -> Result<()> {
        self.sieve.end_full_run(space)?;
        if self.space.replace(space) != Some(space) {
            self.sieve.begin_space(space);
        }
        self.sieve.begin_key(key);
        self.sieve.add(Moment::MAX, value)?;
        self.sieve.end_key(false)
    }

    /// Adds the newest version of each key that `sources` have in `space`.
    pub(crate) fn copy(&mut self, sources: &Sources, space: Space, deletions: OldDeletions) -> Result<()> {
        self.copy_watched(sources, (space, KeyRange::default()), deletions, &mut Unwatched)
    }

    /// As [`LayerWriter::copy`], for a range of the space.
    pub(crate) fn copy_watched(
        &mut self,
        sources: &Sources,
        (space, range): (Space, KeyRange),
        deletions: OldDeletions,
        watcher: &mut impl Watcher,
    ) -> Result<()> {
        let plan = Plan { space, range: range.clone(), direction: Direction::Forward, is_merge: false };
        let origins = Origin::for_plan(sources.origins.iter().cloned(), &plan).0;
        let read = match sources.room {
            None if origins.len() > 1 => vec![fold(origins.clone(), sources.newest)],
            _ => origins.clone(),
        };
        let outcome = Outcome::Committed { origins: &origins, deletions };
        let rules = Rules { outcome, is_dead: &|_| Ok(false), can_keep: &|_, _| false };
        let mut merging = Merging::new(rules, Tournament::open(read, &plan, 64)?, plan, &mut self.sieve);
        while let Some(leader) = merging.tournament.leader().filter(|leader| range.ends_after(leader.key())) {
            if merging.sieve.end_full_run(space)? {
                merging.sieve.pause(|| watcher.between_runs())?;
            }
            if leader.waiting_run().is_some()
                || watcher.wants(leader.key(), leader.at().entry.kind != ValueKind::Deleted)?
            {
                merging.step()?;
            } else {
                merging.skip_key()?;
            }
        }
        self.space = None;
        Ok(())
    }

    /// `None` if nothing was added.
    pub(crate) fn finish(self) -> Result<Option<StoredLayer>> {
        Ok(StoredLayer::new(self.sieve.files.finish()?.all().to_vec(), false, self.budget))
    }
}
