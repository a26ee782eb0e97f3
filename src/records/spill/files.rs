//! Writing records in order to runs, each in a spill file of its own or on a database's shelf.

use std::sync::Arc;

use super::gate::{GateColumn, GateWriter};
use super::runs::{Fence, LayerRun, RUN_BYTES, RunKind, RunSet, SpaceSet};
use crate::budget::{Budget, CancelToken, Compression, Purpose, Reservation, Share, Stop, TempUse, Workspace};
use crate::error::Result;
use crate::io::{RunSink, TempWriter};
use crate::records::space::{Moment, Space, SpaceKind, stem_of};
use crate::run::{
    BlockSize, Cipher, Destination, FilterKey, FrameReader, FrameWriter, KeyHash, Lifetime, Packer, Run, RunBuilder,
    ValueKind, is_same_key,
};

/// Of what a database writes when it has time to spare: backups and compactions.
const COLD_COMPRESSION: Compression = Compression::Zstd(3);

type BeginRun = dyn Fn() -> Result<(Box<dyn RunSink>, Cipher)> + Send + Sync;

/// Where a database keeps the runs that are written for it, and how it wants them.
pub(crate) struct Shelf {
    begin_run: Box<BeginRun>,
    filter_key: FilterKey,
    /// A run ends at this size, so that a merge can free one while it reads the next.
    pub run_bytes: u64,
    density: Density,
    _learning_room: Option<Reservation>,
}

/// How hard a database's runs are squeezed. Blocks of index entries and long values are compressed in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Density {
    /// Only values that were packed before stay so.
    Plain,
    /// Values are packed where that pays, which costs a reader little.
    Packed,
    /// Every block is compressed, so a lookup takes a few times as long.
    Compressed,
}

impl Density {
    /// For a layer of about `bytes`. A small one is soon merged again, and is not worth packing.
    pub(crate) fn of_layer(bytes: u64, budget: &Budget) -> Self {
        if bytes >= budget.settings().packed_layer_bytes { Self::Packed } else { Self::Plain }
    }
}

impl Shelf {
    /// It may wait for memory. Values stay plain if the budget has none to spare for learning how to pack them.
    pub(crate) fn new(
        begin_run: Box<BeginRun>,
        filter_key: FilterKey,
        (run_bytes, density): (u64, Density),
        budget: &Budget,
    ) -> Self {
        let reserve = || budget.reserve_for(Purpose::Optional, Packer::LEARNING_BYTES, &CancelToken::new()).ok();
        let is_roomy = budget.capacity_bytes() >= 6 * Packer::LEARNING_BYTES;
        let _learning_room = (density == Density::Packed && is_roomy).then(reserve).flatten();
        let density = if density == Density::Packed && _learning_room.is_none() { Density::Plain } else { density };
        Self { begin_run, filter_key, run_bytes, density, _learning_room }
    }

    /// A run of this size is worth keeping as it is, and ends with its space.
    pub(in crate::records) fn least_run_bytes(&self) -> u64 {
        self.run_bytes / 8
    }
}

enum Home {
    Temp(TempUse),
    Shelf(Arc<Shelf>),
}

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
    InPieces(Pieces<'a>),
    Packed {
        source: &'a Run,
        packed: &'a [u8],
    },
}

impl<'a> Value<'a> {
    /// That of an entry in a block of `source`, whose own bytes are `stored`.
    #[inline(always)]
    pub(in crate::records) fn of(kind: ValueKind, stored: &'a [u8], source: &'a Run) -> Self {
        match kind {
            ValueKind::Inline => Self::Bytes(stored),
            ValueKind::Deleted => Self::Deleted,
            ValueKind::Large => Self::Large { source, reference: stored },
            ValueKind::Packed => Self::Packed { source, packed: stored },
        }
    }
}

/// Gives its argument each piece of a large value, and returns its length. All but the last are 32 KiB long.
pub(crate) type Pieces<'a> = &'a dyn Fn(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<usize>;

struct OpenRun {
    out: FrameWriter<Box<dyn RunSink>>,
    spaces: SpaceSet,
    builder: RunBuilder,
    first: Fence,
    youngest_age: u64,
    oldest_age: u64,
    has_old_versions: bool,
    /// That of the last entry, which the filter has already.
    stem: Vec<u8>,
}

pub(in crate::records) struct RunFiles {
    budget: Budget,
    home: Home,
    /// The moment that is age 0.
    newest: Moment,
    expected: Expected,
    block_size: BlockSize,
    /// Made at its first record.
    open: Option<OpenRun>,
    finished: Vec<Arc<LayerRun>>,
    ended_bytes: u64,
    gate: Option<GateWriter>,
    /// `None` unless values may be stored packed.
    packer: Option<Packer>,
    /// `None` only after a failure to get it back from others.
    workspace: Option<Workspace>,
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
        let (home, workspace) = (Home::Temp(temp_use), Some(workspace));
        Self {
            budget,
            home,
            newest,
            expected,
            block_size,
            open: None,
            finished,
            ended_bytes: 0,
            gate,
            packer: None,
            workspace,
        }
    }

    pub(in crate::records) fn on_shelf(room: (&Budget, Workspace), shelf: Arc<Shelf>, newest: Moment) -> Self {
        let packer = match shelf.density {
            Density::Plain => Some(Packer::default()),
            Density::Packed => Some(Packer::learning(shelf.run_bytes)),
            Density::Compressed => None,
        };
        Self { home: Home::Shelf(shelf), packer, ..Self::new(room, TempUse::Merge, newest, None) }
    }

    /// Comes between two keys. On a shelf it ends a run that is full, or of a fair size at the end of a space, and
    /// then lets others have the workspace for a while. It says whether it did.
    #[inline]
    pub(super) fn end_full_run(&mut self, ends_space: bool, stop: Stop<'_>) -> Result<bool> {
        let (Home::Shelf(shelf), Some(open)) = (&self.home, &self.open) else { return Ok(false) };
        if open.out.offset() < if ends_space { shelf.least_run_bytes() } else { shelf.run_bytes } {
            return Ok(false);
        }
        self.end_run()?;
        self.workspace = self.workspace.take().map(|own| self.budget.share_workspace(own, stop)).transpose()?;
        Ok(true)
    }

    /// Does `other` work with no workspace held. No run is open.
    pub(super) fn pause(&mut self, other: impl FnOnce(), stop: Stop<'_>) -> Result<()> {
        self.workspace = None;
        other();
        self.budget.workspace(stop).map(|workspace| self.workspace = Some(workspace))
    }

    /// Runs that were kept do not count.
    #[inline]
    pub(in crate::records) fn written_bytes(&self) -> u64 {
        self.ended_bytes + self.open.as_ref().map_or(0, |open| open.out.offset())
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
        self.packer.iter_mut().for_each(Packer::begin_space);
    }

    /// Takes `run` as it is, after what was written so far.
    pub(in crate::records) fn keep(&mut self, run: Arc<LayerRun>) -> Result<()> {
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
        let key = flat_key;
        match (value, &mut self.packer) {
            (Value::Bytes(bytes), None) => builder.add(out, key, lifetime, Some(bytes))?,
            (Value::Bytes(bytes), Some(packer)) => packer.add(Destination { builder, out, key, lifetime }, bytes)?,
            (Value::Packed { source, packed }, Some(packer)) => {
                packer.copy(Destination { builder, out, key, lifetime }, source, packed)?
            }
            (Value::Packed { source, packed }, None) => {
                let mut bytes = Vec::new();
                source.unpack(packed, &mut bytes).and_then(|()| builder.add(out, key, lifetime, Some(&bytes)))?
            }
            (Value::Deleted, _) => builder.add(out, key, lifetime, None)?,
            (Value::InPieces(pieces), _) => builder.add_large(out, key, lifetime, pieces)?,
            (Value::Large { source, reference }, _) => {
                builder.add_large(out, key, lifetime, |write| source.for_each_piece(reference, write))?
            }
        }
        (open.youngest_age, open.oldest_age) = (open.youngest_age.min(lifetime.to), open.oldest_age.max(lifetime.to));
        open.has_old_versions |= lifetime.from > 0;
        open.spaces = open.spaces.union(SpaceSet::of(Space::of(flat_key)));
        let is_entry = Space::of(flat_key).kind() == SpaceKind::Entries;
        let filtered = if is_entry { stem_of(flat_key) } else { flat_key };
        if lifetime.from > 0 || is_entry && is_same_key(filtered, &open.stem) {
            return Ok(());
        }
        let hash = match &self.home {
            Home::Temp(_) => KeyHash::of(Space::of(flat_key).0, &filtered[Space::BYTES..]),
            Home::Shelf(shelf) => KeyHash::under(shelf.filter_key, Space::of(flat_key).0, &filtered[Space::BYTES..]),
        };
        if is_entry {
            filtered.clone_into(&mut open.stem);
        } else if let (Some(gate), RunKind::Shared) = (&mut self.gate, self.expected.kind) {
            gate.add(hash);
        }
        builder.add_to_filter(out, filtered, hash)
    }

    #[inline]
    pub(super) fn mark_fresh(&mut self) {
        self.open.iter_mut().for_each(|open| open.builder.mark_fresh());
    }

    #[cold]
    fn open_run(&mut self, first_key: &[u8]) -> Result<OpenRun> {
        let (budget, settings) = (&self.budget, self.budget.settings());
        let (sink, cipher, compression, mut builder) = match &self.home {
            Home::Temp(temp_use) => (
                Box::new(TempWriter::create(budget, *temp_use)?) as Box<dyn RunSink>,
                Cipher::for_spill(settings.encryption)?,
                settings.compression,
                RunBuilder::spilled(self.expected.bytes, self.expected.filtered_keys, settings.filter_bytes()),
            ),
            Home::Shelf(shelf) => {
                let (sink, cipher) = (shelf.begin_run)()?;
                let compression =
                    if shelf.density == Density::Compressed { COLD_COMPRESSION } else { Compression::None };
                (sink, cipher, compression, RunBuilder::stored(settings.filter_bytes()))
            }
        };
        let buffer = self.workspace.as_mut().map(|own| std::mem::take(&mut own.write_buffer)).unwrap_or_default();
        let mut out = FrameWriter::reusing(buffer, sink, cipher, budget, compression);
        out.compresses_bulk = matches!(self.home, Home::Shelf(_));
        builder.set_block_size(self.block_size);
        let (first, spaces) = (self.fence(first_key), SpaceSet::default());
        Ok(OpenRun {
            out,
            spaces,
            builder,
            first,
            youngest_age: u64::MAX,
            oldest_age: 0,
            has_old_versions: false,
            stem: Vec::new(),
        })
    }

    fn fence(&self, flat_key: &[u8]) -> Fence {
        if matches!(self.home, Home::Temp(_)) { Fence::new(flat_key) } else { Fence::whole(flat_key) }
    }

    fn end_run(&mut self) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        let (layout, last_key) = open.builder.finish(&mut open.out)?;
        self.expected.filtered_keys = self.expected.filtered_keys.saturating_sub(layout.filtered_keys);
        let (cipher, (sink, buffer)) = (open.out.cipher().clone(), open.out.finish_with_buffer()?);
        self.workspace.iter_mut().zip([buffer]).for_each(|(own, buffer)| own.write_buffer = buffer);
        let last = self.fence(&last_key);
        self.ended_bytes += layout.stored_bytes;
        let run = Arc::new(Run::open(FrameReader::new(sink.into_source()?, cipher), layout, &self.budget));
        // The index of a spill is still in the system's cache now, and may not be when the first lookups come.
        if matches!(self.home, Home::Temp(_)) && self.expected.kind == RunKind::Shared {
            run.make_outline();
        }
        self.finished.push(Arc::new(LayerRun {
            first: open.first,
            last,
            run,
            clip: None,
            spaces: open.spaces,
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
        let runs = RunSet::new(self.finished, self.gate.map(GateWriter::finish));
        if runs.is_in_order() { Ok(runs) } else { Err(crate::Error::corrupt("the runs of a layer overlap")) }
    }
}
