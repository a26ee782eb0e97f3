//! Checkpoints, which keep the log short.

use super::{Marker, Replica};
use crate::error::Result;

impl Replica {
    /// Freezes the shard, and returns the slow part, which can run while commits go on. That gives the newest marker,
    /// for [`checkpointed`](Self::checkpointed). Even a fenced owner may run it, since its snapshot is still true.
    pub(crate) fn begin_checkpoint(&mut self) -> Result<impl FnOnce() -> Result<Marker> + Send + use<>> {
        let mut draft = self.cache.begin()?;
        draft.forget_old_requests()?;
        draft.commit()?;
        let pages = self.cache.begin()?.everything();
        let (log, slot, known) = (self.log.clone(), self.last_slot, self.marker);
        self.logged_bytes = 0;
        Ok(move || {
            // Each marker must cover more than the one before, or it would delete what that one needs.
            if slot <= known.snapshot.slot {
                return Ok(known);
            }
            let marker = Marker { number: known.number + 1, snapshot: log.upload(slot, pages)? };
            if !log.create_marker(&marker)? {
                // Our snapshot goes with the next checkpoint that covers it.
                return log.newest_marker();
            }
            if let Err(error) = log.delete_covered(&marker) {
                tracing::warn!(%error, "could not delete what a checkpoint covers; the next will");
            }
            Ok(marker)
        })
    }

    pub(crate) fn checkpointed(&mut self, marker: Marker) {
        if marker.number > self.marker.number {
            self.marker = marker;
        }
    }
}
