//! Writing a run in one pass.
//!
//! ```text
//! run         = (large value | data block | index block)*  [padding  filter]
//! index entry = key: a separator, at most the child's first key and above the last key before it
//!               lifetime.to: the age at which the child's first entry begins
//!               value: the child's extent, then the number of its first data block as a varint
//! large entry = value: the value's length and the offset of its first piece, as varints
//! ```
//!
//! An index block is written as soon as it is full, so the builder holds one block for each level.

use super::filter::LINE_BYTES;
use super::frame::{Extent, PIECE_BYTES};
use super::{Block, BlockBuilder, FilterBuilder, FrameWriter, KeyHash, Lifetime, Run, ValueKind};
use crate::codec::put_varint;
use crate::error::Result;
use crate::io::Sink;

/// A longer value is stored outside its block, so that no cursor ever has to hold it.
pub(crate) const INLINE_VALUE_BYTES: usize = 8 << 10;
const INDEX_BLOCK_BYTES: usize = 2 << 10;
/// Higher levels are wider, so that most runs need only two, and the root is usually kept in memory.
const UPPER_INDEX_BLOCK_BYTES: usize = 8 << 10;
/// About the most that two levels reach, in a run for lookups with short keys.
const TWO_LEVELS_BYTES: u64 = 20 << 20;

/// All that a reader needs to know about a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunLayout {
    pub root: Extent,
    /// The number of index levels, at least 1.
    pub height: u8,
    pub data_blocks: u64,
    pub filter_offset: u64,
    /// 0 if there is no filter.
    pub filter_lines: u32,
    /// Every key is within these two, both included.
    pub first_key: Box<[u8]>,
    pub last_key: Box<[u8]>,
    pub keys: u64,
    pub stored_bytes: u64,
    /// The largest data block and the largest index block together: what a cursor holds.
    pub cursor_bytes: usize,
}

/// A block being filled, and what its parent will say about it.
#[derive(Default)]
struct Level {
    block: BlockBuilder,
    separator: Vec<u8>,
    separator_age: u64,
    first_data_block: u64,
    largest_bytes: usize,
}

pub(crate) struct RunBuilder {
    data: Level,
    index: Vec<Level>,
    filter: Option<FilterBuilder>,
    last_hash: Option<KeyHash>,
    /// The block that was written last.
    written: Block,
    /// The last key of the last data block that was written.
    last_key: Vec<u8>,
    layout: RunLayout,
    start_offset: u64,
    /// Blocks are this many times smaller than the frame writer suggests.
    fineness: usize,
    /// How many index levels, from the lowest, have narrow blocks.
    narrow_levels: usize,
    block_bytes: usize,
    scratch: Vec<u8>,
}

impl RunBuilder {
    pub(crate) fn new(out: &FrameWriter<impl Sink>, filter: Option<FilterBuilder>) -> Self {
        Self {
            data: Level::default(),
            index: Vec::new(),
            filter,
            last_hash: None,
            written: Block::default(),
            last_key: Vec::new(),
            layout: RunLayout::default(),
            start_offset: out.offset(),
            fineness: 1,
            narrow_levels: 1,
            block_bytes: out.block_bytes(),
            scratch: Vec::new(),
        }
    }

    /// Halves the blocks. A lookup's time goes to loading two of them from memory, and a scan pays a little more.
    ///
    /// In a larger run the second level is not the root, so each lookup decrypts one of its blocks too.
    pub(crate) fn for_lookups(self, expected_bytes: u64) -> Self {
        let narrow_levels = if expected_bytes > TWO_LEVELS_BYTES { 2 } else { 1 };
        Self { fineness: 2, narrow_levels, block_bytes: self.block_bytes / 2, ..self }
    }

    #[inline]
    pub(crate) fn keys(&self) -> u64 {
        self.layout.keys
    }

    /// The filter's hash of the key that was just added, once.
    #[inline]
    pub(crate) fn take_hash(&mut self) -> Option<KeyHash> {
        self.last_hash.take()
    }

    /// The number of index levels so far. Very long keys make it grow quickly, and each level takes memory.
    #[inline]
    pub(crate) fn height(&self) -> usize {
        self.index.len()
    }

    /// Adds a value or a deletion. Keys rise; a key's versions come newest first, starting from age 0.
    #[inline]
    pub(crate) fn add(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        value: Option<&[u8]>,
    ) -> Result<()> {
        match value {
            Some(value) if value.len() <= INLINE_VALUE_BYTES => {
                self.add_entry(out, key, lifetime, ValueKind::Inline, value)
            }
            None => self.add_entry(out, key, lifetime, ValueKind::Deleted, &[]),
            Some(value) => {
                let offset = out.offset();
                value.chunks(PIECE_BYTES).try_for_each(|piece| out.write_piece(piece))?;
                self.add_large(out, key, lifetime, value.len(), offset)
            }
        }
    }

    /// Adds the large value that `reference` points to in `source`, a piece at a time.
    pub(crate) fn copy_large(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        source: &Run,
        reference: &[u8],
    ) -> Result<()> {
        let offset = out.offset();
        let len = source.for_each_piece(reference, |piece| out.write_piece(piece))?;
        self.add_large(out, key, lifetime, len, offset)
    }

    fn add_large(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        len: usize,
        offset: u64,
    ) -> Result<()> {
        let mut reference = Vec::new();
        put_varint(&mut reference, len as u64);
        put_varint(&mut reference, offset);
        self.add_entry(out, key, lifetime, ValueKind::Large, &reference)
    }

    #[inline]
    fn add_entry(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        kind: ValueKind,
        value: &[u8],
    ) -> Result<()> {
        if self.data.block.len() == 0 {
            self.begin_data_block(key, lifetime);
        }
        if lifetime.from == 0 {
            self.layout.keys += 1;
            if let Some(filter) = &mut self.filter {
                let hash = out.seal().filter_key().hash(key);
                filter.add(hash);
                self.last_hash = Some(hash);
            }
        }
        self.data.block.add(key, lifetime, kind, value);
        if self.data.block.size_bytes() >= self.block_bytes { self.write_data_block(out) } else { Ok(()) }
    }

    fn begin_data_block(&mut self, key: &[u8], lifetime: Lifetime) {
        let separator_len = if self.layout.data_blocks == 0 {
            self.layout.first_key = key.into();
            0
        } else {
            let shared = key.iter().zip(&self.last_key).take_while(|(next, last)| next == last).count();
            key.len().min(shared + 1)
        };
        self.data.separator.clear();
        self.data.separator.extend_from_slice(&key[..separator_len]);
        self.data.separator_age = lifetime.from;
        self.data.first_data_block = self.layout.data_blocks;
    }

    fn write_data_block(&mut self, out: &mut FrameWriter<impl Sink>) -> Result<()> {
        let extent = self.data.write(out, &mut self.written)?;
        self.last_key.clear();
        self.last_key.extend_from_slice(self.written.key(&self.written.entry(self.written.len() - 1)?));
        self.layout.data_blocks += 1;
        self.block_bytes = out.block_bytes() / self.fineness;
        self.link(out, 0, extent)
    }

    /// Tells index level `parent` about the block just written below it.
    fn link(&mut self, out: &mut FrameWriter<impl Sink>, parent: usize, extent: Extent) -> Result<()> {
        if parent == self.index.len() {
            self.index.push(Level::default());
        }
        let (below, above) = self.index.split_at_mut(parent);
        let (child, level) = (below.last().unwrap_or(&self.data), &mut above[0]);
        if level.block.len() == 0 {
            level.separator.clone_from(&child.separator);
            (level.separator_age, level.first_data_block) = (child.separator_age, child.first_data_block);
        }
        self.scratch.clear();
        extent.encode(&mut self.scratch);
        put_varint(&mut self.scratch, child.first_data_block);
        let lifetime = Lifetime { from: 0, to: child.separator_age };
        level.block.add(&child.separator, lifetime, ValueKind::Inline, &self.scratch);

        let full_bytes =
            if parent < self.narrow_levels { INDEX_BLOCK_BYTES / self.fineness } else { UPPER_INDEX_BLOCK_BYTES };
        if level.block.size_bytes() < full_bytes || level.block.len() < 2 {
            return Ok(());
        }
        let extent = level.write(out, &mut self.written)?;
        self.link(out, parent + 1, extent)
    }

    /// At least one entry must have been added.
    pub(crate) fn finish(mut self, out: &mut FrameWriter<impl Sink>) -> Result<RunLayout> {
        if self.data.block.len() > 0 {
            self.write_data_block(out)?;
        }
        let mut level = 0;
        while level + 1 < self.index.len() {
            if self.index[level].block.len() > 0 {
                let extent = self.index[level].write(out, &mut self.written)?;
                self.link(out, level + 1, extent)?;
            }
            level += 1;
        }
        self.layout.root = self.index[level].write(out, &mut self.written)?;
        self.layout.height = self.index.len() as u8;
        if let Some(filter) = self.filter {
            self.layout.filter_offset = out.offset().next_multiple_of(LINE_BYTES as u64);
            out.write_raw(&[0; LINE_BYTES][..(self.layout.filter_offset - out.offset()) as usize])?;
            let bytes = filter.finish(&out.seal(), self.layout.filter_offset);
            out.write_raw(&bytes)?;
            self.layout.filter_lines = (bytes.len() / LINE_BYTES) as u32;
        }
        self.layout.last_key = self.last_key.into();
        self.layout.stored_bytes = out.offset() - self.start_offset;
        self.layout.cursor_bytes = self.data.largest_bytes + self.index[0].largest_bytes;
        Ok(self.layout)
    }
}

impl Level {
    fn write(&mut self, out: &mut FrameWriter<impl Sink>, written: &mut Block) -> Result<Extent> {
        self.block.finish_into(written);
        self.largest_bytes = self.largest_bytes.max(written.bytes().len());
        out.write(written.bytes())
    }
}
