//! A block: a few KiB of entries that can be searched and walked both ways.
//!
//! ```text
//! block = entry*  start:u16*  count:u16                  little-endian; one start for each entry
//! entry = key_len:u16  flags:u8  [to:varint]  [from:varint]  key  value
//! flags = bits 0-1: 0 value, 1 deletion, 2 large value; bit 2: `to` follows; bit 3: `from` follows
//! ```
//!
//! A value ends where the next entry starts. Entries are ordered by key and then by lifetime.

use std::cmp::Ordering;

use super::{compare_keys, wide_key_prefix};
use crate::budget::note_steps;
use crate::codec::{Reader, put_varint};
use crate::error::{Error, Result};

const HAS_TO: u8 = 1 << 2;
const HAS_FROM: u8 = 1 << 3;

/// The ages, both included, at which a reader sees this version of a key. Age 0 is the newest state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lifetime {
    pub from: u64,
    pub to: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ValueKind {
    #[default]
    Inline,
    Deleted,
    /// The entry only says where the value is.
    Large,
}

/// Where one entry lies in its [`Block`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    key_start: u32,
    value_start: u32,
    end: u32,
    pub kind: ValueKind,
    pub lifetime: Lifetime,
}

#[derive(Default)]
pub(crate) struct BlockBuilder {
    bytes: Vec<u8>,
    starts: Vec<u16>,
}

impl BlockBuilder {
    /// The block must be under 64 KiB so far, and the key under 64 KiB.
    #[inline]
    pub(crate) fn add(&mut self, key: &[u8], lifetime: Lifetime, kind: ValueKind, value: &[u8]) {
        self.starts.push(u16::try_from(self.bytes.len()).expect("a block is closed long before 64 KiB"));
        let [low, high] = u16::try_from(key.len()).expect("keys are limited at the write").to_le_bytes();
        if lifetime == Lifetime::default() {
            self.bytes.extend_from_slice(&[low, high, kind as u8]);
        } else {
            let from = if lifetime.from > 0 { HAS_FROM } else { 0 };
            self.bytes.extend_from_slice(&[low, high, kind as u8 | HAS_TO | from]);
            put_varint(&mut self.bytes, lifetime.to);
            if lifetime.from > 0 {
                put_varint(&mut self.bytes, lifetime.from);
            }
        }
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    pub(crate) fn reserve(&mut self, entries: usize, bytes: usize) {
        self.starts.reserve(entries);
        self.bytes.reserve(bytes);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub(crate) fn size_bytes(&self) -> usize {
        self.bytes.len() + 2 * self.starts.len()
    }

    /// Moves the finished block into `block`, and takes over its memory for the next one.
    pub(crate) fn finish_into(&mut self, block: &mut Block) {
        block.count = self.starts.len();
        block.starts_at = self.bytes.len();
        self.starts.push(block.count as u16);
        self.bytes.extend(self.starts.drain(..).flat_map(u16::to_le_bytes));
        std::mem::swap(&mut self.bytes, &mut block.bytes);
        self.bytes.clear();
    }
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    starts_at: usize,
    count: usize,
}

#[cold]
fn malformed() -> Error {
    Error::corrupt("a block is malformed")
}

impl Block {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Replaces the block with the bytes that `read` leaves in its argument.
    pub(crate) fn load(&mut self, read: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.count = 0;
        read(&mut self.bytes)?;
        let (rest, count) = self.bytes.split_last_chunk().ok_or_else(malformed)?;
        let count = usize::from(u16::from_le_bytes(*count));
        self.starts_at = rest.len().checked_sub(2 * count).filter(|_| count > 0).ok_or_else(malformed)?;
        self.count = count;
        Ok(())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        let at = self.starts_at + 2 * index;
        usize::from(u16::from_le_bytes([self.bytes[at], self.bytes[at + 1]]))
    }

    /// `index` must be below [`Block::len`].
    #[inline(always)]
    pub(crate) fn entry(&self, index: usize) -> Result<Entry> {
        note_steps(1);
        let start = self.start(index);
        let end = if index + 1 < self.count { self.start(index + 1) } else { self.starts_at };
        let Some(&[low, high, flags, ref rest @ ..]) = self.bytes.get(start..end) else { return Err(malformed()) };
        let (kind, lifetime, body_len) = match flags {
            0 => (ValueKind::Inline, Lifetime::default(), rest.len()),
            _ => unusual_header(flags, rest)?,
        };
        let key_len = usize::from(u16::from_le_bytes([low, high]));
        if key_len > body_len {
            return Err(malformed());
        }
        let key_start = end - body_len;
        Ok(Entry {
            key_start: key_start as u32,
            value_start: (key_start + key_len) as u32,
            end: end as u32,
            kind,
            lifetime,
        })
    }

    #[inline]
    pub(crate) fn key(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.key_start as usize..entry.value_start as usize]
    }

    /// The first 16 bytes of the key, padded with zeros.
    #[inline]
    pub(crate) fn key_head(&self, entry: &Entry) -> u128 {
        let key_len = entry.value_start - entry.key_start;
        // Reading past a short key and masking is faster than a copy of its own length.
        match self.bytes[entry.key_start as usize..].first_chunk() {
            Some(bytes) => u128::from_be_bytes(*bytes) & !u128::MAX.unbounded_shr(8 * key_len),
            None => wide_key_prefix(self.key(entry)),
        }
    }

    #[inline]
    pub(crate) fn key_and_value(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.key_start as usize..entry.end as usize]
    }

    #[inline]
    pub(crate) fn value(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.value_start as usize..entry.end as usize]
    }

    /// How many entries, from the first, satisfy `before`.
    #[inline]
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

    /// The order of `entry` against a reader of `key` at `age`.
    #[inline]
    pub(crate) fn compare(&self, entry: &Entry, key: &[u8], age: u64) -> Ordering {
        compare_keys(self.key(entry), key).then(entry.lifetime.to.cmp(&age))
    }

    /// The position of the first entry that is not before `key` at `age`.
    pub(crate) fn seek(&self, key: &[u8], age: u64) -> Result<usize> {
        self.partition_point(|entry| Ok(self.compare(entry, key, age).is_lt()))
    }
}

/// The kind, the lifetime, and the length of what follows them.
#[inline]
fn unusual_header(flags: u8, rest: &[u8]) -> Result<(ValueKind, Lifetime, usize)> {
    let kind = match flags & !(HAS_TO | HAS_FROM) {
        0 => ValueKind::Inline,
        1 => ValueKind::Deleted,
        2 => ValueKind::Large,
        _ => return Err(malformed()),
    };
    let mut reader = Reader::new(rest, "a block entry");
    let to = if flags & HAS_TO == 0 { 0 } else { reader.varint()? };
    let from = if flags & HAS_FROM == 0 { 0 } else { reader.varint()? };
    Ok((kind, Lifetime { from, to }, reader.rest().len()))
}
