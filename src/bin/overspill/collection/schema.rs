//! What loads remember about a collection. This is a stored format: JSON in the collection's metadata.
//!
//! ```json
//! {"overspill_load":{"version":1,"id":["zip"],"last_row_number":0,"types":{"km":"float","zip":"text"}}}
//! ```
//!
//! `null` and `stated_types` are there only if they hold something. A release that lacks them reads past them.
//!
//! Indexes are not in it. The library keeps them, each named by its fields with commas between.

use std::collections::{BTreeMap, BTreeSet};

use overspill::{Collection, Transaction};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::types::Type;

const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Schema {
    version: u64,
    /// The paths of the ID fields. Without any, rows are numbered.
    pub id: Vec<String>,
    pub last_row_number: u64,
    /// The type of each CSV column, by path.
    pub types: BTreeMap<String, Type>,
    /// The paths among `types` that `--type` set.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stated_types: BTreeSet<String>,
    /// The texts of the last `--null`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub null: Vec<String>,
}

/// The key that tells a schema from another program's metadata.
#[derive(Serialize, Deserialize)]
struct Metadata<T> {
    overspill_load: T,
}

impl Schema {
    pub fn new(last_row_number: u64) -> Self {
        Self { version: VERSION, last_row_number, ..Self::default() }
    }

    /// `None` if no load has written to the collection. Another version is an error, since a guess would mix up IDs.
    pub fn read(transaction: &Transaction, collection: Collection) -> Result<Option<Self>> {
        let metadata = serde_json::from_slice::<Metadata<serde_json::Value>>(&collection.metadata(transaction)?);
        let Ok(Metadata { overspill_load: stored }) = metadata else { return Ok(None) };
        let problem = match stored["version"].as_u64() {
            Some(version) if version > VERSION => format!("are in version {version}, which needs a newer overspill"),
            _ => match serde_json::from_value(stored) {
                Ok(schema) => return Ok(Some(schema)),
                Err(error) => format!("cannot be read: {error}"),
            },
        };
        Err(Failure::new(format_args!("the collection's ID fields and types {problem}")))
    }

    /// Leaves another program's metadata alone, and says whether the schema was stored.
    pub fn write(&self, transaction: &mut Transaction, collection: Collection) -> Result<bool> {
        let is_ours = collection.metadata(transaction)?.is_empty() || Self::read(transaction, collection)?.is_some();
        if is_ours {
            let stored = serde_json::to_vec(&Metadata { overspill_load: self }).map_err(Failure::new)?;
            collection.set_metadata(transaction, stored)?;
        }
        Ok(is_ours)
    }
}
