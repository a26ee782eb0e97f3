//! Rows in the order of their IDs.

use std::fmt;
use std::sync::Arc;

use super::{Definition, Handle, OwnedRow, Row, RowId};
use crate::error::Result;
use crate::records::{Lookup, Page, Pages, Record, Scan, Values, View};

/// Scans an owner's rows. `convert` turns each page of raw records into what the caller gets.
pub(crate) fn row_pages<P>(
    view: &View,
    handle: Handle,
    scan: Scan,
    values: Values,
    convert: impl Fn(Page, &Arc<Definition>) -> Result<P> + Send + Sync + 'static,
) -> Pages<P> {
    match handle.definition(view) {
        Ok(table) => {
            Pages::new(view.pager(table.rows(), scan, view.deletions(), values), move |page| convert(page, &table))
        }
        Err(error) => Pages::failed(error),
    }
}

/// A copy of each row in a page that has been decoded. `split` finds a record's ID and row, unless it is a deletion.
pub(super) fn owned_rows(
    page: Page,
    definition: Arc<Definition>,
    split: impl Fn(Record<'_>) -> Option<(&[u8], &[u8])>,
) -> impl Iterator<Item = (RowId, OwnedRow)> {
    (0..page.len()).filter_map(move |position| {
        let (id, bytes) = split(page.record(position))?;
        let row = OwnedRow::decode(Lookup::Found(bytes.to_vec()), definition.clone());
        let row = row.expect("the row was decoded once before").found()?;
        Some((RowId::decode(id).expect("the ID was decoded once before"), row))
    })
}

/// A [`Page`] of rows, in the order of their IDs.
#[derive(Clone)]
pub struct RowPage {
    page: Page,
    /// For each row, so that its keys are gone through only once.
    data_lens: Vec<u32>,
    definition: Arc<Definition>,
}

impl RowPage {
    pub(super) fn decode(page: Page, definition: Arc<Definition>) -> Result<Self> {
        let mut data_lens = Vec::with_capacity(page.len());
        for record in page.iter() {
            RowId::decode(record.key())?;
            let row = record.value().map(|bytes| Row::decode(bytes, &definition)).transpose()?;
            data_lens.push(row.map_or(0, |row| row.data().len() as u32));
        }
        Ok(Self { page, data_lens, definition })
    }

    /// The number of rows, deleted ones included.
    pub fn len(&self) -> usize {
        self.page.len()
    }

    /// Whether there are no rows. More may follow: see [`RowPage::resume`].
    pub fn is_empty(&self) -> bool {
        self.page.is_empty()
    }

    /// Each row, or `None` where a staged table has deleted it.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (RowId, Option<Row<'_>>)> + ExactSizeIterator {
        self.page.iter().zip(&self.data_lens).map(|(record, &data_len)| {
            let id = RowId::decode(record.key()).expect("the ID was decoded once before");
            (id, record.value().map(|bytes| Row::split(bytes, data_len as usize, &self.definition)))
        })
    }

    pub(crate) fn into_rows(self) -> impl Iterator<Item = (RowId, OwnedRow)> {
        owned_rows(self.page, self.definition, |record| Some((record.key(), record.value()?)))
    }

    /// As [`Page::resume`].
    pub fn resume(&self) -> Option<&[u8]> {
        self.page.resume()
    }

    /// [`RowPage::resume`] as the ID that it is.
    pub fn resume_id(&self) -> Option<RowId> {
        RowId::decode(self.resume()?).ok()
    }
}

impl fmt::Debug for RowPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowPage")
            .field("rows", &self.iter().collect::<Vec<_>>())
            .field("resume", &self.resume())
            .finish()
    }
}
