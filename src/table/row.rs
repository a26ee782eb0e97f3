//! Rows, with the index keys that the executor gave them.
//!
//! ```text
//! key       = row_id:u64be
//! row       = flags:u8  [xmin:u32le]  count:varint  index_key*  data       flags: 1 has xmin, 2 published
//! index_key = ordinal:varint  flags:u8  len:varint  bytes                  flags: 1 incomplete, 2 holds a null
//! ```

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Definition, Index};
use crate::codec::{Reader, put_bytes, put_varint};
use crate::error::{Error, Result};
use crate::records::Lookup;

const HAS_XMIN: u8 = 1;
const PUBLISHED: u8 = 2;
const INCOMPLETE: u8 = 1;
const HAS_NULL: u8 = 2;

/// A row's number within its table, chosen by the executor. Rising numbers are the cheapest to stage.
///
/// It can be used as a key in a [`Scan`](crate::Scan) of rows: `Scan::all().after(RowId::new(41))`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId([u8; 8]);

impl RowId {
    /// The ID with this number.
    #[inline]
    pub const fn new(number: u64) -> Self {
        Self(number.to_be_bytes())
    }

    /// Its number.
    #[inline]
    pub const fn get(self) -> u64 {
        u64::from_be_bytes(self.0)
    }

    #[inline]
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| Error::corrupt("a row ID is not eight bytes long"))
    }
}

impl AsRef<[u8]> for RowId {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RowId({self})")
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// A row's key in one index: any bytes, up to [`MAX_KEY_BYTES`](crate::MAX_KEY_BYTES), ordered bytewise.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct IndexKey<'a> {
    pub(super) index: Index,
    pub(super) bytes: Cow<'a, [u8]>,
    flags: u8,
}

impl<'a> IndexKey<'a> {
    /// A complete key with no null in it, which borrows `bytes`.
    #[inline]
    pub fn new(index: Index, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { index, bytes: Cow::Borrowed(bytes.as_ref()), flags: 0 }
    }

    /// As [`IndexKey::new`], for bytes that were made for this key. A `Vec` or a `String` is not copied.
    #[inline]
    pub fn owned(index: Index, bytes: impl Into<Vec<u8>>) -> Self {
        Self { index, bytes: Cow::Owned(bytes.into()), flags: 0 }
    }

    /// Says whether the key holds a null. The same bytes must always get the same answer.
    #[inline]
    pub fn with_null(self, has_null: bool) -> Self {
        Self { flags: self.flags & !HAS_NULL | if has_null { HAS_NULL } else { 0 }, ..self }
    }

    /// Says whether the row had every indexed field. An explicit null is not a missing field.
    #[inline]
    pub fn with_complete(self, complete: bool) -> Self {
        Self { flags: self.flags & !INCOMPLETE | if complete { 0 } else { INCOMPLETE }, ..self }
    }

    /// The index that the key is for.
    pub fn index(&self) -> Index {
        self.index
    }

    /// The key.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the key holds a null.
    #[inline]
    pub fn has_null(&self) -> bool {
        self.flags & HAS_NULL != 0
    }

    /// Whether the row had every indexed field.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.flags & INCOMPLETE == 0
    }
}

pub(super) type KeyList<'a> = SmallVec<[IndexKey<'a>; 4]>;

/// A borrowed row: the executor's bytes, its index keys, and two marks that Overspill only carries.
#[derive(Clone, Copy)]
#[must_use]
pub struct Row<'a> {
    data: &'a [u8],
    given_keys: &'a [IndexKey<'a>],
    /// With their count, as they are stored. Checked when the row was decoded.
    stored_keys: Option<(&'a [u8], &'a Definition)>,
    xmin: Option<u32>,
    published: bool,
}

impl<'a> Row<'a> {
    pub(crate) const EMPTY: Self = Self { data: &[], given_keys: &[], stored_keys: None, xmin: None, published: false };

    /// A row that is in no index, has no `xmin` and is not published.
    #[inline]
    pub fn new(data: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: data.as_ref(), ..Self::EMPTY }
    }

    /// Replaces the executor's bytes, and keeps the keys and marks.
    pub fn with_data(self, data: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: data.as_ref(), ..self }
    }

    /// Sets the keys, at most one for each index. The row stays out of an index that has none here.
    #[inline]
    pub fn with_keys(self, keys: &'a [IndexKey<'a>]) -> Self {
        Self { given_keys: keys, stored_keys: None, ..self }
    }

    /// Sets the executor's mark of which transaction or statement wrote the row.
    pub fn with_xmin(self, xmin: Option<u32>) -> Self {
        Self { xmin, ..self }
    }

    /// Sets the executor's mark of whether other statements may see the row yet.
    pub fn with_published(self, published: bool) -> Self {
        Self { published, ..self }
    }

    /// The executor's bytes.
    #[inline]
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The row's keys, in the indexes that still exist.
    pub fn keys(&self) -> impl Iterator<Item = IndexKey<'a>> + use<'a> {
        let (mut given, mut stored) =
            (self.given_keys.iter(), self.stored_keys.map(|(bytes, definition)| stored_keys(bytes, definition)));
        std::iter::from_fn(move || match &mut stored {
            Some(stored) => stored.next(),
            None => given.next().map(|key| IndexKey { bytes: Cow::Borrowed(&key.bytes), ..*key }),
        })
    }

    /// What [`Row::with_xmin`] set.
    pub fn xmin(&self) -> Option<u32> {
        self.xmin
    }

    /// What [`Row::with_published`] set.
    pub fn is_published(&self) -> bool {
        self.published
    }

    /// As [`Row::keys`]. Those that must be decoded are left in `decoded`.
    #[inline]
    pub(super) fn key_list<'l>(&self, decoded: &'l mut KeyList<'a>) -> &'l [IndexKey<'a>] {
        let Some((bytes, definition)) = self.stored_keys else { return self.given_keys };
        for key in stored_keys(bytes, definition) {
            decoded.push(key);
        }
        decoded
    }

    /// Its keys as they are stored, if it was read under this very `definition` and has been given no others.
    #[inline]
    pub(super) fn stored_keys_in(&self, definition: &Definition) -> Option<&'a [u8]> {
        self.stored_keys.filter(|(_, own)| std::ptr::eq(*own, definition)).map(|(bytes, _)| bytes)
    }

    /// Whether the row that is stored as `bytes` has these [stored keys](Row::stored_keys_in).
    #[inline]
    pub(super) fn has_stored_keys(bytes: &[u8], stored_keys: &[u8]) -> bool {
        bytes.get(marks_len(bytes)..).is_some_and(|rest| rest.starts_with(stored_keys))
    }

    /// Appends what comes before the keys.
    #[inline]
    pub(super) fn encode_marks(&self, out: &mut Vec<u8>) {
        out.push(self.xmin.map_or(0, |_| HAS_XMIN) | if self.published { PUBLISHED } else { 0 });
        if let Some(xmin) = self.xmin {
            out.extend_from_slice(&xmin.to_le_bytes());
        }
    }

    /// Appends everything but the data.
    #[inline]
    pub(super) fn encode_head(&self, keys: &[IndexKey<'_>], out: &mut Vec<u8>) {
        self.encode_marks(out);
        encode_keys(keys, out);
    }

    #[inline]
    pub(crate) fn decode(bytes: &'a [u8], definition: &'a Definition) -> Result<Self> {
        let mut reader = Reader::new(bytes, "a row");
        let flags = reader.flags(HAS_XMIN | PUBLISHED)?;
        let xmin = if flags & HAS_XMIN == 0 { None } else { Some(u32::from_le_bytes(reader.array()?)) };
        let keys = reader.rest();
        read_keys(&mut reader, definition)?;
        let stored_keys = Some((&keys[..keys.len() - reader.rest().len()], definition));
        Ok(Self { data: reader.rest(), given_keys: &[], stored_keys, xmin, published: flags & PUBLISHED != 0 })
    }

    /// The row that [`Row::decode`] has found to end in `data_len` bytes of data.
    #[inline]
    pub(super) fn split(bytes: &'a [u8], data_len: usize, definition: &'a Definition) -> Self {
        let (head, data) = bytes.split_at(bytes.len() - data_len);
        let (marks, keys) = head.split_at(marks_len(head));
        let (xmin, published) = (marks[1..].first_chunk().copied().map(u32::from_le_bytes), marks[0] & PUBLISHED != 0);
        Self { data, given_keys: &[], stored_keys: Some((keys, definition)), xmin, published }
    }
}

/// Appends their count, and then each.
#[inline(always)]
pub(super) fn encode_keys(keys: &[IndexKey<'_>], out: &mut Vec<u8>) {
    put_varint(out, keys.len() as u64);
    for key in keys {
        put_varint(out, key.index.ordinal.into());
        out.push(key.flags);
        put_bytes(out, &key.bytes);
    }
}

/// Checks and passes what [`encode_keys`] wrote. Returns the count, and the bytes after it.
#[inline(always)]
fn read_keys<'a>(reader: &mut Reader<'a>, definition: &Definition) -> Result<(u32, &'a [u8])> {
    let (count, keys) = (reader.varint()?, reader.rest());
    for _ in 0..count {
        let _ = read_key(reader, definition)?;
    }
    Ok((count, &keys[..keys.len() - reader.rest().len()]))
}

#[inline]
fn marks_len(row: &[u8]) -> usize {
    1 + row.first().filter(|&flags| flags & HAS_XMIN != 0).map_or(0, |_| size_of::<u32>())
}

/// Appends the stored `row`, with `more` encoded keys after its own.
#[inline]
pub(super) fn append_with_keys(row: &[u8], more: &[u8], definition: &Definition, out: &mut Vec<u8>) -> Result<()> {
    let (mut reader, mut more) = (Reader::new(row, "a row"), Reader::new(more, "a row's late keys"));
    out.extend_from_slice(reader.take(marks_len(row))?);
    let [(own_count, own), (late_count, late)] =
        [read_keys(&mut reader, definition)?, read_keys(&mut more, definition)?];
    put_varint(out, u64::from(own_count) + u64::from(late_count));
    [own, late, reader.rest()].into_iter().for_each(|part| out.extend_from_slice(part));
    more.finish()
}

/// The keys that [`read_keys`] has checked, in the indexes that still exist.
#[inline(always)]
pub(super) fn stored_keys<'a>(bytes: &'a [u8], definition: &'a Definition) -> impl Iterator<Item = IndexKey<'a>> {
    let mut reader = Reader::new(bytes, "a row");
    let _count = reader.varint::<u32>();
    let keys = std::iter::from_fn(move || (!reader.rest().is_empty()).then(|| read_key(&mut reader, definition))?.ok());
    keys.filter(|key| definition.index_numbered(key.index.ordinal).is_some())
}

#[inline(always)]
fn read_key<'a>(reader: &mut Reader<'a>, definition: &Definition) -> Result<IndexKey<'a>> {
    let index = Index { table: definition.handle, ordinal: reader.varint()? };
    let flags = reader.flags(INCOMPLETE | HAS_NULL)?;
    let bytes = reader.bytes()?;
    if bytes.len() > crate::MAX_KEY_BYTES {
        return Err(reader.damaged("has an index key that is too long"));
    }
    Ok(IndexKey { index, bytes: Cow::Borrowed(bytes), flags })
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = f.debug_struct("Row");
        row.field("data", &self.data).field("keys", &self.key_list(&mut KeyList::new()));
        row.field("xmin", &self.xmin).field("published", &self.published).finish()
    }
}

/// A row that was read from a table, and owns its bytes.
#[derive(Clone)]
pub struct OwnedRow {
    bytes: Vec<u8>,
    data_len: usize,
    definition: Arc<Definition>,
}

impl OwnedRow {
    pub(super) fn decode(stored: Lookup, definition: Arc<Definition>) -> Result<Lookup<Self>> {
        let data_len = if let Lookup::Found(bytes) = &stored { Row::decode(bytes, &definition)?.data.len() } else { 0 };
        Ok(stored.map(|bytes| Self { bytes, data_len, definition }))
    }

    /// The whole row, which can be written back as it is or with changes.
    pub fn row(&self) -> Row<'_> {
        Row::split(&self.bytes, self.data_len, &self.definition)
    }

    /// The executor's bytes.
    pub fn data(&self) -> &[u8] {
        self.row().data
    }
}

impl fmt::Debug for OwnedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.row().fmt(f)
    }
}
