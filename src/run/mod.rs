//! A run: immutable records in key order, in a file.
//!
//! A run is a tree of [blocks](block), each stored as a [frame](frame), and an optional [filter](filter). It is
//! written in one pass with bounded memory, and read with none beyond the blocks in hand. A run may hold several
//! versions of a key, each with a [`Lifetime`]; what the numbers in it mean is the caller's business.

mod block;
mod builder;
mod compression;
mod cursor;
mod filter;
mod frame;
mod reader;
mod seal;

pub(crate) use block::{Block, BlockBuilder, Entry, Lifetime, ValueKind};
pub(crate) use builder::{INLINE_VALUE_BYTES, RunBuilder, RunLayout};
pub(crate) use cursor::BlockCursor;
pub(crate) use filter::{FilterBuilder, FilterKey, KeyHash};
#[cfg(feature = "publish")]
pub(crate) use frame::Extent;
pub(crate) use frame::{FrameReader, FrameWriter};
pub(crate) use reader::{FilterHint, Run};
pub(crate) use seal::{Seal, spill_filter_key};

/// The order in which keys are visited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    Forward,
    Reverse,
}

/// The first eight bytes of `key`, padded with zeros. Where two of these differ, they order their keys.
#[inline]
pub(crate) fn key_prefix(key: &[u8]) -> u64 {
    // Two loads that overlap take the place of a loop over a short key.
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(head), _) => u64::from_be_bytes(*head),
        (_, Some((head, tail))) => {
            u64::from(u32::from_be_bytes(*head)) << 32 | u64::from(u32::from_be_bytes(*tail)) << (64 - 8 * key.len())
        }
        _ => key.iter().zip([56, 48, 40]).fold(0, |word, (&byte, shift)| word | u64::from(byte) << shift),
    }
}

/// As [`key_prefix`], for sixteen bytes.
#[inline]
pub(crate) fn wide_key_prefix(key: &[u8]) -> u128 {
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(head), _) => u128::from_be_bytes(*head),
        (_, Some((head, tail))) => {
            u128::from(u64::from_be_bytes(*head)) << 64 | u128::from(u64::from_be_bytes(*tail)) << (128 - 8 * key.len())
        }
        _ => u128::from(key_prefix(key)) << 64,
    }
}

/// Byte order, settled without a call to `memcmp` when the keys differ early.
#[inline]
pub(crate) fn compare_keys(left: &[u8], right: &[u8]) -> std::cmp::Ordering {
    key_prefix(left).cmp(&key_prefix(right)).then_with(|| left.cmp(right))
}
