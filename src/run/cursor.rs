//! Walking the data blocks of a run.

use super::frame::Extent;
use super::index::{BlockCursor, Child, Target};
use super::{Block, Direction, Run, Sight};
use crate::error::{Error, Result};

/// A walk asks the system for what lies ahead only once it has come this far, and then for more each time.
const LEAST_AHEAD_BYTES: u64 = 16 << 10;
const MOST_AHEAD_BYTES: u64 = 1 << 20;

#[cold]
fn skips() -> Error {
    Error::corrupt("a block index skips a block")
}

impl BlockCursor {
    /// Reads the last block that begins at or before `key`, or else the first.
    pub(crate) fn seek(&mut self, run: &Run, key: &[u8], block: &mut Block) -> Result<()> {
        if run.bookmark.take(key, self, block)? {
            return Ok(());
        }
        self.descend(run, Target::Key { key, age: 0 }, block)
    }

    /// Leaves itself, and the `block` that it read last, to the next seek in the run.
    pub(crate) fn leave_bookmark(self, run: &Run, block: Block) {
        run.bookmark.set(self, block, &run.budget);
    }

    /// Reads the block at which a walk of the whole run begins.
    pub(crate) fn rewind(&mut self, run: &Run, direction: Direction, block: &mut Block) -> Result<()> {
        self.descend(run, Target::Number(if direction == Direction::Forward { 0 } else { u64::MAX }), block)
    }

    fn descend(&mut self, run: &Run, target: Target<'_>, block: &mut Block) -> Result<()> {
        if run.index.height == 1 {
            self.load_root(run)?;
        } else {
            run.read_block(run.with_root(|root| target.child_in(root))?, &mut self.index)?;
        }
        (2..run.index.height).try_for_each(|_| run.read_block(target.child_in(&self.index)?, &mut self.index))?;
        self.position = target.position_in(&self.index)?;
        let child = Child::at(&self.index, self.position)?;
        let offset = child.extent.offset();
        (self.number, self.ahead_bytes, self.asked) = (child.first_leaf, LEAST_AHEAD_BYTES, 0..0);
        self.provided = offset.saturating_sub(LEAST_AHEAD_BYTES)..offset.saturating_add(LEAST_AHEAD_BYTES);
        run.read_block(child.extent, block)
    }

    fn load_root(&mut self, run: &Run) -> Result<()> {
        run.with_root(|root| {
            self.index.clone_from(root);
            Ok(())
        })
    }

    /// Reads the next block in which `sight` may see something, or returns false at the end of the run.
    pub(crate) fn step(&mut self, run: &Run, direction: Direction, sight: Sight, block: &mut Block) -> Result<bool> {
        let step = if direction == Direction::Forward { 1 } else { -1 };
        loop {
            let next = self.number.checked_add_signed(step).filter(|&number| number < run.layout().data_blocks);
            let Some(next) = next else { return Ok(false) };
            self.number = next;
            match self.neighbour(step) {
                Some(position) => self.position = position,
                None if self.descend_in_sight(run, direction, sight)? => {}
                None => continue,
            }
            let child = Child::at(&self.index, self.position)?;
            if child.first_leaf != next {
                return Err(skips());
            }
            if sight.sees(child.lifetimes) {
                self.provide(run, child.extent, direction);
                if let Some(after) = self.neighbour(step) {
                    run.prefetch_block(Child::extent_at(&self.index, after)?);
                }
                return run.read_block(child.extent, block).map(|()| true);
            }
        }
    }

    /// The number of the block that was read last.
    pub(crate) fn block_number(&self) -> u64 {
        self.number
    }

    fn neighbour(&self, step: i64) -> Option<usize> {
        self.position.checked_add_signed(step as isize).filter(|&position| position < self.index.len())
    }

    /// Descends to the block `self.number`. If a subtree on the way is out of sight, stops at its far end instead, and
    /// returns false.
    fn descend_in_sight(&mut self, run: &Run, direction: Direction, sight: Sight) -> Result<bool> {
        let (target, mut end) = (Target::Number(self.number), run.layout().data_blocks);
        self.load_root(run)?;
        for _ in 1..run.index.height {
            let position = target.position_in(&self.index)?;
            let child = Child::at(&self.index, position)?;
            if position + 1 < self.index.len() {
                end = Child::at(&self.index, position + 1)?.first_leaf;
            }
            if !(child.first_leaf..end).contains(&self.number) {
                return Err(skips());
            }
            if !sight.sees(child.lifetimes) {
                self.number = if direction == Direction::Forward { end - 1 } else { child.first_leaf };
                self.position = usize::MAX / 2;
                return Ok(false);
            }
            run.read_block(child.extent, &mut self.index)?;
        }
        self.position = target.position_in(&self.index)?;
        Ok(true)
    }

    /// Keeps the system reading ahead of a long walk, in case the file is no longer cached.
    fn provide(&mut self, run: &Run, next: Extent, direction: Direction) {
        let offset = next.offset();
        if self.provided.contains(&offset) {
            return;
        }
        self.ahead_bytes = (4 * self.ahead_bytes).min(MOST_AHEAD_BYTES);
        let around = |bytes: u64| match direction {
            Direction::Forward => offset..offset.saturating_add(bytes),
            Direction::Reverse => offset.saturating_sub(bytes)..offset.saturating_add(next.plain_len() as u64),
        };
        let wanted = around(self.ahead_bytes);
        // The system looks at every page that it is asked for, so it is not asked twice.
        run.read_ahead(match (direction, self.asked.contains(&offset)) {
            (Direction::Forward, true) => self.asked.end..wanted.end,
            (Direction::Reverse, true) => wanted.start..self.asked.start,
            (_, false) => wanted.clone(),
        });
        (self.asked, self.provided) = (wanted, around(self.ahead_bytes / 2));
    }
}
