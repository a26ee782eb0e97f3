//! Keyspaces: ordered maps from bytes to bytes.

use std::cell::Cell;

use super::counting::Added;
use super::transaction::{Transaction, TransactionSnapshot, for_transactions_and_snapshots};
use crate::error::Result;
use crate::records::{Estimate, HasRecords, HasView, KeyRange, Lookup, Pages, Scan, Space, Values, View};
use crate::table::{Definition, Handle, Table, delete_rows, row_pages};

/// Each thread keeps the memory in which it lends values, unless that has grown past this.
const MOST_KEPT_BYTES: usize = 64 << 10;

/// A handle to an ordered map from bytes to bytes.
///
/// Like those of tables and collections, it is valid in any transaction of the open database that can see what it
/// names, and is never reused. The calls that take it are those of [`Transaction`]; [`Database`](crate::Database) has
/// an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keyspace(pub(super) Handle);

impl Keyspace {
    #[inline]
    fn space(self, view: &View) -> Result<Space> {
        Ok(self.0.definition(view)?.rows())
    }

    fn get_with<T>(self, view: &View, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        thread_local! {
            static LENT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
        }
        let mut value = LENT.try_with(Cell::take).unwrap_or_default();
        value.clear();
        let answer = view.get(self.space(view)?, key, Some(&mut value))?.found().map(|()| read(&value));
        if value.capacity() <= MOST_KEPT_BYTES {
            let _ = LENT.try_with(|lent| lent.set(value));
        }
        Ok(answer)
    }

    /// `added_keys` tells how the transaction has changed the number of keys in a space.
    fn count(self, view: &View, added_keys: impl FnOnce(Space) -> Result<i64>) -> Result<u64> {
        let definition = self.0.definition(view)?;
        Ok(view.count(definition.row_count(), &[])?.saturating_add_signed(added_keys(definition.rows())?))
    }

    fn estimate(self, view: &View, scan: &Scan) -> Result<Estimate> {
        let (definition, all) = (self.0.definition(view)?, KeyRange::default());
        let (space, staged) = (definition.rows(), view.freeze_without_base()?);
        let keys = view.unnoted_count(definition.row_count())? + staged.estimate(space, &all)?.rows();
        let hidden_keys = staged.cuts_in(space)?.map(|cut| Ok(cut?.hidden_keys)).sum::<Result<u64>>()?;
        let (part, whole) = (view.estimate(space, &scan.remaining_range())?, view.estimate(space, &all)?);
        Ok(part.corrected(whole, keys.saturating_sub(hidden_keys)).at_most(scan.limit))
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
        let space = keyspace.space(self.view())?;
        self.set(space, key.as_ref(), Some(value.as_ref()))
    }

    /// Removes a key, if it is there. It costs as much as a put.
    pub fn delete(&mut self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<()> {
        let space = keyspace.space(self.view())?;
        self.set(space, key.as_ref(), None)
    }

    /// As [`Records::batch`](crate::Records::batch).
    pub fn batch<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        keyspace: Keyspace,
        changes: impl IntoIterator<Item = (K, Option<V>)>,
    ) -> Result<()> {
        let space = keyspace.space(self.view())?;
        self.records()?;
        self.transact(|transaction| {
            let mut changes = changes.into_iter();
            changes.try_for_each(|(key, value)| transaction.set(space, key.as_ref(), value.as_ref().map(V::as_ref)))
        })
    }

    /// Removes the keys that `scan` would return. It honours [`Scan::after`], and refuses a [`Scan::limit`].
    ///
    /// It reads the committed keys of the range once, to keep the count exact, and writes a few bytes for any number
    /// of them. Each key that this transaction itself wrote there costs a deletion. The disk is freed by itself.
    ///
    /// It conflicts with a concurrent write to any key of the range, whether or not that key existed.
    ///
    /// ```
    /// # let database = overspill::Database::temporary(&overspill::Budget::default())?;
    /// let mut transaction = database.begin()?;
    /// let events = transaction.create_keyspace("events")?;
    /// transaction.batch(events, ["2025/12", "2026/01", "2026/02"].map(|month| (month, Some("..."))))?;
    /// transaction.delete_range(events, overspill::Scan::prefix("2026/"))?;
    /// assert_eq!(transaction.count(events)?, 1);
    /// # Ok::<(), overspill::Error>(())
    /// ```
    pub fn delete_range(&mut self, keyspace: Keyspace, scan: Scan) -> Result<()> {
        let space = keyspace.space(self.view())?;
        self.counting.forget(space);
        self.records()?.delete_range(space, scan.range_to_delete()?)
    }

    /// Empties a keyspace. Neither this nor its commit takes longer for a larger one.
    pub fn clear(&mut self, keyspace: Keyspace) -> Result<()> {
        keyspace.0.redefine(self.records()?, Definition::clear)
    }

    /// The number of keys. It costs one lookup for each key that this transaction has written there since it last
    /// counted, and visits no others.
    pub fn count(&self, keyspace: Keyspace) -> Result<u64> {
        keyspace.count(self.view(), |space| self.counting.added_keys(self.view(), space))
    }
}

impl TransactionSnapshot {
    /// As [`Transaction::count`], but each call looks up every key that the transaction wrote there.
    pub fn count(&self, keyspace: Keyspace) -> Result<u64> {
        keyspace.count(self.view(), |space| Ok(Added::in_view(self.view(), space)?.keys))
    }
}

for_transactions_and_snapshots! {
    /// A key's value. It costs one lookup in the transaction's writes and, if it is not there, one in the file.
    pub fn get(&self, keyspace: Keyspace, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        Ok(self.view().value(keyspace.space(self.view())?, key.as_ref())?.found())
    }

    /// As [`Self::get`], but lends the value to `read` in place of allocating one. No lock is held meanwhile.
    pub fn get_with<T>(
        &self,
        keyspace: Keyspace,
        key: impl AsRef<[u8]>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        keyspace.get_with(self.view(), key.as_ref(), read)
    }

    /// The values of many keys, in their order. Their lookups overlap, which makes it faster.
    pub fn get_many<K: AsRef<[u8]>>(&self, keyspace: Keyspace, keys: &[K]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(self.view().values(keyspace.space(self.view())?, keys)?.into_iter().map(Lookup::found).collect())
    }

    /// About how many keys [`Self::scan`] would return, and their size, as [`Table::estimate`].
    pub fn estimate(&self, keyspace: Keyspace, scan: Scan) -> Result<Estimate> {
        keyspace.estimate(self.view(), &scan)
    }

    /// Pages of the keyspace as it is now. Deletions are left out, but the transaction's own count toward a page's bound.
    pub fn scan(&self, keyspace: Keyspace, scan: Scan) -> Pages {
        keyspace.scan(self.view(), scan)
    }
}

impl Table {
    /// Removes the rows that [`Table::scan`] would return, as [`Transaction::delete_range`] does keys.
    ///
    /// If the table has indexes, each row costs as much as a [`Table::delete`].
    pub fn delete_range(self, transaction: &mut Transaction, scan: Scan) -> Result<()> {
        let definition = self.0.definition(transaction.view())?;
        delete_rows(transaction.records()?, &definition, scan.range_to_delete()?)
    }
}
