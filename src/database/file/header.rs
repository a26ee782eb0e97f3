//! The header, which stands twice: at bytes 0 and 4,096.
//!
//! ```text
//! header = "overspill" 1a  version:u32be  file_id:16  (0 zeros:64 | 1 wrapped_key:64)
//!          edition:u64le  commit:u64le  catalog:place  log:place  crc32:u32le
//! place  = offset:u64le  len:u64le  salt:16                  all zeros if there is none yet
//! ```
//!
//! A new edition is written to the first, synced, and then written to the second. So one of them is always whole, and
//! once both are, damage to either does not bring back an older state.

use std::ops::Range;

use super::disk::Barrier;
use super::extents::{FIRST_BYTE, PAGE_BYTES};
use super::keys::WrappedKey;
use super::locks::{CommitNumber, Edition, MOST_NUMBER};
use super::opened::OpenFile;
use crate::codec::Reader;
use crate::error::{ErrorKind, Result};
use crate::run::Salt;

const MAGIC: &[u8] = b"overspill\x1a";
const VERSION: u32 = 2;
const VERSION_1_MAGIC: &[u8] = b"redb\x1a";
const HEADER_BYTES: usize = 179;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub offset: u64,
    pub len: u64,
    pub salt: Salt,
}

impl Place {
    pub(crate) fn extent(&self) -> Range<u64> {
        self.offset..self.offset + self.len
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub file_id: Salt,
    pub wrapped_key: Option<WrappedKey>,
    /// 0 stands for a file that is still empty.
    pub edition: Edition,
    /// The last commit in the catalog's runs. The log has those that follow.
    pub commit: CommitNumber,
    pub catalog: Place,
    pub log: Place,
}

/// What a file begins with.
pub(crate) enum Beginning {
    Version1,
    /// The sound copies, newest first. There is at least one.
    Headers(Vec<Header>),
}

impl Header {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = [MAGIC, &VERSION.to_be_bytes(), &self.file_id, &[self.wrapped_key.is_some().into()]].concat();
        out.extend(self.wrapped_key.unwrap_or([0; _]));
        out.extend([self.edition, self.commit].map(u64::to_le_bytes).as_flattened());
        for Place { offset, len, salt } in [self.catalog, self.log] {
            out.extend([offset, len].map(u64::to_le_bytes).as_flattened().iter().chain(&salt));
        }
        out.extend(crc32fast::hash(&out).to_le_bytes());
        debug_assert_eq!(out.len(), HEADER_BYTES);
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, check) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        let body = body
            .strip_prefix(MAGIC)?
            .strip_prefix(&VERSION.to_be_bytes())
            .filter(|_| crc32fast::hash(body).to_le_bytes() == *check)?;
        let reader = &mut Reader::new(body, "the header");
        let number = |reader: &mut Reader<'_>| {
            reader.array().ok().map(u64::from_le_bytes).filter(|&number| number < MOST_NUMBER / 2)
        };
        let place = |reader: &mut Reader<'_>| {
            Some(Place { offset: number(reader)?, len: number(reader)?, salt: reader.array().ok()? })
        };
        let (file_id, is_encrypted, wrapped_key) =
            (reader.array().ok()?, reader.flags(1).ok()? == 1, reader.array().ok()?);
        let (wrapped_key, edition, commit) = (is_encrypted.then_some(wrapped_key), number(reader)?, number(reader)?);
        Some(Self { file_id, wrapped_key, edition, commit, catalog: place(reader)?, log: place(reader)? })
    }

    /// Makes this the file's header. `when_durable` runs before readers lose sight of the one before.
    pub(crate) fn write(&self, file: &OpenFile, when_durable: impl FnOnce() -> Result<()>) -> Result<()> {
        let bytes = self.encode();
        file.write(0, &bytes).and_then(|()| file.sync(Barrier::Header)).and_then(|()| when_durable())?;
        // With the whole page, so that the file is never too short for both to be read at once.
        file.write(PAGE_BYTES, &[bytes, vec![0; PAGE_BYTES as usize - HEADER_BYTES]].concat())
    }
}

/// `len` is the file's, or less if it is known to have both headers.
pub(crate) fn read_beginning(file: &OpenFile, len: u64) -> Result<Beginning> {
    let mut bytes = vec![0; len.min(PAGE_BYTES + HEADER_BYTES as u64) as usize];
    file.read(0, &mut bytes)?;
    let copies = || bytes.chunks(PAGE_BYTES as usize);
    let mut headers: Vec<_> = copies().filter_map(Header::decode).collect();
    headers.sort_by_key(|header| std::cmp::Reverse(header.edition));
    if bytes.starts_with(VERSION_1_MAGIC) {
        return Ok(Beginning::Version1);
    } else if !headers.is_empty() {
        return Ok(Beginning::Headers(headers));
    } else if len <= FIRST_BYTE && bytes.iter().all(|&byte| byte == 0) {
        return Ok(Beginning::Headers(vec![Header::default()]));
    }
    let version = copies().find_map(|copy| copy.strip_prefix(MAGIC)?.first_chunk().copied().map(u32::from_be_bytes));
    Err(match version {
        Some(VERSION) => file.damaged(0, "both headers fail their checks"),
        Some(other) => unknown_version(file, other),
        None => file.refusal(ErrorKind::UnsupportedFormat, "is not an Overspill database"),
    })
}

pub(crate) fn unknown_version(file: &OpenFile, version: u32) -> crate::Error {
    file.refusal(
        ErrorKind::UnsupportedFormat,
        format_args!("has format version {version}, which this release does not know"),
    )
}
