//! A record as it lies in a buffer.
//!
//! ```text
//! record = value_len:u16  key_len:u16  lane:u29 flags:u3  [previous:u32  jump:u32  depth:u32]  key  value
//! ```
//!
//! Two values of `value_len` are no lengths. One marks a deletion. The other marks a value that is too long for a
//! chunk: that lives in a slab of its own, and the record holds the slab's number. Only a key's later versions have
//! [`Links`].

use std::ops::Range;

use crate::budget::Slab;

/// Where a record begins. Chunks are spaced evenly, so the gap at the end of each is skipped.
pub(super) type Offset = u32;
/// A buffer's number for a space.
pub(in crate::records) type LaneId = u32;

pub(super) const HEADER_BYTES: usize = 8;
pub(super) const LINKS_BYTES: usize = 12;
pub(super) const DELETION: u16 = u16::MAX;
pub(super) const LONG: u16 = u16::MAX - 1;
pub(super) const REPLACED: u32 = 1 << 31;
pub(super) const LINKED: u32 = 1 << 30;
pub(super) const FRESH: u32 = 1 << 29;
/// With the longest key, this still fits in the smallest chunk.
pub(super) const IN_CHUNK_VALUE_BYTES: usize = 24 << 10;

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
    pub(super) fn bytes(&self) -> usize {
        HEADER_BYTES + self.links.map_or(0, |_| LINKS_BYTES)
    }

    /// The header without its links.
    #[inline(always)]
    pub(super) fn encode(&self, key_len: usize, length: u16) -> [u8; HEADER_BYTES] {
        let flags = self.lane | self.links.map_or(0, |_| LINKED) | if self.is_fresh { FRESH } else { 0 };
        (u64::from(length) | (key_len as u64) << 16 | u64::from(flags) << 32).to_le_bytes()
    }
}

/// A record's first bytes, for work that needs no more than its key.
#[derive(Clone, Copy)]
pub(super) struct Header(pub u64);

impl Header {
    #[inline(always)]
    pub(super) fn of(record: &[u8]) -> Self {
        Self(u64::from_le_bytes(*record.first_chunk().expect("a record has a header")))
    }

    #[inline(always)]
    pub(super) fn flags(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(super) fn lane(self) -> LaneId {
        self.flags() & (FRESH - 1)
    }

    #[inline(always)]
    pub(super) fn is_linked(self) -> bool {
        self.flags() & LINKED != 0
    }

    #[inline(always)]
    pub(super) fn key(self) -> Range<usize> {
        let start = HEADER_BYTES + if self.is_linked() { LINKS_BYTES } else { 0 };
        start..start + usize::from((self.0 >> 16) as u16)
    }

    #[inline(always)]
    pub(super) fn record_len(self) -> usize {
        self.key().end
            + match self.0 as u16 {
                DELETION => 0,
                LONG => size_of::<u32>(),
                len => len.into(),
            }
    }
}

#[inline]
pub(super) fn body_bytes(key_len: usize, value_len: usize) -> usize {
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
