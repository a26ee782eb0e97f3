//! Which records a scan asks for.

use std::ops::{Bound, RangeBounds};

use crate::error::{Error, Result};
use crate::records::range::{KeyRange, successor};
use crate::run::Direction;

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

    pub(crate) fn of(range: KeyRange) -> Self {
        Self { range, ..Self::default() }
    }

    /// The keys that a range deletion is to remove.
    pub(crate) fn range_to_delete(&self) -> Result<KeyRange> {
        match self.limit {
            None => Ok(self.remaining_range()),
            Some(_) => Err(Error::invalid("a range deletion takes bounds, but no limit")),
        }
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
