//! What a store should hold. Every value and key follows from an ID and a version, so the model stays small.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::shape::{RECORD_BYTES, Shape, mix};
use crate::{Index, IndexKey, Records, Result, Row, RowId, Table, Uniqueness};

/// The version of each ID, or its deletion.
#[derive(Clone, Default)]
pub(super) struct Versions {
    pub by_id: BTreeMap<u64, Option<u64>>,
    pub present: u64,
}

impl Versions {
    /// Says whether the ID was present.
    fn set(&mut self, id: u64, version: Option<u64>) -> bool {
        let was_present = self.by_id.insert(id, version).flatten().is_some();
        self.present = self.present + u64::from(version.is_some()) - u64::from(was_present);
        was_present
    }

    fn stored_bytes(&self, present_bytes: u64, key_bytes: usize) -> u64 {
        self.present * present_bytes + (self.by_id.len() as u64 - self.present) * (key_bytes as u64 + RECORD_BYTES)
    }
}

#[derive(Clone)]
pub(super) struct TableContents {
    pub table: Table,
    pub indexes: Vec<Index>,
    pub rows: Versions,
}

/// Indexes take turns: a few keys with many rows each, unique keys, and many keys with a few rows each.
pub(super) fn key_number(position: usize, id: u64, version: u64) -> u64 {
    match position % 3 {
        0 => version % 4,
        1 => (2 * id + version % 2).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        _ => mix(id << 32 | version << 8 | position as u64) % 1000,
    }
}

impl TableContents {
    pub(super) fn stage(records: &mut Records, shape: &Shape) -> Result<Self> {
        records.transact(|records| {
            let table = Table::stage(records)?;
            let add = |position: usize| {
                let uniqueness = if position % 3 == 1 { Uniqueness::Unique } else { Uniqueness::Plain };
                table.add_index(records, &format!("i{position}"), uniqueness)
            };
            Ok(Self { table, indexes: (0..shape.indexes).map(add).collect::<Result<_>>()?, rows: Versions::default() })
        })
    }

    /// The key number and row of each entry, in order.
    pub(super) fn entries(&self, position: usize) -> Vec<(u64, u64)> {
        let entry = |(&id, version): (&u64, &Option<u64>)| Some((key_number(position, id, (*version)?), id));
        let mut entries: Vec<_> = self.rows.by_id.iter().filter_map(entry).collect();
        entries.sort_unstable();
        entries
    }
}

/// One write: to a table's row or else to a bare key, of a version or else of a deletion.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    pub table: Option<usize>,
    pub id: u64,
    pub version: Option<u64>,
}

/// Copies share what neither has changed.
#[derive(Clone, Default)]
pub(super) struct Contents {
    pub bare: Rc<Versions>,
    pub tables: Vec<Rc<TableContents>>,
}

impl Contents {
    /// Makes the edit in `records`, and here if that succeeds.
    pub(super) fn apply(&mut self, records: &mut Records, shape: &Shape, edit: Edit) -> Result<()> {
        let Edit { table, id, version } = edit;
        let value = version.map(|version| shape.value(id, version));
        let Some(table) = table else {
            let key = shape.key(id, shape.key_bytes);
            match value {
                Some(value) => records.put(key, value)?,
                None => records.delete(key)?,
            }
            Rc::make_mut(&mut self.bare).set(id, version);
            return Ok(());
        };
        let TableContents { table, indexes, rows } = Rc::make_mut(&mut self.tables[table]);
        let Some((version, value)) = version.zip(value) else {
            assert_eq!(table.delete(records, RowId::new(id))?, rows.set(id, None));
            return Ok(());
        };
        let key = |(position, &index)| {
            IndexKey::owned(index, shape.key(key_number(position, id, version), shape.index_key_bytes(position)))
        };
        let keys: Vec<_> = indexes.iter().enumerate().map(key).collect();
        table.put(records, RowId::new(id), Row::new(&value).with_keys(&keys))?;
        rows.set(id, Some(version));
        Ok(())
    }

    /// The live data, as stored.
    pub(super) fn stored_bytes(&self, shape: &Shape) -> u64 {
        let (row_bytes, definition_bytes) = (shape.row_bytes(), 64 * (1 + shape.indexes as u64));
        let tables = self.tables.iter().map(|table| definition_bytes + table.rows.stored_bytes(row_bytes, 8));
        self.bare.stored_bytes(shape.bare_bytes(), shape.key_bytes) + tables.sum::<u64>()
    }
}
