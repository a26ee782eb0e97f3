//! External IDs to document numbers, and back.
//!
//! ```text
//! serial 1, values:  external_id   ->  number:u64be
//! serial 1, counts:  empty         ->  the number of mappings
//! serial 2, values:  number:u64be  ->  external_id
//! ```

use super::ids::DocumentId;
use super::segment::SegmentState;
use crate::error::{Error, Result};
use crate::records::{Action, MAX_KEY_BYTES, Space, SpaceKind, View, WriteSet};
use crate::table::{Definition, RowId};

pub(crate) fn forward(collection: &Definition) -> Space {
    collection.space(1, SpaceKind::Values)
}

pub(crate) fn backward(collection: &Definition) -> Space {
    collection.space(2, SpaceKind::Values)
}

pub(crate) fn total(collection: &Definition) -> Space {
    collection.space(1, SpaceKind::Counts)
}

#[inline]
pub(crate) fn find(view: &View, collection: &Definition, external_id: &str) -> Result<Option<DocumentId>> {
    let number = view.value(forward(collection), external_id.as_bytes())?.found();
    number.map(|number| DocumentId::of_stored_row(RowId::decode(&number)?)).transpose()
}

pub(crate) fn resolve(view: &View, collection: &Definition, id: DocumentId) -> Result<Option<String>> {
    let bytes = view.value(backward(collection), id.as_ref())?.found();
    bytes.map(|bytes| String::from_utf8(bytes).map_err(|_| Error::corrupt("an external ID is not UTF-8"))).transpose()
}

pub(crate) fn count(view: &View, collection: &Definition) -> Result<u64> {
    view.count(total(collection), &[])
}

/// Takes the next number for an external ID that has none, and pushes its mapping.
#[inline]
pub(crate) fn stage(
    collection: &Definition,
    state: &SegmentState,
    external_id: &str,
    set: &mut WriteSet,
) -> Result<DocumentId> {
    Error::check_size("ID size", external_id.len(), MAX_KEY_BYTES)?;
    let id = state.take_document_id(&collection.name)?;
    set.push_bytes(forward(collection), Action::Insert, external_id.as_bytes(), id.as_ref());
    set.push_bytes(backward(collection), Action::Put, id.as_ref(), external_id.as_bytes());
    set.add(total(collection), &[], 1);
    Ok(id)
}
