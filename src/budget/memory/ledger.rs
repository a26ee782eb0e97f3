//! Counting memory, in each budget from the one that is asked up to the root.

use std::sync::atomic::Ordering::Relaxed;

use super::purpose::ALL_EIGHTHS;
use crate::budget::sync::{AtomicIsize, AtomicU64, AtomicUsize};
use crate::budget::{Budget, Purpose, Reservation, Share};

pub(in crate::budget) struct Ledger {
    /// Below zero only while a host's pool has not yet granted what is set aside.
    pub free_bytes: AtomicIsize,
    pub used_bytes: AtomicUsize,
    /// The part of `used_bytes` that waiting or spilling can bring back.
    pub loose_bytes: AtomicUsize,
    pub peak_bytes: AtomicUsize,
    /// Tells a waiting thread that others are still at work.
    pub releases: AtomicU64,
    share_bytes: [AtomicUsize; 5],
}

impl Ledger {
    pub(in crate::budget) fn new(granted_bytes: usize, set_aside_bytes: usize) -> Self {
        Self {
            free_bytes: AtomicIsize::new(granted_bytes as isize - set_aside_bytes as isize),
            used_bytes: AtomicUsize::new(0),
            loose_bytes: AtomicUsize::new(0),
            peak_bytes: AtomicUsize::new(0),
            releases: AtomicU64::new(0),
            share_bytes: Default::default(),
        }
    }

    /// Takes `bytes` from what is free, if `left_bytes` then remain.
    #[inline]
    pub(in crate::budget) fn take_free(&self, bytes: usize, left_bytes: usize) -> bool {
        let rest = |free: isize| free.checked_sub_unsigned(bytes).filter(|&rest| rest >= left_bytes as isize);
        self.free_bytes.fetch_update(Relaxed, Relaxed, rest).is_ok()
    }

    #[inline]
    pub(in crate::budget) fn note_use(&self, bytes: usize) {
        let used = self.used_bytes.fetch_add(bytes, Relaxed) + bytes;
        if used > self.peak_bytes.load(Relaxed) {
            self.peak_bytes.fetch_max(used, Relaxed);
        }
    }

    #[inline]
    fn meter_of(&self, purpose: Purpose) -> impl Iterator<Item = &AtomicUsize> {
        let share = if let Purpose::Within(share) = purpose { Some(&self.share_bytes[share as usize]) } else { None };
        purpose.is_loose().then_some(&self.loose_bytes).into_iter().chain(share)
    }
}

impl Budget {
    /// Reserves `bytes` if that leaves so many eighths of every headroom. Otherwise names the budget that is short.
    #[inline]
    pub(in crate::budget) fn take(
        &self,
        bytes: usize,
        purpose: Purpose,
        eighths: usize,
    ) -> Result<Reservation, &Budget> {
        let refuses = |budget: &&Budget| !budget.0.ledger.take_free(bytes, budget.headroom_bytes(eighths));
        if let Some(short) = self.lineage().find(refuses) {
            for budget in self.lineage().take_while(|budget| !budget.is(short)) {
                budget.0.ledger.free_bytes.fetch_add(bytes as isize, Relaxed);
            }
            return Err(short);
        }
        for Budget(node) in self.lineage() {
            node.ledger.meter_of(purpose).for_each(|meter| _ = meter.fetch_add(bytes, Relaxed));
            node.ledger.note_use(bytes);
        }
        Ok(Reservation { budget: self.clone(), bytes, purpose })
    }

    #[inline]
    pub(in crate::budget) fn release(&self, bytes: usize, purpose: Purpose) {
        for Budget(node) in self.lineage() {
            node.ledger.used_bytes.fetch_sub(bytes, Relaxed);
            // Free before it stops being loose, so that a waiting thread never sees it as neither.
            node.ledger.free_bytes.fetch_add(bytes as isize, Relaxed);
            node.ledger.meter_of(purpose).for_each(|meter| _ = meter.fetch_sub(bytes, Relaxed));
            node.ledger.releases.store(node.ledger.releases.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    pub(in crate::budget) fn repurpose(&self, bytes: usize, from: Purpose, to: Purpose) {
        for Budget(node) in self.lineage() {
            node.ledger.meter_of(to).for_each(|meter| _ = meter.fetch_add(bytes, Relaxed));
            node.ledger.meter_of(from).for_each(|meter| _ = meter.fetch_sub(bytes, Relaxed));
        }
    }

    #[inline]
    pub(in crate::budget) fn headroom_bytes(&self, eighths: usize) -> usize {
        self.settings().headroom_bytes / ALL_EIGHTHS * eighths
    }

    /// Reserves `bytes` if the share has room. It neither waits nor asks a host's pool, so any lock may be held.
    pub(crate) fn try_reserve_within(&self, bytes: usize, share: Share) -> Option<Reservation> {
        let purpose = Purpose::Within(share);
        let fits = share == Share::Runs || bytes <= self.room_in(share);
        fits.then(|| self.take(bytes, purpose, purpose.eighths_left()).ok()).flatten()
    }

    /// The limit, or what a host's pool has lately been willing to give if that is less.
    pub(crate) fn capacity_bytes(&self) -> usize {
        let usable_bytes = self.settings().usable_bytes;
        self.0.common.host.as_ref().map_or(usable_bytes, |host| host.expected_bytes().min(usable_bytes))
    }

    pub(crate) fn share_bytes(&self, share: Share) -> usize {
        let capacity = self.capacity_bytes();
        match share {
            Share::Gates | Share::Uploads => capacity / 32 * 5,
            Share::Roots | Share::Notes => capacity / 16,
            // Each run may be a mapping, of which a process can have only so many.
            Share::Runs => (capacity / 16).min(4 << 20),
        }
    }

    fn used_in(&self, share: Share) -> usize {
        self.0.ledger.share_bytes[share as usize].load(Relaxed)
    }

    pub(crate) fn room_in(&self, share: Share) -> usize {
        let room = |budget: &Budget| budget.share_bytes(share).saturating_sub(budget.used_in(share));
        self.lineage().map(room).min().unwrap_or(0)
    }

    /// How many times over the descriptions of runs have filled their share.
    pub(crate) fn crowding(&self) -> usize {
        let crowding = |budget: &Budget| budget.used_in(Share::Runs) / budget.share_bytes(Share::Runs).max(1);
        self.lineage().map(crowding).max().unwrap_or(0)
    }

    /// What buffers could take between them.
    pub(crate) fn room_for_buffers(&self) -> usize {
        let room = |budget: &Budget| {
            let Ledger { used_bytes, loose_bytes, .. } = &budget.0.ledger;
            let set_aside_bytes = if budget.0.parent.is_none() { budget.settings().set_aside_bytes() } else { 0 };
            let held_bytes =
                used_bytes.load(Relaxed).saturating_sub(loose_bytes.load(Relaxed) + budget.working_bytes());
            let cached_bytes = budget.used_in(Share::Gates) + budget.used_in(Share::Roots);
            let taken = set_aside_bytes + budget.settings().headroom_bytes + held_bytes + cached_bytes;
            budget.capacity_bytes().saturating_sub(taken)
        };
        self.lineage().map(room).min().unwrap_or(0)
    }
}
