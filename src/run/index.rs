//! The tree that leads from a key to a data block, or to a part of a filter.
//!
//! ```text
//! index entry = key: a separator, at most the child's first key and above the last key before it
//!               lifetime.to: the age at which the child's first entry begins
//!               value: address  first_leaf:varint  [from:varint  to:varint]
//! ```
//!
//! `first_leaf` numbers the first data block below the child. `from` and `to` span the lifetimes there, unless both
//! are 0. An index block is written as soon as it is full, so the builder holds one block for each level.

use std::cmp::Ordering;

use super::frame::FrameAddress;
use super::kept::Kept;
use super::{Block, BlockBuilder, Entry, FrameReader, FrameWriter, Lifetime, ValueKind};
use crate::budget::Budget;
use crate::codec::{Reader, put_varint};
use crate::error::Result;
use crate::io::Sink;

/// Higher levels are wide, so that most runs need only two, and the root is usually kept in memory.
const WIDE_BLOCK_BYTES: usize = 8 << 10;

/// What an index says about a block below it.
#[derive(Clone, Copy, Default)]
pub(super) struct Child {
    pub address: FrameAddress,
    pub first_leaf: u64,
    pub lifetimes: Lifetime,
}

impl Child {
    #[inline]
    pub(super) fn at(index: &Block, position: usize) -> Result<Self> {
        Self::of(index, &index.entry(position)?)
    }

    #[inline]
    pub(super) fn address_at(index: &Block, position: usize) -> Result<FrameAddress> {
        FrameAddress::decode(&mut Reader::new(index.value(&index.entry(position)?), "a block index"))
    }

    #[inline(always)]
    fn of(index: &Block, entry: &Entry) -> Result<Self> {
        let mut reader = Reader::new(index.value(entry), "a block index");
        let (address, first_leaf) = (FrameAddress::decode(&mut reader)?, reader.varint()?);
        let lifetimes = match reader.rest() {
            [] => Lifetime::default(),
            _ => Lifetime { from: reader.varint()?, to: reader.varint()? },
        };
        Ok(Self { address, first_leaf, lifetimes })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.address.encode(out);
        put_varint(out, self.first_leaf);
        if self.lifetimes != Lifetime::default() {
            put_varint(out, self.lifetimes.from);
            put_varint(out, self.lifetimes.to);
        }
    }
}

/// Which leaf a descent through an index is after.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Key {
        key: &'a [u8],
        age: u64,
    },
    Number(u64),
    /// The first that begins at or after this byte of the file.
    Offset(u64),
}

impl Target<'_> {
    /// The position of the child that leads to the target.
    #[inline]
    pub(super) fn position_in(self, index: &Block) -> Result<usize> {
        let passed =
            |before: &dyn Fn(Child) -> bool| index.partition_point(|entry| Child::of(index, entry).map(before));
        Ok(match self {
            Self::Key { key, age } => index.position(key, age, Ordering::is_le)?.saturating_sub(1),
            Self::Number(number) => passed(&|child| child.first_leaf <= number)?.saturating_sub(1),
            Self::Offset(offset) => passed(&|child| child.address.offset() < offset)?.min(index.len() - 1),
        })
    }

    #[inline]
    pub(super) fn child_in(self, index: &Block) -> Result<FrameAddress> {
        Child::address_at(index, self.position_in(index)?)
    }
}

/// A stored index, whose root stays in memory from its first use while the budget has room.
pub(super) struct Index {
    root: FrameAddress,
    /// The number of levels, at least 1.
    pub height: u8,
    pub kept_root: Kept<Block>,
}

impl Index {
    pub(super) fn new(root: FrameAddress, height: u8) -> Self {
        Self { root, height: height.max(1), kept_root: Kept::default() }
    }

    #[inline]
    pub(super) fn with_root<T>(
        &self,
        file: &FrameReader,
        budget: &Budget,
        read: impl FnOnce(&Block) -> Result<T>,
    ) -> Result<T> {
        let load = || {
            let mut root = Block::default();
            root.load(|bytes| file.read(self.root, bytes, None)).map(|()| root)
        };
        self.kept_root.get_or_load((self.root.plain_len(), budget), (load, drop), read)
    }
}

/// A block being filled, and what its parent will say about it.
#[derive(Default)]
pub(super) struct Level {
    pub block: BlockBuilder,
    pub separator: Vec<u8>,
    pub separator_age: u64,
    pub child: Child,
}

pub(super) struct IndexBuilder {
    levels: Vec<Level>,
    /// So many levels, from the lowest, have blocks of `narrow_bytes`.
    narrow_levels: usize,
    narrow_bytes: usize,
    shares_prefixes: bool,
    written: Block,
    value: Vec<u8>,
    pub largest_block_bytes: usize,
}

impl IndexBuilder {
    pub(super) fn new(narrow_levels: usize, narrow_bytes: usize, shares_prefixes: bool) -> Self {
        let (levels, written, value) = Default::default();
        Self { levels, narrow_levels, narrow_bytes, shares_prefixes, written, value, largest_block_bytes: 0 }
    }

    /// Very long keys make it grow quickly, and each level takes memory.
    #[cfg(feature = "publish")]
    pub(super) fn height(&self) -> usize {
        self.levels.len()
    }

    /// Takes in a leaf that was just written.
    pub(super) fn add(&mut self, out: &mut FrameWriter<impl Sink>, leaf: &Level) -> Result<()> {
        self.link(out, 0, leaf)
    }

    fn link(&mut self, out: &mut FrameWriter<impl Sink>, height: usize, below: &Level) -> Result<()> {
        if height == self.levels.len() {
            self.levels.push(Level::default());
        }
        let level = &mut self.levels[height];
        if level.block.len() == 0 {
            level.separator.clone_from(&below.separator);
            (level.separator_age, level.child) = (below.separator_age, below.child);
        }
        level.child.lifetimes = level.child.lifetimes.spanning(below.child.lifetimes);
        self.value.clear();
        below.child.encode(&mut self.value);
        let shared = if self.shares_prefixes { level.block.shared_len(&below.separator) } else { 0 };
        let lifetime = Lifetime { from: 0, to: below.separator_age };
        level.block.add(shared, &below.separator[shared..], lifetime, ValueKind::Inline, &self.value);

        let full_bytes = if height < self.narrow_levels { self.narrow_bytes } else { WIDE_BLOCK_BYTES };
        if level.block.size_bytes() < full_bytes { Ok(()) } else { self.pass_up(out, height) }
    }

    fn write(&mut self, out: &mut FrameWriter<impl Sink>, height: usize) -> Result<FrameAddress> {
        self.levels[height].block.finish_into(&mut self.written);
        self.largest_block_bytes = self.largest_block_bytes.max(self.written.bytes().len());
        out.write(self.written.bytes())
    }

    fn pass_up(&mut self, out: &mut FrameWriter<impl Sink>, height: usize) -> Result<()> {
        self.levels[height].child.address = self.write(out, height)?;
        let level = std::mem::take(&mut self.levels[height]);
        let linked = self.link(out, height + 1, &level);
        self.levels[height] = level;
        linked
    }

    /// The root and the number of levels. At least one leaf must have been added.
    pub(super) fn finish(&mut self, out: &mut FrameWriter<impl Sink>) -> Result<(FrameAddress, u8)> {
        let mut height = 0;
        while height + 1 < self.levels.len() {
            if self.levels[height].block.len() > 0 {
                self.pass_up(out, height)?;
            }
            height += 1;
        }
        Ok((self.write(out, height)?, self.levels.len() as u8))
    }
}
