//! Memory that is charged to a budget.

use std::fmt;

use crate::budget::{Budget, CancelToken, Purpose};
use crate::error::Result;

/// Memory charged to a budget until this is dropped.
pub(crate) struct Reservation {
    pub(in crate::budget) budget: Budget,
    pub(in crate::budget) bytes: usize,
    pub(in crate::budget) purpose: Purpose,
}

impl Reservation {
    pub(crate) fn empty(budget: &Budget, purpose: Purpose) -> Self {
        Self { budget: budget.clone(), bytes: 0, purpose }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Takes over `other`, which then serves this one's purpose.
    pub(crate) fn absorb(&mut self, mut other: Reservation) {
        debug_assert!(self.budget.is(&other.budget));
        if other.purpose != self.purpose {
            self.budget.repurpose(other.bytes, other.purpose, self.purpose);
        }
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Moves up to `bytes` into a reservation of their own.
    pub(crate) fn split(&mut self, bytes: usize) -> Reservation {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Reservation { budget: self.budget.clone(), bytes, purpose: self.purpose }
    }

    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        drop(self.split(self.bytes.saturating_sub(bytes)));
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.release(self.bytes, self.purpose);
        }
    }
}

/// The caller's own memory, such as a hash table's, charged to a [`Budget`] until this is dropped.
#[must_use]
pub struct MemoryReservation(Reservation);

impl Budget {
    /// Charges `bytes` of the caller's own memory. Records spill to make room for it.
    ///
    /// It fails with [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if what cannot spill leaves too little.
    pub fn reserve(&self, bytes: u64) -> Result<MemoryReservation> {
        let mut reservation = MemoryReservation(Reservation::empty(self, Purpose::Handle));
        reservation.resize(bytes).map(|()| reservation)
    }
}

impl MemoryReservation {
    /// What is charged.
    pub fn bytes(&self) -> u64 {
        self.0.bytes as u64
    }

    /// Charges `bytes` in all from now on. Growing can fail as [`Budget::reserve`] does, and then changes nothing.
    pub fn resize(&mut self, bytes: u64) -> Result<()> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        if bytes > self.0.bytes {
            self.0.absorb(self.0.budget.hold(bytes - self.0.bytes, &CancelToken::new())?);
        } else {
            self.0.shrink_to(bytes);
            self.0.budget.repay_host();
        }
        Ok(())
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.0.shrink_to(0);
        self.0.budget.repay_host();
    }
}

impl fmt::Debug for MemoryReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryReservation").field("bytes", &self.bytes()).finish()
    }
}
