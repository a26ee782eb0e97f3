//! Writing sorted versions to runs in spill files, for a spill or a merge.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{Buffer, Older};
use super::gate::GateColumn;
use super::pins::Pins;
use super::runs::{RUN_BYTES, RunSet, SpilledRun};
use super::{KeyRange, Seq, Space, SpaceKind};
use crate::budget::{Budget, Reservation, Workspace};
use crate::error::Result;
use crate::io::TempWriter;
use crate::run::{FilterBuilder, FrameReader, FrameWriter, KeyHash, Lifetime, Run, RunBuilder, RunLayout, Seal};

/// How much is written between two looks at whether to stop.
const CHECK_EVERY_BYTES: usize = 64 << 10;
const FENCE_BYTES: usize = 64;
const GATED_TOGETHER: usize = 32;
/// A run ends at either of these, which bound its builder's memory and keep its file within the range of nonces.
const MOST_HEIGHT: usize = 10;
const MOST_FILE_BYTES: u64 = 4 << 30;

pub(super) fn spill_buffer(buffer: &Buffer, pins: &Pins, stop: &dyn Fn() -> Result<()>) -> Result<RunSet> {
    let budget = buffer.budget();
    let workspace = budget.workspace(stop)?;
    buffer.sort();
    // Read after the sort, by when the statement that filled the buffer has often released its savepoint.
    let mut writer = SpillWriter::new(budget, workspace, pins.list(), buffer.end(), buffer.take_run_funds(), stop);
    let gate = buffer.gate();
    for (id, lane) in buffer.lanes() {
        writer.begin(lane.space, lane.keys, lane.bytes, None)?;
        writer.arrival = if lane.is_ascending() { Arrival::Ascending } else { Arrival::Scattered };
        writer.gate = gate.filter(|_| lane.needs_gate()).cloned();
        buffer.for_each_version(id, |version| {
            if version.is_newest {
                writer.begin_key()?;
            }
            writer.add(version.key, version.seq, version.value)?;
            let is_oldest_seen = writer.moments.first().is_none_or(|&oldest| version.seq <= oldest);
            Ok(if is_oldest_seen { Older::Unwanted } else { Older::Wanted })
        })?;
    }
    let runs = RunSet::new(writer.finish()?);
    budget.counters().spills.fetch_add(1, Relaxed);
    Ok(runs)
}

/// The order in which a stretch's keys were written.
#[derive(PartialEq, Eq)]
enum Arrival {
    Ascending,
    Scattered,
}

/// A run whose file is still being written.
struct Pending<T> {
    run: T,
    space: Space,
    youngest_age: u64,
    oldest_age: u64,
    gate: Option<GateColumn>,
}

/// Keeps, of each key, the versions that can be seen at one of a list of moments.
pub(super) struct SpillWriter<'a> {
    budget: &'a Budget,
    stop: &'a dyn Fn() -> Result<()>,
    /// Rising, and all before `newest`.
    moments: Vec<Seq>,
    newest: Seq,
    funds: Reservation,
    out: Option<FrameWriter<TempWriter>>,
    file_is_private: bool,
    building: Option<Pending<RunBuilder>>,
    built: Vec<Pending<RunLayout>>,
    finished: Vec<Arc<SpilledRun>>,
    space: Space,
    arrival: Arrival,
    gate: Option<GateColumn>,
    /// On their way into the gate.
    hashes: Vec<KeyHash>,
    within: Option<[Box<[u8]>; 2]>,
    is_first_run: bool,
    /// What may still come in this stretch of keys.
    keys_left: u64,
    bytes_per_key: u64,
    most_keys: u64,
    /// The youngest age that the current key has no version for yet.
    next_age: u64,
    unchecked_bytes: usize,
    workspace: Workspace,
}

impl<'a> SpillWriter<'a> {
    /// `funds` pays for describing the runs, as far as it goes.
    pub(super) fn new(
        budget: &'a Budget,
        workspace: Workspace,
        mut moments: Vec<Seq>,
        newest: Seq,
        funds: Reservation,
        stop: &'a dyn Fn() -> Result<()>,
    ) -> Self {
        moments.retain(|&moment| moment < newest);
        Self {
            budget,
            stop,
            moments,
            newest,
            funds,
            out: None,
            file_is_private: false,
            building: None,
            built: Vec::new(),
            finished: Vec::new(),
            space: Space::BARE,
            arrival: Arrival::Scattered,
            gate: None,
            hashes: Vec::new(),
            within: None,
            is_first_run: true,
            keys_left: 0,
            bytes_per_key: 0,
            most_keys: FilterBuilder::capacity_of(budget.settings().filter_bytes()),
            next_age: 0,
            unchecked_bytes: 0,
            workspace,
        }
    }

    /// Starts a stretch of up to `keys` rising keys, about `bytes` in all.
    ///
    /// Its runs will claim no keys outside `within`, both included, so that they overlap no neighbour.
    pub(super) fn begin(&mut self, space: Space, keys: u64, bytes: u64, within: Option<[&[u8]; 2]>) -> Result<()> {
        self.end_stretch()?;
        (self.within, self.is_first_run) = (within.map(|keys| keys.map(Box::from)), true);
        (self.space, self.keys_left, self.bytes_per_key) = (space, keys, bytes.div_ceil(keys.max(1)));
        Ok(())
    }

    /// Comes before the versions of each key. Runs end only here, so that one run has them all.
    #[inline]
    pub(super) fn begin_key(&mut self) -> Result<()> {
        self.next_age = 0;
        match (&self.building, &self.out) {
            (Some(Pending { run, .. }), Some(out))
                if run.keys() < self.most_keys && run.height() < MOST_HEIGHT && out.offset() < MOST_FILE_BYTES =>
            {
                Ok(())
            }
            _ => self.begin_run(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, key: &[u8], seq: Seq, value: Option<&[u8]>) -> Result<()> {
        let bytes = key.len() + value.map_or(0, <[u8]>::len);
        self.add_with(seq, bytes, |run, out, lifetime| run.add(out, key, lifetime, value))
    }

    pub(super) fn copy_large(&mut self, key: &[u8], seq: Seq, source: &Run, reference: &[u8]) -> Result<()> {
        self.add_with(seq, CHECK_EVERY_BYTES, |run, out, lifetime| {
            run.copy_large(out, key, lifetime, source, reference)
        })
    }

    #[inline]
    fn add_with(
        &mut self,
        seq: Seq,
        bytes: usize,
        add: impl FnOnce(&mut RunBuilder, &mut FrameWriter<TempWriter>, Lifetime) -> Result<()>,
    ) -> Result<()> {
        self.unchecked_bytes += bytes + 32;
        if self.unchecked_bytes >= CHECK_EVERY_BYTES {
            self.unchecked_bytes = 0;
            (self.stop)()?;
        }
        // A version counts from the first moment that can see it. A newer one may have taken that moment already.
        let first_seen = self.moments.get(self.moments.partition_point(|&moment| moment < seq));
        let age = first_seen.map_or(0, |moment| self.newest - moment);
        if age < self.next_age {
            return Ok(());
        }
        let lifetime = Lifetime { from: std::mem::replace(&mut self.next_age, age + 1), to: age };
        let (Some(pending), Some(out)) = (&mut self.building, &mut self.out) else { unreachable!("a key has begun") };
        (pending.youngest_age, pending.oldest_age) = (pending.youngest_age.min(age), pending.oldest_age.max(age));
        add(&mut pending.run, out, lifetime)?;
        if let (Some(column), Some(hash)) = (&pending.gate, pending.run.take_hash()) {
            if self.hashes.len() == GATED_TOGETHER {
                column.add_all(&self.hashes);
                self.hashes.clear();
            }
            column.gate.prefetch(hash);
            self.hashes.push(hash);
        }
        Ok(())
    }

    #[cold]
    fn begin_run(&mut self) -> Result<()> {
        self.end_run()?;
        let keys = self.keys_left.min(self.most_keys);
        let is_large = keys * self.bytes_per_key >= self.budget.settings().own_file_bytes;
        let settings = self.budget.settings();
        let create =
            || Ok::<_, crate::Error>((TempWriter::create(self.budget)?, Seal::for_spill(settings.encryption)?));
        let out = match self.out.take() {
            Some(out) if !is_large && !self.file_is_private && out.offset() < MOST_FILE_BYTES => out,
            Some(mut out) => {
                let (seal, (next_file, next_seal)) = (out.seal(), create()?);
                self.open_runs(out.switch(next_file, next_seal)?, seal)?;
                out
            }
            None => {
                let ((file, seal), buffer) = (create()?, std::mem::take(&mut self.workspace.write_buffer));
                FrameWriter::new(file, seal, self.budget, settings.compression).reusing(buffer)
            }
        };
        self.file_is_private = is_large;
        let filter = (self.space.kind() != SpaceKind::Entries).then(|| FilterBuilder::new(keys));
        let run = RunBuilder::new(self.out.insert(out), filter);
        let run = if self.arrival == Arrival::Scattered && self.space.kind() != SpaceKind::Entries {
            run.for_lookups(keys * self.bytes_per_key)
        } else {
            run
        };
        self.building =
            Some(Pending { run, space: self.space, youngest_age: u64::MAX, oldest_age: 0, gate: self.gate.clone() });
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        if let (Some(Pending { run, space, youngest_age, oldest_age, gate }), Some(out)) =
            (self.building.take(), &mut self.out)
        {
            self.keys_left = self.keys_left.saturating_sub(run.keys());
            gate.iter().for_each(|gate| gate.add_all(&self.hashes));
            self.hashes.clear();
            let mut layout = run.finish(out)?;
            if std::mem::take(&mut self.is_first_run) && layout.first_key.len() > FENCE_BYTES {
                let shortened = Box::from(&layout.first_key[..FENCE_BYTES]);
                layout.first_key = self.within.iter().map(|[lowest, _]| lowest.clone()).fold(shortened, Ord::max);
            }
            self.built.push(Pending { run: layout, space, youngest_age, oldest_age, gate });
        }
        Ok(())
    }

    /// A run's first and last keys stay in memory, so at the ends of a stretch, long ones give way to short bounds.
    fn end_stretch(&mut self) -> Result<()> {
        let has_run = self.building.is_some();
        self.end_run()?;
        if let Some(Pending { run: layout, .. }) = self.built.last_mut().filter(|_| has_run)
            && let Some(above) = layout.last_key.get(..FENCE_BYTES).and_then(|prefix| KeyRange::prefix(prefix).end)
        {
            layout.last_key = self.within.iter().map(|[_, highest]| highest.clone()).fold(above.into(), Ord::min);
        }
        Ok(())
    }

    fn open_runs(&mut self, file: TempWriter, seal: Seal) -> Result<()> {
        let file = Arc::new(FrameReader::new(file.finish()?, seal));
        for Pending { run: layout, space, youngest_age, oldest_age, gate } in self.built.drain(..) {
            let bytes = RUN_BYTES + (layout.first_key.len() + layout.last_key.len()).saturating_sub(2 * FENCE_BYTES);
            let mut charge = self.funds.split(bytes);
            charge.absorb(self.budget.reserve_from_slack(bytes - charge.bytes())?);
            self.finished.push(Arc::new(SpilledRun {
                run: Run::open(file.clone(), layout, self.budget)?,
                space,
                newest: self.newest,
                earliest: self.newest - oldest_age,
                latest: self.newest - youngest_age,
                has_own_file: self.file_is_private,
                gate,
                charge,
            }));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<Arc<SpilledRun>>> {
        self.end_stretch()?;
        if let Some(out) = self.out.take() {
            let seal = out.seal();
            let file;
            (file, self.workspace.write_buffer) = out.finish_with_buffer()?;
            self.open_runs(file, seal)?;
        }
        Ok(self.finished)
    }
}
