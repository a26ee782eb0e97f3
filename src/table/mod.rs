//! Tables: rows, exact-index entries and key counts, as records.
//!
//! The logic here sees only a store's view, so it serves a table staged over an executor's own storage and one in a
//! transaction over ours alike. A row carries its index keys, so moving row 7 from London to Paris is one lookup of the
//! old row, and then five records that are written together:
//!
//! ```text
//! rows       7 → "Ada", with the key "Paris"
//! entries    "London" 7 → deleted        "Paris" 7 → present
//! counts     "London" → -1               "Paris" → +1
//! ```

mod append;
mod definition;
pub(crate) mod entry;
mod estimate;
mod fill;
mod handles;
mod index;
mod indexed_rows;
mod late_keys;
mod pages;
mod presence;
mod row;
mod write;

pub(crate) use definition::{Definition, Kind};
pub use entry::UniqueViolation;
pub(crate) use handles::Handle;
pub use handles::{Index, IndexInfo, Uniqueness};
pub(crate) use index::Holders;
pub use index::{Entry, EntryPage};
pub use indexed_rows::IndexedRowPage;
pub(crate) use indexed_rows::join_rows;
pub(crate) use late_keys::{Keys, complete_row};
pub use pages::RowPage;
pub(crate) use pages::row_pages;
pub use presence::PresencePage;
pub use row::{IndexKey, OwnedRow, Row, RowId};
pub(crate) use write::{delete_rows, for_each_row, stage_row};

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::records::{HasView, Lookup, Pages, Readable, Records, Scan, Values, Writable};

const METADATA_KEY: &[u8] = b"m";

/// A handle to rows by [`RowId`], with indexes over keys that the executor supplies.
///
/// A *staged* table lives in bare [`Records`] and lies over the executor's own storage: it reports deletions, and its
/// counts and uniqueness cover the staged rows only. A *durable* one, from
/// [`Transaction::create_table`](crate::Transaction::create_table), lies over what was committed and hides deletions.
///
/// Each call takes the store, fork or snapshot to work on. Every write is all or nothing. A *lookup* costs what
/// [`Records::get`] does, and in a transaction a read of the file too. Calls that state no cost take at most one.
///
/// ```
/// use overspill::{Budget, IndexKey, Records, Row, RowId, Table, Uniqueness};
///
/// let mut records = Records::new(&Budget::default())?;
/// let users = Table::stage(&mut records)?;
/// let by_email = users.add_index(&mut records, "email", Uniqueness::Unique)?;
///
/// let keys = [IndexKey::new(by_email, "ada@example.com")];
/// users.put(&mut records, RowId::new(1), Row::new("Ada").with_keys(&keys))?;
/// let refused = users.put(&mut records, RowId::new(2), Row::new("Eve").with_keys(&keys)).unwrap_err();
/// assert_eq!(refused.unique_violation().map(|violation| violation.holder()), Some(RowId::new(1)));
/// assert_eq!(by_email.count(&records, "ada@example.com")?, 1);
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Table(pub(crate) Handle);

impl Table {
    /// Makes an empty staged table, with one write. The handle is valid in `records` and its later snapshots and forks.
    pub fn stage(records: &mut Records) -> Result<Self> {
        let definition = Definition::new(records.view(), Kind::Table, "")?;
        definition.stage(records)?;
        Ok(Self(definition.handle))
    }

    /// Removes a staged table with its rows and indexes, as `DROP TABLE` does, in constant time. A rollback brings it
    /// back, and earlier snapshots and forks keep it.
    pub fn unstage(self, records: &mut Records) -> Result<()> {
        self.0.definition(records.view())?.remove(records).map(|()| records.view().family().forget(self.0.owner))
    }

    /// Writes a row, in place of any that has its ID and of that row's index entries.
    ///
    /// It costs one lookup for the old row, which is free for a new highest ID, and one for each unique key.
    #[inline]
    pub fn put(self, store: &mut impl Writable, id: RowId, row: Row<'_>) -> Result<()> {
        self.0.write(store.records()?, |records, table| write::write_row(records, table, id, Some(row))).map(drop)
    }

    /// As [`Table::put`], unless a row has this ID: then it writes nothing, and returns false.
    ///
    /// ```
    /// use overspill::{Budget, Records, Row, RowId, Table};
    ///
    /// let mut records = Records::new(&Budget::default())?;
    /// let table = Table::stage(&mut records)?;
    /// assert!(table.insert(&mut records, RowId::new(1), Row::new("Ada"))?);
    /// assert!(!table.insert(&mut records, RowId::new(1), Row::new("Eve"))?);
    /// assert_eq!(table.get(&records, RowId::new(1))?.found().expect("it is there").data(), b"Ada");
    /// # Ok::<(), overspill::Error>(())
    /// ```
    #[inline]
    pub fn insert(self, store: &mut impl Writable, id: RowId, row: Row<'_>) -> Result<bool> {
        let write = |records: &mut _, table: &_| write::change_row(records, table, id, Some(row), write::OldRow::Kept);
        self.0.write(store.records()?, write).map(|existed| !existed)
    }

    /// Writes a row under a new ID, and returns it. It costs as much as a [`Table::put`].
    ///
    /// IDs rise, from past the highest one in the table when it is first appended to. They come from a counter
    /// outside all transactions and forks, so concurrent appends never conflict over one, and rollbacks leave gaps.
    /// After the database is reopened, the IDs of deleted rows may be used again. A staged table knows nothing of
    /// the IDs in the executor's own storage.
    pub fn append(self, store: &mut impl Writable, row: Row<'_>) -> Result<RowId> {
        self.0.write(store.records()?, |records, table| {
            let id = append::take_row_id(records.view(), table)?;
            write::write_row(records, table, id, Some(row)).map(|_| id)
        })
    }

    /// Deletes a row and its index entries, and says whether it was present. A staged table records the deletion
    /// either way, so that it hides the executor's own copy. It costs one lookup.
    pub fn delete(self, store: &mut impl Writable, id: RowId) -> Result<bool> {
        self.0.write(store.records()?, |records, table| write::write_row(records, table, id, None))
    }

    /// Applies all of `rows` or none, where `None` is a deletion and the last change to a row wins.
    ///
    /// Uniqueness is judged by the end state, so keys can be swapped or shifted. For a statement with too many rows
    /// to hold, delete them all first and then put them. It sorts the rows, and with a unique index writes each twice.
    pub fn batch<'a>(
        self,
        store: &mut impl Writable,
        rows: impl IntoIterator<Item = (RowId, Option<Row<'a>>)>,
    ) -> Result<()> {
        let records = store.records()?;
        let definition = self.0.definition(records.view())?;
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.reverse();
        rows.sort_by_key(|(id, _)| *id);
        rows.dedup_by_key(|(id, _)| *id);
        records.transact(|records| {
            if definition.indexes.iter().any(|index| index.info.uniqueness != Uniqueness::Plain) {
                for &(id, _) in &rows {
                    if records.view().get(definition.rows(), id.as_ref(), None)?.is_found() {
                        write::write_row(records, &definition, id, None)?;
                    }
                }
            }
            rows.into_iter().try_for_each(|(id, row)| write::write_row(records, &definition, id, row).map(drop))
        })
    }

    /// Reads a row, with one lookup.
    pub fn get(self, store: &impl Readable, id: RowId) -> Result<Lookup<OwnedRow>> {
        let definition = self.0.definition(store.view())?;
        let mut bytes = Vec::new();
        OwnedRow::decode(late_keys::read_row(store.view(), &definition, id, &mut bytes)?.map(|_| bytes), definition)
    }

    /// Reads many rows, and answers in the order of `ids`. Their lookups overlap, which makes it faster.
    pub fn get_many(self, store: &impl Readable, ids: &[RowId]) -> Result<Vec<Lookup<OwnedRow>>> {
        let definition = self.0.definition(store.view())?;
        let rows = store.view().values(definition.rows(), ids)?;
        let complete = |(mut row, &id)| {
            if let Lookup::Found(bytes) = &mut row {
                complete_row(store.view(), &definition, id, bytes, 0)?;
            }
            OwnedRow::decode(row, definition.clone())
        };
        rows.into_iter().zip(ids).map(complete).collect()
    }

    /// Whether the row is present or deleted here, and so hides the executor's own copy. It costs one lookup, and
    /// the row is neither copied nor decoded.
    pub fn holds(self, store: &impl Readable, id: RowId) -> Result<bool> {
        Ok(store.view().get(self.0.definition(store.view())?.rows(), id.as_ref(), None)?.is_held())
    }

    /// The number of rows that are present, without visiting them.
    pub fn count(self, store: &impl Readable) -> Result<u64> {
        store.view().count(self.0.definition(store.view())?.row_count(), &[])
    }

    /// Pages of rows as they are now. The keys in `scan` are [`RowId`]s.
    pub fn scan(self, store: &impl Readable, scan: Scan) -> Pages<RowPage> {
        let values = self.0.definition(store.view()).map_or(Values::Copied, late_keys::whole_rows);
        row_pages(store.view(), self.0, scan, values, |page, table| RowPage::decode(page, table.clone()))
    }

    /// As [`Table::scan`], but without copying or decoding the rows.
    pub fn scan_presence(self, store: &impl Readable, scan: Scan) -> Pages<PresencePage> {
        row_pages(store.view(), self.0, scan, Values::Skipped, |page, _| PresencePage::decode(page))
    }

    /// Pages of the rows whose entries [`Index::scan`] would return, in that order. Each row costs one lookup.
    pub fn scan_by(self, store: &impl Readable, index: Index, scan: Scan) -> Pages<IndexedRowPage> {
        let open = |table: Arc<Definition>| {
            let pager = table.index(index)?.pager(store.view(), scan, join_rows(&table));
            Ok(Pages::new(pager, move |page| IndexedRowPage::decode(page, table.clone())))
        };
        self.0.definition(store.view()).and_then(open).unwrap_or_else(Pages::failed)
    }

    /// Empties the table in constant time, as `TRUNCATE` does. The handle and the indexes stay.
    pub fn clear(self, store: &mut impl Writable) -> Result<()> {
        self.0.redefine(store.records()?, Definition::clear)
    }

    /// Whether the table has been cleared. If a staged one has, the executor's own rows are all hidden.
    pub fn was_cleared(self, store: &impl Readable) -> Result<bool> {
        Ok(self.0.definition(store.view())?.was_cleared())
    }

    /// Adds an index to a table that has no rows. For one that has, use [`Table::build_index`].
    pub fn add_index(self, store: &mut impl Writable, name: &str, uniqueness: Uniqueness) -> Result<Index> {
        self.build_index(store, name, uniqueness, |_, _, _| {
            Err(Error::invalid(format!("the table has rows, so the index {name:?} must be built with their keys")))
        })
    }

    /// Adds an index, and asks `key_of` for each row's key in it, or `None` to leave the row out.
    ///
    /// It works within the budget. After an error there is no index. Only rows that are hardly larger than their new key
    /// are written again. For the others the key is kept apart, which costs each read of the row a second lookup until
    /// the row is next written.
    pub fn build_index<E: From<Error>>(
        self,
        store: &mut impl Writable,
        name: &str,
        uniqueness: Uniqueness,
        key_of: impl for<'row> FnMut(Index, RowId, Row<'row>) -> Result<Option<IndexKey<'row>>, E>,
    ) -> Result<Index, E> {
        store.records()?.transact(|records| {
            let ordinal = records.view().family().take_id()?;
            let index = self.0.redefine(records, |table| table.add_index(ordinal, name, uniqueness, &[]))?;
            fill::fill_index(records, index, key_of).map(|()| index)
        })
    }

    /// Removes an index, in constant time.
    pub fn drop_index(self, store: &mut impl Writable, index: Index) -> Result<()> {
        self.0.redefine(store.records()?, |table| table.drop_index(index))
    }

    /// Gives an index another name, in constant time. Its handle stays valid.
    pub fn rename_index(self, store: &mut impl Writable, index: Index, name: &str) -> Result<()> {
        self.0.redefine(store.records()?, |table| table.rename_index(index, name))
    }

    /// The index with this name, or [`ErrorKind::NotFound`](crate::ErrorKind::NotFound).
    pub fn index(self, store: &impl Readable, name: &str) -> Result<Index> {
        self.0.definition(store.view())?.index_named(name)
    }

    /// The indexes, oldest first.
    pub fn indexes(self, store: &impl Readable) -> Result<Vec<IndexInfo>> {
        Ok(self.0.definition(store.view())?.indexes.iter().map(|index| index.info.clone()).collect())
    }

    /// What [`Table::set_metadata`] stored, or nothing.
    pub fn metadata(self, store: &impl Readable) -> Result<Vec<u8>> {
        let properties = self.0.definition(store.view())?.properties();
        Ok(store.view().value(properties, METADATA_KEY)?.found().unwrap_or_default())
    }

    /// Stores bytes of the caller's with the table, such as its schema. They outlive [`Table::clear`].
    ///
    /// Like a new index, this conflicts with any concurrent transaction that writes to the table, so no row is
    /// committed under a schema that has been replaced.
    pub fn set_metadata(self, store: &mut impl Writable, metadata: impl AsRef<[u8]>) -> Result<()> {
        store.records()?.transact(|records| {
            let definition = self.0.definition(records.view())?;
            records.set(definition.properties(), METADATA_KEY, Some(metadata.as_ref()))?;
            definition.store(records)
        })
    }
}
