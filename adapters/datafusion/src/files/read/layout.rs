//! What is known of some CSV or JSON files before their rows are read.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use overspill::command::input::csv::Column;

use super::header::Header;
use super::options::{ReadOptions, batch_bytes};
use super::source::Source;

pub(crate) struct TextTable {
    pub(super) options: ReadOptions,
    pub(super) schema: SchemaRef,
    pub(super) columns: Columns,
    pub(super) rows: Precision<usize>,
}

pub(super) enum Columns {
    /// By a survey. For CSV, how each is read.
    Found(Vec<Column>),
    /// A CSV file has them in this order, and a JSON file by name among others.
    Declared,
    /// Those of a table that is being filled. A header names them, and nothing in the file may be left over.
    Filled(Header),
}

pub(super) struct Surveyed {
    pub schema: SchemaRef,
    pub columns: Vec<Column>,
    pub rows: usize,
}

/// Some columns of one file.
pub(super) struct Part<'a> {
    pub table: &'a TextTable,
    pub source: &'a Source,
    pub columns: &'a [usize],
    pub batch_rows: usize,
}

impl Part<'_> {
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(self.table.schema.project(self.columns)?))
    }

    pub fn batch_bytes(&self) -> usize {
        batch_bytes(self.table.options.limit_bytes)
    }
}

impl fmt::Debug for TextTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextTable").field("schema", &self.schema).finish_non_exhaustive()
    }
}
