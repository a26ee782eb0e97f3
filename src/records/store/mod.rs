//! A store as its owner uses it: [`Records`], with its savepoints, statements and snapshots.
//!
//! The handle writes to a history and reads through a view. Everything else is a moment in that history:
//!
//! ```text
//! statement()     a savepoint at 100, and a guard
//! put, put        the history is at 140
//! snapshot()      a view that stays at 140
//! guard dropped   the history is back at 100, and the snapshot still has both puts
//! ```

mod access;
mod savepoint;
mod statement;
mod write_set;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::access::HasView;
pub use self::access::{Readable, Snapshot};
pub use self::savepoint::Savepoint;
pub(crate) use self::statement::HasRecords;
pub use self::statement::{Statement, Writable};
pub(crate) use self::write_set::WriteSet;
pub(crate) use super::buffer::Action;
use super::change::{Change, Lookup, Write, Writes, table_hash};
use super::history::{History, Writer};
use super::range::MAX_KEY_BYTES;
use super::scan::{Deletions, Pages, Scan};
use super::space::{OwnerId, Space, SpaceKind};
use super::view::{Base, Family, Memo, StoreId, View};
use crate::budget::{Budget, CancelToken};
use crate::error::{Error, Result};

/// A statement seldom writes to more tables in turn.
const WRITING_MEMOS: usize = 4;

/// A transaction's private changes: an ordered map from bytes to bytes or to a deletion, of any size.
///
/// What does not fit in the [`Budget`] spills to temp files. After any error the contents are as they were, and the
/// store can still be used. Staged [`Table`](crate::Table)s live in the same store, apart from these keys.
///
/// ```
/// use overspill::{Budget, Lookup, Records};
///
/// let mut records = Records::new(&Budget::default())?;
/// records.put("apples", "3")?;
/// let statement = records.savepoint()?;
/// records.delete("apples")?;
/// assert_eq!(records.get("apples")?, Lookup::Deleted);
/// records.rollback_to(statement)?;
/// assert_eq!(records.get("apples")?, Lookup::Found(b"3".to_vec()));
/// # Ok::<(), overspill::Error>(())
/// ```
pub struct Records {
    id: StoreId,
    history: Arc<History>,
    writer: Writer,
    savepoints: savepoint::Savepoints,
    scratch: Option<Box<WriteSet>>,
    /// Last, since it holds the store's tenancy.
    view: View,
}

impl Records {
    /// An empty store. It takes under 2 KiB, and no file or thread, until it is written to.
    pub fn new(budget: &Budget) -> Result<Self> {
        Self::empty(None, Family::new(0), budget)
    }

    /// An empty store through which `base` shows.
    pub(crate) fn over(base: Arc<dyn Base>, family: Arc<Family>, budget: &Budget) -> Result<Self> {
        Self::empty(Some(base), family, budget)
    }

    fn empty(base: Option<Arc<dyn Base>>, family: Arc<Family>, budget: &Budget) -> Result<Self> {
        let history = History::new(budget, &CancelToken::new())?;
        Ok(Self::on(history.clone(), View::of_new_store(history, family, base)))
    }

    fn on(history: Arc<History>, view: View) -> Self {
        let (id, savepoints) = (StoreId::unique(), savepoint::Savepoints::new(view.budget()));
        Self { id, history, writer: Writer::default(), savepoints, scratch: None, view }
    }

    /// Sets a key's value. Constant time, apart from waiting for a spill when the budget is full.
    ///
    /// The key may have up to [`MAX_KEY_BYTES`], and both together up to [`Budget::record_limit_bytes`].
    #[inline]
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.set(Space::BARE, key.as_ref(), Some(value.as_ref()))
    }

    /// Stores a deletion, whether or not the key was ever written. It costs as much as a put.
    #[inline]
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.set(Space::BARE, key.as_ref(), None)
    }

    /// Applies all of `changes` or none, where `None` is a deletion. The last change to a key wins.
    ///
    /// It costs a savepoint and a put for each change, and can be larger than memory.
    pub fn batch<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        changes: impl IntoIterator<Item = (K, Option<V>)>,
    ) -> Result<()> {
        let mut changes = changes.into_iter();
        self.transact(|records| {
            changes.try_for_each(|(key, value)| records.set(Space::BARE, key.as_ref(), value.as_ref().map(V::as_ref)))
        })
    }

    /// Looks a key up. A miss is nearly always settled by filters, and a spilled hit reads one to three small blocks.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup> {
        self.view.value(Space::BARE, key.as_ref())
    }

    /// Looks up many keys, and answers in their order. Their waits for memory and for the disk overlap.
    pub fn get_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<Lookup>> {
        self.view.values(Space::BARE, keys)
    }

    /// Pages of the records as they are now, deletions included. The store can be written to while they are read.
    pub fn scan(&self, scan: Scan) -> Pages {
        self.view.scan(Space::BARE, scan, Deletions::Returned)
    }

    /// Freezes the present state, in constant time and under 1 KiB.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(self.shared_view()?))
    }

    /// An independent store that starts with these records and tables, and shares the budget. Constant time.
    ///
    /// It has no savepoints and no cancel token.
    pub fn fork(&self) -> Result<Self> {
        let history = self.history.fork(&self.view.cancel)?;
        Ok(Self::on(history.clone(), self.view.of_fork(history)))
    }

    /// Moves what is in memory to disk now, and frees that memory. [`Budget::trim`] does so for all stores at once.
    pub fn spill(&mut self) -> Result<()> {
        self.history.spill_all(&self.view.cancel).map(|()| self.view.budget().shed_spares())
    }

    /// Replaces the token that stops this store's writes, and the scans that it opens from now on.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        self.view.cancel = token;
    }

    pub(crate) fn shared_view(&self) -> Result<Arc<View>> {
        Ok(Arc::new(self.view.for_snapshot()?))
    }

    #[inline]
    pub(crate) fn write_one(&mut self, space: Space, key: &[u8], change: Change<'_>) -> Result<()> {
        let hash = table_hash(space, key);
        self.writer.table.prefetch(hash);
        self.write(std::iter::once(Write { space, key, change, hash: Some(hash) }))
    }

    /// Applies all of `writes`, at least one, or none. The caller has checked their sizes.
    #[inline(always)]
    fn write<'a>(&mut self, writes: impl Writes<'a>) -> Result<()> {
        self.view.cancel.check()?;
        for write in writes.clone() {
            if write.space.kind() == SpaceKind::Values {
                self.view.ceilings.raise(write.space, write.key);
            }
        }
        self.history.write(writes, &mut self.writer, &self.view.cancel)
    }

    #[inline]
    pub(crate) fn set(&mut self, space: Space, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Error::check_size("key size", key.len(), MAX_KEY_BYTES)?;
        self.admit_record(key.len() + value.map_or(0, <[u8]>::len))?;
        if let Some(value) = value.filter(|_| self.writer.streaming == Some(space)) {
            self.view.cancel.check()?;
            if self.history.stream_one(space, key, value) {
                self.view.ceilings.raise(space, key);
                return Ok(());
            }
        }
        self.write_one(space, key, Change::to(value))
    }

    /// Refuses a record that is past the limit.
    #[inline]
    pub(crate) fn admit_record(&self, bytes: usize) -> Result<()> {
        Error::check_size("record size", bytes, self.history.budget().settings().record_bytes)
    }

    /// Runs `write` with the view's memo for `owner`, which `load` finds. `write` must not change what it remembers.
    #[inline]
    pub(crate) fn with_memo<M: Memo, T>(
        &mut self,
        owner: OwnerId,
        load: impl FnOnce(&View) -> Result<Arc<M>>,
        write: impl FnOnce(&mut Self, &M) -> Result<T>,
    ) -> Result<T> {
        let memo = match self.view.writing_memos.iter().position(|(known, _)| *known == owner) {
            Some(position) => self.view.writing_memos.swap_remove(position).1,
            None => load(&self.view)?,
        };
        let written =
            write(self, (&*memo as &dyn std::any::Any).downcast_ref().expect("an owner's memos are of one type"));
        self.view.writing_memos.truncate(WRITING_MEMOS - 1);
        self.view.writing_memos.push((owner, memo));
        written
    }

    /// Says that the last write changed something that the view may have memorized.
    pub(crate) fn forget_memos(&mut self) {
        let mut state = self.history.state.write();
        state.memos_valid_from = state.stack.moment();
        drop(state);
        self.view.forget_memos();
    }

    /// Says that from now on nothing will read `space`. It is a write like any other, so a rollback undoes it.
    pub(crate) fn retire(&mut self, space: Space) -> Result<()> {
        self.write_one(Space::RETIRED, &space.to_bytes(), Change::to(Some(&[])))?;
        self.history.note_retirement();
        Ok(())
    }

    /// Panics if the store's layers or savepoints are not as the design says.
    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn check_invariants(&self) {
        let state = self.history.state.read();
        state.stack.check_invariants();
        assert!(state.marks.iter().map(|mark| mark.moment).chain([state.stack.moment()]).is_sorted());
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn layer_count(&self) -> usize {
        self.history.state.read().stack.layers().count()
    }

    /// How many of the layers have runs with records that a rollback has hidden.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn partly_hidden_layer_count(&self) -> usize {
        let state = self.history.state.read();
        let runs = state.stack.layers().filter_map(|layer| Some((layer.slot.runs()?.all(), layer.bound)));
        runs.filter(|(runs, bound)| runs.iter().any(|run| run.latest > *bound)).count()
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.history.end();
        self.view.budget().repay_host();
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let savepoints = self.history.state.read().marks.len();
        f.debug_struct("Records").field("savepoints", &savepoints).finish_non_exhaustive()
    }
}
