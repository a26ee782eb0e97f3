//! What has changed between two moments of a database, which is what validation asks.
//!
//! A key has changed if it was given a value after the earlier moment, or had one then and has none now. Only the
//! layers with newer records are asked, unless a cut or a merge has since removed keys without a trace. So the
//! answer does not depend on which merges have run.

use std::ops::ControlFlow::{self, Break, Continue};

use super::layers::{CommittedLayers, walk};
use crate::error::Result;
use crate::records::cursor::Origin;
use crate::records::layers::Contents;
use crate::records::lookup::Probe;
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind};
use crate::records::spill::{LayerRun, RunSet, Value};
use crate::run::ValueKind;

/// The runs that may have records of `space` from after `moment`.
fn newer_runs(runs: &RunSet, space: Space, moment: Moment) -> impl Iterator<Item = &LayerRun> {
    let runs = runs.all()[runs.overlapping(&space.flatten(&[]), &space.flat_end())].iter().map(AsRef::as_ref);
    runs.filter(move |run| run.latest > moment && run.spaces.may_hold(space))
}

/// One space at two moments.
pub(crate) struct Since<'a> {
    space: Space,
    then: &'a CommittedLayers,
    now: &'a CommittedLayers,
    /// The lowest stored layer that has newer records.
    oldest: usize,
    /// At least how many keys must be passed to find all changes, or `None` if there is none.
    work: Option<u64>,
}

impl CommittedLayers {
    pub(crate) fn since<'a>(&'a self, then: &'a Self, space: Space) -> Since<'a> {
        let keys_in = |runs| newer_runs(runs, space, then.moment).map(|run| run.keys_in(run.bytes())).sum::<u64>();
        let (mut keys, mut oldest) = (0, self.stored.len());
        for layer in self.logged.iter().filter(|layer| layer.bound > then.moment) {
            keys += match layer.slot.contents() {
                Contents::Buffer(buffer) => buffer.keys_in(space),
                Contents::Runs(runs) => keys_in(runs),
            };
        }
        for (position, layer) in self.stored.iter().enumerate() {
            let newer = keys_in(layer.run_set());
            (keys, oldest) = (keys + newer, if newer > 0 { oldest.min(position) } else { oldest });
        }
        // A merge drops a count that has come back to zero, and does not say so.
        let has_forgotten = self.forgotten > then.moment
            || space.kind() == SpaceKind::Counts && self.moment > then.moment
            || self.recent_cuts.since(&then.recent_cuts).any(|(cut_space, _)| cut_space == space);
        let (oldest, work) =
            if has_forgotten { (0, Some(u64::MAX)) } else { (oldest, Some(keys).filter(|&keys| keys > 0)) };
        Since { space, then, now: self, oldest, work }
    }
}

impl Since<'_> {
    /// At least how many keys [`Since::for_each_change`] passes in the whole space, or `None` if nothing has changed.
    pub(crate) fn work(&self) -> Option<u64> {
        self.work
    }

    fn has_forgotten(&self) -> bool {
        self.work == Some(u64::MAX)
    }

    /// A count that is back where it was has the same meaning, and so has not changed.
    pub(crate) fn has_changed(&self, key: &[u8]) -> Result<bool> {
        let Self { space, then, now, .. } = *self;
        if space.kind() == SpaceKind::Counts {
            return Ok(self.work.is_some() && then.count(space, key)? != now.count(space, key)?);
        }
        let mut newest = None;
        if self.work.is_some() {
            now.find(&Probe::new(space, key), self.oldest, |moment, value: Value<'_>| {
                newest = Some((moment > then.moment, !matches!(value, Value::Deleted)));
                Ok(Break(()))
            })?;
        }
        match newest {
            Some((is_newer, true)) => Ok(is_newer),
            Some((true, false)) => then.holds(space, key),
            _ => Ok(self.has_forgotten() && then.holds(space, key)?),
        }
    }

    /// Shows `visit` the keys in `range` that have changed, in no certain order, until it has found something.
    pub(crate) fn for_each_change<T>(
        &self,
        range: &KeyRange,
        stop: &dyn Fn() -> Result<()>,
        mut visit: impl FnMut(&[u8]) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        let Self { space, then, now, .. } = *self;
        if self.work.is_none() {
            return Ok(None);
        }
        let is_count = space.kind() == SpaceKind::Counts;
        let newer = now.tail_origins().chain(now.stored[self.oldest..].iter().rev().map(|layer| layer.origin()));
        let newer = newer.filter(|origin: &Origin| origin.bound() > then.moment || self.has_forgotten());
        let found = walk(newer, space, range, |cursor| {
            let has_changed = match cursor.at().entry.kind {
                _ if is_count => self.has_changed(cursor.key())?,
                _ if cursor.moment() <= then.moment => false,
                ValueKind::Deleted => !self.has_forgotten() && then.holds(space, cursor.key())?,
                ValueKind::Inline | ValueKind::Large | ValueKind::Packed => true,
            };
            stop().and_then(|()| if has_changed { visit(cursor.key()) } else { Ok(Continue(())) })
        })?;
        if found.is_some() || !self.has_forgotten() {
            return Ok(found);
        }
        then.for_each_key(space, range, |key| {
            let is_gone = !now.holds(space, key)? && (!is_count || then.count(space, key)? != 0);
            stop().and_then(|()| if is_gone { visit(key) } else { Ok(Continue(())) })
        })
    }
}
