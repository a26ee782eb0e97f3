//! What happens when memory is short: choosing who gives way, over all the stores of a budget.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::ledger::Ledger;
use super::purpose::ALL_EIGHTHS;
use crate::budget::sync::{Mutex, sleep};
use crate::budget::{Budget, CancelToken, Purpose, Reservation, Stop, TempUse};
use crate::error::{Error, ErrorKind, Result};

const PAUSE: Duration = Duration::from_millis(1);
/// Passing memory is given up on after so many pauses in which nothing was released: the waiting thread holds it.
const MOST_IDLE_PAUSES: u32 = 5000;

/// Something that holds memory or temp disk which any thread may take back. It is called with no lock held.
pub(crate) trait Reclaim: Send + Sync {
    /// What [`Reclaim::reclaim`] would free. Never blocks for long.
    fn offer(&self) -> Option<Offer>;

    /// Frees the memory, or waits for the thread that is doing so.
    fn reclaim(self: Arc<Self>, cancel: &CancelToken) -> Result<()>;

    /// Frees the temp disk that holds dead records. Only `stop` can fail it.
    fn tidy(self: Arc<Self>, _stop: Stop<'_>) -> Result<()> {
        Ok(())
    }
}

/// The greatest offer is taken first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offer {
    pub urgency: Urgency,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Costs a merge, and frees only the descriptions of its runs.
    Merge,
    /// Makes every later lookup slower.
    Evict,
    /// Costs a spill that might never have been needed.
    Spill,
    /// Costs a spill that a background thread would do later.
    Queued,
    /// Costs the wait for a spill that has begun.
    Wait,
    /// Costs no I/O.
    Free,
}

/// Which of `offers` a refused thread takes.
fn choose(offers: &[Offer]) -> Option<usize> {
    // With work left for the background threads either way, helping them is better than waiting for them.
    let helps = offers.iter().filter(|offer| offer.urgency == Urgency::Queued).count() > 1;
    let largest_spill = offers.iter().filter(|offer| offer.urgency >= Urgency::Spill).map(|offer| offer.bytes).max();
    let rank = |offer: &Offer| match offer.urgency {
        Urgency::Wait if helps => Offer { urgency: Urgency::Spill, ..*offer },
        // Once buffers are crumbs beside a cache, spilling them costs more than the cache saves.
        Urgency::Evict if offer.bytes / 4 > largest_spill.unwrap_or(0) => Offer { urgency: Urgency::Spill, ..*offer },
        _ => *offer,
    };
    (0..offers.len()).max_by_key(|&position| rank(&offers[position]))
}

/// Everything that can be reclaimed under one budget, its children's included.
#[derive(Default)]
pub(in crate::budget) struct Holders(Mutex<Vec<Weak<dyn Reclaim>>>);

impl Holders {
    fn add(&self, holder: Weak<dyn Reclaim>) {
        let mut holders = self.0.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
            // Half empty, so that sweeps stay rare however many holders live.
            let live = holders.len();
            holders.shrink_to(2 * live);
            holders.reserve(live);
        }
        holders.push(holder);
    }

    /// A copy, so that no holder is called under the lock, or kept alive for longer than its call.
    pub(in crate::budget) fn list(&self) -> Vec<Weak<dyn Reclaim>> {
        let mut holders = self.0.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.clone()
    }
}

/// The holders that failed to give way for one reservation. Their failure is not yet the caller's.
#[derive(Default)]
struct Stuck {
    holders: Vec<Weak<dyn Reclaim>>,
    bytes: usize,
    first_error: Option<Error>,
}

impl Budget {
    pub(crate) fn register(&self, holder: Weak<dyn Reclaim>) {
        self.lineage().for_each(|budget| budget.0.holders.add(holder.clone()));
    }

    /// Reserves `bytes` for something that the caller keeps open.
    #[inline]
    pub(crate) fn hold(&self, bytes: usize, cancel: &CancelToken) -> Result<Reservation> {
        self.reserve_for(Purpose::Handle, bytes, cancel)
    }

    /// Reserves `bytes`, spilling whatever it takes. The caller must hold no lock that a spill needs.
    #[inline]
    pub(crate) fn reserve_for(&self, purpose: Purpose, bytes: usize, cancel: &CancelToken) -> Result<Reservation> {
        #[cfg(any(test, fuzzing, overspill_testing))]
        if self.faults().strikes(crate::budget::faults::Operation::Reserve) {
            return Err(self.out_of_memory(bytes, None));
        }
        self.take(bytes, purpose, ALL_EIGHTHS).or_else(|_| self.make_room(purpose, bytes, cancel))
    }

    /// Reserves `bytes` that will soon be released, if that takes no spill. The caller holds no lock.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        self.try_reserve_for(Purpose::Passing, bytes)
    }

    /// As [`Budget::reserve_for`], if that takes no spill.
    pub(crate) fn try_reserve_for(&self, purpose: Purpose, bytes: usize) -> Option<Reservation> {
        loop {
            match self.take(bytes, purpose, ALL_EIGHTHS) {
                Ok(reservation) => return Some(reservation),
                Err(short) if self.shed_chunk() || short.borrow_from_host(bytes) => {}
                Err(_) => return None,
            }
        }
    }

    #[cold]
    fn make_room(&self, purpose: Purpose, bytes: usize, cancel: &CancelToken) -> Result<Reservation> {
        if let Some(small) = self.lineage().find(|budget| bytes > budget.settings().memory_bytes) {
            return Err(small.out_of_memory(bytes, None));
        }
        let (mut stuck, mut idle_pauses, refusals_before) = (Stuck::default(), 0, self.quota_refusals());
        // Each read would otherwise try again to tidy a full disk, for memory that it can get elsewhere or do without.
        let mut spares_disk = matches!(purpose, Purpose::Reader | Purpose::Optional);
        loop {
            let host_mark = self.host_mark();
            let short = match self.take(bytes, purpose, ALL_EIGHTHS) {
                Ok(reservation) => return Ok(reservation),
                Err(short) => short,
            };
            cancel.check()?;
            let room_bytes = if spares_disk { self.temp_room_bytes(TempUse::Spill) } else { u64::MAX };
            if self.shed_chunk()
                || short.borrow_from_host(bytes)
                || short.reclaim_best(&mut stuck, room_bytes, cancel)?
            {
                continue;
            }
            let short = match self.take(bytes, purpose, purpose.eighths_left()) {
                Ok(reservation) => return Ok(reservation),
                Err(short) => short,
            };
            if purpose == Purpose::Reader && std::mem::take(&mut spares_disk) {
                continue;
            }
            let Ledger { free_bytes, loose_bytes, releases, .. } = &short.0.ledger;
            let coming_bytes = loose_bytes.load(Relaxed).saturating_sub(stuck.bytes);
            let needed_bytes = bytes + short.headroom_bytes(purpose.eighths_left());
            let will_fit = coming_bytes.saturating_add_signed(free_bytes.load(Relaxed)) >= needed_bytes;
            // What another thread was borrowing or repaying meanwhile may be there at the next try.
            let may_fit = will_fit || short.has_shared_host_since(host_mark);
            if !may_fit || purpose == Purpose::Optional || idle_pauses == MOST_IDLE_PAUSES {
                return Err(self.refusal(short, bytes, stuck.first_error, refusals_before));
            }
            let releases_before = releases.load(Relaxed);
            sleep(PAUSE);
            idle_pauses = if releases.load(Relaxed) == releases_before { idle_pauses + 1 } else { 0 };
        }
    }

    /// Makes one holder give way, or adds it to `stuck`. False if none is left that needs at most `room_bytes` of disk.
    fn reclaim_best(&self, stuck: &mut Stuck, room_bytes: u64, cancel: &CancelToken) -> Result<bool> {
        let is_stuck = |holder: &Weak<dyn Reclaim>| stuck.holders.iter().any(|known| known.ptr_eq(holder));
        let fits =
            |offer: &Offer| matches!(offer.urgency, Urgency::Free | Urgency::Evict) || offer.bytes as u64 <= room_bytes;
        let holders = self.0.holders.list().into_iter();
        let offers = holders.filter_map(|holder| Some((holder.upgrade()?.offer()?, holder)));
        let (offers, mut holders): (Vec<_>, Vec<_>) =
            offers.filter(|(offer, holder)| fits(offer) && !is_stuck(holder)).unzip();
        let Some(chosen) = choose(&offers) else { return Ok(false) };
        let (offer, holder) = (offers[chosen], holders.swap_remove(chosen));
        if let Some(Err(error)) = holder.upgrade().map(|holder| holder.reclaim(cancel)) {
            cancel.check()?;
            stuck.holders.push(holder);
            if offer.urgency != Urgency::Merge {
                stuck.bytes += offer.bytes;
                stuck.first_error.get_or_insert(error);
            }
        }
        Ok(true)
    }

    /// A spill's error is the caller's too, unless it came from a quota that the caller is not under.
    fn refusal(&self, short: &Budget, bytes: usize, spill_error: Option<Error>, refusals_before: u64) -> Error {
        match spill_error {
            Some(error) if error.kind() != ErrorKind::TempQuota || self.quota_refusals() > refusals_before => error,
            error => short.out_of_memory(bytes, error),
        }
    }

    fn out_of_memory(&self, bytes: usize, spill_error: Option<Error>) -> Error {
        let limit = self.memory_limit_bytes();
        let place = match self.0.parent.is_none() && self.0.common.host.is_some() {
            true => format!("the host's pool, under a memory budget of {limit} bytes"),
            false => format!("the memory budget of {limit} bytes"),
        };
        let cause = spill_error.map_or_else(
            || "open handles, savepoints and reservations hold the rest, and they cannot spill".to_owned(),
            |error| format!("another budget's records hold the rest, and its {error}"),
        );
        Error::new(ErrorKind::OutOfMemory, format!("no room for {bytes} more bytes in {place}: {cause}"))
    }

    /// Spills every buffer under this budget, drops cached filters and block indexes and idle field dictionaries, and
    /// gives the memory back to the system and to the host's pool. A database keeps its block cache. Any thread can
    /// call it, while stores are in use.
    ///
    /// If a buffer cannot spill, the rest is still given back, and the error is that buffer's.
    pub fn trim(&self) -> Result<()> {
        let (cancel, mut outcome) = (CancelToken::new(), Ok(()));
        // Spills come first, since they leave spare chunks and caches behind.
        for least in [Urgency::Spill, Urgency::Evict] {
            let holders = self.0.holders.list().into_iter().filter_map(|holder| holder.upgrade());
            for holder in holders.filter(|holder| holder.offer().is_some_and(|offer| offer.urgency >= least)) {
                outcome = outcome.and(holder.reclaim(&cancel));
            }
        }
        self.free_write_buffers();
        self.empty_trash();
        self.repay_host_beyond(0);
        // glibc keeps small freed pieces, such as the nodes of a buffer's order, while anything lies above them.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[allow(unsafe_code)]
        // SAFETY: it takes no pointer, and any thread may call it at any time.
        unsafe {
            libc::malloc_trim(0);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::Urgency::*;
    use super::*;

    #[test]
    fn the_cheapest_way_to_free_memory_is_chosen() {
        for (offers, expected) in [
            (&[][..], None),
            (&[(Spill, 900), (Free, 1), (Wait, 900)], Some(1)),
            (&[(Spill, 900), (Queued, 100), (Wait, 100)], Some(2)),
            (&[(Wait, 900), (Queued, 100), (Queued, 200)], Some(2)),
            (&[(Spill, 100), (Spill, 300), (Evict, 900), (Merge, 9000)], Some(1)),
            (&[(Spill, 100), (Evict, 900)], Some(1)),
            (&[(Merge, 900), (Evict, 1)], Some(1)),
        ] {
            let offers: Vec<_> = offers.iter().map(|&(urgency, bytes)| Offer { urgency, bytes }).collect();
            assert_eq!(choose(&offers), expected, "{offers:?}");
        }
    }
}
