//! Estimates for planners.

use super::{Index, Table, Uniqueness, entry};
use crate::error::{Error, Result};
use crate::records::{Estimate, KeyRange, Readable, Scan};

impl Table {
    /// About how many rows [`Table::scan`] would return, and their size.
    ///
    /// It reads no more than three blocks of a run at each end of the range, and looks through what is still in
    /// memory. The commit of a serializable transaction does not validate it.
    ///
    /// ```
    /// use overspill::{Budget, Records, Row, RowId, Scan, Table};
    ///
    /// let mut records = Records::new(&Budget::default())?;
    /// let table = Table::stage(&mut records)?;
    /// (0..1000).try_for_each(|id| table.put(&mut records, RowId::new(id), Row::new("row")))?;
    /// let rows = table.estimate(&records, Scan::bounds(RowId::new(750)..))?.rows();
    /// assert!((200..300).contains(&rows));
    /// # Ok::<(), overspill::Error>(())
    /// ```
    pub fn estimate(self, store: &impl Readable, scan: Scan) -> Result<Estimate> {
        let (view, definition) = (store.view(), self.0.definition(store.view())?);
        let (part, whole) = (scan.remaining_range(), view.estimate(definition.rows(), &KeyRange::default())?);
        let rows = view.unnoted_count(definition.row_count())?;
        Ok(view.estimate(definition.rows(), &part)?.corrected(whole, rows).at_most(scan.limit))
    }
}

impl Index {
    /// About how many entries [`Index::scan`] would return, and their size, as [`Table::estimate`].
    ///
    /// Like [`Index::count_in`], it refuses a scan with [`Scan::after`].
    pub fn estimate(self, store: &impl Readable, scan: Scan) -> Result<Estimate> {
        if scan.after.is_some() {
            return Err(Error::invalid("an estimate takes bounds, but no key to resume after"));
        }
        let (view, definition) = (store.view(), self.table.definition(store.view())?);
        let entries = definition.index(self)?.entries();
        let (part, whole) = (entry::entry_range(&scan.range), view.estimate(entries, &KeyRange::default())?);
        // Rows may be left out of an index, but none is there twice.
        let most = view.unnoted_count(definition.row_count())?.min(whole.rows());
        Ok(view.estimate(entries, &part)?.corrected(whole, most).at_most(scan.limit))
    }

    /// About how many different keys the rows have, as [`Table::estimate`].
    pub fn estimate_distinct_keys(self, store: &impl Readable) -> Result<u64> {
        let (view, definition) = (store.view(), self.table.definition(store.view())?);
        let (index, entries) = (definition.index(self)?, self.estimate(store, Scan::all())?.rows());
        match index.info.uniqueness {
            Uniqueness::Plain => Ok(view.estimate_distinct(index.counts())?.min(entries)),
            _ => Ok(entries),
        }
    }
}
