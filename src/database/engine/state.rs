//! The engine itself, and the sizes that follow from its budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::journal::Journal;
use super::versions::Versions;
use crate::budget::{Backoff, Budget, Stop};
use crate::database::file::area::Storage;
use crate::database::file::opened::{Naming, OpenFile};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Density, Moment, Shelf, Writing};

pub(crate) struct Engine {
    pub storage: Arc<Storage>,
    pub is_writable: bool,
    pub versions: Versions,
    pub journal: Mutex<Journal>,
    /// Whether a deferred commit has come since the last call of [`Engine::sync`].
    pub may_have_deferred: AtomicBool,
    pub upkeep: Upkeep,
    /// How many transactions and snapshots are open.
    pub readers: AtomicUsize,
}

/// What merges have been asked for, by whom.
#[derive(Default)]
pub(crate) struct Upkeep {
    /// The sole right to change the stored layers, other than by adding one on top.
    pub turn: Mutex<Backoff>,
    pub(super) job: Arc<UpkeepJob>,
    pub(super) is_closed: AtomicBool,
    pub(super) has_dead_spaces: AtomicBool,
    pub(super) needs_survey: AtomicBool,
    /// How many layers readers have passed in vain, since they last called for a merge.
    pub(super) passed_layers: AtomicU64,
    /// The size of the layers that were added since upkeep last had nothing to do.
    pub(super) added_bytes: AtomicU64,
    /// The moments after which deletions must be kept, for commits that are validated in several rounds.
    pub(super) holds: Mutex<Vec<Moment>>,
}

/// What the engine shares with its job on the budget's threads.
#[derive(Default)]
pub(super) struct UpkeepJob {
    pub is_queued: AtomicBool,
    /// The job has this locked for as long as it holds the engine, so once it is set, no job does.
    pub is_dismissed: Mutex<bool>,
}

impl Engine {
    #[inline]
    pub(crate) fn file(&self) -> &OpenFile {
        &self.storage.file
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.storage.budget
    }

    pub(crate) fn is_nameless(&self) -> bool {
        self.file().naming == Naming::Nameless
    }

    #[cold]
    pub(crate) fn read_only(&self) -> Error {
        self.file().refusal(ErrorKind::ReadOnly, "is open for reading only")
    }

    pub(crate) fn check_can_write(&self) -> Result<()> {
        if self.is_writable { self.file().check_is_sound() } else { Err(self.read_only()) }
    }

    /// Panics unless the layers are sound, and all that the file holds lies in room of its own.
    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn check_invariants(&self) {
        use crate::database::file::area::Area;
        let (journal, layers) = (self.journal.lock(), self.versions.latest().layers());
        layers.check_invariants();
        let runs = layers.stored.iter().flat_map(|layer| layer.runs());
        let runs = std::collections::BTreeMap::from_iter(runs.map(|run| (run.id(), Area::of(run))));
        let room = self.storage.room.lock();
        let of_runs = runs.values().map(|area| &area.extents).chain(room.retired.iter().map(|run| &run.extents));
        let of_journal = [journal.header.log.extent(), journal.catalog_room.clone(), journal.spare_room.clone()];
        room.free.check_invariants(of_runs.flatten().cloned().chain(of_journal).collect());
    }

    /// The tail holds what the log does, so the log grows no further than this.
    pub(crate) fn most_log_bytes(&self) -> u64 {
        1 << (self.budget().capacity_bytes() / 16).clamp(256 << 10, 8 << 20).ilog2()
    }

    /// A larger commit writes runs of its own.
    pub(crate) fn most_logged_commit_bytes(&self) -> usize {
        (self.most_log_bytes() as usize / 4).min(512 << 10).min(2 * self.budget().settings().buffer_bytes)
    }

    /// Where new runs are written, which will add about `more_bytes` to the file. A run is a fixed share of the
    /// database, so that the catalog stays short as the file grows.
    pub(crate) fn shelf(&self, more_bytes: u64, density: Density) -> Arc<Shelf> {
        let (storage, layers) = (self.storage.clone(), self.versions.latest().layers());
        let least_bytes = 16 * self.budget().settings().own_file_bytes;
        let run_bytes = ((layers.stored_bytes() + more_bytes) / 64).clamp(least_bytes.max(2 << 10), 64 << 20);
        let begin_run = Box::new(move || storage.begin_run());
        Arc::new(Shelf::new(begin_run, layers.filter_key, (run_bytes, density), self.budget()))
    }

    /// For writing committed records again. The new runs keep the moments that validation may ask about.
    pub(crate) fn rewriting<'a>(&'a self, density: Density, stop: Stop<'a>) -> Writing<'a> {
        Writing { budget: self.budget(), shelf: self.shelf(0, density), pins: self.versions.pins(), stop }
    }
}
