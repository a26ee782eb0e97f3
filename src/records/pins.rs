//! The moments in a buffer's history that someone can still read at.
//!
//! Snapshots, forks and savepoints each hold a pin. A version that no pin can tell from its successor may be
//! overwritten in place, and is left out of a spill.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Seq;

#[derive(Default)]
pub(super) struct Pins {
    /// Rising, each with the number of its holders.
    held: Mutex<VecDeque<(Seq, usize)>>,
    highest: AtomicU64,
}

impl Pins {
    pub(super) fn pin(self: &Arc<Self>, seq: Seq) -> Pin {
        let mut held = self.held.lock();
        match held.binary_search_by_key(&seq, |&(seq, _)| seq) {
            Ok(position) => held[position].1 += 1,
            Err(position) => held.insert(position, (seq, 1)),
        }
        self.note_highest(&held);
        Pin { pins: self.clone(), seq }
    }

    /// 0 if there is none.
    #[inline]
    pub(super) fn highest(&self) -> Seq {
        self.highest.load(Ordering::Acquire)
    }

    pub(super) fn list(&self) -> Vec<Seq> {
        self.held.lock().iter().map(|&(seq, _)| seq).collect()
    }

    fn note_highest(&self, held: &VecDeque<(Seq, usize)>) {
        self.highest.store(held.back().map_or(0, |&(seq, _)| seq), Ordering::Release);
    }
}

pub(super) struct Pin {
    pins: Arc<Pins>,
    seq: Seq,
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut held = self.pins.held.lock();
        let position = held.partition_point(|&(seq, _)| seq < self.seq);
        held[position].1 -= 1;
        if held[position].1 == 0 {
            held.remove(position);
            self.pins.note_highest(&held);
        }
    }
}
