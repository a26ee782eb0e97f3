//! A finger: the block in which a lookup ended. Keys that are looked up in order are nearly all found there.

use std::cmp::Ordering;

use super::frame::Window;
use super::{Block, Entry, Run};
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Finger {
    /// The ID of the run that it points into, or 0.
    run: u64,
    block: Block,
    /// Of the first entry that is not below the last key.
    position: usize,
    window: Window,
}

impl Finger {
    /// The block of the entry that was found last.
    #[inline]
    pub(crate) fn block(&self) -> &Block {
        &self.block
    }

    /// What [`Finger::find`] would give, if the block at hand can tell. The run has one version of each key.
    #[inline]
    pub(crate) fn find_at_hand(&mut self, run: &Run, key: &[u8]) -> Result<Option<Option<Entry>>> {
        if self.run != run.id() {
            return Ok(None);
        }
        if let Some(next) = self.block.entry_with(self.position + 1, key)? {
            self.position += 1;
            return Ok(Some(Some(next)));
        }
        self.position = self.block.position(key, 0, Ordering::is_lt)?;
        let entry = self.block.entry_with(self.position, key)?;
        Ok((entry.is_some() || (1..self.block.len()).contains(&self.position)).then_some(entry))
    }

    /// The version of `key` that a reader at `age` sees.
    #[inline]
    pub(crate) fn find(&mut self, run: &Run, key: &[u8], age: u64) -> Result<Option<Entry>> {
        if std::mem::take(&mut self.run) != run.id() {
            self.window.reset(run.layout().stored_bytes);
        }
        let address = run.block_of(key, age, &mut self.block)?;
        self.block.load(|bytes| run.file.read(address, bytes, Some(&mut self.window)))?;
        (self.position, self.run) = (self.block.position(key, age, Ordering::is_lt)?, run.id());
        self.block.entry_with(self.position, key)
    }
}
