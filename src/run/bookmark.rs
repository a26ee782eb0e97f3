//! The blocks in which a scan stopped at its limit, kept so that the scan which resumes there need not read them again.

use std::cmp::Ordering;

use super::{Block, BlockCursor};
use crate::budget::sync::Mutex;
use crate::budget::{Budget, Reservation, Share};
use crate::error::Result;

struct Place {
    cursor: BlockCursor,
    block: Block,
    charge: Reservation,
}

/// A run never changes, so its bookmark is right for any reader.
#[derive(Default)]
pub(super) struct Bookmark(Mutex<Option<Box<Place>>>);

impl Bookmark {
    /// Does nothing if the budget has no room to spare.
    pub(super) fn set(&self, cursor: BlockCursor, block: Block, budget: &Budget) {
        let bytes = size_of::<Place>() + cursor.index.memory_bytes() + block.memory_bytes();
        if let Some(charge) = budget.try_reserve_within(bytes, Share::Roots) {
            let _replaced = self.0.lock().replace(Box::new(Place { cursor, block, charge }));
        }
    }

    /// Moves its blocks into the arguments, and says whether a walk from `key` begins in them, whichever way it goes.
    pub(super) fn take(&self, key: &[u8], cursor: &mut BlockCursor, block: &mut Block) -> Result<bool> {
        let Some(place) = self.0.lock().take() else { return Ok(false) };
        (*cursor, *block) = (place.cursor, place.block);
        Ok((1..block.len()).contains(&block.position(key, 0, Ordering::is_lt)?))
    }

    pub(super) fn cached_bytes(&self) -> usize {
        self.0.lock().as_ref().map_or(0, |place| place.charge.bytes())
    }

    pub(super) fn evict(&self) {
        let _evicted = self.0.lock().take();
    }
}
