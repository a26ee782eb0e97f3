//! The envelope of every definition. This is a stored format: JSON in the metadata of an Overspill table.
//!
//! A view or a sequence is an Overspill table with no rows. So all three kinds share one set of names, and roll back
//! and conflict in one way. Version 1 had tables alone, and is read as a table that uses nothing newer.

use datafusion::error::{DataFusionError, Result};
use datafusion::scalar::ScalarValue;
use overspill::ErrorKind;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::sequence::Sequence;
use super::view::ViewDefinition;
use crate::error::refusal;
use crate::values::{Conversion, TEXT, Zone};

const VERSION: u64 = 2;
const PREFIX: &[u8] = br#"{"overspill_sql":"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Relation {
    Table(Definition),
    View(ViewDefinition),
    Sequence(Sequence),
}

#[derive(Serialize, Deserialize)]
struct Metadata<T> {
    overspill_sql: T,
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u64,
    #[serde(flatten)]
    relation: &'a Relation,
}

/// Tells this adapter's tables from another program's.
pub(crate) fn is_definition(metadata: &[u8]) -> bool {
    metadata.starts_with(PREFIX)
}

impl Relation {
    pub fn from_metadata(name: &str, metadata: &[u8]) -> Result<Self> {
        let unsupported = |why| Err(refusal(ErrorKind::UnsupportedFormat, format!("the table {name:?} {why}")));
        let damaged = |why| refusal(ErrorKind::Corrupt, format!("the definition of {name:?} is damaged: {why}"));
        if !is_definition(metadata) {
            return unsupported("belongs to another program".to_owned());
        }
        let Metadata::<serde_json::Value> { overspill_sql: stored } =
            serde_json::from_slice(metadata).map_err(|error| damaged(error.to_string()))?;
        let relation = match stored["version"].as_u64() {
            Some(1) => Definition::deserialize(stored).map(with_converted_defaults).map(Self::Table),
            Some(VERSION) => Self::deserialize(stored),
            Some(version) => {
                return unsupported(format!("is stored in version {version}, and this release reads up to {VERSION}"));
            }
            None => return Err(damaged("it has no version".to_owned())),
        };
        match relation.map_err(|error| damaged(error.to_string()))? {
            Self::Table(table) if !table.is_sound() => Err(damaged("its parts disagree".to_owned())),
            Self::Sequence(sequence) if sequence.check().is_err() => Err(damaged("its bounds disagree".to_owned())),
            sound => Ok(sound),
        }
    }

    pub fn to_metadata(&self) -> Result<Vec<u8>> {
        let metadata = Metadata { overspill_sql: Versioned { version: VERSION, relation: self } };
        serde_json::to_vec(&metadata).map_err(|error| DataFusionError::External(error.into()))
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Table(_) => "table",
            Self::View(_) => "view",
            Self::Sequence(_) => "sequence",
        }
    }
}

/// Version 1 took defaults such as `BOOLEAN DEFAULT 1`, which are refused now. Each becomes the value that it stood for.
fn with_converted_defaults(mut table: Definition) -> Definition {
    for column in &mut table.columns {
        let converted = column.default.as_deref().and_then(|default| {
            let constant = default
                .parse::<i64>()
                .map(ScalarValue::from)
                .or(default.parse::<bool>().map(ScalarValue::from))
                .ok()?;
            Conversion::Assignment.check(&constant.data_type(), &column.sql_type()).err()?;
            let text =
                Conversion::Cast.of_scalar(&constant.cast_to(&column.data_type).ok()?, &TEXT.into(), &Zone::default());
            Some(format!("'{}'", text.ok()?))
        });
        column.default = converted.or(column.default.take());
    }
    table
}
