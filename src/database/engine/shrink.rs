//! Giving free room back to the system: what lies highest in the file moves down, and the file ends sooner.

use super::checkpoint::NextLog;
use super::state::Engine;
use crate::database::file::area::Area;
use crate::database::file::extents::PAGE_BYTES;
use crate::error::Result;
use crate::records::StoredLayer;

/// Merges keep using about so much, so it is not worth moving anything for less.
const LEAST_FREE_BYTES: u64 = 20 << 20;
const COPIED_BYTES: usize = 128 << 10;

impl Engine {
    /// How much was moved, if the file has so much free room that something was. The caller has the turn for upkeep.
    pub(super) fn shrink_if_sparse(&self) -> Result<Option<u64>> {
        self.cut_free_end(LEAST_FREE_BYTES / 4)?;
        let (end, used_bytes) = self.end_and_used_bytes();
        if end > used_bytes + used_bytes / 2 + LEAST_FREE_BYTES { self.move_highest(u64::MAX) } else { Ok(None) }
    }

    /// Comes after runs were written in vain. A failure leaves it to the next merge.
    pub(crate) fn give_back_free_end(&self) {
        let _ = self.file().check_is_sound().and_then(|()| self.cut_free_end(LEAST_FREE_BYTES / 4));
    }

    /// Makes the file as small as its records allow.
    pub(crate) fn compact(&self) -> Result<()> {
        self.compress_everything()?;
        if !self.is_nameless() {
            self.empty_log(NextLog::Lowest { most_bytes: 0 })?;
        }
        while self.in_turn(|| self.move_highest(0))?.is_some() {}
        self.cut_free_end(0)
    }

    fn end_and_used_bytes(&self) -> (u64, u64) {
        self.storage.sweep();
        let room = self.storage.room.lock();
        (room.free.end(), room.free.used_bytes())
    }

    /// Cuts off the free end of the file, if that has more than `least_bytes`.
    pub(super) fn cut_free_end(&self, least_bytes: u64) -> Result<()> {
        self.storage.sweep();
        // Under the lock, so that nobody is given room there meanwhile.
        let room = self.storage.room.lock();
        let end = room.free.end();
        if self.file().len()? > end + least_bytes { self.file().set_len(end) } else { Ok(()) }
    }

    /// `None` if the file could not be made shorter.
    fn move_highest(&self, most_log_bytes: u64) -> Result<Option<u64>> {
        let ((end, _), layers) = (self.end_and_used_bytes(), self.versions.latest().layers());
        let highest = layers.stored.iter().flat_map(StoredLayer::runs).find(|run| Area::of(run).end() == end).cloned();
        let mut moved_bytes = PAGE_BYTES;
        if let Some(old) = highest {
            moved_bytes = Area::of(&old).room_bytes();
            if self.storage.room.lock().free.room_below(end) < moved_bytes {
                return Ok(None);
            }
            let new = self.storage.copy_run(&old, COPIED_BYTES)?;
            let moved = layers.stored.iter().filter_map(|layer| layer.with_moved(&old, &new, self.budget()));
            self.replace_stored(layers.stored.len(), moved.collect(), 0)?;
        } else if self.is_journal_at(end) {
            // The catalog takes turns between two places, so both must move.
            (0..2).try_for_each(|_| self.empty_log(NextLog::Lowest { most_bytes: most_log_bytes }))?;
            self.lower_spare_room();
        }
        drop(layers);
        Ok((self.end_and_used_bytes().0 < end).then_some(moved_bytes))
    }

    fn is_journal_at(&self, end: u64) -> bool {
        let journal = self.journal.lock();
        [journal.header.log.extent().end, journal.catalog_room.end, journal.spare_room.end].contains(&end)
            && !self.is_nameless()
    }

    fn lower_spare_room(&self) {
        let (mut journal, free) = (self.journal.lock(), &mut self.storage.room.lock().free);
        let bytes = journal.spare_room.end - journal.spare_room.start;
        free.give_back(journal.spare_room.clone());
        journal.spare_room = free.take(bytes, bytes);
    }
}
