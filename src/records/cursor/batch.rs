//! Records copied out of a buffer, for a cursor to read without a lock.

use crate::records::space::Space;
use crate::run::{Block, BlockBuilder, Lifetime, ValueKind};

const MOST_RECORDS: usize = 512;

/// Filled in the order of the scan.
pub(in crate::records) struct Batch {
    block: BlockBuilder,
    space: Space,
    wanted: usize,
}

impl Batch {
    /// The size at which it is full, without its first key.
    pub(super) const FULL_BYTES: usize = 16 << 10;
    /// What a cursor over batches is charged.
    pub(super) const MEMORY_BYTES: usize = 2 * Self::FULL_BYTES;

    pub(super) fn new(space: Space, wanted: usize) -> Self {
        Self { block: BlockBuilder::default(), space, wanted }
    }

    pub(super) fn wanted(&self) -> usize {
        self.wanted
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.block.len() >= self.wanted || self.block.size_bytes() >= Self::FULL_BYTES
    }

    /// For a record that took effect so long before the reader's bound. A large or packed value is left out, and looked
    /// up if it is needed.
    #[inline]
    pub(super) fn push_aged(&mut self, key: &[u8], age: u64, kind: ValueKind, value: &[u8]) {
        let lifetime = Lifetime { from: 0, to: age };
        if self.block.len() > 0 {
            return self.block.add(Space::BYTES, key, lifetime, kind, value);
        }
        let bytes = (self.wanted * (key.len() + value.len() + 8)).min(Self::FULL_BYTES + 2048);
        self.block.reserve(self.wanted + 1, bytes + 64);
        self.block.add(0, &self.space.flatten(key), lifetime, kind, value);
    }

    /// Returns the size of the next batch, unless this one was the last.
    pub(super) fn finish_into(mut self, block: &mut Block) -> Option<usize> {
        let more = self.is_full().then_some((2 * self.wanted).min(MOST_RECORDS));
        self.block.finish_into(block);
        more
    }
}
