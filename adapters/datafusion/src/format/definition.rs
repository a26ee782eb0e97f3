//! A table's columns, indexes and constraints. This is a stored format. Expressions are kept as SQL.
//!
//! ```json
//! {"columns":[{"name":"id","type":"Int64","nullable":false},{"name":"n","type":"Int32","nullable":true,"default":"0"}],
//!  "indexes":[{"name":"t_pkey","columns":[0],"role":"row_id"},{"name":"by_n","columns":[1],"role":"index"}],
//!  "checks":[{"name":"t_n_check","condition":"n >= 0"}]}
//! ```

use std::collections::{BTreeSet, HashSet};

use datafusion::arrow::datatypes::{DataType, Fields, TimeUnit};
use overspill::{Index, Uniqueness};
use serde::{Deserialize, Serialize};

use super::json::{is_default, type_name};
use crate::values::{INTERVAL, Modifier, SqlType, UUID};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub columns: Vec<Column>,
    pub indexes: Vec<IndexDefinition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign_keys: Vec<ForeignKey>,
    /// The tables whose foreign keys name this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: BTreeSet<String>,
    /// The places in a row that dropped columns had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped_cells: BTreeSet<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_commit: OnCommit,
}

/// What becomes of a temporary table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnCommit {
    #[default]
    PreserveRows,
    DeleteRows,
    Drop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    #[serde(rename = "type", with = "type_name")]
    pub data_type: DataType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub modifier: Option<Modifier>,
    pub nullable: bool,
    /// That of an identity is a call of `nextval`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
    /// What a stored generated column is computed from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generated: Option<String>,
    /// Set if rows may be older than the column, and so end before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fill: Option<Fill>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Identity {
    Always,
    ByDefault,
}

/// The cell that a column has in the rows from before it was added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fill {
    Null,
    Cell(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexDefinition {
    pub name: String,
    #[serde(rename = "columns")]
    pub parts: Vec<KeyPart>,
    pub role: IndexRole,
    /// Only the rows that meet it have a key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub predicate: Option<String>,
    /// Overspill keeps this and the next, under the same name.
    #[serde(skip, default = "unique")]
    pub uniqueness: Uniqueness,
    /// `None` for row IDs, and until it is built.
    #[serde(skip)]
    pub handle: Option<Index>,
}

fn unique() -> Uniqueness {
    Uniqueness::Unique
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum KeyPart {
    Column(usize),
    Expression {
        sql: String,
        #[serde(rename = "type", with = "type_name")]
        data_type: DataType,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IndexRole {
    /// A primary key of one integer column. Its value is the row's ID, so it has no entries of its own.
    RowId,
    PrimaryKey,
    UniqueConstraint,
    /// From `CREATE INDEX`.
    Index,
    /// Finds a parent's children, where no declared index does.
    Children,
    /// Repeats the row IDs of a parent. A child depends on this entry, and so not on the rest of its parent's row.
    Parents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub name: String,
    pub condition: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub validity: Validity,
}

/// Whether the rows from before a constraint are known to keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Validity {
    #[default]
    Valid,
    NotValid,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub on_delete: Reaction,
    /// The columns that `ON DELETE SET NULL` or `SET DEFAULT` sets, if it lists them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reset_columns: Vec<String>,
    pub on_update: Reaction,
    pub matching: Matching,
    pub timing: Timing,
    #[serde(default, skip_serializing_if = "is_default")]
    pub validity: Validity,
}

/// What becomes of the children of a key that goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reaction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

/// What a key means that is NULL in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Matching {
    /// It needs no parent.
    Simple,
    /// It is refused.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Timing {
    NotDeferrable,
    Immediate,
    Deferred,
}

/// The type under which values of `data_type` can be stored.
pub(crate) fn storable_type(data_type: &DataType) -> Option<DataType> {
    use {DataType::*, TimeUnit::*};
    match data_type {
        Null => Some(Utf8View),
        Float16 => Some(Float32),
        &UUID => Some(UUID),
        FixedSizeBinary(_) => Some(Binary),
        Interval(_) => Some(INTERVAL),
        Dictionary(_, values) => storable_type(values),
        Boolean | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Some(data_type.clone()),
        Date32 | Date64 | Timestamp(..) | Duration(_) => Some(data_type.clone()),
        Time32(Second | Millisecond) | Time64(Microsecond | Nanosecond) => Some(data_type.clone()),
        _ => data_type.is_numeric().then(|| data_type.clone()),
    }
}

impl Column {
    pub fn new(name: String, SqlType { data_type, modifier }: SqlType) -> Self {
        Self { name, data_type, modifier, nullable: true, default: None, identity: None, generated: None, fill: None }
    }

    pub fn sql_type(&self) -> SqlType {
        SqlType { data_type: self.data_type.clone(), modifier: self.modifier }
    }
}

impl IndexRole {
    pub fn is_primary(self) -> bool {
        matches!(self, Self::RowId | Self::PrimaryKey)
    }

    pub fn is_constraint(self) -> bool {
        self.is_primary() || self == Self::UniqueConstraint
    }

    /// Whether a statement asked for it. The others come and go with foreign keys.
    pub fn is_declared(self) -> bool {
        !matches!(self, Self::Children | Self::Parents)
    }
}

impl IndexDefinition {
    /// Its columns, if it has every row and no expression.
    pub fn plain_columns(&self) -> Option<Vec<usize>> {
        let columns =
            self.parts.iter().map(|part| if let KeyPart::Column(column) = part { Some(*column) } else { None });
        columns.collect::<Option<_>>().filter(|_| self.predicate.is_none())
    }

    pub fn is_unique(&self) -> bool {
        self.uniqueness != Uniqueness::Plain
    }

    /// Whether it has every row, and starts with `columns` in any order.
    pub fn starts_with(&self, columns: &[usize]) -> bool {
        let leading = self.parts.get(..columns.len()).filter(|_| self.predicate.is_none());
        leading.is_some_and(|leading| columns.iter().all(|&column| leading.contains(&KeyPart::Column(column))))
    }

    /// Whether it makes `columns` a key that a foreign key can name.
    pub fn is_key_of(&self, columns: &[usize]) -> bool {
        self.is_unique() && self.parts.len() == columns.len() && self.starts_with(columns)
    }
}

impl Definition {
    pub(super) fn is_sound(&self) -> bool {
        let is_storable = |data_type: &DataType| storable_type(data_type).as_ref() == Some(data_type);
        let is_sound_part = |part: &KeyPart| match part {
            KeyPart::Column(column) => *column < self.columns.len(),
            KeyPart::Expression { sql: _, data_type } => is_storable(data_type),
        };
        let is_sound = |index: &IndexDefinition| match (index.role, &index.parts[..]) {
            (_, parts) if parts.is_empty() || !parts.iter().all(is_sound_part) => false,
            (IndexRole::RowId, &[KeyPart::Column(at)]) => {
                self.columns[at].data_type.is_integer() && !self.columns[at].nullable
            }
            (role, _) => role != IndexRole::RowId,
        };
        let is_paired = |key: &ForeignKey| !key.columns.is_empty() && key.columns.len() == key.parent_columns.len();
        let names: HashSet<_> = self.columns.iter().map(|column| &column.name).collect();
        (names.len() == self.columns.len() && !names.is_empty())
            && self.columns.iter().all(|column| is_storable(&column.data_type))
            && self.indexes.iter().all(is_sound)
            && self.foreign_keys.iter().all(is_paired)
            && self.dropped_cells.last().is_none_or(|&last| last < self.columns.len() + self.dropped_cells.len())
    }

    pub fn fields(&self) -> Fields {
        let field = |column: &Column| {
            // Typing must know a CHAR(n), to compare it without trailing spaces.
            let modifier = column.modifier.filter(|modifier| matches!(modifier, Modifier::Char(_)));
            SqlType { modifier, ..column.sql_type() }.field(&column.name, column.nullable)
        };
        self.columns.iter().map(field).collect()
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| known.name == column)
    }

    pub fn positions(&self, columns: &[String]) -> Option<Vec<usize>> {
        columns.iter().map(|column| self.position(column)).collect()
    }

    /// The place in a row of each column's cell.
    pub fn cell_places(&self) -> impl Iterator<Item = usize> {
        (0..).filter(|place| !self.dropped_cells.contains(place)).take(self.columns.len())
    }

    /// The SQL of a part of a key, where a column goes by its bare name.
    pub fn part_name<'a>(&'a self, part: &'a KeyPart) -> &'a str {
        match part {
            KeyPart::Column(column) => &self.columns[*column].name,
            KeyPart::Expression { sql, data_type: _ } => sql,
        }
    }
}
