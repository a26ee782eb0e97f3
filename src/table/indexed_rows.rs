//! Rows in the order of an index.

use std::fmt;
use std::sync::Arc;

use super::late_keys::read_row;
use super::pages::owned_rows;
use super::{Definition, OwnedRow, Row, RowId, entry};
use crate::error::{Error, Result};
use crate::records::{Page, Values, View};

/// Makes a scan of entries give, as each one's value, its row's ID and then the row.
pub(crate) fn join_rows(table: &Arc<Definition>) -> Values {
    let table = table.clone();
    Values::Joined(Box::new(move |view: &View, key: &[u8], value: &[u8], out: &mut Vec<u8>| {
        let (id, _) = entry::decode(key, value, &mut Vec::new())?;
        out.extend_from_slice(id.as_ref());
        read_row(view, &table, id, out)?.found().map(drop).ok_or_else(|| Error::corrupt("an index entry has no row"))
    }))
}

/// A [`Page`] of rows, in the order of an index. The rows count toward its bound.
#[derive(Clone)]
pub struct IndexedRowPage {
    page: Page,
    definition: Arc<Definition>,
}

impl IndexedRowPage {
    pub(super) fn decode(page: Page, definition: Arc<Definition>) -> Result<Self> {
        page.iter().try_for_each(|record| split(record.value(), &definition).map(drop))?;
        Ok(Self { page, definition })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.page.len()
    }

    /// Whether there are no rows. More may follow: see [`IndexedRowPage::resume`].
    pub fn is_empty(&self) -> bool {
        self.page.is_empty()
    }

    /// The rows, in the scan's order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (RowId, Row<'_>)> + ExactSizeIterator {
        self.page.iter().map(|record| split(record.value(), &self.definition).expect("the row was decoded once before"))
    }

    pub(crate) fn into_rows(self) -> impl Iterator<Item = (RowId, OwnedRow)> {
        owned_rows(self.page, self.definition, |record| Some(record.value()?.split_at(size_of::<RowId>())))
    }

    /// As [`Page::resume`], for another scan of the same index.
    pub fn resume(&self) -> Option<&[u8]> {
        self.page.resume()
    }
}

fn split<'a>(joined: Option<&'a [u8]>, definition: &'a Definition) -> Result<(RowId, Row<'a>)> {
    let joined = joined.unwrap_or_default();
    let (id, row) = joined.split_at(joined.len().min(size_of::<RowId>()));
    Ok((RowId::decode(id)?, Row::decode(row, definition)?))
}

impl fmt::Debug for IndexedRowPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> = self.iter().collect();
        f.debug_struct("IndexedRowPage").field("rows", &rows).field("resume", &self.resume()).finish()
    }
}
