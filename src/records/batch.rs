//! Records copied out of a buffer or a database, for a cursor to read without a lock.

use crate::run::{Block, BlockBuilder, Lifetime, ValueKind};

const MOST_RECORDS: usize = 512;
const FULL_BYTES: usize = 16 << 10;

/// Filled in the order of the scan.
pub(crate) struct Batch {
    block: BlockBuilder,
    wanted: usize,
}

impl Batch {
    /// What a cursor over batches is charged.
    pub(super) const MEMORY_BYTES: usize = 2 * FULL_BYTES;

    pub(super) fn new(wanted: usize) -> Self {
        Self { block: BlockBuilder::default(), wanted }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.block.len() >= self.wanted || self.block.size_bytes() >= FULL_BYTES
    }

    /// A [`ValueKind::Large`] value is left out, and looked up if it is needed.
    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], kind: ValueKind, value: &[u8]) {
        if self.block.len() == 0 {
            self.block.reserve(self.wanted + 1, (self.wanted * (key.len() + value.len() + 8)).min(FULL_BYTES + 1024));
        }
        self.block.add(key, Lifetime::default(), kind, value);
    }

    /// Returns the size of the next batch, unless this one was the last.
    pub(super) fn finish_into(mut self, block: &mut Block) -> Option<usize> {
        let more = self.is_full().then_some((2 * self.wanted).min(MOST_RECORDS));
        self.block.finish_into(block);
        more
    }
}
