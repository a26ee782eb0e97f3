//! A layer whose runs lie in a database's file.
//!
//! It is a list of *pieces*. A piece is a whole run, or what is left of one that a merge or a range deletion has
//! *clipped*: the run stays as it is on the disk, and the piece has a new first or last key.

use std::sync::Arc;

use crate::budget::{Budget, Share};
use crate::error::Result;
use crate::records::cursor::Origin;
use crate::records::layers::Slot;
use crate::records::space::{Moment, Space};
use crate::records::spill::{Fence, LayerRun, RUN_BYTES, RunKind, RunSet, SpaceSet};
use crate::run::{BlockCursor, BlockWalk, Direction, Run};

#[derive(Clone)]
pub(crate) struct StoredLayer {
    pub(super) slot: Arc<Slot>,
    /// Whether a merge into the layer below has begun, and has yet to take these runs.
    pub is_draining: bool,
}

impl StoredLayer {
    /// `None` if there are no runs.
    pub(super) fn new(runs: Vec<Arc<LayerRun>>, is_draining: bool, budget: &Budget) -> Option<Self> {
        (!runs.is_empty()).then(|| Self { slot: Slot::on_disk(budget, 0, RunSet::new(runs, None)), is_draining })
    }

    /// One layer with the runs of several, which hold no key in common and come in order.
    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>, budget: &Budget) -> Option<Self> {
        Self::new(parts.into_iter().flat_map(|part| part.pieces().to_vec()).collect(), false, budget)
    }

    pub(super) fn run_set(&self) -> &RunSet {
        self.slot.runs().expect("a stored layer is made of runs")
    }

    pub(super) fn pieces(&self) -> &[Arc<LayerRun>] {
        self.run_set().all()
    }

    /// A run of which the layer has several pieces comes once for each.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.pieces().iter().map(|piece| &piece.run)
    }

    /// Without what has been clipped off its runs.
    pub(crate) fn bytes(&self) -> u64 {
        self.pieces().iter().map(|piece| piece.bytes()).sum()
    }

    pub(super) fn origin(&self) -> Origin {
        Origin::Committed(self.slot.clone(), Moment::MAX)
    }

    fn with_pieces(&self, pieces: impl Iterator<Item = Arc<LayerRun>>, budget: &Budget) -> Option<Self> {
        Self::new(pieces.collect(), self.is_draining, budget)
    }

    /// A layer that one commit wrote, once that commit has its moment.
    pub(crate) fn at(&self, moment: Moment, budget: &Budget) -> Option<Self> {
        let dated = |piece: &Arc<LayerRun>| LayerRun { newest: moment, latest: moment, ..piece.copy(budget) };
        self.with_pieces(self.pieces().iter().map(dated).map(Arc::new), budget)
    }

    /// The same records, with `new` in the place of the run `old`, of which it is a copy.
    pub(crate) fn with_moved(&self, old: &Arc<Run>, new: &Arc<Run>, budget: &Budget) -> Option<Self> {
        let moved = |piece: &Arc<LayerRun>| match Arc::ptr_eq(&piece.run, old) {
            true => Arc::new(LayerRun { run: new.clone(), ..piece.copy(budget) }),
            false => piece.clone(),
        };
        self.with_pieces(self.pieces().iter().map(moved), budget)
    }

    /// Without the flat keys from `start` up to `end`. No run is written: those at the edges are clipped.
    pub(super) fn without_keys(&self, [start, end]: [&[u8]; 2], budget: &Budget) -> Result<Option<Self>> {
        let (met, pieces) = (self.run_set().overlapping(start, end), self.pieces());
        let (mut kept, mut blocks, mut walk) =
            (pieces[..met.start].to_vec(), BlockCursor::default(), BlockWalk::default());
        for piece in &pieces[met.clone()] {
            let (first, last) = (piece.first.bytes(), piece.last.bytes());
            if first < start {
                piece.seek((start, Direction::Reverse), &mut blocks, &mut walk)?;
                kept.push(piece.clipped([first, walk.key()], budget)?);
            }
            if last >= end {
                piece.seek((end, Direction::Forward), &mut blocks, &mut walk)?;
                kept.push(piece.clipped([walk.key(), last], budget)?);
            }
        }
        Ok(self.with_pieces(kept.into_iter().chain(pieces[met.end..].iter().cloned()), budget))
    }

    /// Without the runs that hold nothing but dead spaces. `are_dead` answers for all from one space to another.
    pub(crate) fn without_dead(
        &self,
        are_dead: &dyn Fn(Space, Space) -> Result<bool>,
        budget: &Budget,
    ) -> Result<Option<Self>> {
        let mut live = Vec::new();
        for piece in self.pieces() {
            if !are_dead(Space::of(piece.first.bytes()), Space::of(piece.last.bytes()))? {
                live.push(piece.clone());
            }
        }
        let is_same = live.len() == self.pieces().len();
        Ok(if is_same { Some(self.clone()) } else { self.with_pieces(live.into_iter(), budget) })
    }
}

impl LayerRun {
    /// A run that was written before this opening, and so before any transaction that is open.
    pub(super) fn reopened(run: Arc<Run>, [first, last]: [Fence; 2], spaces: SpaceSet, budget: &Budget) -> Self {
        let _charge = budget.try_reserve_within(RUN_BYTES + first.bytes().len() + last.bytes().len(), Share::Runs);
        let (kind, clip) = (RunKind::Shared, None);
        Self {
            first,
            last,
            run,
            clip,
            spaces,
            kind,
            newest: 0,
            earliest: 0,
            latest: 0,
            has_old_versions: false,
            _charge,
        }
    }

    fn copy(&self, budget: &Budget) -> Self {
        let copy = Self::reopened(self.run.clone(), [self.first.clone(), self.last.clone()], self.spaces, budget);
        Self { clip: self.clip.clone(), newest: self.newest, latest: self.latest, ..copy }
    }

    /// The part from one of its flat keys to another.
    pub(super) fn clipped(&self, [first, last]: [&[u8]; 2], budget: &Budget) -> Result<Arc<Self>> {
        let span = self.span();
        let offset_of = |key, fence: &Fence, own| if key == fence.bytes() { Ok(own) } else { self.run.offset_of(key) };
        let (start, end) = (offset_of(first, &self.first, span.start)?, offset_of(last, &self.last, span.end)?);
        let (first, last, clip) = (Fence::whole(first), Fence::whole(last), Some(start..end.max(start + 1)));
        Ok(Arc::new(Self { first, last, clip, ..self.copy(budget) }))
    }

    /// About which bytes of the run belong to the layer.
    pub(in crate::records) fn span(&self) -> std::ops::Range<u64> {
        self.clip.clone().unwrap_or(0..self.run.layout().stored_bytes)
    }

    pub(in crate::records) fn bytes(&self) -> u64 {
        self.span().end.saturating_sub(self.span().start)
    }

    /// About how many keys lie in so many of its bytes.
    pub(in crate::records) fn keys_in(&self, bytes: u64) -> u64 {
        let layout = self.run.layout();
        (layout.keys as f64 * bytes as f64 / layout.stored_bytes.max(1) as f64).ceil() as u64
    }
}
