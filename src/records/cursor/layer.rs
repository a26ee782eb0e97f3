//! A position in one layer, private or committed, in memory or on disk.
//!
//! Every cursor reads from a block that it owns. A run's blocks are decrypted into it; a buffer copies
//! a batch into it under a short lock. So an idle cursor keeps no buffer in memory, and one whose buffer has been
//! spilled carries on in the runs that replaced it. A run that begins further on is not read until its turn comes.

use std::ops::Range;
use std::sync::Arc;

use super::batch::Batch;
use crate::error::Result;
use crate::records::buffer::KeyVersion;
use crate::records::layers::{Contents, Layer, Slot};
use crate::records::range::{KeyRange, successor};
use crate::records::space::{FlatKey, Moment, Space, SpaceKind};
use crate::records::spill::{LayerRun, RunSet};
use crate::run::{BlockCursor, BlockWalk, Direction, INLINE_VALUE_BYTES, Sight, ValueKind};

/// What all the cursors of one tournament are after.
#[derive(Clone)]
pub(in crate::records) struct Plan {
    pub space: Space,
    pub range: KeyRange,
    pub direction: Direction,
    /// A merge goes on into the later spaces, and takes the older versions too. It reads only spilled layers.
    pub is_merge: bool,
}

impl Plan {
    /// The same walk, from `edge` on: at that key going forward, and just below it going back.
    pub(in crate::records) fn starting_at(&self, edge: &[u8]) -> Self {
        let range = match self.direction {
            Direction::Forward => KeyRange { start: edge.to_vec(), end: self.range.end.clone() },
            Direction::Reverse => KeyRange { start: self.range.start.clone(), end: Some(edge.to_vec()) },
        };
        Self { range, ..*self }
    }

    fn flat_start(&self) -> FlatKey {
        self.space.flatten(&self.range.start)
    }

    fn flat_end(&self) -> FlatKey {
        match &self.range.end {
            Some(end) => self.space.flatten(end),
            None if self.is_merge => Space(u64::MAX).flat_end(),
            None => self.space.flat_end(),
        }
    }

    /// Where the walk begins: at this key going forward, and just below it going back.
    pub(super) fn flat_edge(&self) -> FlatKey {
        if self.direction == Direction::Forward { self.flat_start() } else { self.flat_end() }
    }
}

/// Pushes records from where a plan begins.
pub(in crate::records) type Fill = dyn Fn(&Plan, &mut Batch) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub(in crate::records) enum Origin {
    Slot(Arc<Slot>, Moment),
    /// A layer of the database, whose moments are not the store's.
    Committed(Arc<Slot>, Moment),
    /// Several origins as one, seen up to a moment.
    Folded {
        fill: Arc<Fill>,
        bound: Moment,
        is_committed: bool,
    },
}

impl Origin {
    pub(in crate::records) fn of(layer: &Layer) -> Self {
        Self::Slot(layer.slot.clone(), layer.bound)
    }

    /// Those of `origins` that may hold keys of the plan, and what their cursors take together.
    pub(in crate::records) fn for_plan(origins: impl Iterator<Item = Self>, plan: &Plan) -> (Vec<Self>, usize) {
        let (ends, mut bytes) = (std::cell::LazyCell::new(|| (plan.flat_start(), plan.flat_end())), 0);
        let may_hold = |slot: &Slot| match slot.runs() {
            Some(runs) => runs.may_hold(plan.space, &ends.0, &ends.1),
            None => slot.with_buffer(|buffer| buffer.keys_in(plan.space) > 0).unwrap_or(true),
        };
        let wanted = origins.filter(|origin| origin.slot().is_none_or(|slot| may_hold(slot)));
        (wanted.inspect(|origin| bytes += origin.cursor_bytes()).collect(), bytes)
    }

    /// Starts loading the block in which a walk from the flat key `edge` begins.
    pub(super) fn prefetch(&self, edge: &[u8]) {
        let runs = self.slot().and_then(|slot| slot.runs());
        runs.iter().flat_map(|runs| runs.candidates(edge, self.bound())).for_each(|run| run.run.prefetch_key(edge));
    }

    pub(in crate::records) fn cursor_bytes(&self) -> usize {
        match self.slot().map(|slot| (slot.runs(), slot.buffer_bytes())) {
            Some((Some(runs), _)) => Cursor::bytes_over(runs),
            Some((None, buffer_bytes)) => Batch::MEMORY_BYTES.min(size_of::<Cursor>() + buffer_bytes),
            None => Batch::MEMORY_BYTES,
        }
    }

    pub(in crate::records) fn slot(&self) -> Option<&Arc<Slot>> {
        if let Self::Slot(slot, _) | Self::Committed(slot, _) = self { Some(slot) } else { None }
    }

    pub(in crate::records) fn bound(&self) -> Moment {
        let (Self::Slot(_, bound) | Self::Committed(_, bound) | Self::Folded { bound, .. }) = self;
        *bound
    }

    #[inline]
    pub(in crate::records) fn is_committed(&self) -> bool {
        matches!(self, Self::Committed(..) | Self::Folded { is_committed: true, .. })
    }

    /// Whether its runs lie in a database's file. The tail's lie in spill files, and are seen only up to a moment.
    pub(in crate::records) fn is_stored(&self) -> bool {
        matches!(self, Self::Committed(_, Moment::MAX))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    AtEntry,
    /// Its key is the fence of a run that has not been opened, and no later than the first entry there.
    BeforeRun,
    Done,
}

enum Feed {
    /// `more` is the size of the next batch, if there may be one.
    Batches {
        more: Option<usize>,
    },
    Runs {
        current: Arc<LayerRun>,
        rest: Range<usize>,
        blocks: BlockCursor,
    },
}

pub(in crate::records) struct Cursor {
    walk: BlockWalk,
    sight: Sight,
    state: State,
    /// Whether its run has keys outside its fences, which each step must then look out for.
    is_clipped: bool,
    feed: Feed,
    origin: Origin,
}

impl Cursor {
    pub(in crate::records) fn bytes_over(runs: &RunSet) -> usize {
        size_of::<Self>() + 512 + runs.cursor_bytes
    }

    /// Positions at or before the first entry of the plan. About `expected` will be read.
    pub(in crate::records) fn open(origin: Origin, plan: &Plan, expected: usize) -> Result<Self> {
        let (walk, sight, feed) = (BlockWalk::default(), Sight::default(), Feed::Batches { more: None });
        let mut cursor = Self { walk, sight, state: State::Done, is_clipped: false, feed, origin };
        cursor.start(plan, expected).map(|()| cursor)
    }

    #[inline]
    pub(in crate::records) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// The run that it stands before, which [`Cursor::enter_run`] or [`Cursor::skip_run`] must deal with.
    #[inline]
    pub(in crate::records) fn waiting_run(&self) -> Option<&Arc<LayerRun>> {
        if self.state == State::BeforeRun { self.run() } else { None }
    }

    #[inline]
    pub(in crate::records) fn run(&self) -> Option<&Arc<LayerRun>> {
        if let Feed::Runs { current, .. } = &self.feed { Some(current) } else { None }
    }

    /// Sixteen bytes of its flat key from `start`, unless it is done.
    #[inline(always)]
    pub(super) fn key_bytes_at(&self, start: usize) -> Option<u128> {
        match self.state {
            State::AtEntry => Some(self.walk.entry_key_bytes_at(start)),
            State::BeforeRun => Some(self.walk.key_bytes_at(start)),
            State::Done => None,
        }
    }

    /// Its entry, with the flat key.
    #[inline]
    pub(in crate::records) fn at(&self) -> &BlockWalk {
        &self.walk
    }

    #[inline]
    pub(in crate::records) fn key(&self) -> &[u8] {
        &self.walk.key()[Space::BYTES..]
    }

    pub(in crate::records) fn bound(&self) -> Moment {
        self.origin.bound()
    }

    #[inline]
    pub(in crate::records) fn is_committed(&self) -> bool {
        self.origin.is_committed()
    }

    /// No earlier than when the entry took effect, and before the next savepoint after that.
    #[inline]
    pub(in crate::records) fn moment(&self) -> Moment {
        self.run().map_or(self.bound(), |run| run.newest).saturating_sub(self.walk.entry.lifetime.to)
    }

    #[inline(always)]
    pub(in crate::records) fn advance(&mut self, plan: &Plan) -> Result<()> {
        let shared_before = self.walk.entry.shared_len();
        if !self.walk.advance(self.sight)? {
            return self.advance_past_block(plan);
        }
        // Two keys that share their space with the block's first are in the same one.
        let shared = shared_before.min(self.walk.entry.shared_len());
        if self.state != State::AtEntry || shared < Space::BYTES || self.is_clipped {
            return self.arrive(plan);
        }
        Ok(())
    }

    #[inline(always)]
    fn arrive(&mut self, plan: &Plan) -> Result<()> {
        if self.is_clipped && self.has_passed_fence(plan) {
            return self.skip_run(plan);
        }
        let is_inside = plan.is_merge || (self.walk.entry_key_bytes_at(0) >> 64) as u64 == plan.space.0;
        self.state = if is_inside { State::AtEntry } else { State::Done };
        Ok(())
    }

    #[inline(never)]
    fn has_passed_fence(&self, plan: &Plan) -> bool {
        self.run().is_some_and(|run| match plan.direction {
            Direction::Forward => run.last.order(self.walk.key()).is_lt(),
            Direction::Reverse => run.first.order(self.walk.key()).is_gt(),
        })
    }

    #[inline(never)]
    fn advance_past_block(&mut self, plan: &Plan) -> Result<()> {
        loop {
            match &mut self.feed {
                Feed::Batches { more: None } => self.state = State::Done,
                Feed::Batches { more: Some(size) } => {
                    let (size, mut rest) = (*size, plan.clone());
                    rest.range.skip_past(self.key(), plan.direction);
                    self.start(&rest, size)?;
                }
                Feed::Runs { current, blocks, .. } => {
                    if !blocks.step(&current.run, plan.direction, self.sight, &mut self.walk.block)? {
                        return self.skip_run(plan);
                    }
                    self.walk.rewind(plan.direction);
                    if !self.walk.advance(self.sight)? {
                        continue;
                    }
                    self.arrive(plan)?;
                }
            }
            return Ok(());
        }
    }

    /// Moves to where the plan now begins, unless it is there or further already.
    pub(in crate::records) fn catch_up(&mut self, plan: &Plan) -> Result<()> {
        let edge = plan.flat_edge();
        let is_behind = |key: &[u8]| (*key < *edge) == (plan.direction == Direction::Forward);
        if self.is_done() || !is_behind(self.walk.key()) {
            return Ok(());
        }
        match (&self.feed, self.state) {
            (Feed::Batches { .. }, _) => {
                while self.walk.advance(self.sight)? {
                    if !is_behind(self.walk.key()) {
                        return Ok(());
                    }
                }
            }
            (Feed::Runs { .. }, State::AtEntry) => {
                self.walk.seek(&edge, plan.direction)?;
                if self.walk.advance(self.sight)? {
                    return self.arrive(plan);
                }
            }
            (Feed::Runs { .. }, _) => {}
        }
        self.start(plan, 4)
    }

    /// Positions where the plan begins.
    fn start(&mut self, plan: &Plan, size: usize) -> Result<()> {
        let mut batch = Batch::new(plan.space, size);
        match &self.origin {
            Origin::Folded { fill, .. } => fill(plan, &mut batch)?,
            Origin::Slot(slot, bound) | Origin::Committed(slot, bound) => {
                let dates_all = self.is_committed() || plan.space.kind() == SpaceKind::Counts;
                let rest = match slot.contents() {
                    Contents::Buffer(buffer) => {
                        let push =
                            |key: &[u8], version: KeyVersion<'_>| push(&mut batch, key, version, *bound, dates_all);
                        buffer.scan((plan.space, &plan.range, plan.direction), *bound, push);
                        None
                    }
                    Contents::Runs(runs) => Some(runs.overlapping(&plan.flat_start(), &plan.flat_end())),
                };
                if let Some(rest) = rest {
                    return self.go_to_next_run(rest, plan);
                }
            }
        }
        (self.feed, self.sight) = (Feed::Batches { more: batch.finish_into(&mut self.walk.block) }, Sight::default());
        self.walk.rewind(Direction::Forward);
        self.state = if self.walk.advance(self.sight)? { State::AtEntry } else { State::Done };
        Ok(())
    }

    /// Leaves the rest of its run unread.
    pub(in crate::records) fn skip_run(&mut self, plan: &Plan) -> Result<()> {
        let Feed::Runs { rest, .. } = &self.feed else { unreachable!("only a run can be skipped") };
        self.go_to_next_run(rest.clone(), plan)
    }

    fn go_to_next_run(&mut self, mut rest: Range<usize>, plan: &Plan) -> Result<()> {
        let (slot, bound) = (self.origin.slot().expect("only a slot has runs"), &self.bound());
        let runs = slot.runs().expect("a slot that was spilled stays so").all();
        let is_visible = |position: &usize| runs[*position].earliest <= *bound;
        let is_forward = plan.direction == Direction::Forward;
        let Some(position) = (if is_forward { rest.find(is_visible) } else { rest.rfind(is_visible) }) else {
            self.state = State::Done;
            return Ok(());
        };
        let (current, edge) = (runs[position].clone(), plan.flat_edge());
        let age = current.age_at(*bound);
        self.sight = Sight { youngest: age, oldest: if plan.is_merge { u64::MAX } else { age } };
        // A fence that was cut short can lie before keys that this walk has passed, and then cannot stand for its run.
        let fence = if is_forward { &current.first } else { &current.last };
        let is_inside = plan.is_merge || Space::of(fence.bytes()) == plan.space;
        let can_wait = is_inside && fence.is_whole_key() && (*fence.bytes() < *edge) != is_forward;
        if can_wait {
            self.walk.pretend(fence.bytes());
        }
        self.is_clipped = current.clip.is_some();
        (self.feed, self.state) = (Feed::Runs { current, rest, blocks: BlockCursor::default() }, State::BeforeRun);
        if can_wait { Ok(()) } else { self.enter_run(plan) }
    }

    /// Moves to the first entry of the plan in the run that it stands before.
    pub(in crate::records) fn enter_run(&mut self, plan: &Plan) -> Result<()> {
        let (Feed::Runs { current, blocks, .. }, mut edge) = (&mut self.feed, plan.flat_edge()) else { return Ok(()) };
        if self.is_clipped {
            edge = match plan.direction {
                Direction::Forward => edge.max(current.first.bytes().into()),
                Direction::Reverse => edge.min(successor(current.last.bytes()).into()),
            };
        }
        blocks.seek(&current.run, &edge, &mut self.walk.block)?;
        self.walk.seek(&edge, plan.direction)?;
        self.advance(plan)
    }
}

/// Returns whether there is room for more.
///
/// A record's age makes it slower to read. So unless it `dates_all`, only a deletion has one, for the sake of gaps.
#[inline]
fn push(batch: &mut Batch, key: &[u8], version: KeyVersion<'_>, bound: Moment, dates_all: bool) -> bool {
    let age = if dates_all || version.value.is_none() { bound - version.moment } else { 0 };
    match version.value {
        None => batch.push_aged(key, age, ValueKind::Deleted, &[]),
        Some(value) if value.len() <= INLINE_VALUE_BYTES => batch.push_aged(key, age, ValueKind::Inline, value),
        Some(_) => batch.push_aged(key, age, ValueKind::Large, &[]),
    }
    !batch.is_full()
}
