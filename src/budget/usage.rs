//! Counting what is used and done, and the temp-disk quota.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Budget;
use super::memory::Ledger;
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Counters {
    temp_bytes: AtomicU64,
    peak_temp_bytes: AtomicU64,
    pub spills: AtomicU64,
    pub merges: AtomicU64,
    pub written_bytes: AtomicU64,
    /// Recent speed of writes to spill files, or 0 before the first.
    pub disk_bytes_per_second: AtomicU64,
    /// Recent speed at which zstd made spilled blocks smaller.
    pub zstd_saved_bytes_per_second: AtomicU64,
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
    written_bytes: u64,
}

impl Usage {
    pub(super) fn read(ledger: &Ledger, counters: &Counters) -> Self {
        Self {
            memory_bytes: ledger.current_bytes() as u64,
            peak_memory_bytes: ledger.peak_bytes() as u64,
            temp_bytes: counters.temp_bytes.load(Relaxed),
            peak_temp_bytes: counters.peak_temp_bytes.load(Relaxed),
            spills: counters.spills.load(Relaxed),
            merges: counters.merges.load(Relaxed),
            written_bytes: counters.written_bytes.load(Relaxed),
        }
    }

    /// Memory charged now. Exactly zero once every store, database, snapshot and scan is dropped.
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

    /// All bytes written to spill files, by spills and merges.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }
}

/// The size of one spill file, charged to the quota until this is dropped.
pub(crate) struct TempCharge {
    budget: Budget,
    bytes: u64,
}

impl TempCharge {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn grow(&mut self, bytes: u64) -> Result<()> {
        let (settings, counters) = (self.budget.settings(), self.budget.counters());
        let limit = settings.temp_limit_bytes.unwrap_or(u64::MAX);
        let grown = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= limit);
        let before = counters.temp_bytes.fetch_update(Relaxed, Relaxed, grown).map_err(|_| {
            let dir = settings.temp_dir.display();
            Error::new(ErrorKind::TempQuota, format!("spill files in {dir} have reached the quota of {limit} bytes"))
        })?;
        counters.peak_temp_bytes.fetch_max(before + bytes, Relaxed);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for TempCharge {
    fn drop(&mut self) {
        self.budget.counters().temp_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Budget {
    /// What is left of the quota.
    pub(crate) fn temp_room_bytes(&self) -> u64 {
        self.settings().temp_limit_bytes.unwrap_or(u64::MAX) - self.counters().temp_bytes.load(Relaxed)
    }
}
