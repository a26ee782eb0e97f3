//! Finding a collection's columns.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use overspill::{CancelToken, Collection, Document, FieldPath, Scan, TransactionSnapshot, Value};
use parking_lot::Mutex;

use crate::error::OrSqlError;

/// Up to here, a float holds every integer.
const EXACT_INTEGERS: i128 = 1 << f64::MANTISSA_DIGITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Text,
    Bytes,
    /// Arrays, or values of several types: text as it is, and the rest as JSON.
    Mixed,
}

impl Kind {
    /// From the most to the least exact.
    const ALL: [Self; 7] =
        [Self::Text, Self::Bool, Self::Signed, Self::Unsigned, Self::Float, Self::Bytes, Self::Mixed];

    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Signed => DataType::Int64,
            Self::Unsigned => DataType::UInt64,
            Self::Float => DataType::Float64,
            Self::Text | Self::Mixed => DataType::Utf8View,
            Self::Bytes => DataType::Binary,
        }
    }

    /// Whether nothing of `value` is lost in such a column.
    pub fn holds(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Signed, Value::Integer(number)) => number.as_i64().is_some(),
            (Self::Unsigned, Value::Integer(number)) => number.as_u64().is_some(),
            (Self::Float, Value::Integer(number)) => number.get().abs() <= EXACT_INTEGERS,
            (Self::Bool, Value::Bool(_)) | (Self::Float, Value::Float(_)) => true,
            (Self::Text, Value::Text(_)) | (Self::Bytes, Value::Bytes(_)) => true,
            (kind, value) => kind == Self::Mixed || value.is_null(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    pub path: FieldPath,
    pub kind: Kind,
}

/// What has been seen at one path, and below it.
#[derive(Default)]
struct Seen {
    name: String,
    /// The first of `Kind::ALL` is the lowest bit.
    unfit_kinds: u8,
    has_own_values: bool,
    fields: Vec<Seen>,
    places: HashMap<String, usize>,
}

impl Seen {
    fn add_fields(&mut self, document: &Document) {
        let mut next = 0;
        for (name, value) in document.iter() {
            // Documents mostly have their fields in one order.
            if self.fields.get(next).is_none_or(|field| field.name != name) {
                next = self.places.get(name).copied().unwrap_or_else(|| {
                    self.places.insert(name.to_owned(), self.fields.len());
                    self.fields.push(Self { name: name.to_owned(), ..Self::default() });
                    self.fields.len() - 1
                });
            }
            self.fields[next].add(value);
            next += 1;
        }
    }

    fn add(&mut self, value: &Value) {
        for (bit, kind) in Kind::ALL.into_iter().enumerate() {
            self.unfit_kinds |= u8::from(!kind.holds(value)) << bit;
        }
        match value {
            Value::Object(document) => self.add_fields(document),
            other => self.has_own_values |= !other.is_null(),
        }
    }

    fn append_columns<'a>(&'a self, names: &mut Vec<&'a str>, columns: &mut Vec<Column>) -> overspill::Result<()> {
        for field in &self.fields {
            names.push(&field.name);
            if field.has_own_values || field.fields.is_empty() {
                let kind = Kind::ALL[field.unfit_kinds.trailing_ones() as usize];
                columns.push(Column { name: names.join("."), path: FieldPath::from_names(&*names)?, kind });
            }
            field.append_columns(names, columns)?;
            names.pop();
        }
        Ok(())
    }
}

fn find_columns(
    snapshot: &TransactionSnapshot,
    collection: Collection,
    cancel: CancelToken,
) -> overspill::Result<Vec<Column>> {
    let (mut seen, mut columns, mut pages) = (Seen::default(), Vec::new(), collection.scan(snapshot, Scan::all()));
    pages.set_cancel_token(cancel);
    for page in pages {
        page?.iter().for_each(|stored| seen.add_fields(stored.document()));
    }
    seen.append_columns(&mut Vec::new(), &mut columns)?;
    if columns.is_empty() {
        // With no document left, the fields that there once were still name the columns.
        for path in collection.segment().field_paths(snapshot)? {
            let path = FieldPath::parse(&path)?;
            columns.push(Column { name: path.names().collect::<Vec<_>>().join("."), path, kind: Kind::Text });
        }
    }
    // A field named `a.b` and a `b` inside `a` are told apart as their paths are.
    let mut uses = HashMap::<String, usize>::new();
    columns.iter().for_each(|column| *uses.entry(column.name.clone()).or_default() += 1);
    columns.iter_mut().filter(|column| uses[&column.name] > 1).for_each(|column| column.name = column.path.to_string());
    Ok(columns)
}

/// What tells cheaply that a collection has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Extent {
    documents: u64,
    ids: u64,
    fields: usize,
}

type Columns = Arc<[Column]>;

#[derive(Debug, Default)]
pub(crate) struct ColumnCache(Mutex<HashMap<Collection, (Extent, Columns)>>);

impl ColumnCache {
    pub(super) fn get(
        &self,
        snapshot: &TransactionSnapshot,
        collection: Collection,
        cancel: CancelToken,
    ) -> Result<Columns> {
        let extent = Extent {
            documents: collection.count(snapshot).or_sql_error()?,
            ids: collection.segment().document_id_count(snapshot).or_sql_error()?,
            fields: collection.segment().field_paths(snapshot).or_sql_error()?.len(),
        };
        if let Some((_, columns)) = self.0.lock().get(&collection).filter(|(known, _)| *known == extent) {
            return Ok(columns.clone());
        }
        let columns = Columns::from(find_columns(snapshot, collection, cancel).or_sql_error()?);
        self.0.lock().insert(collection, (extent, columns.clone()));
        Ok(columns)
    }

    pub(super) fn forget(&self, collection: Collection) {
        self.0.lock().remove(&collection);
    }
}
