//! `--replace-all`: what a collection keeps when its documents go.
//!
//! Clearing it would keep the old order of its IDs and the names of fields that are gone, and both show in a scan.
//! So it is dropped and made again, in the load's transaction.

use std::collections::BTreeMap;

use overspill::{Collection, IndexInfo, Transaction};

use crate::collection::Schema;
use crate::failure::Result;
use crate::output::quoted;
use crate::types::Type;

/// Returns an empty collection with the name, the indexes and the metadata of `old`.
pub fn start_again(transaction: &mut Transaction, old: Collection) -> Result<Collection> {
    let (name, reference) = (old.segment().collection_name(transaction)?, old.segment().reference(transaction)?);
    let (indexes, metadata) = (old.indexes(transaction)?, old.metadata(transaction)?);
    transaction.drop_collection(old)?;
    let new = transaction.create_collection(&name)?;
    new.segment().set_reference(transaction, &reference)?;
    new.set_metadata(transaction, metadata)?;
    for index in indexes {
        new.add_index(transaction, index.name(), index.uniqueness(), index.fields())?;
    }
    Ok(new)
}

/// Forgets what came from the old rows, since a correction may mend a column's type. Returns the types that went.
pub fn forget_rows(schema: &mut Schema) -> BTreeMap<String, Type> {
    schema.last_row_number = 0;
    schema.types.extract_if(.., |path, _| !schema.stated_types.contains(path)).collect()
}

/// A warning for each of the `forgotten` types that the new rows changed.
pub fn changed_types<'a>(forgotten: &'a BTreeMap<String, Type>, schema: &'a Schema) -> impl Iterator<Item = String> {
    forgotten.iter().filter(|(path, _)| !schema.stated_types.contains(*path)).filter_map(|(path, old)| {
        let (old, new) = (old.name(), schema.types.get(path).filter(|new| *new != old)?.name());
        Some(format!("column {} was {old} and is now {new}; --type '{path}={old}' keeps it", quoted(path)))
    })
}

/// A warning for each index on a field that is not among the new rows' `fields`.
pub fn idle_indexes(indexes: &[IndexInfo], fields: &[String]) -> impl Iterator<Item = String> {
    indexes.iter().filter_map(|index| {
        let gone = index.fields().iter().find(|field| !fields.iter().any(|path| path == field.as_str()))?;
        Some(format!("no row has {}, but the index {} stays", quoted(gone.as_str()), quoted(index.name())))
    })
}
