//! One space's share of a buffer.

use std::sync::atomic::AtomicBool;

use super::record::Offset;
use crate::records::space::Space;

pub(in crate::records) struct Lane {
    pub space: Space,
    pub keys: u32,
    /// How many were not above all that came before.
    pub(super) unordered_keys: u32,
    pub bytes: u64,
    /// Every key's wide prefix is within these two, so a key whose prefix is higher is new.
    pub(super) lowest: u128,
    pub(super) highest: u128,
    /// Until it has, a key that the writer knows to have no value is new to the lane.
    pub(super) has_had_deletions: bool,
    /// Whether its keys are in the hash table. If not, each has one record.
    pub(super) is_hashed: bool,
    /// The latest version of the count under the empty key, if that is known. Every new row changes one.
    pub(super) total: Option<Offset>,
    /// Set by a reader that missed its keys in the hash table.
    pub(super) is_wanted: AtomicBool,
}

impl Lane {
    pub(super) fn new(space: Space, is_hashed: bool) -> Self {
        Self {
            space,
            keys: 0,
            bytes: 0,
            unordered_keys: 0,
            lowest: u128::MAX,
            highest: 0,
            has_had_deletions: false,
            is_hashed,
            total: None,
            is_wanted: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub(super) fn note_key(&mut self, prefix: u128, bytes: usize) {
        if prefix > self.highest {
            self.highest = prefix;
        } else {
            self.unordered_keys = self.unordered_keys.saturating_add((self.keys > 0).into());
        }
        if prefix < self.lowest {
            self.lowest = prefix;
        }
        (self.keys, self.bytes) = (self.keys + 1, self.bytes + bytes as u64);
    }

    /// Such a lane's run overlaps few others, so a lookup passes over it by its range, and a merge may keep it.
    pub(in crate::records) fn is_rising(&self) -> bool {
        self.unordered_keys <= 1 + self.keys / 8
    }

    /// How many bytes, up to 16, all keys begin with alike if they are padded with zeros.
    pub(super) fn shared_bytes(&self) -> usize {
        (self.lowest ^ self.highest).leading_zeros() as usize / 8
    }

    /// How many cache lines of a record are worth prefetching.
    pub(super) fn lines_per_record(&self) -> usize {
        (self.bytes / u64::from(self.keys.max(1)) / 64 + 2).min(6) as usize
    }
}
