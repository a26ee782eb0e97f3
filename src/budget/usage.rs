//! Counting what is used and done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Budget;

/// Something that a budget counts.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Spill,
    Merge,
    FailedMerge,
    ByteWritten,
}

#[derive(Default)]
pub(super) struct Events([AtomicU64; 4]);

/// What decides whether compression pays. Each is 0 until it has been measured.
#[derive(Default)]
pub(crate) struct DiskSpeeds {
    /// Recent speed of writes to spill files.
    pub disk_bytes_per_second: AtomicU64,
    /// Recent speed at which zstd made spilled blocks smaller.
    pub zstd_saved_bytes_per_second: AtomicU64,
    /// How many frames had been written on a slow disk at the last write, so that a new file starts no new trial of zstd.
    pub frames: AtomicU64,
}

impl Budget {
    /// What is in use now, and what has been done so far, children included. Constant time.
    pub fn usage(&self) -> Usage {
        let (ledger, quota) = (&self.0.ledger, &self.0.quota);
        let total = |event: Event| self.0.events.0[event as usize].load(Relaxed);
        Usage {
            memory_bytes: ledger.used_bytes.load(Relaxed) as u64,
            peak_memory_bytes: ledger.peak_bytes.load(Relaxed) as u64,
            temp_bytes: quota.used_bytes.load(Relaxed),
            peak_temp_bytes: quota.peak_bytes.load(Relaxed),
            spills: total(Event::Spill),
            merges: total(Event::Merge),
            failed_merges: total(Event::FailedMerge),
            written_bytes: total(Event::ByteWritten),
        }
    }

    pub(crate) fn count(&self, event: Event, times: u64) {
        self.lineage().for_each(|budget| _ = budget.0.events.0[event as usize].fetch_add(times, Relaxed));
    }

    pub(crate) fn speeds(&self) -> &DiskSpeeds {
        &self.0.common.speeds
    }
}

/// A reading of a [`Budget`]'s meters. Peaks and totals cover the budget's whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    memory_bytes: u64,
    peak_memory_bytes: u64,
    temp_bytes: u64,
    peak_temp_bytes: u64,
    spills: u64,
    merges: u64,
    failed_merges: u64,
    written_bytes: u64,
}

impl Usage {
    /// Memory charged now. Exactly zero once every store, database, snapshot, scan, file and reservation is dropped.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    /// The most memory that was charged at one time.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.peak_memory_bytes
    }

    /// The size of the spill files that exist now.
    pub fn temp_bytes(&self) -> u64 {
        self.temp_bytes
    }

    /// The most that spill files took at one time.
    pub fn peak_temp_bytes(&self) -> u64 {
        self.peak_temp_bytes
    }

    /// How many buffers were written to disk.
    pub fn spills(&self) -> u64 {
        self.spills
    }

    /// How many times spilled records were merged.
    pub fn merges(&self) -> u64 {
        self.merges
    }

    /// How many merges failed. A failed merge loses nothing, and is tried again after longer and longer waits.
    pub fn failed_merges(&self) -> u64 {
        self.failed_merges
    }

    /// All bytes written to spill files: by spills, by merges and through each [`SpillFile`](crate::SpillFile).
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }
}
