//! Looking one key up in a view's layers.
//!
//! Nearly all the time goes to cache misses, on one hash cell or filter line for each layer. So the layers are first
//! all asked to start loading theirs, and only then asked for their answers.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::gate::{Columns, Gate};
use super::runs::SpilledRun;
use super::slot::Layer;
use super::{Lookup, Probe, Space};
use crate::error::Result;
use crate::run::{FilterHint, key_prefix};

const ASKED_TOGETHER: usize = 32;

/// The layers that no longer take writes.
#[derive(Default)]
pub(super) struct Sealed {
    /// Oldest first.
    pub layers: Vec<Layer>,
    summary: OnceLock<Summary>,
}

/// Where each space's runs are, in a few cache lines. Made at the first lookup.
struct Summary {
    /// How many of the oldest layers it speaks for: those that were spilled by then.
    covered: usize,
    spaces: HashMap<Space, SpaceSummary>,
}

#[derive(Default)]
struct SpaceSummary {
    /// Lets a lookup above every key, such as that of a new row, pass over all layers at once.
    highest_prefix: u64,
    /// Newest first.
    groups: Vec<Group>,
}

/// Adjacent shares that are behind the same gate, or behind none.
struct Group {
    gate: Option<Arc<Gate>>,
    shares: Vec<Share>,
}

/// One layer's runs in one space.
struct Share {
    layer: usize,
    /// Those of the group's gate that have its keys.
    columns: Columns,
    /// In key order.
    parts: Box<[Part]>,
}

struct Part {
    first_prefix: u64,
    last_prefix: u64,
    filter: FilterHint,
    run: Arc<SpilledRun>,
}

impl Part {
    fn of(run: &Arc<SpilledRun>) -> Self {
        let (first_prefix, last_prefix) = (key_prefix(run.first_key()), key_prefix(run.last_key()));
        Self { first_prefix, last_prefix, filter: run.run.filter_hint(), run: run.clone() }
    }
}

impl Share {
    /// With the gate that all of `runs` are behind, if there is one.
    fn of(layer: usize, runs: &[Arc<SpilledRun>]) -> (Self, Option<&Arc<Gate>>) {
        let gate = runs[0].gate.as_ref().map(|column| &column.gate);
        let columns = runs.iter().try_fold(Columns::NONE, |columns, run| {
            let column = run.gate.as_ref()?;
            Arc::ptr_eq(&column.gate, gate?).then(|| columns.union(column.alone()))
        });
        let parts = runs.iter().map(Part::of).collect();
        (Self { layer, columns: columns.unwrap_or(Columns::ALL), parts }, columns.and(gate))
    }

    /// The one run that can hold the key.
    #[inline(always)]
    fn part(&self, probe: &Probe<'_>) -> Option<&Part> {
        let is_below = |part: &Part| {
            part.last_prefix < probe.prefix || (part.last_prefix == probe.prefix && part.run.last_key() < probe.key)
        };
        self.parts.get(self.parts.partition_point(is_below)).filter(|part| part.first_prefix <= probe.prefix)
    }
}

/// The run to ask, and its layer, for each of `shares` that is behind one of `columns`.
#[inline(always)]
fn parts_to_ask<'a>(
    shares: &'a [Share],
    columns: Columns,
    probe: &'a Probe<'_>,
) -> impl Iterator<Item = (&'a Part, usize)> {
    let admitted = shares.iter().filter(move |share| share.columns.meet(columns));
    admitted.filter_map(|share| Some((share.part(probe)?, share.layer)))
}

#[inline]
fn prefetch_filters(shares: &[Share], columns: Columns, probe: &Probe<'_>) {
    parts_to_ask(shares, columns, probe).for_each(|(part, _)| part.filter.prefetch(probe.filter_hash()));
}

impl Summary {
    fn of(layers: &[Layer]) -> Self {
        let spilled: Vec<_> = layers.iter().map_while(|layer| layer.slot.runs()).collect();
        let mut spaces = HashMap::<Space, SpaceSummary>::default();
        for (layer, runs) in spilled.iter().enumerate().rev() {
            for (space, runs) in runs.by_space() {
                let summary = spaces.entry(space).or_default();
                let (share, gate) = Share::of(layer, runs);
                let has_same_gate = |group: &&mut Group| group.gate.as_ref().map(Arc::as_ptr) == gate.map(Arc::as_ptr);
                match summary.groups.last_mut().filter(has_same_gate) {
                    Some(group) => group.shares.push(share),
                    None => summary.groups.push(Group { gate: gate.cloned(), shares: vec![share] }),
                }
            }
        }
        for layer in layers {
            layer.slot.for_each_highest_prefix(|space, prefix| {
                let summary = spaces.entry(space).or_default();
                summary.highest_prefix = summary.highest_prefix.max(prefix);
            });
        }
        Self { covered: spilled.len(), spaces }
    }
}

impl Sealed {
    pub(super) fn new(layers: Vec<Layer>) -> Arc<Self> {
        Arc::new(Self { layers, summary: OnceLock::new() })
    }

    /// Whether a layer has spilled since the summary was made, so that a new one would speak for more.
    pub(super) fn is_outdated(&self) -> bool {
        let first_recent = self.summary.get().and_then(|summary| self.layers.get(summary.covered));
        first_recent.is_some_and(|layer| layer.slot.runs().is_some())
    }

    /// `None` if no layer can hold the key.
    #[inline(always)]
    pub(super) fn candidates(&self, probe: &Probe<'_>) -> Option<Candidates<'_>> {
        if self.layers.is_empty() {
            return None;
        }
        let summary = self.summary.get_or_init(|| Summary::of(&self.layers));
        let space = summary.spaces.get(&probe.space).filter(|space| probe.prefix <= space.highest_prefix)?;
        let (covered, recent) = self.layers.split_at(summary.covered);
        Some(Candidates { recent, covered, groups: &space.groups })
    }
}

/// The sealed layers in which one key may be.
#[derive(Clone, Copy)]
pub(super) struct Candidates<'a> {
    /// Those that the summary does not speak for.
    recent: &'a [Layer],
    covered: &'a [Layer],
    groups: &'a [Group],
}

impl Candidates<'_> {
    /// Starts loading what [`Candidates::search`] will need.
    #[inline]
    pub(super) fn prefetch(&self, probe: &Probe<'_>) {
        let Self { recent, groups, .. } = *self;
        for group in groups {
            match &group.gate {
                Some(gate) => gate.prefetch(probe.filter_hash()),
                None => prefetch_filters(&group.shares[..group.shares.len().min(ASKED_TOGETHER)], Columns::ALL, probe),
            }
        }
        recent.iter().for_each(|layer| layer.slot.contents().prefetch(probe));
    }

    /// Asks the layers, newest first, until one has an answer that `is_final` accepts.
    #[inline]
    pub(super) fn search(
        &self,
        probe: &Probe<'_>,
        mut out: Option<&mut Vec<u8>>,
        is_final: impl Fn(&Lookup<()>) -> bool,
    ) -> Result<Lookup<()>> {
        let Self { recent, groups, .. } = *self;
        for layer in recent.iter().rev() {
            let answer = layer.slot.contents().get(probe, layer.bound, out.as_deref_mut())?;
            if is_final(&answer) {
                return Ok(answer);
            }
        }
        for group in groups {
            let columns = group.gate.as_ref().map_or(Columns::ALL, |gate| gate.admitting(probe.filter_hash()));
            if columns != Columns::NONE
                && let Some(answer) = self.search_group(group, columns, probe, out.as_deref_mut(), &is_final)?
            {
                return Ok(answer);
            }
        }
        Ok(Lookup::Absent)
    }

    #[inline(never)]
    fn search_group(
        &self,
        group: &Group,
        columns: Columns,
        probe: &Probe<'_>,
        mut out: Option<&mut Vec<u8>>,
        is_final: impl Fn(&Lookup<()>) -> bool,
    ) -> Result<Option<Lookup<()>>> {
        for (turn, shares) in group.shares.chunks(ASKED_TOGETHER).enumerate() {
            if turn > 0 || group.gate.is_some() {
                prefetch_filters(shares, columns, probe);
            }
            for (Part { run, .. }, layer) in parts_to_ask(shares, columns, probe) {
                if run.run.may_contain(probe.filter_hash())? {
                    let answer = run.read(probe.key, self.covered[layer].bound, out.as_deref_mut())?;
                    if is_final(&answer) {
                        return Ok(Some(answer));
                    }
                }
            }
        }
        Ok(None)
    }
}
