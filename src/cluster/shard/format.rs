//! The small objects of a shard's log.
//!
//! ```text
//! object = "OVSL", version 1, kind, u64 number, u64 token, body, u32 crc32 of all before     (little-endian)
//! kind 0, fence:   no body                       kind 2, file:   varint size of the change set
//! kind 1, changes: varint length, the changes    kind 3, marker: varint slot, varint size of the snapshot
//! ```
//!
//! The token is random, so that a writer can tell its own object from an equal one. It also names the uploaded file.

use crate::cluster::changes::Changes;
use crate::codec::{Reader, put_varint};
use crate::error::{Error, ErrorKind, Result};

const MAGIC: &[u8; 4] = b"OVSL";
const VERSION: u8 = 1;
/// Every other slot is longer, so a listing tells fences apart.
pub(super) const FENCE_BYTES: u64 = 26;

/// An uploaded change set or snapshot, in the published file format.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FileId {
    /// The slot that it goes in, or the last that it covers.
    pub(crate) slot: u64,
    pub(super) token: u64,
    pub(crate) size_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Slot {
    Fence,
    Changes(Changes),
    File(FileId),
}

/// A checkpoint. Markers are numbered from 1 without gaps; number 0 stands for the empty shard.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marker {
    pub(super) number: u64,
    pub(crate) snapshot: FileId,
}

fn wrap_object(kind: u8, number: u64, token: u64, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = [&MAGIC[..], &[VERSION, kind], &number.to_le_bytes(), &token.to_le_bytes()].concat();
    body(&mut out);
    out.extend(crc32fast::hash(&out).to_le_bytes());
    out
}

/// The kind, the token and the body.
fn unwrap_object(bytes: &[u8], number: u64) -> Result<(u8, u64, Reader<'_>)> {
    let (covered, checksum) = bytes.split_last_chunk().unwrap_or((&[], &[0; 4]));
    let mut reader = Reader::new(covered, "a log object");
    if crc32fast::hash(covered) != u32::from_le_bytes(*checksum) || reader.array()? != *MAGIC {
        return Err(reader.damaged("fails its checksum"));
    }
    let [version, kind] = reader.array()?;
    if version != VERSION {
        return Err(Error::new(
            ErrorKind::UnsupportedFormat,
            format!("a log object has the unknown version {version}"),
        ));
    }
    if u64::from_le_bytes(reader.array()?) != number {
        return Err(reader.damaged("is in the wrong place"));
    }
    Ok((kind, u64::from_le_bytes(reader.array()?), reader))
}

impl Slot {
    pub(super) fn encode(&self, number: u64, token: u64) -> Vec<u8> {
        match self {
            Self::Fence => wrap_object(0, number, token, |_| {}),
            Self::Changes(changes) => wrap_object(1, number, token, |out| changes.write(out)),
            Self::File(file) => wrap_object(2, number, file.token, |out| put_varint(out, file.size_bytes)),
        }
    }

    pub(super) fn decode(bytes: &[u8], number: u64) -> Result<Self> {
        let (kind, token, mut body) = unwrap_object(bytes, number)?;
        let slot = match kind {
            0 => Self::Fence,
            1 => Self::Changes(Changes::read(&mut body)?),
            2 => Self::File(FileId { slot: number, token, size_bytes: body.varint()? }),
            _ => return Err(body.damaged("is not a slot")),
        };
        body.finish().map(|()| slot)
    }

    pub(super) fn size_bytes(&self) -> u64 {
        match self {
            Self::Fence => 0,
            Self::Changes(changes) => changes.size_bytes() as u64,
            Self::File(file) => file.size_bytes,
        }
    }
}

impl Marker {
    pub(super) fn encode(&self) -> Vec<u8> {
        let FileId { slot, token, size_bytes } = self.snapshot;
        wrap_object(3, self.number, token, |out| {
            [slot, size_bytes].into_iter().for_each(|value| put_varint(out, value))
        })
    }

    pub(super) fn decode(bytes: &[u8], number: u64) -> Result<Self> {
        let (3, token, mut body) = unwrap_object(bytes, number)? else {
            return Err(Error::corrupt("a marker is not one"));
        };
        let snapshot = FileId { slot: body.varint()?, token, size_bytes: body.varint()? };
        body.finish().map(|()| Self { number, snapshot })
    }
}
