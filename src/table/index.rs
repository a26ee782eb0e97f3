//! Reading an index.

use std::ops::Range;

use super::definition::IndexDefinition;
use super::{Index, RowId, Uniqueness, entry};
use crate::error::{Error, Result};
use crate::records::{Deletions, KeyRange, Page, Pager, Pages, Readable, Scan, Values, View, decode_count};

impl Index {
    /// How many rows have `key`, without visiting them. A miss is nearly always settled by filters.
    pub fn count(self, store: &impl Readable, key: impl AsRef<[u8]>) -> Result<u64> {
        let (view, key) = (store.view(), key.as_ref());
        let definition = self.table.definition(view)?;
        let index = definition.index(self)?;
        match index.probe_unique(view, key)? {
            Holders::Nobody => Ok(0),
            Holders::Unique(_) => Ok(1),
            Holders::Plain => view.count(index.counts(), key),
        }
    }

    /// How many rows have a key within the bounds of `scan`, up to its limit. It visits each distinct key once.
    ///
    /// A count cannot be resumed, so a scan with [`Scan::after`] is [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub fn count_in(self, store: &impl Readable, scan: Scan) -> Result<u64> {
        if scan.after.is_some() {
            return Err(Error::invalid("a count takes bounds, but no key to resume after"));
        }
        self.table.definition(store.view())?.index(self)?.count_in(store.view(), scan.range, scan.limit)
    }

    /// The lowest row that has `key`. In a unique index that is the key's holder, and it costs one lookup.
    pub fn first(self, store: &impl Readable, key: impl AsRef<[u8]>) -> Result<Option<RowId>> {
        let definition = self.table.definition(store.view())?;
        match definition.index(self)?.probe(store.view(), key.as_ref())? {
            Holders::Unique(holder) => Ok(Some(holder)),
            Holders::Nobody => Ok(None),
            Holders::Plain => {
                let first_of = |page: EntryPage| page.iter().next().map(|entry| entry.row);
                self.entries(store, key, Scan::all().limit(1))
                    .find_map(|page| page.map(first_of).transpose())
                    .transpose()
            }
        }
    }

    /// The entries of one key, in the order of their rows. The keys in `scan` are [`RowId`]s.
    ///
    /// It seeks only in the layers that have the key, so a key that no row has is nearly always settled by filters.
    pub fn entries(self, store: &impl Readable, key: impl AsRef<[u8]>, scan: Scan) -> Pages<EntryPage> {
        let view = store.view();
        let mut escaped = Vec::new();
        entry::escape(key.as_ref(), &mut escaped);
        let open = || {
            let definition = self.table.definition(view)?;
            let (index, rows) = (definition.index(self)?, scan.remaining_range());
            let (holders, stem, escaped) = (index.probe(view, key.as_ref())?, escaped.clone(), escaped.clone());
            let entries_of = move |rows: &KeyRange| match holders {
                Holders::Unique(holder) if rows.contains(holder.as_ref()) => KeyRange::only(&escaped),
                Holders::Unique(_) | Holders::Nobody => KeyRange::EMPTY,
                Holders::Plain => KeyRange {
                    start: [&escaped[..], &rows.start].concat(),
                    end: rows.end.as_ref().map(|end| [&escaped[..], end].concat()).or(KeyRange::prefix(&escaped).end),
                },
            };
            let scan = Scan { range: entries_of(&rows), after: None, ..scan };
            Ok(view
                .pager(index.entries(), scan, Deletions::Hidden, Values::Copied)?
                .translating(entries_of)
                .of_stem(stem))
        };
        let (pager, key_len) = (open(), escaped.len());
        Pages::new(pager, move |page| {
            let mut page = EntryPage::decode(&page)?;
            // A unique key is stored without its row.
            let holder = page.entries.last().map(|(_, holder, _)| holder.as_ref());
            let row =
                |resume: Vec<u8>| Some(&resume[key_len..]).filter(|row| !row.is_empty()).or(holder).map(<[u8]>::to_vec);
            page.resume = page.resume.take().and_then(row);
            Ok(page)
        })
    }

    /// The entries whose keys are within the bounds of `scan`, ordered by key and then by row.
    ///
    /// Many entries can share a key, so [`Scan::after`] takes only the resume key of one of these pages.
    pub fn scan(self, store: &impl Readable, scan: Scan) -> Pages<EntryPage> {
        let view = store.view();
        let pager = self.table.definition(view).and_then(|table| table.index(self)?.pager(view, scan, Values::Copied));
        Pages::new(pager, |page| EntryPage::decode(&page))
    }
}

/// The rows that have a key.
#[derive(Clone, Copy)]
pub(crate) enum Holders {
    Nobody,
    Unique(RowId),
    /// Those of its plain entries, if it has any.
    Plain,
}

impl IndexDefinition {
    /// Comes before a scan of the key's entries. Where that would ask the filters of many spills, a gate may spare it.
    pub(crate) fn probe(&self, view: &View, key: &[u8]) -> Result<Holders> {
        // A serializable transaction that read the count would conflict over entries that it never came to.
        let asks_count = || view.has_spilled() && !view.notes_scans();
        Ok(match self.probe_unique(view, key)? {
            Holders::Plain if asks_count() && view.count(self.counts(), key)? == 0 => Holders::Nobody,
            holders => holders,
        })
    }

    fn probe_unique(&self, view: &View, key: &[u8]) -> Result<Holders> {
        if self.info.uniqueness != Uniqueness::Plain {
            let mut escaped = Vec::with_capacity(key.len() + 8);
            entry::escape(key, &mut escaped);
            if let Some(holder) = entry::holder(view, self, &escaped)? {
                return Ok(Holders::Unique(holder));
            }
        }
        Ok(if self.info.uniqueness == Uniqueness::UniqueNullsNotDistinct { Holders::Nobody } else { Holders::Plain })
    }

    /// The bounds of `scan` are index keys, and its `after` is an entry's key.
    pub(crate) fn pager(&self, view: &View, scan: Scan, values: Values) -> Result<Pager> {
        let mut stem = Vec::new();
        scan.range.only_key().inspect(|key| entry::escape(key, &mut stem));
        let scan = Scan { range: entry::entry_range(&scan.range), ..scan };
        let pager = view.pager(self.entries(), scan, Deletions::Hidden, values)?.translating(entry::entry_range);
        Ok(if stem.is_empty() { pager } else { pager.of_stem(stem) })
    }

    /// The number of entries whose keys are in `range`, up to `limit`, in time that follows the number of those keys.
    pub(crate) fn count_in(&self, view: &View, range: KeyRange, limit: Option<u64>) -> Result<u64> {
        let (scan, limit) = (Scan { range, limit, ..Scan::all() }, limit.unwrap_or(u64::MAX));
        let mut sum = if self.info.uniqueness == Uniqueness::Plain {
            0
        } else {
            self.count_unique_keys(view, scan.clone(), limit)?
        };
        // A key that several rows may have is counted as they come and go.
        for page in view.scan(self.counts(), scan, Deletions::Hidden) {
            for record in page?.iter() {
                let count = u64::try_from(decode_count(record.value().unwrap_or_default())?).ok();
                let total = count.and_then(|count| sum.checked_add(count));
                sum = total.ok_or_else(|| Error::corrupt("an index's counts are out of range"))?;
            }
        }
        Ok(sum.min(limit))
    }

    /// At least `limit` of them, if there are so many.
    fn count_unique_keys(&self, view: &View, scan: Scan, limit: u64) -> Result<u64> {
        let (mut pages, mut sum) = (Pages::new(self.pager(view, Scan { limit: None, ..scan }, Values::Copied), Ok), 0);
        while let Some(page) = pages.next().transpose()?.filter(|_| sum < limit) {
            sum += page.iter().filter(entry::is_unique_key).count() as u64;
            // Any number of rows can share a key that holds a null.
            if let Some(last) =
                page.iter().next_back().filter(|last| page.resume() == Some(last.key()) && !entry::is_unique_key(last))
            {
                let mut key = Vec::new();
                entry::decode(last.key(), last.value().unwrap_or_default(), &mut key)?;
                pages.seek([&key[..], &[0]].concat());
            }
        }
        Ok(sum)
    }
}

/// One row's place in an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    key: &'a [u8],
    row: RowId,
    complete: bool,
}

impl<'a> Entry<'a> {
    /// The key, as it was given.
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The row that has the key.
    pub fn row_id(&self) -> RowId {
        self.row
    }

    /// Whether the row had every indexed field.
    pub fn is_complete(&self) -> bool {
        self.complete
    }
}

/// A [`Page`] of live index entries.
#[derive(Clone, Debug)]
pub struct EntryPage {
    keys: Vec<u8>,
    entries: Vec<(Range<usize>, RowId, bool)>,
    resume: Option<Vec<u8>>,
}

impl EntryPage {
    fn decode(page: &Page) -> Result<Self> {
        let (mut keys, mut entries) = (Vec::new(), Vec::with_capacity(page.len()));
        for record in page.iter() {
            let start = keys.len();
            let (row, complete) = entry::decode(record.key(), record.value().unwrap_or_default(), &mut keys)?;
            entries.push((start..keys.len(), row, complete));
        }
        Ok(Self { keys, entries, resume: page.resume.clone() })
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries. More may follow: see [`EntryPage::resume`].
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries, in the scan's order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        self.entries.iter().map(|(key, row, complete)| Entry {
            key: &self.keys[key.clone()],
            row: *row,
            complete: *complete,
        })
    }

    /// As [`Page::resume`], for another call of the method that gave this page.
    pub fn resume(&self) -> Option<&[u8]> {
        self.resume.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;
    use crate::error::ErrorKind;
    use crate::records::{Change, HasView, Records};
    use crate::table::Table;

    #[test]
    fn counts_that_are_negative_or_overflow_together_are_damage() {
        let mut records = Records::new(&Budget::default()).unwrap();
        let table = Table::stage(&mut records).unwrap();
        let index = table.add_index(&mut records, "key", Uniqueness::Plain).unwrap();
        let definition = table.0.definition(records.view()).unwrap();
        let index = definition.index(index).unwrap();
        for (key, count) in [("a1", 2), ("a2", 3), ("b1", i64::MAX), ("b2", i64::MAX), ("b3", 2), ("c", -1)] {
            records.write_one(index.counts(), key.as_bytes(), Change::Add(count)).unwrap();
        }
        let counts = [b"a", b"b", b"c"]
            .map(|key| index.count_in(records.view(), KeyRange::prefix(key), None).map_err(|error| error.kind()));
        assert_eq!(counts, [Ok(5), Err(ErrorKind::Corrupt), Err(ErrorKind::Corrupt)]);
    }
}
