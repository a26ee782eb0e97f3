//! One small filter in front of many runs, so that a lookup costs one cache line and not one for each run.
//!
//! A gate is eight Bloom filters side by side, its columns, with one word of each in every line. A store's spills add
//! their keys to its current column, so a line also says which few runs to ask. The store takes a new gate about as often
//! as it merges. A gate only ever gains bits, so it stays right for every snapshot and fork, whatever is rolled back.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::budget::{Budget, CacheReservation, CacheUse, Slab, prefetch};
use crate::run::KeyHash;

const COLUMNS: usize = u8::BITS as usize;
const WANTED_KEYS_PER_WORD: u64 = 4;
/// At this load a column admits about one miss in seven.
const MOST_KEYS_PER_WORD: u64 = 13;
const MOST_BYTES: usize = 32 << 20;

type Line = [AtomicU64; COLUMNS];

pub(super) struct Gate {
    lines: Slab<Line>,
    _charge: CacheReservation,
}

/// Some of a gate's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Columns(u8);

impl Columns {
    pub(super) const NONE: Self = Self(0);
    pub(super) const ALL: Self = Self(u8::MAX);

    pub(super) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(super) fn meet(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[inline]
fn bits_of(hash: KeyHash) -> u64 {
    (0..4).fold(0, |bits, at| bits | hash.bit(at))
}

impl Gate {
    #[inline]
    fn line(&self, hash: KeyHash) -> &Line {
        &self.lines[hash.line(self.lines.len() as u32)]
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        prefetch(Some(self.line(hash)));
    }

    /// No run behind any other column has the key.
    #[inline]
    pub(super) fn admitting(&self, hash: KeyHash) -> Columns {
        let (words, bits) = (self.line(hash).iter().rev(), bits_of(hash));
        Columns(words.fold(0, |columns, word| columns << 1 | u8::from(bits & !word.load(Relaxed) == 0)))
    }
}

/// Where one spill's keys go.
#[derive(Clone)]
pub(super) struct GateColumn {
    pub gate: Arc<Gate>,
    number: usize,
}

impl GateColumn {
    pub(super) fn alone(&self) -> Columns {
        Columns(1 << self.number)
    }

    /// Readers see the bits in time, since they reach the runs through a lock that is released afterwards.
    #[inline]
    pub(super) fn add_all(&self, hashes: &[KeyHash]) {
        hashes.iter().for_each(|&hash| _ = self.gate.line(hash)[self.number].fetch_or(bits_of(hash), Relaxed));
    }

    #[inline]
    pub(super) fn admits(&self, hash: KeyHash) -> bool {
        self.gate.admitting(hash).meet(self.alone())
    }
}

/// Hands a store's spills their column. A gate lives only as long as its runs.
#[derive(Default)]
pub(super) struct Gatekeeper(Mutex<Current>);

#[derive(Default)]
struct Current {
    gate: Weak<Gate>,
    column: usize,
    /// What that column has been given.
    spills: usize,
    keys: u64,
}

impl Gatekeeper {
    /// For a spill of this many keys. There is none if the budget has no room to spare.
    pub(super) fn column_for(&self, keys: u64, budget: &Budget) -> Option<GateColumn> {
        let (mut current, settings) = (self.0.lock(), budget.settings());
        let column_spills = settings.merge_width.div_ceil(COLUMNS);
        if let Some(gate) = current.gate.upgrade().filter(|_| current.column < COLUMNS) {
            let is_crowded = current.keys + keys / 2 > MOST_KEYS_PER_WORD * gate.lines.len() as u64;
            if current.spills == column_spills || is_crowded {
                (current.column, current.spills, current.keys) = (current.column + 1, 0, 0);
            }
            (current.spills, current.keys) = (current.spills + 1, current.keys + keys);
            if current.column < COLUMNS {
                return Some(GateColumn { gate, number: current.column });
            }
        }
        // Two must fit, since the old one stays until its runs are merged.
        let most_lines = (settings.cache_bytes * 2 / 5).min(MOST_BYTES) / size_of::<Line>();
        let lines = (keys * column_spills as u64).div_ceil(WANTED_KEYS_PER_WORD).min(most_lines as u64) as usize;
        let charge = budget.try_reserve_cache(Slab::<Line>::cost(lines), CacheUse::Filter)?;
        let gate = Arc::new(Gate { lines: Slab::populated(lines), _charge: charge });
        *current = Current { gate: Arc::downgrade(&gate), column: 0, spills: 1, keys };
        Some(GateColumn { gate, number: 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::FilterKey;

    #[test]
    fn a_key_is_admitted_by_its_own_column_and_seldom_by_another() {
        const KEYS: u64 = 1000;
        let (budget, keeper, filter_key) = (Budget::default(), Gatekeeper::default(), FilterKey::new([7; 16]));
        let spill = |number: u64| {
            let hashes: Vec<_> = (0..KEYS).map(|key| filter_key.hash(&(number * KEYS + key).to_le_bytes())).collect();
            let column = keeper.column_for(KEYS, &budget).unwrap();
            column.add_all(&hashes);
            (column, hashes)
        };
        let spills: Vec<_> = (0..2 * budget.settings().merge_width as u64).map(spill).collect();
        assert_eq!(spills.chunk_by(|left, right| Arc::ptr_eq(&left.0.gate, &right.0.gate)).count(), 2);
        for (column, hashes) in &spills {
            assert!(hashes.iter().all(|&hash| column.admits(hash)));
            let admitting: u32 = hashes.iter().map(|&hash| column.gate.admitting(hash).0.count_ones()).sum();
            assert!(u64::from(admitting) < KEYS * 11 / 10, "{admitting} columns for {KEYS} keys");
        }
    }
}
