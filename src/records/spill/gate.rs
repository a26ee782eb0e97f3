//! One small filter in front of many runs, so that a lookup costs one cache line and not one for each run.
//!
//! A gate is a Bloom filter of pairs: a key, and the *column* that its spill was given, from 0 to 61. The key chooses a
//! line and one bit in each of seven words there, and the column moves those bits up by its number. So turning each word
//! back by the key's bit, and keeping what all seven have, leaves the columns of the spills that may hold the key.
//!
//! A key that came with every spill would set all the bits of its line, which would then admit any key anywhere. So one
//! that has come often is put in columns 62 and 63 instead, which together stand for all.
//!
//! When a gate is full the store takes another, and the old one moves to a file if its memory is needed. There the
//! eighth word checks the line, as in a run's filter.
//!
//! A gate only ever gains bits, so it stays right for every snapshot and fork, whatever is rolled
//! back. If it is evicted or damaged, it admits everything.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed},
};
use std::sync::{Arc, OnceLock};

use crate::budget::sync::RwLock;
use crate::budget::{
    Budget, CancelToken, Encryption, Offer, Purpose, Reclaim, Reservation, Share, Slab, SpillReads, TempUse, Urgency,
    prefetch_address, prefetch_for_write,
};
use crate::error::Result;
use crate::io::{Sink, Source, TempWriter};
use crate::run::{Cipher, KeyHash, WORDS, checked_line, intact_words};

/// Those that spills are given.
const COLUMNS: usize = 62;
/// The other two.
const EVERYWHERE: u64 = u64::MAX << COLUMNS;
const MOST_COLUMNS_FOR_A_KEY: u32 = 8;
const WANTED_KEYS_PER_LINE: u64 = 28;
/// At this load a column admits about one absent key in 250.
const MOST_KEYS_PER_LINE: u64 = 36;
/// A gate that fewer spills would fill is no better than their own filters.
const LEAST_SPILLS: u64 = 5;
const MOST_BYTES: usize = 64 << 20;
/// The filters of smaller spills stay in the processor's cache anyway.
const LEAST_KEYS: u64 = 256;

const ADDED_TOGETHER: usize = 32;
const PIECE_BYTES: usize = 16 << 10;
/// What a gate in a file costs in memory.
const STORED_BYTES: usize = 512;

type Line = [AtomicU64; WORDS + 1];

struct Lines {
    lines: Slab<Line>,
    /// Spills take turns to add keys, since seven plain stores cost less than seven atomic updates.
    turn: parking_lot::Mutex<()>,
    charge: Reservation,
}

#[inline]
fn columns_in(words: [u64; WORDS], hash: KeyHash) -> u64 {
    (0..WORDS).fold(u64::MAX, |all, at| all & words[at].rotate_right(hash.bit_number(at)))
}

#[inline]
fn words_of(line: &Line) -> [u64; WORDS] {
    std::array::from_fn(|at| line[at].load(Relaxed))
}

pub(in crate::records) struct Gate {
    lines: RwLock<Option<Arc<Lines>>>,
    /// Once it has these, it has no others.
    stored: OnceLock<StoredLines>,
    hint: GateHint,
}

struct StoredLines {
    file: Box<dyn Source>,
    cipher: Cipher,
    hint: GateHint,
    _charge: Reservation,
}

/// Where a gate's lines were at some time, so that one can be prefetched without a lock.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct GateHint {
    address: usize,
    lines: u32,
}

impl GateHint {
    #[inline]
    pub(in crate::records) fn prefetch(self, hash: KeyHash) {
        prefetch_address(self.address_of(hash));
    }

    #[inline]
    fn address_of(self, hash: KeyHash) -> usize {
        self.address + size_of::<Line>() * hash.line(self.lines)
    }
}

/// Some of a gate's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::records) struct Columns(u64);

impl Columns {
    pub(in crate::records) const NONE: Self = Self(0);
    pub(in crate::records) const ALL: Self = Self(u64::MAX);

    #[inline]
    pub(in crate::records) fn meet(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(in crate::records) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// How many are in both.
    #[inline]
    pub(in crate::records) fn count_among(self, other: Self) -> u32 {
        (self.0 & other.0).count_ones()
    }
}

fn most_spills(budget: &Budget) -> usize {
    budget.settings().merge_width.min(COLUMNS)
}

fn wanted_lines(keys: u64, budget: &Budget) -> u64 {
    (keys * most_spills(budget) as u64).div_ceil(WANTED_KEYS_PER_LINE)
}

impl Gate {
    /// What [`Gate::new`] would take if it had room.
    pub(in crate::records) fn wanted_bytes(keys: u64, budget: &Budget) -> usize {
        wanted_lines(keys, budget).min((MOST_BYTES / size_of::<Line>()) as u64) as usize * size_of::<Line>()
    }

    /// A gate for the next spills, of about `keys` keys each, if it is worth having and there is room.
    ///
    /// `reserve` is asked for its memory.
    pub(in crate::records) fn new(
        keys: u64,
        budget: &Budget,
        reserve: impl FnOnce(usize) -> Option<Reservation>,
    ) -> Option<Arc<Self>> {
        let wanted_lines = wanted_lines(keys, budget);
        let lines =
            wanted_lines.min((MOST_BYTES.min(budget.room_in(Share::Gates) / 16 * 15) / size_of::<Line>()) as u64);
        if keys < LEAST_KEYS || lines < wanted_lines.min(LEAST_SPILLS * keys / MOST_KEYS_PER_LINE) {
            return None;
        }
        let mut charge = Reservation::empty(budget, Purpose::Within(Share::Gates));
        charge.absorb(reserve(Slab::<Line>::cost(lines as usize))?);
        let slab = Slab::<Line>::populated(lines as usize);
        let hint = GateHint { address: slab.as_ptr().addr(), lines: lines as u32 };
        let gate = Arc::new(Self {
            lines: RwLock::new(Some(Arc::new(Lines { lines: slab, turn: Default::default(), charge }))),
            stored: OnceLock::new(),
            hint,
        });
        budget.register(Arc::downgrade(&gate) as _);
        Some(gate)
    }

    /// No layer behind any other column has the key.
    #[inline]
    pub(in crate::records) fn admitting(&self, hash: KeyHash) -> Columns {
        let number = hash.line(self.hint.lines);
        let words = match self.stored.get() {
            Some(stored) => stored.words(number),
            None => self.lines.read().as_ref().map(|own| words_of(&own.lines[number])),
        };
        let columns = words.map(|words| columns_in(words, hash));
        columns.filter(|columns| columns & EVERYWHERE != EVERYWHERE).map_or(Columns::ALL, Columns)
    }

    #[inline]
    pub(in crate::records) fn hint(&self) -> GateHint {
        self.stored.get().map_or(self.hint, |stored| stored.hint)
    }

    /// Moves a gate that takes no more keys to a file, and gives its memory back. If that fails, it stays as it is.
    pub(in crate::records) fn store(&self, budget: &Budget) {
        let has_room =
            budget.temp_room_bytes(TempUse::Spill) / 16 > u64::from(self.hint.lines) * size_of::<Line>() as u64;
        if !has_room || budget.settings().spill_reads != SpillReads::Mapped {
            return;
        }
        // With the lines taken out, no spill can begin to add to them. One that has begun holds them too.
        let Some(lines) = self.lines.write().take_if(|lines| Arc::strong_count(lines) == 1) else { return };
        std::sync::atomic::fence(Acquire);
        match StoredLines::write(&lines.lines, budget) {
            Ok(Some(stored)) => _ = self.stored.set(stored),
            Ok(None) | Err(_) => *self.lines.write() = Some(lines),
        }
    }
}

impl StoredLines {
    /// `None` if there is no room to describe the file, or it is not mapped.
    fn write(lines: &[Line], budget: &Budget) -> Result<Option<Self>> {
        let Some(_charge) = budget.try_reserve_within(STORED_BYTES, Share::Runs) else { return Ok(None) };
        let (mut file, cipher) = (TempWriter::create(budget, TempUse::Spill)?, Cipher::for_spill(Encryption::None)?);
        // As large as a spill's writes if there is room, which lets the kernel cache the file in large pages.
        let most_bytes = budget.settings().write_buffer_bytes().min(size_of_val(lines));
        let room = budget.try_reserve(most_bytes);
        let (mut piece, mut offset) = (Slab::<u8>::populated(room.as_ref().map_or(PIECE_BYTES, |_| most_bytes)), 0);
        for lines in lines.chunks(piece.len() / size_of::<Line>()) {
            for (line, out) in lines.iter().zip(piece.as_chunks_mut().0) {
                *out = checked_line(words_of(line), &cipher, offset);
                offset += size_of::<Line>() as u64;
            }
            file.append(&piece[..size_of_val(lines)])?;
        }
        let file = file.finish()?;
        let hint = file.as_slice().map(|bytes| GateHint { address: bytes.as_ptr().addr(), lines: lines.len() as u32 });
        Ok(hint.map(|hint| Self { file, cipher, hint, _charge }))
    }

    #[inline]
    fn words(&self, number: usize) -> Option<[u64; WORDS]> {
        let offset = number * size_of::<Line>();
        intact_words(self.file.as_slice()?.get(offset..)?.first_chunk()?, &self.cipher, offset as u64)
    }
}

impl Reclaim for Gate {
    fn offer(&self) -> Option<Offer> {
        self.lines.read().as_ref().map(|lines| Offer { urgency: Urgency::Evict, bytes: lines.charge.bytes() })
    }

    fn reclaim(self: Arc<Self>, _: &CancelToken) -> Result<()> {
        *self.lines.write() = None;
        Ok(())
    }
}

/// Where one spill's keys go.
#[derive(Clone)]
pub(in crate::records) struct GateColumn {
    pub gate: Arc<Gate>,
    number: usize,
}

impl GateColumn {
    pub(in crate::records) fn alone(&self) -> Columns {
        Columns(1 << self.number)
    }

    /// There is none if the gate has been evicted.
    pub(super) fn into_writer(self) -> Option<GateWriter> {
        let lines = self.gate.lines.read().clone()?;
        Some(GateWriter { lines, hint: self.gate.hint, waiting: Vec::with_capacity(ADDED_TOGETHER), column: self })
    }
}

/// Fills a column without touching the gate's lock, which lookups write to meanwhile.
pub(super) struct GateWriter {
    column: GateColumn,
    lines: Arc<Lines>,
    hint: GateHint,
    /// Added, but not yet set, while their lines reach the cache.
    waiting: Vec<KeyHash>,
}

impl GateWriter {
    #[inline]
    pub(super) fn add(&mut self, hash: KeyHash) {
        if self.waiting.len() == ADDED_TOGETHER {
            self.set_waiting();
        }
        prefetch_for_write(self.hint.address_of(hash));
        self.waiting.push(hash);
    }

    fn set_waiting(&mut self) {
        let (_turn, own) = (self.lines.turn.lock(), self.column.alone().0);
        for hash in self.waiting.drain(..) {
            let line = &self.lines.lines[hash.line(self.hint.lines)];
            let words = words_of(line);
            let columns = if columns_in(words, hash).count_ones() < MOST_COLUMNS_FOR_A_KEY { own } else { EVERYWHERE };
            (0..WORDS).for_each(|at| line[at].store(words[at] | columns.rotate_left(hash.bit_number(at)), Relaxed));
        }
    }

    /// Readers see the bits in time, since they reach the runs through a lock that is released afterwards.
    pub(super) fn finish(mut self) -> GateColumn {
        self.set_waiting();
        self.column
    }
}

/// Hands a store's spills their column.
#[derive(Default)]
pub(in crate::records) struct Gatekeeper {
    gate: Option<Arc<Gate>>,
    spills_left: usize,
    keys_left: u64,
}

impl Gatekeeper {
    pub(in crate::records) fn new(gate: Option<Arc<Gate>>, budget: &Budget) -> Self {
        let keys_left = gate.as_ref().map_or(0, |gate| u64::from(gate.hint.lines) * MOST_KEYS_PER_LINE);
        Self { gate, spills_left: most_spills(budget), keys_left }
    }

    /// The gate that the next spill will get, if there is one.
    pub(in crate::records) fn hint(&self) -> Option<GateHint> {
        self.gate.as_ref().filter(|gate| gate.offer().is_some()).map(|gate| gate.hint)
    }

    pub(in crate::records) fn column_for(&mut self, keys: u64) -> Option<GateColumn> {
        let gate = self.gate.clone().filter(|_| keys > 0)?;
        (self.spills_left, self.keys_left) = (self.spills_left - 1, self.keys_left.saturating_sub(keys));
        // From now on the gate lives only as long as its layers.
        self.gate.take_if(|_| self.spills_left == 0 || self.keys_left == 0);
        Some(GateColumn { gate, number: self.spills_left })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_in_a_file_answers_as_it_did_in_memory() {
        let budget = Budget::default();
        let gate = Gate::new(1000, &budget, |bytes| budget.try_reserve(bytes)).unwrap();
        let hashes: Vec<_> = (0..3000_u32).map(|key| KeyHash::of(0, &key.to_le_bytes())).collect();
        let mut writer = Gatekeeper::new(Some(gate.clone()), &budget).column_for(1000).unwrap().into_writer().unwrap();
        hashes[..1000].iter().for_each(|&hash| writer.add(hash));
        gate.store(&budget);
        assert_eq!(budget.usage().temp_bytes(), 0, "a spill is still adding to it");
        writer.finish();
        let answers = || Vec::from_iter(hashes.iter().map(|&hash| gate.admitting(hash)));
        let before = answers();
        gate.store(&budget);
        assert_eq!((answers(), budget.usage().memory_bytes()), (before, STORED_BYTES as u64));
        assert!(budget.usage().temp_bytes() > 100_000 && answers().contains(&Columns::NONE));
    }

    const KEYS: u64 = 1000;

    #[test]
    fn a_key_is_admitted_by_its_own_column_and_seldom_by_another() {
        for admitting in admissions_by_spill(0) {
            assert!(admitting < KEYS * 12 / 10, "{admitting} columns for {KEYS} keys");
        }
    }

    #[test]
    fn keys_that_come_with_every_spill_do_not_get_others_admitted() {
        let (admitting, keys) = (admissions_by_spill(KEYS / 5).iter().sum::<u64>(), COLUMNS as u64 * (KEYS - KEYS / 5));
        assert!(admitting < keys * 12 / 10, "{admitting} columns for {keys} keys");
    }

    /// How many columns admit each spill's own keys. The rest of its keys, `repeated_keys`, come with every spill.
    fn admissions_by_spill(repeated_keys: u64) -> Vec<u64> {
        let (budget, hash_of) = (Budget::default(), |key: u64| KeyHash::of(0, &key.to_le_bytes()));
        let mut keeper = Gatekeeper::new(Gate::new(KEYS, &budget, |bytes| budget.try_reserve(bytes)), &budget);
        let repeated: Vec<_> = (0..repeated_keys).map(hash_of).collect();
        let spill = |number: u64| {
            let hashes: Vec<_> = (repeated_keys..KEYS).map(|key| hash_of(number * KEYS + key)).collect();
            let mut writer = keeper.column_for(KEYS)?.into_writer()?;
            hashes.iter().chain(&repeated).for_each(|&hash| writer.add(hash));
            Some((writer.finish(), hashes))
        };
        let spills: Vec<_> = (0..).map_while(spill).collect();
        assert_eq!(spills.len(), COLUMNS);
        let mut admissions = Vec::new();
        for (column, hashes) in &spills {
            assert!(hashes.iter().chain(&repeated).all(|&hash| column.gate.admitting(hash).meet(column.alone())));
            admissions.push(hashes.iter().map(|&hash| u64::from(column.gate.admitting(hash).0.count_ones())).sum());
        }
        let (column, _) = &spills[0];
        column.gate.clone().reclaim(&CancelToken::new()).unwrap();
        assert_eq!(
            (column.gate.admitting(KeyHash::of(0, b"absent")), budget.usage().memory_bytes()),
            (Columns::ALL, 0)
        );
        admissions
    }
}
