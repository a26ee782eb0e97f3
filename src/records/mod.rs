//! Private records: an ordered map with savepoints and snapshots that spills within a budget.
//!
//! A store's history is a line of moments, cut into [slots](slot). The newest is a [buffer] that takes writes; older
//! ones are buffers or [runs]. A reader's [view] is a list of slots, each with the last moment it sees there. So a
//! savepoint is one number, a snapshot is one pointer and one number, and a rollback shortens the list.

mod batch;
mod buffer;
mod compact;
mod cursor;
mod gate;
mod merge;
mod page;
mod pages;
mod pins;
mod probe;
mod runs;
mod savepoint;
mod scan;
mod search;
mod slot;
mod snapshot;
mod space;
mod spill;
mod upkeep;
mod view;
mod write;
mod write_set;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use batch::Batch;
pub use page::{Page, Record};
pub use pages::Pages;
pub(crate) use pages::{Deletions, Pager, Values};
pub use probe::Lookup;
use probe::Probe;
pub use savepoint::Savepoint;
pub(crate) use savepoint::transact;
pub(crate) use scan::KeyRange;
pub use scan::Scan;
pub(crate) use snapshot::{HasRecords, HasView};
pub use snapshot::{Readable, Snapshot, Writable};
pub(crate) use space::{OwnerId, Seq, Space, SpaceKind, decode_count};
pub(crate) use view::{Base, Family, View};
pub(crate) use write::{Change, Write};
pub(crate) use write_set::{Action, WriteSet};

use crate::budget::{Budget, CancelToken, Reservation};
use crate::error::{Error, Result};

/// The longest key, external ID, name or index key, in bytes.
pub const MAX_KEY_BYTES: usize = 16 << 10;

/// Unique within the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoreId(u64);

impl StoreId {
    fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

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
    merge: Option<Arc<upkeep::RunningMerge>>,
    savepoints: savepoint::Savepoints,
    /// Spaces that were cleared or dropped, and when.
    retired: Vec<(Space, Seq, Arc<Reservation>)>,
    /// A rollback to before this moment outdates the view's memos.
    memos_valid_from: Seq,
    forecast: buffer::Forecast,
    gatekeeper: Arc<gate::Gatekeeper>,
    largest_record_bytes: usize,
    scratch: Option<Box<WriteSet>>,
    /// Of the buffer that was written to last.
    table: buffer::TableHint,
    /// Last, since the last view of a budget waits for the merge to be abandoned.
    view: View,
}

impl Records {
    /// An empty store. It takes under 1 KiB, and no file or thread, until it is written to.
    pub fn new(budget: &Budget) -> Result<Self> {
        Ok(Self::on(View::empty(budget, Family::new(0), None)?))
    }

    /// An empty store through which `base` shows.
    pub(crate) fn over(base: Arc<dyn Base>, family: Arc<Family>, budget: &Budget) -> Result<Self> {
        Ok(Self::on(View::empty(budget, family, Some(base))?))
    }

    fn on(view: View) -> Self {
        Self {
            id: StoreId::unique(),
            merge: None,
            savepoints: savepoint::Savepoints::new(view.budget()),
            retired: Vec::new(),
            memos_valid_from: 0,
            forecast: buffer::Forecast::default(),
            gatekeeper: Arc::default(),
            largest_record_bytes: 0,
            scratch: None,
            table: buffer::TableHint::default(),
            view,
        }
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
        self.set_all(Space::BARE, changes)
    }

    /// Looks a key up. A miss is nearly always settled by filters, and a spilled hit reads two small blocks.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup> {
        self.view.value(Space::BARE, key.as_ref())
    }

    /// Pages of the records as they are now, deletions included. The store can be written to while they are read.
    pub fn scan(&self, scan: Scan) -> Pages {
        self.view.scan(Space::BARE, scan, Deletions::Returned)
    }

    /// Freezes the present state, in constant time.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(self.shared_view()?))
    }

    /// An independent store that starts with these records and tables, and shares the budget. Constant time.
    ///
    /// It has no savepoints and no cancel token.
    pub fn fork(&self) -> Result<Self> {
        let mut fork = Self::on(self.view.freeze_with(CancelToken::new())?);
        fork.retired.clone_from(&self.retired);
        fork.merge.clone_from(&self.merge);
        Ok(fork)
    }

    /// Moves what is in memory to disk now. Never needed, but it lets a host take memory back from an idle store.
    pub fn spill(&mut self) -> Result<()> {
        self.collect_merge()?;
        self.seal_top()?;
        self.view.sealed.layers.iter().try_for_each(|layer| layer.slot.spill(&|| self.view.cancel.check()))
    }

    /// Replaces the token that stops this store's writes, and the scans that it opens from now on.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        self.view.cancel = token;
    }

    pub(crate) fn shared_view(&self) -> Result<Arc<View>> {
        Ok(Arc::new(self.view.freeze_with(CancelToken::new())?))
    }

    #[inline]
    pub(crate) fn set(&mut self, space: Space, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Error::check_size("key size", key.len(), MAX_KEY_BYTES)?;
        self.admit_record(key.len() + value.map_or(0, <[u8]>::len))?;
        self.write_one(space, key, Change::to(value))
    }

    pub(crate) fn set_all<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &mut self,
        space: Space,
        changes: impl IntoIterator<Item = (K, Option<V>)>,
    ) -> Result<()> {
        self.transact(|records| {
            changes
                .into_iter()
                .try_for_each(|(key, value)| records.set(space, key.as_ref(), value.as_ref().map(V::as_ref)))
        })
    }

    /// Refuses a record that is past the limit.
    #[inline]
    pub(crate) fn admit_record(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.largest_record_bytes {
            Error::check_size("record size", bytes, self.view.budget().settings().record_bytes)?;
            self.largest_record_bytes = bytes;
        }
        Ok(())
    }

    /// Runs `write` with the view's memo for `owner`, which `load` finds. `write` must not change what it remembers.
    #[inline]
    pub(crate) fn with_memo<M: Any + Send + Sync, T>(
        &mut self,
        owner: OwnerId,
        load: impl FnOnce(&View) -> Result<Arc<M>>,
        write: impl FnOnce(&mut Self, &M) -> Result<T>,
    ) -> Result<T> {
        let memo = match self.view.writing_memo.take() {
            Some((last, memo)) if last == owner => memo,
            _ => load(&self.view)?,
        };
        let written = write(self, memo.downcast_ref().expect("an owner's memos are of one type"));
        self.view.writing_memo = Some((owner, memo));
        written
    }

    /// Says that the last write changed something that the view may have remembered.
    pub(crate) fn forget_memos(&mut self) {
        self.memos_valid_from = self.view.seq();
        self.view.forget_memos();
    }

    /// Says that since the last write nothing will read `space`. A savepoint must be open from before that write.
    pub(crate) fn retire(&mut self, space: Space) -> Result<()> {
        let charge = self.view.budget().reserve(128, &self.view.cancel)?;
        self.retired.push((space, self.view.seq(), Arc::new(charge)));
        Ok(())
    }

    /// The retired spaces that no rollback can bring back, in order.
    fn dead_spaces(&self) -> Vec<Space> {
        let oldest = self.savepoints.oldest().unwrap_or(Seq::MAX);
        let mut dead: Vec<_> =
            self.retired.iter().filter(|(_, seq, _)| *seq <= oldest).map(|(space, ..)| *space).collect();
        dead.sort_unstable();
        dead
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("savepoints", &self.savepoints.len()).finish_non_exhaustive()
    }
}
