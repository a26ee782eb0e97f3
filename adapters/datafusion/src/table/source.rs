//! A table, for scans.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt64Builder};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use overspill::{CancelToken, IndexedRowPage, Pages, Row, RowId, RowPage, Scan, TransactionSnapshot};

use super::stored::StoredTable;
use crate::error::OrSqlError;
use crate::format::{KeyKind, RowDecoder, append_cell_key, encode_rows, split_row};
use crate::scan::{ABOVE_ROW_IDS, ComputedIndex, IndexShape, PageSize, Path, Reader, Source};

/// Who is looking at a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    Query,
    /// A statement that changes it. Any column may be NULL until the row is written, and the row's ID comes last.
    Change,
}

#[derive(Debug)]
pub(crate) struct TableSource {
    table: Arc<StoredTable>,
    snapshot: TransactionSnapshot,
    schema: SchemaRef,
    computed: Vec<ComputedIndex>,
}

impl TableSource {
    pub fn new(
        table: Arc<StoredTable>,
        snapshot: TransactionSnapshot,
        view: View,
        computed: Vec<ComputedIndex>,
    ) -> Self {
        let schema = match view {
            View::Query => Arc::new(Schema::new(table.fields.clone())),
            View::Change => table.change_schema.clone(),
        };
        Self { table, snapshot, schema, computed }
    }

    fn first_row_id(&self, scan: Scan) -> Result<Option<u64>> {
        let mut pages = self.table.handle.scan_presence(&self.snapshot, scan.limit(1));
        let first = pages.find_map(|page| page.map(|page| page.iter().next().map(|(id, _)| id.get())).transpose());
        first.transpose().or_sql_error()
    }
}

impl Source for TableSource {
    fn name(&self) -> &str {
        &self.table.name
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn indexes(&self) -> &[IndexShape] {
        &self.table.plain_indexes
    }

    fn computed_indexes(&self) -> &[ComputedIndex] {
        &self.computed
    }

    fn key(&self, path: Path, column: usize, value: &ScalarValue) -> Option<Vec<u8>> {
        let values = value.to_array().ok()?;
        let (rows, mut cells, mut key) = (encode_rows(std::slice::from_ref(&values)).ok()?, Vec::new(), Vec::new());
        split_row(rows.get(0), &mut cells).ok()?;
        match (path, cells[0]) {
            // DataFusion tells NaNs apart by their bits, and only one of them is ever stored.
            _ if matches!(value, ScalarValue::Float32(Some(x)) if x.is_nan()) => return None,
            _ if matches!(value, ScalarValue::Float64(Some(x)) if x.is_nan()) => return None,
            // It orders intervals by their parts, and the keys go by their length.
            _ if KeyKind::of(values.data_type()) == KeyKind::Span => return None,
            (Path::RowIds, None) => key.extend(ABOVE_ROW_IDS),
            (Path::RowIds, cell) => key.extend(self.table.row_id(column, cell).ok()?.as_ref()),
            (Path::Index(_), cell) => append_cell_key(KeyKind::of(values.data_type()), cell, &mut key),
        }
        Some(key)
    }

    fn count(&self) -> Result<u64> {
        self.table.handle.count(&self.snapshot).or_sql_error()
    }

    fn count_in(&self, path: Path, scan: Scan) -> Result<u64> {
        let count = match path {
            Path::RowIds => self.table.handle.scan_presence(&self.snapshot, scan).map(|p| Ok(p?.len() as u64)).sum(),
            Path::Index(index) => index.count_in(&self.snapshot, scan),
        };
        count.or_sql_error()
    }

    fn estimate_in(&self, path: Path, scan: Scan) -> Result<u64> {
        let estimate = match path {
            Path::RowIds => self.table.handle.estimate(&self.snapshot, scan),
            Path::Index(index) => index.estimate(&self.snapshot, scan),
        };
        estimate.map(|estimate| estimate.rows()).or_sql_error()
    }

    fn row_id_span(&self, scan: Scan) -> Result<Option<RangeInclusive<u64>>> {
        let ends = self.first_row_id(scan.clone())?.zip(self.first_row_id(scan.reverse())?);
        Ok(ends.map(|(lowest, highest)| lowest..=highest))
    }

    fn reader(&self, columns: &[usize]) -> Result<Box<dyn Reader>> {
        let stored_columns = columns.strip_suffix(&[self.table.fields.len()]);
        Ok(Box::new(TableReader {
            table: self.table.handle,
            snapshot: self.snapshot.clone(),
            pages: None,
            decoder: RowDecoder::new(self.table.layout.clone(), &self.table.fields, stored_columns.unwrap_or(columns))?,
            row_ids: stored_columns.map(|_| UInt64Builder::new()),
        }))
    }
}

enum OpenScan {
    Rows(Pages<RowPage>),
    Indexed(Pages<IndexedRowPage>),
}

struct TableReader {
    table: overspill::Table,
    snapshot: TransactionSnapshot,
    pages: Option<OpenScan>,
    decoder: RowDecoder,
    row_ids: Option<UInt64Builder>,
}

impl TableReader {
    fn gather<'a>(&mut self, rows: impl Iterator<Item = (RowId, Row<'a>)>) -> Result<PageSize> {
        let mut size = PageSize { rows: 0, bytes: 0 };
        self.decoder.extend(rows.map(|(id, row)| {
            self.row_ids.iter_mut().for_each(|ids| ids.append_value(id.get()));
            (size.rows, size.bytes) = (size.rows + 1, size.bytes + row.data().len());
            row.data()
        }))?;
        Ok(size)
    }
}

impl Reader for TableReader {
    fn open(&mut self, path: Path, scan: Scan, cancel: CancelToken) {
        let pages = self.pages.insert(match path {
            Path::RowIds => OpenScan::Rows(self.table.scan(&self.snapshot, scan)),
            Path::Index(index) => OpenScan::Indexed(self.table.scan_by(&self.snapshot, index, scan)),
        });
        match pages {
            OpenScan::Rows(pages) => pages.set_cancel_token(cancel),
            OpenScan::Indexed(pages) => pages.set_cancel_token(cancel),
        }
    }

    fn read_page(&mut self) -> Result<Option<PageSize>> {
        let size = match &mut self.pages {
            Some(OpenScan::Rows(pages)) => {
                let page = pages.next().transpose().or_sql_error()?;
                page.map(|page| self.gather(page.iter().filter_map(|(id, row)| Some((id, row?)))))
            }
            Some(OpenScan::Indexed(pages)) => {
                pages.next().transpose().or_sql_error()?.map(|page| self.gather(page.iter()))
            }
            None => None,
        };
        size.transpose()
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.decoder.finish()?;
        columns.extend(self.row_ids.as_mut().map(|ids| Arc::new(ids.finish()) as ArrayRef));
        Ok(columns)
    }
}
