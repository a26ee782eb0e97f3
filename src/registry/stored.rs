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
use crate::records::{KeyRange, Space, SpaceKind};

pub(crate) const COUNTERS_KEY: &[u8] = b"c";
/// With its ID, this is a valid path that no other ID has, as the format requires.
pub(super) const PLACEHOLDER_PREFIX: &str = "\0overspill: no field ";

/// Whether the record is one of these, and so no transaction's write.
pub(crate) fn is_kept_by_commits(space: Space, key: &[u8]) -> bool {
    space == Space::new(space.owner(), 0, SpaceKind::Values) && (key == COUNTERS_KEY || key.starts_with(b"f"))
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
