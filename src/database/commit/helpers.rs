//! The memory for the threads that help a large commit. A commit that gets none is only slower.

use super::apply::span_bytes;
use super::stretches::STRETCH_BYTES;
use crate::budget::Reservation;
use crate::database::redb::write_behind::{CommitPages, WriteBehind};
use crate::database::shared::Shared;
use crate::records::{HasView, Records};

/// For fewer, starting threads costs more than they save.
pub(in crate::database) const HELPED_RECORDS: u64 = 20_000;

pub(super) struct Helpers {
    pub backend: WriteBehind,
    pub pages: CommitPages,
    _charge: Reservation,
}

impl Helpers {
    /// Takes what is free in the database's budget. Only `records` may be spilled for it, and only if they have been.
    pub(super) fn reserve(database: &Shared, records: &mut Records) -> Option<Self> {
        let backend = database.engine.backend().filter(|_| database.may_use_threads())?;
        let budget = &database.budget;
        let [memory_bytes, record_bytes, cache_bytes] =
            [budget.memory_limit_bytes(), budget.record_limit_bytes(), database.cache.bytes()]
                .map(|bytes| bytes as usize);
        // Two stretches that are read ahead; and the second writer's stretch, its span, and redb's copy of that.
        let working_bytes = 3 * STRETCH_BYTES + 2 * span_bytes(budget);
        // This memory cannot spill, so it must leave room for spilling, and for another store's largest record.
        let most = (memory_bytes / 4 * 3).saturating_sub(cache_bytes + record_bytes + working_bytes);
        // The window should be a few times as large as the half of redb's cache that holds unwritten pages.
        let wanted = most.min(memory_bytes / 4).min(CommitPages::MOST_BYTES);
        let try_window = |window_bytes: usize| {
            // So that the commit's own cursors cause no spill.
            let _headroom = budget.try_reserve(memory_bytes / 16)?;
            Some((window_bytes, budget.try_reserve(window_bytes + working_bytes)?))
        };
        let halves = std::iter::successors(Some(wanted), |bytes| Some(bytes / 2));
        let mut sizes = halves.take_while(|&bytes| bytes >= CommitPages::LEAST_BYTES).peekable();
        let (window_bytes, charge) = try_window(*sizes.peek()?).or_else(|| {
            if records.view().has_spilled() {
                // Without room on disk, a smaller window will do.
                let _ = records.spill();
            }
            sizes.find_map(try_window)
        })?;
        Some(Self { backend, pages: CommitPages::new(window_bytes), _charge: charge })
    }
}
