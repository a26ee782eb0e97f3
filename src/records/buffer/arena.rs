//! A buffer's records, in the order they were written.
//!
//! ```text
//! record = value_len:u16  key_len:u16  lane:u29 flags:u3  [previous:u32  jump:u32  depth:u32]  key  value
//! ```
//!
//! Two lengths stand for a deletion, and for a value that is too long for a chunk: that lives in a slab of its own,
//! and the record holds the slab's number. Only a key's later versions have [`Links`].

use crate::budget::{Reservation, Slab, note_steps, prefetch};
use crate::records::change::Parts;

/// Where a record begins. Chunks are spaced evenly, so the gap at the end of each is skipped.
pub(super) type Offset = u32;
/// A buffer's number for a space.
pub(in crate::records) type LaneId = u32;

const HEADER_BYTES: usize = 8;
const LINKS_BYTES: usize = 12;
const DELETION: u16 = u16::MAX;
const LONG: u16 = u16::MAX - 1;
const REPLACED: u32 = 1 << 31;
const LINKED: u32 = 1 << 30;
const FRESH: u32 = 1 << 29;
/// With the longest key, this still fits in the smallest chunk.
const IN_CHUNK_VALUE_BYTES: usize = 24 << 10;
/// A small store's only chunk starts at this size and doubles.
const SMALLEST_CHUNK_BYTES: usize = 512;

/// The way from a version of a key to older ones.
#[derive(Clone, Copy)]
pub(super) struct Links {
    pub previous: Offset,
    /// The version whose depth is this one's without its last hexadecimal digit that is not 0: from 0x230, 0x200.
    /// Any version is thus a few dozen steps away.
    pub jump: Offset,
    /// How many versions came before.
    pub depth: u32,
}

/// What a record says about its key.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub lane: LaneId,
    pub links: Option<Links>,
    /// Whether nothing below this buffer has a value for the key.
    pub is_fresh: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub offset: Offset,
    pub head: Head,
    pub is_replaced: bool,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl Head {
    #[inline]
    fn bytes(&self) -> usize {
        HEADER_BYTES + self.links.map_or(0, |_| LINKS_BYTES)
    }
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

#[inline]
fn body_bytes(key_len: usize, value_len: usize) -> usize {
    key_len + if value_len > IN_CHUNK_VALUE_BYTES { size_of::<u32>() } else { value_len }
}

/// The most room that a record takes in a chunk.
#[inline]
pub(super) fn record_bytes(key_len: usize, value_len: usize) -> usize {
    HEADER_BYTES + LINKS_BYTES + body_bytes(key_len, value_len)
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

    pub(super) fn has_long_values(&self) -> bool {
        !self.long_values.is_empty()
    }

    /// The most memory that appending records of up to these sizes, or only some of them, would allocate.
    pub(super) fn growth(&self, sizes: impl ExactSizeIterator<Item = usize>) -> usize {
        let (mut count, mut used, mut room) =
            (self.chunks.len(), self.chunks.last().map_or(0, |last| last.used), self.room());
        let (mut growth, is_alone) = (0, sizes.len() == 1);
        for bytes in sizes {
            if bytes > room {
                let (size, replaces) = self.next_chunk(count, used, bytes);
                // With fewer bytes the only chunk may stop at each power of two on the way, and each must be paid for.
                growth += match count {
                    0 if !is_alone => size - self.least_chunk_bytes,
                    1 if !is_alone && replaces => size - 2 * (used + room),
                    1 if !is_alone => 2 * (size - (used + room)),
                    _ => 0,
                };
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
        let slab = match (size == self.chunk_bytes()).then(|| funds.charge.budget().take_spare_chunk()).flatten() {
            Some((spare, charge)) => {
                funds.charge.absorb(charge);
                spare
            }
            None => {
                funds.spend(size);
                Slab::populated(size)
            }
        };
        let mut chunk = Chunk { bytes: slab, used: 0 };
        if let Some(old) = self.chunks.pop_if(|_| replaces) {
            chunk.bytes[..used].copy_from_slice(&old.bytes[..used]);
            chunk.used = used;
            drop(funds.charge.split(old.bytes.len()));
        }
        self.chunks.push(chunk);
    }

    #[inline(always)]
    pub(super) fn push(&mut self, head: Head, key: &[u8], value: Option<Parts<'_>>, funds: &mut Funds) -> Offset {
        let value_len = value.map_or(0, Parts::len);
        // By the size that was paid for, so that no chunk is needed sooner than the payment assumed.
        if record_bytes(key.len(), value_len) > self.room() {
            self.grow(record_bytes(key.len(), value_len), funds);
        }
        let (offset, bytes) = (self.end(), head.bytes() + body_bytes(key.len(), value_len));
        let chunk = self.chunks.last_mut().expect("just grown");
        let free = &mut chunk.bytes[chunk.used..];
        // The lock's release waits for these stores, so their lines must be at hand by the next write.
        (0..bytes.min(512)).step_by(64).for_each(|at| prefetch(free.get(1024 + at)));
        let (header, body) = free[..bytes].split_at_mut(head.bytes());
        chunk.used += bytes;
        let length = value.map_or(DELETION, |_| if value_len > IN_CHUNK_VALUE_BYTES { LONG } else { value_len as u16 });
        let words = header.as_chunks_mut().0;
        words[0] = (u32::from(length) | (key.len() as u32) << 16).to_le_bytes();
        words[1] = (head.lane | head.links.map_or(0, |_| LINKED) | if head.is_fresh { FRESH } else { 0 }).to_le_bytes();
        if let Some(Links { previous, jump, depth }) = head.links {
            words[2..].copy_from_slice(&[previous, jump, depth].map(u32::to_le_bytes));
        }
        let (key_out, value_out) = body.split_at_mut(key.len());
        key_out.copy_from_slice(key);
        match value {
            Some(value) if length == LONG => {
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

    /// The links of a version that follows `latest`.
    #[inline]
    pub(super) fn links_after(&self, latest: &Stored<'_>) -> Links {
        let depth_of_jump = |depth: u32| depth & !(0xf << (depth.trailing_zeros() & !3));
        let (mut links, mut jump) = (latest.head.links, latest.offset);
        let depth = links.map_or(1, |links| links.depth + 1);
        while let Some(from) = links.filter(|links| links.depth > depth_of_jump(depth)) {
            jump = from.jump;
            links = (depth_of_jump(from.depth) > depth_of_jump(depth)).then(|| self.get(jump).head.links).flatten();
        }
        Links { previous: latest.offset, jump, depth }
    }

    /// The last version before `end`, among `version` and those before it.
    #[inline(always)]
    pub(super) fn version_before<'a>(&'a self, mut version: Stored<'a>, end: Offset) -> Option<Stored<'a>> {
        while version.offset >= end {
            let links = version.head.links?;
            version = self.get(if links.jump >= end { links.jump } else { links.previous });
        }
        Some(version)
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
        let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[4 * at..4 * at + 4].as_chunks().0[0]);
        let (header, mut body) = self.bytes_at(offset).split_at(HEADER_BYTES);
        let (lengths, flags) = (word(header, 0), word(header, 1));
        let links = (flags & LINKED != 0).then(|| {
            let links;
            (links, body) = body.split_at(LINKS_BYTES);
            Links { previous: word(links, 0), jump: word(links, 1), depth: word(links, 2) }
        });
        let (key, rest) = body.split_at((lengths >> 16) as usize);
        let value = match lengths as u16 {
            DELETION => None,
            LONG => Some(&*self.long_values[word(rest, 0) as usize].1),
            len => Some(&rest[..len.into()]),
        };
        let head = Head { lane: flags & (FRESH - 1), links, is_fresh: flags & FRESH != 0 };
        Stored { offset, head, is_replaced: flags & REPLACED != 0, key, value }
    }

    #[inline]
    pub(super) fn set_replaced(&mut self, offset: Offset, is_replaced: bool) {
        let top_byte = &mut self.bytes_at_mut(offset)[HEADER_BYTES - 1];
        *top_byte = *top_byte & 0x7f | u8::from(is_replaced) << 7;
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
    pub(super) fn overwrite(&mut self, offset: Offset, head: Head, key_len: usize, value: Parts<'_>) {
        if value.len() <= IN_CHUNK_VALUE_BYTES {
            return value.copy_to(&mut self.bytes_at_mut(offset)[head.bytes() + key_len..][..value.len()]);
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
        *offset += (record.head.bytes() + body_bytes(record.key.len(), record.value.map_or(0, <[u8]>::len))) as Offset;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_turn_out_smaller_or_are_left_out_never_need_more_than_was_paid() {
        const PLENTY: usize = 1 << 20;
        let (mut random, budget) = (fastrand::Rng::with_seed(1), crate::Budget::builder().build().unwrap());
        for _ in 0..2000 {
            let mut arena = Arena::new(64 << 10, 0);
            for _ in 0..4 {
                let lens: Vec<_> =
                    (0..random.usize(1..6)).map(|_| random.usize(..16 << 10) >> random.u8(..8)).collect();
                let paid = arena.growth(lens.iter().map(|&len| record_bytes(len, 0)));
                let mut funds = Funds { charge: budget.try_reserve(PLENTY).unwrap(), credit: PLENTY };
                for len in lens.into_iter().filter(|_| random.bool()) {
                    arena.push(Head { lane: 0, links: None, is_fresh: false }, &vec![0; len], None, &mut funds);
                }
                assert!(PLENTY - funds.credit <= paid, "{} bytes for {paid}", PLENTY - funds.credit);
            }
        }
    }
}
