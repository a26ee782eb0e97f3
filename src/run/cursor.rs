//! Walking the data blocks of a run.

use super::reader::{Child, Target};
use super::{Block, Direction, Run};
use crate::error::{Error, Result};

/// A position among a run's data blocks. It holds one index block, and the caller holds the data block.
#[derive(Default)]
pub(crate) struct BlockCursor {
    index: Block,
    position: usize,
    number: u64,
}

impl BlockCursor {
    /// Reads the last block that begins at or before `key`, or else the first.
    pub(crate) fn seek(&mut self, run: &Run, key: &[u8], block: &mut Block) -> Result<()> {
        self.descend(run, Target::Key { key, age: 0 }, block)
    }

    /// Reads the block at which a walk of the whole run begins.
    pub(crate) fn rewind(&mut self, run: &Run, direction: Direction, block: &mut Block) -> Result<()> {
        self.descend(run, Target::Number(if direction == Direction::Forward { 0 } else { u64::MAX }), block)
    }

    /// Reads the next block, or returns false at the end of the run.
    pub(crate) fn step(&mut self, run: &Run, direction: Direction, block: &mut Block) -> Result<bool> {
        let step = if direction == Direction::Forward { 1 } else { -1 };
        let next = self.number.checked_add_signed(step).filter(|&number| number < run.layout().data_blocks);
        let Some(next) = next else { return Ok(false) };
        match self.neighbour(step) {
            Some(position) => self.read_child(run, position, block)?,
            None => self.descend(run, Target::Number(next), block)?,
        }
        if self.number != next {
            return Err(Error::corrupt("a block index skips a block"));
        }
        if let Some(after) = self.neighbour(step) {
            run.prefetch_block(Child::of(&self.index, &self.index.entry(after)?)?.extent);
        }
        Ok(true)
    }

    fn neighbour(&self, step: i64) -> Option<usize> {
        self.position.checked_add_signed(step as isize).filter(|&position| position < self.index.len())
    }

    fn descend(&mut self, run: &Run, target: Target<'_>, block: &mut Block) -> Result<()> {
        run.read_lowest_index(target, &mut self.index)?;
        self.read_child(run, target.position_in(&self.index)?, block)
    }

    fn read_child(&mut self, run: &Run, position: usize, block: &mut Block) -> Result<()> {
        let child = Child::of(&self.index, &self.index.entry(position)?)?;
        (self.position, self.number) = (position, child.first_data_block);
        run.read_block(child.extent, block)
    }
}
