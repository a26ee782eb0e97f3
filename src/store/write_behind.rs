//! Takes the file writes of a large commit off its thread.
//!
//! redb writes each 4 KiB page with a call of its own, once when it is evicted and again when it has worked out its
//! checksum, and syncs them all at the end. This backend collects the pages, and other threads write them in runs and
//! start syncing early. A checksum is stored in the page above, so most pages come back unchanged and are skipped.
//!
//! Only the header makes pages reachable, so their order does not matter: a write to the header, a sync and a resize
//! each wait until all pages before them are written, and then pass straight through.

use std::io;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex, MutexGuard};
use redb::{BackendError, StorageBackend};

const PAGE_BYTES: u64 = 4 << 10;
const BATCH_BYTES: usize = 512 << 10;
const LEAST_SYNCED_BYTES: u64 = 8 << 20;

type Outcome<T = ()> = Result<T, BackendError>;

#[derive(Clone, Debug)]
pub(super) struct WriteBehind(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    file: Box<dyn StorageBackend>,
    is_on: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
    /// Locked by the writing thread for as long as it runs.
    written: Mutex<PageSet>,
}

/// The two passes that redb makes over the pages of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    Building,
    Checksumming,
}

/// A bit for each page, in words that are keyed by their position.
#[derive(Debug, Default)]
struct PageSet(HashMap<u64, u64>);

impl PageSet {
    fn insert(&mut self, pages: Range<u64>) {
        pages.for_each(|page| *self.0.entry(page / 64).or_default() |= 1 << (page % 64));
    }

    fn contains(&self, mut pages: Range<u64>) -> bool {
        pages.all(|page| self.0.get(&(page / 64)).is_some_and(|word| word >> (page % 64) & 1 == 1))
    }
}

#[derive(Debug, Default)]
struct State {
    filling: Batch,
    /// Handed over, and not yet taken by the writing thread.
    ready: Option<Batch>,
    spare: Batch,
    /// The pages of `filling`, and of the batch that was handed over until it is written.
    filling_pages: HashSet<u64>,
    flying_pages: HashSet<u64>,
    unsynced_bytes: u64,
    is_syncing: bool,
    is_ending: bool,
    failure: Option<io::Error>,
}

#[derive(Debug, Default)]
struct Batch {
    bytes: Vec<u8>,
    writes: Vec<Write>,
}

/// An offset in the file, and where in its batch the bytes are.
type Write = (u64, Range<usize>);

fn pages(offset: u64, len: usize) -> Range<u64> {
    offset / PAGE_BYTES..(offset + len as u64).div_ceil(PAGE_BYTES)
}

impl Batch {
    /// Writes adjacent pages with one call, and returns how many bytes that took. `run` is scratch space.
    ///
    /// Only a page that this commit has `written` may be skipped: after a failed sync, the system can show bytes that
    /// the disk does not have.
    fn write(&mut self, file: &dyn StorageBackend, written: &mut PageSet, run: &mut Vec<u8>) -> Outcome<u64> {
        self.writes.sort_unstable_by_key(|(offset, _)| *offset);
        let is_adjacent = |left: &Write, right: &Write| left.0 + left.1.len() as u64 == right.0;
        let is_repeat = |(offset, range): &Write| written.contains(pages(*offset, range.len()));
        let (repeats, mut changed): (Vec<_>, Vec<_>) = self.writes.drain(..).partition(is_repeat);
        for writes in repeats.chunk_by(is_adjacent) {
            run.resize(writes.iter().map(|(_, range)| range.len()).sum(), 0);
            file.read(writes[0].0, run)?;
            let differs = |(offset, range): &&Write| {
                run[(offset - writes[0].0) as usize..][..range.len()] != self.bytes[range.clone()]
            };
            changed.extend(writes.iter().filter(differs).cloned());
        }
        changed.chunk_by(is_adjacent).try_fold(0, |total, writes| {
            run.clear();
            writes.iter().for_each(|(_, range)| run.extend_from_slice(&self.bytes[range.clone()]));
            file.write(writes[0].0, run)?;
            written.insert(pages(writes[0].0, run.len()));
            Ok(total + run.len() as u64)
        })
    }
}

impl State {
    fn check(&self) -> Outcome {
        self.failure.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string()).into()))
    }

    fn note(&mut self, outcome: Outcome) {
        match outcome {
            Ok(()) => {}
            Err(BackendError::Io(error)) => _ = self.failure.get_or_insert(error),
            Err(other) => _ = self.failure.get_or_insert(io::Error::other(other.to_string())),
        }
    }
}

impl WriteBehind {
    /// Two batches, and one run being put together.
    pub(super) const MEMORY_BYTES: usize = 4 * BATCH_BYTES;

    pub(super) fn new(file: impl StorageBackend) -> Self {
        let (is_on, state, written) = (AtomicBool::new(false), Mutex::default(), Mutex::default());
        Self(Arc::new(Shared { file: Box::new(file), is_on, state, changed: Condvar::new(), written }))
    }

    /// Runs `work`. An error means that pages which redb takes for written may not be.
    pub(super) fn during<T>(&self, pass: Pass, work: impl FnOnce() -> T) -> io::Result<T> {
        struct End<'a>(&'a Shared);

        impl Drop for End<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                let _ = self.0.drain(&mut state);
                state.is_ending = true;
                self.0.is_on.store(false, Ordering::Release);
                self.0.changed.notify_all();
            }
        }

        let shared = &*self.0;
        *shared.state.lock() = State::default();
        if pass == Pass::Building {
            *shared.written.lock() = PageSet::default();
        }
        let result = std::thread::scope(|scope| {
            let _end = End(shared);
            let spawn = |work: fn(&Shared)| {
                std::thread::Builder::new()
                    .name("overspill-write".into())
                    .spawn_scoped(scope, move || work(shared))
                    .is_ok()
            };
            shared.is_on.store(spawn(Shared::sync_early) && spawn(Shared::write_batches), Ordering::Release);
            work()
        });
        if pass == Pass::Checksumming {
            *shared.written.lock() = PageSet::default();
        }
        std::mem::take(&mut *shared.state.lock()).failure.map_or(Ok(result), Err)
    }

    /// For a call that must come after every write so far.
    fn settled(&self) -> Outcome<&dyn StorageBackend> {
        if self.0.is_on.load(Ordering::Acquire) {
            let mut state = self.0.state.lock();
            self.0.drain(&mut state)?;
            // The system reports a failed write to one sync only, so an early one must not run beside redb's.
            self.0.changed.wait_while(&mut state, |state| state.is_syncing);
            state.unsynced_bytes = 0;
            state.check()?;
        }
        Ok(&*self.0.file)
    }
}

impl Shared {
    fn hand_over(&self, state: &mut MutexGuard<'_, State>) {
        self.changed.wait_while(state, |state| !state.flying_pages.is_empty());
        if !state.filling_pages.is_empty() {
            let state = &mut **state;
            state.ready = Some(std::mem::replace(&mut state.filling, std::mem::take(&mut state.spare)));
            std::mem::swap(&mut state.filling_pages, &mut state.flying_pages);
            self.changed.notify_all();
        }
    }

    fn drain(&self, state: &mut MutexGuard<'_, State>) -> Outcome {
        while !(state.filling_pages.is_empty() && state.flying_pages.is_empty()) {
            self.hand_over(state);
        }
        state.check()
    }

    fn write_batches(&self) {
        let (mut written, mut state, mut run) = (self.written.lock(), self.state.lock(), Vec::new());
        loop {
            self.changed.wait_while(&mut state, |state| !state.is_ending && state.ready.is_none());
            let Some(mut batch) = state.ready.take() else { return };
            let outcome = MutexGuard::unlocked(&mut state, || batch.write(&*self.file, &mut written, &mut run));
            let outcome = outcome.map(|bytes| state.unsynced_bytes += bytes);
            state.note(outcome);
            batch.bytes.clear();
            state.spare = batch;
            state.flying_pages.clear();
            self.changed.notify_all();
        }
    }

    fn sync_early(&self) {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while(&mut state, |state| !state.is_ending && state.unsynced_bytes < LEAST_SYNCED_BYTES);
            if state.is_ending || state.failure.is_some() {
                return;
            }
            let bytes = state.unsynced_bytes;
            state.is_syncing = true;
            let synced = MutexGuard::unlocked(&mut state, || self.file.sync_data());
            state.note(synced);
            (state.is_syncing, state.unsynced_bytes) = (false, state.unsynced_bytes - bytes);
            self.changed.notify_all();
        }
    }
}

impl StorageBackend for WriteBehind {
    fn write(&self, offset: u64, data: &[u8]) -> Outcome {
        if offset < PAGE_BYTES {
            return self.settled()?.write(offset, data);
        }
        let mut state = self.0.is_on.load(Ordering::Acquire).then(|| self.0.state.lock());
        let Some(state) = state.as_mut().filter(|state| !state.is_ending) else {
            return self.0.file.write(offset, data);
        };
        // A batch is written in the file's order, so it must not have a page twice.
        let is_repeat = pages(offset, data.len()).any(|page| state.filling_pages.contains(&page));
        if is_repeat || state.filling.bytes.len() + data.len() > BATCH_BYTES {
            self.0.hand_over(state);
        }
        let Batch { bytes, writes } = &mut state.filling;
        writes.push((offset, bytes.len()..bytes.len() + data.len()));
        bytes.extend_from_slice(data);
        state.filling_pages.extend(pages(offset, data.len()));
        state.check()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome {
        if self.0.is_on.load(Ordering::Acquire) {
            let mut state = self.0.state.lock();
            let is_held = |page| state.filling_pages.contains(&page) || state.flying_pages.contains(&page);
            if pages(offset, out.len()).any(is_held) { self.0.drain(&mut state) } else { state.check() }?;
        }
        self.0.file.read(offset, out)
    }

    fn len(&self) -> Outcome<u64> {
        self.0.file.len()
    }

    fn set_len(&self, len: u64) -> Outcome {
        self.settled()?.set_len(len)
    }

    fn sync_data(&self) -> Outcome {
        self.settled()?.sync_data()
    }

    fn close(&self) -> Outcome {
        self.0.file.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.0.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.0.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome {
        self.0.file.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome {
        self.0.file.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome {
        self.0.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.0.file.query_lock_range(start, end)
    }
}
