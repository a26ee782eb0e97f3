//! A run: immutable records in key order, in a file. Elsewhere it is called an SSTable.
//!
//! A run is a tree of [blocks](block), each stored as a [frame](frame), with an optional [filter](filter). It is
//! written in one pass, and read with no memory beyond the blocks in hand. To find `dog`, ask the filter, and then:
//!
//! ```text
//! root index   [ "" | "m" ]                     kept in memory while there is room
//! index        [ "" | "d" | "f" ]               one frame, decrypted
//! data         [ deer | dog | eel ]             another
//! ```
//!
//! While there is room, the run's [outline] stands in for its index, and only the last frame is read.
//!
//! A run may hold several versions of a key, each with a [`Lifetime`]. The index knows the lifetimes below each of its
//! entries, so a reader passes over whole subtrees that it cannot see.

mod block;
mod builder;
mod cursor;
mod filter;
mod finger;
mod frame;
mod index;
mod kept;
mod outline;
mod packer;
mod reader;
mod spill_file;
mod symbols;
mod verify;

pub(crate) use block::{Block, BlockBuilder, BlockWalk, Entry, Lifetime, Sight, ValueKind};
pub(crate) use builder::{BlockSize, INLINE_VALUE_BYTES, RunBuilder, RunLayout};
pub(crate) use cursor::BlockCursor;
pub(crate) use filter::{FilterKey, KeyHash, WORDS, checked_line, intact_words};
pub(crate) use finger::Finger;
#[cfg(feature = "publish")]
pub(crate) use frame::FrameAddress;
pub(crate) use frame::cipher::Cipher;
pub(crate) use frame::secret::{Salt, Secret};
pub(crate) use frame::{FrameReader, FrameWriter};
#[cfg(any(test, fuzzing))]
pub(crate) use packer::fuzz_packing;
pub(crate) use packer::{Destination, Packer};
pub(crate) use reader::{Descent, FilterLine, Run};
pub use spill_file::{SpillFile, SpillFileReader, SpillFileWriter};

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

/// Equality, with no call to `memcmp`.
#[inline]
pub(crate) fn is_same_key(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && common_prefix_len(left, right) == left.len()
}

/// How many bytes the two begin with alike.
#[inline]
fn common_prefix_len(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_chunks().0.iter().zip(right.as_chunks().0);
    let mut len = 0;
    for (left, right) in words {
        match u64::from_be_bytes(*left) ^ u64::from_be_bytes(*right) {
            0 => len += 8,
            different => return len + different.leading_zeros() as usize / 8,
        }
    }
    len + left[len..].iter().zip(&right[len..]).take_while(|(left, right)| left == right).count()
}
