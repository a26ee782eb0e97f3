//! The full check: every page, every value, and everything that follows from the rows.
//!
//! Two sets of records are compared by the sums of their hashes under a random key. That reads each table once, in
//! its own order, and keeps nothing but the sums.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash, RandomState};
use std::num::Wrapping;

use crate::database::collection::keys_of_document;
use crate::database::collection::segment::Segment;
use crate::database::collection::stored_document::StoredDocument;
use crate::database::committed::Committed;
use crate::database::handle::Database;
use crate::database::redb::chunks;
use crate::database::redb::failure::{Failure, Fallible};
use crate::database::redb::format::{CommitNumber, Payload, Stored, TableId};
use crate::database::redb::history::{self, Counters};
use crate::database::redb::reading::Reading;
use crate::database::redb::table::Tables;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{HasView, Space, View, decode_count};
use crate::registry::{CollectionId, SegmentReference, directory, mapping};
use crate::table::{Definition, Handle, IndexKey, Kind, Row, RowId, Uniqueness, entry};

/// What [`Database::check`] read and found sound.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckReport {
    commit_number: CommitNumber,
    records: u64,
    index_entries: u64,
}

impl CheckReport {
    /// The last commit that the check covers, or 0 if there has been none.
    pub fn commit_number(&self) -> u64 {
        self.commit_number
    }

    /// The keys of all keyspaces, the rows of all tables and the documents of all collections, together.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// The entries of all indexes.
    pub fn index_entries(&self) -> u64 {
        self.index_entries
    }
}

pub(super) fn check(database: &Database) -> Result<CheckReport> {
    let transaction = database.begin()?;
    let (view, committed) = (transaction.view(), Committed::under(transaction.view())?);
    database.shared.engine.guard(|| {
        let commit_number = history::last_commit(&committed.reading)?;
        let walk = Walk { reading: &committed.reading, commit_number, visited: HashSet::new() };
        let (counters, report) =
            (Counters::read(&committed.reading)?, CheckReport { commit_number, ..Default::default() });
        let mut check = Check { view, walk, counters, hasher: RandomState::new(), report };
        check.everything()?;
        Ok(check.report)
    })
}

fn require(holds: bool, otherwise: impl Display) -> Fallible<()> {
    if holds { Ok(()) } else { Err(Error::corrupt(otherwise).into()) }
}

/// Reads tables whole, and remembers which.
struct Walk<'a> {
    reading: &'a Reading,
    commit_number: CommitNumber,
    visited: HashSet<Space>,
}

impl Walk<'_> {
    /// Returns the number of records.
    fn each(&mut self, space: Space, mut visit: impl FnMut(&[u8], &[u8]) -> Fallible<()>) -> Fallible<u64> {
        let table = self.reading.table(TableId::Records(space))?;
        self.visited.insert(space);
        let (mut walk, mut records, mut chunk_count) = (table.walk_from(&[])?, 0, 0);
        while let Some((key, bytes)) = walk.step()? {
            let stored = Stored::decode(space, key, bytes)?;
            require(stored.commit <= self.commit_number, "a value is newer than the last commit")?;
            match stored.payload {
                Payload::Whole(value) => visit(key, value)?,
                Payload::Chunked(chunked) => {
                    let mut value = Vec::new();
                    chunks::append(self.reading, space, stored, &mut value)?;
                    chunk_count += u64::from(chunked.chunks);
                    visit(key, &value)?;
                }
            }
            records += 1;
        }
        require(records == table.len()?, "the number of keys is wrong")?;
        require(chunk_count == self.reading.table(TableId::Chunks(space))?.len()?, "chunks belong to no value")?;
        Ok(records)
    }

    /// The one number in a space of counts.
    fn total(&mut self, space: Space) -> Fallible<u64> {
        let mut total = 0;
        self.each(space, |key, count| {
            total = decode_count(count)? as u64;
            require(key.is_empty(), "a total has a key")
        })?;
        Ok(total)
    }
}

type Sum = Wrapping<u64>;

fn hash(hasher: &RandomState, item: impl Hash) -> Sum {
    Wrapping(hasher.hash_one(item))
}

/// What an index holds, or should.
#[derive(Clone, Copy, Default)]
struct IndexSums {
    entries: Sum,
    counts: Sum,
}

struct Check<'a> {
    view: &'a View,
    walk: Walk<'a>,
    counters: Counters,
    hasher: RandomState,
    report: CheckReport,
}

impl Check<'_> {
    fn everything(&mut self) -> Fallible<()> {
        let (mut owners, mut collections) = (Vec::new(), 0);
        self.walk.each(Space::DEFINITIONS, |key, _| {
            owners.push(directory::decode_owner(key)?);
            Ok(())
        })?;
        for &owner in &owners {
            let definition = Handle::of(self.view, owner).definition(self.view)?;
            collections += u64::from(definition.kind == Kind::Collection);
            self.owner(&definition).map_err(|failure| match failure {
                Failure::Ours(error) if error.kind() == ErrorKind::Corrupt => {
                    let (noun, name) = (definition.kind.noun(), &definition.name);
                    Error::new(ErrorKind::Corrupt, format!("{error}, in the {noun} {name:?}")).into()
                }
                other => other,
            })?;
        }
        require(self.walk.each(Space::NAMES, |_, _| Ok(()))? == owners.len() as u64, "a name leads nowhere")?;
        require(self.walk.each(Space::DIRECTORY, |_, _| Ok(()))? == collections, "a collection ID leads nowhere")?;
        self.walk.each(Space::HISTORY, |_, _| Ok(()))?;
        for id in self.walk.reading.table_ids()? {
            if id != TableId::Version && !self.walk.visited.contains(&id.space()) {
                let is_empty = self.walk.reading.table(id)?.len()? == 0;
                require(is_empty, format_args!("the records in redb's table {:?} belong to nothing", id.name()))?;
            }
        }
        Ok(())
    }

    fn owner(&mut self, owner: &Definition) -> Fallible<()> {
        require(directory::find(self.view, owner.kind, &owner.name)? == Some(owner.handle), "the name is not listed")?;
        let ids = owner.indexes.iter().map(|index| index.info.index.ordinal).chain([owner.handle.owner.0]);
        require(ids.max() < Some(self.counters.next_id), "an ID could be given out again")?;
        self.walk.each(owner.properties(), |_, _| Ok(()))?;
        let mut expected = vec![IndexSums::default(); owner.indexes.len()];
        let rows = match owner.kind {
            Kind::Keyspace => self.walk.each(owner.rows(), |_, _| Ok(()))?,
            Kind::Table => self.walk.each(owner.rows(), |id, row| {
                expect(&self.hasher, owner, RowId::decode(id)?, Row::decode(row, owner)?.keys(), &mut expected);
                Ok(())
            })?,
            Kind::Collection => self.documents(owner, &mut expected)?,
        };
        self.report.records += rows;
        if owner.kind != Kind::Keyspace {
            let counted = self.walk.total(owner.row_count())?;
            require(counted == rows, format_args!("{rows} rows are counted as {counted}"))?;
        }
        for (index, expected) in owner.indexes.iter().zip(expected) {
            let (mut found, mut key, name) = (IndexSums::default(), Vec::new(), &index.info.name);
            self.report.index_entries += self.walk.each(index.entries(), |escaped, value| {
                key.clear();
                let (row, complete) = entry::decode(escaped, value, &mut key)?;
                let is_unique = value.len() > 1;
                found.entries += hash(&self.hasher, (&key[..], row, complete, is_unique));
                Ok(())
            })?;
            require(found.entries == expected.entries, format_args!("the index {name:?} disagrees with the rows"))?;
            self.walk.each(index.counts(), |key, count| {
                found.counts += hash(&self.hasher, key) * Wrapping(decode_count(count)? as u64);
                Ok(())
            })?;
            require(found.counts == expected.counts, format_args!("the index {name:?} has a wrong count"))?;
        }
        Ok(())
    }

    /// Checks a collection's part of the registry and its documents, and returns how many of those there are.
    fn documents(&mut self, collection: &Definition, expected: &mut [IndexSums]) -> Fallible<u64> {
        let (view, hasher) = (self.view, &self.hasher);
        let listed = directory::collection(view, CollectionId::new(collection.collection_id));
        let listed = listed.map(Some).or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(None) } else { Err(e) })?;
        require(listed == Some(collection.handle), "the collection's ID is not listed")?;
        require(u32::from(collection.collection_id) < self.counters.next_collection, "an ID could be given out again")?;
        SegmentReference::read(view, collection)?;

        let (_, state) = Segment(collection.handle).open(view)?;
        let mut difference = Sum::default();
        let mappings = self.walk.each(mapping::forward(collection), |external_id, number| {
            difference += hash(hasher, (external_id, number));
            require(RowId::decode(number)?.get() < state.next_document(), "a document ID could be given out again")
        })?;
        self.walk.each(mapping::backward(collection), |number, external_id| {
            difference -= hash(hasher, (external_id, number));
            Ok(())
        })?;
        require(difference.0 == 0, "external IDs and document IDs do not lead back to each other")?;
        require(self.walk.total(mapping::total(collection))? == mappings, "the count of external IDs is wrong")?;

        self.walk.each(collection.rows(), |id, row| {
            let stored = StoredDocument::decode(RowId::decode(id)?, Row::decode(row, collection)?, &state.fields())?;
            let (id, external_id) = (stored.id(), stored.external_id());
            let is_mapped = mapping::resolve(view, collection, id)?.as_deref() == Some(external_id);
            require(is_mapped, format_args!("the document {external_id:?} is not the one that has its number"))?;
            expect(hasher, collection, id.into(), keys_of_document(collection, stored.document())?, expected);
            Ok(())
        })
    }
}

/// Adds what a row with these keys should have put in the indexes.
fn expect<'k>(
    hasher: &RandomState,
    owner: &Definition,
    row: RowId,
    keys: impl IntoIterator<Item = IndexKey<'k>>,
    sums: &mut [IndexSums],
) {
    for key in keys {
        for (index, sums) in owner.indexes.iter().zip(&mut *sums).filter(|(index, _)| index.info.index == key.index()) {
            let uniqueness = index.info.uniqueness;
            let is_unique =
                uniqueness == Uniqueness::UniqueNullsNotDistinct || uniqueness == Uniqueness::Unique && !key.has_null();
            sums.entries += hash(hasher, (key.bytes(), row, key.is_complete(), is_unique));
            if !is_unique {
                sums.counts += hash(hasher, key.bytes());
            }
        }
    }
}
