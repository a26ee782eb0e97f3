//! One small filter in front of many runs, so that a miss costs one cache line and not one for each run.
//!
//! A store's spills add their keys to its current gate, and it takes a new one about as often as it merges. A gate only
//! ever gains bits, so it stays right for every snapshot and fork, whatever is rolled back.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::budget::{Budget, CacheReservation, CacheUse, Slab, prefetch};
use crate::run::KeyHash;

const WANTED_KEYS_PER_WORD: u64 = 4;
/// At this load about one miss in seven gets through.
const MOST_KEYS_PER_WORD: u64 = 13;

pub(super) struct Gate {
    words: Slab<AtomicU64>,
    _charge: CacheReservation,
}

impl Gate {
    #[inline]
    fn word(&self, hash: KeyHash) -> &AtomicU64 {
        &self.words[hash.line(self.words.len() as u32)]
    }

    #[inline]
    fn mask(hash: KeyHash) -> u64 {
        (0..4).fold(0, |mask, at| mask | hash.bit(at))
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        prefetch(Some(self.word(hash)));
    }

    /// Readers see the bits in time, since they reach the runs through a lock that is released afterwards.
    #[inline]
    pub(super) fn add_all(&self, hashes: &[KeyHash]) {
        hashes.iter().for_each(|&hash| _ = self.word(hash).fetch_or(Self::mask(hash), Relaxed));
    }

    /// False only if no run behind the gate has the key.
    #[inline]
    pub(super) fn admits(&self, hash: KeyHash) -> bool {
        Self::mask(hash) & !self.word(hash).load(Relaxed) == 0
    }
}

/// Hands a store's spills their gate. A gate lives only as long as its runs.
#[derive(Default)]
pub(super) struct Gatekeeper(Mutex<Current>);

#[derive(Default)]
struct Current {
    gate: Weak<Gate>,
    spills: usize,
    keys: u64,
}

impl Gatekeeper {
    /// For a spill of this many keys. There is none if the budget has no room to spare.
    pub(super) fn gate_for(&self, keys: u64, budget: &Budget) -> Option<Arc<Gate>> {
        let (mut current, settings) = (self.0.lock(), budget.settings());
        (current.spills, current.keys) = (current.spills + 1, current.keys + keys);
        let has_room = |gate: &Arc<Gate>| current.keys <= MOST_KEYS_PER_WORD * gate.words.len() as u64;
        if let Some(gate) =
            current.gate.upgrade().filter(|gate| current.spills <= settings.merge_width && has_room(gate))
        {
            return Some(gate);
        }
        // Two must fit, since the old one stays until its runs are merged.
        let wanted = (keys * settings.merge_width as u64).div_ceil(WANTED_KEYS_PER_WORD);
        let words = wanted.min((settings.cache_bytes * 2 / 5 / size_of::<u64>()).min(1 << 22) as u64) as usize;
        let charge = budget.try_reserve_cache(Slab::<AtomicU64>::cost(words), CacheUse::Filter)?;
        let gate = Arc::new(Gate { words: Slab::populated(words), _charge: charge });
        *current = Current { gate: Arc::downgrade(&gate), spills: 1, keys };
        Some(gate)
    }
}
