//! Choosing which values of a database's runs are [packed](super::symbols), and by which table.
//!
//! A table is learnt from the first values of a space, and serves run after run while it saves a third of their bytes.
//! Packing costs about three times as much as the rest of writing, so values that it does little for are left alone.
//! A merge takes over the table of its input, and then copies those values without unpacking them.

use fsst::{Compressor, CompressorBuilder};

use super::symbols::Symbols;
use super::{FrameWriter, INLINE_VALUE_BYTES, Lifetime, Run, RunBuilder};
use crate::error::Result;
use crate::io::Sink;

/// A shorter value gains too little. So entries of indexes, counts and the like are never packed.
const LEAST_VALUE_BYTES: usize = 24;
const SAMPLE_BYTES: usize = 16 << 10;
/// After a table that did not pay, so many samples' worth of values pass before the next try. It doubles each time.
const FIRST_REST_SAMPLES: usize = 64;

/// A table is taken over from a run that gives so many values in a row, and so is likely to give most.
const VALUES_TO_TAKE_OVER: u64 = 4;

/// Where an entry goes.
pub(crate) struct Destination<'a, S> {
    pub builder: &'a mut RunBuilder,
    pub out: &'a mut FrameWriter<S>,
    pub key: &'a [u8],
    pub lifetime: Lifetime,
}

struct Table {
    symbols: Box<Symbols>,
    /// `None` if it serves only for values that are packed already.
    compressor: Option<Box<Compressor>>,
    /// Whether the next run is to have another.
    is_stale: bool,
    /// For the last few runs that values were copied from, whether they have this table.
    sources: Vec<(u64, bool)>,
}

#[derive(Default)]
pub(crate) struct Packer {
    /// Zero if plain values stay plain.
    sample_bytes: usize,
    table: Option<Table>,
    sample: Vec<Vec<u8>>,
    /// The bytes in the sample, or with a table those that it has packed since it was last judged.
    seen_bytes: usize,
    saved_bytes: usize,
    resting_bytes: usize,
    rests: u32,
    /// The last run whose values had another table, and how many of them came in a row.
    streak: (u64, u64),
    packed: Vec<u8>,
    ends: Vec<u64>,
}

impl Packer {
    /// About the most that the library touches while it learns a table.
    pub(crate) const LEARNING_BYTES: usize = 2560 << 10;

    /// One that packs plain values too, in runs of about `run_bytes`.
    pub(crate) fn learning(run_bytes: u64) -> Self {
        Self { sample_bytes: (SAMPLE_BYTES as u64).min(run_bytes / 8).max(1) as usize, ..Self::default() }
    }

    pub(crate) fn begin_space(&mut self) {
        self.table.iter_mut().for_each(|table| table.is_stale = true);
        self.sample.clear();
        (self.seen_bytes, self.saved_bytes, self.resting_bytes, self.rests) = (0, 0, 0, 0);
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, to: Destination<'_, impl Sink>, value: &[u8]) -> Result<()> {
        if self.sample_bytes > 0 && (LEAST_VALUE_BYTES..=INLINE_VALUE_BYTES).contains(&value.len()) {
            if self.resting_bytes == 0 {
                return self.try_to_pack(to, value);
            }
            self.resting_bytes = self.resting_bytes.saturating_sub(value.len());
        }
        to.builder.add(to.out, to.key, to.lifetime, Some(value))
    }

    #[inline(never)]
    fn try_to_pack(&mut self, to: Destination<'_, impl Sink>, value: &[u8]) -> Result<()> {
        if self.table.take_if(|table| table.is_stale && !to.builder.has_symbols()).is_some() {
            self.seen_bytes = 0;
        }
        self.seen_bytes += to.key.len() + value.len();
        let Some(Table { symbols, compressor: Some(compressor), is_stale, .. }) = &mut self.table else {
            if self.table.is_none() {
                self.learn_from(value);
            }
            return to.builder.add(to.out, to.key, to.lifetime, Some(value));
        };
        self.packed.clear();
        self.ends.clear();
        // Each code waits for the one before it, so two halves side by side take a quarter less time.
        let (front, back) = value.split_at(value.len() / 2);
        compressor.compress_bulk_into::<2>(&[front, back], &mut self.packed, &mut self.ends);
        self.saved_bytes += value.len().saturating_sub(self.packed.len());
        if self.seen_bytes >= 4 * self.sample_bytes {
            if 3 * self.saved_bytes < self.seen_bytes {
                self.resting_bytes = (FIRST_REST_SAMPLES * self.sample_bytes) << self.rests.min(8);
                (*is_stale, self.rests) = (true, self.rests + 1);
            }
            (self.seen_bytes, self.saved_bytes) = (0, 0);
        }
        match self.packed.len() < value.len() {
            true => to.builder.add_packed(to.out, to.key, to.lifetime, (symbols, &self.packed)),
            false => to.builder.add(to.out, to.key, to.lifetime, Some(value)),
        }
    }

    fn learn_from(&mut self, value: &[u8]) {
        self.sample.push(value.to_vec());
        if self.seen_bytes >= self.sample_bytes {
            let compressor = Compressor::train(&self.sample.iter().map(Vec::as_slice).collect());
            let symbols = compressor.symbol_table().iter().flat_map(|symbol| symbol.to_u64().to_le_bytes());
            self.begin_table(Symbols::new(&Vec::from_iter(symbols)), Some(compressor));
        }
    }

    fn begin_table(&mut self, symbols: Symbols, compressor: Option<Compressor>) {
        let symbols = Box::new(symbols);
        self.table =
            Some(Table { symbols, compressor: compressor.map(Box::new), is_stale: false, sources: Vec::new() });
        (self.sample, self.seen_bytes, self.saved_bytes) = (Vec::new(), 0, 0);
    }

    /// Adds a value that is packed by the table of `source`.
    #[inline]
    pub(crate) fn copy(&mut self, to: Destination<'_, impl Sink>, source: &Run, packed: &[u8]) -> Result<()> {
        if !self.has_table_of(source)? {
            self.streak = (source.id(), if self.streak.0 == source.id() { self.streak.1 + 1 } else { 1 });
            if to.builder.has_symbols() || self.streak.1 < VALUES_TO_TAKE_OVER {
                let mut value = Vec::new();
                source.unpack(packed, &mut value)?;
                return match to.builder.has_symbols() {
                    true => self.add(to, &value),
                    false => to.builder.add(to.out, to.key, to.lifetime, Some(&value)),
                };
            }
            let symbols = source.with_symbols(|symbols| Ok(symbols.clone()))?;
            let compressor = (self.sample_bytes > 0).then(|| compressor_for(&symbols)).flatten();
            self.begin_table(symbols, compressor);
        }
        let table = self.table.as_ref().expect("it has the table of the source");
        to.builder.add_packed(to.out, to.key, to.lifetime, (&table.symbols, packed))
    }

    #[inline]
    fn has_table_of(&mut self, source: &Run) -> Result<bool> {
        let Some(Table { symbols, sources, .. }) = &mut self.table else { return Ok(false) };
        if let Some(&(_, is_same)) = sources.iter().find(|(id, _)| *id == source.id()) {
            return Ok(is_same);
        }
        let is_same = source.with_symbols(|theirs| Ok(*theirs == **symbols))?;
        sources.truncate(15);
        sources.insert(0, (source.id(), is_same));
        Ok(is_same)
    }
}

/// `None` for a table that the library cannot have made, and on which it would panic.
fn compressor_for(symbols: &Symbols) -> Option<Compressor> {
    let lens = symbols.lens();
    let (symbols, mut trial) =
        (Vec::from_iter(symbols.all().iter().map(fsst::Symbol::from_slice)), CompressorBuilder::new());
    // They are listed by length, with those of one byte last.
    let is_usable = lens.is_sorted_by_key(|len| len.wrapping_sub(2))
        && symbols.iter().all(|&symbol| trial.insert(symbol, symbol.len()));
    is_usable.then(|| Compressor::rebuild_from(symbols, lens))
}

/// Takes `input` as a stored table and as a packed value, and then packs it by that table.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_packing(input: &[u8]) {
    let table = &input[..input.len().min(8 * usize::from(input.first().copied().unwrap_or(0)))];
    let (symbols, mut value) = (Symbols::new(table), Vec::new());
    assert!(symbols.unpack(input, &mut value).is_err() || value.len() <= 8 * input.len());
    if let Some(compressor) = compressor_for(&symbols) {
        value.clear();
        symbols.unpack(&compressor.compress(input), &mut value).unwrap();
        assert_eq!(value, input);
    }
}
