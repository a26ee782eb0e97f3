//! A foreign key, joined with the indexes that find its parents and its children.
//!
//! A *key* here is the cells of the foreign key's columns, in the order of its declaration. The two tables' columns
//! have types that store equal values as equal cells, so one key serves both.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use overspill::{ErrorKind, Readable, RowId, Scan};

use super::stored::StoredTable;
use super::violation::{Constraint, Violation};
use crate::error::{OrSqlError, refusal};
use crate::format::{Cell, ForeignKey, IndexDefinition, IndexRole, Matching};
use crate::scan::{IndexShape, Path};

/// Finds the rows that have given values in the first columns of an index.
#[derive(Debug)]
pub(crate) struct KeyLookup {
    pub table: Arc<StoredTable>,
    pub columns: Vec<usize>,
    index: IndexShape,
    /// For each of the index's first columns, its place in `columns`.
    order: Vec<usize>,
}

impl KeyLookup {
    /// `None` unless `index` starts with `columns`, in any order.
    pub fn new(table: &Arc<StoredTable>, index: &IndexShape, columns: Vec<usize>) -> Option<Self> {
        let leading = index.columns.get(..columns.len())?.iter();
        let order = leading.map(|part| columns.iter().position(|column| column == part)).collect::<Option<_>>()?;
        Some(Self { table: table.clone(), columns, index: index.clone(), order })
    }

    fn by(
        table: &Arc<StoredTable>,
        names: &[String],
        fits: impl Fn(&IndexDefinition, &[usize]) -> bool,
    ) -> Option<Self> {
        let columns = table.definition.positions(names)?;
        let index = table.definition.indexes.iter().position(|index| fits(index, &columns))?;
        Self::new(table, &table.indexes[index].shape, columns)
    }

    /// Visits at most `limit` of the rows that have `key`, which holds no NULL.
    pub fn for_each(
        &self,
        store: &impl Readable,
        key: &[Cell<'_>],
        limit: u64,
        mut visit: impl FnMut(RowId) -> Result<()>,
    ) -> Result<()> {
        let Path::Index(index) = self.index.path else {
            // A number that no row ID stands for is in no row.
            let Ok(id) = self.table.row_id(self.columns[0], key[0]) else { return Ok(()) };
            return if self.table.handle.get(store, id).or_sql_error()?.is_found() { visit(id) } else { Ok(()) };
        };
        let mut bytes = Vec::with_capacity(32);
        self.order.iter().for_each(|&at| self.table.append_key(self.columns[at], key[at], &mut bytes));
        let mut pages = match self.order.len() == self.index.columns.len() {
            true if self.index.is_unique => return index.first(store, bytes).or_sql_error()?.map_or(Ok(()), visit),
            true => index.entries(store, bytes, Scan::all().limit(limit)),
            false => index.scan(store, Scan::prefix(bytes).limit(limit)),
        };
        pages.try_for_each(|page| page.or_sql_error()?.iter().try_for_each(|entry| visit(entry.row_id())))
    }

    pub fn has(&self, store: &impl Readable, key: &[Cell<'_>]) -> Result<bool> {
        let mut is_found = false;
        self.for_each(store, key, 1, |_| {
            is_found = true;
            Ok(())
        })?;
        Ok(is_found)
    }

    /// The key of the row that has `cells`.
    pub fn key_in<'a>(&self, cells: &[Cell<'a>]) -> impl Iterator<Item = Cell<'a>> + Clone {
        self.columns.iter().map(|&column| cells[column])
    }

    /// Whether two rows have equal keys.
    pub fn is_same_key(&self, one: &[Cell<'_>], other: &[Cell<'_>]) -> bool {
        self.columns.iter().all(|&at| self.table.are_equal(at, one[at], other[at]))
    }
}

#[derive(Debug)]
pub(crate) struct Link {
    pub key: ForeignKey,
    pub children: KeyLookup,
    pub parents: KeyLookup,
}

impl Link {
    pub fn new(key: &ForeignKey, child: &Arc<StoredTable>, parent: &Arc<StoredTable>) -> Result<Self> {
        let is_parents =
            |index: &IndexDefinition, key: &[usize]| index.role != IndexRole::RowId && index.is_key_of(key);
        let children = KeyLookup::by(child, &key.columns, IndexDefinition::starts_with);
        match children.zip(KeyLookup::by(parent, &key.parent_columns, is_parents)) {
            Some((children, parents)) => Ok(Self { key: key.clone(), children, parents }),
            None => Err(refusal(ErrorKind::Corrupt, format!("the foreign key {:?} has lost an index", key.name))),
        }
    }

    /// Whether the child that has `cells` must have a parent.
    pub fn needs_parent(&self, cells: &[Cell<'_>]) -> Result<bool> {
        let nulls = self.children.key_in(cells).filter(Option::is_none).count();
        if self.key.matching == Matching::Full && (1..self.key.columns.len()).contains(&nulls) {
            let key = Vec::from_iter(self.children.key_in(cells));
            return Err(self.violation(&key, "MATCH FULL takes no key that is NULL in part"));
        }
        Ok(nulls == 0)
    }

    /// Whether some child has `key`, and no parent does.
    pub fn is_orphaned(&self, store: &impl Readable, key: &[Cell<'_>]) -> Result<bool> {
        Ok(!self.parents.has(store, key)? && self.children.has(store, key)?)
    }

    pub fn orphan(&self, key: &[Cell<'_>]) -> DataFusionError {
        self.violation(key, &format!("{:?} would have no such key", self.key.parent))
    }

    pub fn violation(&self, key: &[Cell<'_>], why: &str) -> DataFusionError {
        let (child, name) = (&self.children.table, &self.key.name);
        let described = child.describe(&self.children.columns, key.iter().copied());
        let error = described.map(|key| {
            let message = format!("foreign key: a row of {:?} has {key}, and {why}, against {name:?}", child.name);
            Violation::error(Constraint::ForeignKey, &child.name, name, message)
        });
        error.unwrap_or_else(|error| error)
    }
}
