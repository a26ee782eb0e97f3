//! Writing single rows, with their keys.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use overspill::{IndexKey, OwnedRow, Row, RowId, Transaction, Uniqueness};

use super::rules::{Pending, Rules};
use super::target::{Rows, Target};
use crate::error::{OrSqlError, refusal};
use crate::format::{Cell, damaged_row};
use crate::scan::{IndexShape, Path};
use crate::table::{Spool, StoredTable};

/// Rows that were set aside go back this many bytes at a time.
const SETTLED_BYTES: usize = 64 << 10;

/// All the writes of one statement.
pub(crate) struct Writer {
    pub(super) rules: Arc<Rules>,
    /// One for each of the rules' links.
    pub(super) pending: Vec<Pending>,
    /// Rows whose key was taken when they came. They are of one table, since each is settled before the next is begun.
    set_aside: Spool,
}

impl Writer {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { pending: rules.links.iter().map(|_| Pending::default()).collect(), rules, set_aside: Spool::default() }
    }

    /// Writes to the table that is at `target` among the rules' targets.
    pub(super) fn table<'w, 'r>(&'w mut self, target: usize, transaction: &'w mut Transaction) -> TableWriter<'w, 'r> {
        let rules = &*self.rules;
        TableWriter {
            table: &rules.targets[target].table,
            rules,
            pending: &mut self.pending,
            set_aside: &mut self.set_aside,
            transaction,
            row: &[],
            cells: Vec::new(),
            keys: Vec::new(),
            own_id: None,
        }
    }

    /// Inserts all of `rows` into the statement's own table.
    pub fn insert_all(&mut self, transaction: &mut Transaction, rows: &Rows) -> Result<()> {
        self.insert_into(0, transaction, rows)
    }

    fn insert_into(&mut self, target: usize, transaction: &mut Transaction, rows: &Rows) -> Result<()> {
        let rules = self.rules.clone();
        let mut writer = self.table(target, transaction);
        (0..rows.len()).try_for_each(|position| {
            let collision = writer.take(&rules.targets[target], rows, position)?.insert()?;
            writer.refuse(collision)
        })
    }

    /// Puts back the rows that were set aside.
    pub(super) fn settle(&mut self, target: usize, transaction: &mut Transaction) -> Result<()> {
        let (mut set_aside, mut waiting, mut bytes) = (std::mem::take(&mut self.set_aside), Vec::new(), 0);
        let mut put_back = |waiting: &mut Vec<Vec<u8>>| {
            let table = &self.rules.targets[target];
            let rows = table.unchecked_rows(&table.table.decode_all(waiting.iter().map(Vec::as_slice))?)?;
            waiting.clear();
            self.insert_into(target, transaction, &rows)
        };
        set_aside.for_each(|row| {
            waiting.push(row.to_vec());
            bytes += row.len();
            if bytes < SETTLED_BYTES { Ok(()) } else { put_back(&mut waiting).map(|()| bytes = 0) }
        })?;
        if waiting.is_empty() { Ok(()) } else { put_back(&mut waiting) }
    }
}

/// A write that was left undone, because another row has its key in this index.
#[must_use]
pub(super) struct Collision<'w> {
    pub index: &'w IndexShape,
    pub holder: RowId,
}

pub(super) struct TableWriter<'w, 'r> {
    table: &'w StoredTable,
    rules: &'w Rules,
    pending: &'w mut [Pending],
    set_aside: &'w mut Spool,
    transaction: &'w mut Transaction,
    /// The row in hand.
    row: &'r [u8],
    cells: Vec<Cell<'r>>,
    keys: Vec<IndexKey<'static>>,
    /// The ID that its primary key gives it.
    own_id: Option<(RowId, &'w IndexShape)>,
}

impl<'w, 'r> TableWriter<'w, 'r> {
    /// Makes one of `rows` the row in hand, which the other calls are about.
    pub fn take(&mut self, target: &'r Target, rows: &'r Rows, position: usize) -> Result<&mut Self> {
        let table = self.table;
        self.row = rows.get(position);
        rows.split(&target.table, position, &mut self.cells)?;
        self.keys.clear();
        for index in &table.indexes {
            match (index.shape.path, index.shape.columns[0]) {
                (Path::RowIds, column) => self.own_id = Some((table.row_id(column, self.cells[column])?, &index.shape)),
                (Path::Index(handle), _) => self.keys.extend(table.index_key(handle, index, &self.cells)),
            }
        }
        Ok(self)
    }

    pub fn insert(&mut self) -> Result<Option<Collision<'w>>> {
        let collision = self.put_new()?;
        if collision.is_none() {
            self.rules.note(self.table, self.pending, None, Some(&self.cells))?;
        }
        Ok(collision)
    }

    fn put_new(&mut self) -> Result<Option<Collision<'w>>> {
        let (handle, row) = (self.table.handle, Row::new(self.row).with_keys(&self.keys));
        let written = match self.own_id {
            Some((id, index)) => match handle.insert(self.transaction, id, row) {
                Ok(false) => return Ok(Some(Collision { index, holder: id })),
                written => written.map(drop),
            },
            None => handle.append(self.transaction, row).map(drop),
        };
        self.collision(written)
    }

    /// Writes the row in place of the one at `id`. After a collision, neither is in the table.
    pub fn replace(&mut self, id: RowId) -> Result<Option<Collision<'w>>> {
        if self.rules.watches(self.table) {
            let old = self.stored(id)?;
            self.rules.note(
                self.table,
                self.pending,
                Some(&self.table.layout.cells(old.data())?),
                Some(&self.cells),
            )?;
        }
        if self.own_id.is_some_and(|(own_id, _)| own_id != id) {
            self.remove(id)?;
            return self.put_new();
        }
        let written = self.table.handle.put(self.transaction, id, Row::new(self.row).with_keys(&self.keys));
        let collision = self.collision(written)?;
        if collision.is_some() {
            self.remove(id)?;
        }
        Ok(collision)
    }

    pub fn delete(&mut self, id: RowId) -> Result<()> {
        // A cascade may come to one row by two ways.
        if self.rules.watches(self.table)
            && let Some(old) = self.table.handle.get(self.transaction, id).or_sql_error()?.found()
        {
            self.rules.note(self.table, self.pending, Some(&self.table.layout.cells(old.data())?), None)?;
        }
        self.remove(id)
    }

    fn remove(&mut self, id: RowId) -> Result<()> {
        self.table.handle.delete(self.transaction, id).map(drop).or_sql_error()
    }

    pub fn stored(&self, id: RowId) -> Result<OwnedRow> {
        self.table.handle.get(self.transaction, id).or_sql_error()?.found().ok_or_else(damaged_row)
    }

    /// The stored row that has this one's key in the unique index at `position` among the table's.
    pub fn holder(&self, position: usize) -> Result<Option<RowId>> {
        let Path::Index(handle) = self.table.indexes[position].shape.path else {
            let Some((id, _)) = self.own_id else { return Ok(None) };
            return Ok(self.table.handle.get(self.transaction, id).or_sql_error()?.is_found().then_some(id));
        };
        let nulls_collide = self.table.definition.indexes[position].uniqueness == Uniqueness::UniqueNullsNotDistinct;
        let key = self.keys.iter().find(|key| key.index() == handle && (nulls_collide || !key.has_null()));
        key.map_or(Ok(None), |key| handle.first(self.transaction, key.bytes()).or_sql_error())
    }

    pub fn duplicate(&self, collision: Collision<'_>) -> DataFusionError {
        self.table.duplicate(collision.index, &self.cells)
    }

    /// Turns a collision into the statement's failure.
    pub fn refuse(&self, collision: Option<Collision<'_>>) -> Result<()> {
        collision.map_or(Ok(()), |collision| Err(self.duplicate(collision)))
    }

    /// After a collision, keeps the row in hand until the statement has freed what keys it will.
    pub fn set_aside(&mut self, collision: Option<Collision<'_>>) -> Result<()> {
        collision.map_or(Ok(()), |_| self.set_aside.push(self.row, &self.rules.budget))
    }

    fn collision(&self, written: overspill::Result<()>) -> Result<Option<Collision<'w>>> {
        let Err(error) = written else { return Ok(None) };
        let collision = error.unique_violation().and_then(|violation| {
            let index = self.table.indexes.iter().find(|index| index.shape.path == Path::Index(violation.index()))?;
            Some(Collision { index: &index.shape, holder: violation.holder() })
        });
        collision.map(Some).ok_or_else(|| refusal(error.kind(), format!("writing to {:?}: {error}", self.table.name)))
    }
}
