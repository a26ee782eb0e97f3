//! Which records a scan asks for.

use std::ops::{Bound, RangeBounds};

use crate::run::{Direction, compare_keys};

/// The bounds, direction, starting point and limit of a scan.
///
/// ```
/// use overspill::Scan;
/// use std::ops::Bound;
///
/// let newest_ten = Scan::prefix("order/").reverse().limit(10);
/// let half_open = Scan::range("a", "m");
/// let any_bounds = Scan::bounds::<&str>((Bound::Excluded("a"), Bound::Included("m")));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Scan {
    pub(crate) range: KeyRange,
    pub(crate) after: Option<Vec<u8>>,
    pub(crate) direction: Direction,
    pub(crate) limit: Option<u64>,
}

impl Scan {
    /// Every key, in rising order.
    pub fn all() -> Self {
        Self::default()
    }

    /// The keys that begin with `prefix`.
    pub fn prefix(prefix: impl AsRef<[u8]>) -> Self {
        Self { range: KeyRange::prefix(prefix.as_ref()), ..Self::default() }
    }

    /// The keys from `start` up to, but not including, `end`. Empty if `start` is not below `end`.
    pub fn range(start: impl AsRef<[u8]>, end: impl AsRef<[u8]>) -> Self {
        Self::bounds::<&[u8]>(start.as_ref()..end.as_ref())
    }

    /// The keys within any bounds, such as `"a"..` or `..="m"`.
    pub fn bounds<K: AsRef<[u8]>>(bounds: impl RangeBounds<K>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(key) => key.as_ref().to_vec(),
            Bound::Excluded(key) => successor(key.as_ref()),
            Bound::Unbounded => Vec::new(),
        };
        let end = match bounds.end_bound() {
            Bound::Included(key) => Some(successor(key.as_ref())),
            Bound::Excluded(key) => Some(key.as_ref().to_vec()),
            Bound::Unbounded => None,
        };
        Self { range: KeyRange { start, end }, ..Self::default() }
    }

    /// Goes from the highest key to the lowest.
    pub fn reverse(self) -> Self {
        Self { direction: Direction::Reverse, ..self }
    }

    /// Starts just past `key`, in the scan's direction. Give it a page's resume key to go on from that page.
    pub fn after(self, key: impl AsRef<[u8]>) -> Self {
        Self { after: Some(key.as_ref().to_vec()), ..self }
    }

    /// Stops when the pages together have returned this many records.
    pub fn limit(self, records: u64) -> Self {
        Self { limit: Some(records), ..self }
    }

    /// The keys that are left to visit.
    pub(crate) fn remaining_range(&self) -> KeyRange {
        let mut range = self.range.clone();
        if let Some(key) = &self.after {
            range.skip_past(key, self.direction);
        }
        range
    }
}

/// The least key above `key`.
fn successor(key: &[u8]) -> Vec<u8> {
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

    pub(crate) fn prefix(prefix: &[u8]) -> Self {
        let end =
            prefix.iter().rposition(|&byte| byte < 0xff).map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self { start: prefix.to_vec(), end }
    }

    pub(crate) fn only(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: Some(successor(key)) }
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
