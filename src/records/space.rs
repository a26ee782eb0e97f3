//! Key spaces: one store holds many ordered maps, so that one savepoint or snapshot covers them all.

use super::range::KeyRange;
use crate::run::key_prefix;

/// See [`Space::flatten`].
pub(crate) type FlatKey = smallvec::SmallVec<[u8; SHORT_KEY_BYTES]>;
const SHORT_KEY_BYTES: usize = 64;

/// A position in a store's history. A write makes it grow, and a rollback takes it back.
pub(crate) type Moment = u64;

/// The table, keyspace or collection that a space belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnerId(pub u32);

impl OwnerId {
    /// Owns the spaces that describe everything else.
    pub(crate) const SYSTEM: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpaceKind {
    /// Looked up by key, so its keys go in filters.
    Values,
    /// Only scanned. Filters get each key's [stem](stem_of), which the space of counts beside it has one key for.
    Entries,
    /// Each layer holds a change to a number, as eight bytes, and a read adds them up.
    Counts,
}

/// An ordered map within a store: `owner:32 serial:30 kind:2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space(pub u64);

impl Space {
    pub(crate) const MOST_SERIAL: u32 = (1 << 30) - 1;

    /// What `put` and `get` on bare records use.
    pub(crate) const BARE: Self = Self::system(0);
    /// Owner to definition.
    pub(crate) const DEFINITIONS: Self = Self::system(1);
    /// Kind and name to owner.
    pub(crate) const NAMES: Self = Self::system(2);
    /// Collection ID to owner.
    pub(crate) const DIRECTORY: Self = Self::system(3);
    /// What a database knows about its own commits.
    pub(crate) const HISTORY: Self = Self::system(4);
    /// The spaces that were cleared or dropped, as keys. It is never committed, and neither are the next two.
    pub(super) const RETIRED: Self = Self::system(5);
    /// The ranges that were deleted.
    pub(crate) const CUTS: Self = Self::system(6);
    /// How many keys were added to the keyspaces that are being counted.
    pub(crate) const ADDED_KEYS: Self = Self::system(7);

    /// The length of [`Space::to_bytes`].
    pub(crate) const BYTES: usize = size_of::<u64>();

    pub(crate) const fn new(owner: OwnerId, serial: u32, kind: SpaceKind) -> Self {
        Self((owner.0 as u64) << 32 | (serial as u64) << 2 | kind as u64)
    }

    const fn system(serial: u32) -> Self {
        Self::new(OwnerId::SYSTEM, serial, SpaceKind::Values)
    }

    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        self.0.to_be_bytes()
    }

    /// The space that a flat key begins with.
    #[inline]
    pub(crate) fn of(flat_key: &[u8]) -> Self {
        Self(key_prefix(flat_key))
    }

    /// `key` as a run holds it: after its space, so that all spaces can share one run.
    #[inline]
    pub(crate) fn flatten(self, key: &[u8]) -> FlatKey {
        let (mut short, len) = ([0; SHORT_KEY_BYTES], Self::BYTES + key.len());
        if len > SHORT_KEY_BYTES {
            return FlatKey::from_vec([&self.to_bytes(), key].concat());
        }
        short[..Self::BYTES].copy_from_slice(&self.to_bytes());
        short[Self::BYTES..len].copy_from_slice(key);
        FlatKey::from_buf_and_len(short, len)
    }

    /// The least flat key above all of this space's.
    pub(super) fn flat_end(self) -> FlatKey {
        Self(self.0.saturating_add(1)).flatten(&[])
    }

    /// The first flat key of `range`, and the first one past it.
    pub(super) fn flat_bounds(self, range: &KeyRange) -> [FlatKey; 2] {
        [self.flatten(&range.start), range.end.as_ref().map_or_else(|| self.flat_end(), |end| self.flatten(end))]
    }

    pub(crate) fn owner(self) -> OwnerId {
        OwnerId((self.0 >> 32) as u32)
    }

    #[inline]
    pub(crate) fn kind(self) -> SpaceKind {
        match self.0 & 3 {
            0 => SpaceKind::Values,
            1 => SpaceKind::Entries,
            _ => SpaceKind::Counts,
        }
    }

    /// The one with the same owner and serial.
    pub(super) fn counts(self) -> Self {
        Self(self.0 & !3 | SpaceKind::Counts as u64)
    }
}

/// A flat key of a [`SpaceKind::Entries`] space, without the row ID that it ends in.
#[inline]
pub(super) fn stem_of(flat_key: &[u8]) -> &[u8] {
    &flat_key[..(flat_key.len() - size_of::<u64>()).max(Space::BYTES)]
}

/// Reads a value of a [`SpaceKind::Counts`] space.
#[inline]
pub(crate) fn decode_count(value: &[u8]) -> crate::Result<i64> {
    value.try_into().map(i64::from_le_bytes).map_err(|_| crate::Error::corrupt("a count is not eight bytes long"))
}

/// Adds up values of a [`SpaceKind::Counts`] space that follow each other.
pub(super) fn sum_of_changes(changes: &[u8]) -> crate::Result<i64> {
    changes.chunks(size_of::<i64>()).try_fold(0_i64, |sum, change| Ok(sum.wrapping_add(decode_count(change)?)))
}
