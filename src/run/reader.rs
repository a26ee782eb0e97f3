//! Looking keys up in a run.

use std::sync::{Arc, OnceLock};

use super::filter::{self, LINE_BYTES, Line};
use super::frame::{Extent, PIECE_BYTES};
use super::{Block, Entry, FrameReader, KeyHash, RunLayout, ValueKind};
use crate::budget::{Budget, CacheReservation, CacheUse, Slab, prefetch_address};
use crate::codec::Reader;
use crate::error::{Error, Result};

const MOST_VALUE_BYTES: usize = 2 << 30;

pub(crate) struct Run {
    /// Copied at the first lookup, since many runs never see one.
    filter: OnceLock<Option<(Slab<u8>, CacheReservation)>>,
    file: Arc<FrameReader>,
    layout: RunLayout,
    root: Option<(Block, CacheReservation)>,
    budget: Budget,
}

/// The address of a filter and its number of lines, so that one can be prefetched without touching the run.
pub(crate) struct FilterHint(Option<(usize, u32)>);

impl FilterHint {
    #[inline]
    pub(crate) fn prefetch(&self, hash: KeyHash) {
        if let Some((address, lines)) = self.0 {
            prefetch_address(address + LINE_BYTES * hash.line(lines));
        }
    }
}

/// Which data block a descent through the index is after.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Key { key: &'a [u8], age: u64 },
    Number(u64),
}

/// An index entry's value.
pub(super) struct Child {
    pub extent: Extent,
    pub first_data_block: u64,
}

impl Child {
    #[inline]
    pub(super) fn of(index: &Block, entry: &Entry) -> Result<Self> {
        let mut reader = Reader::new(index.value(entry), "a block index");
        Ok(Self { extent: Extent::decode(&mut reader)?, first_data_block: reader.varint()? })
    }
}

impl Target<'_> {
    /// The position of the last child that begins at or before the target.
    pub(super) fn position_in(self, index: &Block) -> Result<usize> {
        let passed = match self {
            Self::Key { key, age } => index.partition_point(|entry| Ok(index.compare(entry, key, age).is_le())),
            Self::Number(number) => {
                index.partition_point(|entry| Ok(Child::of(index, entry)?.first_data_block <= number))
            }
        };
        Ok(passed?.saturating_sub(1))
    }

    fn child_in(self, index: &Block) -> Result<Extent> {
        Ok(Child::of(index, &index.entry(self.position_in(index)?)?)?.extent)
    }
}

impl Run {
    /// Keeps the root and the filter in memory if the budget has room to spare. Otherwise they are read each time.
    pub(crate) fn open(file: Arc<FrameReader>, layout: RunLayout, budget: &Budget) -> Result<Self> {
        let mut run = Self { filter: OnceLock::new(), file, layout, root: None, budget: budget.clone() };
        if let Some(charge) = budget.try_reserve_cache(run.layout.root.plain_len(), CacheUse::BlockIndex) {
            let mut root = Block::default();
            run.read_block(run.layout.root, &mut root)?;
            run.root = Some((root, charge));
        }
        Ok(run)
    }

    /// A filter that cannot be read stays on disk, where each lookup meets the error itself.
    #[cold]
    fn cache_filter(&self) -> Option<(Slab<u8>, CacheReservation)> {
        // A mapped filter is as quick to ask as a copy.
        if self.file.source().as_slice().is_some() {
            return None;
        }
        let len = self.layout.filter_lines as usize * LINE_BYTES;
        let charge = self.budget.try_reserve_cache(Slab::<u8>::cost(len), CacheUse::Filter)?;
        Some((self.read_filter(len).ok()?, charge))
    }

    fn read_filter(&self, len: usize) -> Result<Slab<u8>> {
        let (mut bytes, mut scratch) = (Slab::populated(len), Vec::new());
        let mut offset = self.layout.filter_offset;
        for piece in bytes.chunks_mut(PIECE_BYTES) {
            piece.copy_from_slice(self.file.source().read(offset, piece.len(), &mut scratch)?);
            for line in piece.as_chunks().0 {
                filter::verify(line, self.file.seal(), offset)?;
                offset += LINE_BYTES as u64;
            }
        }
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn layout(&self) -> &RunLayout {
        &self.layout
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn filter_key(&self) -> super::FilterKey {
        self.file.seal().filter_key()
    }

    pub(crate) fn filter_hint(&self) -> FilterHint {
        let stored = self.file.source().as_slice().and_then(|file| file.get(self.layout.filter_offset as usize..));
        let copy = self.filter.get().and_then(Option::as_ref).map(|(bytes, _)| &bytes[..]);
        FilterHint(stored.or(copy).map(|bytes| (bytes.as_ptr().addr(), self.layout.filter_lines)))
    }

    /// False only if the key is not in this run.
    #[inline]
    pub(crate) fn may_contain(&self, hash: KeyHash) -> Result<bool> {
        if self.layout.filter_lines == 0 {
            return Ok(true);
        }
        let number = hash.line(self.layout.filter_lines);
        if let Some((bytes, _)) = self.filter.get_or_init(|| self.cache_filter()) {
            return Ok(hash.may_be_in(&bytes.as_chunks().0[number]));
        }
        let offset = self.layout.filter_offset.saturating_add((number * LINE_BYTES) as u64);
        let check = |line: &Line| filter::verify(line, self.file.seal(), offset).map(|()| hash.may_be_in(line));
        let source = self.file.source();
        match source.as_slice().and_then(|file| file.get(usize::try_from(offset).ok()?..)?.first_chunk()) {
            Some(line) => check(line),
            None => check(&source.read(offset, LINE_BYTES, &mut Vec::new())?.as_chunks().0[0]),
        }
    }

    /// The version of `key` that a reader at `age` sees, in the block that this leaves in `block`.
    pub(crate) fn find(&self, key: &[u8], age: u64, block: &mut Block) -> Result<Option<Entry>> {
        let target = Target::Key { key, age };
        self.read_lowest_index(target, block)?;
        self.read_block(target.child_in(block)?, block)?;
        let position = block.seek(key, age)?;
        if position == block.len() {
            return Ok(None);
        }
        let entry = block.entry(position)?;
        Ok((block.key(&entry) == key).then_some(entry))
    }

    /// Appends the value of an entry that is no deletion.
    pub(crate) fn append_value(&self, block: &Block, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
        if entry.kind != ValueKind::Large {
            out.extend_from_slice(block.value(entry));
            return Ok(());
        }
        // Only a hint, since the length is not proven until its pieces have been read.
        let _ = out.try_reserve_exact(large_value(block.value(entry))?.0);
        let append = |piece: &[u8]| {
            out.extend_from_slice(piece);
            Ok(())
        };
        self.for_each_piece(block.value(entry), append).map(drop)
    }

    /// Visits the pieces of a large value, and returns its length.
    pub(super) fn for_each_piece(&self, reference: &[u8], mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<usize> {
        let (len, mut offset) = large_value(reference)?;
        let mut buffer = vec![0; len.min(PIECE_BYTES)];
        for start in (0..len).step_by(PIECE_BYTES) {
            let piece = &mut buffer[..PIECE_BYTES.min(len - start)];
            offset = self.file.read_piece(offset, piece)?;
            visit(piece)?;
        }
        Ok(len)
    }

    /// Leaves in `block` the index block whose children are data blocks, one of them the target.
    pub(super) fn read_lowest_index(&self, target: Target<'_>, block: &mut Block) -> Result<()> {
        let mut levels_below = self.layout.height.saturating_sub(1);
        match &self.root {
            Some((root, _)) if levels_below == 0 => block.clone_from(root),
            Some((root, _)) => {
                self.read_block(target.child_in(root)?, block)?;
                levels_below -= 1;
            }
            None => self.read_block(self.layout.root, block)?,
        }
        (0..levels_below).try_for_each(|_| self.read_block(target.child_in(block)?, block))
    }

    pub(super) fn prefetch_block(&self, extent: Extent) {
        self.file.prefetch(extent);
    }

    pub(super) fn read_block(&self, extent: Extent, block: &mut Block) -> Result<()> {
        block.load(|bytes| self.file.read(extent, bytes))
    }
}

/// The length of a large value, and the offset of its first piece.
fn large_value(reference: &[u8]) -> Result<(usize, u64)> {
    let mut reader = Reader::new(reference, "a large value");
    let (len, offset) = (reader.varint()?, reader.varint()?);
    reader.finish()?;
    if len <= MOST_VALUE_BYTES { Ok((len, offset)) } else { Err(Error::corrupt("a large value is too long")) }
}
