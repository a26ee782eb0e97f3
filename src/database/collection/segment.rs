//! The public face of the registry.

use std::sync::Arc;

use crate::database::committed::Committed;
use crate::database::transaction::Transaction;
use crate::document::{FieldId, Fields};
use crate::error::Result;
use crate::records::{HasRecords, HasView, Readable, Space, View};
use crate::registry::{CollectionId, DocumentId, Fate, SegmentReference, SegmentState, mapping};
use crate::table::{Definition, Handle};

/// A handle to one collection's part of the registry: its external IDs and its field paths, each to a number and back.
///
/// An executor that wants only the mapping creates a collection and never puts a document in it. Numbers rise from 0.
/// A committed one is never reused; one that was rolled back or aborted may leave a gap.
///
/// A call about an external ID or the reference costs one lookup. A collection's fields are read together, and stay
/// in memory until the budget needs the room.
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
pub struct Segment(pub(in crate::database) Handle);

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

    /// The ID of a [field path](crate::FieldPath), which gets the lowest free one if it has none.
    ///
    /// Transactions that ask for one path at the same time get the same ID, and do not conflict. A rollback to a
    /// savepoint leaves the field, and a commit makes it permanent. After an abort, its ID may go to another path.
    pub fn get_or_create_field_id(self, transaction: &mut Transaction, path: &str) -> Result<FieldId> {
        let view = transaction.records()?.view();
        Committed::under(view)?.registry.register(&self.open(view)?.1, path, &view.cancel)
    }

    /// The ID of a field path, if it has one that is permanent, or that this transaction has used.
    pub fn field_id(self, store: &impl Readable, path: &str) -> Result<Option<FieldId>> {
        self.read_fields(store.view(), |fields, is_known| fields.get(path).filter(|&id| is_known(id)))
    }

    /// The field path that has this ID.
    pub fn field_path(self, store: &impl Readable, id: FieldId) -> Result<Option<String>> {
        self.read_fields(store.view(), |fields, is_known| fields.path(id).filter(|_| is_known(id)).map(str::to_owned))
    }

    /// Every field path, in the order of their IDs. An ID that only aborted work used leaves a gap until it is reused.
    pub fn field_paths(self, store: &impl Readable) -> Result<Vec<String>> {
        self.read_fields(store.view(), |fields, is_known| {
            fields.ids_and_paths().filter(|&(id, _)| is_known(id)).map(|(_, path)| path.to_owned()).collect()
        })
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

    fn read_fields<T>(self, view: &View, read: impl FnOnce(&Fields, &dyn Fn(FieldId) -> bool) -> T) -> Result<T> {
        Ok(Committed::under(view)?.registry.read_fields(&self.open(view)?.1, read))
    }

    /// The state stays in memory for as long as it is held.
    #[inline]
    pub(in crate::database) fn open(self, view: &View) -> Result<(Arc<Definition>, Arc<SegmentState>)> {
        let (collection, committed) = (self.0.definition(view)?, Committed::under(view)?);
        // Read past the transaction, for which counters and fields are no cause of conflict.
        let state = committed.registry.segment(collection.properties(), &view.cancel, |state, fate| {
            let own = &committed.version;
            if !committed.database.is_writable || fate == Fate::Dropped {
                return state.catch_up(&own.layers(), own.commit, &view.cancel).map(|()| fate);
            } else if state.is_loaded() {
                // Each commit has told it of its fields.
                return Ok(Fate::Alive);
            }
            // New IDs must avoid those of every commit, and not only those that this transaction sees.
            let (latest, key) = (committed.database.engine.versions.latest(), self.0.owner.0.to_be_bytes());
            if own.layers().holds(Space::DEFINITIONS, &key)? && !latest.layers().holds(Space::DEFINITIONS, &key)? {
                return Ok(Fate::Dropped);
            }
            state.catch_up(&latest.layers(), latest.commit, &view.cancel).map(|()| Fate::Alive)
        })?;
        Ok((collection, state))
    }
}
