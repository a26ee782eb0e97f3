//! Writing one space's staged records into its redb table, and checking them for conflicts on the way.
//!
//! A cursor fills whole pages, so it is far faster than `insert` for a long run of keys that fall between two
//! stored ones, and far slower for a single key. Every few records this looks at which of the two is coming.

use std::ops::Bound;

use redb::ReadableTable;

use crate::database::committed::Committed;
use crate::database::redb::chunks;
use crate::database::redb::engine::{Bytes, Fallible, table_named};
use crate::database::redb::format::{CommitNumber, Payload, Stored, TableId, WHOLE_VALUE_BYTES, lookup};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Page, Record, Space, SpaceKind, decode_count};

/// The shortest run that is worth a cursor.
const LEAST_RUN: usize = 16;

/// A space's staged records, one at a time.
pub(super) struct Stream<'a> {
    pages: &'a mut dyn Iterator<Item = Result<Page>>,
    page: Page,
    position: usize,
}

impl<'a> Stream<'a> {
    pub(super) fn new(pages: &'a mut dyn Iterator<Item = Result<Page>>) -> Self {
        Self { pages, page: Page::default(), position: 0 }
    }

    #[inline]
    pub(super) fn peek(&mut self) -> Result<Option<Record<'_>>> {
        while self.position == self.page.len() {
            // The old page goes first, since either may hold a very large value.
            (self.page, self.position) = (Page::default(), 0);
            let Some(page) = self.pages.next() else { return Ok(None) };
            self.page = page?;
        }
        Ok(Some(self.page.record(self.position)))
    }

    fn ahead(&self, distance: usize) -> Option<&[u8]> {
        (self.position + distance < self.page.len()).then(|| self.page.record(self.position + distance).key())
    }
}

/// Turns staged values into stored ones.
pub(super) struct Encoder<'t> {
    write: &'t redb::WriteTransaction,
    space: Space,
    commit: CommitNumber,
    /// The transaction's snapshot, if others have written here since.
    contested: Option<&'t Committed>,
    stop: &'t dyn Fn() -> Result<()>,
    chunk_table: Option<redb::Table<'t, Bytes, Bytes>>,
    large_values: u64,
    stored: Vec<u8>,
}

pub(super) struct SpaceWriter<'t> {
    table: redb::Table<'t, Bytes, Bytes>,
    encoder: Encoder<'t>,
}

impl<'t> SpaceWriter<'t> {
    /// Large values are numbered by this writer, so only one for each space and commit may be given any.
    pub(super) fn open(
        write: &'t redb::WriteTransaction,
        space: Space,
        commit: CommitNumber,
        contested: Option<&'t Committed>,
        stop: &'t dyn Fn() -> Result<()>,
    ) -> Fallible<Self> {
        let table = write.open_table(table_named(&TableId::Records(space).name()))?;
        // Entries and counts follow from rows, which are checked themselves.
        let contested = contested.filter(|_| space.kind() == SpaceKind::Values);
        let encoder =
            Encoder { write, space, commit, contested, stop, chunk_table: None, large_values: 0, stored: Vec::new() };
        Ok(Self { table, encoder })
    }

    pub(super) fn lookup<T>(&self, key: &[u8], read: impl FnOnce(Stored<'_>) -> Fallible<T>) -> Fallible<Option<T>> {
        lookup(&self.table, self.encoder.space, key, read)
    }

    pub(super) fn stamp(&self, key: &[u8]) -> Fallible<Option<CommitNumber>> {
        self.lookup(key, |stored| Ok(stored.commit))
    }

    pub(super) fn set_commit(&mut self, commit: CommitNumber) {
        self.encoder.commit = commit;
    }

    pub(super) fn write_all(&mut self, stream: &mut Stream<'_>) -> Fallible<()> {
        while stream.peek()?.is_some() {
            self.fill_gap(stream)?;
            for _ in 0..LEAST_RUN {
                let Some(record) = stream.peek()? else { break };
                self.write(record.key(), record.value())?;
                stream.position += 1;
            }
        }
        Ok(())
    }

    /// If a long run of records comes before the next stored key, writes them through a cursor.
    fn fill_gap(&mut self, stream: &mut Stream<'_>) -> Fallible<()> {
        let (Some(first), Some(later)) = (stream.ahead(0), stream.ahead(LEAST_RUN - 1)) else { return Ok(()) };
        let next_stored = self.table.range(first..)?.next().transpose()?.map(|(key, _)| key.value().to_vec());
        let is_in_gap = |key: &[u8]| next_stored.as_ref().is_none_or(|next| key < &next[..]);
        if !is_in_gap(later) {
            return Ok(());
        }
        let mut cursor = self.table.lower_bound_mut(Bound::Included(first))?;
        while let Some(record) = stream.peek()?.filter(|record| is_in_gap(record.key())) {
            self.encoder.check(record.key(), None)?;
            if let Some(stored) = self.encoder.encode(record.key(), record.value(), 0)? {
                cursor.insert_before(record.key(), stored)?;
            }
            stream.position += 1;
        }
        Ok(cursor.close()?)
    }

    pub(super) fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Fallible<()> {
        let space = self.encoder.space;
        let count = match space.kind() {
            SpaceKind::Counts => self.lookup(key, |stored| Ok(decode_count(stored.whole()?)?))?.unwrap_or(0),
            SpaceKind::Values | SpaceKind::Entries => 0,
        };
        let replaced = match self.encoder.encode(key, value, count)? {
            Some(stored) => self.table.insert(key, stored)?,
            None => self.table.remove(key)?,
        };
        let replaced = replaced.as_ref().map(|bytes| Stored::decode(space, key, bytes.value())).transpose()?;
        self.encoder.check(key, replaced.map(|stored| stored.commit))?;
        if let Some(Stored { commit, payload: Payload::Chunked(chunked) }) = replaced {
            chunks::remove(self.encoder.chunk_table()?, commit, chunked)?;
        }
        Ok(())
    }
}

impl<'t> Encoder<'t> {
    /// A key conflicts if its commit number, or its presence, is not what the transaction saw.
    #[inline]
    fn check(&self, key: &[u8], now: Option<CommitNumber>) -> Fallible<()> {
        match self.contested {
            Some(snapshot) if snapshot.stamp(self.space, key)? != now => {
                let key = key[..key.len().min(64)].escape_ascii();
                Err(conflict(format_args!("wrote the key \"{key}\"")).into())
            }
            _ => Ok(()),
        }
    }

    /// The bytes to store, or `None` to remove the key. `count` is what a space of counts has there now.
    #[inline]
    fn encode(&mut self, key: &[u8], value: Option<&[u8]>, count: i64) -> Fallible<Option<&[u8]>> {
        let count_bytes;
        let payload = match value {
            _ if self.space.kind() == SpaceKind::Counts => {
                count_bytes = match count.wrapping_add(value.map_or(Ok(0), decode_count)?) {
                    0 => return Ok(None),
                    ..0 => return Err(Error::corrupt("a count would fall below zero").into()),
                    sum => sum.to_le_bytes(),
                };
                Payload::Whole(&count_bytes)
            }
            None => return Ok(None),
            Some(value) if value.len() <= WHOLE_VALUE_BYTES => Payload::Whole(value),
            Some(value) => {
                self.large_values += 1;
                let (space, commit, ordinal, stop) = (self.space, self.commit, self.large_values, self.stop);
                Payload::Chunked(chunks::write(self.chunk_table()?, space, commit, ordinal, value, stop)?)
            }
        };
        Stored { commit: self.commit, payload }.encode(self.space, key, &mut self.stored);
        Ok(Some(&self.stored))
    }

    fn chunk_table(&mut self) -> Fallible<&mut redb::Table<'t, Bytes, Bytes>> {
        let table = match self.chunk_table.take() {
            Some(table) => table,
            None => self.write.open_table(table_named(&TableId::Chunks(self.space).name()))?,
        };
        Ok(self.chunk_table.insert(table))
    }
}

/// `what` completes "another transaction".
#[cold]
pub(super) fn conflict(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, format!("another transaction {what} and committed first"))
}
