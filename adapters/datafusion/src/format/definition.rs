//! A table's columns and indexes. This is a stored format: JSON in the table's metadata.
//!
//! ```json
//! {"overspill_sql":{"version":1,
//!   "columns":[{"name":"id","type":"Int64","nullable":false},{"name":"n","type":"Int32","nullable":true,"default":"0"}],
//!   "indexes":[{"name":"t_pkey","columns":[0],"role":"row_id"},{"name":"by_n","columns":[1],"role":"index"}]}}
//! ```

use std::collections::HashSet;

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::error::{DataFusionError, Result};
use overspill::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::error::refusal;
use crate::values::{Modifier, SqlType, UUID};

const VERSION: u64 = 1;
const PREFIX: &[u8] = br#"{"overspill_sql":"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    version: u64,
    pub columns: Vec<Column>,
    pub indexes: Vec<IndexDefinition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    #[serde(rename = "type", with = "type_name")]
    pub data_type: DataType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modifier: Option<Modifier>,
    pub nullable: bool,
    /// An expression in SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

impl Column {
    pub fn sql_type(&self) -> SqlType {
        SqlType { data_type: self.data_type.clone(), modifier: self.modifier }
    }
}

/// Overspill knows the index by the same name, and whether it is unique.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexDefinition {
    pub name: String,
    pub columns: Vec<usize>,
    pub role: IndexRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IndexRole {
    /// A primary key of one integer column. Its value is the row's ID, so it has no entries of its own.
    RowId,
    PrimaryKey,
    UniqueConstraint,
    /// From `CREATE INDEX`, and so the only kind that can be dropped.
    Index,
}

#[derive(Serialize, Deserialize)]
struct Metadata<T> {
    overspill_sql: T,
}

/// Tells this adapter's tables from another program's.
pub(crate) fn is_definition(metadata: &[u8]) -> bool {
    metadata.starts_with(PREFIX)
}

/// The type under which values of `data_type` can be stored.
pub(crate) fn storable_type(data_type: &DataType) -> Option<DataType> {
    use {DataType::*, TimeUnit::*};
    match data_type {
        Null => Some(Utf8View),
        Float16 => Some(Float32),
        &UUID => Some(UUID),
        FixedSizeBinary(_) => Some(Binary),
        Dictionary(_, values) => storable_type(values),
        Boolean | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Some(data_type.clone()),
        Date32 | Date64 | Timestamp(..) | Duration(_) => Some(data_type.clone()),
        Time32(Second | Millisecond) | Time64(Microsecond | Nanosecond) => Some(data_type.clone()),
        _ => data_type.is_numeric().then(|| data_type.clone()),
    }
}

impl Definition {
    pub fn new(columns: Vec<Column>, indexes: Vec<IndexDefinition>) -> Self {
        Self { version: VERSION, columns, indexes }
    }

    pub fn from_metadata(table: &str, metadata: &[u8]) -> Result<Self> {
        let unsupported = |why| Err(refusal(ErrorKind::UnsupportedFormat, format!("the table {table:?} {why}")));
        let damaged = |why| refusal(ErrorKind::Corrupt, format!("the definition of {table:?} is damaged: {why}"));
        if !is_definition(metadata) {
            return unsupported("belongs to another program".to_owned());
        }
        let stored: Metadata<serde_json::Value> =
            serde_json::from_slice(metadata).map_err(|error| damaged(error.to_string()))?;
        if let Some(version) = stored.overspill_sql["version"].as_u64().filter(|version| *version != VERSION) {
            return unsupported(format!("is stored in version {version}, and this release reads {VERSION}"));
        }
        let definition = Self::deserialize(stored.overspill_sql).map_err(|error| damaged(error.to_string()))?;
        if definition.is_sound() { Ok(definition) } else { Err(damaged("its parts disagree".to_owned())) }
    }

    fn is_sound(&self) -> bool {
        let is_storable = |column: &Column| storable_type(&column.data_type).as_ref() == Some(&column.data_type);
        let is_sound = |index: &IndexDefinition| {
            let columns: Option<Vec<_>> = index.columns.iter().map(|&column| self.columns.get(column)).collect();
            match (index.role, columns.as_deref()) {
                (_, None | Some([])) => false,
                (IndexRole::RowId, Some([column])) => column.data_type.is_integer() && !column.nullable,
                (role, _) => role != IndexRole::RowId,
            }
        };
        let names: HashSet<_> = self.columns.iter().map(|column| &column.name).collect();
        (names.len() == self.columns.len() && !names.is_empty())
            && self.columns.iter().all(is_storable)
            && self.indexes.iter().all(is_sound)
    }

    pub fn to_metadata(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(&Metadata { overspill_sql: self }).map_err(|error| DataFusionError::External(error.into()))
    }

    pub fn fields(&self) -> Fields {
        self.columns.iter().map(|column| Field::new(&column.name, column.data_type.clone(), column.nullable)).collect()
    }
}

/// Types go by Arrow's names for them, which `arrow_cast` takes too.
mod type_name {
    use datafusion::arrow::datatypes::DataType;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(data_type: &DataType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(data_type)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(Error::custom)
    }
}
