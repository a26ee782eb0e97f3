//! How high the keys of a store's spaces go, so that looking up a new highest row touches no layer.

use crate::records::space::Space;
use crate::run::wide_key_prefix;

const MOST_SPACES: usize = 32;

/// It errs only upward, so a rollback need not change it.
#[derive(Clone, Default)]
pub(in crate::records) struct Ceilings {
    /// The highest prefix that was written to each space.
    prefixes: Vec<(Space, u128)>,
    /// Of a space up to this one that is not listed, nothing is known. Later ones were never written.
    forgotten: Option<Space>,
}

impl Ceilings {
    pub(in crate::records) const UNKNOWN: Self = Self { prefixes: Vec::new(), forgotten: Some(Space(u64::MAX)) };

    /// Whether no layer can hold the key.
    #[inline]
    pub(in crate::records) fn is_below(&self, space: Space, key: &[u8]) -> bool {
        let listed = self.prefixes.iter().find(|(listed, _)| *listed == space);
        listed.map_or(Some(space) > self.forgotten, |(_, prefix)| *prefix < wide_key_prefix(key))
    }

    #[inline]
    pub(in crate::records) fn raise(&mut self, space: Space, key: &[u8]) {
        match self.prefixes.iter_mut().find(|(listed, _)| *listed == space) {
            Some((_, prefix)) => *prefix = wide_key_prefix(key).max(*prefix),
            None if Some(space) > self.forgotten => self.list(space, wide_key_prefix(key)),
            None => {}
        }
    }

    /// Numbers rise with time, so the lowest space is the one most likely to have been cleared or finished with.
    #[cold]
    fn list(&mut self, space: Space, prefix: u128) {
        if self.prefixes.len() == MOST_SPACES {
            self.forgotten = self.forgotten.max(Some(self.prefixes.remove(0).0));
        }
        self.prefixes.insert(self.prefixes.partition_point(|(listed, _)| *listed < space), (space, prefix));
    }
}
