//! Walking the data blocks of a run.

use std::ops::Range;

use super::frame::{FrameAddress, Window};
use super::index::{Child, Target};
use super::{Block, Direction, Run, Sight};
use crate::error::{Error, Result};

/// A walk asks the system for what lies ahead only once it has come this far, and then for more each time.
const LEAST_AHEAD_BYTES: u64 = 16 << 10;
const MOST_AHEAD_BYTES: u64 = 1 << 20;

/// So many blocks after a seek are found by the outline. A longer walk needs the index, to pass what it cannot see.
const OUTLINED_STEPS: u8 = 4;
/// The position of a cursor whose index block does not lead on.
const NOWHERE: usize = usize::MAX / 2;

/// A position among a run's data blocks. It holds one index block, and the caller holds the data block.
#[derive(Default)]
pub(crate) struct BlockCursor {
    index: Block,
    position: usize,
    number: u64,
    outlined_steps: u8,
    window: Window,
    /// The part of the file in which the walk need not ask the system for more.
    provided: Range<u64>,
    /// What it has asked for last, which reaches further.
    asked: Range<u64>,
    ahead_bytes: u64,
}

#[cold]
fn skips() -> Error {
    Error::corrupt("a block index skips a block")
}

impl BlockCursor {
    /// Reads the last block that begins at or before `key`, or else the first.
    pub(crate) fn seek(&mut self, run: &Run, key: &[u8], block: &mut Block) -> Result<()> {
        let Some((number, address)) = run.outlined(|outline| outline.find(key)) else {
            return self.descend(run, Target::Key { key, age: 0 }, block);
        };
        (self.position, self.outlined_steps) = (NOWHERE, OUTLINED_STEPS);
        // A database has few layers, so even a short scan is likely to go on into the next block.
        if run.file.is_mapped_database() && number + 1 < run.layout().data_blocks {
            run.file.prefetch(address);
            run.outlined(|outline| Some(outline.block(number + 1))).inspect(|&next| run.file.prefetch(next));
        }
        self.begin(run, number, address, block)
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
        self.outlined_steps = 0;
        self.begin(run, child.first_leaf, child.address, block)
    }

    /// Reads the first block of a walk.
    fn begin(&mut self, run: &Run, number: u64, address: FrameAddress, block: &mut Block) -> Result<()> {
        let offset = address.offset();
        (self.number, self.ahead_bytes, self.asked) = (number, LEAST_AHEAD_BYTES, 0..0);
        self.provided = offset.saturating_sub(LEAST_AHEAD_BYTES)..offset.saturating_add(LEAST_AHEAD_BYTES);
        self.window.reset(run.layout().stored_bytes);
        self.window.expect(offset);
        self.read(run, address, block)
    }

    #[inline]
    fn read(&mut self, run: &Run, address: FrameAddress, block: &mut Block) -> Result<()> {
        block.load(|bytes| run.file.read(address, bytes, Some(&mut self.window)))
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
            if let Some(steps) = self.outlined_steps.checked_sub(1) {
                let address = run.outlined(|outline| Some(outline.block(next)));
                self.outlined_steps = address.map_or(0, |_| steps);
                if let Some(address) = address {
                    return self.read(run, address, block).map(|()| true);
                }
            }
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
                self.provide(run, child.address, direction);
                if let Some(after) = self.neighbour(step) {
                    run.prefetch_block(Child::address_at(&self.index, after)?);
                }
                return self.read(run, child.address, block).map(|()| true);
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
                self.position = NOWHERE;
                return Ok(false);
            }
            run.read_block(child.address, &mut self.index)?;
        }
        self.position = target.position_in(&self.index)?;
        Ok(true)
    }

    /// Keeps the system reading ahead of a long walk, in case the file is no longer cached.
    fn provide(&mut self, run: &Run, next: FrameAddress, direction: Direction) {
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
