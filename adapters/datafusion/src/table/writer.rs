//! Writing single rows, with their keys and constraints.

use datafusion::common::exec_err;
use datafusion::error::{DataFusionError, Result};
use overspill::{IndexKey, Row, RowId, Transaction};

use super::stored::StoredTable;
use crate::error::{OrSqlError, refusal};
use crate::format::split_row;
use crate::scan::{IndexShape, Path};

/// A write that was left undone, because another row has its key in this index.
#[must_use]
pub(crate) struct Collision<'t> {
    pub index: &'t IndexShape,
    pub holder: RowId,
}

pub(crate) struct TableWriter<'t, 'r> {
    table: &'t StoredTable,
    transaction: &'t mut Transaction,
    /// The row in hand.
    row: &'r [u8],
    cells: Vec<Option<&'r [u8]>>,
    keys: Vec<IndexKey<'static>>,
    /// The ID that its primary key gives it.
    own_id: Option<(RowId, &'t IndexShape)>,
}

impl<'t, 'r> TableWriter<'t, 'r> {
    pub fn new(table: &'t StoredTable, transaction: &'t mut Transaction) -> Self {
        Self { table, transaction, row: &[], cells: Vec::new(), keys: Vec::new(), own_id: None }
    }

    /// Makes `row` the row in hand, which the other calls are about.
    pub fn take(&mut self, row: &'r [u8]) -> Result<&mut Self> {
        let table = self.table;
        self.row = row;
        self.cells.clear();
        self.keys.clear();
        split_row(row, table.fields.len(), &mut self.cells)?;
        let mut cells = table.fields.iter().zip(&self.cells);
        if let Some((field, _)) = cells.find(|(field, cell)| cell.is_none() && !field.is_nullable()) {
            return exec_err!("the column {:?} of {:?} is NOT NULL, and would be NULL", field.name(), table.name);
        }
        for index in &table.indexes {
            match (index.path, index.columns[0]) {
                (Path::RowIds, column) => self.own_id = Some((table.row_id(column, self.cells[column])?, index)),
                (Path::Index(handle), _) => self.keys.push(table.index_key(handle, &index.columns, &self.cells)),
            }
        }
        Ok(self)
    }

    pub fn insert(&mut self) -> Result<Option<Collision<'t>>> {
        let (handle, row) = (self.table.handle, Row::new(self.row).with_keys(&self.keys));
        let written = match self.own_id {
            Some((id, index)) if handle.get(self.transaction, id).or_sql_error()?.is_found() => {
                return Ok(Some(Collision { index, holder: id }));
            }
            Some((id, _)) => handle.put(self.transaction, id, row),
            None => handle.append(self.transaction, row).map(drop),
        };
        self.collision(written)
    }

    /// Writes the row in place of the one at `id`. After a collision, neither is in the table.
    pub fn replace(&mut self, id: RowId) -> Result<Option<Collision<'t>>> {
        if self.own_id.is_some_and(|(own_id, _)| own_id != id) {
            self.delete(id)?;
            return self.insert();
        }
        let written = self.table.handle.put(self.transaction, id, Row::new(self.row).with_keys(&self.keys));
        let collision = self.collision(written)?;
        if collision.is_some() {
            self.delete(id)?;
        }
        Ok(collision)
    }

    pub fn delete(&mut self, id: RowId) -> Result<()> {
        self.table.handle.delete(self.transaction, id).map(drop).or_sql_error()
    }

    pub fn transaction(&mut self) -> &mut Transaction {
        self.transaction
    }

    /// The stored row that has this one's key in `index`, which is unique.
    pub fn holder(&self, index: &IndexShape) -> Result<Option<RowId>> {
        let Path::Index(handle) = index.path else {
            let Some((id, _)) = self.own_id else { return Ok(None) };
            return Ok(self.table.handle.get(self.transaction, id).or_sql_error()?.is_found().then_some(id));
        };
        let key = self.keys.iter().find(|key| key.index() == handle);
        let Some(key) = key.filter(|key| !key.has_null() || self.table.nulls_collide(handle)) else { return Ok(None) };
        handle.first(self.transaction, key.bytes()).or_sql_error()
    }

    pub fn duplicate(&self, Collision { index, .. }: Collision<'_>) -> DataFusionError {
        self.table.duplicate(&index.name, &index.columns, self.row)
    }

    /// Turns a collision into the statement's failure.
    pub fn refuse(&self, collision: Option<Collision<'_>>) -> Result<()> {
        collision.map_or(Ok(()), |collision| Err(self.duplicate(collision)))
    }

    fn collision(&self, written: overspill::Result<()>) -> Result<Option<Collision<'t>>> {
        let Err(error) = written else { return Ok(None) };
        let collision = error.unique_violation().and_then(|violation| {
            let index = self.table.indexes.iter().find(|index| index.path == Path::Index(violation.index()))?;
            Some(Collision { index, holder: violation.holder() })
        });
        collision.map(Some).ok_or_else(|| refusal(error.kind(), format!("writing to {:?}: {error}", self.table.name)))
    }
}
