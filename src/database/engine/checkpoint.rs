//! Beginning a new edition of the file: after a merge, or at a checkpoint, which also empties the log.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::journal::{Journal, show_commits};
use super::liveness::Liveness;
use super::state::Engine;
use super::versions::State;
use crate::database::file::area::{Area, Retired};
use crate::database::file::catalog::{Catalog, Counters, room_for_catalog};
use crate::database::file::disk::Barrier;
use crate::database::file::extents::{Extent, len_of};
use crate::database::file::header::{Header, Place};
use crate::database::file::locks::CommitNumber;
use crate::database::file::log::Log;
use crate::error::{Error, Result};
use crate::io::random_bytes;
use crate::records::{CommittedLayers, Density, LayerWriter, OldDeletions, Sources, StoredLayer};

const LEAST_LOG_BYTES: u64 = 64 << 10;

pub(crate) enum Failure {
    /// The file is as it was.
    Harmless(Error),
    /// The change may be durable or not, so the handle makes no more.
    Unknown(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Harmless(error)
    }
}

impl Failure {
    pub(crate) fn into_error(self) -> Error {
        let (Self::Harmless(error) | Self::Unknown(error)) = self;
        error
    }
}

/// Where the log goes at a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextLog {
    /// It stays, unless this opening has written enough to deserve a larger one.
    AsNeeded,
    /// It takes up to so many bytes, and moves as low in the file as it can. So does the catalog.
    Lowest { most_bytes: u64 },
}

impl Engine {
    /// Stores `state`, with its tail as runs and `added` on top of those. The caller then publishes it.
    pub(crate) fn checkpoint(
        &self,
        journal: &mut Journal,
        state: &mut State,
        added: Vec<StoredLayer>,
        next_log: NextLog,
    ) -> Result<(), Failure> {
        self.file().check_is_sound()?;
        let added: Vec<_> = self.store_tail(&state.layers)?.into_iter().chain(added).collect();
        let added_bytes = added.iter().map(StoredLayer::bytes).sum();
        let layers = state.layers.with_tail_stored(added);
        let (old, mut place) = (journal.header.log, journal.header.log);
        if !self.is_nameless() {
            let salt = random_bytes()?;
            let extent = self.room_for_log(journal, next_log)?;
            place = Place { offset: extent.start, len: len_of(&extent), salt };
        }
        let free = |unused: Place| {
            if old.extent() != place.extent() {
                self.storage.room.lock().free.give_back(unused.extent());
            }
        };
        let begun = Log::new(place, &self.storage).map_err(Failure::Harmless).and_then(|log| {
            if next_log != NextLog::AsNeeded {
                self.storage.room.lock().free.give_back(std::mem::take(&mut journal.spare_room));
            }
            self.begin_edition(journal, &layers, (state.commit, state.counters), place).map(|()| log)
        });
        let log = begun.inspect_err(|failure| {
            if matches!(failure, Failure::Harmless(_)) {
                free(place)
            }
        })?;
        free(old);
        state.layers = layers;
        journal.begin_log(log, state);
        self.note_added(added_bytes);
        Ok(())
    }

    /// A checkpoint of the last commit.
    pub(crate) fn empty_log(&self, next_log: NextLog) -> Result<()> {
        let (mut journal, latest) = (self.journal.lock(), self.versions.latest());
        let mut state = latest.state();
        self.checkpoint(&mut journal, &mut state, Vec::new(), next_log).map_err(Failure::into_error)?;
        latest.replace_layers(state.layers);
        Ok(())
    }

    /// Puts `after` in the place of the `before` oldest stored layers, which have the same records. The caller has the
    /// turn for upkeep, so those are still there.
    pub(super) fn replace_stored(&self, before: usize, after: Vec<StoredLayer>, forgotten: u64) -> Result<()> {
        let (mut journal, latest) = (self.journal.lock(), self.versions.latest());
        // Readers in other processes take the new layers at once, so they must see the drop that let runs go.
        self.file().check_is_sound()?;
        journal.sync_log(&self.storage, latest.commit).inspect_err(|_| self.file().mark_broken())?;
        let old = latest.layers();
        let mut layers = old.with_stored([&after, &old.stored[before..]].concat());
        layers.forgotten = layers.forgotten.max(forgotten);
        let (at_log_start, log) = ((journal.header.commit, journal.counters), journal.header.log);
        self.begin_edition(&mut journal, &layers, at_log_start, log).map_err(Failure::into_error)?;
        latest.replace_layers(layers);
        Ok(())
    }

    pub(crate) fn store_tail(&self, layers: &CommittedLayers) -> Result<Option<StoredLayer>> {
        if !layers.has_tail() {
            return Ok(None);
        }
        let (sources, liveness) = (Sources::tail_of(layers, self.budget()), Liveness::new(layers));
        let mut writer = LayerWriter::new(&self.rewriting(Density::Plain, &|| Ok(())), layers.moment)?;
        for space in sources.spaces()? {
            if !liveness.is_dead(space)? {
                writer.copy(&sources, space, OldDeletions::Kept)?;
            }
        }
        writer.finish()
    }

    /// The extent that the log has, or a new one.
    fn room_for_log(&self, journal: &Journal, next_log: NextLog) -> Result<Extent> {
        let present = journal.header.log.extent();
        let bytes = match next_log {
            NextLog::AsNeeded => {
                (4 * journal.wanted_log_bytes).next_power_of_two().min(self.most_log_bytes()).max(len_of(&present))
            }
            NextLog::Lowest { most_bytes } => len_of(&present).min(most_bytes),
        };
        let bytes = bytes.max(LEAST_LOG_BYTES);
        let is_lower_free = || self.storage.room.lock().free.lowest(bytes) < present.start;
        if bytes == len_of(&present) && (next_log == NextLog::AsNeeded || !is_lower_free()) {
            return Ok(present);
        }
        self.take_filled(bytes).or_else(|error| if present.is_empty() { Err(error) } else { Ok(present) })
    }

    fn take_filled(&self, bytes: u64) -> Result<Extent> {
        self.storage.sweep();
        let extent = self.storage.room.lock().free.take(bytes, bytes);
        let filled = self.file().fill_with_zeros(&extent);
        filled.inspect_err(|_| self.storage.room.lock().free.give_back(extent.clone())).map(|()| extent)
    }

    /// Writes a catalog of `layers`, and a header that names it.
    fn begin_edition(
        &self,
        journal: &mut Journal,
        layers: &CommittedLayers,
        (commit, counters): (CommitNumber, Counters),
        log: Place,
    ) -> Result<(), Failure> {
        self.file().check_is_sound()?;
        let (edition, before) = (journal.header.edition + 1, self.versions.latest().layers());
        let runs_of = |layers: &CommittedLayers| {
            BTreeMap::from_iter(layers.stored.iter().flat_map(StoredLayer::runs).map(|run| (run.id(), run.clone())))
        };
        let listed = runs_of(layers);
        let retiring: Vec<_> = runs_of(&before)
            .iter()
            .filter(|(id, _)| !listed.contains_key(id))
            .map(|(_, run)| Retired::of(run, edition))
            .collect();
        let list = || {
            listed
                .values()
                .for_each(|run| _ = Area::of(run).first_edition.compare_exchange(0, edition, Relaxed, Relaxed))
        };
        let mut header = Header { edition, commit, log, ..journal.header };
        if self.is_nameless() {
            list();
        } else {
            self.storage.sweep();
            let retired = [&self.storage.room.lock().retired[..], &retiring].concat();
            header.catalog =
                self.write_catalog(journal, &Catalog { counters, retired, layers: layers.stored.to_vec() }, edition)?;
            self.file().sync(Barrier::BeforeHeader)?;
            self.file().check_is_in_place()?;
            list();
            let written = header.write(self.file(), || show_commits(&self.storage, commit));
            written.inspect_err(|_| self.file().mark_broken()).map_err(Failure::Unknown)?;
            std::mem::swap(&mut journal.catalog_room, &mut journal.spare_room);
            // A failure is ignored: the spare room matters only if the disk is full when the next catalog is written.
            let _ = self.keep_spare_room(journal, len_of(&journal.catalog_room));
        }
        journal.header = header;
        self.storage.room.lock().retired.extend(retiring);
        Ok(())
    }

    /// Writes it to the spare room.
    fn write_catalog(&self, journal: &mut Journal, catalog: &Catalog, edition: u64) -> Result<Place> {
        let salt = random_bytes()?;
        let frame = catalog.encode(&self.storage, &salt, edition)?;
        self.keep_spare_room(journal, room_for_catalog(frame.len() as u64))?;
        let place = Place { offset: journal.spare_room.start, len: frame.len() as u64, salt };
        self.file().write(place.offset, &frame).map(|()| place)
    }

    fn keep_spare_room(&self, journal: &mut Journal, bytes: u64) -> Result<()> {
        if len_of(&journal.spare_room) < bytes {
            let smaller = std::mem::replace(&mut journal.spare_room, self.take_filled(bytes)?);
            self.storage.room.lock().free.give_back(smaller);
        }
        Ok(())
    }

    /// Records that layers were added. Upkeep starts later, once the caller has let go of the journal.
    fn note_added(&self, bytes: u64) {
        self.upkeep.added_bytes.fetch_add(bytes, Relaxed);
        self.upkeep.needs_survey.fetch_or(bytes > 0, Relaxed);
    }
}
