//! Writing one space's staged records into its redb table.
//!
//! A single write goes from the root to a leaf. A cursor fills whole pages instead, which is far faster for many
//! adjacent keys and far slower for one. So where staged keys lie close together, their whole *span* is taken out of
//! the table and put back through a cursor, with the changes made:
//!
//! ```text
//! stored    a b c d e . . . . . . . . . . x y z
//! staged      B - D     F G                 Y
//!             `--- one span ----'           alone
//! ```

use std::ops::Range;

use crate::budget::Budget;
use crate::database::redb::chunks;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{CommitNumber, Payload, Stored, TableId, WHOLE_VALUE_BYTES};
use crate::database::redb::table::WriteTable;
use crate::database::redb::writing::Writing;
use crate::error::{Error, Result};
use crate::records::{Record, Space, SpaceKind, decode_count};

/// The shortest span that is worth a cursor.
const LEAST_SPAN: usize = 16;
/// The same, if stored records must first be taken out. That rebuilds the pages at both ends, and frees some.
const LEAST_REWRITTEN_SPAN: usize = 256;
/// Where no span is found, the next try comes twice as late, up to this many records.
const MOST_SINGLES: usize = 512;
/// A single write costs about as much as copying this many small stored records.
const COPIES_FOR_A_WRITE: usize = 2;
/// How many copies the search for a span makes on trust.
const FIRST_COPIES: usize = 8;
/// A span ends at a stretch of unchanged records that costs more than this, however dense it was before.
const MOST_COPIES_TOGETHER: usize = 64;
/// Each so many bytes of a stored record cost another copy.
const COPY_BYTES: usize = 256;
/// The most of the table that one search for a span copies.
const OLD_BYTES: usize = 128 << 10;

/// How much of a span is put back at a time. Each time frees a few pages, whose reuse scatters redb's writes.
pub(super) fn span_bytes(budget: &Budget) -> usize {
    (budget.memory_limit_bytes() / 32).clamp(128 << 10, 1 << 20) as usize
}

pub(super) struct SpaceWriter<'t> {
    table: WriteTable<'t>,
    encoder: Encoder<'t>,
    /// The stored records in the range that was searched last.
    old: StoredRecords,
    /// What is not in the table yet. It can go on from one call to the next.
    span: Option<Span>,
    span_bytes: usize,
    singles: usize,
}

/// A range of keys, and all that the table is to have there.
struct Span {
    first: Vec<u8>,
    last: Vec<u8>,
    has_old: bool,
    new: StoredRecords,
}

impl<'t> SpaceWriter<'t> {
    /// Large values are numbered by this writer, so there must be only one for each space and commit.
    pub(super) fn open(
        writing: &'t Writing,
        space: Space,
        commit: CommitNumber,
        span_bytes: usize,
        stop: &'t dyn Fn() -> Result<()>,
    ) -> Fallible<Self> {
        let encoder = Encoder { writing, space, commit, stop, chunk_table: None, large_values: 0, stored: Vec::new() };
        let table = writing.open(TableId::Records(space))?;
        Ok(Self { table, encoder, old: StoredRecords::default(), span: None, span_bytes, singles: LEAST_SPAN })
    }

    /// `records` are in order, and above those of earlier calls. [`SpaceWriter::finish`] must follow.
    pub(super) fn write(&mut self, mut records: &[Record<'_>]) -> Fallible<()> {
        #[cfg(test)]
        assert!(records.iter().all(|record| record.key() != crate::database::tests::PANICKING_KEY), "a bug of ours");
        while !records.is_empty() {
            let close = if self.span.is_some() || records.len() >= LEAST_SPAN { self.count_close(records)? } else { 0 };
            if self.is_worth_a_cursor(close) {
                self.extend_span(&records[..close])?;
                (records, self.singles) = (&records[close..], LEAST_SPAN);
            } else {
                self.end_span()?;
                let (singles, rest) = records.split_at(self.singles.min(records.len()));
                singles.iter().try_for_each(|record| self.write_alone(*record))?;
                (records, self.singles) = (rest, MOST_SINGLES.min(2 * self.singles));
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Fallible<()> {
        self.end_span()
    }

    /// How many of the first records lie close together, and close to the span if there is one. The stored records that
    /// lie before the last of them, or are replaced by it, are left in `old`.
    fn count_close(&mut self, records: &[Record<'_>]) -> Fallible<usize> {
        self.old.truncate(0);
        let start =
            self.span.as_ref().map_or_else(|| records[0].key().to_vec(), |span| [&span.last[..], &[0]].concat());
        let mut stored = self.table.walk_from(&start)?;
        let (mut close, mut old_among_close, mut credit) = (0, 0, FIRST_COPIES);
        while let Some((key, bytes)) = stored.step()? {
            let new_keys = records[close..].iter().take_while(|record| record.key() < key).count();
            if new_keys > 0 {
                (close, old_among_close) = (close + new_keys, self.old.len());
            }
            let is_replaced = records.get(close).is_some_and(|record| record.key() == key);
            credit = MOST_COPIES_TOGETHER.min(credit + (new_keys + usize::from(is_replaced)) * COPIES_FOR_A_WRITE);
            let cost = if is_replaced { 0 } else { 1 + (key.len() + bytes.len()) / COPY_BYTES };
            if close == records.len() || cost > credit || self.old.memory_bytes() >= OLD_BYTES {
                self.old.truncate(old_among_close);
                return Ok(close);
            }
            credit -= cost;
            self.old.push(key, bytes);
            if is_replaced {
                (close, old_among_close) = (close + 1, self.old.len());
            }
        }
        Ok(records.len())
    }

    /// For the `close` records that were counted last.
    fn is_worth_a_cursor(&self, close: usize) -> bool {
        let least = match self.old.memory_bytes() {
            _ if self.span.is_some() => 1,
            bytes if bytes == 0 || bytes >= OLD_BYTES / 2 => LEAST_SPAN,
            _ => LEAST_REWRITTEN_SPAN,
        };
        close >= least
    }

    fn extend_span(&mut self, records: &[Record<'_>]) -> Fallible<()> {
        let Self { encoder, old, .. } = self;
        let start =
            || Span { first: records[0].key().to_vec(), last: Vec::new(), has_old: false, new: Default::default() };
        let span = self.span.get_or_insert_with(start);
        records[records.len() - 1].key().clone_into(&mut span.last);
        span.has_old |= old.len() > 0;
        let mut old = old.iter().peekable();
        for record in records {
            let key = record.key();
            while let Some((unchanged, bytes)) = old.next_if(|(stored, _)| *stored < key) {
                span.new.push(unchanged, bytes);
            }
            let replaced = old.next_if(|(stored, _)| *stored == key);
            let replaced = decode_replaced(encoder.space, key, replaced.map(|(_, bytes)| bytes))?;
            if let Some(stored) = encoder.encode(*record, count_in(encoder.space, replaced)?)? {
                span.new.push(key, stored);
            }
            encoder.remove_chunks_of(replaced)?;
        }
        drop(old);
        // A span of deletions ends too, so that the pages which it has read are still cached when it is taken out.
        if span.new.memory_bytes() >= self.span_bytes || span.new.len() == 0 { self.end_span() } else { Ok(()) }
    }

    fn end_span(&mut self) -> Fallible<()> {
        let Some(Span { first, last, has_old, new }) = self.span.take() else { return Ok(()) };
        if has_old {
            self.table.remove_range(&first, &last)?;
        }
        let mut inserter = self.table.inserter_at(&first)?;
        new.iter().try_for_each(|(key, stored)| inserter.push(key, stored))?;
        inserter.close()
    }

    fn write_alone(&mut self, record: Record<'_>) -> Fallible<()> {
        let (space, key) = (self.encoder.space, record.key());
        let count = match space.kind() {
            SpaceKind::Counts => self.table.lookup(key, |stored| Ok(count_in(space, Some(stored))?))?.unwrap_or(0),
            SpaceKind::Values | SpaceKind::Entries => 0,
        };
        let replaced = self.table.replace(key, self.encoder.encode(record, count)?, &mut self.old.bytes)?;
        self.encoder.remove_chunks_of(decode_replaced(space, key, replaced)?)
    }
}

/// The value that a write replaces, if anything depends on it: a count, or the place of a large value's chunks.
#[inline]
fn decode_replaced<'a>(space: Space, key: &[u8], bytes: Option<&'a [u8]>) -> Result<Option<Stored<'a>>> {
    let needed = bytes.filter(|bytes| space.kind() == SpaceKind::Counts || !Stored::claims_to_be_whole(bytes));
    needed.map(|bytes| Stored::decode(space, key, bytes)).transpose()
}

/// What a staged change to a count is added to.
#[inline]
fn count_in(space: Space, stored: Option<Stored<'_>>) -> Result<i64> {
    stored.filter(|_| space.kind() == SpaceKind::Counts).map_or(Ok(0), |stored| decode_count(stored.whole()?))
}

#[derive(Default)]
struct StoredRecords {
    bytes: Vec<u8>,
    /// Where each record's key and stored bytes are.
    parts: Vec<[Range<u32>; 2]>,
}

impl StoredRecords {
    fn len(&self) -> usize {
        self.parts.len()
    }

    fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.parts[..])
    }

    #[inline]
    fn push(&mut self, key: &[u8], stored: &[u8]) {
        self.parts.push([key, stored].map(|part| {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(part);
            start..self.bytes.len() as u32
        }));
    }

    fn truncate(&mut self, len: usize) {
        self.parts.truncate(len);
        self.bytes.truncate(self.parts.last().map_or(0, |[_, stored]| stored.end as usize));
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let part = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        self.parts.iter().map(move |[key, stored]| (part(key), part(stored)))
    }
}

/// Turns staged values into stored ones.
struct Encoder<'t> {
    writing: &'t Writing,
    space: Space,
    commit: CommitNumber,
    stop: &'t dyn Fn() -> Result<()>,
    chunk_table: Option<WriteTable<'t>>,
    large_values: u64,
    stored: Vec<u8>,
}

impl<'t> Encoder<'t> {
    /// The bytes to store, or `None` to remove the key. `count` is what a space of counts has there now.
    #[inline]
    fn encode(&mut self, record: Record<'_>, count: i64) -> Fallible<Option<&[u8]>> {
        let count_bytes;
        let payload = match record.value() {
            change if self.space.kind() == SpaceKind::Counts => {
                count_bytes = match count.wrapping_add(change.map_or(Ok(0), decode_count)?) {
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
                let (commit, ordinal, stop) = (self.commit, self.large_values, self.stop);
                Payload::Chunked(chunks::write(self.chunk_table()?, commit, ordinal, value, stop)?)
            }
        };
        Stored { commit: self.commit, payload }.encode(self.space, record.key(), &mut self.stored);
        Ok(Some(&self.stored))
    }

    #[inline]
    fn remove_chunks_of(&mut self, replaced: Option<Stored<'_>>) -> Fallible<()> {
        match replaced {
            Some(Stored { commit, payload: Payload::Chunked(chunked) }) => {
                chunks::remove(self.chunk_table()?, commit, chunked)
            }
            _ => Ok(()),
        }
    }

    fn chunk_table(&mut self) -> Fallible<&mut WriteTable<'t>> {
        let table = match self.chunk_table.take() {
            Some(table) => table,
            None => self.writing.open(TableId::Chunks(self.space))?,
        };
        Ok(self.chunk_table.insert(table))
    }
}
