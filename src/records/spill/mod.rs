//! Turning a buffer into runs.
//!
//! All of a buffer's spaces share one run, each under its number as a prefix of its keys, so a spill costs the same
//! memory afterwards for one table as for thousands. Only a large space whose keys came in order gets a run of its
//! own, which later merges can keep as it is. Runs do not overlap, so that one cuts the shared run in two.
//!
//! A spill keeps the versions that its pins can see, and stores when as an *age*: the distance back from the newest
//! moment. With pins at 20 and 60, and 100 the newest:
//!
//! ```text
//! moment   10     20     30     50     60     90     100
//!          a=1    pin    a=2    a=3    pin    a=4    newest
//! ages     41-80         gone   1-40          0
//! ```
//!
//! The reader at 60 has age 40 and finds `a=3`. Nobody can read at 30 to 49, so `a=2` is not written.

mod files;
mod gate;
mod runs;
mod sieve;

pub(crate) use self::files::{Density, Shelf};
pub(super) use self::files::{Expected, Pieces, RunFiles, Value};
pub(super) use self::gate::{Columns, Gate, GateColumn, GateHint, Gatekeeper};
pub(super) use self::runs::{Fence, LayerRun, RUN_BYTES, RunKind, RunSet, SpaceSet};
pub(super) use self::sieve::Sieve;
use super::buffer::{Buffer, Lane};
use super::space::{Moment, Space, SpaceKind};
use crate::budget::{Event, Stop, TempUse, Workspace};
use crate::error::Result;

fn kind_of(lane: &Lane, buffer: &Buffer) -> RunKind {
    let is_large = lane.bytes >= buffer.budget().settings().own_file_bytes;
    // Each run takes memory to describe, so there are more than one only while that is plentiful.
    if is_large && lane.is_rising() && buffer.budget().crowding() == 0 { RunKind::Rising } else { RunKind::Shared }
}

/// How many of the buffer's keys a gate would take.
pub(super) fn gated_keys(buffer: &Buffer) -> u64 {
    let shared = buffer.lanes().filter(|(_, lane)| kind_of(lane, buffer) == RunKind::Shared);
    shared.filter(|(_, lane)| lane.space.kind() != SpaceKind::Entries).map(|(_, lane)| u64::from(lane.keys)).sum()
}

/// About how many of the lane's keys or stems a run's filter would take.
fn filtered_keys(lane: &Lane, buffer: &Buffer) -> u64 {
    if lane.space.kind() == SpaceKind::Entries { buffer.keys_in(lane.space.counts()) } else { lane.keys.into() }
}

/// What a spill is to keep.
pub(super) struct Wanted<'a> {
    /// Rising. The last is the newest moment of the runs.
    pub pins: Vec<Moment>,
    /// Spaces that nothing can bring back, in order.
    pub dead_spaces: &'a [Space],
    pub gate: Option<GateColumn>,
}

pub(super) fn spill_buffer(
    buffer: &Buffer,
    workspace: Workspace,
    wanted: Wanted<'_>,
    stop: Stop<'_>,
) -> Result<RunSet> {
    let (budget, newest) = (buffer.budget(), wanted.pins.last().copied().unwrap_or(buffer.start()));
    let mut sieve =
        Sieve::new(RunFiles::new((budget, workspace), TempUse::Spill, newest, wanted.gate), wanted.pins, stop);
    let live = buffer.lanes().filter(|(_, lane)| wanted.dead_spaces.binary_search(&lane.space).is_err());
    let mut lanes: Vec<_> = live.map(|(id, lane)| (id, kind_of(lane, buffer), lane)).collect();
    lanes.sort_unstable_by_key(|(.., lane)| lane.space);
    for run in lanes.chunk_by(|lower, upper| (lower.1, upper.1) == (RunKind::Shared, RunKind::Shared)) {
        sieve.files.begin_run(Expected {
            kind: run[0].1,
            bytes: run.iter().map(|(.., lane)| lane.bytes).sum(),
            filtered_keys: run.iter().map(|(.., lane)| filtered_keys(lane, buffer)).sum(),
        })?;
        for &(id, _, lane) in run {
            sieve.begin_space(lane.space);
            buffer.for_each_key(
                id,
                #[inline(always)]
                |mut versions| {
                    sieve.begin_key(versions.key());
                    let mut bound = Some(newest);
                    while let Some(version) = bound.and_then(|bound| versions.at(bound)) {
                        bound = sieve.add(version.moment, version.value.map_or(Value::Deleted, Value::Bytes))?;
                    }
                    sieve.end_key(versions.is_fresh())
                },
            )?;
        }
    }
    sieve.files.finish().inspect(|_| budget.count(Event::Spill, 1))
}
