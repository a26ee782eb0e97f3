//! A buffer's [records](super::record), in the order they were written.

use std::convert::Infallible;

use super::funds::Funds;
use super::record::{
    DELETION, FRESH, HEADER_BYTES, Head, Header, IN_CHUNK_VALUE_BYTES, LINKED, LINKS_BYTES, LONG, LaneId, Links,
    Offset, REPLACED, Stored, body_bytes, long_value_bytes, record_bytes,
};
use crate::budget::{Slab, note_steps, prefetch_address, prefetch_for_write};
use crate::records::change::{Parts, copy_short};

/// A small store's only chunk starts at this size and doubles.
const SMALLEST_CHUNK_BYTES: usize = 512;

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

#[cold]
fn long_value(value: Parts<'_>, funds: &mut Funds) -> Slab<u8> {
    funds.spend(long_value_bytes(value.len()));
    let mut slab = Slab::populated(value.len());
    value.copy_to(&mut slab);
    slab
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

    /// Appends `bytes` for the caller to fill. There must be room.
    #[inline(always)]
    pub(super) fn extend(&mut self, bytes: usize) -> (Offset, &mut [u8]) {
        let start = self.chunks.len().wrapping_sub(1) << self.chunk_shift;
        let chunk = self.chunks.last_mut().expect("there is room");
        let (used, out) = (chunk.used, &mut chunk.bytes[chunk.used..][..bytes]);
        chunk.used += bytes;
        // The lock's release waits for these stores, so their lines must be at hand by the next write.
        let (ahead, lines) = (out.as_ptr().addr() + 1024, if bytes > 256 { 8 } else { 4 });
        prefetch_for_write(ahead);
        if bytes > 64 {
            (1..lines).for_each(|line| prefetch_for_write(ahead + 64 * line));
        }
        ((start + used) as Offset, out)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, head: Head, key: &[u8], value: Option<Parts<'_>>, funds: &mut Funds) -> Offset {
        let (value_len, long_values) = (value.map_or(0, Parts::len), self.long_values.len());
        // By the size that was paid for, so that no chunk is needed sooner than the payment assumed.
        if record_bytes(key.len(), value_len) > self.room() {
            self.grow(record_bytes(key.len(), value_len), funds);
        }
        let (offset, out) = self.extend(head.bytes() + body_bytes(key.len(), value_len));
        let (header, body) = out.split_at_mut(head.bytes());
        let length = value.map_or(DELETION, |_| if value_len > IN_CHUNK_VALUE_BYTES { LONG } else { value_len as u16 });
        header[..HEADER_BYTES].copy_from_slice(&head.encode(key.len(), length));
        if let Some(Links { previous, jump, depth }) = head.links {
            header[HEADER_BYTES..].copy_from_slice([previous, jump, depth].map(u32::to_le_bytes).as_flattened());
        }
        let (key_out, value_out) = body.split_at_mut(key.len());
        copy_short(key, key_out);
        match value {
            Some(value) if length == LONG => {
                let slab = long_value(value, funds);
                value_out.copy_from_slice(&(long_values as u32).to_le_bytes());
                self.long_values.push((offset, slab));
            }
            Some(value) => value.copy_to(value_out),
            None => {}
        }
        offset
    }

    /// Appends a version that follows the one at `latest`, which has this `head`.
    #[inline(always)]
    pub(super) fn push_after(
        &mut self,
        latest: Offset,
        head: Head,
        key: &[u8],
        value: Option<Parts<'_>>,
        funds: &mut Funds,
    ) -> Offset {
        let links = Some(self.links_after(latest, head.links));
        self.set_replaced(latest, true);
        self.push(Head { links, ..head }, key, value, funds)
    }

    /// Appends a version of the count at `latest`, with the same key and total.
    #[inline(always)]
    pub(super) fn repeat(&mut self, latest: Offset, key: &[u8], funds: &mut Funds) -> Offset {
        let Stored { head, value, .. } = self.get_again(latest);
        let total: [u8; 8] = value.and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        self.push_after(latest, head, key, Some(Parts(&[], &total)), funds)
    }

    /// Whether its value has the length of a count.
    #[inline(always)]
    pub(super) fn is_count(&self, offset: Offset) -> bool {
        usize::from(Header::of(self.bytes_at(offset)).0 as u16) == size_of::<i64>()
    }

    #[inline(always)]
    pub(super) fn add_to_count(&mut self, offset: Offset, change: i64) {
        let record = self.bytes_at_mut(offset);
        let start = Header::of(record).key().end;
        let total = record[start..].first_chunk_mut().expect("a count has eight bytes");
        *total = i64::from_le_bytes(*total).wrapping_add(change).to_le_bytes();
    }

    /// The key of the record at `offset`, if that is in `lane`.
    #[inline(always)]
    pub(super) fn key_in(&self, offset: Offset, lane: LaneId) -> Option<&[u8]> {
        note_steps(1);
        let record = self.bytes_at(offset);
        let header = Header::of(record);
        (header.lane() == lane).then(|| &record[header.key()])
    }

    /// Visits the first record of each key, from `offset` on, which was once the end.
    #[inline(always)]
    pub(super) fn for_each_first(&self, offset: Offset, mut visit: impl FnMut(Offset, LaneId, &[u8])) {
        let Ok(()) = self.try_for_each_first(
            offset,
            #[inline(always)]
            |offset, lane, key| {
                visit(offset, lane, key);
                Ok::<_, Infallible>(())
            },
        );
    }

    /// As [`Arena::for_each_first`], until `visit` fails.
    #[inline(always)]
    pub(super) fn try_for_each_first<E>(
        &self,
        offset: Offset,
        mut visit: impl FnMut(Offset, LaneId, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (first, mut at) = self.locate(offset);
        for (number, chunk) in self.chunks.iter().enumerate().skip(first) {
            let (bytes, start) = (&chunk.bytes[..chunk.used], number << self.chunk_shift);
            while at < bytes.len() {
                note_steps(1);
                let record = &bytes[at..];
                let header = Header::of(record);
                (0..4).for_each(|line| prefetch_address(record.as_ptr().addr() + 4096 + 64 * line));
                if !header.is_linked() {
                    visit((start + at) as Offset, header.lane(), &record[header.key()])?;
                }
                at += header.record_len();
            }
            at = 0;
        }
        Ok(())
    }

    /// The links of a version that follows the one at `latest`, which has `links`.
    #[inline(always)]
    fn links_after(&self, latest: Offset, mut links: Option<Links>) -> Links {
        let depth_of_jump = |depth: u32| depth & !(0xf << (depth.trailing_zeros() & !3));
        let mut jump = latest;
        let depth = links.map_or(1, |links| links.depth + 1);
        while let Some(from) = links.filter(|links| links.depth > depth_of_jump(depth)) {
            jump = from.jump;
            links = (depth_of_jump(from.depth) > depth_of_jump(depth)).then(|| self.get(jump).head.links).flatten();
        }
        Links { previous: latest, jump, depth }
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

    #[inline(always)]
    fn bytes_at(&self, offset: Offset) -> &[u8] {
        let (chunk, start) = self.locate(offset);
        &self.chunks[chunk].bytes[start..]
    }

    #[inline(always)]
    fn bytes_at_mut(&mut self, offset: Offset) -> &mut [u8] {
        let (chunk, start) = self.locate(offset);
        &mut self.chunks[chunk].bytes[start..]
    }

    #[inline(always)]
    pub(super) fn get(&self, offset: Offset) -> Stored<'_> {
        note_steps(1);
        self.get_again(offset)
    }

    /// For a record that was read a moment ago. Reading it again costs less than carrying it along.
    #[inline(always)]
    pub(super) fn get_again(&self, offset: Offset) -> Stored<'_> {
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
    #[inline(always)]
    pub(super) fn prefetch(&self, offset: Offset, lines: usize) {
        let (chunk, start) = self.locate(offset);
        if let Some(chunk) = self.chunks.get(chunk) {
            let address = chunk.bytes.as_ptr().addr() + start;
            // In twos, which costs less than a loop over each.
            [0, 64].into_iter().for_each(|at| prefetch_address(address + at));
            for pair in 1..lines.div_ceil(2) {
                [0, 64].into_iter().for_each(|at| prefetch_address(address + 128 * pair + at));
            }
        }
    }

    /// Replaces a value with one of the same length.
    #[inline(always)]
    pub(super) fn overwrite(&mut self, offset: Offset, head: Head, key_len: usize, value: Parts<'_>) {
        if value.len() <= IN_CHUNK_VALUE_BYTES {
            return value.copy_to(&mut self.bytes_at_mut(offset)[head.bytes() + key_len..][..value.len()]);
        }
        let position = self.long_values.partition_point(|(at, _)| *at < offset);
        value.copy_to(&mut self.long_values[position].1);
    }

    /// The first record at or after `offset`, which was once the end; `offset` moves past it.
    #[inline(always)]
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
