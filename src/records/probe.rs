//! One key being looked up, and what a lookup can find.

use std::cell::OnceCell;
use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use super::Space;
use crate::run::{KeyHash, key_prefix, spill_filter_key};

/// What one layer of records knows about a key.
///
/// The three cases tell the caller whether to look in the layer below: only after [`Lookup::Absent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup<T = Vec<u8>> {
    /// The key has this value.
    Found(T),
    /// The key was deleted here.
    Deleted,
    /// The key was never written here.
    Absent,
}

impl<T> Lookup<T> {
    /// The value, if there is one.
    #[inline]
    pub fn found(self) -> Option<T> {
        if let Self::Found(value) = self { Some(value) } else { None }
    }

    /// Whether there is a value.
    #[inline]
    pub fn is_found(&self) -> bool {
        matches!(self, Self::Found(_))
    }

    /// Whether the key has a value or a deletion here, either of which hides the layer below.
    #[inline]
    pub fn is_held(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    /// Converts the value, if there is one.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(convert(value)),
            Self::Deleted => Lookup::Deleted,
            Self::Absent => Lookup::Absent,
        }
    }
}

/// A key with the numbers that layers ask for, each worked out once.
pub(super) struct Probe<'a> {
    pub space: Space,
    pub key: &'a [u8],
    pub prefix: u64,
    pub hash: u32,
    filter_hash: OnceCell<KeyHash>,
}

/// What a probe has worked out, without its key.
#[derive(Clone, Copy)]
pub(super) struct Hashes {
    table: u32,
    filter: Option<KeyHash>,
}

impl Hashes {
    #[inline]
    pub(super) fn of_table(table: u32) -> Self {
        Self { table, filter: None }
    }
}

impl<'a> Probe<'a> {
    #[inline]
    pub(super) fn new(space: Space, key: &'a [u8]) -> Self {
        Self::with_hashes(space, key, Hashes::of_table(table_hash(space, key)))
    }

    #[inline]
    pub(super) fn with_hashes(space: Space, key: &'a [u8], hashes: Hashes) -> Self {
        let filter_hash = hashes.filter.map_or_else(OnceCell::new, OnceCell::from);
        Self { space, key, prefix: key_prefix(key), hash: hashes.table, filter_hash }
    }

    #[inline]
    pub(super) fn hashes(self) -> Hashes {
        Hashes { table: self.hash, filter: self.filter_hash.into_inner() }
    }

    #[inline]
    pub(super) fn filter_hash(&self) -> KeyHash {
        *self.filter_hash.get_or_init(|| spill_filter_key().hash(self.key))
    }
}

/// The hash of a key in every buffer.
#[inline]
pub(super) fn table_hash(space: Space, key: &[u8]) -> u32 {
    static STATE: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    let mut hasher = STATE.build_hasher();
    hasher.write_u64(space.0);
    hasher.write(key);
    (hasher.finish() >> 32) as u32
}
