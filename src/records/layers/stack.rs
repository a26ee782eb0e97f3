//! One reader's layers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::slot::{Contents, Slot};
use super::streak::Streak;
use crate::budget::{Budget, Reservation, Share, note_steps};
use crate::error::Result;
use crate::records::space::{Moment, Space};
use crate::records::spill::{Columns, Gate, LayerRun, RunKind, SpaceSet};
use crate::run::key_prefix;

/// A slot as one reader sees it: up to a moment, and no further.
pub(in crate::records) struct Layer {
    pub slot: Arc<Slot>,
    pub bound: Moment,
    /// Runs never change, so they need no pin, and a spill asks a buffer's writer how far it has come.
    is_pinned: bool,
}

impl Layer {
    #[inline]
    pub(in crate::records) fn pinned(slot: Arc<Slot>, bound: Moment) -> Self {
        note_steps(1);
        let is_pinned = slot.runs().is_none();
        if is_pinned {
            slot.pins.add(bound);
        }
        Self { slot, bound, is_pinned }
    }

    /// For the store that is appending to the slot.
    pub(in crate::records) fn unpinned(slot: Arc<Slot>, bound: Moment) -> Self {
        Self { slot, bound, is_pinned: false }
    }

    #[inline]
    pub(in crate::records) fn unpin(&mut self) {
        if std::mem::take(&mut self.is_pinned) {
            self.slot.pins.remove(self.bound);
        }
    }

    pub(in crate::records) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slot, &other.slot) && self.bound == other.bound
    }
}

impl Clone for Layer {
    #[inline]
    fn clone(&self) -> Self {
        Self::pinned(self.slot.clone(), self.bound)
    }
}

impl Drop for Layer {
    #[inline]
    fn drop(&mut self) {
        self.unpin();
    }
}

/// Adjacent layers that are behind the same gate, or behind none.
pub(in crate::records) struct Band {
    pub gate: Option<Arc<Gate>>,
    pub layers: Range<usize>,
    /// Those that its layers have.
    pub columns: Columns,
    /// The spaces that the gate does not answer for.
    pub ungated: SpaceSet,
    /// Its part of [`Closed::rising`].
    pub rising: Range<usize>,
}

/// The keys that a run of rising keys spans, by their prefixes. A lookup passes hundreds of these in no time.
pub(in crate::records) struct Span {
    space: Space,
    lowest: u64,
    highest: u64,
    pub layer: usize,
}

impl Span {
    fn of(run: &LayerRun, layer: usize) -> Self {
        let [lowest, highest] = [&run.first, &run.last].map(|fence| key_prefix(&fence.bytes()[Space::BYTES..]));
        Self { space: Space::of(run.first.bytes()), lowest, highest, layer }
    }

    #[inline(always)]
    pub(in crate::records) fn may_hold(&self, space: Space, prefix: u64) -> bool {
        (self.space == space) & (self.lowest <= prefix) & (prefix <= self.highest)
    }
}

/// The layers that no longer take writes. The list never changes, so any number of readers share it.
#[derive(Default)]
pub(in crate::records) struct Closed {
    /// Oldest first.
    pub layers: Vec<Layer>,
    /// For each layer, where its gate has its keys. `Columns::NONE` if all of them are in runs of rising keys.
    pub columns: Box<[Columns]>,
    /// Newest first.
    pub rising: Box<[Span]>,
    /// Newest first.
    pub bands: Vec<Band>,
    /// Of lookups that a gate sent to the right run.
    pub streak: Streak,
    /// See [`Closed::note_waste`].
    pub(super) unshared_waste: AtomicU64,
    pub(super) is_calling: AtomicBool,
    _charge: Option<Reservation>,
}

impl Closed {
    /// It neither waits nor fails, so that a rollback can call it.
    pub(in crate::records) fn new(mut layers: Vec<Layer>, budget: &Budget) -> Arc<Self> {
        let (mut bands, mut columns) = (Vec::<Band>::new(), vec![Columns::ALL; layers.len()]);
        let mut rising = Vec::new();
        for (position, layer) in layers.iter().enumerate().rev() {
            let runs = layer.slot.runs();
            let column = runs.and_then(|runs| runs.gate.as_ref());
            let (gate, ungated) = (column.map(|column| &column.gate), runs.map_or(SpaceSet::ALL, |runs| runs.ungated));
            let (all, start) = (runs.map_or(&[][..], |runs| runs.all()), rising.len());
            rising.extend(all.iter().filter(|run| run.kind == RunKind::Rising).map(|run| Span::of(run, position)));
            columns[position] = match runs {
                Some(_) if rising.len() - start == all.len() => Columns::NONE,
                _ => column.map_or(Columns::ALL, |column| column.alone()),
            };
            match bands.last_mut().filter(|band| band.gate.as_ref().map(Arc::as_ptr) == gate.map(Arc::as_ptr)) {
                Some(band) => {
                    (band.layers.start, band.rising.end, band.ungated) =
                        (position, rising.len(), band.ungated.union(ungated));
                    band.columns = band.columns.union(columns[position]);
                }
                None => bands.push(Band {
                    gate: gate.cloned(),
                    layers: position..position + 1,
                    columns: columns[position],
                    ungated,
                    rising: start..rising.len(),
                }),
            }
        }
        layers.shrink_to_fit();
        bands.shrink_to_fit();
        let bytes = size_of::<Self>()
            + layers.len() * (size_of::<Layer>() + size_of::<Columns>())
            + size_of_val(&bands[..])
            + size_of_val(&rising[..])
            + 64;
        Arc::new(Self {
            layers,
            columns: columns.into(),
            rising: rising.into(),
            bands,
            streak: Streak::default(),
            unshared_waste: AtomicU64::new(0),
            is_calling: AtomicBool::new(false),
            _charge: budget.try_reserve_within(bytes, Share::Runs),
        })
    }
}

#[derive(Clone, Default)]
pub(in crate::records) struct Stack {
    /// The newest layer, unless that is closed too. It is never empty.
    pub top: Option<Layer>,
    pub closed: Arc<Closed>,
}

impl Stack {
    /// The last moment that it sees.
    #[inline]
    pub(in crate::records) fn moment(&self) -> Moment {
        self.top.as_ref().or(self.closed.layers.last()).map_or(0, |layer| layer.bound)
    }

    /// Newest first.
    pub(in crate::records) fn layers(&self) -> impl Iterator<Item = &Layer> + Clone {
        self.top.iter().chain(self.closed.layers.iter().rev())
    }

    pub(in crate::records) fn has_spilled(&self) -> bool {
        self.closed.layers.iter().chain(&self.top).any(|layer| layer.slot.runs().is_some())
    }

    /// Every space that may have been written, with about how many keys. Rolled-back keys may count.
    pub(in crate::records) fn key_counts(&self) -> Result<BTreeMap<Space, u64>> {
        let mut spaces = BTreeMap::new();
        let mut add = |space, keys| *spaces.entry(space).or_default() += keys;
        for layer in self.layers() {
            match layer.slot.contents() {
                Contents::Buffer(buffer) => buffer.lanes().for_each(|(_, lane)| add(lane.space, lane.keys.into())),
                Contents::Runs(runs) => runs.for_each_space(&mut add)?,
            }
        }
        Ok(spaces)
    }

    /// Panics unless the layers follow one another without a gap.
    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(in crate::records) fn check_invariants(&self) {
        let mut moment = 0;
        for Layer { slot, bound, .. } in self.closed.layers.iter().chain(&self.top) {
            assert!(slot.start == moment && *bound > moment, "a layer from {} to {bound} after {moment}", slot.start);
            assert!(slot.with_buffer(|buffer| *bound <= buffer.end()).unwrap_or(true), "a layer outruns its buffer");
            moment = *bound;
        }
    }
}
