//! The extents that hold one run, from when it is written until nobody can read it.
//!
//! ```text
//! being written    freed if it is dropped
//! listed           in the catalog, from some edition on
//! retired          left out of a later edition, and freed once no snapshot in any process has it
//! ```

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use memmap2::{Mmap, MmapOptions};
use parking_lot::Mutex;

use super::extents::{Extent, FreeExtents, PAGE_BYTES, len_of};
use super::keys::FileKey;
use super::locks::Edition;
use super::opened::{Naming, OpenFile};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::io::{BlockCache, RunSink, Sink, Source, past_the_end, random_bytes};
use crate::run::{Cipher, FrameReader, Run, RunLayout, Salt};

/// A smaller hole is left for a smaller run.
const LEAST_EXTENT_BYTES: u64 = 64 << 10;
/// A run takes up to so much ahead, so that two that are written at once do not interleave finely.
const MOST_TAKEN_AHEAD_BYTES: u64 = 4 << 20;

/// How a database reads its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileReads {
    /// With system calls, and through the block cache. A failing disk is an error.
    #[default]
    Plain,
    /// Through a memory mapping, which is faster. A disk that fails under it, or another program that cuts the file
    /// short, kills the process.
    Mapped,
}

/// A file with all that its runs share.
pub(crate) struct Storage {
    pub file: OpenFile,
    pub key: Option<FileKey>,
    pub room: Mutex<Room>,
    pub reads: FileReads,
    /// The latest, which reaches furthest.
    mapping: Mutex<Option<Arc<Mmap>>>,
    cache: BlockCache,
    pub budget: Budget,
}

pub(crate) struct Room {
    pub free: FreeExtents,
    pub retired: Vec<Retired>,
}

#[derive(Clone)]
pub(crate) struct Retired {
    pub extents: Vec<Extent>,
    /// Those that listed the run.
    pub editions: Range<Edition>,
    /// Alive while a snapshot of this handle has the run.
    pub run: Weak<Run>,
}

impl Storage {
    pub(crate) fn new(
        file: OpenFile,
        key: Option<FileKey>,
        reads: FileReads,
        cache: BlockCache,
        budget: &Budget,
    ) -> Arc<Self> {
        let room = Mutex::new(Room { free: FreeExtents::new(), retired: Vec::new() });
        Arc::new(Self { file, key, room, reads, mapping: Mutex::default(), cache, budget: budget.clone() })
    }

    pub(crate) fn cipher(&self, salt: &Salt) -> Cipher {
        Cipher::for_stored(self.key.as_ref().map(|key| &key.secret), salt)
    }

    /// Frees the retired runs that nobody reads any more.
    pub(crate) fn sweep(&self) {
        let Room { free, retired } = &mut *self.room.lock();
        let is_read_elsewhere =
            |editions: &Range<Edition>| self.file.naming == Naming::Named && self.file.locks.is_read(editions.clone());
        let unread =
            retired.extract_if(.., |retired| retired.run.strong_count() == 0 && !is_read_elsewhere(&retired.editions));
        unread.flat_map(|retired| retired.extents).for_each(|extent| free.give_back(extent));
    }

    pub(crate) fn begin_run(self: &Arc<Self>) -> Result<(Box<dyn RunSink>, Cipher)> {
        let area = self.new_area(random_bytes()?);
        let cipher = self.cipher(&area.salt);
        Ok((Box::new(area), cipher))
    }

    fn new_area(self: &Arc<Self>, salt: Salt) -> Area {
        self.sweep();
        Area {
            storage: self.clone(),
            salt,
            extents: Vec::new(),
            len: 0,
            first_edition: AtomicU64::new(0),
            mapping: None,
        }
    }

    /// A run that a catalog lists.
    pub(crate) fn open_run(self: &Arc<Self>, listed: Listed, layout: RunLayout) -> Result<Arc<Run>> {
        let Listed { salt, extents, first_edition } = listed;
        let first_edition = AtomicU64::new(first_edition.max(1));
        let area =
            Area { storage: self.clone(), salt, extents, len: layout.stored_bytes, first_edition, mapping: None };
        self.run_in(area, layout)
    }

    fn run_in(&self, area: Area, layout: RunLayout) -> Result<Arc<Run>> {
        let cipher = self.cipher(&area.salt);
        Ok(Arc::new(Run::open(FrameReader::new(Box::new(area).into_source()?, cipher), layout, &self.budget)))
    }

    /// The same bytes in the lowest extents that are free. Frames are bound to their run, and not to the file.
    pub(crate) fn copy_run(self: &Arc<Self>, run: &Run, piece_bytes: usize) -> Result<Arc<Run>> {
        let (old, mut piece) = (Area::of(run), Vec::new());
        let mut new = self.new_area(old.salt);
        new.take(old.len, PAGE_BYTES);
        for offset in (0..old.len).step_by(piece_bytes) {
            old.read_into(offset, piece_bytes.min((old.len - offset) as usize), &mut piece)?;
            new.append(&piece)?;
        }
        self.run_in(new, run.layout().clone())
    }

    fn mapping_up_to(&self, end: u64) -> Result<Arc<Mmap>> {
        let mut latest = self.mapping.lock();
        if let Some(mapping) = latest.as_ref().filter(|mapping| mapping.len() as u64 >= end) {
            return Ok(mapping.clone());
        }
        #[allow(unsafe_code)]
        // SAFETY: only the extents of a run that is open are read through it. Those are inside the file, and no process
        // that keeps to the locks writes or frees them meanwhile. Every frame is copied before it is checked.
        let mapping = unsafe { MmapOptions::new().len((2 * end).max(64 << 20) as usize).map(&*self.file.handle) };
        let mapping = mapping.map_err(|error| self.file.failed("map", error))?;
        Ok(latest.insert(Arc::new(mapping)).clone())
    }
}

/// What a catalog says of an [`Area`].
pub(crate) struct Listed {
    pub salt: Salt,
    pub extents: Vec<Extent>,
    pub first_edition: Edition,
}

pub(crate) struct Area {
    storage: Arc<Storage>,
    pub salt: Salt,
    pub extents: Vec<Extent>,
    len: u64,
    /// 0 until a header may name it.
    pub first_edition: AtomicU64,
    mapping: Option<Arc<Mmap>>,
}

impl Area {
    pub(crate) fn of(run: &Run) -> &Self {
        (run.source() as &dyn Any).downcast_ref().expect("a stored layer has only runs of its own file")
    }

    pub(crate) fn end(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end).max().unwrap_or(0)
    }

    pub(crate) fn room_bytes(&self) -> u64 {
        self.extents.iter().map(len_of).sum()
    }

    /// The stretches of the file that hold `len` of its bytes from `offset` on.
    #[inline]
    fn places(&self, mut offset: u64, mut len: u64) -> impl Iterator<Item = Extent> {
        let place = move |extent: &Extent| {
            let start = extent.end.min(extent.start.saturating_add(offset));
            let place = start..extent.end.min(start + len);
            (offset, len) = (offset - (start - extent.start), len - len_of(&place));
            (len > 0 || !place.is_empty()).then_some(place)
        };
        self.extents.iter().map_while(place).filter(|place| !place.is_empty())
    }

    /// Takes extents until it has room for `bytes` in all.
    fn take(&mut self, bytes: u64, least_extent_bytes: u64) {
        let mut room = self.storage.room.lock();
        while let Some(lacking @ 1..) = bytes.checked_sub(self.room_bytes()) {
            let extent =
                room.free.take(lacking.min(least_extent_bytes), lacking.max(self.len.min(MOST_TAKEN_AHEAD_BYTES)));
            match self.extents.last_mut().filter(|last| last.end == extent.start) {
                Some(last) => last.end = extent.end,
                None => self.extents.push(extent),
            }
        }
    }
}

impl Sink for Area {
    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        let len = bytes.len() as u64;
        self.take(self.len + len, LEAST_EXTENT_BYTES);
        for place in self.places(self.len, len) {
            self.storage
                .file
                .write_ahead(place.start, bytes.split_off(..len_of(&place) as usize).unwrap_or_default())?;
        }
        self.len += len;
        Ok(())
    }
}

impl RunSink for Area {
    fn into_source(mut self: Box<Self>) -> Result<Box<dyn Source>> {
        let used = self.len.next_multiple_of(PAGE_BYTES);
        let (kept, unused): (_, Vec<_>) =
            (self.places(0, used).collect(), self.places(used, self.room_bytes()).collect());
        self.extents = kept;
        unused.into_iter().for_each(|extent| self.storage.room.lock().free.give_back(extent));
        if self.storage.reads == FileReads::Mapped {
            self.mapping = Some(self.storage.mapping_up_to(self.end())?);
        }
        Ok(self)
    }
}

impl Source for Area {
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self.addressable(offset, len) {
            Some(bytes) => Ok(bytes),
            None => self.read_into(offset, len, scratch).map(|()| &scratch[..]),
        }
    }

    fn read_into(&self, offset: u64, len: usize, out: &mut Vec<u8>) -> Result<()> {
        if let Some(bytes) = self.addressable(offset, len) {
            bytes.clone_into(out);
            return Ok(());
        } else if offset.saturating_add(len as u64) > self.len {
            return Err(self.locate(0, past_the_end()));
        }
        out.resize(len, 0);
        let mut rest = &mut out[..];
        self.places(offset, len as u64).try_for_each(|place| {
            self.storage.file.read(place.start, rest.split_off_mut(..len_of(&place) as usize).unwrap_or_default())
        })
    }

    #[inline]
    fn addressable(&self, offset: u64, len: usize) -> Option<&[u8]> {
        let mapping = self.mapping.as_ref().filter(|_| offset.saturating_add(len as u64) <= self.len)?;
        let place = self.places(offset, len as u64).next().filter(|place| len_of(place) == len as u64)?;
        mapping.get(place.start as usize..place.end as usize)
    }

    #[inline]
    fn cache(&self) -> Option<&BlockCache> {
        Some(&self.storage.cache)
    }

    fn locate(&self, offset: u64, error: Error) -> Error {
        self.storage.file.locate(self.places(offset, 1).next().map_or(0, |place| place.start), error)
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        if *self.first_edition.get_mut() == 0 {
            let mut room = self.storage.room.lock();
            self.extents.drain(..).for_each(|extent| room.free.give_back(extent));
        }
    }
}

impl Retired {
    /// For a run that `edition` is the first to leave out.
    pub(crate) fn of(run: &Arc<Run>, edition: Edition) -> Self {
        let area = Area::of(run);
        Self {
            extents: area.extents.clone(),
            editions: area.first_edition.load(Relaxed)..edition,
            run: Arc::downgrade(run),
        }
    }
}
