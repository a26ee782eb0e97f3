//! A block: a few KiB of entries that can be searched and walked both ways.
//!
//! ```text
//! block = entry*  start:u16*  count:u16                  little-endian; one start for each entry
//! entry = key_len:u16  flags:u8  [to:varint]  [from:varint]  [shared:varint]  key  value
//! flags = bits 0-1: 0 value, 1 deletion, 2 large value, 3 packed value;
//!         bits 2, 3 and 4: `to`, `from` or `shared` follows; bit 5: fresh
//! ```
//!
//! A value ends where the next entry starts. Entries are ordered by key and then by lifetime. A key leaves out the
//! `shared` bytes that it begins with like the block's first, so any entry can be read without those before it.
//! Published results use neither bit 4 nor bit 5, and pack no value.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Direction, common_prefix_len, is_same_key, key_prefix};
use crate::budget::note_steps;
use crate::codec::{Reader, put_varint};
use crate::error::{Error, Result};

const KIND: u8 = 3;
const HAS_TO: u8 = 1 << 2;
const HAS_FROM: u8 = 1 << 3;
const HAS_SHARED: u8 = 1 << 4;
const FRESH: u8 = 1 << 5;

/// The ages, both included, at which a reader sees this version of a key. Age 0 is the newest state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lifetime {
    pub from: u64,
    pub to: u64,
}

impl Lifetime {
    #[inline]
    pub(super) fn spanning(self, other: Self) -> Self {
        Self { from: self.from.min(other.from), to: self.to.max(other.to) }
    }
}

/// Which versions a reader wants: those whose lifetimes meet these ages.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sight {
    pub youngest: u64,
    pub oldest: u64,
}

impl Sight {
    pub(crate) const EVERYTHING: Self = Self { youngest: 0, oldest: u64::MAX };

    #[inline]
    pub(crate) fn sees(self, lifetime: Lifetime) -> bool {
        self.youngest <= lifetime.to && lifetime.from <= self.oldest
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ValueKind {
    #[default]
    Inline,
    Deleted,
    /// The entry only says where the value is.
    Large,
    /// By the [symbols](super::symbols) of its run.
    Packed,
}

impl ValueKind {
    #[inline(always)]
    fn of(flags: u8) -> Self {
        match flags & KIND {
            0 => Self::Inline,
            1 => Self::Deleted,
            2 => Self::Large,
            _ => Self::Packed,
        }
    }
}

/// Where one entry lies in its [`Block`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    suffix_start: u32,
    value_start: u32,
    end: u32,
    shared: u16,
    pub kind: ValueKind,
    /// Set on a key's oldest version if nothing below this run's layer has a value for the key.
    pub is_fresh: bool,
    pub lifetime: Lifetime,
}

impl Entry {
    /// How many bytes its key has in common with the block's first.
    #[inline]
    pub(crate) fn shared_len(&self) -> usize {
        self.shared.into()
    }

    /// About what it takes of its block.
    pub(super) fn stored_bytes(&self) -> usize {
        (self.end - self.suffix_start) as usize + 6
    }
}

#[derive(Default)]
pub(crate) struct BlockBuilder {
    bytes: Vec<u8>,
    starts: Vec<u16>,
    first_key: Range<usize>,
}

impl BlockBuilder {
    /// How much of `key` the next entry can leave out.
    #[inline]
    pub(crate) fn shared_len(&self, key: &[u8]) -> usize {
        common_prefix_len(&self.bytes[self.first_key.clone()], key)
    }

    /// Adds the key that is `shared` bytes of the first one and then `suffix`.
    ///
    /// The block must be under 64 KiB so far, and the key under 64 KiB.
    #[inline(always)]
    pub(crate) fn add(&mut self, shared: usize, suffix: &[u8], lifetime: Lifetime, kind: ValueKind, value: &[u8]) {
        self.starts.push(u16::try_from(self.bytes.len()).expect("a block is closed long before 64 KiB"));
        let [low, high] = u16::try_from(suffix.len()).expect("keys are limited at the write").to_le_bytes();
        if lifetime == Lifetime::default() && (1..0x80).contains(&shared) {
            self.bytes.extend_from_slice(&[low, high, kind as u8 | HAS_SHARED, shared as u8]);
        } else {
            self.add_unusual_header([low, high, kind as u8], lifetime, shared);
            if self.starts.len() == 1 {
                self.first_key = self.bytes.len()..self.bytes.len() + suffix.len();
            }
        }
        self.bytes.extend_from_slice(suffix);
        self.bytes.extend_from_slice(value);
    }

    fn add_unusual_header(&mut self, [low, high, kind]: [u8; 3], lifetime: Lifetime, shared: usize) {
        let numbers = [(HAS_TO, lifetime.to), (HAS_FROM, lifetime.from), (HAS_SHARED, shared as u64)];
        let present = numbers.into_iter().filter(|(_, number)| *number > 0);
        self.bytes.extend_from_slice(&[low, high, present.clone().fold(kind, |flags, (flag, _)| flags | flag)]);
        present.for_each(|(_, number)| put_varint(&mut self.bytes, number));
    }

    #[inline]
    pub(super) fn mark_last_fresh(&mut self) {
        if let Some(&start) = self.starts.last() {
            self.bytes[usize::from(start) + 2] |= FRESH;
        }
    }

    pub(crate) fn reserve(&mut self, entries: usize, bytes: usize) {
        self.starts.reserve(entries);
        self.bytes.reserve(bytes);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    /// Without the first key, so that long keys which are much alike still share a block.
    #[inline]
    pub(crate) fn size_bytes(&self) -> usize {
        self.bytes.len() + 2 * self.starts.len() - self.first_key.len()
    }

    /// Moves the finished block into `block`, and takes over its memory for the next one.
    pub(crate) fn finish_into(&mut self, block: &mut Block) {
        (block.count, block.starts_at) = (self.starts.len(), self.bytes.len());
        block.first_key = std::mem::take(&mut self.first_key);
        self.starts.push(block.count as u16);
        self.starts.iter_mut().for_each(|start| *start = start.to_le());
        self.bytes.extend_from_slice(bytemuck::cast_slice(&self.starts));
        self.starts.clear();
        std::mem::swap(&mut self.bytes, &mut block.bytes);
        self.bytes.clear();
    }
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    starts_at: usize,
    count: usize,
    first_key: Range<usize>,
}

#[cold]
fn malformed() -> Error {
    Error::corrupt("a block is malformed")
}

impl Block {
    /// Replaces the block with the bytes that `read` leaves in its argument.
    pub(crate) fn load(&mut self, read: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        (self.count, self.first_key) = (0, 0..0);
        read(&mut self.bytes)?;
        let (rest, count) = self.bytes.split_last_chunk().ok_or_else(malformed)?;
        let count = usize::from(u16::from_le_bytes(*count));
        self.starts_at = rest.len().checked_sub(2 * count).filter(|_| count > 0).ok_or_else(malformed)?;
        self.count = count;
        let first = self.entry(0)?;
        self.first_key = first.suffix_start as usize..first.value_start as usize;
        Ok(())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn start(&self, index: usize) -> usize {
        let at = self.starts_at + 2 * index;
        usize::from(u16::from_le_bytes(self.bytes[at..at + 2].as_chunks().0[0]))
    }

    /// `index` must be below [`Block::len`].
    #[inline(always)]
    pub(crate) fn entry(&self, index: usize) -> Result<Entry> {
        note_steps(1);
        let start = self.start(index);
        let end = if index + 1 < self.count { self.start(index + 1) } else { self.starts_at };
        let Some(&[low, high, flags, ref rest @ ..]) = self.bytes.get(start..end) else { return Err(malformed()) };
        let (kind, lifetime, shared, body_len) = match rest {
            [shared @ ..0x80, body @ ..] if flags & !(FRESH | KIND) == HAS_SHARED => {
                (ValueKind::of(flags), Lifetime::default(), u16::from(*shared), body.len())
            }
            _ => unusual_header(flags, rest)?,
        };
        let suffix_len = usize::from(u16::from_le_bytes([low, high]));
        if suffix_len > body_len || usize::from(shared) > (self.first_key.end - self.first_key.start).min(start) {
            return Err(malformed());
        }
        let (suffix_start, end) = ((end - body_len) as u32, end as u32);
        let value_start = suffix_start + suffix_len as u32;
        Ok(Entry { suffix_start, value_start, end, shared, kind, is_fresh: flags & FRESH != 0, lifetime })
    }

    #[inline]
    fn first_key(&self) -> &[u8] {
        &self.bytes[self.first_key.clone()]
    }

    #[inline]
    fn suffix(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.suffix_start as usize..entry.value_start as usize]
    }

    /// Reading past a short suffix and masking is faster than branching on its length.
    #[inline(always)]
    fn suffix_prefix(&self, entry: &Entry) -> u64 {
        let mask = (first_bytes((entry.value_start - entry.suffix_start) as usize) >> 64) as u64;
        let bytes = self.bytes[entry.suffix_start as usize..].first_chunk();
        bytes.map_or_else(|| key_prefix(self.suffix(entry)), |bytes| u64::from_be_bytes(*bytes) & mask)
    }

    /// Replaces the contents of `key`.
    pub(crate) fn read_key(&self, entry: &Entry, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(&self.first_key()[..entry.shared.into()]);
        key.extend_from_slice(self.suffix(entry));
    }

    /// The entry at `position`, if there is one and it has `key`.
    #[inline]
    pub(super) fn entry_with(&self, position: usize, key: &[u8]) -> Result<Option<Entry>> {
        let has_key = |entry: &Entry| {
            key.split_at_checked(entry.shared.into()).is_some_and(|(shared, suffix)| {
                is_same_key(suffix, self.suffix(entry)) && is_same_key(shared, &self.first_key()[..shared.len()])
            })
        };
        Ok((position < self.count).then(|| self.entry(position)).transpose()?.filter(has_key))
    }

    #[inline]
    pub(crate) fn value(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.value_start as usize..entry.end as usize]
    }

    /// How many entries, from the first, satisfy `before`.
    #[inline(always)]
    pub(crate) fn partition_point(&self, mut before: impl FnMut(&Entry) -> Result<bool>) -> Result<usize> {
        let (mut low, mut size) = (0, self.count);
        while size > 0 {
            let half = size / 2;
            let passed = before(&self.entry(low + half)?)?;
            low = std::hint::select_unpredictable(passed, low + size - half, low);
            size = half;
        }
        Ok(low)
    }

    /// How many entries satisfy `before`, which is told their order against a reader of `key` at `age`.
    #[inline]
    pub(crate) fn position(&self, key: &[u8], age: u64, before: impl Fn(Ordering) -> bool) -> Result<usize> {
        let first = self.first_key();
        let common = common_prefix_len(first, key);
        // An entry that follows the first key past where `key` leaves it is on the same side of `key`.
        let order_of_first = first.get(common).cmp(&key.get(common));
        self.partition_point(|entry| {
            let order = match usize::from(entry.shared) {
                shared if shared > common => order_of_first,
                shared => {
                    let rest = &key[shared..];
                    self.suffix_prefix(entry).cmp(&key_prefix(rest)).then_with(|| self.suffix(entry).cmp(rest))
                }
            };
            Ok(before(order.then(entry.lifetime.to.cmp(&age))))
        })
    }
}

/// The kind, the lifetime, the shared bytes, and the length of what follows them.
fn unusual_header(flags: u8, rest: &[u8]) -> Result<(ValueKind, Lifetime, u16, usize)> {
    if flags >= 2 * FRESH {
        return Err(malformed());
    }
    let mut reader = Reader::new(rest, "a block entry");
    let to = if flags & HAS_TO == 0 { 0 } else { reader.varint()? };
    let from = if flags & HAS_FROM == 0 { 0 } else { reader.varint()? };
    let shared = if flags & HAS_SHARED == 0 { 0 } else { reader.varint()? };
    Ok((ValueKind::of(flags), Lifetime { from, to }, shared, reader.rest().len()))
}

/// A mask for the first `len` bytes of a big-endian number.
#[inline(always)]
fn first_bytes(len: usize) -> u128 {
    static MASKS: [u128; 17] = {
        let (mut masks, mut len) = ([0; 17], 1);
        while len <= 16 {
            masks[len] = u128::MAX << (128 - 8 * len);
            len += 1;
        }
        masks
    };
    MASKS[len.min(16)]
}

/// A walk through the entries of a block that it owns, which puts each key together.
#[derive(Default)]
pub(crate) struct BlockWalk {
    pub block: Block,
    pub entry: Entry,
    /// Of the next entry to look at. Out of range once the block is used up.
    position: usize,
    step: isize,
    /// The key, and then at least [`BlockWalk::SLACK_BYTES`] that mean nothing.
    key: Vec<u8>,
    key_len: usize,
    /// How much of `key` is known to be like the block's first.
    known_len: usize,
}

impl BlockWalk {
    /// Lets short keys be copied and compared in whole words, whatever their length.
    const SLACK_BYTES: usize = 48;

    /// Starts at one end of a block that was just loaded.
    #[inline]
    pub(crate) fn rewind(&mut self, direction: Direction) {
        self.start_at_gap(if direction == Direction::Forward { 0 } else { self.block.len() }, direction);
    }

    /// Starts just after the last entry that is below `key`.
    pub(crate) fn seek(&mut self, key: &[u8], direction: Direction) -> Result<()> {
        self.block.position(key, 0, Ordering::is_lt).map(|gap| self.start_at_gap(gap, direction))
    }

    #[inline]
    fn start_at_gap(&mut self, gap: usize, direction: Direction) {
        (self.position, self.step) = if direction == Direction::Forward { (gap, 1) } else { (gap.wrapping_sub(1), -1) };
        self.known_len = 0;
    }

    /// Moves to the next entry that `sight` sees, or returns false at the end of the block.
    #[inline(always)]
    pub(crate) fn advance(&mut self, sight: Sight) -> Result<bool> {
        while self.position < self.block.len() {
            let entry = self.block.entry(self.position)?;
            self.position = self.position.wrapping_add_signed(self.step);
            if sight.sees(entry.lifetime) {
                self.take(entry);
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn take(&mut self, entry: Entry) {
        let (shared, suffix_len) = (usize::from(entry.shared), (entry.value_start - entry.suffix_start) as usize);
        self.key_len = shared + suffix_len;
        self.make_room();
        if shared > self.known_len {
            self.key[self.known_len..shared].copy_from_slice(&self.block.first_key()[self.known_len..shared]);
        }
        match self.block.bytes[entry.suffix_start as usize..].first_chunk::<32>() {
            Some(words) if suffix_len <= 32 => self.key[shared..shared + 32].copy_from_slice(words),
            _ => self.key[shared..self.key_len].copy_from_slice(self.block.suffix(&entry)),
        }
        (self.known_len, self.entry) = (shared, entry);
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.key.len() < self.key_len + Self::SLACK_BYTES {
            self.key.reserve_exact(self.key_len + 2 * Self::SLACK_BYTES - self.key.len());
            self.key.resize(self.key_len + 2 * Self::SLACK_BYTES, 0);
        }
    }

    /// Stands at `key`, with no entry there or after it.
    pub(crate) fn pretend(&mut self, key: &[u8]) {
        (self.key_len, self.known_len, self.position) = (key.len(), 0, usize::MAX);
        self.make_room();
        self.key[..key.len()].copy_from_slice(key);
    }

    /// How much of the block a forward walk has passed before its present entry.
    pub(crate) fn passed_fraction(&self) -> f64 {
        (self.position - 1) as f64 / self.block.len() as f64
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        &self.key[..self.key_len]
    }

    /// Sixteen bytes of the key from `start`, which is at most 32, padded with zeros.
    #[inline(always)]
    pub(crate) fn key_bytes_at(&self, start: usize) -> u128 {
        let bytes = u128::from_be_bytes(self.key[start..start + 16].as_chunks().0[0]);
        bytes & first_bytes(self.key_len.saturating_sub(start))
    }

    /// As [`BlockWalk::key_bytes_at`], just after [`BlockWalk::advance`]. Reading back a key that was put together a
    /// moment ago stalls the processor, so this takes its two parts from the block.
    #[inline(always)]
    pub(crate) fn entry_key_bytes_at(&self, start: usize) -> u128 {
        let (shared, bytes) = (usize::from(self.entry.shared), &self.block.bytes);
        let load = |at: usize| bytes.get(at..at + 16).map(|bytes| u128::from_be_bytes(bytes.as_chunks().0[0]));
        let parts =
            load(self.block.first_key.start + start).zip(load(self.entry.suffix_start as usize - shared + start));
        let Some((first, own)) = parts else { return self.key_bytes_at(start) };
        let from_first = first_bytes(shared.saturating_sub(start));
        (first & from_first | own & !from_first) & first_bytes(self.key_len.saturating_sub(start))
    }

    #[inline]
    pub(crate) fn value(&self) -> &[u8] {
        self.block.value(&self.entry)
    }
}
