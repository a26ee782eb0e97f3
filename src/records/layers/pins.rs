//! The moments in a buffer's history that some layer reads at.
//!
//! A version that neither these nor the store's savepoints can tell from its successor may be overwritten in place,
//! and is left out of a spill.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use crate::budget::sync::{AtomicU64, Mutex};
use crate::records::space::Moment;

#[derive(Default)]
pub(super) struct Pins {
    /// Rising, each with the number of its holders.
    held: Mutex<VecDeque<(Moment, usize)>>,
    highest: AtomicU64,
}

impl Pins {
    pub(super) fn add(&self, moment: Moment) {
        let mut held = self.held.lock();
        match held.binary_search_by_key(&moment, |&(moment, _)| moment) {
            Ok(position) => held[position].1 += 1,
            Err(position) => held.insert(position, (moment, 1)),
        }
        self.note_highest(&held);
    }

    pub(super) fn remove(&self, moment: Moment) {
        let mut held = self.held.lock();
        let position = held.partition_point(|&(other, _)| other < moment);
        held[position].1 -= 1;
        if held[position].1 == 0 {
            held.remove(position);
            self.note_highest(&held);
            if held.capacity() > 8 + 4 * held.len() {
                held.shrink_to_fit();
            }
        }
    }

    /// 0 if there is none.
    #[inline]
    pub(super) fn highest(&self) -> Moment {
        self.highest.load(Ordering::Acquire)
    }

    pub(super) fn append_to(&self, moments: &mut Vec<Moment>) {
        moments.extend(self.held.lock().iter().map(|&(moment, _)| moment));
    }

    fn note_highest(&self, held: &VecDeque<(Moment, usize)>) {
        self.highest.store(held.back().map_or(0, |&(moment, _)| moment), Ordering::Release);
    }
}
