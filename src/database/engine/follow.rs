//! Beginning to read. A handle that is not the writer first takes in what the writer has synced, and never writes.

use std::sync::Arc;

use super::journal::{Journal, Taking};
use super::state::Engine;
use super::versions::{State, Version, WrittenKeys};
use crate::database::file::catalog::Catalog;
use crate::database::file::extents::FIRST_BYTE;
use crate::database::file::header::{Beginning, Header, read_beginning};
use crate::database::file::locks::EditionPin;
use crate::database::file::log::{Log, Scrutiny};
use crate::error::Result;
use crate::records::CommittedLayers;

impl Engine {
    /// The last commit, and for a handle that only reads, what keeps the writer from freeing its runs.
    #[inline]
    pub(crate) fn begin(&self) -> Result<(Arc<Version>, Option<EditionPin>)> {
        if self.is_writable || self.is_nameless() {
            return Ok((self.versions.latest(), None));
        }
        let mut journal = self.journal.lock();
        let latest = self.versions.latest();
        let (mut state, known) = (latest.state(), journal.header.edition);
        let pin = self.catch_up(&mut journal, &mut state);
        if (state.commit, journal.header.edition) != (latest.commit, known) {
            self.versions.publish(state, WrittenKeys::Unknown, self.budget());
        }
        Ok((self.versions.latest(), Some(pin?)))
    }

    /// The writer may replace the catalog or the log while they are read. So whatever was read, damage included, counts
    /// only if the header is still the same afterwards.
    fn catch_up(&self, journal: &mut Journal, state: &mut State) -> Result<EditionPin> {
        let pin =
            |header: &Header| self.file().locks.pin(header.edition).map_err(|error| self.file().failed("lock", error));
        let (mut pinned, mut is_pin_sure, mut scrutiny) = (pin(&journal.header)?, false, Scrutiny::WhenInDoubt);
        let mut new_logs = 0;
        loop {
            let replayed = journal.replay(&self.storage, state, Taking::Shown, scrutiny);
            let header = self.shown_header(journal)?;
            // A new edition with the same log comes from a merge, which changes no record, so it can wait.
            if header.edition == journal.header.edition || is_pin_sure && header.log == journal.header.log {
                return replayed.map(|()| pinned);
            }
            let next = pin(&header)?;
            let catalog = Catalog::read(&self.storage, &header.catalog, &state.layers.stored);
            if self.shown_header(journal)?.edition != header.edition {
                continue;
            }
            let Catalog { counters, layers, .. } = catalog?;
            if header.log == journal.header.log && journal.header.edition > 0 {
                state.layers = state.layers.with_stored(layers);
            } else {
                let filter_key = crate::database::file::keys::filter_key(self.storage.key.as_ref(), &header.file_id);
                let mut layers = CommittedLayers::new(layers, filter_key);
                layers.moment = state.layers.moment + 1;
                let log = Log::new(header.log, &self.storage)?;
                (*state, scrutiny) = (State { commit: header.commit, counters, layers }, Scrutiny::Full);
                journal.begin_log(log, state);
                new_logs += 1;
            }
            (journal.header, pinned, is_pin_sure) = (header, next, true);
            // That header has all that was committed before this call, and a busy writer may always be one log ahead.
            if new_logs == 2 {
                return Ok(pinned);
            }
        }
    }

    /// The newest header, unless it stands for a commit that the writer has yet to sync.
    fn shown_header(&self, journal: &Journal) -> Result<Header> {
        let file = self.file();
        let len = if journal.header.catalog.len > 0 { FIRST_BYTE } else { file.len()? };
        let Beginning::Headers(headers) = read_beginning(file, len)? else { return Err(file.displaced()) };
        let (newest, oldest) = (headers[0], headers[headers.len() - 1]);
        let is_another_file = journal.header.edition > 0 && newest.file_id != journal.header.file_id;
        if is_another_file || newest.wrapped_key.is_some() != self.storage.key.is_some() {
            return Err(file.displaced());
        } else if newest.commit == oldest.commit {
            return Ok(newest);
        }
        let shown = file.locks.last_shown_commit().map_err(|error| file.failed("ask for the locks of", error))?;
        Ok(if newest.commit <= shown { newest } else { oldest })
    }
}
