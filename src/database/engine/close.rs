//! Making deferred commits durable, changing the key, and closing.

use std::sync::atomic::Ordering::Relaxed;

use super::checkpoint::NextLog;
use super::state::Engine;
use super::versions::{State, WrittenKeys};
use crate::database::file::disk::Barrier;
use crate::database::file::header::Header;
use crate::database::file::keys::SecretKey;
use crate::database::file::locks::Lock;
use crate::error::{ErrorKind, Result};
use crate::records::CommittedLayers;

/// Every opening reads the whole log, so no larger one is left behind.
const MOST_CLOSED_LOG_BYTES: u64 = 256 << 10;

impl Engine {
    pub(crate) fn sync(&self) -> Result<()> {
        if !self.is_writable || self.is_nameless() {
            return Ok(());
        }
        let mut journal = self.journal.lock();
        self.file().check_is_sound()?;
        journal.sync_log(&self.storage, self.versions.latest().commit).inspect_err(|_| self.file().mark_broken())?;
        self.may_have_deferred.store(false, Relaxed);
        self.file().check_is_in_place()
    }

    pub(crate) fn change_key(&self, key: &SecretKey) -> Result<()> {
        let (mut journal, file) = (self.journal.lock(), self.file());
        self.check_can_write().and_then(|()| file.check_is_in_place())?;
        let refusal =
            || file.refusal(ErrorKind::InvalidInput, "has no key to change: a backup under a key is an encrypted copy");
        let wrapped_key =
            Some(self.storage.key.as_ref().filter(|_| !self.is_nameless()).ok_or_else(refusal)?.wrap(key)?);
        let header = Header { wrapped_key, ..journal.header };
        file.sync(Barrier::BeforeHeader)?;
        header.write(file, || Ok(())).and_then(|()| file.sync(Barrier::Header)).inspect_err(|_| file.mark_broken())?;
        (journal.header, journal.key) = (header, Some(key.clone()));
        Ok(())
    }

    /// Closes a file that is about to get its name, with both headers durable.
    pub(crate) fn finish_draft(&self) -> Result<()> {
        self.close().and_then(|()| self.file().sync(Barrier::Header))
    }

    /// Lets go of the file's locks and of all memory.
    pub(crate) fn close(&self) -> Result<()> {
        let settles = self.is_writable && !self.is_nameless() && !self.upkeep.is_closed.load(Relaxed);
        let settled = if settles { self.settle() } else { Ok(()) };
        self.upkeep.is_closed.store(true, Relaxed);
        *self.upkeep.job.is_dismissed.lock() = true;
        let _turn = self.upkeep.turn.lock();
        let nothing = CommittedLayers::new(Vec::new(), Default::default());
        self.journal.lock().tail.go_on_from(&nothing);
        self.versions.publish(
            State { commit: 0, counters: Default::default(), layers: nothing },
            WrittenKeys::Unknown,
            self.budget(),
        );
        if !self.is_nameless() {
            // Closing the descriptor is not enough while a child process that is being started has a copy.
            let _ = self.file().locks.set_all(Lock::None);
        }
        settled
    }

    /// Leaves the file in good shape for the next opening. Only the sync matters to what was committed.
    fn settle(&self) -> Result<()> {
        self.sync()?;
        let (has_committed, log_bytes) = {
            let journal = self.journal.lock();
            (journal.has_committed, journal.header.log.len)
        };
        if log_bytes > MOST_CLOSED_LOG_BYTES {
            let _ = self.empty_log(NextLog::Lowest { most_bytes: MOST_CLOSED_LOG_BYTES });
        }
        if has_committed {
            self.pay_for(self.backlog_bytes(), &|| Ok(()));
        }
        let _turn = self.upkeep.turn.lock();
        self.upkeep.is_closed.store(true, Relaxed);
        self.file().check_is_sound()?;
        self.cut_free_end(0).and(self.journal.lock().log.close(self.file()))
    }
}
