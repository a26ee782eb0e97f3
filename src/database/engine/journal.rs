//! What only one thread at a time may touch: the header, the log and the tail.

use std::sync::Arc;

use super::versions::State;
use crate::database::file::area::Storage;
use crate::database::file::catalog::Counters;
use crate::database::file::disk::Barrier;
use crate::database::file::extents::Extent;
use crate::database::file::header::Header;
use crate::database::file::keys::SecretKey;
use crate::database::file::locks::CommitNumber;
use crate::database::file::log::{Log, Scrutiny};
use crate::database::file::opened::Naming;
use crate::database::file::records::{apply, split_group};
use crate::error::{Error, Result};
use crate::records::Tail;

/// Which records of the log are taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taking {
    All,
    /// Those that a writer in another process has synced.
    Shown,
}

pub(crate) struct Journal {
    pub header: Header,
    /// The caller's, which a backup is made under.
    pub key: Option<SecretKey>,
    /// Those of the header's commit.
    pub counters: Counters,
    pub log: Log,
    pub tail: Tail,
    /// How many items the tail has been given.
    pub tail_items: u64,
    /// How much this opening has wanted to write to logs, which decides the size of the next.
    pub wanted_log_bytes: u64,
    /// Whether a commit has recorded this opening, by which its tokens are settled.
    pub has_committed: bool,
    /// Where the catalog is, and room for the next, so that a full disk cannot keep dropped runs from being freed.
    pub catalog_room: Extent,
    pub spare_room: Extent,
}

impl Journal {
    pub(crate) fn new(header: Header, key: Option<SecretKey>, storage: &Storage) -> Result<Self> {
        Ok(Self {
            log: Log::new(header.log, storage)?,
            header,
            key,
            counters: Counters::default(),
            tail: Tail::new(&storage.budget),
            tail_items: 0,
            wanted_log_bytes: 0,
            has_committed: false,
            catalog_room: 0..0,
            spare_room: 0..0,
        })
    }

    /// Begins an empty tail after `state`, which has none.
    pub(crate) fn begin_log(&mut self, log: Log, state: &State) {
        (self.log, self.counters, self.tail_items) = (log, state.counters, 0);
        self.tail.go_on_from(&state.layers);
    }

    /// Brings `state` up to the end of the log. After a failure it is still that of some commit.
    pub(crate) fn replay(
        &mut self,
        storage: &Arc<Storage>,
        state: &mut State,
        taking: Taking,
        scrutiny: Scrutiny,
    ) -> Result<()> {
        let (file, mut shown) = (&storage.file, CommitNumber::MAX);
        self.log.read_on(file, scrutiny, |group, is_fresh| {
            let (commit, counters, items) = split_group(group)?;
            if is_fresh && taking == Taking::Shown {
                shown = file.locks.last_shown_commit().map_err(|error| file.failed("ask for the locks of", error))?;
            }
            if commit <= state.commit || commit - state.commit > u32::MAX.into() {
                return Err(Error::corrupt("a record of the log is out of order"));
            } else if commit > shown {
                return Ok(false);
            }
            self.tail_items += apply(items, &mut self.tail).inspect_err(|_| self.tail.go_on_from(&state.layers))?;
            *state = State { commit, counters, layers: self.tail.over(&state.layers) };
            Ok(true)
        })
    }

    /// Makes the log durable up to `commit`, which is its last, and lets other processes see that.
    pub(crate) fn sync_log(&mut self, storage: &Storage, commit: CommitNumber) -> Result<()> {
        if self.log.is_synced() {
            return Ok(());
        }
        self.log.sync(&storage.file, Barrier::Log).and_then(|()| show_commits(storage, commit))
    }
}

pub(super) fn show_commits(storage: &Storage, commit: CommitNumber) -> Result<()> {
    let file = &storage.file;
    if file.naming == Naming::Nameless {
        return Ok(());
    }
    file.locks.show_commits_up_to(commit).map_err(|error| file.failed("unlock", error))
}
