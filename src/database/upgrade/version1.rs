//! Reading a database of version 1 from end to end. No other file names a type of redb's, but the overlay.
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
//! bytes before it. A value over 32 KiB is one zstd frame, cut into chunks. The history has `"c"`, whose value is the
//! counters and whose `commit` is the last, and keys that begin with `"w"`, which meant nothing to a later opening.
//! A keyspace had no count. All other records are as they are in format 2.

use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::backends::FileBackend;
use redb::{ConcurrencyMode, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};

use super::overlay::Overlay;
use crate::budget::{Budget, MemoryReservation};
use crate::codec::Reader;
use crate::database::file::catalog::Counters;
use crate::database::file::header::unknown_version;
use crate::database::file::locks::{CommitNumber, Lock};
use crate::database::file::opened::OpenFile;
use crate::database::file::records::MOST_STORED_KEY_BYTES;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Family, LayerWriter, Space};
use crate::table::{Definition, Handle, Kind};

const SPACE_MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
const CHUNKED: u8 = 1;
const PIECE_BYTES: usize = 32 << 10;
/// Tables are read in order, so redb's cache needs to hold little more than one path down a tree.
const CACHE_BYTES: usize = 256 << 10;

type Table = ReadOnlyTable<&'static [u8], &'static [u8]>;

pub(super) struct Version1<'a> {
    file: &'a OpenFile,
    /// Both are `None` only as it goes.
    reading: Option<redb::ReadTransaction>,
    database: Option<Box<dyn ReadableDatabase>>,
    _cache: MemoryReservation,
}

/// Runs a call into redb, which may panic on a damaged page.
fn call<T, E: Into<redb::Error>>(file: &OpenFile, redb: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let damaged = |what: &dyn std::fmt::Display| Error::corrupt(format_args!("{} {what}", file.path.display()));
    let error = match catch_unwind(AssertUnwindSafe(redb)) {
        Ok(result) => match result.map_err(Into::into) {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        },
        Err(_) => return Err(damaged(&"has a page that redb cannot read")),
    };
    Err(match error {
        redb::Error::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => damaged(&"is cut short"),
        redb::Error::Io(error) if error.kind() != io::ErrorKind::InvalidData => file.failed("read", error),
        redb::Error::Io(_) | redb::Error::UpgradeRequired(_) => foreign(file),
        redb::Error::DatabaseAlreadyOpen | redb::Error::LockProtocolMismatch => in_use(file),
        error => damaged(&format_args!("of version 1 fails its check: {error}")),
    })
}

fn foreign(file: &OpenFile) -> Error {
    file.refusal(ErrorKind::UnsupportedFormat, "is a redb file, but not an Overspill database")
}

fn in_use(file: &OpenFile) -> Error {
    file.refusal(ErrorKind::Busy, "is being upgraded or repaired by another process")
}

/// A plain scan skips the keys behind a damaged page, so every page is verified first.
fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder
}

impl<'a> Version1<'a> {
    /// The caller keeps writers out.
    pub(super) fn open_alone(file: &'a OpenFile, budget: &Budget) -> Result<Self> {
        let overlay = Overlay::new(file.handle.clone(), file.len()?);
        Self::on(file, Box::new(call(file, || builder().create_with_backend(overlay))?), budget)
    }

    /// Beside a writer of the old release, if there is one.
    pub(super) fn open_shared(file: &'a OpenFile, budget: &Budget) -> Result<Self> {
        let backend = FileBackend::new(file.handle.try_clone().map_err(|error| file.failed("open", error))?);
        let open =
            || match builder().set_concurrency_mode(ConcurrencyMode::SingleWriter).open_read_only_with_backend(backend)
            {
                Err(redb::DatabaseError::RepairAborted) => Ok(None),
                opened => opened.map(Some),
            };
        match call(file, open)? {
            Some(database) => Self::on(file, Box::new(database), budget),
            None if file.locks.set_all(Lock::Shared).map_err(|error| file.failed("lock", error))? => {
                Self::open_alone(file, budget)
            }
            None => Err(in_use(file)),
        }
    }

    fn on(file: &'a OpenFile, database: Box<dyn ReadableDatabase>, budget: &Budget) -> Result<Self> {
        let mut opened =
            Self { file, reading: None, database: Some(database), _cache: budget.reserve(CACHE_BYTES as u64)? };
        opened.reading = opened.database.as_ref().map(|database| call(file, || database.begin_read())).transpose()?;
        opened.check_version().map(|()| opened)
    }

    fn reading(&self) -> &redb::ReadTransaction {
        self.reading.as_ref().expect("it is taken only as it goes")
    }

    fn table(&self, name: &str) -> Result<Option<Table>> {
        call(self.file, || match self.reading().open_table(TableDefinition::new(name)) {
            Err(redb::TableError::TableDoesNotExist(_) | redb::TableError::TableTypeMismatch { .. }) => Ok(None),
            table => table.map(Some),
        })
    }

    fn table_names(&self) -> Result<Vec<String>> {
        call(self.file, || {
            self.reading().list_tables().map(|tables| tables.map(|table| table.name().to_owned()).collect())
        })
    }

    fn bytes_at(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(table) = self.table(table)? else { return Ok(None) };
        call(self.file, || table.get(key).map(|found| found.map(|bytes| bytes.value().to_vec())))
    }

    /// A file with no tables is an empty database: the version was written by the first commit.
    fn check_version(&self) -> Result<()> {
        let has_multimaps =
            || call(self.file, || self.reading().list_multimap_tables().map(|mut tables| tables.next().is_some()));
        match self.bytes_at("overspill", b"format")?.and_then(|version| version.try_into().ok()).map(u32::from_be_bytes)
        {
            Some(1) => Ok(()),
            Some(other) => Err(unknown_version(self.file, other)),
            None if self.table_names()?.is_empty() && !has_multimaps()? => Ok(()),
            None => Err(foreign(self.file)),
        }
    }

    fn damaged(&self, error: Error) -> Error {
        Error::new(error.kind(), format!("{error}, in {}", self.file.path.display()))
    }

    pub(super) fn last_commit(&self) -> Result<(CommitNumber, Counters)> {
        let Some(bytes) = self.bytes_at(&table_name('s', Space::HISTORY), b"c")? else { return Ok(Default::default()) };
        let read = |mut stored: Stored<'_>| {
            Ok((
                stored.commit,
                Counters { next_id: stored.payload.varint()?, next_collection: stored.payload.varint()? },
            ))
        };
        Stored::decode(Space::HISTORY, b"c", &bytes).and_then(read).map_err(|error| self.damaged(error))
    }

    pub(super) fn copy_to(&self, writer: &mut LayerWriter<'_>) -> Result<()> {
        let space_of = |name: &String| u64::from_str_radix(name.strip_prefix('s')?, 16).ok().map(Space);
        let mut spaces: Vec<_> = self.table_names()?.iter().filter_map(space_of).collect();
        spaces.sort_unstable();
        for space in spaces {
            let keys = self.copy_space(space, writer)?;
            if let Some(count) = self.keyspace_count(space)?.filter(|_| keys > 0) {
                writer.add(count, &[], Some(&keys.to_le_bytes()))?;
            }
        }
        Ok(())
    }

    /// Returns the number of keys.
    fn copy_space(&self, space: Space, writer: &mut LayerWriter<'_>) -> Result<i64> {
        let Some(table) = self.table(&table_name('s', space))? else { return Ok(0) };
        let (mut records, mut previous, mut keys) = (call(self.file, || table.iter())?, Vec::new(), 0);
        while let Some((key, bytes)) = call(self.file, || records.next().transpose())? {
            let (key, bytes) = call(self.file, || Ok::<_, redb::Error>((key.value(), bytes.value())))?;
            if keys > 0 && *key <= *previous || key.len() > MOST_STORED_KEY_BYTES {
                return Err(self.damaged(Error::corrupt("a table's keys are out of order")));
            }
            key.clone_into(&mut previous);
            keys += 1;
            match Stored::decode(space, key, bytes).map_err(|error| self.damaged(error))? {
                _ if space == Space::HISTORY && !key.starts_with(b"o") => {}
                stored if stored.is_chunked => {
                    writer.add_in_pieces(space, key, &|write| self.unchunk(space, &stored, write))?
                }
                stored => writer.add(space, key, Some(stored.payload.rest()))?,
            }
        }
        Ok(keys)
    }

    /// Where the number of its keys belongs, if the space is a keyspace's.
    fn keyspace_count(&self, space: Space) -> Result<Option<Space>> {
        let (key, mut value) = (space.owner().0.to_be_bytes(), Vec::new());
        let Some(bytes) = self.bytes_at(&table_name('s', Space::DEFINITIONS), &key)? else { return Ok(None) };
        match Stored::decode(Space::DEFINITIONS, &key, &bytes).map_err(|error| self.damaged(error))? {
            stored if stored.is_chunked => {
                _ = self.unchunk(Space::DEFINITIONS, &stored, &mut |piece| {
                    value.extend_from_slice(piece);
                    Ok(())
                })?
            }
            stored => value.extend_from_slice(stored.payload.rest()),
        }
        let definition = Definition::decode(Handle { family: Family::new(0).id, owner: space.owner() }, &value)?;
        Ok((definition.kind == Kind::Keyspace && definition.rows() == space).then(|| definition.row_count()))
    }

    /// Gives `write` a large value in pieces, and returns its length.
    fn unchunk(&self, space: Space, stored: &Stored<'_>, write: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<usize> {
        let mut head = stored.payload.clone();
        let (len, ordinal, chunks) = (head.varint::<u32>()? as usize, head.varint::<u64>()?, head.varint::<u32>()?);
        let chunk = |number: u32| {
            let key = [&stored.commit.to_be_bytes()[..], &ordinal.to_be_bytes(), &number.to_be_bytes()].concat();
            let bytes = self.bytes_at(&table_name('c', space), &key)?.unwrap_or_default();
            Ok(Stored::decode(space, &key, &bytes)?.payload.rest().to_vec())
        };
        let mut frame = Chunks { rest: (0..chunks).map(chunk), current: io::Cursor::default(), failure: None };
        let damaged = || self.damaged(Error::corrupt("a large value's chunks do not add up"));
        let (mut decoder, mut piece) = (zstd::Decoder::new(&mut frame).map_err(|_| damaged())?, vec![0; PIECE_BYTES]);
        let mut is_whole = len > 0 && decoder.window_log_max(17).is_ok();
        for start in (0..len).step_by(PIECE_BYTES) {
            let piece = &mut piece[..PIECE_BYTES.min(len - start)];
            is_whole = is_whole && decoder.read_exact(piece).is_ok();
            if !is_whole {
                break;
            }
            write(piece)?;
        }
        is_whole = is_whole && decoder.read(&mut piece).is_ok_and(|more| more == 0);
        drop(decoder);
        if is_whole {
            Ok(len)
        } else {
            Err(frame.failure.filter(|error| error.kind() != ErrorKind::Corrupt).unwrap_or_else(damaged))
        }
    }
}

impl Drop for Version1<'_> {
    fn drop(&mut self) {
        // Closing writes to the overlay, and so can meet damage too.
        let _ = catch_unwind(AssertUnwindSafe(|| drop((self.reading.take(), self.database.take()))));
    }
}

fn table_name(kind: char, space: Space) -> String {
    format!("{kind}{:016x}", space.0)
}

struct Stored<'a> {
    commit: CommitNumber,
    is_chunked: bool,
    payload: Reader<'a>,
}

impl<'a> Stored<'a> {
    fn decode(space: Space, key: &[u8], bytes: &'a [u8]) -> Result<Self> {
        let checksum = |body: &[u8]| {
            let mut hasher = crc32fast::Hasher::new_with_initial((space.0.wrapping_mul(SPACE_MIXER) >> 32) as u32);
            [key, body].into_iter().for_each(|part| hasher.update(part));
            hasher.finalize().to_le_bytes()
        };
        let checked = bytes.split_last_chunk().filter(|(body, stored)| checksum(body) == **stored);
        let mut payload =
            Reader::new(checked.ok_or_else(|| Error::corrupt("a value fails its checksum"))?.0, "a stored value");
        Ok(Self { is_chunked: payload.flags(CHUNKED)? == CHUNKED, commit: payload.varint()?, payload })
    }
}

/// The chunks of one value, as one stream.
struct Chunks<I> {
    rest: I,
    current: io::Cursor<Vec<u8>>,
    failure: Option<Error>,
}

impl<I: Iterator<Item = Result<Vec<u8>>>> Read for Chunks<I> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match (self.current.read(out)?, out.is_empty()) {
                (0, false) => {}
                (read, _) => return Ok(read),
            }
            match self.rest.next() {
                Some(Ok(chunk)) => self.current = io::Cursor::new(chunk),
                Some(Err(error)) => return Err((self.failure = Some(error), io::ErrorKind::Other.into()).1),
                None => return Ok(0),
            }
        }
    }
}
