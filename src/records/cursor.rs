//! A position in one layer, whether that is in memory, on disk, or the database below.
//!
//! Every cursor reads from a block that it owns. A run's blocks are decrypted into it; a buffer or the database copies
//! a batch into it under a short lock. So an idle cursor keeps no buffer in memory, and one whose buffer has been
//! spilled carries on in the runs that replaced it.

use std::sync::Arc;

use super::batch::Batch;
use super::runs::{RunSet, SpilledRun};
use super::slot::{Contents, Slot};
use super::{Base, KeyRange, Probe, Seq, Space};
use crate::error::{Error, Result};
use crate::run::{Block, BlockCursor, Direction, Entry, ValueKind};

/// What all the cursors of one merge are after.
pub(super) struct Plan {
    pub space: Space,
    pub range: KeyRange,
    pub direction: Direction,
    pub versions: Versions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Versions {
    /// For each key, the version at the cursor's bound.
    Visible,
    /// Also those before it. Only for spilled layers.
    WithOlder,
}

#[derive(Clone)]
pub(super) enum Origin {
    Slot(Arc<Slot>, Seq),
    Base(Arc<dyn Base>),
}

pub(super) struct Cursor {
    block: Block,
    entry: Entry,
    /// Of the next entry to look at. Out of range once the block is used up.
    position: usize,
    step: isize,
    age: u64,
    done: bool,
    feed: Feed,
    origin: Origin,
}

enum Feed {
    /// `more` is the size of the next batch, if there may be one.
    Batches {
        more: Option<usize>,
    },
    Runs {
        current: Arc<SpilledRun>,
        rest: std::ops::Range<usize>,
        blocks: BlockCursor,
    },
}

impl Cursor {
    /// Positions on the first entry of the plan. About `expected` will be read.
    pub(super) fn open(origin: Origin, plan: &Plan, expected: usize) -> Result<Self> {
        let (block, entry, feed) = (Block::default(), Entry::default(), Feed::Batches { more: None });
        let mut cursor = Self { block, entry, position: 0, step: 1, age: 0, done: false, feed, origin };
        cursor.load_from(&plan.range, plan, expected)?;
        cursor.advance(plan)?;
        Ok(cursor)
    }

    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.done
    }

    #[inline]
    pub(super) fn key(&self) -> &[u8] {
        self.block.key(&self.entry)
    }

    #[inline]
    pub(super) fn key_head(&self) -> u128 {
        self.block.key_head(&self.entry)
    }

    #[inline]
    pub(super) fn kind(&self) -> ValueKind {
        self.entry.kind
    }

    #[inline]
    pub(super) fn inline_value(&self) -> &[u8] {
        self.block.value(&self.entry)
    }

    #[inline]
    pub(super) fn key_and_inline_value(&self) -> &[u8] {
        self.block.key_and_value(&self.entry)
    }

    /// The run that the entry is in, and when the entry took effect.
    #[inline]
    pub(super) fn version(&self) -> (&SpilledRun, Seq) {
        let Feed::Runs { current, .. } = &self.feed else { unreachable!("versions are read from spilled layers only") };
        (current, current.newest.saturating_sub(self.entry.lifetime.to))
    }

    pub(super) fn append_large_value(&self, space: Space, out: &mut Vec<u8>) -> Result<()> {
        let found = match (&self.feed, &self.origin) {
            (Feed::Runs { current, .. }, _) => return current.run.append_value(&self.block, &self.entry, out),
            (_, Origin::Slot(slot, bound)) => {
                slot.contents().get(&Probe::new(space, self.key()), *bound, Some(out))?.is_found()
            }
            (_, Origin::Base(base)) => base.get(space, self.key(), Some(out))?,
        };
        if found { Ok(()) } else { Err(Error::corrupt("a key is listed but cannot be found")) }
    }

    #[inline]
    pub(super) fn advance(&mut self, plan: &Plan) -> Result<()> {
        loop {
            while self.position < self.block.len() {
                self.entry = self.block.entry(self.position)?;
                self.position = self.position.wrapping_add_signed(self.step);
                let lifetime = self.entry.lifetime;
                if self.age <= lifetime.to && (lifetime.from <= self.age || plan.versions == Versions::WithOlder) {
                    return Ok(());
                }
            }
            if !self.load_next(plan)? {
                self.done = true;
                return Ok(());
            }
        }
    }

    fn load_next(&mut self, plan: &Plan) -> Result<bool> {
        match &self.feed {
            Feed::Batches { more: None } => return Ok(false),
            Feed::Batches { more: Some(size) } => {
                let (size, mut range) = (*size, plan.range.clone());
                range.skip_past(self.key(), plan.direction);
                self.load_from(&range, plan, size)?;
                return Ok(true);
            }
            // Entries that were rolled back are passed over, but not beyond the range.
            Feed::Runs { .. } if self.block.len() > 0 && self.has_left(plan)? => return Ok(false),
            Feed::Runs { .. } => {}
        }
        let (Feed::Runs { current, rest, blocks }, Origin::Slot(slot, bound)) = (&mut self.feed, &self.origin) else {
            unreachable!("only a slot has runs");
        };
        if !blocks.step(&current.run, plan.direction, &mut self.block)? {
            let runs = slot.runs().expect("a slot that was spilled stays so");
            let Some(next) = take_run(runs, rest, *bound, plan.direction) else { return Ok(false) };
            (self.age, *current) = (next.age_at(*bound), next);
            blocks.rewind(&current.run, plan.direction, &mut self.block)?;
        }
        self.position = if plan.direction == Direction::Forward { 0 } else { self.block.len() - 1 };
        Ok(true)
    }

    fn has_left(&self, plan: &Plan) -> Result<bool> {
        let last = if plan.direction == Direction::Forward { self.block.len() - 1 } else { 0 };
        Ok(plan.range.is_left_at(self.block.key(&self.block.entry(last)?), plan.direction))
    }

    /// Loads the block in which `range` begins.
    fn load_from(&mut self, range: &KeyRange, plan: &Plan, size: usize) -> Result<()> {
        let mut batch = Batch::new(size);
        match self.origin.clone() {
            Origin::Base(base) => base.fill(plan.space, range, plan.direction, &mut batch)?,
            Origin::Slot(slot, bound) => match slot.contents() {
                Contents::Buffer(buffer) => buffer.fill(plan.space, range, plan.direction, bound, &mut batch),
                Contents::Runs(runs) => return self.seek_in_runs(runs, bound, range, plan),
            },
        }
        self.feed = Feed::Batches { more: batch.finish_into(&mut self.block) };
        self.position = 0;
        Ok(())
    }

    fn seek_in_runs(&mut self, runs: &RunSet, bound: Seq, range: &KeyRange, plan: &Plan) -> Result<()> {
        let mut rest = runs.overlapping(plan.space, range);
        let Some(current) = take_run(runs, &mut rest, bound, plan.direction) else {
            (self.feed, self.position) = (Feed::Batches { more: None }, usize::MAX);
            return Ok(());
        };
        let mut blocks = BlockCursor::default();
        (self.position, self.step) = match (plan.direction, &range.end) {
            (Direction::Forward, _) => {
                blocks.seek(&current.run, &range.start, &mut self.block)?;
                (self.block.seek(&range.start, 0)?, 1)
            }
            (Direction::Reverse, Some(end)) => {
                blocks.seek(&current.run, end, &mut self.block)?;
                (self.block.seek(end, 0)?.wrapping_sub(1), -1)
            }
            (Direction::Reverse, None) => {
                blocks.rewind(&current.run, plan.direction, &mut self.block)?;
                (self.block.len() - 1, -1)
            }
        };
        self.age = current.age_at(bound);
        self.feed = Feed::Runs { current, rest, blocks };
        Ok(())
    }
}

/// Takes from `rest` the next run that holds anything written by `bound`.
fn take_run(
    runs: &RunSet,
    rest: &mut std::ops::Range<usize>,
    bound: Seq,
    direction: Direction,
) -> Option<Arc<SpilledRun>> {
    let is_visible = |position: &usize| runs.all()[*position].earliest <= bound;
    let position = if direction == Direction::Forward { rest.find(is_visible) } else { rest.rfind(is_visible) };
    Some(runs.all()[position?].clone())
}
