//! Where the last lookups found their keys. A filter that would say yes costs as much as the block behind it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// After so many hits in a row at one place, the filter there is not asked.
const TRUSTED_HITS: usize = 4;

/// `place * TRUSTED_HITS + hits`, or 0 after a miss. It is a hint, so threads may overwrite each other's.
#[derive(Default)]
pub(in crate::records) struct Streak(AtomicUsize);

impl Streak {
    #[inline]
    pub(in crate::records) fn trusts(&self, place: usize) -> bool {
        self.0.load(Relaxed) == (place + 1) * TRUSTED_HITS
    }

    /// Takes in where a lookup found its key, if it did.
    #[inline]
    pub(in crate::records) fn note(&self, place: Option<usize>) {
        let before = self.0.load(Relaxed);
        let after = place.map_or(0, |place| {
            let (first, last) = (place * TRUSTED_HITS + 1, (place + 1) * TRUSTED_HITS);
            if (first..=last).contains(&before) { last.min(before + 1) } else { first }
        });
        // Threads that only read it do not take its cache line from each other.
        if after != before {
            self.0.store(after, Relaxed);
        }
    }
}
