//! Scans one item at a time, for callers that have no use for pages.
//!
//! An iterator takes its scan's pages as it needs them, and hands out a copy of each item. It leaves out what a staged
//! scan reports as deleted:
//!
//! ```text
//! pages    [a → 1, b deleted]   []   [c → 3]
//! pairs    (a, 1), (c, 3)
//! ```

use std::fmt;
use std::iter::FusedIterator;

use crate::database::{DocumentPage, StoredDocument};
use crate::error::Result;
use crate::records::{Page, Pages};
use crate::table::{EntryPage, IndexedRowPage, OwnedRow, PresencePage, RowId, RowPage};

/// The pairs, rows, entries or documents of a scan, one at a time. It ends after an error.
///
/// Deletions are left out, and do not count toward the scan's limit. It reads a page ahead, so to get only a few items,
/// give the scan a [limit](crate::Scan::limit). In a serializable transaction the whole of that page counts as read.
///
/// ```
/// use overspill::{Budget, Records, Scan};
///
/// let mut records = Records::new(&Budget::default())?;
/// records.batch([("apple", None), ("fig", Some("3")), ("pear", Some("5"))])?;
/// for pair in records.scan(Scan::all().limit(1)).pairs() {
///     let (key, value) = pair?;
///     assert_eq!((key, value), (b"fig".to_vec(), b"3".to_vec()));
/// }
/// # Ok::<(), overspill::Error>(())
/// ```
#[must_use]
pub struct Items<T>(Box<dyn FusedIterator<Item = Result<T>> + Send + Sync>);

impl<T: 'static> Items<T> {
    /// `pages` must end after an error.
    pub(crate) fn new<P: 'static, I: IntoIterator<Item = T, IntoIter: Send + Sync> + 'static>(
        mut pages: impl Iterator<Item = Result<P>> + Send + Sync + 'static,
        items_of: fn(P) -> I,
    ) -> Self {
        let mut in_hand: Option<I::IntoIter> = None;
        let next = move || loop {
            if let Some(item) = in_hand.as_mut().and_then(Iterator::next) {
                return Some(Ok(item));
            }
            match pages.next()? {
                Ok(page) => in_hand = Some(items_of(page).into_iter()),
                Err(error) => return Some(Err(error)),
            }
        };
        Self(Box::new(std::iter::from_fn(next).fuse()))
    }
}

impl<T> Iterator for Items<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        self.0.next()
    }
}

impl<T> FusedIterator for Items<T> {}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}

impl Page {
    pub(crate) fn into_pairs(self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        (0..self.len()).filter_map(move |position| {
            let record = self.record(position);
            record.value().map(|value| (record.key().to_vec(), value.to_vec()))
        })
    }
}

impl Pages {
    /// Each key with its value.
    pub fn pairs(self) -> Items<(Vec<u8>, Vec<u8>)> {
        Items::new(self.without_deletions(), Page::into_pairs)
    }
}

impl Pages<RowPage> {
    /// Each row with its ID.
    pub fn rows(self) -> Items<(RowId, OwnedRow)> {
        Items::new(self.without_deletions(), RowPage::into_rows)
    }
}

impl Pages<IndexedRowPage> {
    /// Each row with its ID.
    pub fn rows(self) -> Items<(RowId, OwnedRow)> {
        Items::new(self, IndexedRowPage::into_rows)
    }
}

impl Pages<PresencePage> {
    /// The ID of each row.
    pub fn row_ids(self) -> Items<RowId> {
        Items::new(self.without_deletions(), |page| Vec::from_iter(page.iter().map(|(id, _)| id)))
    }
}

impl Pages<EntryPage> {
    /// Each entry, as its key and the ID of its row.
    pub fn entries(self) -> Items<(Vec<u8>, RowId)> {
        Items::new(self, |page| Vec::from_iter(page.iter().map(|entry| (entry.key().to_vec(), entry.row_id()))))
    }
}

impl Pages<DocumentPage> {
    /// Each document.
    pub fn documents(self) -> Items<StoredDocument> {
        Items::new(self, DocumentPage::into_documents)
    }
}
