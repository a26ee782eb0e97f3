//! What a reader sees: layers from newest to oldest, and perhaps a database below them.
//!
//! A store's own view follows its history. A snapshot's or a scan's is [`Frozen`]: it has a copy of the stack, which
//! costs one pointer and one pin. Over a database, a view asks that only where its layers know nothing:
//!
//! ```text
//!             a          b          c
//! layers      found      deleted    absent
//! database    not asked  not asked  found
//! the view    found      absent     found          without a database: found, deleted, absent
//! ```

mod base;
mod cuts;
mod estimate;
mod family;
mod many;
mod memos;
mod portions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use self::base::Base;
pub(crate) use self::cuts::Cut;
pub use self::estimate::Estimate;
pub(crate) use self::family::{Family, StoreId};
pub(crate) use self::memos::Memo;
use self::memos::Memos;
use super::change::Lookup;
use super::committed::{CommittedLayers, Sources};
use super::cursor::Origin;
use super::history::{Gap, Gaps, History, Standpoint};
use super::layers::{Layer, Stack};
use super::lookup::{Ceilings, Probe};
use super::space::{Moment, OwnerId, Space, SpaceKind, sum_of_changes};
use crate::budget::sync::Mutex;
use crate::budget::{Budget, CancelToken, Purpose, Reservation, Tenancy};
use crate::error::{Error, Result};
use crate::run::Direction;

/// A frozen view's own size, with its pin and the handle around it.
const VIEW_BYTES: usize = 512;

/// A stack that stays as it is.
pub(super) struct Frozen {
    pub stack: Stack,
    standpoint: Standpoint,
    /// The store that it came from, and that store's branch then.
    origin: Option<(Arc<History>, u64)>,
    /// Those that the store could not take.
    gaps: Mutex<Gaps>,
}

impl Frozen {
    /// Its own layers and then the `committed` ones, newest first.
    pub(super) fn origins<'a>(&'a self, committed: Option<&'a CommittedLayers>) -> impl Iterator<Item = Origin> {
        self.stack.layers().map(Origin::of).chain(committed.into_iter().flat_map(CommittedLayers::origins))
    }

    /// The gap that holds `flat_key`, if one is known.
    #[inline]
    pub(super) fn gap_around(&self, flat_key: &[u8], direction: Direction) -> Option<Gap> {
        let shared = self.origin.as_ref().and_then(|(history, branch)| {
            let state = Some(history.state.read()).filter(|state| state.branch == *branch)?;
            state.gaps.around(flat_key, direction, self.standpoint)
        });
        shared.or_else(|| self.gaps.lock().around(flat_key, direction, self.standpoint))
    }

    pub(super) fn note_gap(&self, gap: Gap, budget: &Budget) {
        let gap = Gap { merges: self.standpoint.merges, ..gap };
        if !self
            .origin
            .as_ref()
            .is_some_and(|(history, branch)| history.note_gap(&gap, *branch, self.standpoint.moment))
        {
            self.gaps.lock().note(gap, budget);
        }
    }
}

enum Source {
    Live(Arc<History>),
    Frozen(Arc<Frozen>),
}

/// What a store shares with all its views.
struct Surroundings {
    family: Arc<Family>,
    base: Option<Arc<dyn Base>>,
    /// Once set, it stays so.
    has_hiding_cuts: AtomicBool,
    tenancy: Tenancy,
}

pub(crate) struct View {
    source: Source,
    pub(super) ceilings: Ceilings,
    memos: Arc<Memos>,
    /// The memos that the store last wrote with, at hand without a lock or a count.
    pub(super) writing_memos: Vec<(OwnerId, Arc<dyn Memo>)>,
    pub(crate) cancel: CancelToken,
    _charge: Option<Reservation>,
    /// Last, so that the layers are gone when the tenancy ends.
    surroundings: Arc<Surroundings>,
}

impl View {
    pub(super) fn of_new_store(history: Arc<History>, family: Arc<Family>, base: Option<Arc<dyn Base>>) -> Self {
        Self {
            surroundings: Arc::new(Surroundings {
                family,
                base,
                has_hiding_cuts: false.into(),
                tenancy: Tenancy::new(history.budget()),
            }),
            source: Source::Live(history),
            ceilings: Ceilings::default(),
            memos: Arc::default(),
            writing_memos: Vec::new(),
            cancel: CancelToken::new(),
            _charge: None,
        }
    }

    fn with_source(&self, source: Source, cancel: CancelToken, _charge: Option<Reservation>) -> Self {
        let (memos, surroundings) = (self.memos.clone(), self.surroundings.clone());
        Self { source, ceilings: Ceilings::UNKNOWN, memos, writing_memos: Vec::new(), cancel, _charge, surroundings }
    }

    pub(super) fn of_fork(&self, history: Arc<History>) -> Self {
        Self { ceilings: self.ceilings.clone(), ..self.with_source(Source::Live(history), CancelToken::new(), None) }
    }

    /// Its stack, as that is now.
    pub(super) fn frozen(&self) -> Arc<Frozen> {
        match &self.source {
            Source::Frozen(frozen) => frozen.clone(),
            Source::Live(history) => {
                let state = history.state.read();
                let (standpoint, origin) = (state.standpoint(), Some((history.clone(), state.branch)));
                Arc::new(Frozen { stack: state.stack.clone(), standpoint, origin, gaps: Mutex::default() })
            }
        }
    }

    fn freeze_for(&self, purpose: Purpose, cancel: CancelToken) -> Result<Self> {
        let charge = self.budget().reserve_for(purpose, VIEW_BYTES, &self.cancel)?;
        Ok(self.with_source(Source::Frozen(self.frozen()), cancel, Some(charge)))
    }

    pub(super) fn for_snapshot(&self) -> Result<Self> {
        self.freeze_for(Purpose::Handle, CancelToken::new())
    }

    /// A snapshot over `base`, which holds the same records as this view's own. It has memorized nothing.
    pub(crate) fn snapshot_over(&self, base: Arc<dyn Base>) -> Result<Self> {
        Ok(Self { surroundings: self.surroundings_with(Some(base)), memos: Arc::default(), ..self.for_snapshot()? })
    }

    fn surroundings_with(&self, base: Option<Arc<dyn Base>>) -> Arc<Surroundings> {
        let (family, has_hiding_cuts) = (self.family().clone(), self.may_hide_keys().into());
        Arc::new(Surroundings { family, base, has_hiding_cuts, tenancy: Tenancy::new(self.budget()) })
    }

    /// A view that stays as this one is now, for one scan or commit. Constant time.
    pub(crate) fn freeze(&self) -> Result<Self> {
        self.freeze_for(Purpose::Reader, self.cancel.clone())
    }

    /// A frozen view of the layers alone.
    pub(crate) fn freeze_without_base(&self) -> Result<Self> {
        let _charge = Some(self.budget().reserve_for(Purpose::Reader, VIEW_BYTES, &self.cancel)?);
        let (stack, standpoint) = match &self.source {
            Source::Frozen(frozen) => (frozen.stack.clone(), frozen.standpoint),
            Source::Live(history) => {
                let state = history.state.read();
                (state.stack.clone(), state.standpoint())
            }
        };
        Ok(Self {
            // What is missing with the database may not be without it, so the store's gaps do not hold here.
            source: Source::Frozen(Arc::new(Frozen { stack, standpoint, origin: None, gaps: Mutex::default() })),
            ceilings: Ceilings::UNKNOWN,
            memos: Arc::default(),
            writing_memos: Vec::new(),
            cancel: self.cancel.clone(),
            _charge,
            surroundings: self.surroundings_with(None),
        })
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

    /// Whether what its scans cover is validated at a commit.
    pub(crate) fn notes_scans(&self) -> bool {
        self.base().is_some_and(Base::notes_scans)
    }

    /// Its own layers, for a commit to write. The view must be frozen, and outlive them.
    pub(crate) fn sources(&self) -> Sources {
        Sources::staged(&self.frozen().stack, self.budget())
    }

    /// `read` must neither reserve memory nor call the base.
    #[inline(always)]
    fn with_stack<T>(&self, read: impl FnOnce(&Stack) -> T) -> T {
        let state;
        read(match &self.source {
            Source::Live(history) => {
                state = history.state.read();
                &state.stack
            }
            Source::Frozen(frozen) => &frozen.stack,
        })
    }

    /// Changes at each rollback. `None` for a view that is frozen.
    pub(crate) fn branch(&self) -> Option<u64> {
        if let Source::Live(history) = &self.source { Some(history.state.read().branch) } else { None }
    }

    /// As [`View::with_stack`], for a read that may call for a merge.
    #[inline(always)]
    fn search<T>(&self, read: impl FnOnce(&Stack) -> Result<T>) -> Result<T> {
        let (found, is_calling) = self.with_stack(|stack| (read(stack), stack.closed.calls_for_merge()));
        if is_calling {
            self.call_for_merge()?;
        }
        found
    }

    /// A frozen view keeps its layers, but its store's next views gain. It comes with no lock held.
    #[cold]
    pub(super) fn call_for_merge(&self) -> Result<()> {
        match &self.source {
            Source::Live(history) => history.merge_for_reads(&self.cancel),
            Source::Frozen(frozen) => {
                frozen.origin.iter().try_for_each(|(history, _)| history.merge_for_reads(&self.cancel))
            }
        }
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.with_stack(Stack::has_spilled)
    }

    /// What its own layers take, in memory and on disk.
    pub(crate) fn size_bytes(&self) -> u64 {
        let bytes =
            |layer: &Layer| layer.slot.runs().map_or(layer.slot.buffer_bytes() as u64, |runs| runs.stored_bytes);
        self.with_stack(|stack| stack.layers().map(bytes).sum())
    }

    /// Every space that may have been written and was not retired since, with about how many keys.
    pub(crate) fn written_spaces(&self) -> Result<BTreeMap<Space, u64>> {
        let stack = &self.frozen().stack;
        let mut spaces = stack.key_counts()?;
        if spaces.remove(&Space::RETIRED).is_some() {
            for space in spaces.keys().copied().collect::<Vec<_>>() {
                if stack.is_retired(space, Moment::MAX)? {
                    spaces.remove(&space);
                }
            }
        }
        Ok(spaces)
    }

    #[inline]
    fn is_above_layers(&self, space: Space, key: &[u8]) -> bool {
        space.kind() == SpaceKind::Values && self.ceilings.is_below(space, key)
    }

    /// Appends the value to `out`, if there is one of each.
    #[inline]
    pub(crate) fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        match self.is_above_layers(space, key) {
            true => self.over_base(Lookup::Absent, space, key, out),
            false => self.look_up(&Probe::new(space, key), out),
        }
    }

    pub(super) fn look_up(&self, probe: &Probe<'_>, mut out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        let staged = self.search(|stack| stack.get(probe, Moment::MAX, out.as_deref_mut()))?;
        self.over_base(staged, probe.space, probe.key, out)
    }

    /// What a reader sees, given what the layers have.
    #[inline]
    fn over_base(&self, staged: Lookup<()>, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        Ok(match (staged, self.base()) {
            (Lookup::Found(()), _) | (_, None) => staged,
            (Lookup::Absent, Some(base)) if !self.is_cut(space, key)? && base.get(space, key, out)? => {
                Lookup::Found(())
            }
            (_, Some(_)) => Lookup::Absent,
        })
    }

    #[inline]
    pub(crate) fn value(&self, space: Space, key: &[u8]) -> Result<Lookup> {
        let mut value = Vec::new();
        Ok(self.get(space, key, Some(&mut value))?.map(|()| value))
    }

    /// Of a space that is never committed.
    pub(crate) fn staged_value(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        let found = self.with_stack(|stack| stack.get(&Probe::new(space, key), Moment::MAX, Some(&mut value)))?;
        Ok(found.found().map(|()| value))
    }

    /// The sum of every layer's change to a count.
    pub(crate) fn count(&self, space: Space, key: &[u8]) -> Result<u64> {
        let mut changes = Vec::new();
        self.search(|stack| stack.append_all_values(&Probe::new(space, key), &mut changes))?;
        self.base().map(|base| base.get(space, key, Some(&mut changes))).transpose()?;
        as_count(sum_of_changes(&changes)?)
    }

    /// What its own layers add to the count under the empty key.
    pub(crate) fn staged_change(&self, space: Space) -> Result<i64> {
        let mut changes = Vec::new();
        self.with_stack(|stack| stack.append_all_values(&Probe::new(space, &[]), &mut changes))?;
        sum_of_changes(&changes)
    }

    /// What `load` gave the last time, unless [`Records::forget_memos`](super::Records::forget_memos) came between.
    #[inline]
    pub(crate) fn memo<T: Memo>(&self, owner: OwnerId, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.memos.get(owner, self.budget(), load)
    }

    pub(super) fn forget_memos(&mut self) {
        (self.memos, self.writing_memos) = (Arc::default(), Vec::new());
    }
}

fn as_count(sum: i64) -> Result<u64> {
    u64::try_from(sum).map_err(|_| Error::corrupt("a count is negative"))
}
