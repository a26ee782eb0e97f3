//! What the tests in this folder share.

use tempfile::TempDir;

pub(super) use crate::testing::size;
use crate::testing::{assert_unused, churning_budget};
use crate::{Budget, BudgetBuilder, Database, Page, Pages, Writable};

/// The least budget.
pub(super) fn small(background_threads: usize) -> BudgetBuilder {
    Budget::builder().memory(4 << 20).background_threads(background_threads)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tier {
    Memory,
    Disk,
}

impl Tier {
    /// On disk, spills what was written and merges it with the spill before.
    pub(super) fn settle(self, store: &mut impl Writable) {
        if self == Self::Disk {
            store.records().unwrap().spill().unwrap();
        }
    }
}

/// Runs `scenario` all in memory, and then with spills and merges. Checks that it was so, and that nothing leaked.
pub(super) fn in_both_tiers(scenario: impl Fn(&Budget, Tier)) {
    let churning = churning_budget(Budget::builder().background_threads(0), 64 << 10, 2);
    for (budget, tier) in [(Budget::default(), Tier::Memory), (churning, Tier::Disk)] {
        scenario(&budget, tier);
        let usage = budget.usage();
        assert_eq!([usage.spills() > 0, usage.merges() > 0], [tier == Tier::Disk; 2], "{tier:?} {usage:?}");
        assert_unused(&budget);
    }
}

/// A database file that can be opened again and again.
pub(super) struct Place(TempDir);

impl Place {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(super) fn open(&self, budget: &Budget) -> Database {
        Database::open(self.0.path().join("test.db"), budget).unwrap()
    }
}

/// Unique for each number, and in no order.
pub(super) fn scattered(number: u64) -> [u8; 8] {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

/// Bytes that do not compress.
pub(super) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub(super) fn total(pages: Pages) -> u64 {
    pages.map(|page| page.as_ref().map(Page::len).unwrap() as u64).sum()
}
