//! The database file's format, version 1.
//!
//! ```text
//! table "overspill":       "format"  ->  version:u32be
//! table "s" space:hex16:   key       ->  stored              one table for each space
//! table "c" space:hex16:   commit:u64be  ordinal:u64be  chunk:u32be  ->  stored
//!
//! stored  = flags:u8  commit:varint  payload  crc:u32le      flags: 1 chunked
//! payload = the value, or if chunked: value_len:varint  ordinal:varint  chunks:varint
//! ```
//!
//! The CRC-32 starts from the top half of the space times [`SPACE_MIXER`], modulo 2^64, and covers the key and then the
//! bytes before it. A value over 32 KiB is one zstd frame, cut into chunks.

use crate::codec::{Reader, put_varint};
use crate::error::{Error, Result};
use crate::records::Space;

pub(super) const VERSION: u32 = 1;
pub(super) const VERSION_KEY: &[u8] = b"format";
const CHUNKED: u8 = 1;
const SPACE_MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
pub(crate) const WHOLE_VALUE_BYTES: usize = 32 << 10;

/// The first commit is number 1.
pub(crate) type CommitNumber = u64;

/// A redb table: the version, a space's records, or the chunks of its large values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TableId {
    Version,
    Records(Space),
    Chunks(Space),
}

impl TableId {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Version => "overspill".to_owned(),
            Self::Records(space) => format!("s{:016x}", space.0),
            Self::Chunks(space) => format!("c{:016x}", space.0),
        }
    }

    /// The reverse of [`TableId::name`].
    pub(super) fn parse(name: &str) -> Option<Self> {
        let space = name.get(1..).and_then(|hex| u64::from_str_radix(hex, 16).ok()).map_or(Space::BARE, Space);
        [Self::Version, Self::Records(space), Self::Chunks(space)].into_iter().find(|id| id.name() == name)
    }

    /// The space that the checksums of its values cover. The version has none.
    #[inline]
    pub(crate) fn space(self) -> Space {
        match self {
            Self::Version => Space::BARE,
            Self::Records(space) | Self::Chunks(space) => space,
        }
    }
}

/// Where a large value's chunks are, beside the number of the commit that wrote them.
#[derive(Clone, Copy)]
pub(crate) struct Chunked {
    pub value_len: usize,
    pub ordinal: u64,
    pub chunks: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Whole(&'a [u8]),
    Chunked(Chunked),
}

#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub commit: CommitNumber,
    pub payload: Payload<'a>,
}

#[inline]
fn checksum(space: Space, key: &[u8], bytes: &[u8]) -> [u8; 4] {
    // Owners and serials are small numbers, and a page that lands in another table must fail its checks there.
    let mut hasher = crc32fast::Hasher::new_with_initial((space.0.wrapping_mul(SPACE_MIXER) >> 32) as u32);
    hasher.update(key);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

impl<'a> Stored<'a> {
    #[inline]
    pub(crate) fn of(commit: CommitNumber, value: &'a [u8]) -> Self {
        Self { commit, payload: Payload::Whole(value) }
    }

    /// Replaces the contents of `out`.
    #[inline]
    pub(crate) fn encode(&self, space: Space, key: &[u8], out: &mut Vec<u8>) {
        out.clear();
        out.push(if matches!(self.payload, Payload::Chunked(_)) { CHUNKED } else { 0 });
        put_varint(out, self.commit);
        match self.payload {
            Payload::Whole(value) => out.extend_from_slice(value),
            Payload::Chunked(Chunked { value_len, ordinal, chunks }) => {
                [value_len as u64, ordinal, chunks.into()].into_iter().for_each(|number| put_varint(out, number));
            }
        }
        let checksum = checksum(space, key, out);
        out.extend_from_slice(&checksum);
    }

    #[inline]
    pub(crate) fn decode(space: Space, key: &[u8], bytes: &'a [u8]) -> Result<Self> {
        let checked = bytes.split_last_chunk().filter(|(body, stored)| checksum(space, key, body) == **stored);
        let mut reader = Reader::new(checked.ok_or_else(|| fails_check(key))?.0, "a stored value");
        let (flags, commit) = (reader.flags(CHUNKED)?, reader.varint()?);
        if flags == 0 {
            return Ok(Self { commit, payload: Payload::Whole(reader.rest()) });
        }
        let chunked = Chunked { value_len: reader.varint()?, ordinal: reader.varint()?, chunks: reader.varint()? };
        reader.finish().map(|()| Self { commit, payload: Payload::Chunked(chunked) })
    }

    /// What the flags of `bytes` say, before any check.
    #[inline]
    pub(crate) fn claims_to_be_whole(bytes: &[u8]) -> bool {
        bytes.first() == Some(&0)
    }

    /// The value of a record that is never large.
    pub(crate) fn whole(&self) -> Result<&'a [u8]> {
        if let Payload::Whole(value) = self.payload {
            Ok(value)
        } else {
            Err(Error::corrupt("a small record is in chunks"))
        }
    }
}

#[cold]
fn fails_check(key: &[u8]) -> Error {
    Error::corrupt(format_args!(
        "the value of the key \"{}\" fails its checksum",
        key[..key.len().min(64)].escape_ascii()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{OwnerId, SpaceKind};

    #[test]
    fn a_record_has_another_checksum_in_every_space() {
        let kinds = [SpaceKind::Values, SpaceKind::Entries];
        let spaces = (0..200 * 200).flat_map(|at| kinds.map(|kind| Space::new(OwnerId(at / 200), at % 200, kind)));
        let checksums: std::collections::BTreeSet<_> = spaces.map(|space| checksum(space, b"key", b"value")).collect();
        assert_eq!(checksums.len(), 2 * 200 * 200);
    }
}
