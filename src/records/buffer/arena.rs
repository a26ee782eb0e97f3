//! A buffer's records, in the order they were written.
//!
//! ```text
//! record = previous:u32  value_len:u32  key_len:u16  lane:u15 replaced:u1  key  value
//! ```
//!
//! `previous` is the key's record before this one, or else this one itself. A deletion has the length
//! `u32::MAX`. A value too long for a chunk lives in a slab of its own, and the record holds that slab's number.

use crate::budget::{Reservation, Slab, note_steps, prefetch};

/// Where a record begins. Chunks are spaced evenly, so the gap at the end of each is skipped.
pub(super) type Offset = u32;
/// A buffer's number for a space.
pub(super) type LaneId = u16;

const HEADER_BYTES: usize = 12;
const DELETION: u32 = u32::MAX;
const REPLACED: u16 = 1 << 15;
pub(super) const MOST_LANES: usize = REPLACED as usize;
/// With the longest key, this still fits in the smallest chunk.
const IN_CHUNK_VALUE_BYTES: usize = 24 << 10;
/// A small store's only chunk starts at this size and doubles.
const SMALLEST_CHUNK_BYTES: usize = 512;

/// A value in two parts, so that a row's header and its data need not be joined first.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a>(pub &'a [u8], pub &'a [u8]);

impl Parts<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.0.len() + self.1.len()
    }

    #[inline]
    fn copy_to(self, out: &mut [u8]) {
        let (head, tail) = out.split_at_mut(self.0.len());
        if !head.is_empty() {
            head.copy_from_slice(self.0);
        }
        tail.copy_from_slice(self.1);
    }
}

#[derive(Clone, Copy)]
pub(in crate::records) struct Stored<'a> {
    pub offset: Offset,
    pub previous: Option<Offset>,
    pub lane: LaneId,
    pub is_replaced: bool,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

struct Chunk {
    bytes: Slab<u8>,
    used: usize,
}

pub(super) struct Arena {
    chunks: Vec<Chunk>,
    chunk_shift: u32,
    least_chunk_bytes: usize,
    /// Each with the offset of its record.
    long_values: Vec<(Offset, Slab<u8>)>,
}

/// The room that a record takes in a chunk.
#[inline]
pub(super) fn record_bytes(key_len: usize, value_len: usize) -> usize {
    HEADER_BYTES + key_len + if value_len > IN_CHUNK_VALUE_BYTES { size_of::<u32>() } else { value_len }
}

/// The memory that a value takes outside any chunk.
#[inline]
pub(super) fn long_value_bytes(value_len: usize) -> usize {
    if value_len > IN_CHUNK_VALUE_BYTES { Slab::<u8>::cost(value_len) + 64 } else { 0 }
}

impl Arena {
    /// One that is expected to take two chunks or more starts with a whole one.
    pub(super) fn new(chunk_bytes: usize, expected_bytes: usize) -> Self {
        let least_chunk_bytes = if expected_bytes >= 2 * chunk_bytes { chunk_bytes } else { SMALLEST_CHUNK_BYTES };
        Self { chunks: Vec::new(), chunk_shift: chunk_bytes.ilog2(), least_chunk_bytes, long_values: Vec::new() }
    }

    /// The size of a whole chunk, if another will be needed very soon.
    #[inline]
    pub(super) fn coming_bytes(&self) -> usize {
        if self.chunks.len() > 1 && self.room() < self.chunk_bytes() / 32 { self.chunk_bytes() } else { 0 }
    }

    #[inline]
    fn chunk_bytes(&self) -> usize {
        1 << self.chunk_shift
    }

    #[inline]
    fn locate(&self, offset: Offset) -> (usize, usize) {
        ((offset >> self.chunk_shift) as usize, offset as usize & (self.chunk_bytes() - 1))
    }

    /// Just past the last record.
    #[inline]
    pub(super) fn end(&self) -> Offset {
        self.chunks.last().map_or(0, |last| (((self.chunks.len() - 1) << self.chunk_shift) + last.used) as Offset)
    }

    /// What can be appended with no more memory.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.chunks.last().map_or(0, |last| last.bytes.len() - last.used)
    }

    /// The size of the chunk that would take `bytes` more, and whether it replaces the only one so far.
    fn next_chunk(&self, count: usize, used: usize, bytes: usize) -> (usize, bool) {
        let doubled = (used + bytes).next_power_of_two().max(self.least_chunk_bytes);
        match count {
            0 | 1 if doubled <= self.chunk_bytes() => (doubled, count == 1),
            _ => (self.chunk_bytes(), false),
        }
    }

    /// The memory that appending records of these sizes would allocate.
    pub(super) fn growth(&self, sizes: impl Iterator<Item = usize>) -> usize {
        let (mut count, mut used, mut room) =
            (self.chunks.len(), self.chunks.last().map_or(0, |last| last.used), self.room());
        let mut growth = 0;
        for bytes in sizes {
            if bytes > room {
                let (size, replaces) = self.next_chunk(count, used, bytes);
                (count, used) = if replaces { (count, used) } else { (count + 1, 0) };
                (room, growth) = (size - used, growth + size);
            }
            (used, room) = (used + bytes, room - bytes);
        }
        growth
    }

    #[cold]
    fn grow(&mut self, bytes: usize, funds: &mut Funds) {
        let used = self.chunks.last().map_or(0, |last| last.used);
        let (size, replaces) = self.next_chunk(self.chunks.len(), used, bytes);
        let budget = funds.charge.budget().clone();
        let pooled = (size == self.chunk_bytes()).then(|| budget.take_pooled_chunk(&mut funds.charge)).flatten();
        let slab = pooled.unwrap_or_else(|| {
            funds.spend(size);
            Slab::populated(size)
        });
        let mut chunk = Chunk { bytes: slab, used: 0 };
        if let Some(old) = self.chunks.pop_if(|_| replaces) {
            chunk.bytes[..used].copy_from_slice(&old.bytes[..used]);
            chunk.used = used;
            drop(funds.charge.split(old.bytes.len()));
        }
        self.chunks.push(chunk);
    }

    /// Appends a key's first record, or else one that follows the record at `previous`.
    #[inline]
    pub(super) fn push(
        &mut self,
        lane: LaneId,
        key: &[u8],
        value: Option<Parts<'_>>,
        previous: Option<Offset>,
        funds: &mut Funds,
    ) -> Offset {
        let value_len = value.map_or(0, Parts::len);
        let bytes = record_bytes(key.len(), value_len);
        if bytes > self.room() {
            self.grow(bytes, funds);
        }
        let offset = self.end();
        let chunk = self.chunks.last_mut().expect("just grown");
        let free = &mut chunk.bytes[chunk.used..];
        // The lock's release waits for these stores, so their lines must be at hand by the next write.
        (0..bytes.min(512)).step_by(64).for_each(|at| prefetch(free.get(1024 + at)));
        let (header, body) = free[..bytes].split_at_mut(HEADER_BYTES);
        chunk.used += bytes;
        header[..4].copy_from_slice(&previous.unwrap_or(offset).to_le_bytes());
        header[4..8].copy_from_slice(&value.map_or(DELETION, |_| value_len as u32).to_le_bytes());
        header[8..10].copy_from_slice(&(key.len() as u16).to_le_bytes());
        header[10..].copy_from_slice(&lane.to_le_bytes());
        let (key_out, value_out) = body.split_at_mut(key.len());
        key_out.copy_from_slice(key);
        match value {
            Some(value) if value_len > IN_CHUNK_VALUE_BYTES => {
                funds.spend(long_value_bytes(value_len));
                let mut slab = Slab::populated(value_len);
                value.copy_to(&mut slab);
                value_out.copy_from_slice(&(self.long_values.len() as u32).to_le_bytes());
                self.long_values.push((offset, slab));
            }
            Some(value) => value.copy_to(value_out),
            None => {}
        }
        offset
    }

    #[inline]
    fn bytes_at(&self, offset: Offset) -> &[u8] {
        let (chunk, start) = self.locate(offset);
        &self.chunks[chunk].bytes[start..]
    }

    #[inline]
    fn bytes_at_mut(&mut self, offset: Offset) -> &mut [u8] {
        let (chunk, start) = self.locate(offset);
        &mut self.chunks[chunk].bytes[start..]
    }

    #[inline(always)]
    pub(super) fn get(&self, offset: Offset) -> Stored<'_> {
        note_steps(1);
        let (header, body) = self.bytes_at(offset).split_at(HEADER_BYTES);
        let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
        let (key_len, lane) = (word(header, 2) as u16, (word(header, 2) >> 16) as u16);
        let (key, rest) = body.split_at(usize::from(key_len));
        let value = match word(header, 1) {
            len if len as usize <= IN_CHUNK_VALUE_BYTES => Some(&rest[..len as usize]),
            DELETION => None,
            _ => Some(&*self.long_values[word(rest, 0) as usize].1),
        };
        let previous = Some(word(header, 0)).filter(|&previous| previous != offset);
        Stored { offset, previous, lane: lane & !REPLACED, is_replaced: lane & REPLACED != 0, key, value }
    }

    #[inline]
    pub(super) fn set_replaced(&mut self, offset: Offset, lane: LaneId, is_replaced: bool) {
        let word = lane | if is_replaced { REPLACED } else { 0 };
        self.bytes_at_mut(offset)[10..HEADER_BYTES].copy_from_slice(&word.to_le_bytes());
    }

    /// Starts loading `lines` cache lines from `offset` on.
    #[inline]
    pub(super) fn prefetch(&self, offset: Offset, lines: usize) {
        let (chunk, start) = self.locate(offset);
        if let Some(chunk) = self.chunks.get(chunk) {
            let bytes = &*chunk.bytes;
            (0..lines).for_each(|line| prefetch(bytes.get(start + 64 * line)));
        }
    }

    /// Replaces a value with one of the same length.
    #[inline]
    pub(super) fn overwrite(&mut self, offset: Offset, key_len: usize, value: Parts<'_>) {
        if value.len() <= IN_CHUNK_VALUE_BYTES {
            return value.copy_to(&mut self.bytes_at_mut(offset)[HEADER_BYTES + key_len..][..value.len()]);
        }
        let position = self.long_values.partition_point(|(at, _)| *at < offset);
        value.copy_to(&mut self.long_values[position].1);
    }

    /// The first record at or after `offset`, which was once the end; `offset` moves past it.
    #[inline]
    pub(super) fn next(&self, offset: &mut Offset) -> Option<Stored<'_>> {
        let (chunk, start) = self.locate(*offset);
        if start >= self.chunks.get(chunk)?.used {
            self.chunks.get(chunk + 1)?;
            *offset = ((chunk + 1) << self.chunk_shift) as Offset;
        }
        let record = self.get(*offset);
        *offset += record_bytes(record.key.len(), record.value.map_or(0, <[u8]>::len)) as Offset;
        Some(record)
    }

    /// Drops the records from `end` on.
    pub(super) fn truncate(&mut self, end: Offset, funds: &mut Funds) {
        let kept = (end as usize).div_ceil(self.chunk_bytes());
        let budget = funds.charge.budget().clone();
        for chunk in self.chunks.drain(kept..) {
            budget.recycle_chunk(chunk.bytes, &mut funds.charge);
        }
        if let Some(last) = self.chunks.last_mut() {
            last.used = end as usize - ((kept - 1) << self.chunk_shift);
        }
        while let Some((_, slab)) = self.long_values.pop_if(|(offset, _)| *offset >= end) {
            funds.refund(long_value_bytes(slab.len()));
        }
    }
}

/// All the memory that is charged to a buffer, of which `credit` is not yet in use.
pub(super) struct Funds {
    pub charge: Reservation,
    pub credit: usize,
}

impl Funds {
    #[inline]
    pub(super) fn spend(&mut self, bytes: usize) {
        self.credit = self.credit.checked_sub(bytes).expect("a write is paid for before it begins");
    }

    #[inline]
    pub(super) fn refund(&mut self, bytes: usize) {
        self.credit += bytes;
    }
}
