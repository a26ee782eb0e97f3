//! Transactions: private records over a snapshot of the database.

use std::fmt;
use std::sync::Arc;

use redb::ReadableTableMetadata;

use super::committed::{Committed, open_table};
use super::format::TableId;
use super::{Collection, Progress, Receipt, Shared, commit};
use crate::budget::CancelToken;
use crate::error::{Error, Result};
use crate::records::{
    Base, Deletions, HasRecords, HasView, Pages, Readable, Records, Savepoint, Scan, Values, View, Writable,
};
use crate::registry::{CollectionId, directory};
use crate::table::{Definition, Handle, Kind, Table, row_pages};

/// A handle to an ordered map from bytes to bytes.
///
/// Like those of tables and collections, it is valid in any transaction of the open database that can see what it
/// names, and is never reused. The calls that take it are those of [`Transaction`]; [`Database`](crate::Database) has
/// an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keyspace(Handle);

impl Keyspace {
    fn get(self, view: &View, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(view.value(self.0.definition(view)?.rows(), key)?.found())
    }

    fn count(self, view: &View) -> Result<u64> {
        let (space, committed) = (self.0.definition(view)?.rows(), Committed::under(view)?);
        let stored = || Ok(open_table(&committed.read, TableId::Records(space))?.map_or(Ok(0), |table| table.len())?);
        let mut count = committed.database.engine.guard(stored)?;
        let staged = view.freeze_without_base()?.pager(space, Scan::all(), Deletions::Returned, Values::Skipped);
        for page in Pages::new(staged, Ok) {
            for record in page?.iter() {
                let was_there = committed.get(space, record.key(), None)?;
                count = count.saturating_add_signed(i64::from(record.value().is_some()) - i64::from(was_there));
            }
        }
        Ok(count)
    }

    pub(crate) fn scan(self, view: &View, scan: Scan) -> Pages {
        row_pages(view, self.0, scan, Values::Copied, |page, _| Ok(page))
    }
}

/// Changes of any size to a [`Database`](crate::Database), which become durable together or not at all.
///
/// It reads the database as it was when it began, with its own writes on top. If two transactions write the same
/// key, the first to commit wins and the other gets [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). This is
/// snapshot isolation, so write skew is possible: keys that were only read never conflict.
///
/// Dropping it aborts it. Writes, savepoints and scans cost what they do on [`Records`].
///
/// ```
/// use overspill::{Budget, Database, ErrorKind};
///
/// # let dir = tempfile::tempdir()?;
/// let database = Database::open(dir.path().join("shop.db"), &Budget::default())?;
/// let mut setup = database.begin()?;
/// let stock = setup.create_keyspace("stock")?;
/// setup.commit()?;
///
/// let (mut first, mut second) = (database.begin()?, database.begin()?);
/// first.put(stock, "apples", "2")?;
/// second.put(stock, "apples", "1")?;
/// assert_eq!(first.commit()?.commit_number(), 2);
/// assert_eq!(second.commit().unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transaction {
    records: Records,
    committed: Arc<Committed>,
}

impl Transaction {
    pub(super) fn begin(database: &Arc<Shared>) -> Result<Self> {
        let committed = Committed::begin(database)?;
        Ok(Self { records: Records::over(committed.clone(), database.family.clone(), &database.budget)?, committed })
    }

    /// Makes every write durable, or none. It takes time in proportion to the writes, and commits take turns.
    ///
    /// After any error but [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), nothing was written.
    pub fn commit(self) -> Result<Receipt> {
        self.commit_with_progress(|_| {})
    }

    /// As [`Transaction::commit`], and calls `report` after each page of records. It must not commit anything itself.
    pub fn commit_with_progress(self, mut report: impl FnMut(Progress)) -> Result<Receipt> {
        commit::commit(&self.records, &mut report)
    }

    /// As [`Records::savepoint`].
    #[inline]
    pub fn savepoint(&mut self) -> Result<Savepoint> {
        self.records.savepoint()
    }

    /// As [`Records::rollback_to`]. Creating, clearing and dropping are undone too.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records.rollback_to(savepoint)
    }

    /// As [`Records::release`].
    #[inline]
    pub fn release(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records.release(savepoint)
    }

    /// As [`Records::transact`].
    pub fn transact<T, E: From<Error>>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        Writable::transact(self, statement)
    }

    /// Freezes what the transaction sees now, in constant time.
    pub fn snapshot(&self) -> Result<TransactionSnapshot> {
        Ok(TransactionSnapshot(self.records.shared_view()?))
    }

    /// As [`Records::spill`].
    pub fn spill(&mut self) -> Result<()> {
        self.records.spill()
    }

    /// Replaces the token that stops this transaction's writes, new scans and commit.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        self.records.set_cancel_token(token);
    }
}

/// Keys and values.
impl Transaction {
    /// Sets a key's value, with the limits and cost of [`Records::put`]. It reads nothing from the file.
    #[inline]
    pub fn put(&mut self, keyspace: Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        let space = keyspace.0.definition(self.view())?.rows();
        self.records()?.set(space, key.as_ref(), Some(value.as_ref()))
    }

    /// Removes a key, if it is there. It costs as much as a put.
    pub fn delete(&mut self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<()> {
        let space = keyspace.0.definition(self.view())?.rows();
        self.records()?.set(space, key.as_ref(), None)
    }

    /// As [`Records::batch`].
    pub fn batch<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        keyspace: Keyspace,
        changes: impl IntoIterator<Item = (K, Option<V>)>,
    ) -> Result<()> {
        let space = keyspace.0.definition(self.view())?.rows();
        self.records()?.set_all(space, changes)
    }

    /// Empties a keyspace, in constant time until the commit.
    pub fn clear(&mut self, keyspace: Keyspace) -> Result<()> {
        keyspace.0.redefine(self.records()?, Definition::clear)
    }

    /// A key's value. It costs one lookup in this transaction's writes and, if it is not there, one in the file.
    pub fn get(&self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        keyspace.get(self.view(), key.as_ref())
    }

    /// The number of keys. It costs one lookup for each key that this transaction wrote there, and visits no others.
    pub fn count(&self, keyspace: Keyspace) -> Result<u64> {
        keyspace.count(self.view())
    }

    /// Pages of the keyspace as it is now. Deletions are left out, but count toward a page's bound.
    pub fn scan(&self, keyspace: Keyspace, scan: Scan) -> Pages {
        keyspace.scan(self.view(), scan)
    }
}

/// Names. Keyspaces, tables and collections each have their own; a name is any text from 1 byte to 16 KiB.
///
/// Creating what exists is [`AlreadyExists`](crate::ErrorKind::AlreadyExists), and asking for what does not is
/// [`NotFound`](crate::ErrorKind::NotFound). Creating, finding, renaming and dropping each cost a few lookups, whatever
/// the contents; listing scans the names. Like a clear or a new index, a rename or a drop conflicts with every other
/// transaction that writes to the same thing.
impl Transaction {
    /// Creates an empty keyspace.
    pub fn create_keyspace(&mut self, name: &str) -> Result<Keyspace> {
        self.create(Kind::Keyspace, name).map(Keyspace)
    }

    /// Finds a keyspace.
    pub fn keyspace(&self, name: &str) -> Result<Keyspace> {
        directory::get(self.view(), Kind::Keyspace, name).map(Keyspace)
    }

    /// The keyspaces' names, in order.
    pub fn keyspace_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Keyspace)
    }

    /// Gives a keyspace another name, in constant time. The handle stays.
    pub fn rename_keyspace(&mut self, keyspace: Keyspace, name: &str) -> Result<()> {
        directory::rename(self.records()?, keyspace.0, name)
    }

    /// Removes a keyspace with its contents.
    pub fn drop_keyspace(&mut self, keyspace: Keyspace) -> Result<()> {
        directory::remove(self.records()?, keyspace.0)
    }

    /// Creates an empty table.
    pub fn create_table(&mut self, name: &str) -> Result<Table> {
        self.create(Kind::Table, name).map(Table)
    }

    /// Finds a table.
    pub fn table(&self, name: &str) -> Result<Table> {
        directory::get(self.view(), Kind::Table, name).map(Table)
    }

    /// The tables' names, in order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Table)
    }

    /// Gives a table another name, in constant time. The handle stays.
    pub fn rename_table(&mut self, table: Table, name: &str) -> Result<()> {
        directory::rename(self.records()?, table.0, name)
    }

    /// Removes a table with its rows and indexes.
    pub fn drop_table(&mut self, table: Table) -> Result<()> {
        directory::remove(self.records()?, table.0)
    }

    /// Creates an empty collection, with the next [`CollectionId`].
    pub fn create_collection(&mut self, name: &str) -> Result<Collection> {
        self.create(Kind::Collection, name).map(Collection)
    }

    /// Finds a collection, or creates it if there is none.
    pub fn get_or_create_collection(&mut self, name: &str) -> Result<Collection> {
        directory::find(self.view(), Kind::Collection, name)?
            .map_or_else(|| self.create(Kind::Collection, name), Ok)
            .map(Collection)
    }

    /// Finds a collection.
    pub fn collection(&self, name: &str) -> Result<Collection> {
        directory::get(self.view(), Kind::Collection, name).map(Collection)
    }

    /// Finds a collection by its ID.
    pub fn collection_by_id(&self, id: CollectionId) -> Result<Collection> {
        directory::collection(self.view(), id).map(Collection)
    }

    /// The collections' names, in order.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Collection)
    }

    /// Gives a collection another name, in constant time. The handle stays.
    pub fn rename_collection(&mut self, collection: Collection, name: &str) -> Result<()> {
        directory::rename(self.records()?, collection.0, name)
    }

    /// Removes a collection with its documents, indexes and segment.
    pub fn drop_collection(&mut self, collection: Collection) -> Result<()> {
        directory::remove(self.records()?, collection.0)
    }

    fn create(&mut self, kind: Kind, name: &str) -> Result<Handle> {
        self.records()?;
        directory::create(&mut self.records, &self.committed.registry, kind, name)
    }
}

impl Readable for Transaction {
    type Snapshot = TransactionSnapshot;

    fn snapshot(&self) -> Result<TransactionSnapshot> {
        Transaction::snapshot(self)
    }
}

impl Writable for Transaction {}

impl HasView for Transaction {
    #[inline]
    fn view(&self) -> &View {
        self.records.view()
    }
}

impl HasRecords for Transaction {
    #[inline]
    fn records(&mut self) -> Result<&mut Records> {
        let engine = &self.committed.database.engine;
        if engine.is_writable { Ok(&mut self.records) } else { Err(engine.read_only()) }
    }

    #[inline]
    fn records_for_savepoints(&mut self) -> &mut Records {
        &mut self.records
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("path", &self.committed.database.engine.path).finish_non_exhaustive()
    }
}

/// What a [`Transaction`] saw at one moment. It outlives later writes, rollbacks, and the commit or abort.
///
/// While it lives, the database cannot reuse the pages that it can see.
#[derive(Clone)]
pub struct TransactionSnapshot(Arc<View>);

impl TransactionSnapshot {
    /// As [`Transaction::get`].
    pub fn get(&self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        keyspace.get(&self.0, key.as_ref())
    }

    /// As [`Transaction::count`].
    pub fn count(&self, keyspace: Keyspace) -> Result<u64> {
        keyspace.count(&self.0)
    }

    /// As [`Transaction::scan`].
    pub fn scan(&self, keyspace: Keyspace, scan: Scan) -> Pages {
        keyspace.scan(&self.0, scan)
    }
}

impl Readable for TransactionSnapshot {
    type Snapshot = Self;

    fn snapshot(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl HasView for TransactionSnapshot {
    #[inline]
    fn view(&self) -> &View {
        &self.0
    }
}

impl fmt::Debug for TransactionSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionSnapshot").finish_non_exhaustive()
    }
}
