//! The runs that hold one layer once it has left memory.

use std::ops::Range;
use std::sync::Arc;

use super::gate::GateColumn;
use super::{KeyRange, Lookup, Probe, Seq, Space};
use crate::budget::{Reservation, note_steps};
use crate::error::Result;
use crate::run::{Block, Run, ValueKind};

/// What a run costs in memory, with short bounds, beside what it caches.
pub(super) const RUN_BYTES: usize = 640;

/// A run that covers a range of keys in one space.
pub(super) struct SpilledRun {
    pub run: Run,
    pub space: Space,
    /// The moment that the run calls age 0.
    pub newest: Seq,
    /// When its first and last versions took effect.
    pub earliest: Seq,
    pub latest: Seq,
    pub has_own_file: bool,
    /// Has all its keys, if there is one.
    pub gate: Option<GateColumn>,
    pub charge: Reservation,
}

impl SpilledRun {
    #[inline]
    pub(super) fn age_at(&self, bound: Seq) -> u64 {
        self.newest.saturating_sub(bound)
    }

    /// Looks in the run's blocks, without asking its filter.
    pub(super) fn read(&self, key: &[u8], bound: Seq, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        let mut block = Block::with_capacity(self.run.layout().cursor_bytes);
        Ok(match self.run.find(key, self.age_at(bound), &mut block)? {
            None => Lookup::Absent,
            Some(entry) if entry.kind == ValueKind::Deleted => Lookup::Deleted,
            Some(entry) => Lookup::Found(out.map_or(Ok(()), |out| self.run.append_value(&block, &entry, out))?),
        })
    }

    pub(super) fn first_key(&self) -> &[u8] {
        &self.run.layout().first_key
    }

    pub(super) fn last_key(&self) -> &[u8] {
        &self.run.layout().last_key
    }
}

/// Runs that do not overlap, ordered by space and key.
pub(super) struct RunSet {
    runs: Box<[Arc<SpilledRun>]>,
    cursor_bytes: usize,
}

impl RunSet {
    pub(super) fn new(mut runs: Vec<Arc<SpilledRun>>) -> Self {
        runs.sort_by(|left, right| (left.space, left.first_key()).cmp(&(right.space, right.first_key())));
        let cursor_bytes = runs.iter().map(|run| run.run.layout().cursor_bytes).max().unwrap_or(0);
        Self { runs: runs.into(), cursor_bytes }
    }

    #[inline]
    pub(super) fn all(&self) -> &[Arc<SpilledRun>] {
        &self.runs
    }

    /// The most that a cursor over these runs holds.
    pub(super) fn cursor_bytes(&self) -> usize {
        self.cursor_bytes
    }

    /// The positions of the runs that may hold keys of `range`.
    pub(super) fn overlapping(&self, space: Space, range: &KeyRange) -> Range<usize> {
        let start = self
            .runs
            .partition_point(|run| run.space < space || (run.space == space && range.starts_after(run.last_key())));
        let len = self.runs[start..].partition_point(|run| run.space == space && range.ends_after(run.first_key()));
        start..start + len
    }

    pub(super) fn by_space(&self) -> impl Iterator<Item = (Space, &[Arc<SpilledRun>])> {
        self.runs.chunk_by(|left, right| left.space == right.space).map(|runs| (runs[0].space, runs))
    }

    /// The one run that can hold the key.
    #[inline]
    fn candidate(&self, probe: &Probe<'_>) -> Option<&SpilledRun> {
        note_steps(1);
        let is_below = |run: &Arc<SpilledRun>| (run.space, run.last_key()) < (probe.space, probe.key);
        let run = self.runs.get(self.runs.partition_point(is_below))?;
        (run.space == probe.space && run.first_key() <= probe.key).then_some(run)
    }

    #[inline]
    pub(super) fn prefetch(&self, probe: &Probe<'_>) {
        match self.candidate(probe) {
            Some(SpilledRun { gate: Some(column), .. }) => column.gate.prefetch(probe.filter_hash()),
            Some(run) => run.run.filter_hint().prefetch(probe.filter_hash()),
            None => {}
        }
    }

    #[inline]
    pub(super) fn get(&self, probe: &Probe<'_>, bound: Seq, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        let is_admitted = |run: &&SpilledRun| run.gate.as_ref().is_none_or(|gate| gate.admits(probe.filter_hash()));
        match self.candidate(probe).filter(is_admitted) {
            Some(run) if run.run.may_contain(probe.filter_hash())? => run.read(probe.key, bound, out),
            _ => Ok(Lookup::Absent),
        }
    }
}
