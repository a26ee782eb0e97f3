//! Reserving memory, and getting it back from others when a reservation is refused.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::{Budget, CancelToken, Slab};
use crate::error::{Error, ErrorKind, Result};

/// A charge becomes [`Passing`] just after it is reserved, so a refusal is final only after this many short pauses.
const PAUSES_BEFORE_REFUSAL: u32 = 5;

/// Something that holds memory which any thread may take back.
pub(crate) trait Reclaim: Send + Sync {
    /// What [`Reclaim::reclaim`] would free. Never blocks.
    fn offer(&self) -> Option<Offer>;

    /// Frees the memory, or waits for the thread that is doing so. Called with no lock held.
    fn reclaim(self: Arc<Self>, cancel: &CancelToken) -> Result<()>;
}

/// The greatest offer is taken first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offer {
    pub urgency: Urgency,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Costs a spill that might never have been needed.
    Spill,
    /// Costs a spill that a background thread would do later.
    Queued,
    /// Costs the wait for a spill that has begun.
    Wait,
    /// Costs no I/O.
    Free,
}

/// What a cached copy is for. Filters leave room for block indexes, which save more for each byte.
#[derive(Clone, Copy)]
pub(crate) enum CacheUse {
    Filter,
    BlockIndex,
}

#[derive(Default)]
pub(super) struct Ledger {
    reserved_bytes: AtomicUsize,
    cached_bytes: AtomicUsize,
    workspace_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
    passing: AtomicUsize,
    workspaces: Mutex<Workspaces>,
    workspace_freed: Condvar,
    reclaimable: Mutex<Vec<Weak<dyn Reclaim>>>,
}

#[derive(Default)]
struct Workspaces {
    taken: usize,
    /// Of workspaces that are not taken. They stay charged.
    write_buffers: Vec<Slab<u8>>,
}

impl Ledger {
    pub(super) fn current_bytes(&self) -> usize {
        self.reserved_bytes.load(Relaxed) + self.workspace_bytes.load(Relaxed)
    }

    pub(super) fn peak_bytes(&self) -> usize {
        self.peak_bytes.load(Relaxed)
    }

    pub(super) fn release(&self, bytes: usize) {
        self.reserved_bytes.fetch_sub(bytes, Relaxed);
    }

    fn note_peak(&self) {
        let current = self.current_bytes();
        if current > self.peak_bytes() {
            self.peak_bytes.fetch_max(current, Relaxed);
        }
    }
}

fn add_within(counter: &AtomicUsize, bytes: usize, ceiling: usize) -> bool {
    counter.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&sum| sum <= ceiling)).is_ok()
}

impl Budget {
    /// Reserves `bytes`, spilling whatever it takes. The caller must hold no lock that a spill needs.
    pub(crate) fn reserve(&self, bytes: usize, cancel: &CancelToken) -> Result<Reservation> {
        #[cfg(any(test, fuzzing, overspill_testing))]
        if self.faults().strikes(crate::testing::Operation::Reserve) {
            return Err(self.out_of_memory(bytes));
        }
        let mut pauses = 0;
        loop {
            if let Some(reservation) = self.try_reserve(bytes) {
                return Ok(reservation);
            }
            cancel.check()?;
            if let Some(victim) = self.best_offer() {
                victim.reclaim(cancel)?;
            } else if pauses < PAUSES_BEFORE_REFUSAL {
                pauses += u32::from(self.0.ledger.passing.load(Relaxed) == 0);
                std::thread::sleep(Duration::from_millis(1));
            } else {
                return Err(self.out_of_memory(bytes));
            }
        }
    }

    /// Reserves `bytes` if that takes no spill.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        self.try_reserve_within(bytes, self.settings().ordinary_bytes)
    }

    /// For a spill or merge, which cannot wait for another to make room.
    pub(crate) fn reserve_from_slack(&self, bytes: usize) -> Result<Reservation> {
        let ceiling = self.settings().ordinary_bytes + self.settings().slack_bytes;
        self.try_reserve_within(bytes, ceiling).ok_or_else(|| self.out_of_memory(bytes))
    }

    /// Reserves room for a copy of something that can be read from disk instead.
    pub(crate) fn try_reserve_cache(&self, bytes: usize, purpose: CacheUse) -> Option<CacheReservation> {
        let ceiling = match purpose {
            CacheUse::Filter => self.settings().cache_bytes / 8 * 7,
            CacheUse::BlockIndex => self.settings().cache_bytes,
        };
        let cached_bytes = &self.0.ledger.cached_bytes;
        if !add_within(cached_bytes, bytes, ceiling) {
            return None;
        }
        let reservation = self.try_reserve(bytes).map(CacheReservation);
        if reservation.is_none() {
            cached_bytes.fetch_sub(bytes, Relaxed);
        }
        reservation
    }

    fn try_reserve_within(&self, bytes: usize, ceiling: usize) -> Option<Reservation> {
        while !add_within(&self.0.ledger.reserved_bytes, bytes, ceiling) {
            if !self.shed_pooled_chunk() {
                return None;
            }
        }
        self.0.ledger.note_peak();
        Some(Reservation { budget: self.clone(), bytes })
    }

    pub(crate) fn empty_reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    #[inline]
    pub(crate) fn passing(&self) -> Passing {
        self.0.ledger.passing.fetch_add(1, Relaxed);
        Passing(self.clone())
    }

    pub(crate) fn register(&self, holder: Weak<dyn Reclaim>) {
        let mut holders = self.0.ledger.reclaimable.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
            // Half empty, so that sweeps stay rare however many holders live.
            let live = holders.len();
            holders.shrink_to(2 * live);
            holders.reserve(live);
        }
        holders.push(holder);
    }

    fn offers(&self) -> Vec<(Offer, Arc<dyn Reclaim>)> {
        // Collected first: dropping the last reference to a holder must not happen under the lock.
        let holders: Vec<_> = self.0.ledger.reclaimable.lock().iter().filter_map(Weak::upgrade).collect();
        holders.into_iter().filter_map(|holder| Some((holder.offer()?, holder))).collect()
    }

    fn best_offer(&self) -> Option<Arc<dyn Reclaim>> {
        let mut offers = self.offers();
        // With work left for the background threads either way, helping them is better than waiting for them.
        if offers.iter().filter(|(offer, _)| offer.urgency == Urgency::Queued).count() > 1 {
            offers.retain(|(offer, _)| offer.urgency != Urgency::Wait);
        }
        offers.into_iter().max_by_key(|(offer, _)| *offer).map(|(_, holder)| holder)
    }

    /// Waits for one of the workspaces that were set aside. `stop` can end the wait with an error.
    pub(crate) fn workspace(&self, stop: &dyn Fn() -> Result<()>) -> Result<Workspace> {
        let ledger = &self.0.ledger;
        let mut workspaces = ledger.workspaces.lock();
        while workspaces.taken == self.settings().workspaces {
            stop()?;
            ledger.workspace_freed.wait_for(&mut workspaces, CancelToken::POLL);
        }
        workspaces.taken += 1;
        let write_buffer = workspaces.write_buffers.pop().unwrap_or_default();
        ledger.workspace_bytes.fetch_add(self.settings().workspace_bytes - write_buffer.len(), Relaxed);
        ledger.note_peak();
        Ok(Workspace { budget: self.clone(), write_buffer })
    }

    pub(super) fn free_write_buffers(&self) {
        for buffer in self.0.ledger.workspaces.lock().write_buffers.drain(..) {
            self.0.ledger.workspace_bytes.fetch_sub(buffer.len(), Relaxed);
        }
    }

    fn out_of_memory(&self, bytes: usize) -> Error {
        let limit = self.memory_limit_bytes();
        let message = format!(
            "no room for {bytes} more bytes in the memory budget of {limit} bytes: \
             open handles, savepoints and caches hold the rest, and they cannot spill"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

/// Memory charged to a budget until this is dropped.
pub(crate) struct Reservation {
    pub(super) budget: Budget,
    pub(super) bytes: usize,
}

impl Reservation {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn absorb(&mut self, mut other: Reservation) {
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Moves up to `bytes` into a reservation of their own.
    pub(crate) fn split(&mut self, bytes: usize) -> Reservation {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Reservation { budget: self.budget.clone(), bytes }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.0.ledger.release(self.bytes);
        }
    }
}

/// Says that a thread holds memory which will soon be free or reclaimable, so others should wait and not fail.
///
/// The thread must not reserve while it holds this.
pub(crate) struct Passing(Budget);

impl Drop for Passing {
    #[inline]
    fn drop(&mut self) {
        self.0.0.ledger.passing.fetch_sub(1, Relaxed);
    }
}

/// A reservation that also counts against the share for caches.
pub(crate) struct CacheReservation(Reservation);

impl Drop for CacheReservation {
    fn drop(&mut self) {
        self.0.budget.0.ledger.cached_bytes.fetch_sub(self.0.bytes, Relaxed);
    }
}

/// The right to use the working memory of one spill or merge.
pub(crate) struct Workspace {
    budget: Budget,
    /// What is left here is kept for the next user.
    pub write_buffer: Slab<u8>,
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let ledger = &self.budget.0.ledger;
        let mut workspaces = ledger.workspaces.lock();
        ledger.workspace_bytes.fetch_sub(self.budget.settings().workspace_bytes - self.write_buffer.len(), Relaxed);
        workspaces.taken -= 1;
        workspaces.write_buffers.extend(Some(std::mem::take(&mut self.write_buffer)).filter(|kept| !kept.is_empty()));
        ledger.workspace_freed.notify_one();
    }
}
