//! A table's definition, joined with its handles.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::scalar::ScalarValue;
use overspill::{ErrorKind, IndexInfo, IndexKey, Readable, RowId, Scan, Table};

use super::violation::{Constraint, Violation};
use crate::error::{OrSqlError, refusal};
use crate::format::{
    Cell, Definition, IndexRole, KeyKind, KeyPart, Layout, RowDecoder, append_cell_key, damaged_row, integer, write_row,
};
use crate::scan::{IndexShape, Path};
use crate::values::{Zone, as_text};

pub(crate) const ROW_ID_COLUMN: &str = "overspill_row_id";

/// Where a table, a view or a sequence is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Store {
    Durable,
    /// With one connection, until it ends.
    Temporary,
}

/// A row's *cells* are those of its columns, and then one for each of the values that its indexes derive from them.
#[derive(Debug)]
pub(crate) struct StoredTable {
    pub name: String,
    pub store: Store,
    pub handle: Table,
    pub definition: Definition,
    pub fields: Fields,
    /// The same columns, of which any may be NULL until the row is written.
    pub unchecked_schema: SchemaRef,
    /// Those, and then the row's ID.
    pub change_schema: SchemaRef,
    pub layout: Arc<Layout>,
    /// In the order of the definition's.
    pub indexes: Vec<StoredIndex>,
    /// Those that any query can use.
    pub plain_indexes: Vec<IndexShape>,
    /// Each is named by its SQL.
    pub derived: Vec<FieldRef>,
    kinds: Vec<KeyKind>,
}

#[derive(Debug)]
pub(crate) struct StoredIndex {
    /// Its columns are positions among the cells.
    pub shape: IndexShape,
    /// The cell that says whether a row has a key.
    pub predicate: Option<usize>,
}

impl StoredTable {
    /// An index that is not among the `built` ones is an error.
    pub fn open(
        name: &str,
        store: Store,
        handle: Table,
        mut definition: Definition,
        built: &[IndexInfo],
    ) -> Result<Self> {
        let disagreement = || refusal(ErrorKind::Corrupt, format!("the indexes of {name:?} are not those defined"));
        let mut unmatched = Vec::from_iter(built);
        for index in definition.indexes.iter_mut().filter(|index| index.role != IndexRole::RowId) {
            let position = unmatched.iter().position(|info| info.name() == index.name).ok_or_else(disagreement)?;
            let info = unmatched.swap_remove(position);
            (index.handle, index.uniqueness) = (Some(info.index()), info.uniqueness());
        }
        if unmatched.is_empty() { Ok(Self::new(name, store, handle, definition)) } else { Err(disagreement()) }
    }

    pub fn new(name: &str, store: Store, handle: Table, definition: Definition) -> Self {
        let (fields, mut derived) = (definition.fields(), Vec::new());
        let mut derive = |sql: &str, data_type: &DataType| {
            derived.push(Arc::new(Field::new(sql, data_type.clone(), true)));
            fields.len() + derived.len() - 1
        };
        let (mut indexes, mut plain_indexes) = (Vec::new(), Vec::new());
        for index in &definition.indexes {
            let columns = index.parts.iter().map(|part| match part {
                KeyPart::Column(column) => *column,
                KeyPart::Expression { sql, data_type } => derive(sql, data_type),
            });
            let (name, path) = (index.name.clone(), index.handle.map_or(Path::RowIds, Path::Index));
            let has_bare_keys = path != Path::RowIds;
            let shape =
                IndexShape { name, path, columns: columns.collect(), is_unique: index.is_unique(), has_bare_keys };
            if index.plain_columns().is_some() && index.role != IndexRole::Parents {
                plain_indexes.push(shape.clone());
            }
            let predicate = index.predicate.as_ref().map(|sql| derive(sql, &DataType::Boolean));
            indexes.push(StoredIndex { shape, predicate });
        }
        let nullable = fields.iter().map(|field| Field::clone(field).with_nullable(true));
        Self {
            name: name.to_owned(),
            store,
            handle,
            unchecked_schema: Arc::new(Schema::new(nullable.clone().collect::<Fields>())),
            change_schema: Arc::new(Schema::new(
                nullable.chain([Field::new(ROW_ID_COLUMN, DataType::UInt64, false)]).collect::<Fields>(),
            )),
            layout: Arc::new(Layout::of(&definition)),
            kinds: fields.iter().chain(&derived).map(|field| KeyKind::of(field.data_type())).collect(),
            definition,
            fields,
            indexes,
            plain_indexes,
            derived,
        }
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        let found = self.definition.position(name);
        found.ok_or_else(|| plan_datafusion_err!("the table {:?} has no column {name:?}", self.name))
    }

    pub fn cell_field(&self, cell: usize) -> &FieldRef {
        self.fields.get(cell).unwrap_or_else(|| &self.derived[cell - self.fields.len()])
    }

    /// The row ID that `cell` stands for, in the column that serves as one.
    pub fn row_id(&self, column: usize, cell: Cell<'_>) -> Result<RowId> {
        let number = cell.and_then(integer).ok_or_else(damaged_row)?;
        let lowest = if *self.fields[column].data_type() == DataType::UInt64 { 0 } else { i128::from(i64::MIN) };
        Ok(RowId::new(u64::try_from(number.wrapping_sub(lowest)).map_err(|_| damaged_row())?))
    }

    #[inline]
    pub fn append_key(&self, position: usize, cell: Cell<'_>, key: &mut Vec<u8>) {
        append_cell_key(self.kinds[position], cell, key);
    }

    /// Equal values can have different cells, so it compares as an index does.
    pub fn are_equal(&self, column: usize, one: Cell<'_>, other: Cell<'_>) -> bool {
        let key = |cell: Cell<'_>| {
            let mut key = Vec::new();
            self.append_key(column, cell, &mut key);
            key
        };
        one == other || (!self.kinds[column].has_one_cell_a_value() && key(one) == key(other))
    }

    /// The key in `index`, whose handle is `handle`, of the row that has `cells`. A partial index may leave it out.
    #[inline]
    pub fn index_key(
        &self,
        handle: overspill::Index,
        index: &StoredIndex,
        cells: &[Cell<'_>],
    ) -> Option<IndexKey<'static>> {
        if index.predicate.is_some_and(|predicate| cells[predicate] != Some(&[1])) {
            return None;
        }
        let (columns, mut key) = (&index.shape.columns, Vec::with_capacity(32));
        columns.iter().for_each(|&column| self.append_key(column, cells[column], &mut key));
        Some(IndexKey::owned(handle, key).with_null(columns.iter().any(|&column| cells[column].is_none())))
    }

    pub fn decode<'a>(&self, columns: &[usize], rows: impl Iterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let mut decoder = RowDecoder::new(self.layout.clone(), &self.fields, columns)?;
        decoder.extend(rows).and_then(|()| decoder.finish())
    }

    pub fn decode_all<'a>(&self, rows: impl Iterator<Item = &'a [u8]>) -> Result<RecordBatch> {
        self.batch(self.decode(&Vec::from_iter(0..self.fields.len()), rows)?)
    }

    pub fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.unchecked_schema.clone(), columns)?)
    }

    /// Decodes rows that have just the cells at `positions`.
    pub fn decode_keys<'a>(&self, positions: &[usize], keys: impl Iterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let fields = Vec::from_iter(positions.iter().map(|&position| self.cell_field(position).clone()));
        let all = Vec::from_iter(0..fields.len());
        let mut decoder = RowDecoder::new(Arc::new(Layout::plain(fields.len())), &fields, &all)?;
        decoder.extend(keys).and_then(|()| decoder.finish())
    }

    /// The rows within `scan`, a page at a time.
    pub fn batches(
        &self,
        store: &impl Readable,
        scan: Scan,
    ) -> impl Iterator<Item = Result<(Vec<RowId>, RecordBatch)>> {
        self.handle.scan(store, scan).map(|page| {
            let page = page.or_sql_error()?;
            let (ids, rows): (_, Vec<_>) = page.iter().filter_map(|(id, row)| Some((id, row?.data()))).unzip();
            Ok((ids, self.decode_all(rows.into_iter())?))
        })
    }

    /// Such as `hall = 'b', seat = 1`, from the cells at `positions`.
    pub fn describe<'a>(&self, positions: &[usize], cells: impl IntoIterator<Item = Cell<'a>>) -> Result<String> {
        const MOST_CHARS: usize = 80;
        let mut key = Vec::new();
        write_row(cells, &mut key);
        let columns = self.decode_keys(positions, [&key[..]].into_iter())?;
        let parts = columns.iter().zip(positions).map(|(values, &position)| {
            let quote = if values.data_type().is_string() { "'" } else { "" };
            let value = match ScalarValue::try_from_array(&as_text(values, &Zone::default())?, 0)?.try_as_str() {
                Some(Some(text)) => format!("{quote}{text:.MOST_CHARS$}{quote}"),
                _ => "NULL".to_owned(),
            };
            Ok(format!("{} = {value}", self.cell_field(position).name()))
        });
        Ok(parts.collect::<Result<Vec<_>>>()?.join(", "))
    }

    /// The error for the row that has `cells`, whose key in `index` another row has.
    pub fn duplicate(&self, IndexShape { name, columns, .. }: &IndexShape, cells: &[Cell<'_>]) -> DataFusionError {
        let error = self.describe(columns, columns.iter().map(|&column| cells[column])).map(|key| {
            let message = format!("duplicate key: two rows of {:?} would have {key}, against {name:?}", self.name);
            Violation::error(Constraint::Unique, &self.name, name, message)
        });
        error.unwrap_or_else(|error| error)
    }
}
