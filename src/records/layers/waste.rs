//! What reads have lost by crossing many layers, which is what a merge of those layers would have saved them.
//!
//! Readers add it up for a whole list of layers, and now and then share it out among the slots. It stays with a slot
//! until that is merged, so older layers have more. [The plan](crate::records::merge::plan) weighs it against the cost.

use std::sync::atomic::Ordering::Relaxed;

use super::stack::Closed;

/// The unit of waste is a look at one run's fences and filter. A search down to a record costs about so many.
pub(in crate::records) const PROBES_IN_A_SEEK: u64 = 14;
/// About a millisecond. Planning takes far less.
const SHARED_OUT_AT: u64 = 1 << 14;

impl Closed {
    #[inline]
    pub(in crate::records) fn note_waste(&self, probes: u64) {
        if probes > 0 && self.unshared_waste.fetch_add(probes, Relaxed) + probes >= SHARED_OUT_AT {
            self.share_out_waste();
            self.is_calling.store(true, Relaxed);
        }
    }

    /// Whether so much has been wasted since the last such answer that a merge may be due.
    #[inline]
    pub(in crate::records) fn calls_for_merge(&self) -> bool {
        self.is_calling.load(Relaxed) && self.is_calling.swap(false, Relaxed)
    }

    #[cold]
    fn share_out_waste(&self) {
        let share = self.unshared_waste.swap(0, Relaxed) / self.layers.len().max(1) as u64;
        self.layers
            .iter()
            .filter(|_| share > 0)
            .for_each(|layer| _ = layer.slot.wasted_probes.fetch_add(share, Relaxed));
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        self.share_out_waste();
    }
}
