//! A Bloom filter that answers from one cache line, straight from its file.
//!
//! ```text
//! filter = line*                          aligned to 64 bytes in the file
//! line   = word:u64le * 7  check:u64le    a key sets one bit in each word
//! ```
//!
//! Decrypting a line would cost more than the rest of a lookup, so lines are not encrypted. Their bits come from a
//! keyed SipHash and say nothing about keys without that key, and the check catches a damaged or misplaced line.

use siphasher::sip::SipHasher13;

use super::Cipher;
use super::frame::cipher::filter_key;
use crate::budget::{Slab, prefetch};
use crate::error::{Error, Result};

pub(super) const LINE_BYTES: usize = 64;
pub(crate) const WORDS: usize = 7;
/// About one false positive in 3,000, so that a hundred runs together stay under 5%.
const KEYS_PER_LINE: u64 = 22;
/// About one in 200, since a database has few layers, and keeps its filters for good.
const STORED_KEYS_PER_LINE: u64 = 38;

const SET_TOGETHER: usize = 32;

pub(super) type Line = [u8; LINE_BYTES];

pub(crate) type FilterKey = [u64; 2];

#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    /// All spill files share the secret of this hash, so that a lookup hashes its key once.
    ///
    /// Equal keys with different `tweak`s set different bits.
    #[inline]
    pub(crate) fn of(tweak: u64, key: &[u8]) -> Self {
        Self::under(filter_key(), tweak, key)
    }

    /// As [`KeyHash::of`], for the runs of a database, which share a secret of their own.
    #[inline]
    pub(crate) fn under([low, high]: FilterKey, tweak: u64, key: &[u8]) -> Self {
        Self(SipHasher13::new_with_keys(low, high).hash(key) ^ tweak.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// The top bits choose the line, and the low 42 its bits.
    #[inline]
    pub(crate) fn line(self, lines: u32) -> usize {
        (((self.0 >> 32) * u64::from(lines)) >> 32) as usize
    }

    #[inline]
    pub(crate) fn bit_number(self, word: usize) -> u32 {
        (self.0 >> (6 * word) & 63) as u32
    }

    #[inline]
    fn bit(self, word: usize) -> u64 {
        1 << self.bit_number(word)
    }

    #[inline]
    pub(super) fn may_be_in(self, line: &Line) -> bool {
        (0..WORDS).fold(0, |missing, at| missing | (self.bit(at) & !word(line, at))) == 0
    }
}

#[inline]
fn word(line: &Line, at: usize) -> u64 {
    u64::from_le_bytes(line.as_chunks().0[at])
}

/// Each step is a bijection, so a change to any one word changes the result.
#[inline]
fn check_of(line: &Line, cipher: &Cipher, offset: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(ODD).rotate_left(29);
    (0..WORDS).fold(mix(mix(ODD, cipher.file_id()), offset), |state, at| mix(state, word(line, at)))
}

/// The line of these words, to be stored at `offset`.
pub(crate) fn checked_line(words: [u64; WORDS], cipher: &Cipher, offset: u64) -> Line {
    let mut line = [0; LINE_BYTES];
    line[..LINE_BYTES - size_of::<u64>()].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    line.as_chunks_mut().0[WORDS] = check_of(&line, cipher, offset).to_le_bytes();
    line
}

/// The words of a line that was read at `offset`, if it passes its check.
#[inline]
pub(crate) fn intact_words(line: &Line, cipher: &Cipher, offset: u64) -> Option<[u64; WORDS]> {
    (word(line, WORDS) == check_of(line, cipher, offset)).then(|| std::array::from_fn(|at| word(line, at)))
}

/// Checks a line that was read at `offset`.
#[inline]
pub(super) fn verify(line: &Line, cipher: &Cipher, offset: u64) -> Result<()> {
    if word(line, WORDS) == check_of(line, cipher, offset) {
        Ok(())
    } else {
        Err(Error::corrupt("a filter fails its check"))
    }
}

pub(super) struct FilterBuilder {
    bytes: Slab<u8>,
    lines: u32,
    keys: u64,
    /// Added, but not yet set, while their lines reach the cache.
    waiting: Vec<KeyHash>,
}

impl FilterBuilder {
    /// How many keys a filter of `bytes` holds.
    pub(super) fn capacity_of(bytes: usize) -> u64 {
        (bytes / LINE_BYTES / 8 * 7) as u64 * KEYS_PER_LINE
    }

    /// A filter for up to `keys` keys. More are harmless, but raise the rate of false positives.
    pub(super) fn new(keys: u64) -> Self {
        let lines = u32::try_from(keys.div_ceil(KEYS_PER_LINE).max(1)).expect("a filter fits in a workspace");
        // A number that halves many times, in case far fewer keys come.
        let lines = lines.next_multiple_of((lines / 16).max(1).next_power_of_two());
        Self {
            bytes: Slab::populated(lines as usize * LINE_BYTES),
            lines,
            keys: 0,
            waiting: Vec::with_capacity(SET_TOGETHER),
        }
    }

    /// How many keys [`FilterBuilder::exact`] can take in `bytes`.
    pub(super) fn exact_capacity_of(bytes: usize) -> u64 {
        (bytes / (size_of::<KeyHash>() + 2)) as u64
    }

    /// A filter that gets its size only when all of its keys have come, of which there are up to `keys`.
    pub(super) fn exact(keys: u64) -> Self {
        Self { bytes: Slab::default(), lines: 0, keys: 0, waiting: Vec::with_capacity(keys as usize) }
    }

    #[inline]
    pub(super) fn add(&mut self, hash: KeyHash) {
        if self.waiting.len() == SET_TOGETHER && self.lines > 0 {
            self.set_waiting();
        }
        prefetch(self.bytes.get(hash.line(self.lines) * LINE_BYTES));
        self.waiting.push(hash);
        self.keys += 1;
    }

    #[inline]
    pub(super) fn keys(&self) -> u64 {
        self.keys
    }

    fn set_waiting(&mut self) {
        for hash in self.waiting.drain(..) {
            let line: &mut Line = &mut self.bytes.as_chunks_mut().0[hash.line(self.lines)];
            for at in 0..WORDS {
                line.as_chunks_mut().0[at] = (word(line, at) | hash.bit(at)).to_le_bytes();
            }
        }
    }

    /// A key's line is a fraction of their number, so with half as many, each takes the keys of two neighbours.
    fn halve(&mut self) {
        self.lines /= 2;
        let lines: &mut [Line] = self.bytes.as_chunks_mut().0;
        for number in 0..self.lines as usize {
            lines[number] = std::array::from_fn(|at| lines[2 * number][at] | lines[2 * number + 1][at]);
        }
    }

    /// The bytes to store at `offset`.
    pub(super) fn finish(&mut self, cipher: &Cipher, offset: u64) -> &[u8] {
        if self.lines == 0 {
            self.lines = self.keys.div_ceil(STORED_KEYS_PER_LINE) as u32;
            self.bytes = Slab::populated(self.lines as usize * LINE_BYTES);
        }
        self.set_waiting();
        while self.lines.is_multiple_of(2) && self.keys <= u64::from(self.lines / 2) * KEYS_PER_LINE {
            self.halve();
        }
        let bytes = &mut self.bytes[..self.lines as usize * LINE_BYTES];
        for (line, offset) in bytes.as_chunks_mut().0.iter_mut().zip((offset..).step_by(LINE_BYTES)) {
            line.as_chunks_mut().0[WORDS] = check_of(line, cipher, offset).to_le_bytes();
        }
        bytes
    }
}
