//! One commit of the database, as the base under a transaction's records.
//!
//! Whatever the records do not answer comes here, so this is where a serializable transaction notes its [reads]:
//!
//! ```text
//! get plums         the records have nothing    read from the file, and noted
//! put plums, get    the records answer          not noted: the commit compares written keys anyway
//! scan, limit 2     the page ends at figs       noted up to figs, however far the cursor read ahead
//! ```

pub(super) mod reads;

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::reads::{Read, Reads};
use super::engine::versions::Version;
use super::file::locks::EditionPin;
use super::shared::Shared;
use crate::budget::Budget;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Base, CommittedLayers, Gap, KeyRange, Space, View};
use crate::registry::RegistryUse;
use crate::run::Direction;

/// A reader tells the engine of so many layers that it has passed at a time, so that readers seldom share a counter.
const PASSED_LAYERS_TOLD_TOGETHER: u64 = 256;
/// Opening a cursor on a layer costs as much as so many lookups in its filter.
const PASSES_FOR_A_CURSOR: u64 = 4;

/// Whether the commit validates what is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Noting {
    Nothing,
    Reads,
}

pub(super) struct Committed {
    pub begun: Arc<Begun>,
    noting: Noting,
}

/// What a transaction shares with all its snapshots.
pub(super) struct Begun {
    /// What is read through this directly is not noted.
    pub version: Arc<Version>,
    _pin: Option<EditionPin>,
    pub reads: Reads,
    pub registry: RegistryUse,
    passed_layers: AtomicU64,
    /// Last, since it may be the last handle.
    pub database: Arc<Shared>,
}

impl Deref for Committed {
    type Target = Begun;

    fn deref(&self) -> &Begun {
        &self.begun
    }
}

impl Committed {
    pub(super) fn begin(database: Arc<Shared>, budget: &Budget, noting: Noting) -> Result<Arc<Self>> {
        let (version, _pin) = database.engine.begin()?;
        database.engine.readers.fetch_add(1, Relaxed);
        let (reads, registry) = (Reads::new(budget), RegistryUse::new(database.registry.clone()));
        let begun = Begun { version, _pin, reads, registry, passed_layers: AtomicU64::new(0), database };
        Ok(Arc::new(Self { begun: Arc::new(begun), noting }))
    }

    pub(super) fn noting_reads(&self) -> Arc<Self> {
        Arc::new(Self { begun: self.begun.clone(), noting: Noting::Reads })
    }

    /// The database under `view`.
    #[inline]
    pub(super) fn under(view: &View) -> Result<&Self> {
        let committed = view.base().and_then(|base| (base as &dyn Any).downcast_ref());
        committed.ok_or_else(|| Error::new(ErrorKind::InvalidHandle, "the handle belongs to a database"))
    }

    /// The transaction has committed or aborted. Its snapshots go on reading.
    pub(super) fn end(&self) {
        self.reads.end();
        self.registry.abandon_created(&self.database.family);
    }

    #[inline]
    fn note(&self, space: Space, read: Read<'_>) {
        if self.notes_scans() {
            self.reads.note(space, read);
        }
    }

    #[inline]
    fn count_passed(&self, layers: u64) {
        if layers > 0 && self.passed_layers.fetch_add(layers, Relaxed) >= PASSED_LAYERS_TOLD_TOGETHER {
            self.database.engine.note_passed_layers(self.passed_layers.swap(0, Relaxed));
        }
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        self.database.engine.readers.fetch_sub(1, Relaxed);
        if let passed @ 1.. = *self.passed_layers.get_mut() {
            self.database.engine.note_passed_layers(passed);
        }
    }
}

impl Base for Committed {
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool> {
        self.note(space, Read::Key(key));
        let found = self.version.with_layers(|layers| layers.get(space, key, out))?;
        self.count_passed(found.passed_layers);
        Ok(found.is_present)
    }

    fn layers(&self) -> Arc<CommittedLayers> {
        self.version.layers()
    }

    fn note_passed_layers(&self, layers: u64) {
        self.count_passed(layers * PASSES_FOR_A_CURSOR);
    }

    fn gap_around(&self, flat_key: &[u8], direction: Direction) -> Option<Gap> {
        self.database.engine.versions.gap_around(&self.version, flat_key, direction)
    }

    fn note_gap(&self, gap: Gap) {
        let engine = &self.database.engine;
        // A later version is read to note a gap, and only the writer can be sure that its runs are still there.
        if engine.is_writable || engine.versions.latest().moment == self.version.moment {
            engine.versions.note_gap(&self.version, gap, self.database.budget());
        }
    }

    fn notes_scans(&self) -> bool {
        self.noting == Noting::Reads && self.database.is_writable
    }

    fn note_scanned(&self, space: Space, covered: &KeyRange) {
        self.note(space, Read::Range(covered));
    }
}
