//! One key being looked up.

use std::cell::OnceCell;

use crate::records::change::table_hash;
use crate::records::space::{FlatKey, Space};
use crate::run::KeyHash;

/// A key with the forms that layers ask for, each worked out once.
pub(in crate::records) struct Probe<'a> {
    pub space: Space,
    pub key: &'a [u8],
    pub hash: u32,
    flat_key: OnceCell<FlatKey>,
    filter_hash: OnceCell<KeyHash>,
}

/// What a probe has worked out, without its key.
#[derive(Clone, Copy)]
pub(in crate::records) struct Hashes {
    pub table: u32,
    pub filter: Option<KeyHash>,
}

impl<'a> Probe<'a> {
    #[inline]
    pub(in crate::records) fn new(space: Space, key: &'a [u8]) -> Self {
        Self::with_hashes(space, key, Hashes { table: table_hash(space, key), filter: None })
    }

    #[inline]
    pub(in crate::records) fn with_hashes(space: Space, key: &'a [u8], hashes: Hashes) -> Self {
        let filter_hash = hashes.filter.map_or_else(OnceCell::new, OnceCell::from);
        Self { space, key, hash: hashes.table, flat_key: OnceCell::new(), filter_hash }
    }

    #[inline]
    pub(in crate::records) fn flat_key(&self) -> &[u8] {
        self.flat_key.get_or_init(|| self.space.flatten(self.key))
    }

    #[inline]
    pub(in crate::records) fn filter_hash(&self) -> KeyHash {
        *self.filter_hash.get_or_init(|| KeyHash::of(self.space.0, self.key))
    }
}
