//! What a scan needs of a table or a collection.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{Field, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use overspill::{CancelToken, Index, Scan};

/// A way through the rows, which decides what the keys in a [`Scan`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    RowIds,
    Index(Index),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexShape {
    pub name: String,
    pub path: Path,
    pub columns: Vec<usize>,
    /// Whether no two rows have one key, unless it holds a NULL.
    pub is_unique: bool,
    /// Whether a key is just those of `columns`, end to end. A collection's may go on.
    pub has_bare_keys: bool,
}

/// A partial index, or one on expressions. The expressions are in the form in which filters reach a scan.
#[derive(Debug)]
pub(crate) struct ComputedIndex {
    /// A part that is an expression has a position past the source's columns.
    pub shape: IndexShape,
    pub parts: Vec<(Expr, Field)>,
    pub predicate: Option<Expr>,
}

pub(crate) struct PageSize {
    pub rows: usize,
    pub bytes: usize,
}

/// Rows as one snapshot has them. Calls that return a `Result` may block.
pub(crate) trait Source: Debug + Send + Sync {
    fn name(&self) -> &str;

    fn schema(&self) -> &SchemaRef;

    fn indexes(&self) -> &[IndexShape];

    /// The partial indexes, and those on expressions.
    fn computed_indexes(&self) -> &[ComputedIndex] {
        &[]
    }

    /// The part of a key on `path` that stands for `value`, which has the column's type. NULL is the highest.
    ///
    /// `None` if the keys would not order the value as DataFusion does.
    fn key(&self, path: Path, column: usize, value: &ScalarValue) -> Option<Vec<u8>>;

    fn count(&self) -> Result<u64>;

    /// The rows within the bounds of `scan`, up to its limit.
    fn count_in(&self, path: Path, scan: Scan) -> Result<u64>;

    /// About as many, from the engine's estimates. No commit is validated against it.
    fn estimate_in(&self, path: Path, scan: Scan) -> Result<u64>;

    /// The lowest and the highest row ID within the bounds of `scan`.
    fn row_id_span(&self, scan: Scan) -> Result<Option<RangeInclusive<u64>>>;

    /// `columns` rise.
    fn reader(&self, columns: &[usize]) -> Result<Box<dyn Reader>>;
}

/// Gathers the rows of any number of scans into arrays.
pub(crate) trait Reader: Send {
    fn open(&mut self, path: Path, scan: Scan, cancel: CancelToken);

    /// `None` if no scan is open, or it has ended.
    fn read_page(&mut self) -> Result<Option<PageSize>>;

    /// Takes what has been read.
    fn finish(&mut self) -> Result<Vec<ArrayRef>>;
}
