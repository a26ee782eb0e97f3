//! The full check: every block, and everything that follows from the rows.
//!
//! Two sets of records are compared by the sums of their hashes under a random key. That reads each space once, in
//! its own order, and keeps nothing but the sums.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash, RandomState};
use std::num::Wrapping;

use crate::database::collection::keys_of_document;
use crate::database::collection::segment::Segment;
use crate::database::collection::stored_document::StoredDocument;
use crate::database::committed::Committed;
use crate::database::engine::Engine;
use crate::database::file::catalog::Counters;
use crate::database::file::locks::CommitNumber;
use crate::database::handle::Database;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Deletions, HasView, Scan, Space, StoredLayer, View, decode_count};
use crate::registry::{CollectionId, SegmentReference, directory, mapping};
use crate::table::{Definition, Handle, IndexKey, Keys, Kind, Row, RowId, Uniqueness, complete_row, entry};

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

/// Reads every frame and filter of the last commit.
pub(in crate::database) fn verify_frames(engine: &Engine) -> Result<()> {
    let (version, _pin) = engine.begin()?;
    let layers = version.layers();
    let runs: BTreeMap<_, _> = layers.stored.iter().flat_map(StoredLayer::runs).map(|run| (run.id(), run)).collect();
    runs.values().try_for_each(|run| run.verify(&|| Ok(())))
}

pub(in crate::database) fn check(database: &Database) -> Result<CheckReport> {
    verify_frames(&database.shared.engine)?;
    let transaction = database.begin()?;
    let (view, version) = (transaction.view(), &Committed::under(transaction.view())?.version);
    let report = CheckReport { commit_number: version.commit, ..Default::default() };
    let mut check = Check { view, walk: Walk(view), counters: version.counters, hasher: RandomState::new(), report };
    check.everything()?;
    let last_owner = version.layers().spaces()?.last().map(|space| space.owner().0).filter(|&owner| owner > 0);
    require(last_owner < Some(version.counters.next_id), "some records belong to nothing").map(|()| check.report)
}

fn require(holds: bool, otherwise: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::corrupt(otherwise)) }
}

/// Reads spaces whole.
struct Walk<'a>(&'a View);

impl Walk<'_> {
    /// Returns the number of records.
    fn each(&self, space: Space, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<u64> {
        self.0.scan(space, Scan::all(), Deletions::Hidden).try_fold(0, |records, page| {
            let page = page?;
            page.iter().try_for_each(|record| visit(record.key(), record.value().unwrap_or_default()))?;
            Ok(records + page.len() as u64)
        })
    }

    /// The one number in a space of counts.
    fn total(&self, space: Space) -> Result<u64> {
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
    fn everything(&mut self) -> Result<()> {
        let (mut owners, mut collections) = (Vec::new(), 0);
        self.walk.each(Space::DEFINITIONS, |key, _| {
            owners.push(directory::decode_owner(key)?);
            Ok(())
        })?;
        for &owner in &owners {
            let definition = Handle::of(self.view, owner).definition(self.view)?;
            collections += u64::from(definition.kind == Kind::Collection);
            self.owner(&definition).map_err(|error| {
                match (error.kind(), definition.kind.noun(), &definition.name) {
                    (ErrorKind::Corrupt, noun, name) => {
                        Error::new(ErrorKind::Corrupt, format!("{error}, in the {noun} {name:?}"))
                    }
                    _ => error,
                }
            })?;
        }
        require(self.walk.each(Space::NAMES, |_, _| Ok(()))? == owners.len() as u64, "a name leads nowhere")?;
        require(self.walk.each(Space::DIRECTORY, |_, _| Ok(()))? == collections, "a collection ID leads nowhere")?;
        self.walk.each(Space::HISTORY, |_, _| Ok(())).map(drop)
    }

    fn owner(&mut self, owner: &Definition) -> Result<()> {
        require(directory::find(self.view, owner.kind, &owner.name)? == Some(owner.handle), "the name is not listed")?;
        let ids = owner.indexes.iter().map(|index| index.info.index.ordinal).chain([owner.handle.owner.0]);
        require(ids.max() < Some(self.counters.next_id), "an ID could be given out again")?;
        self.walk.each(owner.properties(), |_, _| Ok(()))?;
        let mut expected = vec![IndexSums::default(); owner.indexes.len()];
        let rows = match owner.kind {
            Kind::Keyspace => self.walk.each(owner.rows(), |_, _| Ok(()))?,
            Kind::Table => self.rows(owner, &mut expected)?,
            Kind::Collection => self.documents(owner, &mut expected)?,
        };
        self.report.records += rows;
        let counted = self.walk.total(owner.row_count())?;
        require(counted == rows, format_args!("{rows} rows are counted as {counted}"))?;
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

    /// Checks a table's rows and their late keys, and returns how many rows there are.
    fn rows(&mut self, table: &Definition, expected: &mut [IndexSums]) -> Result<u64> {
        let (mut whole, mut with_late_keys) = (Vec::new(), 0);
        let rows = self.walk.each(table.rows(), |id, row| {
            let id = RowId::decode(id)?;
            row.clone_into(&mut whole);
            with_late_keys += u64::from(complete_row(self.view, table, id, &mut whole, 0)? == Keys::AlsoLate);
            expect(&self.hasher, table, id, Row::decode(&whole, table)?.keys(), expected);
            Ok(())
        })?;
        let late = table.late_keys().map_or(Ok(0), |space| self.walk.each(space, |_, _| Ok(())))?;
        require(late == with_late_keys, "late keys belong to no row").map(|()| rows)
    }

    /// Checks a collection's part of the registry and its documents, and returns how many of those there are.
    fn documents(&mut self, collection: &Definition, expected: &mut [IndexSums]) -> Result<u64> {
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
