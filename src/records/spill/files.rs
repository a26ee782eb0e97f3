//! Writing records in order to runs, each in a spill file of its own.

use std::sync::Arc;

use super::gate::{GateColumn, GateWriter};
use super::runs::{Fence, RUN_BYTES, RunKind, RunSet, SpilledRun};
use crate::budget::{Budget, Share, TempUse, Workspace};
use crate::error::Result;
use crate::io::TempWriter;
use crate::records::space::{Moment, Space, SpaceKind};
use crate::run::{BlockSize, Cipher, FrameReader, FrameWriter, KeyHash, Lifetime, Run, RunBuilder};

/// What the next run will hold, at most.
#[derive(Clone, Copy)]
pub(in crate::records) struct Expected {
    pub kind: RunKind,
    pub bytes: u64,
    pub filtered_keys: u64,
}

/// A version's value, wherever it is.
#[derive(Clone, Copy)]
pub(in crate::records) enum Value<'a> {
    Bytes(&'a [u8]),
    Deleted,
    /// Copied a piece at a time.
    Large {
        source: &'a Run,
        reference: &'a [u8],
    },
}

struct OpenRun {
    out: FrameWriter<TempWriter>,
    builder: RunBuilder,
    first: Fence,
    youngest_age: u64,
    oldest_age: u64,
    has_old_versions: bool,
}

pub(in crate::records) struct RunFiles {
    budget: Budget,
    temp_use: TempUse,
    /// The moment that is age 0.
    newest: Moment,
    expected: Expected,
    block_size: BlockSize,
    /// Made at its first record.
    open: Option<OpenRun>,
    finished: Vec<Arc<SpilledRun>>,
    gate: Option<GateWriter>,
    workspace: Workspace,
}

impl RunFiles {
    pub(in crate::records) fn new(
        (budget, workspace): (&Budget, Workspace),
        temp_use: TempUse,
        newest: Moment,
        gate: Option<GateColumn>,
    ) -> Self {
        let expected = Expected { kind: RunKind::Shared, bytes: 0, filtered_keys: 0 };
        let (budget, block_size, finished) = (budget.clone(), BlockSize::ForScans, Vec::new());
        let gate = gate.and_then(GateColumn::into_writer);
        Self { budget, temp_use, newest, expected, block_size, open: None, finished, gate, workspace }
    }

    pub(super) fn newest(&self) -> Moment {
        self.newest
    }

    /// Ends the run that is being written. What follows goes to another.
    pub(in crate::records) fn begin_run(&mut self, expected: Expected) -> Result<()> {
        self.end_run()?;
        self.expected = expected;
        Ok(())
    }

    /// Says that the keys that follow are in `space`.
    pub(in crate::records) fn begin_space(&mut self, space: Space) {
        let is_for_scans = space.kind() == SpaceKind::Entries || self.expected.kind == RunKind::Rising;
        self.block_size = if is_for_scans { BlockSize::ForScans } else { BlockSize::ForLookups };
        self.open.iter_mut().for_each(|open| open.builder.set_block_size(self.block_size));
    }

    /// Takes `run` as it is, after what was written so far.
    pub(in crate::records) fn keep(&mut self, run: Arc<SpilledRun>) -> Result<()> {
        self.end_run().map(|()| self.finished.push(run))
    }

    #[inline(always)]
    pub(super) fn add(&mut self, flat_key: &[u8], lifetime: Lifetime, value: Value<'_>) -> Result<()> {
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let open = self.open_run(flat_key)?;
                self.open.insert(open)
            }
        };
        let OpenRun { out, builder, .. } = open;
        match value {
            Value::Bytes(bytes) => builder.add(out, flat_key, lifetime, Some(bytes))?,
            Value::Deleted => builder.add(out, flat_key, lifetime, None)?,
            Value::Large { source, reference } => {
                builder.add_large(out, flat_key, lifetime, |write| source.for_each_piece(reference, write))?
            }
        }
        (open.youngest_age, open.oldest_age) = (open.youngest_age.min(lifetime.to), open.oldest_age.max(lifetime.to));
        open.has_old_versions |= lifetime.from > 0;
        if lifetime.from > 0 || Space::of(flat_key).kind() == SpaceKind::Entries {
            return Ok(());
        }
        let hash = KeyHash::of(Space::of(flat_key).0, &flat_key[Space::BYTES..]);
        self.gate.iter_mut().filter(|_| self.expected.kind == RunKind::Shared).for_each(|gate| gate.add(hash));
        builder.add_to_filter(out, flat_key, hash)
    }

    #[inline]
    pub(super) fn mark_fresh(&mut self) {
        self.open.iter_mut().for_each(|open| open.builder.mark_fresh());
    }

    #[cold]
    fn open_run(&mut self, first_key: &[u8]) -> Result<OpenRun> {
        let (budget, settings) = (&self.budget, self.budget.settings());
        let (file, cipher) = (TempWriter::create(budget, self.temp_use)?, Cipher::for_spill(settings.encryption)?);
        let buffer = std::mem::take(&mut self.workspace.write_buffer);
        let out = FrameWriter::reusing(buffer, file, cipher, budget, settings.compression);
        let mut builder =
            RunBuilder::spilled(self.expected.bytes, self.expected.filtered_keys, settings.filter_bytes());
        builder.set_block_size(self.block_size);
        let first = Fence::new(first_key);
        Ok(OpenRun { out, builder, first, youngest_age: u64::MAX, oldest_age: 0, has_old_versions: false })
    }

    fn end_run(&mut self) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        let (layout, last_key) = open.builder.finish(&mut open.out)?;
        self.expected.filtered_keys = self.expected.filtered_keys.saturating_sub(layout.filtered_keys);
        let (cipher, file) = (open.out.cipher().clone(), open.out.finish_with_buffer()?);
        self.workspace.write_buffer = file.1;
        self.finished.push(Arc::new(SpilledRun {
            first: open.first,
            last: Fence::new(&last_key),
            run: Run::open(FrameReader::new(file.0.finish()?, cipher), layout, &self.budget),
            kind: self.expected.kind,
            newest: self.newest,
            earliest: self.newest - open.oldest_age,
            latest: self.newest - open.youngest_age,
            has_old_versions: open.has_old_versions,
            // The last of the headroom is kept for this, and a spill frees more than it takes.
            _charge: self.budget.try_reserve_within(RUN_BYTES, Share::Runs),
        }));
        Ok(())
    }

    pub(in crate::records) fn finish(mut self) -> Result<RunSet> {
        self.end_run()?;
        Ok(RunSet::new(self.finished, self.gate.map(GateWriter::finish)))
    }
}
