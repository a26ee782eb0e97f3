//! Writing a run in one pass, from the start of its file.
//!
//! ```text
//! run         = (large value | symbols | data block | index block | padding filter)*
//! large entry = value: the value's length and the offset of its first piece, as varints
//! ```
//!
//! A filter that would outgrow its memory is written in parts, each for a range of keys, under an index of their own.

use super::filter::{FilterBuilder, LINE_BYTES};
use super::frame::{FrameAddress, PIECE_BYTES, Reading};
use super::index::{IndexBuilder, Level};
use super::symbols::Symbols;
use super::{Block, FrameWriter, KeyHash, Lifetime, ValueKind, common_prefix_len};
use crate::codec::{Reader, put_varint};
use crate::error::Result;
use crate::io::Sink;

/// A longer value is stored outside its block, so that no cursor ever has to hold it.
pub(crate) const INLINE_VALUE_BYTES: usize = 8 << 10;
/// About the most that two levels of index reach, above small blocks with short keys.
const TWO_LEVELS_BYTES: u64 = 24 << 20;

/// All that a reader needs to know about a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunLayout {
    pub root: FrameAddress,
    /// The number of index levels, at least 1.
    pub height: u8,
    pub data_blocks: u64,
    /// The filter itself at height 0, and otherwise the root of the index of its parts.
    pub filter: Option<(FrameAddress, u8)>,
    /// Those of its packed values, if it has any.
    pub symbols: Option<FrameAddress>,
    pub keys: u64,
    pub filtered_keys: u64,
    pub stored_bytes: u64,
    /// What a cursor holds at most.
    pub cursor_bytes: usize,
}

impl RunLayout {
    /// `root:address  height  data_blocks  keys  filtered_keys  stored_bytes  cursor_bytes  (0 | 1 + height, address)
    /// (0 | 1 symbols:address)`
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.root.encode(out);
        let (height, cursor_bytes) = (self.height.into(), self.cursor_bytes as u64);
        let filter = self.filter.map_or(0, |(_, height)| u64::from(height) + 1);
        [height, self.data_blocks, self.keys, self.filtered_keys, self.stored_bytes, cursor_bytes, filter]
            .into_iter()
            .for_each(|number| put_varint(out, number));
        self.filter.inspect(|(address, _)| address.encode(out));
        out.push(self.symbols.is_some().into());
        self.symbols.inspect(|address| address.encode(out));
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (root, height, data_blocks) = (FrameAddress::decode(reader)?, reader.varint()?, reader.varint()?);
        let (keys, filtered_keys) = (reader.varint::<u32>()?.into(), reader.varint::<u32>()?.into());
        let (stored_bytes, cursor_bytes) = (reader.varint()?, reader.varint::<u32>()? as usize);
        let filter =
            reader.varint::<u8>()?.checked_sub(1).map(|height| FrameAddress::decode(reader).map(|at| (at, height)));
        Ok(Self {
            root,
            height,
            data_blocks,
            filter: filter.transpose()?,
            symbols: (reader.flags(1)? == 1).then(|| FrameAddress::decode(reader)).transpose()?,
            keys,
            filtered_keys,
            stored_bytes,
            cursor_bytes,
        })
    }
}

/// A lookup's time goes to loading and decrypting a block, and a scan's to starting on each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockSize {
    ForLookups,
    ForScans,
}

/// The part of the filter that is being filled.
struct FilterParts {
    part: Option<FilterBuilder>,
    /// Says where the part begins. Its block stays empty.
    leaf: Level,
    index: IndexBuilder,
    /// `None` if each part is sized when it is full.
    expected_keys: Option<u64>,
    part_keys: u64,
}

pub(crate) struct RunBuilder {
    data: Level,
    index: IndexBuilder,
    /// `None` for a published result, whose keys share no prefixes either.
    filter: Option<FilterParts>,
    /// The block that was written last.
    written: Block,
    /// The last key of that block.
    last_key: Vec<u8>,
    layout: RunLayout,
    block_size: BlockSize,
    block_bytes: usize,
}

impl RunBuilder {
    /// In the format of published results.
    #[cfg(any(test, fuzzing, feature = "publish"))]
    pub(crate) fn published() -> Self {
        Self::new(IndexBuilder::new(1, 2 << 10, false), None)
    }

    /// For about `bytes` in all, with up to `filtered_keys` in a filter whose parts take up to `filter_bytes`.
    pub(crate) fn spilled(bytes: u64, filtered_keys: u64, filter_bytes: usize) -> Self {
        let filter = FilterParts::new(Some(filtered_keys), FilterBuilder::capacity_of(filter_bytes));
        // In a large run the second level is not the root, so each lookup decrypts one of its blocks too.
        let narrow_levels = if bytes > TWO_LEVELS_BYTES { 2 } else { 1 };
        Self::new(IndexBuilder::new(narrow_levels, 720, true), Some(filter))
    }

    /// For a database, whose lookups find index blocks in its cache. The filter takes up to `filter_bytes` of memory.
    pub(crate) fn stored(filter_bytes: usize) -> Self {
        let filter = FilterParts::new(None, FilterBuilder::exact_capacity_of(filter_bytes));
        Self::new(IndexBuilder::new(1, 1200, true), Some(filter))
    }

    fn new(index: IndexBuilder, filter: Option<FilterParts>) -> Self {
        let (data, written, last_key, layout) = Default::default();
        Self { data, index, filter, written, last_key, layout, block_size: BlockSize::ForScans, block_bytes: 0 }
    }

    /// Applies from the next block on.
    pub(crate) fn set_block_size(&mut self, block_size: BlockSize) {
        self.block_size = block_size;
    }

    #[cfg(feature = "publish")]
    pub(crate) fn keys(&self) -> u64 {
        self.layout.keys
    }

    #[cfg(feature = "publish")]
    pub(crate) fn height(&self) -> usize {
        self.index.height()
    }

    /// Adds a value or a deletion. Keys rise; a key's versions come newest first, starting from age 0.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        value: Option<&[u8]>,
    ) -> Result<()> {
        match value {
            Some(value) if value.len() > INLINE_VALUE_BYTES => {
                let write_pieces = |write: &mut dyn FnMut(&[u8]) -> Result<()>| {
                    value.chunks(PIECE_BYTES).try_for_each(write).map(|()| value.len())
                };
                self.add_large(out, key, lifetime, write_pieces)
            }
            _ => {
                let kind = if value.is_some() { ValueKind::Inline } else { ValueKind::Deleted };
                self.add_entry(out, key, lifetime, kind, value.unwrap_or_default())
            }
        }
    }

    #[inline]
    pub(super) fn has_symbols(&self) -> bool {
        self.layout.symbols.is_some()
    }

    /// All packed values of a run have the same symbols.
    #[inline]
    pub(super) fn add_packed(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        (symbols, packed): (&Symbols, &[u8]),
    ) -> Result<()> {
        if !self.has_symbols() {
            self.layout.symbols = Some(out.write(symbols.all().as_flattened())?);
        }
        self.add_entry(out, key, lifetime, ValueKind::Packed, packed)
    }

    /// Adds a large value, whose pieces `write_pieces` gives to its argument before it returns their length.
    #[cold]
    pub(crate) fn add_large(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        write_pieces: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<usize>,
    ) -> Result<()> {
        // A value lies between the block that names it and the one before, which is how a sample of bytes finds it.
        self.end_full_block(out)?;
        let (offset, mut reference) = (out.offset(), Vec::new());
        put_varint(&mut reference, write_pieces(&mut |piece| out.write_piece(piece))? as u64);
        put_varint(&mut reference, offset);
        self.add_entry(out, key, lifetime, ValueKind::Large, &reference)
    }

    /// Says that the version just added is its key's oldest, and hides nothing.
    #[inline]
    pub(crate) fn mark_fresh(&mut self) {
        self.data.block.mark_last_fresh();
    }

    /// Puts the key that was just added in the filter.
    #[inline]
    pub(crate) fn add_to_filter(&mut self, out: &mut FrameWriter<impl Sink>, key: &[u8], hash: KeyHash) -> Result<()> {
        let filter = self.filter.as_mut().expect("a published result has no filter");
        match &mut filter.part {
            Some(part) if part.keys() < filter.part_keys => part.add(hash),
            _ => filter.begin_part(out, key, self.layout.filtered_keys)?.add(hash),
        }
        self.layout.filtered_keys += 1;
        Ok(())
    }

    #[inline(always)]
    fn add_entry(
        &mut self,
        out: &mut FrameWriter<impl Sink>,
        key: &[u8],
        lifetime: Lifetime,
        kind: ValueKind,
        value: &[u8],
    ) -> Result<()> {
        self.end_full_block(out)?;
        if self.data.block.len() == 0 {
            self.begin_block(out, key, lifetime, value.len());
        }
        self.layout.keys += u64::from(lifetime.from == 0);
        self.data.child.lifetimes = self.data.child.lifetimes.spanning(lifetime);
        let shared = if self.filter.is_some() { self.data.block.shared_len(key) } else { 0 };
        self.data.block.add(shared, &key[shared..], lifetime, kind, value);
        Ok(())
    }

    #[inline(always)]
    fn end_full_block(&mut self, out: &mut FrameWriter<impl Sink>) -> Result<()> {
        if self.data.block.size_bytes() > self.block_bytes { self.end_block(out) } else { Ok(()) }
    }

    fn begin_block(&mut self, out: &FrameWriter<impl Sink>, key: &[u8], lifetime: Lifetime, value_len: usize) {
        let separator_len = match self.layout.data_blocks {
            // The keys of an index block share what they have in common with its first.
            0 if self.filter.is_some() => key.len(),
            0 => 0,
            _ => key.len().min(common_prefix_len(key, &self.last_key) + 1),
        };
        key[..separator_len].clone_into(&mut self.data.separator);
        self.data.separator_age = lifetime.from;
        (self.data.child.first_leaf, self.data.child.lifetimes) = (self.layout.data_blocks, lifetime);
        self.block_bytes = match (self.block_size, out.is_compressing()) {
            // A lookup decrypts the value that overruns the limit too, and that one is probably like the first.
            (BlockSize::ForLookups, false) => 1400_usize.saturating_sub(value_len),
            // Larger blocks compress better.
            (BlockSize::ForLookups, true) | (BlockSize::ForScans, false) => 4000,
            (BlockSize::ForScans, true) => 8 << 10,
        };
    }

    fn end_block(&mut self, out: &mut FrameWriter<impl Sink>) -> Result<()> {
        self.data.block.finish_into(&mut self.written);
        self.written.read_key(&self.written.entry(self.written.len() - 1)?, &mut self.last_key);
        // With room for a key, which is no longer than its block.
        let block_bytes = self.written.bytes().len();
        let key_bytes = if block_bytes > 2 * INLINE_VALUE_BYTES { block_bytes } else { self.last_key.len() };
        self.layout.cursor_bytes = self.layout.cursor_bytes.max(block_bytes + key_bytes);
        self.layout.data_blocks += 1;
        let reading = if self.block_size == BlockSize::ForScans { Reading::InBulk } else { Reading::Singly };
        self.data.child.address = out.write_for(self.written.bytes(), reading)?;
        self.index.add(out, &self.data)
    }

    /// Returns the last key too. At least one entry must have been added.
    pub(crate) fn finish(mut self, out: &mut FrameWriter<impl Sink>) -> Result<(RunLayout, Vec<u8>)> {
        self.end_block(out)?;
        (self.layout.root, self.layout.height) = self.index.finish(out)?;
        self.layout.filter = self.filter.map_or(Ok(None), |filter| filter.finish(out))?;
        self.layout.stored_bytes = out.offset();
        self.layout.cursor_bytes += self.index.largest_block_bytes;
        Ok((self.layout, self.last_key))
    }
}

impl FilterParts {
    fn new(expected_keys: Option<u64>, part_keys: u64) -> Self {
        Self { part: None, leaf: Level::default(), index: IndexBuilder::new(0, 0, true), expected_keys, part_keys }
    }

    #[cold]
    fn begin_part(&mut self, out: &mut FrameWriter<impl Sink>, key: &[u8], done: u64) -> Result<&mut FilterBuilder> {
        if self.write_part(out)? {
            self.index.add(out, &self.leaf)?;
            self.leaf.child.first_leaf += 1;
        }
        key.clone_into(&mut self.leaf.separator);
        Ok(self.part.insert(match self.expected_keys {
            Some(expected) => FilterBuilder::new(expected.saturating_sub(done).min(self.part_keys)),
            None => FilterBuilder::exact(self.part_keys),
        }))
    }

    /// False if there is none.
    fn write_part(&mut self, out: &mut FrameWriter<impl Sink>) -> Result<bool> {
        let Some(mut part) = self.part.take() else { return Ok(false) };
        let offset = out.offset().next_multiple_of(LINE_BYTES as u64);
        out.write_raw(&[0; LINE_BYTES][..(offset - out.offset()) as usize])?;
        let bytes = part.finish(out.cipher(), offset);
        self.leaf.child.address = FrameAddress::raw(offset, bytes.len() as u32);
        out.write_raw(bytes).map(|()| true)
    }

    fn finish(mut self, out: &mut FrameWriter<impl Sink>) -> Result<Option<(FrameAddress, u8)>> {
        match self.write_part(out)? {
            false => Ok(None),
            true if self.leaf.child.first_leaf == 0 => Ok(Some((self.leaf.child.address, 0))),
            true => self.index.add(out, &self.leaf).and_then(|()| self.index.finish(out)).map(Some),
        }
    }
}
