//! A collection as the records of a result file. This is a stored format.
//!
//! ```text
//! number:u64be     ->  external_id:bytes  row      the number fits 32 bits, so these keys start with 0
//! 1  external_id   ->  number:u64be
//! 2                ->  the description
//! ```
//!
//! Rows are encoded with a dictionary of the file's own, so that it holds no field that its documents do not use.

use std::fmt;
use std::sync::Arc;

use super::description::Description;
use crate::budget::{CancelToken, Purpose, Reservation};
use crate::codec::{Reader, put_bytes};
use crate::publish::file::{FileReader, FileWriter, ResultKind, ResultPages};
use crate::publish::names::Coordinates;
use crate::publish::results::{Location, ResultReader, ResultStore, copy};
use crate::records::KeyRange;
use crate::{
    Budget, Collection, DocumentId, DocumentPage, Error, Readable, Records, Result, Scan, StoredDocument, Transaction,
};

const DOCUMENT_TAG: u8 = 0;
const ID_TAG: u8 = 1;
const DESCRIPTION_KEY: [u8; 1] = [2];

fn id_key(external_id: &str) -> Vec<u8> {
    [&[ID_TAG], external_id.as_bytes()].concat()
}

impl ResultStore {
    /// Seals a collection, with the promises of [`publish_records`](Self::publish_records). The file holds its
    /// documents, its metadata and the definitions of its indexes, but not their entries.
    pub fn publish_collection(
        &self,
        name: &Coordinates,
        source: &impl Readable,
        collection: Collection,
    ) -> Result<Location> {
        self.seal(name, ResultKind::Collection, |file| write(source, collection, self.budget(), file))
    }
}

fn write(source: &impl Readable, collection: Collection, budget: &Budget, file: &mut FileWriter) -> Result<()> {
    let mut description = Description::of(source, collection)?;
    // Documents come in the order of their numbers, so their IDs have to be sorted.
    let mut numbers = Records::new(budget)?;
    let (mut row, mut fields_charge) = (Vec::new(), Reservation::empty(budget, Purpose::Handle));
    for page in collection.scan(source, Scan::all()) {
        for stored in page?.iter() {
            row.clear();
            put_bytes(&mut row, stored.external_id().as_bytes());
            description.fields.encode(stored.document(), &mut row)?;
            file.add(stored.id().as_ref(), Some(&row))?;
            numbers.put(stored.external_id(), stored.id())?;
            description.documents += 1;
        }
        let growth = description.fields.memory_bytes() - fields_charge.bytes();
        fields_charge.absorb(budget.hold(growth, &CancelToken::new())?);
    }
    copy(&[ID_TAG], numbers.scan(Scan::all()), file)?;
    file.add(&DESCRIPTION_KEY, Some(&description.encode()))
}

/// The documents of a published collection. It can be cloned, and shared between threads.
///
/// ```
/// use overspill::publish::{Project, ResultStore};
/// use overspill::{Budget, Database, Document};
///
/// # let dir = tempfile::tempdir()?;
/// # let budget = Budget::default();
/// # let database = Database::open(dir.path().join("air.db"), &budget)?;
/// # let store = ResultStore::open(dir.path().join("results").to_str().unwrap(), &budget)?;
/// let mut transaction = database.begin()?;
/// let flights = transaction.create_collection("flights")?;
/// flights.insert(&mut transaction, "UA1545", &Document::new().with("origin", "EWR"))?;
/// let name = Project::default().execution(1).result("flights")?;
/// store.publish_collection(&name, &transaction, flights)?;
///
/// let published = store.read(&name)?.collection()?;
/// assert_eq!(published.get("UA1545")?, flights.get(&transaction, "UA1545")?);
/// let copy = published.restore(&mut transaction, "copy")?;
/// assert_eq!(copy.count(&transaction)?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct CollectionReader(Arc<Shared>);

struct Shared {
    description: Description,
    _charge: Reservation,
    file: FileReader,
}

impl ResultReader {
    /// Reads the result as the collection that it was made from. Rarely costs a request.
    pub fn collection(&self) -> Result<CollectionReader> {
        if self.kind() != ResultKind::Collection {
            return Err(Error::invalid(format!("{} holds keys and values, not documents", self.location().name())));
        }
        CollectionReader::open(&self.file)
    }
}

impl CollectionReader {
    pub(crate) fn open(file: &FileReader) -> Result<Self> {
        let bytes = file.get(&DESCRIPTION_KEY)?.found().unwrap_or_default();
        let description = Description::decode(&bytes).map_err(|error| file.naming(error))?;
        let charge = file.budget().hold(bytes.len() + description.fields.memory_bytes(), &CancelToken::new())?;
        Ok(Self(Arc::new(Shared { description, _charge: charge, file: file.clone() })))
    }

    /// The number of documents. Costs no request.
    pub fn count(&self) -> u64 {
        self.0.description.documents
    }

    /// The paths of the fields that its documents have, in the order in which they first occur.
    pub fn field_paths(&self) -> Vec<String> {
        self.0.description.fields.paths().map(str::to_owned).collect()
    }

    /// The collection's [metadata](Collection::metadata).
    pub fn metadata(&self) -> &[u8] {
        &self.0.description.metadata
    }

    /// The document with this external ID. Costs about four requests of a few KiB each.
    pub fn get(&self, external_id: &str) -> Result<Option<StoredDocument>> {
        let file = &self.0.file;
        let Some(number) = file.get(&id_key(external_id))?.found() else { return Ok(None) };
        let row = file.get(&number)?.found().unwrap_or_default();
        self.0.decode(&number, &row).map(Some).map_err(|error| file.naming(error))
    }

    /// Pages of documents, as [`Collection::scan`] gave them, with the same numbers.
    pub fn scan(&self, scan: Scan) -> ResultPages<DocumentPage> {
        let shared = self.0.clone();
        let range = scan.range.within(KeyRange::prefix(&[DOCUMENT_TAG]));
        ResultPages::new(&self.0.file, Scan { range, ..scan }, move |page| {
            let documents = page.iter().map(|record| shared.decode(record.key(), record.value().unwrap_or_default()));
            Ok(DocumentPage { documents: documents.collect::<Result<_>>()?, resume: page.resume })
        })
    }

    /// Creates the collection `name` with these documents, in one pass, and builds its indexes. The documents keep
    /// their order, and are numbered afresh from 0.
    ///
    /// After an error the transaction is as it was. It is the caller who commits.
    pub fn restore(&self, transaction: &mut Transaction, name: &str) -> Result<Collection> {
        transaction.transact(|transaction| {
            let collection = transaction.create_collection(name)?;
            self.0.description.apply(transaction, collection)?;
            for page in self.scan(Scan::all()) {
                for stored in page?.iter() {
                    collection.insert(transaction, stored.external_id(), stored.document())?;
                }
            }
            Ok(collection)
        })
    }
}

impl Shared {
    fn decode(&self, number: &[u8], row: &[u8]) -> Result<StoredDocument> {
        let mut reader = Reader::new(row, "a document");
        let number = number.try_into().ok().and_then(|bytes| u32::try_from(u64::from_be_bytes(bytes)).ok());
        let id = DocumentId::new(number.ok_or_else(|| reader.damaged("has a number out of range"))?);
        let external_id = reader.text()?.to_owned();
        Ok(StoredDocument { id, external_id, document: self.description.fields.decode(reader.rest())? })
    }
}

impl fmt::Debug for CollectionReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectionReader").field("documents", &self.count()).finish_non_exhaustive()
    }
}
