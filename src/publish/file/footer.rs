//! The end of a result file, which says how to read the rest. This is a stored format.
//!
//! ```text
//! footer  = summary  summary_len:u32  version:u32  crc32:u32  "OVSPRSLT"      little-endian
//! summary = kind:u8  file_id:8  digest:32  run_bytes  records  data_blocks  height  root:extent      varints
//! ```
//!
//! The CRC covers the footer before it. The file's ID is random and seeds the checksum of every block, so that no block
//! of another file passes for one of this. The digest is SHA-256 of the kind and the records, whatever their blocks.

use crate::codec::{Reader, put_varint};
use crate::error::{Error, ErrorKind, Result};
use crate::run::{Cipher, FrameAddress, RunLayout};

const MAGIC: &[u8; 8] = b"OVSPRSLT";
const VERSION: u32 = 1;

/// What a result was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResultKind {
    /// Private records: keys with values or deletions.
    Records = 0,
    /// A keyspace: keys with values.
    Keyspace = 1,
    /// A collection: documents by ID, and the definitions of its indexes.
    Collection = 2,
}

pub(super) type Digest = [u8; 32];

#[derive(Clone, Debug)]
pub(super) struct Footer {
    pub kind: ResultKind,
    pub file_id: [u8; 8],
    pub digest: Digest,
    /// All zero if there are no records.
    pub run: RunLayout,
}

pub(super) fn cipher(file_id: [u8; 8]) -> Cipher {
    Cipher::checksummed(u64::from_le_bytes(file_id))
}

impl Footer {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = [&[self.kind as u8][..], &self.file_id, &self.digest].concat();
        for number in [self.run.stored_bytes, self.run.keys, self.run.data_blocks, self.run.height.into()] {
            put_varint(&mut out, number);
        }
        self.run.root.encode(&mut out);
        out.extend((out.len() as u32).to_le_bytes());
        out.extend(VERSION.to_le_bytes());
        out.extend(crc32fast::hash(&out).to_le_bytes());
        out.extend(MAGIC);
        out
    }

    /// `tail` is the end of a file of `size_bytes`.
    pub(super) fn decode(tail: &[u8], size_bytes: u64) -> Result<Self> {
        let (summary, footer_len) = checked_summary(tail)?;
        let mut reader = Reader::new(summary, "its footer");
        let kind = match reader.byte()? {
            0 => ResultKind::Records,
            1 => ResultKind::Keyspace,
            2 => ResultKind::Collection,
            other => return Err(unsupported(format_args!("results of kind {other}"))),
        };
        let (file_id, digest) = (reader.array()?, reader.array()?);
        let run = RunLayout {
            stored_bytes: reader.varint()?,
            keys: reader.varint()?,
            data_blocks: reader.varint()?,
            height: reader.varint()?,
            root: FrameAddress::decode(&mut reader)?,
            ..RunLayout::default()
        };
        if run.stored_bytes.checked_add(footer_len as u64) != Some(size_bytes) {
            return Err(reader.damaged("gives another length than the file has"));
        }
        reader.finish()?;
        Ok(Self { kind, file_id, digest, run })
    }
}

/// The summary, and the length of the whole footer.
fn checked_summary(tail: &[u8]) -> Result<(&[u8], usize)> {
    let damaged = || Error::corrupt("its footer fails its check");
    let last_word = |bytes| <[u8]>::split_last_chunk(bytes).map(|(rest, word)| (rest, u32::from_le_bytes(*word)));
    let foreign =
        || Error::new(ErrorKind::Corrupt, "it is no sealed result, but another kind of file or one cut short");
    let rest = tail.strip_suffix(MAGIC).ok_or_else(foreign)?;
    let (covered, checksum) = last_word(rest).ok_or_else(damaged)?;
    let (rest, version) = last_word(covered).ok_or_else(damaged)?;
    let (rest, summary_len) = last_word(rest).ok_or_else(damaged)?;
    let start = rest.len().checked_sub(summary_len as usize).ok_or_else(damaged)?;
    if crc32fast::hash(&covered[start..]) != checksum {
        return Err(damaged());
    }
    if version != VERSION {
        return Err(unsupported(format_args!("format version {version}, only {VERSION}")));
    }
    Ok((&rest[start..], tail.len() - start))
}

fn unsupported(what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::UnsupportedFormat, format!("this release does not read {what}"))
}
