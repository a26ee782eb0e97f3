//! The public face of the registry.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::committed::Committed;
use super::transaction::Transaction;
use crate::document::FieldId;
use crate::error::Result;
use crate::records::{HasRecords, HasView, Readable, View};
use crate::registry::{CollectionId, DocumentId, SegmentReference, SegmentState, mapping};
use crate::table::{Definition, Handle};

/// A handle to one collection's part of the registry: its external IDs and its field paths, each to a number and back.
///
/// An executor that wants only the mapping creates a collection and never puts a document in it. Numbers rise from 0.
/// A committed one is never reused; one that was rolled back or aborted may leave a gap.
///
/// A call about an external ID or the reference costs one lookup. Fields are kept in memory, charged to the budget,
/// from the first use of the collection.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let database = overspill::Database::open(dir.path().join("ids.db"), &overspill::Budget::default())?;
/// let mut transaction = database.begin()?;
/// let orders = transaction.get_or_create_collection("orders")?.segment();
/// let id = orders.get_or_create_document_id(&mut transaction, "order-17")?;
/// transaction.commit()?;
/// assert_eq!(orders.external_id(&database.begin()?, id)?.as_deref(), Some("order-17"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segment(pub(super) Handle);

impl Segment {
    /// The collection's ID in the directory.
    pub fn collection_id(self, store: &impl Readable) -> Result<CollectionId> {
        Ok(CollectionId::new(self.0.definition(store.view())?.collection_id))
    }

    /// The collection's name.
    pub fn collection_name(self, store: &impl Readable) -> Result<String> {
        Ok(self.0.definition(store.view())?.name.clone())
    }

    /// The number of an external ID, which gets the next one if it has none. It costs one lookup.
    ///
    /// A new mapping is a write like any other: it rolls back, and conflicts with another for the same ID.
    pub fn get_or_create_document_id(self, transaction: &mut Transaction, external_id: &str) -> Result<DocumentId> {
        let (collection, state) = self.open(transaction.view())?;
        transaction.records()?.write_set(&[], |view, set| match mapping::find(view, &collection, external_id)? {
            Some(id) => Ok(id),
            None => mapping::stage(&collection, &state, external_id, set),
        })
    }

    /// The number of an external ID, if it has one. Deleting its document does not take it away.
    pub fn document_id(self, store: &impl Readable, external_id: &str) -> Result<Option<DocumentId>> {
        mapping::find(store.view(), &*self.0.definition(store.view())?, external_id)
    }

    /// The external ID that has this number.
    pub fn external_id(self, store: &impl Readable, id: DocumentId) -> Result<Option<String>> {
        mapping::resolve(store.view(), &*self.0.definition(store.view())?, id)
    }

    /// How many external IDs have a number, without visiting them.
    pub fn document_id_count(self, store: &impl Readable) -> Result<u64> {
        mapping::count(store.view(), &*self.0.definition(store.view())?)
    }

    /// The number that the next new external ID will get, in any transaction. Reading it takes none.
    pub fn next_document_id(self, store: &impl Readable) -> Result<u64> {
        Ok(self.open(store.view())?.1.next_document())
    }

    /// The ID of a [field path](crate::FieldPath), which gets the next one if it has none.
    ///
    /// Fields belong to the open database: every transaction sees a new one at once, and it does not roll back. It
    /// becomes durable with the next commit that uses the collection.
    pub fn get_or_create_field_id(self, transaction: &mut Transaction, path: &str) -> Result<FieldId> {
        let view = transaction.records()?.view();
        let id = self.open(view)?.1.field_id(view, path)?;
        Committed::under(view)?.registry.gave_field_id.store(true, Relaxed);
        Ok(id)
    }

    /// The ID of a field path, if it has one.
    pub fn field_id(self, store: &impl Readable, path: &str) -> Result<Option<FieldId>> {
        Ok(self.open(store.view())?.1.fields().get(path))
    }

    /// The field path that has this ID.
    pub fn field_path(self, store: &impl Readable, id: FieldId) -> Result<Option<String>> {
        Ok(self.open(store.view())?.1.fields().path(id).map(str::to_owned))
    }

    /// Every field path, in the order of their IDs.
    pub fn field_paths(self, store: &impl Readable) -> Result<Vec<String>> {
        Ok(self.open(store.view())?.1.fields().paths().map(str::to_owned).collect())
    }

    /// The reference that the directory keeps for this segment.
    pub fn reference(self, store: &impl Readable) -> Result<SegmentReference> {
        SegmentReference::read(store.view(), &*self.0.definition(store.view())?)
    }

    /// Replaces that reference.
    pub fn set_reference(self, transaction: &mut Transaction, reference: &SegmentReference) -> Result<()> {
        let collection = self.0.definition(transaction.view())?;
        reference.write(transaction.records()?, &collection)
    }

    #[inline]
    pub(super) fn open(self, view: &View) -> Result<(Arc<Definition>, Arc<SegmentState>)> {
        let collection = self.0.definition(view)?;
        let state = Committed::under(view)?.registry.segment(view, &collection)?;
        Ok((collection, state))
    }
}
