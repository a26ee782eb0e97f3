//! Where a model test gets its decisions: from a seed, or from a fuzzer's bytes.

use std::ops::Bound;

use crate::budget::{Budget, Compression, Encryption, SpillReads};

/// A stream of decisions.
#[derive(Debug)]
pub enum Choices<'a> {
    /// The state of a generator, and how many more steps to take.
    Seeded(u64, usize),
    /// Each decision uses up bytes, and the test ends with them.
    Bytes(&'a [u8]),
}

impl Choices<'_> {
    /// Whether to take another step.
    pub fn go_on(&mut self) -> bool {
        match self {
            Self::Seeded(_, steps) => steps.checked_sub(1).map(|left| *steps = left).is_some(),
            Self::Bytes(bytes) => !bytes.is_empty(),
        }
    }

    /// A number below `limit`.
    pub fn below(&mut self, limit: usize) -> usize {
        let number = match self {
            Self::Seeded(state, _) => {
                *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
                let wide = u128::from(*state) * u128::from(*state ^ 0xd1b5_4a32_d192_ed03);
                (wide as u64 ^ (wide >> 64) as u64) as usize
            }
            Self::Bytes(bytes) => {
                let mut next = || usize::from(bytes.split_off_first().copied().unwrap_or(0));
                if limit <= 256 { next() } else { next() << 8 | next() }
            }
        };
        number % limit
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    /// One of `items`.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Any `len` bytes.
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }

    /// A key from a small set that is rich in shared prefixes, zeros and 0xff.
    pub fn key(&mut self) -> Vec<u8> {
        let mut key = match self.below(16) {
            0 => return (self.below(700) as u32).to_be_bytes().to_vec(),
            1 => vec![b'p'; self.pick(&[8, 10, 16, 22, 200])],
            2 if self.one_in(8) => vec![0; crate::MAX_KEY_BYTES - 4],
            _ => Vec::new(),
        };
        for _ in 0..self.below(5) {
            key.push(self.pick(&[0, 1, b'a', 0xff]));
        }
        key
    }

    /// Mostly short, and now and then on either side of each size at which storage changes.
    pub fn value(&mut self) -> Vec<u8> {
        let len = match self.below(100) {
            99 => self.pick(&[8 << 10, 24 << 10, 32 << 10, 130 << 10]) + self.below(3) - 1,
            _ => self.pick(&[0, 3, 3, 40, 300]),
        };
        let (start, stride) = (self.below(256), self.below(4));
        (0..len).map(|at| (start + (at * at * stride / 8)) as u8).collect()
    }

    /// Two bounds of any kind, in any order.
    pub fn bounds(&mut self, mut key: impl FnMut(&mut Self) -> Vec<u8>) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let mut bound = || match self.below(4) {
            0 => Bound::Included(key(self)),
            1 => Bound::Excluded(key(self)),
            _ => Bound::Unbounded,
        };
        (bound(), bound())
    }

    /// A budget that never spills, or one of many that spill and merge constantly.
    pub fn budget(&mut self) -> Budget {
        if self.one_in(4) {
            return Budget::default();
        }
        let builder = Budget::builder()
            .memory(self.pick(&[4 << 20, 16 << 20]))
            .background_threads(self.below(3))
            .compression(self.pick(&[Compression::None, Compression::Zstd(-1), Compression::Auto]))
            .encryption(self.pick(&[Encryption::Aes256Gcm, Encryption::None]))
            .spill_reads(self.pick(&[SpillReads::Mapped, SpillReads::Plain]));
        super::churning_budget(builder, self.pick(&[1, 4 << 10, 16 << 10, 128 << 10]), self.pick(&[2, 3, 8]))
    }
}

/// Replaces a stretch of `bytes` with bytes of any length.
#[cfg(any(test, fuzzing))]
pub(crate) fn splice(bytes: &mut Vec<u8>, choices: &mut Choices<'_>) {
    let start = choices.below(bytes.len() + 1);
    let end = bytes.len().min(start + choices.pick(&[1, 0, 2, 4, 8, bytes.len()]));
    let len = choices.below(32);
    bytes.splice(start..end, choices.bytes(len));
}
