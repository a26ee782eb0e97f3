//! A buffer pays for its memory in advance, so that no write fails halfway.

use crate::budget::Reservation;

/// All the memory that is charged to a buffer, of which `credit` is not yet in use.
pub(super) struct Funds {
    pub charge: Reservation,
    pub credit: usize,
}

impl Funds {
    #[inline]
    pub(super) fn spend(&mut self, bytes: usize) {
        self.credit = self.credit.checked_sub(bytes).expect("a write is paid for before it begins");
    }

    #[inline]
    pub(super) fn refund(&mut self, bytes: usize) {
        self.credit += bytes;
    }
}
