//! Looking keys up in a run.
//!
//! A lookup waits for memory at the filter and at each block. Every step therefore starts loading what the next one
//! needs and returns, so that a caller with many keys or runs can overlap their waits.

use std::cmp::Ordering;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::filter::{self, LINE_BYTES, Line};
use super::frame::{FrameAddress, PIECE_BYTES, Window};
use super::index::{Index, Target};
use super::kept::Kept;
use super::outline::Outline;
use super::symbols::Symbols;
use super::{Block, Entry, FrameReader, KeyHash, RunLayout, ValueKind};
use crate::budget::{Budget, prefetch};
use crate::codec::Reader;
use crate::error::{Error, Result};
use crate::io::{BlockId, Source};

/// Lines of a filter are read and cached in stretches of this size, unless they are mapped.
const CACHED_LINES_BYTES: u64 = 1 << 10;
const MOST_VALUE_BYTES: usize = 2 << 30;
/// Making an outline takes about as long as one search of the index for each so many blocks.
const BLOCKS_FOR_A_SEARCH: u64 = 16;

pub(crate) struct Run {
    pub(super) file: FrameReader,
    layout: RunLayout,
    pub(super) index: Index,
    /// Leads to the parts of the filter, if it has several.
    pub(super) filter_index: Option<Box<Index>>,
    symbols: Kept<Box<Symbols>>,
    outline: Kept<Outline>,
    /// How often the index was searched since an outline was last tried.
    searches: AtomicU64,
    pub(super) budget: Budget,
}

/// The line of a run's filter that answers for one key. A run without a filter has none.
#[derive(Clone, Copy)]
pub(crate) struct FilterLine(Option<u64>);

/// A lookup on its way down a run.
pub(crate) struct Descent<'a> {
    pub run: &'a Run,
    age: u64,
    next: FrameAddress,
    /// How many of the blocks still to be read are index blocks.
    levels: u8,
}

impl Run {
    pub(crate) fn open(file: FrameReader, layout: RunLayout, budget: &Budget) -> Self {
        let parts = layout.filter.filter(|(_, height)| *height > 0);
        let filter_index = parts.map(|(root, height)| Box::new(Index::new(root, height)));
        let index = Index::new(layout.root, layout.height);
        let (symbols, outline, searches) = Default::default();
        Self { file, index, layout, filter_index, symbols, outline, searches, budget: budget.clone() }
    }

    /// Keeps an outline in memory if there is room, and the root of the index is not all of it.
    #[cold]
    pub(crate) fn make_outline(&self) {
        if self.index.height > 1
            && let Some((outline, charge)) = Outline::read(&self.file, &self.layout, &self.budget)
        {
            self.outline.set(outline, charge);
            self.index.kept_root.evict();
        }
    }

    /// What the outline answers, if there is one. A database's or a spill's run gets one once that would have paid.
    #[inline]
    pub(super) fn outlined<T>(&self, ask: impl FnOnce(&Outline) -> Option<T>) -> Option<T> {
        if let Some(answer) = self.outline.get(ask) {
            return answer;
        }
        let is_local = self.file.is_read_by_calls() || self.source().addressable(0, 1).is_some();
        if is_local && self.searches.fetch_add(1, Relaxed) == self.layout.data_blocks / BLOCKS_FOR_A_SEARCH + 8 {
            self.make_outline();
            self.searches.store(0, Relaxed);
        }
        None
    }

    /// The most that a cursor holds.
    pub(crate) fn cursor_bytes(&self) -> usize {
        let window_bytes = (Window::MOST_BYTES as u64).min(self.layout.stored_bytes) as usize;
        self.layout.cursor_bytes + if self.file.is_read_by_calls() { window_bytes } else { 0 }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &RunLayout {
        &self.layout
    }

    /// Unique within the process.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.file.id
    }

    pub(crate) fn source(&self) -> &dyn Source {
        self.file.source()
    }

    /// Where the block begins that would hold `key`.
    pub(crate) fn offset_of(&self, key: &[u8]) -> Result<u64> {
        Ok(self.leaf(&self.index, Target::Key { key, age: 0 })?.offset())
    }

    fn indexes(&self) -> impl Iterator<Item = &Index> {
        std::iter::once(&self.index).chain(self.filter_index.as_deref())
    }

    /// What [`Run::evict`] would free.
    pub(crate) fn cached_bytes(&self) -> usize {
        let root_bytes: usize = self.indexes().map(|index| index.kept_root.memory_bytes()).sum();
        root_bytes + self.outline.memory_bytes() + self.symbols.memory_bytes()
    }

    pub(crate) fn evict(&self) {
        self.indexes().for_each(|index| index.kept_root.evict());
        self.outline.evict();
        self.symbols.evict();
    }

    #[inline]
    pub(super) fn with_symbols<T>(&self, read: impl FnOnce(&Symbols) -> Result<T>) -> Result<T> {
        let address = self.layout.symbols.ok_or_else(|| Error::corrupt("a run has a packed value, but no symbols"))?;
        let load = || match Symbols::take_spare(self.id()) {
            Some(symbols) => Ok(symbols),
            None => {
                let mut bytes = Vec::new();
                self.file.read(address, &mut bytes, None).map(|()| Box::new(Symbols::new(&bytes)))
            }
        };
        let put_aside = |symbols: Box<Symbols>| symbols.keep_as_spare(self.id());
        self.symbols.get_or_load((size_of::<Symbols>(), &self.budget), (load, put_aside), |symbols| read(symbols))
    }

    /// Appends the value of an entry that is packed.
    #[inline]
    pub(crate) fn unpack(&self, packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.with_symbols(|symbols| symbols.unpack(packed, out))
    }

    #[inline]
    pub(super) fn with_root<T>(&self, read: impl FnOnce(&Block) -> Result<T>) -> Result<T> {
        self.index.with_root(&self.file, &self.budget, read)
    }

    /// The leaf of `index` that holds the target.
    pub(super) fn leaf(&self, index: &Index, target: Target<'_>) -> Result<FrameAddress> {
        let mut address = index.with_root(&self.file, &self.budget, |root| target.child_in(root))?;
        let mut block = Block::default();
        for _ in 1..index.height {
            self.read_block(address, &mut block)?;
            address = target.child_in(&block)?;
        }
        Ok(address)
    }

    /// Finds the key's line, and starts loading it.
    #[inline]
    pub(crate) fn filter_line(&self, key: &[u8], hash: KeyHash) -> Result<FilterLine> {
        let part = match (&self.filter_index, self.layout.filter) {
            (Some(index), _) => self.leaf(index, Target::Key { key, age: 0 })?,
            (None, Some((whole, _))) => whole,
            (None, None) => return Ok(FilterLine(None)),
        };
        let number = hash.line((part.plain_len() / LINE_BYTES) as u32);
        let offset = part.offset().saturating_add((number * LINE_BYTES) as u64);
        prefetch(self.mapped_line(offset));
        Ok(FilterLine(Some(offset)))
    }

    #[inline]
    fn mapped_line(&self, offset: u64) -> Option<&Line> {
        self.file.source().addressable(offset, LINE_BYTES)?.first_chunk()
    }

    /// False only if the key was not put in this run's filter.
    #[inline]
    pub(crate) fn may_contain(&self, FilterLine(offset): FilterLine, hash: KeyHash) -> Result<bool> {
        let Some(offset) = offset else { return Ok(false) };
        let check = |line: &Line| match filter::verify(line, self.file.cipher(), offset) {
            Ok(()) => Ok(hash.may_be_in(line)),
            Err(error) => Err(self.source().locate(offset, error)),
        };
        match self.mapped_line(offset) {
            Some(line) => check(line),
            None => check(&self.read_line(offset)?),
        }
    }

    fn read_line(&self, offset: u64) -> Result<Line> {
        let (source, mut scratch) = (self.source(), Vec::new());
        let Some(cache) = source.cache() else {
            return Ok(source.read(offset, LINE_BYTES, &mut scratch)?.as_chunks().0[0]);
        };
        let start = offset - offset % CACHED_LINES_BYTES;
        let line_in = |lines: &[u8]| lines.get((offset - start) as usize..)?.first_chunk().copied();
        // The top bit tells these bytes from a frame that begins at the same place.
        let id = BlockId { run: self.id(), offset: start | 1 << 63 };
        let line = match cache.get(id, line_in) {
            Some(line) => line,
            None => {
                let len = CACHED_LINES_BYTES.min(self.layout.stored_bytes.saturating_sub(start));
                line_in(source.read(start, len as usize, &mut scratch).inspect(|lines| cache.offer(id, lines))?)
            }
        };
        line.ok_or_else(crate::io::past_the_end)
    }

    /// Starts to look for the version of `key` that a reader at `age` sees.
    #[inline]
    pub(crate) fn descend(&self, key: &[u8], age: u64) -> Result<Descent<'_>> {
        let (next, levels) = match self.outlined(|outline| outline.find(key)) {
            Some((_, block)) => (block, 0),
            None => (self.with_root(|root| Target::Key { key, age }.child_in(root))?, self.index.height - 1),
        };
        self.file.prefetch(next);
        Ok(Descent { run: self, age, next, levels })
    }

    /// Where the data block with that version would be. Index blocks are read into `scratch`.
    #[inline]
    pub(super) fn block_of(&self, key: &[u8], age: u64, scratch: &mut Block) -> Result<FrameAddress> {
        let mut descent = self.descend(key, age)?;
        while descent.levels > 0 {
            let _ = descent.step(key, scratch)?;
        }
        Ok(descent.next)
    }

    /// That version, in the block that this leaves in `block`.
    #[cfg(any(test, fuzzing, feature = "publish"))]
    pub(crate) fn find(&self, key: &[u8], age: u64, block: &mut Block) -> Result<Option<Entry>> {
        self.read_block(self.block_of(key, age, block)?, block)?;
        block.entry_with(block.position(key, age, Ordering::is_lt)?, key)
    }

    /// Starts loading the block that would hold `key`, if that takes no reading.
    #[inline]
    pub(crate) fn prefetch_key(&self, key: &[u8]) {
        if !self.file.is_read_by_calls()
            && let Some((_, block)) = self.outline.get(|outline| outline.find(key)).flatten()
        {
            self.file.prefetch(block);
        }
    }

    /// An entry near the byte at `fraction` of the run, in the block that this leaves in `block`.
    ///
    /// Evenly spread fractions find each entry about as often as its share of the run's bytes.
    pub(crate) fn sample(&self, fraction: f64, block: &mut Block) -> Result<Entry> {
        let place = fraction * self.layout.stored_bytes as f64;
        self.read_block(self.leaf(&self.index, Target::Offset(place as u64))?, block)?;
        let weight = |entry: &Entry| match entry.kind {
            ValueKind::Large => large_value(block.value(entry)).map(|(len, _)| len as u64),
            _ => Ok(entry.stored_bytes() as u64),
        };
        let total: u64 = (0..block.len()).map(|position| weight(&block.entry(position)?)).sum::<Result<_>>()?;
        // Any bits of the place that are unrelated to the choice of the block will do.
        let mut rest = place.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32) % total;
        for position in 0..block.len() - 1 {
            let entry = block.entry(position)?;
            let Some(after) = rest.checked_sub(weight(&entry)?) else { return Ok(entry) };
            rest = after;
        }
        block.entry(block.len() - 1)
    }

    /// Appends the value of an entry that is no deletion.
    #[inline]
    pub(crate) fn append_value(&self, block: &Block, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
        match entry.kind {
            ValueKind::Large => return self.append_large_value(block.value(entry), out),
            ValueKind::Packed => return self.unpack(block.value(entry), out),
            ValueKind::Inline | ValueKind::Deleted => out.extend_from_slice(block.value(entry)),
        }
        Ok(())
    }

    /// Appends the large value that an entry's `reference` leads to.
    pub(crate) fn append_large_value(&self, reference: &[u8], out: &mut Vec<u8>) -> Result<()> {
        // Only a hint, since the length is not proven until its pieces have been read.
        let _ = out.try_reserve_exact(large_value(reference)?.0);
        let mut append = |piece: &[u8]| {
            out.extend_from_slice(piece);
            Ok(())
        };
        self.for_each_piece(reference, &mut append).map(drop)
    }

    /// Visits the pieces of a large value, and returns its length.
    pub(crate) fn for_each_piece(&self, reference: &[u8], visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<usize> {
        let (len, mut offset) = large_value(reference)?;
        let mut buffer = vec![0; len.min(PIECE_BYTES)];
        for start in (0..len).step_by(PIECE_BYTES) {
            if start.is_multiple_of(8 * PIECE_BYTES) {
                self.read_ahead(offset..offset.saturating_add((len - start).min(16 * PIECE_BYTES) as u64));
            }
            let piece = &mut buffer[..PIECE_BYTES.min(len - start)];
            offset = self.file.read_piece(offset, piece)?;
            visit(piece)?;
        }
        Ok(len)
    }

    pub(super) fn prefetch_block(&self, address: FrameAddress) {
        self.file.prefetch(address);
    }

    pub(super) fn read_ahead(&self, range: std::ops::Range<u64>) {
        self.file.source().read_ahead(range);
    }

    #[inline]
    pub(super) fn read_block(&self, address: FrameAddress, block: &mut Block) -> Result<()> {
        block.load(|bytes| self.file.read(address, bytes, None))
    }
}

impl Descent<'_> {
    /// Reads one block into `block`. After the last, gives the key's entry there if it has one.
    #[inline]
    pub(crate) fn step(&mut self, key: &[u8], block: &mut Block) -> Result<ControlFlow<Option<Entry>>> {
        self.run.read_block(self.next, block)?;
        if let Some(levels) = self.levels.checked_sub(1) {
            (self.next, self.levels) = (Target::Key { key, age: self.age }.child_in(block)?, levels);
            self.run.prefetch_block(self.next);
            return Ok(ControlFlow::Continue(()));
        }
        block.entry_with(block.position(key, self.age, Ordering::is_lt)?, key).map(ControlFlow::Break)
    }
}

/// The length of a large value, and the offset of its first piece.
fn large_value(reference: &[u8]) -> Result<(usize, u64)> {
    let mut reader = Reader::new(reference, "a large value");
    let (len, offset) = (reader.varint()?, reader.varint()?);
    reader.finish()?;
    if !(1..=MOST_VALUE_BYTES).contains(&len) {
        return Err(Error::corrupt("a large value's length is out of range"));
    }
    Ok((len, offset))
}
