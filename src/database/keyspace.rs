//! Keyspaces: ordered maps from bytes to bytes.

use super::committed::Committed;
use super::transaction::{Transaction, TransactionSnapshot};
use crate::error::Result;
use crate::records::{Base, Deletions, HasRecords, HasView, Lookup, Pages, Scan, Values, View};
use crate::table::{Definition, Handle, row_pages};

/// A handle to an ordered map from bytes to bytes.
///
/// Like those of tables and collections, it is valid in any transaction of the open database that can see what it
/// names, and is never reused. The calls that take it are those of [`Transaction`]; [`Database`](crate::Database) has
/// an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keyspace(pub(super) Handle);

impl Keyspace {
    fn get(self, view: &View, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(view.value(self.0.definition(view)?.rows(), key)?.found())
    }

    fn get_many(self, view: &View, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(view.values(self.0.definition(view)?.rows(), keys)?.into_iter().map(Lookup::found).collect())
    }

    fn count(self, view: &View) -> Result<u64> {
        let (space, committed) = (self.0.definition(view)?.rows(), Committed::under(view)?);
        let mut count = committed.len(space)?;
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

/// Keys and values.
impl Transaction {
    /// Sets a key's value, with the limits and cost of [`Records::put`](crate::Records::put). It reads nothing.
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

    /// As [`Records::batch`](crate::Records::batch).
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

    /// The values of many keys, in their order. Their lookups overlap, which makes it faster.
    pub fn get_many<K: AsRef<[u8]>>(&self, keyspace: Keyspace, keys: &[K]) -> Result<Vec<Option<Vec<u8>>>> {
        keyspace.get_many(self.view(), keys)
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

impl TransactionSnapshot {
    /// As [`Transaction::get`].
    pub fn get(&self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        keyspace.get(self.view(), key.as_ref())
    }

    /// As [`Transaction::get_many`].
    pub fn get_many<K: AsRef<[u8]>>(&self, keyspace: Keyspace, keys: &[K]) -> Result<Vec<Option<Vec<u8>>>> {
        keyspace.get_many(self.view(), keys)
    }

    /// As [`Transaction::count`].
    pub fn count(&self, keyspace: Keyspace) -> Result<u64> {
        keyspace.count(self.view())
    }

    /// As [`Transaction::scan`].
    pub fn scan(&self, keyspace: Keyspace, scan: Scan) -> Pages {
        keyspace.scan(self.view(), scan)
    }
}
