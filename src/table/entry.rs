//! Index entries and key counts: their bytes, and keeping them in step with a row.
//!
//! ```text
//! escaped     = the key with each 00 written as 00 ff, and then 00 01
//! plain entry = escaped  row_id:u64be  ->  complete:u8
//! unique key  = escaped                ->  complete:u8  row_id:u64be
//! count       = the key as it is       ->  i64le: the number of its plain entries
//! ```
//!
//! A unique key is its own count, and two transactions that both write it conflict. A count is staged as a change,
//! so a write never reads it and two transactions never conflict over it.

use std::error::Error as StdError;
use std::fmt;

use super::definition::IndexDefinition;
use super::{Definition, Index, IndexKey, RowId, Uniqueness};
use crate::codec::Reader;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Action, KeyRange, Record, Space, View, WriteSet};

const TERMINATOR: [u8; 2] = [0, 1];

/// Appends `key` so that order is kept, and nothing that follows can be taken for part of it.
#[inline]
pub(super) fn escape(key: &[u8], out: &mut Vec<u8>) {
    escape_prefix(key, out);
    out.extend_from_slice(&TERMINATOR);
}

#[inline(always)]
fn escape_prefix(key: &[u8], out: &mut Vec<u8>) {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, rest) = key.as_chunks::<8>();
    for word in words {
        let number = u64::from_ne_bytes(*word);
        // Only a zero byte has its top bit set by subtracting one, and not before.
        if number.wrapping_sub(ONES) & !number & (ONES << 7) == 0 {
            out.extend_from_slice(word);
            continue;
        }
        let start = out.len();
        out.extend_from_slice(&[0xff; 16]);
        let escaped: &mut [u8; 16] = out.last_chunk_mut().expect("just appended");
        let len = word.iter().fold(0, |at, &byte| {
            escaped[at % 16] = byte;
            at + 1 + usize::from(byte == 0)
        });
        out.truncate(start + len);
    }
    for &byte in rest {
        out.push(byte);
        if byte == 0 {
            out.push(0xff);
        }
    }
}

/// The entries of the keys in `range`.
pub(super) fn entry_range(range: &KeyRange) -> KeyRange {
    let escaped = |key: &Vec<u8>| {
        let mut out = Vec::new();
        escape_prefix(key, &mut out);
        out
    };
    KeyRange { start: escaped(&range.start), end: range.end.as_ref().map(escaped) }
}

/// Reads an entry of either kind, and appends its key to `key`. Returns its row, and whether it is complete.
pub(crate) fn decode(escaped: &[u8], value: &[u8], key: &mut Vec<u8>) -> Result<(RowId, bool)> {
    let mut reader = Reader::new(escaped, "an index entry");
    loop {
        match reader.byte()? {
            0 => match reader.byte()? {
                0xff => key.push(0),
                1 => break,
                _ => return Err(reader.damaged("has an invalid escape")),
            },
            byte => key.push(byte),
        }
    }
    let mut value = Reader::new(value, "an index entry");
    let complete = value.flags(1)? == 1;
    let (id, nothing) = if reader.rest().is_empty() { (value, reader) } else { (reader, value) };
    nothing.finish()?;
    Ok((RowId::decode(id.rest())?, complete))
}

/// Tells a unique key from a plain entry, whose row is not in its value.
pub(super) fn is_unique_key(entry: &Record<'_>) -> bool {
    entry.value().is_some_and(|value| value.len() > size_of::<RowId>())
}

/// The row that holds a unique key.
#[inline]
pub(super) fn holder(view: &View, index: &IndexDefinition, escaped: &[u8]) -> Result<Option<RowId>> {
    view.value(index.entries(), escaped)?.found().as_deref().map(decode_holder).transpose()
}

#[inline]
fn decode_holder(entry: &[u8]) -> Result<RowId> {
    RowId::decode(entry.get(1..).unwrap_or_default())
}

#[inline]
fn must_be_unique(index: &IndexDefinition, key: &IndexKey<'_>) -> bool {
    match index.info.uniqueness {
        Uniqueness::Plain => false,
        Uniqueness::Unique => !key.has_null(),
        Uniqueness::UniqueNullsNotDistinct => true,
    }
}

/// As [`push_changes`], and then fails if a unique key is taken.
///
/// `push_row` runs while the lookups of unique keys wait for memory.
#[inline]
pub(crate) fn stage(
    view: &View,
    definition: &Definition,
    id: RowId,
    keys: [&[IndexKey<'_>]; 2],
    set: &mut WriteSet,
    push_row: impl FnOnce(&mut WriteSet),
) -> Result<()> {
    push_changes(definition, id, keys, set)?;
    push_row(set);
    set.answer(view, &|space, entry| judge(definition, id, space, entry))
}

/// Pushes what turns the entries of row `id` from those of the `old` keys into those of the `new`, and asks about each
/// new unique key.
#[inline]
pub(super) fn push_changes<'a>(
    definition: &Definition,
    id: RowId,
    [old, new]: [&[IndexKey<'a>]; 2],
    set: &mut WriteSet,
) -> Result<()> {
    for (position, index) in definition.indexes.iter().enumerate() {
        // Keys nearly always come in the order of their indexes.
        let is_its_key = |key: &&IndexKey<'a>| key.index == index.info.index;
        let old = old.get(position).filter(is_its_key).or_else(|| old.iter().find(is_its_key));
        let new = new.get(position).filter(is_its_key).or_else(|| new.iter().find(is_its_key));
        if old == new {
            continue;
        }
        old.into_iter().for_each(|key| push_deletion(index, id, key, set));
        let Some(key) = new else { continue };
        Error::check_size("index key size", key.bytes.len(), crate::MAX_KEY_BYTES)?;
        push(index, id, key, Action::Insert, set);
        if must_be_unique(index, key) {
            set.ask_about_last();
        }
    }
    Ok(())
}

/// Fails unless row `id` itself holds the unique key that has this `entry` in `space`.
pub(super) fn judge(definition: &Definition, id: RowId, space: Space, entry: &[u8]) -> Result<()> {
    let holder = decode_holder(entry)?;
    match definition.indexes.iter().find(|index| index.entries() == space) {
        Some(index) if holder != id => Err(violation(definition, index, holder)),
        _ => Ok(()),
    }
}

#[inline(always)]
fn push(index: &IndexDefinition, id: RowId, key: &IndexKey<'_>, action: Action, set: &mut WriteSet) {
    let is_unique = must_be_unique(index, key);
    if !is_unique {
        let change = if matches!(action, Action::Delete) { -1 } else { 1 };
        set.add(index.counts(), &key.bytes, change);
    }
    let write_key = |out: &mut Vec<u8>| {
        escape(&key.bytes, out);
        if !is_unique {
            out.extend_from_slice(id.as_ref());
        }
    };
    set.push(index.entries(), action, write_key, |out| {
        out.push(key.is_complete().into());
        if is_unique {
            out.extend_from_slice(id.as_ref());
        }
    });
}

#[inline(never)]
fn push_deletion(index: &IndexDefinition, id: RowId, key: &IndexKey<'_>, set: &mut WriteSet) {
    push(index, id, key, Action::Delete, set);
}

#[cold]
fn violation(definition: &Definition, index: &IndexDefinition, holder: RowId) -> Error {
    let place = if definition.name.is_empty() { String::new() } else { format!(" of {:?}", definition.name) };
    let message = format!("row {holder} already holds this key in the unique index {:?}{place}", index.info.name);
    Error::new(ErrorKind::UniqueViolation, message).with_source(UniqueViolation { index: index.info.index, holder })
}

/// Which row holds the key that a write was refused for: what an executor needs for `ON CONFLICT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UniqueViolation {
    index: Index,
    holder: RowId,
}

impl UniqueViolation {
    /// The unique index.
    pub fn index(&self) -> Index {
        self.index
    }

    /// The row that has the key. In a collection, its number is the document's.
    pub fn holder(&self) -> RowId {
        self.holder
    }
}

impl fmt::Display for UniqueViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} already holds this key", self.holder)
    }
}

impl StdError for UniqueViolation {}

impl Error {
    /// The details of an [`ErrorKind::UniqueViolation`].
    pub fn unique_violation(&self) -> Option<UniqueViolation> {
        self.source()?.downcast_ref().copied()
    }
}
