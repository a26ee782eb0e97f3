//! Takes the file writes of a large commit off its thread.
//!
//! redb writes each 4 KiB page with a call of its own, once when it is evicted and again when it has worked out its
//! checksum, and syncs them all at the end. This backend collects the pages, and other threads write neighbours
//! together and start syncing early. A checksum is stored in the page above, so most pages come back unchanged and are
//! skipped:
//!
//! ```text
//! redb writes    pages 8, 7 and 9     7, 8 and 9 again, and only 9 has changed     the header
//! the file gets  7 to 9, at once      9                                            the header
//! ```
//!
//! Only the header makes pages reachable, so their order does not matter: a write to the header, a sync and a resize
//! each wait until all pages before them are written, and then pass straight through.
//!
//! That rests on how redb orders its writes, so Cargo.toml pins the version that the power-loss tests have passed.

mod window;

use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use parking_lot::{Condvar, Mutex, MutexGuard};
use redb::{BackendError, StorageBackend};

use self::window::{PAGE_BYTES, STRIPE_BYTES, Window, Written};
use super::failure::message_of;
use crate::budget::Slab;

/// Small in tests, so that their faults and power losses meet early syncs.
const LEAST_SYNCED_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 32 << 20 };

type Outcome<T = ()> = Result<T, BackendError>;

#[derive(Clone)]
pub(crate) struct WriteBehind(Arc<Shared>);

struct Shared {
    file: Box<dyn StorageBackend>,
    is_on: AtomicBool,
    state: Mutex<State>,
    stripes_closed: Condvar,
    sync_wanted: Condvar,
    /// A stripe has been written, or a sync has ended.
    progressed: Condvar,
}

/// What one commit keeps between redb's two passes over its pages.
pub(crate) struct CommitPages {
    memory_bytes: usize,
    written: Written,
}

impl CommitPages {
    pub(crate) const LEAST_BYTES: usize = window::LEAST_STRIPES * STRIPE_BYTES;
    pub(crate) const MOST_BYTES: usize = 64 << 20;

    /// The caller has reserved the memory.
    pub(crate) fn new(memory_bytes: usize) -> Self {
        Self { memory_bytes, written: Written::default() }
    }
}

#[derive(Default)]
struct State {
    window: Window,
    unsynced_bytes: u64,
    is_syncing: bool,
    is_ending: bool,
    failure: Option<io::Error>,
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
    pub(crate) fn new(file: impl StorageBackend) -> Self {
        let (is_on, state) = (AtomicBool::new(false), Mutex::default());
        let [stripes_closed, sync_wanted, progressed] = Default::default();
        Self(Arc::new(Shared { file: Box::new(file), is_on, state, stripes_closed, sync_wanted, progressed }))
    }

    /// Runs `work`. An error means that pages which redb takes for written may not be.
    pub(crate) fn during<T>(&self, pages: &mut CommitPages, work: impl FnOnce() -> T) -> io::Result<T> {
        struct End<'a>(&'a Shared);

        impl Drop for End<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                let _ = self.0.drain(&mut state);
                (state.window, state.is_ending) = (Window::default(), true);
                self.0.is_on.store(false, Ordering::Release);
                self.0.stripes_closed.notify_all();
                self.0.sync_wanted.notify_all();
            }
        }

        let shared = &*self.0;
        *shared.state.lock() = State { window: Window::new(pages.memory_bytes), ..State::default() };
        let result = std::thread::scope(|scope| {
            let _end = End(shared);
            let thread = || std::thread::Builder::new().name("overspill-write".into());
            let has_threads = thread().spawn_scoped(scope, || shared.sync_early()).is_ok()
                && thread().spawn_scoped(scope, || shared.write_stripes(&mut pages.written)).is_ok();
            shared.is_on.store(has_threads, Ordering::Release);
            work()
        });
        std::mem::take(&mut *shared.state.lock()).failure.map_or(Ok(result), Err)
    }

    /// For a call that must come after every write so far.
    fn settled(&self) -> Outcome<&dyn StorageBackend> {
        if self.0.is_on.load(Ordering::Acquire) {
            let mut state = self.0.state.lock();
            self.0.drain(&mut state)?;
            // The system reports a failed write to one sync only, so an early one must not run beside redb's.
            state.unsynced_bytes = 0;
            self.0.progressed.wait_while(&mut state, |state| state.is_syncing);
            state.check()?;
        }
        Ok(&*self.0.file)
    }
}

impl Shared {
    fn drain(&self, state: &mut MutexGuard<'_, State>) -> Outcome {
        while !state.window.is_empty() {
            state.window.close_all();
            self.stripes_closed.notify_one();
            self.progressed.wait(state);
        }
        state.check()
    }

    fn write_stripes(&self, written: &mut Written) {
        let (mut stored, mut state) = (Slab::zeroed(STRIPE_BYTES), self.state.lock());
        while !state.is_ending {
            let Some(stripe) = state.window.take() else {
                self.stripes_closed.wait(&mut state);
                continue;
            };
            let write = || stripe.write(&*self.file, written, &mut stored);
            let outcome = MutexGuard::unlocked(&mut state, || shielded(write));
            let outcome = outcome.map(|bytes| state.unsynced_bytes += bytes);
            state.note(outcome);
            state.window.recycle(stripe);
            self.progressed.notify_all();
            if state.unsynced_bytes >= LEAST_SYNCED_BYTES {
                self.sync_wanted.notify_one();
            }
        }
    }

    fn sync_early(&self) {
        let mut state = self.state.lock();
        loop {
            let is_idle = |state: &mut State| !state.is_ending && state.unsynced_bytes < LEAST_SYNCED_BYTES;
            self.sync_wanted.wait_while(&mut state, is_idle);
            if state.is_ending || state.failure.is_some() {
                return;
            }
            (state.is_syncing, state.unsynced_bytes) = (true, 0);
            let synced = MutexGuard::unlocked(&mut state, || shielded(|| self.file.sync_data()));
            state.note(synced);
            state.is_syncing = false;
            self.progressed.notify_all();
        }
    }
}

impl fmt::Debug for WriteBehind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteBehind").field(&self.0.file).finish()
    }
}

/// The first of the whole pages that `len` bytes at `offset` are, unless they are anything else or the header.
fn first_page(offset: u64, len: usize) -> Option<u64> {
    let is_whole = offset.is_multiple_of(PAGE_BYTES as u64) && len.is_multiple_of(PAGE_BYTES);
    (is_whole && offset > 0).then_some(offset / PAGE_BYTES as u64)
}

/// A panic here is ours. It must not unwind through redb, where it would pass for a sign of damage, nor end a thread
/// that the commit waits for.
fn shielded<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(io::Error::other(format!("Overspill panicked: {}", message_of(&*panic))).into()))
}

impl WriteBehind {
    fn write_pages(&self, offset: u64, data: &[u8]) -> Outcome {
        let Some(first) = first_page(offset, data.len()) else { return self.settled()?.write(offset, data) };
        if !self.0.is_on.load(Ordering::Acquire) {
            return self.0.file.write(offset, data);
        }
        let mut state = self.0.state.lock();
        for (page, bytes) in (first..).zip(data.chunks(PAGE_BYTES)) {
            loop {
                // Another thread's eviction can meet the end, by when the window is empty.
                if !self.0.is_on.load(Ordering::Acquire) {
                    return self.0.file.write(offset, data);
                } else if state.window.try_put(page, bytes) {
                    break;
                }
                self.0.stripes_closed.notify_one();
                self.0.progressed.wait(&mut state);
            }
        }
        if state.window.has_backlog() {
            self.0.stripes_closed.notify_one();
        }
        state.check()
    }

    fn read_pages(&self, offset: u64, out: &mut [u8]) -> Outcome {
        if self.0.is_on.load(Ordering::Acquire) {
            let mut state = self.0.state.lock();
            state.check()?;
            let page = first_page(offset, out.len()).and_then(|page| state.window.get(page));
            if let Some(bytes) = page.filter(|bytes| bytes.len() == out.len()) {
                out.copy_from_slice(bytes);
                return Ok(());
            }
            let mut pages = offset / PAGE_BYTES as u64..(offset + out.len() as u64).div_ceil(PAGE_BYTES as u64);
            if pages.any(|page| state.window.holds(page)) {
                self.0.drain(&mut state)?;
            }
        }
        self.0.file.read(offset, out)
    }
}

impl StorageBackend for WriteBehind {
    fn write(&self, offset: u64, data: &[u8]) -> Outcome {
        shielded(|| self.write_pages(offset, data))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome {
        shielded(|| self.read_pages(offset, out))
    }

    fn len(&self) -> Outcome<u64> {
        self.0.file.len()
    }

    fn set_len(&self, len: u64) -> Outcome {
        shielded(|| self.settled()?.set_len(len))
    }

    fn sync_data(&self) -> Outcome {
        shielded(|| self.settled()?.sync_data())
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
