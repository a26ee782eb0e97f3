//! A range of keys.

use crate::run::{Direction, compare_keys};

/// The longest key, external ID, name or index key, in bytes.
pub const MAX_KEY_BYTES: usize = 16 << 10;

/// The least key above `key`.
pub(super) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// From `start`, included, to `end`, excluded. Any bounds on byte strings can be written so.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    pub(crate) const EMPTY: Self = Self { start: Vec::new(), end: Some(Vec::new()) };

    /// The keys that are in both.
    pub(crate) fn within(&self, other: Self) -> Self {
        Self { start: other.start.max(self.start.clone()), end: other.end.into_iter().chain(self.end.clone()).min() }
    }

    /// The least range that holds both.
    pub(crate) fn spanning(&self, other: &Self) -> Self {
        let end = self.end.as_ref().zip(other.end.as_ref()).map(|(own, other)| own.max(other).clone());
        Self { start: (&self.start).min(&other.start).clone(), end }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.ends_after(&other.start) && other.ends_after(&self.start)
    }

    pub(crate) fn prefix(prefix: &[u8]) -> Self {
        let end =
            prefix.iter().rposition(|&byte| byte < 0xff).map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self { start: prefix.to_vec(), end }
    }

    pub(crate) fn only(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: Some(successor(key)) }
    }

    /// The key of a range that [`KeyRange::only`] could have made.
    pub(crate) fn only_key(&self) -> Option<&[u8]> {
        self.end.as_ref()?.strip_suffix(&[0]).filter(|key| **key == self.start)
    }

    pub(crate) fn is_all(&self) -> bool {
        self.start.is_empty() && self.end.is_none()
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.ends_after(&self.start)
    }

    #[inline]
    pub(crate) fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_ref().is_none_or(|end| compare_keys(key, end).is_lt())
    }

    #[inline]
    pub(crate) fn starts_after(&self, key: &[u8]) -> bool {
        !self.start.is_empty() && compare_keys(key, &self.start).is_lt()
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        !self.starts_after(key) && self.ends_after(key)
    }

    /// Whether a walk that began inside the range has left it on reaching `key`.
    #[inline]
    pub(crate) fn is_left_at(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => !self.ends_after(key),
            Direction::Reverse => self.starts_after(key),
        }
    }

    /// The keys that a walk visits from `key` on.
    pub(crate) fn from_key(key: &[u8], direction: Direction) -> Self {
        match direction {
            Direction::Forward => Self { start: key.to_vec(), end: None },
            Direction::Reverse => Self { start: Vec::new(), end: Some(successor(key)) },
        }
    }

    /// The part that a walk has covered on reaching `last`, which is included, or else its end.
    pub(crate) fn as_far_as(&self, last: Option<&[u8]>, direction: Direction) -> Self {
        match (last, direction) {
            (None, _) => self.clone(),
            (Some(last), Direction::Forward) => Self { start: self.start.clone(), end: Some(successor(last)) },
            (Some(last), Direction::Reverse) => Self { start: last.to_vec(), end: self.end.clone() },
        }
    }

    /// Drops `key`, and everything that a walk visits before it.
    pub(crate) fn skip_past(&mut self, key: &[u8], direction: Direction) {
        match direction {
            Direction::Forward if !self.starts_after(key) => self.start = successor(key),
            Direction::Reverse if self.ends_after(key) => self.end = Some(key.to_vec()),
            _ => {}
        }
    }
}
