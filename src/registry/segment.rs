//! The part of a collection's segment that never rolls back: its document counter and its field dictionary.
//!
//! ```text
//! properties: "c"                    ->  next_document:varint  field_count:varint
//!             "f"  field_id:u16be    ->  the field's path
//! ```
//!
//! No transaction stages these. Each commit that used the collection writes what is new, whoever introduced it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::DocumentId;
use crate::budget::Reservation;
use crate::codec::{Reader, put_varint};
use crate::document::{Document, FieldId, Fields};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Deletions, Scan, Space, View};
use crate::table::Definition;

pub(crate) const COUNTERS_KEY: &[u8] = b"c";

pub(crate) struct SegmentState {
    pub properties: Space,
    next_document: AtomicU64,
    fields: RwLock<Fields>,
    /// Held while the dictionary grows.
    charge: Mutex<Reservation>,
}

fn field_key(id: usize) -> [u8; 3] {
    let [high, low] = (id as u16).to_be_bytes();
    [b'f', high, low]
}

/// The next document's number, and how many fields there are.
fn decode_counters(bytes: Option<&[u8]>) -> Result<(u64, usize)> {
    let Some(bytes) = bytes else { return Ok((0, 0)) };
    let mut reader = Reader::new(bytes, "a segment's counters");
    let (next_document, field_count) = (reader.varint()?, reader.varint()?);
    if next_document > 1 << 32 || field_count > 1 << 16 {
        return Err(reader.damaged("are out of range"));
    }
    reader.finish().map(|()| (next_document, field_count))
}

impl SegmentState {
    pub(super) fn new(view: &View, collection: &Definition) -> Self {
        let charge = view.budget().empty_reservation().into();
        Self {
            properties: collection.properties(),
            next_document: AtomicU64::new(0),
            fields: RwLock::default(),
            charge,
        }
    }

    /// Takes in what was committed before this process knew of it.
    pub(super) fn catch_up(&self, view: &View) -> Result<()> {
        let (next_document, field_count) =
            decode_counters(view.value(self.properties, COUNTERS_KEY)?.found().as_deref())?;
        self.next_document.fetch_max(next_document, Relaxed);
        let known = self.fields().len();
        if known >= field_count {
            return Ok(());
        }
        let mut id = known;
        for page in view.scan(self.properties, Scan::range(field_key(known), b"g"), Deletions::Hidden) {
            for record in page?.iter() {
                let path =
                    str::from_utf8(record.value().unwrap_or_default()).ok().filter(|_| record.key() == field_key(id));
                match path.map(|path| self.field_id(view, path)) {
                    Some(Ok(found)) if usize::from(found.get()) == id => id += 1,
                    Some(Err(error)) if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::TooLarge) => {
                        return Err(error);
                    }
                    _ => return Err(Error::corrupt("a field dictionary has an invalid entry")),
                }
            }
        }
        if id == field_count { Ok(()) } else { Err(Error::corrupt("a field dictionary has the wrong length")) }
    }

    /// The records that bring the stored segment up to date, given its `counters` record.
    pub(crate) fn unsaved(&self, counters: Option<&[u8]>) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let (saved_next, saved_fields) = decode_counters(counters)?;
        let (next_document, fields) = (self.next_document(), self.fields());
        let paths = fields.paths().enumerate().skip(saved_fields);
        let mut records: Vec<_> = paths.map(|(id, path)| (field_key(id).to_vec(), path.as_bytes().to_vec())).collect();
        if next_document > saved_next || !records.is_empty() {
            let mut counters = Vec::new();
            put_varint(&mut counters, next_document.max(saved_next));
            put_varint(&mut counters, fields.len().max(saved_fields) as u64);
            records.push((COUNTERS_KEY.to_vec(), counters));
        }
        Ok(records)
    }

    pub(crate) fn next_document(&self) -> u64 {
        self.next_document.load(Relaxed)
    }

    #[inline]
    pub(super) fn take_document_id(&self, collection: &str) -> Result<DocumentId> {
        let taken =
            self.next_document.fetch_update(Relaxed, Relaxed, |next| (next <= u32::MAX.into()).then(|| next + 1));
        taken.map(|number| DocumentId::new(number as u32)).map_err(|_| {
            Error::new(
                ErrorKind::DocumentIdsExhausted,
                format!("all 2^32 document IDs of {collection:?} have been used"),
            )
        })
    }

    #[cfg(test)]
    pub(crate) fn skip_to_document(&self, number: u64) {
        self.next_document.fetch_max(number, Relaxed);
    }

    #[inline]
    pub(crate) fn fields(&self) -> RwLockReadGuard<'_, Fields> {
        self.fields.read()
    }

    /// Gets or creates.
    pub(crate) fn field_id(&self, view: &View, path: &str) -> Result<FieldId> {
        if let Some(id) = self.fields().get(path) {
            return Ok(id);
        }
        Error::check_size("field path size", path.len(), crate::MAX_KEY_BYTES)?;
        let mut charge = self.charge.lock();
        // The entry's exact size is known only once it exists, so this errs high and the next one pays less.
        let lacking = (self.fields().memory_bytes() + 1024 + 4 * path.len()).saturating_sub(charge.bytes());
        charge.absorb(view.budget().reserve(lacking, &view.cancel)?);
        self.fields.write().get_or_create(path)
    }

    /// Appends the document's bytes, first giving IDs to the fields that have none.
    #[inline]
    pub(crate) fn encode(&self, view: &View, document: &Document, out: &mut Vec<u8>) -> Result<()> {
        while !self.fields().try_encode(document, out)? {
            let paths = self.fields().new_paths(document)?;
            paths.iter().try_for_each(|path| self.field_id(view, path).map(drop))?;
        }
        Ok(())
    }
}
