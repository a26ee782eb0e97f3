//! A table's definition, joined with its handles.

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::scalar::ScalarValue;
use overspill::{ErrorKind, IndexInfo, IndexKey, Readable, RowId, Table, Uniqueness};

use crate::error::{OrSqlError, refusal};
use crate::format::{Definition, IndexRole, KeyKind, RowDecoder, append_cell_key, damaged_row, integer};
use crate::scan::{IndexShape, Path};

#[derive(Debug)]
pub(crate) struct StoredTable {
    pub name: String,
    pub handle: Table,
    pub definition: Definition,
    pub fields: Fields,
    /// In the order of the definition's.
    pub indexes: Vec<IndexShape>,
    kinds: Vec<KeyKind>,
    stored_indexes: Vec<IndexInfo>,
}

impl StoredTable {
    pub fn open(store: &impl Readable, name: &str, handle: Table) -> Result<Self> {
        let definition = Definition::from_metadata(name, &handle.metadata(store).or_sql_error()?)?;
        let stored = handle.indexes(store).or_sql_error()?;
        let disagreement = || refusal(ErrorKind::Corrupt, format!("the indexes of {name:?} are not those defined"));
        let indexes = definition.indexes.iter().map(|index| {
            let (path, is_unique) = match stored.iter().find(|stored| stored.name() == index.name) {
                _ if index.role == IndexRole::RowId => (Path::RowIds, true),
                Some(stored) => (Path::Index(stored.index()), stored.uniqueness() != Uniqueness::Plain),
                None => return Err(disagreement()),
            };
            Ok(IndexShape { name: index.name.clone(), path, columns: index.columns.clone(), is_unique })
        });
        let indexes = indexes.collect::<Result<Vec<_>>>()?;
        if indexes.iter().filter(|index| index.path != Path::RowIds).count() != stored.len() {
            return Err(disagreement());
        }
        let kinds = definition.columns.iter().map(|column| KeyKind::of(&column.data_type)).collect();
        let fields = definition.fields();
        Ok(Self { name: name.to_owned(), handle, fields, definition, indexes, kinds, stored_indexes: stored })
    }

    /// Whether `index` is `NULLS NOT DISTINCT`.
    pub fn nulls_collide(&self, index: overspill::Index) -> bool {
        let is_strict = |info: &IndexInfo| info.uniqueness() == Uniqueness::UniqueNullsNotDistinct;
        self.stored_indexes.iter().any(|info| info.index() == index && is_strict(info))
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        let found = self.fields.find(name).map(|(position, _)| position);
        found.ok_or_else(|| plan_datafusion_err!("the table {:?} has no column {name:?}", self.name))
    }

    /// The row ID that `cell` stands for, in the column that serves as one.
    pub fn row_id(&self, column: usize, cell: Option<&[u8]>) -> Result<RowId> {
        let number = cell.and_then(integer).ok_or_else(damaged_row)?;
        let lowest = if *self.fields[column].data_type() == DataType::UInt64 { 0 } else { i128::from(i64::MIN) };
        Ok(RowId::new(u64::try_from(number.wrapping_sub(lowest)).map_err(|_| damaged_row())?))
    }

    #[inline]
    pub fn append_key(&self, column: usize, cell: Option<&[u8]>, key: &mut Vec<u8>) {
        append_cell_key(self.kinds[column], cell, key);
    }

    /// The key of a row, from its `cells`, in an index on `columns`.
    pub fn index_key(&self, index: overspill::Index, columns: &[usize], cells: &[Option<&[u8]>]) -> IndexKey<'static> {
        let mut key = Vec::with_capacity(32);
        columns.iter().for_each(|&column| self.append_key(column, cells[column], &mut key));
        IndexKey::owned(index, key).with_null(columns.iter().any(|&column| cells[column].is_none()))
    }

    /// The error for a `row` whose key in `index`, on `columns`, another row has.
    pub fn duplicate(&self, index: &str, columns: &[usize], row: &[u8]) -> DataFusionError {
        const MOST_CHARS: usize = 80;
        let describe = || {
            let mut decoder = RowDecoder::new(&self.fields, columns)?;
            decoder.extend([row].into_iter())?;
            let parts = decoder.finish().into_iter().zip(columns).map(|(values, &column)| {
                let value = match ScalarValue::try_from_array(&values, 0)?.try_as_str() {
                    Some(Some(text)) => format!("'{text:.MOST_CHARS$}'"),
                    _ if values.is_null(0) => "NULL".to_owned(),
                    _ => {
                        format!("{:.MOST_CHARS$}", datafusion::arrow::util::display::array_value_to_string(&values, 0)?)
                    }
                };
                Ok(format!("{} = {value}", self.fields[column].name()))
            });
            let key = parts.collect::<Result<Vec<_>>>()?.join(", ");
            let message = format!("duplicate key: two rows of {:?} would have {key}, against {index:?}", self.name);
            Ok(refusal(ErrorKind::UniqueViolation, message))
        };
        describe().unwrap_or_else(|error| error)
    }
}
