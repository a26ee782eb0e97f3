//! What a reader sees: layers from newest to oldest, and perhaps a database below them.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::batch::Batch;
use super::cursor::{Cursor, Origin, Plan};
use super::merge::Merge;
use super::pages::{Deletions, Pager, Values};
use super::search::Sealed;
use super::slot::Layer;
use super::{KeyRange, Lookup, OwnerId, Pages, Probe, Scan, Seq, Space, StoreId, decode_count};
use crate::budget::{Budget, CancelToken, Reservation, Tenancy};
use crate::error::{Error, ErrorKind, Result};
use crate::run::Direction;

/// A frozen view's own size, with its pin and the handle around it.
const VIEW_BYTES: usize = 384;
const MOST_MEMOS: usize = 256;

/// Committed records, which never change under a reader.
pub(crate) trait Base: Any + Send + Sync {
    /// Whether the key is there. Its value is appended to `out`.
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool>;

    /// Pushes records, from where `range` begins, until the batch is full.
    fn fill(&self, space: Space, range: &KeyRange, direction: Direction, batch: &mut Batch) -> Result<()>;

    /// Visits each of `sorted_keys` that is there, with its position and its value, in no particular order.
    #[cfg_attr(not(test), allow(dead_code))]
    fn get_many(
        &self,
        space: Space,
        sorted_keys: &[&[u8]],
        visit: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()>;

    /// Told which keys a page has covered. That is less than [`Base::fill`] was asked for, which reads ahead.
    fn note_scanned(&self, _space: Space, _covered: &KeyRange) {}
}

/// The stores in which the same handles are valid: a store and its forks, or all transactions of a database.
pub(crate) struct Family {
    pub id: StoreId,
    /// Outside every transaction, so that a rollback never leads to an ID being used twice.
    next_id: AtomicU32,
    /// For each table that has been appended to, and outside every transaction too.
    pub next_row_ids: Mutex<HashMap<OwnerId, u64>>,
}

impl Family {
    pub(crate) fn new(next_id: u32) -> Arc<Self> {
        let next_id = AtomicU32::new(next_id.max(OwnerId::SYSTEM.0 + 1));
        Arc::new(Self { id: StoreId::unique(), next_id, next_row_ids: Mutex::default() })
    }

    pub(crate) fn next_id(&self) -> u32 {
        self.next_id.load(Relaxed)
    }

    /// A number for a new owner or index.
    pub(crate) fn take_id(&self) -> Result<u32> {
        let taken = self.next_id.fetch_update(Relaxed, Relaxed, |id| id.checked_add(1));
        taken.map_err(|_| {
            Error::new(ErrorKind::TooLarge, "the limit of 2^32 tables and indexes ever created is reached")
        })
    }
}

/// What a store shares with all its views.
struct Surroundings {
    family: Arc<Family>,
    base: Option<Arc<dyn Base>>,
    tenancy: Tenancy,
}

type Memos = RwLock<HashMap<OwnerId, Arc<dyn Any + Send + Sync>>>;

pub(crate) struct View {
    pub(super) top: Option<Layer>,
    pub(super) sealed: Arc<Sealed>,
    memos: Arc<Memos>,
    /// The memo that the store last wrote with, at hand without a lock or a count.
    pub(super) writing_memo: Option<(OwnerId, Arc<dyn Any + Send + Sync>)>,
    pub(crate) cancel: CancelToken,
    _charge: Reservation,
    /// Last, so that the layers are gone when the tenancy ends.
    surroundings: Arc<Surroundings>,
}

impl View {
    pub(super) fn empty(budget: &Budget, family: Arc<Family>, base: Option<Arc<dyn Base>>) -> Result<Self> {
        let (cancel, tenancy) = (CancelToken::new(), Tenancy::new(budget));
        Ok(Self {
            top: None,
            sealed: Arc::default(),
            memos: Arc::default(),
            writing_memo: None,
            _charge: budget.reserve(2 * VIEW_BYTES, &cancel)?,
            cancel,
            surroundings: Arc::new(Surroundings { family, base, tenancy }),
        })
    }

    /// A view that stays as this one is now. Constant time.
    pub(crate) fn freeze(&self) -> Result<Self> {
        self.freeze_with(self.cancel.clone())
    }

    pub(crate) fn freeze_with(&self, cancel: CancelToken) -> Result<Self> {
        Ok(Self {
            _charge: self.budget().reserve(VIEW_BYTES, &self.cancel)?,
            top: self.top.clone(),
            sealed: self.sealed.clone(),
            memos: self.memos.clone(),
            writing_memo: None,
            cancel,
            surroundings: self.surroundings.clone(),
        })
    }

    /// A frozen view of the layers alone.
    pub(crate) fn freeze_without_base(&self) -> Result<Self> {
        let surroundings =
            Surroundings { family: self.family().clone(), base: None, tenancy: Tenancy::new(self.budget()) };
        Ok(Self { surroundings: Arc::new(surroundings), memos: Arc::default(), ..self.freeze()? })
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        self.surroundings.tenancy.budget()
    }

    #[inline]
    pub(crate) fn family(&self) -> &Arc<Family> {
        &self.surroundings.family
    }

    #[inline]
    pub(crate) fn base(&self) -> Option<&dyn Base> {
        self.surroundings.base.as_deref()
    }

    /// Over a database nothing lies below, so a deletion is the same as no record.
    pub(crate) fn deletions(&self) -> Deletions {
        if self.base().is_some() { Deletions::Hidden } else { Deletions::Returned }
    }

    /// The present moment.
    #[inline]
    pub(super) fn seq(&self) -> Seq {
        self.newest_layer().map_or(0, |layer| layer.bound)
    }

    #[inline]
    pub(super) fn newest_layer(&self) -> Option<&Layer> {
        self.top.as_ref().or(self.sealed.layers.last())
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.top.iter().chain(self.sealed.layers.iter().rev())
    }

    pub(super) fn set_sealed(&mut self, layers: Vec<Layer>) {
        self.sealed = Sealed::new(layers);
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.layers().any(|layer| layer.slot.runs().is_some())
    }

    /// Every space that may have been written, with about how many keys.
    pub(crate) fn written_spaces(&self) -> BTreeMap<Space, u64> {
        let mut spaces = BTreeMap::new();
        for (space, keys) in self.layers().flat_map(|layer| layer.slot.key_counts()) {
            *spaces.entry(space).or_default() += keys;
        }
        spaces
    }

    /// Asks the layers, newest first, until one has an answer that `is_final` accepts.
    #[inline]
    fn search(
        &self,
        probe: &Probe<'_>,
        mut out: Option<&mut Vec<u8>>,
        is_final: impl Fn(&Lookup<()>) -> bool,
    ) -> Result<Lookup<()>> {
        let sealed = self.sealed.candidates(probe);
        if let Some(top) = &self.top {
            let contents = top.slot.contents();
            if let Some(sealed) = sealed {
                contents.prefetch(probe);
                sealed.prefetch(probe);
            }
            let answer = contents.get(probe, top.bound, out.as_deref_mut())?;
            if is_final(&answer) {
                return Ok(answer);
            }
        }
        sealed.map_or(Ok(Lookup::Absent), |sealed| sealed.search(probe, out, is_final))
    }

    /// Appends the value to `out`, if there is one of each.
    #[inline]
    pub(crate) fn get(&self, space: Space, key: &[u8], mut out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        let probe = Probe::new(space, key);
        let staged = self.search(&probe, out.as_deref_mut(), Lookup::is_held)?;
        self.over_base(staged, &probe, out)
    }

    /// What a reader sees, given what the layers have.
    #[inline]
    pub(super) fn over_base(
        &self,
        staged: Lookup<()>,
        probe: &Probe<'_>,
        out: Option<&mut Vec<u8>>,
    ) -> Result<Lookup<()>> {
        Ok(match (staged, self.base()) {
            (Lookup::Found(()), _) | (_, None) => staged,
            (Lookup::Absent, Some(base)) if base.get(probe.space, probe.key, out)? => Lookup::Found(()),
            (_, Some(_)) => Lookup::Absent,
        })
    }

    #[inline]
    pub(crate) fn value(&self, space: Space, key: &[u8]) -> Result<Lookup> {
        let mut value = Vec::new();
        Ok(self.get(space, key, Some(&mut value))?.map(|()| value))
    }

    /// The sum of every layer's change to a count.
    pub(crate) fn count(&self, space: Space, key: &[u8]) -> Result<u64> {
        let mut changes = Vec::new();
        self.search(&Probe::new(space, key), Some(&mut changes), |_| false)?;
        self.base().map(|base| base.get(space, key, Some(&mut changes))).transpose()?;
        let sum = changes
            .chunks(size_of::<i64>())
            .try_fold(0_i64, |sum, change| decode_count(change).map(|change| sum.wrapping_add(change)))?;
        u64::try_from(sum).map_err(|_| Error::corrupt("a count is negative"))
    }

    pub(crate) fn pager(&self, space: Space, scan: Scan, deletions: Deletions, values: Values) -> Result<Pager> {
        Ok(Pager::new(self.freeze()?, space, scan, deletions, values))
    }

    pub(crate) fn scan(&self, space: Space, scan: Scan, deletions: Deletions) -> Pages {
        Pages::new(self.pager(space, scan, deletions, Values::Copied), Ok)
    }

    /// Positions a cursor in each layer, for reading about `expected` records.
    pub(super) fn open_merge(&self, plan: &Plan, expected: usize) -> Result<(Merge, Reservation)> {
        let (mut origins, mut bytes) = (Vec::new(), 0);
        for Layer { slot, bound, .. } in self.layers() {
            bytes += match slot.runs() {
                Some(runs) if runs.overlapping(plan.space, &plan.range).is_empty() => continue,
                Some(runs) => runs.cursor_bytes() + size_of::<Cursor>(),
                None => Batch::MEMORY_BYTES,
            };
            origins.push(Origin::Slot(slot.clone(), *bound));
        }
        if let Some(base) = &self.surroundings.base {
            bytes += Batch::MEMORY_BYTES;
            origins.push(Origin::Base(base.clone()));
        }
        let charge = self.budget().reserve(bytes, &self.cancel)?;
        let _passing = self.budget().passing();
        // One more than its share, since a cursor is always one record ahead.
        let share = expected.div_ceil(origins.len().max(1)) + 1;
        let cursors = origins.into_iter().map(|origin| Cursor::open(origin, plan, share)).collect::<Result<_>>()?;
        Ok((Merge::new(cursors, plan.direction), charge))
    }

    /// What `load` gave the last time, unless [`Records::forget_memos`](super::Records::forget_memos) came between.
    #[inline]
    pub(crate) fn memo<T: Any + Send + Sync>(
        &self,
        owner: OwnerId,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(memo) = self.memos.read().get(&owner).and_then(|memo| memo.clone().downcast().ok()) {
            return Ok(memo);
        }
        let memo = Arc::new(load()?);
        let mut memos = self.memos.write();
        if memos.len() >= MOST_MEMOS {
            memos.clear();
        }
        memos.insert(owner, memo.clone());
        Ok(memo)
    }

    pub(super) fn forget_memos(&mut self) {
        (self.memos, self.writing_memo) = (Arc::default(), None);
    }
}
