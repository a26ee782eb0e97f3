//! What a serializable transaction has read of the committed data. It is kept in a store of its own, so it spills like
//! any other and no rollback undoes it.
//!
//! ```text
//! space:u64be  1  key        ->  empty                  one key, whether or not it was there
//! space:u64be  2  start      ->  (0 | 1 end)            a range; of two with one start, the longer
//! ```

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::records::{KeyRange, MAX_KEY_BYTES, Records, Scan, Space};

const KEY: u8 = 1;
const RANGE: u8 = 2;
/// A longer key stands for all that begin as it does.
const NOTED_KEY_BYTES: usize = MAX_KEY_BYTES - size_of::<Space>() - 1;

pub(in crate::database) enum Read<'a> {
    Key(&'a [u8]),
    Range(&'a KeyRange),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::database) enum Wanted {
    All,
    Ranges,
}

/// `None` once the transaction has ended, since its snapshots can go on reading.
pub(in crate::database) struct Reads(Mutex<Option<Noted>>);

struct Noted {
    budget: Budget,
    /// With how many reads there were of each.
    spaces: BTreeMap<Space, u64>,
    /// `None` before the first read, and once one could not be stored. Each of the spaces then counts as read from end to end, and the room
    /// goes to the transaction's writes.
    details: Option<Details>,
}

struct Details {
    records: Records,
    key: Vec<u8>,
}

impl Reads {
    pub(in crate::database) fn new(budget: &Budget) -> Self {
        Self(Mutex::new(Some(Noted { budget: budget.clone(), spaces: BTreeMap::new(), details: None })))
    }

    /// It cannot fail, so that a full disk stops no reader.
    pub(in crate::database) fn note(&self, space: Space, read: Read<'_>) {
        if let Some(Noted { budget, spaces, details }) = &mut *self.0.lock() {
            if spaces.is_empty() {
                *details = Records::new(budget).ok().map(|records| Details { records, key: Vec::new() });
            }
            *spaces.entry(space).or_default() += 1;
            details.take_if(|details| details.store(space, read).is_err());
        }
    }

    pub(in crate::database) fn end(&self) {
        let noted = self.0.lock().take();
        drop(noted);
    }

    /// The spaces that were read, in order, and how often.
    pub(in crate::database) fn spaces(&self) -> Vec<(Space, u64)> {
        self.0.lock().iter().flat_map(|noted| noted.spaces.iter().map(|(&space, &reads)| (space, reads))).collect()
    }

    /// Whether the key was read by itself. One that is too long to note counts as a range.
    pub(in crate::database) fn has_key(&self, space: Space, key: &[u8]) -> Result<bool> {
        let mut noted = self.0.lock();
        let Some(details) = noted.as_mut().and_then(|noted| noted.details.as_mut()) else { return Ok(false) };
        details.set_key(space, KEY, key);
        Ok(details.records.get(&details.key)?.is_found())
    }

    /// Shows `check` the reads of a space, until it finds something.
    pub(in crate::database) fn find<T>(
        &self,
        space: Space,
        wanted: Wanted,
        mut check: impl FnMut(Read<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let prefix = [&space.0.to_be_bytes()[..], if wanted == Wanted::Ranges { &[RANGE] } else { &[] }].concat();
        let scan = |noted: &Noted| Some(noted.details.as_ref()?.records.scan(Scan::prefix(prefix)));
        let pages = self.0.lock().as_ref().and_then(scan);
        let Some(pages) = pages else { return check(Read::Range(&KeyRange::default())) };
        let mut checked = Checked::default();
        for page in pages {
            for record in page?.iter() {
                let found = match record.key().get(size_of::<Space>()..) {
                    Some([KEY, key @ ..]) => check(Read::Key(key))?,
                    Some([RANGE, start @ ..]) => {
                        check(Read::Range(&checked.advance(start, decode_end(record.value().unwrap_or_default()))))?
                    }
                    _ => return Err(Error::corrupt("a noted read is of no known kind")),
                };
                if found.is_some() {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }
}

impl Details {
    fn store(&mut self, space: Space, read: Read<'_>) -> Result<()> {
        match read {
            Read::Key(key) if key.len() <= NOTED_KEY_BYTES => self.set_key(space, KEY, key),
            Read::Key(key) => return self.store(space, Read::Range(&KeyRange::only(key))),
            Read::Range(range) => return self.store_range(space, range),
        }
        self.records.put(&self.key, [])
    }

    fn store_range(&mut self, space: Space, range: &KeyRange) -> Result<()> {
        let end = match &range.end {
            Some(end) if end.len() > NOTED_KEY_BYTES => KeyRange::prefix(&end[..NOTED_KEY_BYTES]).end,
            end => end.clone(),
        };
        self.set_key(space, RANGE, &range.start[..range.start.len().min(NOTED_KEY_BYTES)]);
        if self.records.get(&self.key)?.found().is_some_and(|known| reaches(decode_end(&known), end.as_deref())) {
            return Ok(());
        }
        self.records.put(&self.key, end.map_or(vec![0], |end| [&[1], &end[..]].concat()))
    }

    fn set_key(&mut self, space: Space, tag: u8, key: &[u8]) {
        self.key.clear();
        self.key.extend_from_slice(&space.0.to_be_bytes());
        self.key.push(tag);
        self.key.extend_from_slice(key);
    }
}

fn decode_end(value: &[u8]) -> Option<&[u8]> {
    value.strip_prefix(&[1])
}

/// Whether a range that ends at `end` goes at least as far as one that ends at `other`.
fn reaches(end: Option<&[u8]>, other: Option<&[u8]>) -> bool {
    end.is_none_or(|end| other.is_some_and(|other| other <= end))
}

/// The last range of a space that was checked. They come in the order of their starts, and may overlap.
#[derive(Default)]
struct Checked(Option<KeyRange>);

impl Checked {
    /// The part of the range that is new.
    fn advance(&mut self, start: &[u8], end: Option<&[u8]>) -> KeyRange {
        let start = match self.0.as_ref().map(|last| last.end.as_deref()) {
            Some(reached) if reaches(reached, end) => return KeyRange::EMPTY,
            Some(Some(reached)) => start.max(reached),
            _ => start,
        };
        let new = KeyRange { start: start.to_vec(), end: end.map(<[u8]>::to_vec) };
        self.0.insert(new).clone()
    }
}
