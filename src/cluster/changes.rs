//! A list of keys, each with a value or none, as it travels in messages and rests in the log.
//!
//! ```text
//! changes = (bytes key, 0x00 | 0x01 bytes value)*
//! ```

use crate::Page;
use crate::codec::{Reader, put_bytes};
use crate::error::{Error, Result};

/// One less than the database's limit, since a shard puts a tag in front.
const KEY_LIMIT_BYTES: usize = crate::MAX_KEY_BYTES - 1;
/// With it, any request and any page fit in NATS's default message size, and any record in the smallest budget.
const VALUE_LIMIT_BYTES: usize = 512 << 10;

pub(crate) type Change<'a> = (&'a [u8], Option<&'a [u8]>);

pub(crate) fn check_limits((key, value): Change) -> Result<()> {
    Error::check_size("shard key", key.len(), KEY_LIMIT_BYTES)?;
    Error::check_size("shard value", value.map_or(0, <[u8]>::len), VALUE_LIMIT_BYTES)
}

pub(crate) fn put_optional(out: &mut Vec<u8>, value: Option<&[u8]>) {
    out.push(value.is_some().into());
    if let Some(value) = value {
        put_bytes(out, value);
    }
}

pub(crate) fn read_optional<'a>(reader: &mut Reader<'a>) -> Result<Option<&'a [u8]>> {
    (reader.flags(1)? == 1).then(|| reader.bytes()).transpose()
}

pub(crate) fn page_of<'a>(records: impl Iterator<Item = Change<'a>>, resume: Option<&[u8]>) -> Page {
    let mut page = Page::default();
    for (key, value) in records {
        page.bytes.extend_from_slice(key);
        let key_end = page.bytes.len();
        page.bytes.extend_from_slice(value.unwrap_or_default());
        page.close_record(key_end, value.is_none());
    }
    page.resume = resume.map(<[u8]>::to_vec);
    page
}

/// Always well formed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Changes(Vec<u8>);

impl Changes {
    pub(crate) fn read(reader: &mut Reader) -> Result<Self> {
        let bytes = reader.bytes()?;
        let mut rest = Reader::new(bytes, "a list of changes");
        while !rest.rest().is_empty() {
            rest.bytes()?;
            read_optional(&mut rest)?;
        }
        Ok(Self(bytes.to_vec()))
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        put_bytes(out, &self.0);
    }

    pub(crate) fn push(&mut self, (key, value): Change) {
        put_bytes(&mut self.0, key);
        put_optional(&mut self.0, value);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Change<'_>> {
        let mut rest = Reader::new(&self.0, "a list of changes");
        std::iter::from_fn(move || Some((rest.bytes().ok()?, read_optional(&mut rest).ok()?)))
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl<'a> FromIterator<Change<'a>> for Changes {
    fn from_iter<I: IntoIterator<Item = Change<'a>>>(changes: I) -> Self {
        let mut list = Self::default();
        changes.into_iter().for_each(|change| list.push(change));
        list
    }
}
