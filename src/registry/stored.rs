//! How a collection's document counter and field dictionary are stored.
//!
//! ```text
//! properties: "c"                    ->  next_document:varint  field_count:varint
//!             "f"  field_id:u16be    ->  the field's path, or the placeholder of an ID that no field has
//! ```
//!
//! No transaction stages these: a commit writes them itself. Every ID below `field_count` has a record.

use crate::codec::{Reader, put_varint};
use crate::document::FieldId;
use crate::error::Result;
use crate::records::KeyRange;

pub(crate) const COUNTERS_KEY: &[u8] = b"c";
/// With its ID, this is a valid path that no other ID has, as the format requires.
pub(super) const PLACEHOLDER_PREFIX: &str = "\0overspill: no field ";

/// Is given a key and its value.
pub(crate) type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

/// A collection's properties, as of one commit.
pub(crate) trait StoredProperties {
    /// The number of the commit that wrote a key, and its value.
    fn get(&self, key: &[u8]) -> Result<Option<(u64, Vec<u8>)>>;

    fn for_each(&self, range: &KeyRange, visit: &mut Visit<'_>) -> Result<()>;
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Counters {
    pub next_document: u64,
    pub field_count: usize,
}

impl Counters {
    pub(super) fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        put_varint(&mut out, self.next_document);
        put_varint(&mut out, self.field_count as u64);
        out
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, "a segment's counters");
        let counters = Self { next_document: reader.varint()?, field_count: reader.varint()? };
        if counters.next_document > 1 << 32 || counters.field_count > 1 << 16 {
            return Err(reader.damaged("are out of range"));
        }
        reader.finish().map(|()| counters)
    }
}

pub(super) fn field_key(id: FieldId) -> [u8; 3] {
    let [high, low] = id.get().to_be_bytes();
    [b'f', high, low]
}

pub(super) fn fields_from(first: FieldId) -> KeyRange {
    KeyRange { start: field_key(first).to_vec(), end: Some(b"g".to_vec()) }
}

pub(super) fn placeholder(id: FieldId) -> String {
    format!("{PLACEHOLDER_PREFIX}{}", id.get())
}
