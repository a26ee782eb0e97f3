//! A count for the shell's progress.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// As an extension of a session's settings, it counts the rows that the session's scans give.
#[derive(Debug, Default)]
pub struct RowsRead(AtomicU64);

impl RowsRead {
    /// Since the session began.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn add(&self, rows: usize) {
        self.0.fetch_add(rows as u64, Relaxed);
    }
}
