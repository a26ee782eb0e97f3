//! The runs that hold one layer once it has left memory.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::gate::GateColumn;
use crate::budget::{Reservation, note_steps};
use crate::error::Result;
use crate::records::space::{Moment, Space};
use crate::run::{BlockCursor, BlockWalk, Direction, Run, Sight, key_prefix, wide_key_prefix};

/// What a run costs in memory beside what it caches, with its file and its share of a slot. It is the same for any
/// number of spaces and any length of keys.
pub(in crate::records) const RUN_BYTES: usize = 640;

/// A run's first or last flat key. A spill keeps only the first bytes of a long one.
#[derive(Clone)]
pub(in crate::records) struct Fence {
    bytes: [u8; Self::BYTES],
    len: u8,
    /// All of a key that `bytes` cannot hold.
    long: Option<Arc<[u8]>>,
}

impl Fence {
    const BYTES: usize = 39;

    pub(super) fn new(flat_key: &[u8]) -> Self {
        let (mut bytes, len) = ([0; Self::BYTES], flat_key.len().min(Self::BYTES));
        bytes[..len].copy_from_slice(&flat_key[..len]);
        Self { bytes, len: len as u8, long: None }
    }

    pub(in crate::records) fn whole(flat_key: &[u8]) -> Self {
        Self { long: (flat_key.len() >= Self::BYTES).then(|| flat_key.into()), ..Self::new(flat_key) }
    }

    #[inline]
    pub(in crate::records) fn bytes(&self) -> &[u8] {
        self.long.as_deref().unwrap_or(&self.bytes[..self.len.into()])
    }

    pub(in crate::records) fn is_whole_key(&self) -> bool {
        usize::from(self.len) < Self::BYTES || self.long.is_some()
    }

    /// The order of the fence's key against `flat_key`. It is `Equal` too where the fence is too short to tell.
    #[inline]
    pub(in crate::records) fn order(&self, flat_key: &[u8]) -> Ordering {
        let compared = if self.long.is_some() { flat_key.len() } else { flat_key.len().min(Self::BYTES) };
        let rest = || self.bytes().cmp(&flat_key[..compared]);
        wide_key_prefix(&self.bytes).cmp(&wide_key_prefix(flat_key)).then_with(rest)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::records) enum RunKind {
    /// Any number of spaces.
    Shared,
    /// Many keys of one space, which came mostly in order. It stands outside its layer's gate.
    Rising,
}

/// A run as one layer has it: in a spill file of its own, or in a database.
pub(in crate::records) struct LayerRun {
    pub first: Fence,
    pub last: Fence,
    pub run: Arc<Run>,
    /// Set if the run has keys outside the fences too, which are no longer part of the layer: about which of its bytes
    /// still are. Only in a database.
    pub clip: Option<Range<u64>>,
    pub spaces: SpaceSet,
    pub kind: RunKind,
    /// The moment that the run calls age 0.
    pub newest: Moment,
    /// When its first and last versions took effect.
    pub earliest: Moment,
    pub latest: Moment,
    /// Whether any key has more than one.
    pub has_old_versions: bool,
    pub _charge: Option<Reservation>,
}

impl LayerRun {
    #[inline]
    pub(in crate::records) fn age_at(&self, bound: Moment) -> u64 {
        self.newest.saturating_sub(bound)
    }

    /// Moves to the first entry that a walk from the flat key `edge` meets, also outside the fences.
    pub(in crate::records) fn seek(
        &self,
        (edge, direction): (&[u8], Direction),
        blocks: &mut BlockCursor,
        walk: &mut BlockWalk,
    ) -> Result<()> {
        blocks.seek(&self.run, edge, &mut walk.block)?;
        walk.seek(edge, direction)?;
        while !walk.advance(Sight::EVERYTHING)? {
            if !blocks.step(&self.run, direction, Sight::EVERYTHING, &mut walk.block)? {
                return Err(crate::Error::corrupt("a run ends before its last key"));
            }
            walk.rewind(direction);
        }
        Ok(())
    }

    /// Visits each space with about its number of keys. Together they are at least the run's.
    fn for_each_space(&self, visit: &mut impl FnMut(Space, u64)) -> Result<()> {
        let (layout, mut space) = (self.run.layout(), Space::of(self.first.bytes()));
        let (mut blocks, mut walk, mut passed_keys) = (BlockCursor::default(), BlockWalk::default(), 0.0);
        while space < Space::of(self.last.bytes()) {
            self.seek((&space.flat_end(), Direction::Forward), &mut blocks, &mut walk)?;
            let passed_blocks = blocks.block_number() as f64 + walk.passed_fraction();
            let keys = passed_blocks / layout.data_blocks as f64 * layout.keys as f64;
            visit(space, (keys - passed_keys).ceil() as u64);
            (space, passed_keys) = (Space::of(walk.key()), keys);
        }
        visit(space, (layout.keys as f64 - passed_keys).ceil() as u64);
        Ok(())
    }
}

/// A set of spaces that errs by holding too many.
#[derive(Clone, Copy, Default)]
pub(in crate::records) struct SpaceSet(pub u64);

impl SpaceSet {
    pub(in crate::records) const ALL: Self = Self(u64::MAX);

    #[inline]
    pub(super) fn of(space: Space) -> Self {
        Self(1 << (space.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58))
    }

    pub(in crate::records) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(in crate::records) fn may_hold(self, space: Space) -> bool {
        self.0 & Self::of(space).0 != 0
    }
}

/// Runs that do not overlap, in the order of their flat keys.
pub(in crate::records) struct RunSet {
    runs: Box<[Arc<LayerRun>]>,
    /// The wide prefixes of each run's fences, side by side so that a search follows no pointer.
    prefixes: Box<[[u128; 2]]>,
    spaces: SpaceSet,
    /// Has every filtered key outside the `ungated` spaces.
    pub gate: Option<GateColumn>,
    pub ungated: SpaceSet,
    /// The most that a cursor over these runs holds.
    pub cursor_bytes: usize,
    pub stored_bytes: u64,
    pub keys: u64,
}

impl RunSet {
    pub(in crate::records) fn new(runs: Vec<Arc<LayerRun>>, gate: Option<GateColumn>) -> Self {
        let layouts = || runs.iter().map(|run| run.run.layout());
        let rising = runs.iter().filter(|run| run.kind == RunKind::Rising);
        let rising = rising.map(|run| SpaceSet::of(Space::of(run.first.bytes()))).fold(SpaceSet(0), SpaceSet::union);
        Self {
            ungated: if gate.is_some() { rising } else { SpaceSet::ALL },
            gate,
            cursor_bytes: runs.iter().map(|run| run.run.cursor_bytes()).max().unwrap_or(0),
            stored_bytes: layouts().map(|layout| layout.stored_bytes).sum(),
            keys: layouts().map(|layout| layout.keys).sum(),
            prefixes: runs
                .iter()
                .map(|run| [&run.first, &run.last].map(|fence| wide_key_prefix(&fence.bytes)))
                .collect(),
            spaces: runs.iter().map(|run| run.spaces).fold(SpaceSet(0), SpaceSet::union),
            runs: runs.into(),
        }
    }

    /// False only after a bug, or for the runs of a file whose catalog lies about them.
    pub(in crate::records) fn is_in_order(&self) -> bool {
        self.runs.is_sorted_by(|lower, upper| lower.last.bytes() <= upper.first.bytes())
    }

    #[inline]
    pub(in crate::records) fn all(&self) -> &[Arc<LayerRun>] {
        &self.runs
    }

    /// The positions of the runs that may hold flat keys from `lowest` to `highest`.
    #[inline]
    pub(in crate::records) fn overlapping(&self, lowest: &[u8], highest: &[u8]) -> Range<usize> {
        note_steps(1);
        let start = self.runs.partition_point(|run| run.last.order(lowest).is_lt());
        start..start + self.runs[start..].partition_point(|run| run.first.order(highest).is_le())
    }

    /// Whether any run may hold keys of `space` from `lowest` to `highest`, which are flat.
    #[inline]
    pub(in crate::records) fn may_hold(&self, space: Space, lowest: &[u8], highest: &[u8]) -> bool {
        self.runs[self.overlapping(lowest, highest)].iter().any(|run| run.spaces.may_hold(space))
    }

    /// False for most keys that lie outside all runs, at less cost than making the flat key.
    #[inline]
    pub(in crate::records) fn may_span(&self, space: Space, key: &[u8]) -> bool {
        self.spaces.may_hold(space) && !self.near(u128::from(space.0) << 64 | u128::from(key_prefix(key))).is_empty()
    }

    /// The runs that span a flat key, as far as its wide prefix tells.
    #[inline]
    fn near(&self, prefix: u128) -> &[Arc<LayerRun>] {
        let start = self.prefixes.partition_point(|&[_, last]| last < prefix);
        let is_alone = self.prefixes.get(start + 1).is_none_or(|&[first, _]| first > prefix);
        let rest = &self.prefixes[start..if is_alone { self.runs.len().min(start + 1) } else { self.runs.len() }];
        &self.runs[start..start + rest.partition_point(|&[first, _]| first <= prefix)]
    }

    /// The runs in which a reader at `bound` may find `flat_key`. Only a long key can have more than one.
    #[inline]
    pub(in crate::records) fn candidates<'a>(
        &'a self,
        flat_key: &[u8],
        bound: Moment,
    ) -> impl Iterator<Item = &'a LayerRun> {
        note_steps(1);
        let near = self.near(wide_key_prefix(flat_key));
        let from = near[near.partition_point(|run| run.last.order(flat_key).is_lt())..].iter();
        from.take_while(|run| run.first.order(flat_key).is_le())
            .map(Arc::as_ref)
            .filter(move |run| run.earliest <= bound)
    }

    /// Visits each space with about its number of keys. A space may come more than once.
    pub(in crate::records) fn for_each_space(&self, mut visit: impl FnMut(Space, u64)) -> Result<()> {
        self.runs.iter().try_for_each(|run| run.for_each_space(&mut visit))
    }
}
