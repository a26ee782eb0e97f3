//! A document as a collection's row.
//!
//! ```text
//! data = len:varint  external_id  document
//! ```
//!
//! The row has no index keys, since they follow from the document. It repeats the external ID so that a scan needs no
//! lookup for each document.

use std::sync::Arc;

use crate::codec::{Reader, put_bytes};
use crate::database::committed::Committed;
use crate::document::{Document, Fields};
use crate::error::Result;
use crate::records::{Page, View};
use crate::registry::{DocumentId, SegmentState};
use crate::table::{Definition, Row, RowId};

/// A document with its two IDs.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDocument {
    pub(crate) id: DocumentId,
    pub(crate) external_id: String,
    pub(crate) document: Document,
}

impl StoredDocument {
    /// The number that the collection gave it.
    pub fn id(&self) -> DocumentId {
        self.id
    }

    /// The ID that it was stored under.
    pub fn external_id(&self) -> &str {
        &self.external_id
    }

    /// The document, as it was stored.
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The document alone.
    pub fn into_document(self) -> Document {
        self.document
    }

    #[inline]
    pub(in crate::database) fn encode(
        view: &View,
        state: &Arc<SegmentState>,
        external_id: &str,
        document: &Document,
    ) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(256);
        put_bytes(&mut data, external_id.as_bytes());
        Committed::under(view)?.registry.encode(state, document, &mut data, &view.cancel).map(|()| data)
    }

    pub(in crate::database) fn decode(id: RowId, row: Row<'_>, fields: &Fields) -> Result<Self> {
        let mut reader = Reader::new(row.data(), "a document's row");
        let external_id = reader.text()?.to_owned();
        Ok(Self { id: DocumentId::of_stored_row(id)?, external_id, document: fields.decode(reader.rest())? })
    }
}

/// The encoded document in a collection's row.
pub(in crate::database) fn document_bytes(row: Row<'_>) -> Result<&[u8]> {
    let mut reader = Reader::new(row.data(), "a document's row");
    reader.bytes().map(|_external_id| reader.rest())
}

/// A [`Page`] of documents.
#[derive(Clone, Debug)]
pub struct DocumentPage {
    pub(crate) documents: Vec<StoredDocument>,
    pub(crate) resume: Option<Vec<u8>>,
}

impl DocumentPage {
    /// `split` finds the row's ID and bytes in a record's key and value.
    pub(in crate::database) fn decode(
        page: Page,
        collection: &Definition,
        fields: &Fields,
        split: impl for<'a> Fn(&'a [u8], &'a [u8]) -> (&'a [u8], &'a [u8]),
    ) -> Result<Self> {
        let documents = page.iter().map(|record| {
            let (id, row) = split(record.key(), record.value().unwrap_or_default());
            StoredDocument::decode(RowId::decode(id)?, Row::decode(row, collection)?, fields)
        });
        Ok(Self { documents: documents.collect::<Result<_>>()?, resume: page.resume })
    }

    /// The number of documents.
    pub fn len(&self) -> usize {
        self.documents.len()
    }

    /// Whether there are no documents. More may follow: see [`DocumentPage::resume`].
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// The documents, in the scan's order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &StoredDocument> + ExactSizeIterator {
        self.documents.iter()
    }

    /// The documents alone.
    pub fn into_documents(self) -> Vec<StoredDocument> {
        self.documents
    }

    /// As [`Page::resume`], for another call of the method that gave this page.
    pub fn resume(&self) -> Option<&[u8]> {
        self.resume.as_deref()
    }
}
