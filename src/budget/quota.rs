//! The temp-disk quota, and getting disk back before anyone is refused.

use std::sync::atomic::Ordering::Relaxed;

use super::sync::{AtomicU64, Mutex};
use super::{Budget, Stop};
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Quota {
    pub used_bytes: AtomicU64,
    pub peak_bytes: AtomicU64,
    refusals: std::sync::atomic::AtomicU64,
}

/// What a temp file is written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TempUse {
    /// New data. It leaves a sixteenth of the quota, in which dead data can be merged away.
    Spill,
    /// Takes the place of files that are at least as large.
    Merge,
}

impl TempUse {
    fn limit_bytes(self, budget: &Budget) -> u64 {
        let quota = budget.settings().temp_limit_bytes;
        quota.map_or(u64::MAX, |quota| if self == Self::Spill { quota - quota / 16 } else { quota })
    }
}

/// The size of one temp file, charged to the quota until this is dropped.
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

    pub(crate) fn grow(&mut self, bytes: u64, temp_use: TempUse) -> Result<()> {
        let refuses = |budget: &&Budget| {
            let grown = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= temp_use.limit_bytes(budget));
            budget.0.quota.used_bytes.fetch_update(Relaxed, Relaxed, grown).is_err()
        };
        if let Some(short) = self.budget.lineage().find(refuses) {
            for budget in self.budget.lineage().take_while(|budget| !budget.is(short)) {
                budget.0.quota.used_bytes.fetch_sub(bytes, Relaxed);
            }
            return Err(self.budget.quota_error());
        }
        for Budget(node) in self.budget.lineage() {
            node.quota.peak_bytes.fetch_max(node.quota.used_bytes.load(Relaxed), Relaxed);
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Frees `file` later and on another thread, since that takes time in proportion to its size.
    pub(crate) fn discard_with(&mut self, file: impl Send + 'static) {
        let budget = self.budget.clone();
        let charge = std::mem::replace(self, Self::new(&budget));
        // Under a quota, the disk must have the room back by the time the quota has.
        let charge = Some(charge).filter(|_| budget.has_quota());
        let mut files = budget.0.common.trash.files.lock();
        let has_threads = budget.settings().background_threads > 0;
        if !has_threads && !budget.has_tenants() {
            return;
        }
        files.push(Box::new((file, charge)));
        if has_threads && files.len() == 1 {
            drop(files);
            let root = budget.root().clone();
            budget.0.common.workers.submit(Box::new(move || root.empty_trash()));
        }
    }
}

impl Drop for TempCharge {
    fn drop(&mut self) {
        self.budget.lineage().for_each(|budget| _ = budget.0.quota.used_bytes.fetch_sub(self.bytes, Relaxed));
    }
}

/// Files that nothing reads any more. Without background threads they go at the next write that needs memory.
#[derive(Default)]
pub(super) struct Trash {
    files: Mutex<Vec<Box<dyn Send>>>,
    emptying: Mutex<()>,
}

impl Budget {
    pub(crate) fn empty_trash(&self) {
        let _turn = self.0.common.trash.emptying.lock();
        let files = std::mem::take(&mut *self.0.common.trash.files.lock());
        drop(files);
    }

    pub(crate) fn has_quota(&self) -> bool {
        self.quota_bytes().is_some()
    }

    /// The least quota from here to the root.
    pub(crate) fn quota_bytes(&self) -> Option<u64> {
        self.lineage().filter_map(|budget| budget.settings().temp_limit_bytes).min()
    }

    fn own_temp_room_bytes(&self, temp_use: TempUse) -> u64 {
        temp_use.limit_bytes(self).saturating_sub(self.0.quota.used_bytes.load(Relaxed))
    }

    /// What is left of the tightest quota.
    pub(crate) fn temp_room_bytes(&self, temp_use: TempUse) -> u64 {
        let limited = self.lineage().filter(|budget| budget.settings().temp_limit_bytes.is_some());
        limited.map(|budget| budget.own_temp_room_bytes(temp_use)).min().unwrap_or(u64::MAX)
    }

    /// How often the quotas from here to the root have refused a file.
    pub(super) fn quota_refusals(&self) -> u64 {
        self.lineage().map(|budget| budget.0.quota.refusals.load(Relaxed)).sum()
    }

    /// Counts as a refusal by the tightest quota.
    #[cold]
    pub(crate) fn quota_error(&self) -> Error {
        let tightest = self.lineage().min_by_key(|budget| budget.own_temp_room_bytes(TempUse::Spill)).unwrap_or(self);
        tightest.0.quota.refusals.fetch_add(1, Relaxed);
        let (dir, limit) = (self.settings().temp_dir.display(), TempUse::Merge.limit_bytes(tightest));
        Error::new(ErrorKind::TempQuota, format!("spill files in {dir} have reached the quota of {limit} bytes"))
    }

    /// Comes before `bytes` are spilled. If they would reach into the last third of a quota, dead data goes first.
    ///
    /// While that third is free, any live data that fits in a third can still be merged. The caller holds no lock.
    pub(crate) fn tidy_disk_for(&self, bytes: u64, stop: Stop<'_>) -> Result<()> {
        for budget in self.lineage() {
            let Some(quota) = budget.settings().temp_limit_bytes else { continue };
            let is_short = || budget.0.quota.used_bytes.load(Relaxed).saturating_add(bytes) > quota / 3 * 2;
            if !is_short() {
                continue;
            }
            for holder in budget.0.holders.list() {
                self.empty_trash();
                if !is_short() {
                    break;
                }
                holder.upgrade().map_or(Ok(()), |holder| holder.tidy(stop))?;
            }
            self.empty_trash();
        }
        Ok(())
    }
}
