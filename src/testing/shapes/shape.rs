//! The sizes of one piece of work, and the budget that it runs in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::testing::Choices;
use crate::{Budget, Compression, MAX_KEY_BYTES, MemoryPool};

const MIB: u64 = 1 << 20;
/// What a stored record takes beside its key and value, at most.
pub(super) const RECORD_BYTES: u64 = 24;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub stores: usize,
    /// In each store.
    pub tables: usize,
    /// On each table.
    pub indexes: usize,
    /// Rows and bare keys are numbered below this.
    pub ids: usize,
    /// Of bare keys, and of the keys of each table's first two indexes.
    pub key_bytes: usize,
    /// Whether long keys differ only at their end.
    pub shares_prefixes: bool,
    pub value_bytes: usize,
    /// Whether savepoints, snapshots and forks outlive a step.
    pub keeps_history: bool,
}

impl Shape {
    pub(super) fn choose(choices: &mut Choices<'_>) -> Self {
        let (stores, tables, indexes) = choices.pick(&[
            (1, 1, 1),
            (1, 2, 3),
            (1, 1, 40),
            (1, 30, 2),
            (1, 300, 2),
            (3, 4, 0),
            (4, 10, 6),
            (36, 1, 3),
        ]);
        Self {
            stores,
            tables,
            indexes,
            ids: choices.pick(&[100, 2000, 2000, 60_000]),
            key_bytes: choices.pick(&[8, 8, 8, 40, 700, MAX_KEY_BYTES]),
            shares_prefixes: choices.one_in(2),
            value_bytes: choices.pick(&[0, 30, 300, 1000, 3000, 40_000]),
            keeps_history: choices.one_in(2),
        }
    }

    /// Keys sort as their numbers do.
    pub(super) fn key(&self, number: u64, len: usize) -> Vec<u8> {
        let mut key = vec![b'k'; len];
        let at = if self.shares_prefixes { len - 8 } else { 0 };
        key[at..at + 8].copy_from_slice(&number.to_be_bytes());
        key
    }

    pub(super) fn number_in(&self, key: &[u8]) -> u64 {
        u64::from_be_bytes(*if self.shares_prefixes { key.last_chunk() } else { key.first_chunk() }.unwrap())
    }

    pub(super) fn index_key_bytes(&self, position: usize) -> usize {
        if position < 2 { self.key_bytes } else { 8 }
    }

    /// Bytes that do not compress.
    pub(super) fn value(&self, id: u64, version: u64) -> Vec<u8> {
        let (mut bytes, seed) = (vec![0; self.value_bytes.next_multiple_of(8)], mix(id << 32 | version));
        (0..).zip(bytes.chunks_exact_mut(8)).for_each(|(at, word)| word.copy_from_slice(&mix(seed ^ at).to_le_bytes()));
        bytes.truncate(self.value_bytes);
        bytes
    }

    pub(super) fn bare_bytes(&self) -> u64 {
        (self.key_bytes + self.value_bytes) as u64 + RECORD_BYTES
    }

    /// An index key is stored in the row, in its entry and in its count.
    pub(super) fn row_bytes(&self) -> u64 {
        let keys = (0..self.indexes).map(|position| 3 * (self.index_key_bytes(position) as u64 + RECORD_BYTES));
        8 + self.value_bytes as u64 + RECORD_BYTES + keys.sum::<u64>()
    }

    /// The most rows that one step writes, so that steps of all shapes cost about the same.
    pub(super) fn burst(&self) -> usize {
        (4000 / (1 + 2 * self.indexes)).min((2 * MIB / self.row_bytes().max(self.bare_bytes())) as usize)
    }
}

pub(super) fn mix(number: u64) -> u64 {
    let wide = u128::from(number ^ 0xd1b5_4a32_d192_ed03) * 0x9e37_79b9_7f4a_7c15;
    wide as u64 ^ (wide >> 64) as u64
}

pub(super) struct Pool {
    limit_bytes: u64,
    pub lent_bytes: AtomicU64,
}

impl MemoryPool for Pool {
    fn try_grow(&self, bytes: u64) -> bool {
        let grown = |lent: u64| Some(lent + bytes).filter(|&sum| sum <= self.limit_bytes);
        self.lent_bytes.fetch_update(Relaxed, Relaxed, grown).is_ok()
    }

    fn shrink(&self, bytes: u64) {
        assert!(self.lent_bytes.fetch_sub(bytes, Relaxed) >= bytes, "more came back than was lent");
    }
}

/// A budget with no setting that a user could not give it.
pub(super) struct Room {
    pub root: Budget,
    /// The root, or a child of it.
    pub budget: Budget,
    pub pool: Arc<Pool>,
    pub memory_bytes: u64,
    pub quota_bytes: Option<u64>,
}

impl Room {
    pub(super) fn choose(choices: &mut Choices<'_>) -> Self {
        let mut memory_bytes = choices.pick(&[4, 4, 4, 6, 16]) * MIB;
        let quota_bytes = choices.pick(&[None, None, Some(12 * MIB), Some(48 * MIB)]);
        let pool = Arc::new(Pool { limit_bytes: memory_bytes, lent_bytes: AtomicU64::new(0) });
        let mut builder = Budget::builder()
            .memory(memory_bytes)
            .background_threads(choices.below(3))
            .compression(choices.pick(&[Compression::None, Compression::None, Compression::Auto]));
        if choices.one_in(4) {
            builder = builder.memory(2 * memory_bytes).pool(pool.clone());
        }
        let root = quota_bytes.into_iter().fold(builder, |builder, bytes| builder.temp_limit(bytes)).build().unwrap();
        let mut budget = root.clone();
        if choices.one_in(3) {
            memory_bytes = choices.pick(&[1, 2]) * MIB;
            budget = root.child().memory(memory_bytes).build().unwrap();
        }
        Self { root, budget, pool, memory_bytes, quota_bytes }
    }
}
