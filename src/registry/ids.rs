//! The numbers of collections and documents.

use std::fmt;

use crate::error::{Error, Result};
use crate::table::RowId;

/// A collection's number in its database. Numbers rise from 0, and a committed one is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId(u16);

impl CollectionId {
    /// The ID with this number.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

/// The number that a collection gave to an external ID. Numbers rise from 0, and a committed one is never reused.
///
/// It is also the document's [`RowId`], and like one it can be used as a key in a [`Scan`](crate::Scan).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DocumentId(RowId);

impl DocumentId {
    /// The ID with this number.
    pub const fn new(number: u32) -> Self {
        Self(RowId::new(number as u64))
    }

    /// Its number.
    pub const fn get(self) -> u32 {
        self.0.get() as u32
    }

    /// The document that is stored as this row, if the number is small enough to be one.
    pub fn from_row_id(row: RowId) -> Option<Self> {
        u32::try_from(row.get()).ok().map(Self::new)
    }

    pub(crate) fn of_stored_row(row: RowId) -> Result<Self> {
        Self::from_row_id(row).ok_or_else(|| Error::corrupt("a document's number is out of range"))
    }
}

impl From<DocumentId> for RowId {
    fn from(id: DocumentId) -> Self {
        id.0
    }
}

impl AsRef<[u8]> for DocumentId {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl fmt::Debug for DocumentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DocumentId({})", self.get())
    }
}
