//! Starting an engine on a file of format 2, or on an empty one.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use super::checkpoint::{Failure, NextLog};
use super::journal::{Journal, Taking};
use super::state::{Engine, Upkeep};
use super::versions::{State, Versions, WrittenKeys};
use crate::budget::{Budget, Stop};
use crate::database::file::area::{Area, FileReads, Retired, Storage};
use crate::database::file::catalog::{Catalog, Counters, room_for_catalog};
use crate::database::file::disk::Barrier;
use crate::database::file::extents::{PAGE_BYTES, len_of};
use crate::database::file::header::Header;
use crate::database::file::keys::{FileKey, SecretKey, filter_key};
use crate::database::file::locks::CommitNumber;
use crate::database::file::log::Scrutiny;
use crate::database::file::opened::{Naming, OpenFile};
use crate::error::{ErrorKind, Result};
use crate::io::{BlockCache, random_bytes};
use crate::records::{CommittedLayers, Density, LayerWriter, StoredLayer, Writing};

#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub budget: &'a Budget,
    pub cache_bytes: u64,
    pub reads: FileReads,
    pub key: Option<&'a SecretKey>,
}

/// The newest of the headers that `key` opens, and the file's key. After a crash in a change of key, that is either.
pub(crate) fn unlock(
    file: &OpenFile,
    headers: &[Header],
    key: Option<&SecretKey>,
) -> Result<(Header, Option<FileKey>)> {
    let newest = headers[0];
    match (newest.wrapped_key, key) {
        (None, None) => Ok((newest, None)),
        (None, Some(_)) => Err(file.refusal(ErrorKind::WrongKey, "is not encrypted, and a key was given for it")),
        (Some(_), None) => Err(file.refusal(ErrorKind::MissingKey, "is encrypted, and no key was given for it")),
        (Some(_), Some(key)) => {
            let mut alike = headers.iter().filter(|header| header.edition == newest.edition);
            let opened = alike.find_map(|header| Some((*header, Some(FileKey::unwrap(&header.wrapped_key?, key)?))));
            opened.ok_or_else(|| file.refusal(ErrorKind::WrongKey, "is encrypted under another key"))
        }
    }
}

impl Engine {
    fn new(
        file: OpenFile,
        (header, key): (Header, Option<FileKey>),
        setup: Setup<'_>,
        is_writable: bool,
    ) -> Result<Arc<Self>> {
        let layers = CommittedLayers::new(Vec::new(), filter_key(key.as_ref(), &header.file_id));
        let storage =
            Storage::new(file, key, setup.reads, BlockCache::new(setup.cache_bytes, setup.budget)?, setup.budget);
        Ok(Arc::new(Self {
            versions: Versions::new(State { commit: 0, counters: Default::default(), layers }),
            journal: Mutex::new(Journal::new(header, setup.key.cloned(), &storage)?),
            storage,
            is_writable,
            may_have_deferred: false.into(),
            upkeep: Upkeep::default(),
            readers: AtomicUsize::new(0),
        }))
    }

    /// Makes a database of an empty file, whose writer the caller has become unless it is nameless.
    pub(crate) fn create(file: OpenFile, setup: Setup<'_>) -> Result<Arc<Self>> {
        let key = setup.key.map(|_| FileKey::generate()).transpose()?;
        let wrapped_key = key.as_ref().zip(setup.key).map(|(own, given)| own.wrap(given)).transpose()?;
        let header = Header { file_id: random_bytes()?, wrapped_key, edition: 1, ..Header::default() };
        let engine = Self::new(file, (header, key), setup, true)?;
        if engine.file().naming != Naming::Nameless {
            header.write(engine.file(), || engine.hide_later_commits())?;
        }
        Ok(engine)
    }

    /// For the file's writer. It reads the catalog and the log, and syncs what it found there.
    pub(crate) fn recover(file: OpenFile, headers: &[Header], setup: Setup<'_>) -> Result<Arc<Self>> {
        let unlocked = unlock(&file, headers, setup.key)?;
        let engine = Self::new(file, unlocked, setup, true)?;
        let (storage, mut journal) = (&engine.storage, engine.journal.lock());
        let Catalog { counters, retired, layers } = Catalog::read(storage, &journal.header.catalog, &[])?;
        engine.claim_room(&mut journal, &layers, retired)?;
        let layers = engine.versions.latest().layers().with_stored(layers);
        let mut state = State { commit: journal.header.commit, counters, layers };
        journal.counters = counters;
        journal.replay(storage, &mut state, Taking::All, Scrutiny::Full)?;
        journal.log.secure(&storage.file)?;
        if headers != [journal.header; 2] {
            engine.mend_headers(&journal.header)?;
        }
        engine.versions.publish(state, WrittenKeys::Unknown, setup.budget);
        drop(journal);
        engine.hide_later_commits().map(|()| engine)
    }

    /// For a handle that only reads. It has no version until it has [caught up](Engine::begin).
    pub(crate) fn follow(file: OpenFile, unlocked: (Header, Option<FileKey>), setup: Setup<'_>) -> Result<Arc<Self>> {
        let header = Header { file_id: unlocked.0.file_id, wrapped_key: unlocked.0.wrapped_key, ..Header::default() };
        let engine = Self::new(file, (header, unlocked.1), setup, false)?;
        engine.begin().map(|_| engine)
    }

    /// Gives a database that was just created its contents, as of `commit`. `write` adds the records, and `bytes` is
    /// about their size, which decides how large the runs are.
    pub(crate) fn fill(
        &self,
        (commit, counters): (CommitNumber, Counters),
        (bytes, density): (u64, Density),
        stop: Stop<'_>,
        write: impl FnOnce(&mut LayerWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        let writing = Writing { budget: self.budget(), shelf: self.shelf(bytes, density), pins: Vec::new(), stop };
        let mut writer = LayerWriter::new(&writing, 0)?;
        write(&mut writer)?;
        let (layer, mut state) = (writer.finish()?, State { commit, counters, ..self.versions.latest().state() });
        stop()?;
        let stored = self.checkpoint(&mut self.journal.lock(), &mut state, Vec::from_iter(layer), NextLog::AsNeeded);
        stored.map_err(Failure::into_error).map(|()| self.versions.publish(state, WrittenKeys::Unknown, self.budget()))
    }

    fn hide_later_commits(&self) -> Result<()> {
        let hidden = self.file().locks.hide_commits_after(self.versions.latest().commit);
        hidden.map_err(|error| self.file().failed("lock", error))
    }

    /// Writes only a copy that differs, since the other may be the only sound one.
    fn mend_headers(&self, header: &Header) -> Result<()> {
        let (file, right) = (self.file(), header.encode());
        for offset in [0, PAGE_BYTES] {
            let mut found = vec![0; right.len()];
            if file.read(offset, &mut found).is_err() || found != right {
                file.write(offset, &right)?;
            }
        }
        file.sync(Barrier::Header)
    }

    /// Takes out of the free room all that the header and the catalog name.
    fn claim_room(&self, journal: &mut Journal, layers: &[StoredLayer], retired: Vec<Retired>) -> Result<()> {
        let (Header { catalog, log, .. }, mut room) = (journal.header, self.storage.room.lock());
        journal.catalog_room = catalog.offset..catalog.offset + room_for_catalog(catalog.len);
        let mut runs: Vec<_> = layers.iter().flat_map(StoredLayer::runs).collect();
        runs.sort_unstable_by_key(|run| run.id());
        runs.dedup_by_key(|run| run.id());
        let named = runs
            .iter()
            .flat_map(|run| Area::of(run).extents.clone())
            .chain([journal.catalog_room.clone(), log.extent()]);
        for extent in named {
            if room.free.claim(&extent).iter().map(len_of).sum::<u64>() != len_of(&extent) {
                return Err(self.file().damaged(extent.start, "the catalog gives these bytes two uses"));
            }
        }
        // One that nobody reads may have been freed and used again since.
        for retired in retired.into_iter().filter(|retired| self.file().locks.is_read(retired.editions.clone())) {
            let extents = retired.extents.iter().flat_map(|extent| room.free.claim(extent)).collect();
            room.retired.push(Retired { extents, ..retired });
        }
        let spare_bytes = len_of(&journal.catalog_room);
        journal.spare_room = room.free.take(spare_bytes, spare_bytes);
        Ok(())
    }
}
