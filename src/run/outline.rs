//! A run's outline: eight bytes in memory for each data block, with which a lookup reads no block of the index.
//!
//! Adjacent blocks form a *stretch*. Their separators begin alike, so the next four bytes nearly always tell them apart:
//!
//! ```text
//! separators   order/1043  order/1077  order/1102        stretch   first: order/1043, 7 bytes shared
//! steps               043         077         102        each with its block's lengths
//! ```
//!
//! Where four bytes cannot tell, the outline gives no answer, and the index is read.

use std::ops::Range;

use super::frame::FrameAddress;
use super::index::Child;
use super::{Block, FrameReader, RunLayout, common_prefix_len, key_prefix};
use crate::budget::{Budget, Reservation, Share, note_steps};

const STRETCH_BLOCKS: usize = 64;
const DIGEST_BYTES: usize = size_of::<u32>();
/// A run with longer separators has no outline, which would take too much memory.
const MOST_SEPARATOR_BYTES: usize = 512;

#[derive(Clone, Copy)]
struct Step {
    digest: u32,
    payload_len: u16,
    plain_len: u16,
}

struct Stretch {
    /// Eight bytes of its first separator, after those that all stretches share.
    rank: u64,
    offset: u64,
    first_block: u32,
    /// Where its first separator lies in [`Outline::separators`].
    separator: Range<u32>,
    /// How many bytes all keys up to the next stretch begin with alike.
    shared: u16,
    /// A key of this length with a step's digest is in that step's block. A shorter one may be in the block before.
    sure_len: u16,
}

pub(super) struct Outline {
    stretches: Vec<Stretch>,
    steps: Vec<Step>,
    separators: Vec<u8>,
    /// How many bytes all separators begin with alike.
    shared: usize,
    trailer_bytes: u64,
}

fn digest(key: &[u8], shared: usize) -> u32 {
    (key_prefix(key.get(shared..).unwrap_or_default()) >> 32) as u32
}

impl Outline {
    /// Reads the whole index. `None` if there is no room, or that fails: a reader who needs the index will report why.
    pub(super) fn read(file: &FrameReader, layout: &RunLayout, budget: &Budget) -> Option<(Self, Reservation)> {
        let blocks = u32::try_from(layout.data_blocks).ok()? as usize;
        let stretches = blocks.div_ceil(STRETCH_BLOCKS);
        let bytes = size_of::<Self>() + blocks * size_of::<Step>() + stretches * (size_of::<Stretch>() + 16);
        // The rest is for tables of symbols, and the roots of runs without an outline.
        let has_room = budget.room_in(Share::Roots) >= bytes + budget.share_bytes(Share::Roots) / 8;
        let charge = has_room.then(|| budget.try_reserve_within(bytes, Share::Roots))??;
        let (steps, trailer_bytes) = (Vec::with_capacity(blocks), file.cipher().trailer_bytes() as u64);
        let (separators, stretches) = (Vec::with_capacity(16 * stretches), Vec::with_capacity(stretches));
        let outline = Self { stretches, steps, separators, shared: 0, trailer_bytes };
        let mut draft = Draft { outline, charge, blocks, waiting: Vec::new(), separators: Vec::new(), key: Vec::new() };
        draft.take_index(file, layout.root, layout.height)?;
        draft.finish()
    }

    fn separator(&self, stretch: &Stretch) -> &[u8] {
        &self.separators[stretch.separator.start as usize..stretch.separator.end as usize]
    }

    /// The number and the place of the last block that begins at or before `key`, if that is certain.
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Option<(u64, FrameAddress)> {
        note_steps(1);
        let rank = key_prefix(key.strip_prefix(&self.separators[..self.shared])?);
        let is_before =
            |stretch: &Stretch| stretch.rank.cmp(&rank).then_with(|| self.separator(stretch).cmp(key)).is_le();
        let position = self.stretches.partition_point(is_before).checked_sub(1)?;
        let (stretch, next) = (&self.stretches[position], self.stretches.get(position + 1));
        let shared = usize::from(stretch.shared);
        if next.is_none() && !key.starts_with(&self.separator(stretch)[..shared]) {
            return None;
        }
        let (first, digest) = (stretch.first_block as usize, digest(key, shared));
        let steps = &self.steps[first..next.map_or(self.steps.len(), |next| next.first_block as usize)];
        // Counting loads all their cache lines at once, where a binary search would wait for one after another.
        let passed = steps.iter().filter(|step| step.digest <= digest).count().checked_sub(1)?;
        let is_sure = steps[passed].digest < digest || key.len() >= stretch.sure_len.into();
        is_sure.then(|| ((first + passed) as u64, self.address(stretch, first + passed)))
    }

    /// The place of the block with this number, which the run has.
    pub(super) fn block(&self, number: u64) -> FrameAddress {
        let position = self.stretches.partition_point(|stretch| u64::from(stretch.first_block) <= number);
        self.address(&self.stretches[position - 1], number as usize)
    }

    #[inline]
    fn address(&self, stretch: &Stretch, number: usize) -> FrameAddress {
        let (before, own) = (&self.steps[stretch.first_block as usize..number], self.steps[number]);
        let payload_bytes: u32 = before.iter().map(|step| u32::from(step.payload_len)).sum();
        let offset = stretch.offset + u64::from(payload_bytes) + before.len() as u64 * self.trailer_bytes;
        FrameAddress::new(offset, own.payload_len.into(), own.plain_len.into())
    }
}

/// A block whose stretch is not complete yet.
struct Waiting {
    address: FrameAddress,
    separator: Range<usize>,
    /// Whether it begins among the versions of one key.
    splits_key: bool,
}

struct Draft {
    outline: Outline,
    charge: Reservation,
    blocks: usize,
    waiting: Vec<Waiting>,
    separators: Vec<u8>,
    key: Vec<u8>,
}

impl Draft {
    fn take_index(&mut self, file: &FrameReader, address: FrameAddress, height: u8) -> Option<()> {
        let mut index = Block::default();
        index.load(|bytes| file.read(address, bytes, None)).ok()?;
        for position in 0..index.len() {
            let (child, entry) = (Child::at(&index, position).ok()?, index.entry(position).ok()?);
            let number = self.outline.steps.len() + self.waiting.len();
            (child.first_leaf == number as u64 && number < self.blocks).then_some(())?;
            if height > 1 {
                self.take_index(file, child.address, height - 1)?;
            } else {
                index.read_key(&entry, &mut self.key);
                self.take_block(child.address, entry.lifetime.to > 0)?;
            }
        }
        Some(())
    }

    /// Its separator is in `self.key`.
    fn take_block(&mut self, address: FrameAddress, splits_key: bool) -> Option<()> {
        address.offset().checked_add(1 << 32).filter(|_| self.key.len() <= MOST_SEPARATOR_BYTES)?;
        let end =
            |last: &Waiting| last.address.offset() + last.address.payload_len() as u64 + self.outline.trailer_bytes;
        if self.waiting.len() == STRETCH_BLOCKS || self.waiting.last().is_some_and(|last| end(last) != address.offset())
        {
            self.end_stretch()?;
        }
        let separator = self.separators.len()..self.separators.len() + self.key.len();
        self.separators.extend_from_slice(&self.key);
        self.waiting.push(Waiting { address, separator, splits_key });
        Some(())
    }

    /// `self.key` is the next separator, or at the end of the run the last.
    fn end_stretch(&mut self) -> Option<()> {
        let (outline, first) = (&mut self.outline, self.waiting.first()?);
        let first_separator = &self.separators[first.separator.clone()];
        let shared = common_prefix_len(first_separator, &self.key);
        let longest = self.waiting.iter().map(|block| block.separator.len()).max()?;
        let is_exact = longest <= shared + DIGEST_BYTES && !self.waiting.iter().any(|block| block.splits_key);
        let start = u32::try_from(outline.separators.len()).ok()?;
        outline.separators.extend_from_slice(first_separator);
        outline.stretches.push(Stretch {
            rank: 0,
            offset: first.address.offset(),
            first_block: outline.steps.len() as u32,
            separator: start..u32::try_from(outline.separators.len()).ok()?,
            shared: shared as u16,
            sure_len: if is_exact { longest as u16 } else { u16::MAX },
        });
        for Waiting { address, separator, .. } in self.waiting.drain(..) {
            let (payload_len, plain_len) =
                (address.payload_len().try_into().ok()?, address.plain_len().try_into().ok()?);
            outline.steps.push(Step { digest: digest(&self.separators[separator], shared), payload_len, plain_len });
        }
        self.separators.clear();
        let bytes = size_of::<Outline>()
            + outline.steps.capacity() * size_of::<Step>()
            + outline.stretches.len() * size_of::<Stretch>()
            + outline.separators.len();
        if let Some(lacking @ 1..) = bytes.checked_sub(self.charge.bytes()) {
            self.charge.absorb(self.charge.budget().try_reserve_within(lacking, Share::Roots)?);
        }
        Some(())
    }

    fn finish(mut self) -> Option<(Outline, Reservation)> {
        self.end_stretch()?;
        let mut outline = Some(self.outline).filter(|outline| outline.steps.len() == self.blocks)?;
        outline.shared = common_prefix_len(outline.separator(&outline.stretches[0]), &self.key);
        for stretch in &mut outline.stretches {
            let separator = &outline.separators[stretch.separator.start as usize..stretch.separator.end as usize];
            stretch.rank = key_prefix(separator.get(outline.shared..)?);
        }
        outline.stretches.shrink_to_fit();
        outline.separators.shrink_to_fit();
        Some((outline, self.charge))
    }
}
