//! A bounded piece of a scan.

use std::fmt;

/// Up to 256 records of a scan, in its order.
///
/// A page ends at [`Page::MAX_RECORDS`], or with the record that brings its keys and values to [`Page::MAX_BYTES`].
/// Deletions that are passed over count toward both too, so a page can be empty and still not be the last.
///
/// ```
/// use overspill::{Budget, Records, Scan};
///
/// let mut records = Records::new(&Budget::default())?;
/// records.batch((0..300_u32).map(|id| (id.to_be_bytes(), Some("value"))))?;
/// let first = records.scan(Scan::all()).next().expect("a first page")?;
/// let rest = Scan::all().after(first.resume().expect("more may follow"));
/// let last = records.scan(rest).next().expect("a first page")?;
/// assert_eq!((first.len(), last.len(), last.resume()), (256, 44, None));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Page {
    pub(crate) bytes: Vec<u8>,
    pub(super) ends: Vec<Ends>,
    pub(crate) resume: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ends {
    pub key: u32,
    pub value: u32,
    pub deleted: bool,
}

impl Page {
    /// The most records that a page covers.
    pub const MAX_RECORDS: usize = 256;
    /// The size of keys and values at which a page ends.
    pub const MAX_BYTES: usize = 256 << 10;

    /// The number of records.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no records. More may follow: see [`Page::resume`].
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The records, in the scan's order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> + ExactSizeIterator {
        (0..self.len()).map(|position| self.record(position))
    }

    /// The key to give to [`Scan::after`](crate::Scan::after) for what follows.
    ///
    /// There is one exactly when the page ended at its bound or at the scan's limit.
    pub fn resume(&self) -> Option<&[u8]> {
        self.resume.as_deref()
    }

    /// An empty page with room for the records of `other`, and `more_bytes`.
    pub(crate) fn with_room_for(other: &Self, more_bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(other.bytes.len() + more_bytes),
            ends: Vec::with_capacity(other.len()),
            resume: None,
        }
    }

    /// Ends a record whose key and value have been appended to `bytes`.
    #[inline]
    pub(crate) fn close_record(&mut self, key_end: usize, deleted: bool) {
        self.ends.push(Ends { key: key_end as u32, value: self.bytes.len() as u32, deleted });
    }

    /// Whether a page that has covered this much must end.
    #[inline]
    pub(crate) fn is_full_at(records: usize, bytes: usize) -> bool {
        records >= Self::MAX_RECORDS || bytes >= Self::MAX_BYTES
    }

    #[inline]
    pub(crate) fn record(&self, position: usize) -> Record<'_> {
        let start = position.checked_sub(1).map_or(0, |previous| self.ends[previous].value);
        let ends = self.ends[position];
        let (key, value) = self.bytes[start as usize..ends.value as usize].split_at((ends.key - start) as usize);
        Record { key, value: (!ends.deleted).then_some(value) }
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Page").field("records", &self.iter().collect::<Vec<_>>()).field("resume", &self.resume).finish()
    }
}

/// A key with its value, or with its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    key: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    /// The key.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The value, or `None` for a deletion. A scan of a database returns no deletions.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }
}
