//! Collections: a registry segment, a table and the document codec, put together.
//!
//! With an index on `origin`, `insert("UA1545", {origin: "EWR"})` is:
//!
//! ```text
//! segment    "UA1545" ↔ 0, and origin is field 0
//! row 0      "UA1545", and the encoded document
//! entry      the canonical key of "EWR", row 0
//! ```
//!
//! The row holds no keys. An update works the old ones out from the old document.

pub(super) mod segment;
pub(super) mod stored_document;

use std::ops::RangeBounds;

use self::segment::Segment;
use self::stored_document::{DocumentPage, StoredDocument};
use super::transaction::Transaction;
use crate::document::{Document, FieldPath, Value, append_key, keys_in_range};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{HasRecords, HasView, KeyRange, Pages, Readable, Scan, Values, View, WriteSet};
use crate::registry::{DocumentId, SegmentState, mapping};
use crate::table::{
    Definition, Handle, Holders, Index, IndexInfo, IndexKey, Row, RowId, Table, Uniqueness, entry, for_each_row,
    join_rows, row_pages, stage_row,
};

/// A handle to [`Document`]s by external ID, with indexes on their fields.
///
/// Each new external ID gets the next [`DocumentId`] and keeps it for as long as the collection exists. Every write is
/// all or nothing.
///
/// ```
/// use overspill::{Document, Scan, Uniqueness};
///
/// # let dir = tempfile::tempdir()?;
/// # let database = overspill::Database::open(dir.path().join("air.db"), &overspill::Budget::default())?;
/// let mut transaction = database.begin()?;
/// let flights = transaction.create_collection("flights")?;
/// let route = flights.add_index(&mut transaction, "route", Uniqueness::Plain, &["origin".parse()?, "dest".parse()?])?;
/// flights.insert(&mut transaction, "UA1545", &Document::new().with("origin", "EWR").with("dest", "IAH"))?;
///
/// assert_eq!(flights.count_matches(&transaction, route, &["EWR".into(), "IAH".into()])?, 1);
/// for page in flights.find(&transaction, route, &["EWR".into()], Scan::all()) {
///     assert!(page?.iter().all(|found| found.external_id() == "UA1545"));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection(pub(super) Handle);

#[derive(Clone, Copy, PartialEq, Eq)]
enum IfPresent {
    Refuse,
    Replace,
}

impl Collection {
    /// Its part of the registry.
    pub fn segment(self) -> Segment {
        Segment(self.0)
    }

    /// Adds a document, or fails with [`ErrorKind::AlreadyExists`] if there is one with this ID.
    ///
    /// It costs one lookup for the ID, and one for each unique index.
    pub fn insert(self, transaction: &mut Transaction, external_id: &str, document: &Document) -> Result<DocumentId> {
        self.write(transaction, external_id, document, IfPresent::Refuse)
    }

    /// Adds a document, in place of any with this ID. It costs what an insert does, and a lookup for the old one.
    pub fn put(self, transaction: &mut Transaction, external_id: &str, document: &Document) -> Result<DocumentId> {
        self.write(transaction, external_id, document, IfPresent::Replace)
    }

    fn write(
        self,
        transaction: &mut Transaction,
        external_id: &str,
        document: &Document,
        if_present: IfPresent,
    ) -> Result<DocumentId> {
        let records = transaction.records()?;
        let (collection, state) = self.segment().open(records.view())?;
        Error::check_size("ID size", external_id.len(), crate::MAX_KEY_BYTES)?;
        records.prepare_lookup(mapping::forward(&collection), external_id.as_bytes());
        let data = StoredDocument::encode(records.view(), &state, external_id, document)?;
        records.admit_record(size_of::<RowId>() + data.len())?;
        records.write_set(&data, |view, set| {
            let (id, old) = match mapping::find(view, &collection, external_id)? {
                Some(id) => (id, read(view, &collection, &state, id)?),
                None => (mapping::stage(&collection, &state, external_id, set)?, None),
            };
            if old.is_some() && if_present == IfPresent::Refuse {
                let message = format!("{:?} already has a document with the ID {external_id:?}", collection.name);
                return Err(Error::new(ErrorKind::AlreadyExists, message));
            }
            stage(view, &collection, id, old.as_ref(), Some(document), set).map(|()| id)
        })
    }

    /// Removes a document, and says whether there was one. It costs two lookups.
    pub fn delete(self, transaction: &mut Transaction, external_id: &str) -> Result<bool> {
        let collection = self.0.definition(transaction.records()?.view())?;
        let Some(old) = self.get(transaction, external_id)? else { return Ok(false) };
        transaction.records()?.write_set(&[], |view, set| stage(view, &collection, old.id(), Some(&old), None, set))?;
        Ok(true)
    }

    /// The document with this external ID. It costs two lookups.
    pub fn get(self, store: &impl Readable, external_id: &str) -> Result<Option<StoredDocument>> {
        self.segment().document_id(store, external_id)?.map_or(Ok(None), |id| self.get_by_id(store, id))
    }

    /// The document with this number. It costs one lookup.
    pub fn get_by_id(self, store: &impl Readable, id: DocumentId) -> Result<Option<StoredDocument>> {
        let (collection, state) = self.segment().open(store.view())?;
        read(store.view(), &collection, &state, id)
    }

    /// The number of documents, without visiting them.
    pub fn count(self, store: &impl Readable) -> Result<u64> {
        Table(self.0).count(store)
    }

    /// Pages of documents, in the order in which their IDs were first stored. The keys in `scan` are [`DocumentId`]s.
    pub fn scan(self, store: &impl Readable, scan: Scan) -> Pages<DocumentPage> {
        match self.segment().open(store.view()) {
            Ok((_, state)) => row_pages(store.view(), self.0, scan, Values::Copied, move |page, collection| {
                DocumentPage::decode(page, collection, &state.fields(), |id, row| (id, row))
            }),
            Err(error) => Pages::failed(error),
        }
    }

    /// Pages of the documents whose first fields in `index` equal `values`, in the index's order.
    ///
    /// Any bounds in `scan` are [canonical keys](crate::append_key), and [`Scan::after`] takes only the resume key of
    /// one of these pages. Each document costs one lookup.
    pub fn find(self, store: &impl Readable, index: Index, values: &[Value], scan: Scan) -> Pages<DocumentPage> {
        let view = store.view();
        let open = || {
            let (collection, state) = self.segment().open(view)?;
            let definition = collection.index(index)?;
            let key = key_of_values(&definition.info, values)?;
            let range = scan.range.within(match values.len() == definition.info.fields.len() {
                true if matches!(definition.probe(view, &key)?, Holders::Nobody) => KeyRange::EMPTY,
                true => KeyRange::only(&key),
                false => KeyRange::prefix(&key),
            });
            let pager = definition.pager(view, Scan { range, ..scan }, join_rows(&collection));
            Ok(Pages::new(pager, move |page| {
                DocumentPage::decode(page, &collection, &state.fields(), |_, joined| {
                    joined.split_at(joined.len().min(size_of::<RowId>()))
                })
            }))
        };
        open().unwrap_or_else(Pages::failed)
    }

    /// How many documents [`Collection::find`] would return. With a value for every field, it is one lookup.
    /// With fewer, it visits each distinct key that matches.
    pub fn count_matches(self, store: &impl Readable, index: Index, values: &[Value]) -> Result<u64> {
        let collection = self.0.definition(store.view())?;
        let definition = collection.index(index)?;
        let key = key_of_values(&definition.info, values)?;
        if values.len() == definition.info.fields.len() {
            index.count(store, key)
        } else {
            index.count_in(store, Scan::prefix(key))
        }
    }

    /// As [`Collection::find`], for the documents whose next field in `index`, after `values`, is within `range`.
    ///
    /// A range holds only values of its bounds' type, so `120..` holds no text, null or NaN. Integers and floats are
    /// one type. `..` holds everything but null. Bounds of two types, or a null or NaN, are
    /// [`ErrorKind::InvalidInput`].
    ///
    /// ```
    /// use overspill::{Document, Scan, Uniqueness, Value};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let database = overspill::Database::open(dir.path().join("air.db"), &overspill::Budget::default())?;
    /// # let mut transaction = database.begin()?;
    /// let flights = transaction.create_collection("flights")?;
    /// let late = flights.add_index(&mut transaction, "late", Uniqueness::Plain, &["origin".parse()?, "delay".parse()?])?;
    /// for (id, delay) in [("UA1", Some(5)), ("UA2", Some(130)), ("UA3", None)] {
    ///     flights.insert(&mut transaction, id, &Document::new().with("origin", "EWR").with("delay", delay))?;
    /// }
    ///
    /// assert_eq!(flights.count_range(&transaction, late, &["EWR".into()], Value::from(120)..)?, 1);
    /// for page in flights.find_range(&transaction, late, &["EWR".into()], Value::from(120).., Scan::all()) {
    ///     assert!(page?.iter().all(|found| found.external_id() == "UA2"));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn find_range(
        self,
        store: &impl Readable,
        index: Index,
        values: &[Value],
        range: impl RangeBounds<Value>,
        scan: Scan,
    ) -> Pages<DocumentPage> {
        match self.keys_of_range(store.view(), index, values, range) {
            Ok(keys) => self.find(store, index, &[], Scan { range: scan.range.within(keys), ..scan }),
            Err(error) => Pages::failed(error),
        }
    }

    /// How many documents [`Collection::find_range`] would return. It visits each distinct key that matches.
    pub fn count_range(
        self,
        store: &impl Readable,
        index: Index,
        values: &[Value],
        range: impl RangeBounds<Value>,
    ) -> Result<u64> {
        let range = self.keys_of_range(store.view(), index, values, range)?;
        index.count_in(store, Scan { range, ..Scan::all() })
    }

    fn keys_of_range(
        self,
        view: &View,
        index: Index,
        values: &[Value],
        range: impl RangeBounds<Value>,
    ) -> Result<KeyRange> {
        let collection = self.0.definition(view)?;
        let info = &collection.index(index)?.info;
        let prefix = key_of_values(info, values)?;
        if values.len() == info.fields.len() {
            return Err(Error::invalid(format!("the values leave no field of the index {:?} for a range", info.name)));
        }
        let keys = keys_in_range(&prefix, [range.start_bound(), range.end_bound()])?;
        Ok(KeyRange { start: keys.start, end: Some(keys.end) })
    }

    /// Removes every document, in constant time until the commit. The indexes and the segment stay.
    pub fn clear(self, transaction: &mut Transaction) -> Result<()> {
        Table(self.0).clear(transaction)
    }

    /// Adds an index on `fields`, and builds it in one scan, within the budget. A missing field is keyed as null.
    pub fn add_index(
        self,
        transaction: &mut Transaction,
        name: &str,
        uniqueness: Uniqueness,
        fields: &[FieldPath],
    ) -> Result<Index> {
        if fields.is_empty() {
            return Err(Error::invalid(format!("the index {name:?} needs at least one field")));
        }
        transaction.records()?.transact(|records| {
            let ordinal = records.view().family().take_id()?;
            let index =
                self.0.redefine(records, |collection| collection.add_index(ordinal, name, uniqueness, fields))?;
            let (collection, state) = self.segment().open(records.view())?;
            let info = &collection.index(index)?.info;
            for_each_row(records, &collection, |records, id, row| {
                let key = key_of_document(info, StoredDocument::decode(id, row, &state.fields())?.document())?;
                records.write_set(&[], |view, set| entry::stage(view, &collection, id, [&[], &[key]], set, |_| {}))
            })?;
            Ok(index)
        })
    }

    /// As [`Table::drop_index`].
    pub fn drop_index(self, transaction: &mut Transaction, index: Index) -> Result<()> {
        Table(self.0).drop_index(transaction, index)
    }

    /// As [`Table::rename_index`].
    pub fn rename_index(self, transaction: &mut Transaction, index: Index, name: &str) -> Result<()> {
        Table(self.0).rename_index(transaction, index, name)
    }

    /// As [`Table::index`].
    pub fn index(self, store: &impl Readable, name: &str) -> Result<Index> {
        Table(self.0).index(store, name)
    }

    /// As [`Table::indexes`].
    pub fn indexes(self, store: &impl Readable) -> Result<Vec<IndexInfo>> {
        Table(self.0).indexes(store)
    }

    /// As [`Table::metadata`].
    pub fn metadata(self, store: &impl Readable) -> Result<Vec<u8>> {
        Table(self.0).metadata(store)
    }

    /// As [`Table::set_metadata`].
    pub fn set_metadata(self, transaction: &mut Transaction, metadata: impl AsRef<[u8]>) -> Result<()> {
        Table(self.0).set_metadata(transaction, metadata)
    }
}

fn read(view: &View, collection: &Definition, state: &SegmentState, id: DocumentId) -> Result<Option<StoredDocument>> {
    let row = view.value(collection.rows(), id.as_ref())?.found();
    row.map(|row| StoredDocument::decode(id.into(), Row::decode(&row, collection)?, &state.fields())).transpose()
}

/// Pushes the row and its entries. The new document's bytes must be the tail of the write.
#[inline]
fn stage(
    view: &View,
    collection: &Definition,
    id: DocumentId,
    old: Option<&StoredDocument>,
    new: Option<&Document>,
    set: &mut WriteSet,
) -> Result<()> {
    let keys = |document: Option<&Document>| {
        document.map_or(Ok(Vec::new()), |document| keys_of_document(collection, document))
    };
    entry::stage(view, collection, id.into(), [&keys(old.map(StoredDocument::document))?, &keys(new)?], set, |set| {
        stage_row(collection, id.into(), old.is_some(), new.map(|_| (&Row::EMPTY, &[][..])), set)
    })
}

pub(super) fn keys_of_document(collection: &Definition, document: &Document) -> Result<Vec<IndexKey<'static>>> {
    collection.indexes.iter().map(|index| key_of_document(&index.info, document)).collect()
}

fn key_of_document(index: &IndexInfo, document: &Document) -> Result<IndexKey<'static>> {
    let mut bytes = Vec::with_capacity(32);
    let info = document.append_key(&index.fields, &mut bytes)?;
    Ok(IndexKey::owned(index.index, bytes).with_null(info.has_null()).with_complete(info.is_complete()))
}

fn key_of_values(index: &IndexInfo, values: &[Value]) -> Result<Vec<u8>> {
    if values.len() > index.fields.len() {
        let (name, fields, given) = (&index.name, index.fields.len(), values.len());
        return Err(Error::invalid(format!("the index {name:?} has {fields} fields, and {given} values were given")));
    }
    let mut key = Vec::new();
    append_key(values, &mut key).map(|_| key)
}
