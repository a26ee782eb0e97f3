//! Chunks of spilled buffers, kept for the next buffer: fresh memory costs a page fault for every 4 KiB.
//!
//! A spare chunk stays charged, and is the first thing to go when a reservation needs the room.

use std::sync::Arc;

use crate::budget::sync::Mutex;
use crate::budget::{Budget, CancelToken, Offer, Reclaim, Reservation, Slab, Urgency};
use crate::error::Result;

#[derive(Default)]
pub(in crate::budget) struct SpareChunks(Mutex<Vec<(Slab<u8>, Reservation)>>);

impl Reclaim for SpareChunks {
    fn offer(&self) -> Option<Offer> {
        let chunks = self.0.lock();
        Some(Offer { urgency: Urgency::Free, bytes: chunks.len() * chunks.first()?.0.len() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        let chunks = std::mem::take(&mut *self.0.lock());
        drop(chunks);
        Ok(())
    }
}

impl Budget {
    /// A used chunk, with its charge.
    pub(crate) fn take_spare_chunk(&self) -> Option<(Slab<u8>, Reservation)> {
        self.0.chunks.0.lock().pop()
    }

    /// Takes `chunk`, and its share of `charge`.
    pub(crate) fn recycle_chunk(&self, chunk: Slab<u8>, charge: &mut Reservation) {
        let share = charge.split(chunk.len());
        // A spare chunk keeps its budget alive, so only the last tenant's leaving can be trusted to drop it.
        let mut chunks = self.0.chunks.0.lock();
        if share.bytes() == self.settings().chunk_bytes && self.has_tenants() {
            chunks.push((chunk, share));
        }
    }

    /// Frees one spare chunk, if there is one.
    pub(in crate::budget) fn shed_chunk(&self) -> bool {
        self.take_spare_chunk().is_some()
    }

    /// Frees what was kept only to be used again.
    pub(crate) fn shed_spares(&self) {
        while self.shed_chunk() {}
        self.repay_host();
    }
}
