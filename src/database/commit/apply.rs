//! Writing one space's staged records into its redb table.
//!
//! A single write goes from the root to a leaf. A cursor fills whole pages instead, which is far faster for a run of
//! keys and far slower for one. So where staged keys lie close together, their whole range is taken out of the table
//! and put back through a cursor, with the changes made:
//!
//! ```text
//! stored    a b c d e . . . . . . . . . . x y z
//! staged      B - D     F G                 Y
//!             `---- one run ----'           alone
//! ```

use std::ops::Range;

use crate::database::redb::chunks;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{CommitNumber, Payload, Stored, TableId, WHOLE_VALUE_BYTES};
use crate::database::redb::table::WriteTable;
use crate::database::redb::writing::Writing;
use crate::error::{Error, Result};
use crate::records::{Record, Space, SpaceKind, decode_count};

/// The shortest run that is worth a cursor.
const LEAST_RUN: usize = 16;
/// Where no run is found, the next try comes twice as late, up to this many records.
const MOST_SINGLES: usize = 512;
/// A single write costs about as much as copying this many small stored records.
const COPIES_FOR_A_WRITE: usize = 4;
/// A run ends at a stretch of unchanged records that costs more than this, however dense it was before.
const MOST_COPIES_TOGETHER: usize = 64;
/// Each so many bytes of a stored record cost another copy.
const COPY_BYTES: usize = 256;
/// The most of the table that one run takes out.
pub(super) const RUN_BYTES: usize = 128 << 10;

pub(super) struct SpaceWriter<'t> {
    table: WriteTable<'t>,
    encoder: Encoder<'t>,
    /// The stored records in the range of the run that was found last.
    old: OldRecords,
    singles: usize,
}

impl<'t> SpaceWriter<'t> {
    /// Large values are numbered by this writer, so there must be only one for each space and commit.
    pub(super) fn open(
        writing: &'t Writing,
        space: Space,
        commit: CommitNumber,
        stop: &'t dyn Fn() -> Result<()>,
    ) -> Fallible<Self> {
        let encoder = Encoder { writing, space, commit, stop, chunk_table: None, large_values: 0, stored: Vec::new() };
        let table = writing.open(TableId::Records(space))?;
        Ok(Self { table, encoder, old: OldRecords::default(), singles: LEAST_RUN })
    }

    /// `records` are in order, and above those of earlier calls.
    pub(super) fn write(&mut self, mut records: &[Record<'_>]) -> Fallible<()> {
        #[cfg(test)]
        assert!(records.iter().all(|record| record.key() != crate::database::tests::PANICKING_KEY), "a bug of ours");
        while !records.is_empty() {
            let run = self.find_run(records)?;
            if run >= LEAST_RUN {
                self.rewrite(&records[..run])?;
                (records, self.singles) = (&records[run..], LEAST_RUN);
            } else {
                let (singles, rest) = records.split_at(self.singles.min(records.len()));
                singles.iter().try_for_each(|record| self.write_alone(*record))?;
                (records, self.singles) = (rest, MOST_SINGLES.min(2 * self.singles));
            }
        }
        Ok(())
    }

    /// How many of the first records lie close together. The stored records among them are left in `old`.
    fn find_run(&mut self, records: &[Record<'_>]) -> Fallible<usize> {
        self.old.truncate(0);
        if records.len() < LEAST_RUN {
            return Ok(0);
        }
        let mut stored = self.table.walk_from(records[0].key())?;
        let (mut run, mut old_in_run, mut credit) = (0, 0, 2 * COPIES_FOR_A_WRITE);
        while let Some((key, bytes)) = stored.step()? {
            let new_keys = records[run..].iter().take_while(|record| record.key() < key).count();
            if new_keys > 0 {
                (run, old_in_run) = (run + new_keys, self.old.len());
            }
            let is_replaced = records.get(run).is_some_and(|record| record.key() == key);
            credit = MOST_COPIES_TOGETHER.min(credit + (new_keys + usize::from(is_replaced)) * COPIES_FOR_A_WRITE);
            let cost = if is_replaced { 0 } else { 1 + (key.len() + bytes.len()) / COPY_BYTES };
            if run == records.len() || cost > credit || self.old.bytes.len() >= RUN_BYTES {
                self.old.truncate(old_in_run);
                return Ok(run);
            }
            credit -= cost;
            self.old.push(key, bytes);
            if is_replaced {
                (run, old_in_run) = (run + 1, self.old.len());
            }
        }
        Ok(records.len())
    }

    fn rewrite(&mut self, run: &[Record<'_>]) -> Fallible<()> {
        let Self { table, encoder, old, .. } = self;
        if old.len() > 0 {
            table.remove_range(run[0].key(), run[run.len() - 1].key())?;
        }
        let (mut gap, mut old) = (table.gap_at(run[0].key())?, old.iter().peekable());
        for record in run {
            let key = record.key();
            while let Some((unchanged, bytes)) = old.next_if(|(stored, _)| *stored < key) {
                gap.push(unchanged, bytes)?;
            }
            let replaced = old.next_if(|(stored, _)| *stored == key);
            let replaced = replaced.map(|(_, bytes)| Stored::decode(encoder.space, key, bytes)).transpose()?;
            if let Some(stored) = encoder.encode(*record, count_in(encoder.space, replaced)?)? {
                gap.push(key, stored)?;
            }
            encoder.remove_chunks_of(replaced)?;
        }
        gap.close()
    }

    fn write_alone(&mut self, record: Record<'_>) -> Fallible<()> {
        let (space, key) = (self.encoder.space, record.key());
        let count = match space.kind() {
            SpaceKind::Counts => self.table.lookup(key, |stored| Ok(count_in(space, Some(stored))?))?.unwrap_or(0),
            SpaceKind::Values | SpaceKind::Entries => 0,
        };
        let replaced = self.table.replace(key, self.encoder.encode(record, count)?, &mut self.old.bytes)?;
        self.encoder.remove_chunks_of(replaced.map(|bytes| Stored::decode(space, key, bytes)).transpose()?)
    }
}

/// What a staged change to a count is added to.
#[inline]
fn count_in(space: Space, stored: Option<Stored<'_>>) -> Result<i64> {
    stored.filter(|_| space.kind() == SpaceKind::Counts).map_or(Ok(0), |stored| decode_count(stored.whole()?))
}

#[derive(Default)]
struct OldRecords {
    bytes: Vec<u8>,
    /// Where each record's key and stored bytes are.
    parts: Vec<[Range<u32>; 2]>,
}

impl OldRecords {
    fn len(&self) -> usize {
        self.parts.len()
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
