//! Chunks of spilled buffers, kept for the next buffer: fresh memory costs a page fault for every 4 KiB.
//!
//! A pooled chunk stays charged, and is the first thing to go when a reservation needs the room.

use parking_lot::Mutex;

use super::{Budget, Reservation, Slab};

#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Slab<u8>>>);

impl Budget {
    /// A used chunk, whose charge moves to `charge`.
    pub(crate) fn take_pooled_chunk(&self, charge: &mut Reservation) -> Option<Slab<u8>> {
        let chunk = self.0.pool.0.lock().pop()?;
        charge.bytes += chunk.len();
        Some(chunk)
    }

    /// Takes `chunk`, and its share of `charge`.
    pub(crate) fn recycle_chunk(&self, chunk: Slab<u8>, charge: &mut Reservation) {
        let mut share = charge.split(chunk.len());
        if share.bytes == self.settings().chunk_bytes {
            share.bytes = 0;
            self.0.pool.0.lock().push(chunk);
        }
    }

    pub(super) fn shed_pooled_chunk(&self) -> bool {
        let Some(chunk) = self.0.pool.0.lock().pop() else { return false };
        let bytes = chunk.len();
        drop(chunk);
        self.0.ledger.release(bytes);
        true
    }
}
