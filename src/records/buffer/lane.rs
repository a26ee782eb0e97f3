//! One space's share of a buffer.

use crate::records::{Space, SpaceKind};

pub(in crate::records) struct Lane {
    pub space: Space,
    pub keys: u64,
    pub bytes: u64,
    /// How many were not above all that came before.
    pub(super) unordered_keys: u64,
    /// Every key's wide prefix is within these two, so a key whose prefix is higher is new.
    pub(super) lowest: u128,
    pub(super) highest: u128,
}

impl Lane {
    pub(super) fn new(space: Space) -> Self {
        Self { space, keys: 0, bytes: 0, unordered_keys: 0, lowest: u128::MAX, highest: 0 }
    }

    pub(in crate::records) fn is_ascending(&self) -> bool {
        self.unordered_keys <= 1
    }

    /// Runs of ascending keys seldom overlap, so a lookup passes over them by their ranges.
    pub(in crate::records) fn needs_gate(&self) -> bool {
        self.space.kind() != SpaceKind::Entries && !self.is_ascending()
    }

    pub(in crate::records) fn highest_prefix(&self) -> u64 {
        (self.highest >> 64) as u64
    }

    /// How many bytes, up to 16, all keys begin with alike if they are padded with zeros.
    pub(super) fn shared_bytes(&self) -> usize {
        (self.lowest ^ self.highest).leading_zeros() as usize / 8
    }

    /// How many cache lines of a record are worth prefetching.
    pub(super) fn lines_per_record(&self) -> usize {
        (self.bytes / self.keys.max(1) / 64 + 2).min(6) as usize
    }
}
