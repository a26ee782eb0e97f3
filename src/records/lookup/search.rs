//! Looking a key up in a store's own layers: for a get, a count, a unique key and a survey alike.

use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;

use super::dated::{Filtering, find_entry, with_finger};
use super::probe::Probe;
use crate::error::Result;
use crate::records::change::Lookup;
use crate::records::layers::{Contents, Layer, PROBES_IN_A_SEEK, Stack};
use crate::records::space::{Moment, Space, SpaceKind};
use crate::records::spill::{Columns, LayerRun, RunKind, RunSet};
use crate::run::{Block, Descent, Entry, FilterLine, Run, ValueKind, key_prefix};

/// About as many waits for memory as a processor can overlap.
pub(in crate::records) const LOOKED_UP_TOGETHER: usize = 12;

/// So many filters load together in little more time than one.
const FREE_PROBES: u64 = LOOKED_UP_TOGETHER as u64;

/// A place where the key may be, and the moment up to which to look there.
enum Candidate<'a> {
    Buffer(&'a Layer, Moment),
    /// Spaces that are only scanned have no line.
    Run {
        run: &'a LayerRun,
        age: u64,
        line: Option<FilterLine>,
    },
}

/// What a gate says of one layer.
#[derive(Clone, Copy)]
enum Admission {
    /// The key is in none of the runs that it answers for.
    RisingRuns,
    AllRuns,
    /// It names this layer alone and has lately been right, so the filter behind it is not asked.
    Trusted,
}

/// Goes through the closed layers that may hold one key, newest first.
pub(super) struct Search<'a> {
    /// The next is last.
    candidates: SmallVec<[Candidate<'a>; 12]>,
    descent: Option<Descent<'a>>,
    /// Whether no other search is there to fill its waits.
    is_alone: bool,
}

#[inline]
fn append_to(out: Option<&mut Vec<u8>>, answer: Lookup<&[u8]>) -> Lookup<()> {
    answer.map(|value| out.map_or((), |out| out.extend_from_slice(value)))
}

#[inline]
fn answer_of(run: &Run, block: &Block, entry: Option<Entry>, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
    Ok(match entry {
        Some(entry) if entry.kind == ValueKind::Deleted => Lookup::Deleted,
        Some(entry) => Lookup::Found(out.map_or(Ok(()), |out| run.append_value(block, &entry, out))?),
        None => Lookup::Absent,
    })
}

impl<'a> Search<'a> {
    #[inline]
    fn new() -> Self {
        Self { candidates: SmallVec::new(), descent: None, is_alone: true }
    }

    /// Asks the gates, and starts loading the filters of the runs that they admit. Nothing after `at` is looked for.
    #[inline]
    fn gather(&mut self, stack: &'a Stack, probe: &Probe<'_>, at: Moment) -> Result<()> {
        let (closed, is_filtered) = (&*stack.closed, probe.space.kind() != SpaceKind::Entries);
        let mut probes = 0_u64;
        for band in closed.bands.iter().rev() {
            let gate = band.gate.as_ref().filter(|_| is_filtered);
            let admitted = gate.map_or(Columns::ALL, |gate| gate.admitting(probe.filter_hash()));
            let rising = if band.ungated.may_hold(probe.space) { &closed.rising[band.rising.clone()] } else { &[] };
            if !admitted.meet(band.columns) && rising.is_empty() {
                continue;
            }
            let is_sure = gate.is_some() && admitted.count_among(band.columns) == 1 && closed.streak.trusts(0);
            let prefix = key_prefix(probe.key);
            let mut spanning = rising.iter().rev().filter(|span| span.may_hold(probe.space, prefix)).peekable();
            for position in band.layers.clone() {
                let (is_admitted, mut is_spanned) = (closed.columns[position].meet(admitted), false);
                while spanning.next_if(|span| span.layer == position).is_some() {
                    is_spanned = true;
                }
                if (is_admitted || is_spanned) && closed.layers[position].slot.start < at {
                    let layer = &closed.layers[position];
                    probes += 1;
                    let admission = match (is_admitted, is_sure) {
                        (false, _) => Admission::RisingRuns,
                        (true, false) => Admission::AllRuns,
                        (true, true) => Admission::Trusted,
                    };
                    match layer.slot.runs() {
                        Some(runs) => self.add_runs(runs, probe, layer.bound.min(at), admission)?,
                        None => self.candidates.push(Candidate::Buffer(layer, layer.bound.min(at))),
                    }
                }
            }
        }
        closed.note_waste(probes.saturating_sub(FREE_PROBES));
        Ok(())
    }

    #[inline(never)]
    fn add_runs(&mut self, runs: &'a RunSet, probe: &Probe<'_>, bound: Moment, admission: Admission) -> Result<()> {
        for spilled in runs.candidates(probe.flat_key(), bound) {
            let is_filtered = match (admission, spilled.kind) {
                (Admission::RisingRuns, RunKind::Shared) => continue,
                (Admission::Trusted, RunKind::Shared) => false,
                _ => probe.space.kind() != SpaceKind::Entries,
            };
            let run = &spilled.run;
            let line = is_filtered.then(|| run.filter_line(probe.flat_key(), probe.filter_hash())).transpose()?;
            self.candidates.push(Candidate::Run { run: spilled, age: spilled.age_at(bound), line });
        }
        Ok(())
    }

    /// Goes on until it must wait for memory, or a layer holds the key, or none is left. A value is appended to `out`.
    #[inline]
    fn advance(
        &mut self,
        probe: &Probe<'_>,
        block: &mut Block,
        mut out: Option<&mut Vec<u8>>,
    ) -> Result<ControlFlow<Lookup<()>>> {
        if let Some(descent) = &mut self.descent {
            let (Break(entry), run) = (descent.step(probe.flat_key(), block)?, descent.run) else {
                return Ok(Continue(()));
            };
            self.descent = None;
            if entry.is_some() {
                return answer_of(run, block, entry, out).map(Break);
            }
        }
        while let Some(candidate) = self.candidates.pop() {
            match candidate {
                Candidate::Buffer(layer, bound) => match layer.slot.contents() {
                    Contents::Buffer(buffer) => match buffer.get(probe.space, probe.key, probe.hash, bound) {
                        Lookup::Absent => {}
                        answer => return Ok(Break(append_to(out.take(), answer))),
                    },
                    Contents::Runs(runs) => self.add_runs(runs, probe, bound, Admission::AllRuns)?,
                },
                Candidate::Run { run, age, line } => {
                    if !line.map_or(Ok(true), |line| run.run.may_contain(line, probe.filter_hash()))? {
                        continue;
                    }
                    if !self.is_alone || run.kind != RunKind::Rising {
                        self.descent = Some(run.run.descend(probe.flat_key(), age)?);
                        return Ok(Continue(()));
                    }
                    // Keys that were written in order are often read in order, and so from the block that was read last.
                    let answer = with_finger(probe.space, |finger| {
                        let entry = find_entry(run, age, probe, Filtering::None, finger)?;
                        answer_of(&run.run, finger.block(), entry, out.as_deref_mut())
                    })?;
                    if answer.is_held() {
                        return Ok(Break(answer));
                    }
                }
            }
        }
        Ok(Break(Lookup::Absent))
    }

    /// What the next layer that holds the key has.
    #[inline]
    fn next_answer(&mut self, probe: &Probe<'_>, mut out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        let mut block = Block::default();
        loop {
            if let Break(answer) = self.advance(probe, &mut block, out.as_deref_mut())? {
                return Ok(answer);
            }
        }
    }
}

impl Layer {
    /// What this layer alone holds at `at`.
    #[inline]
    pub(in crate::records) fn get(
        &self,
        probe: &Probe<'_>,
        at: Moment,
        out: Option<&mut Vec<u8>>,
    ) -> Result<Lookup<()>> {
        let bound = self.bound.min(at);
        match self.slot.contents() {
            Contents::Buffer(buffer) => Ok(append_to(out, buffer.get(probe.space, probe.key, probe.hash, bound))),
            Contents::Runs(runs) => get_in_runs(runs, probe, bound, out),
        }
    }
}

#[inline(never)]
fn get_in_runs(runs: &RunSet, probe: &Probe<'_>, bound: Moment, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
    let mut search = Search::new();
    search.add_runs(runs, probe, bound, Admission::AllRuns)?;
    search.next_answer(probe, out)
}

impl Stack {
    #[inline]
    fn prefetch_gates(&self, probe: &Probe<'_>) {
        let gates = self.closed.bands.iter().filter_map(|band| band.gate.as_ref());
        gates.for_each(|gate| gate.hint().prefetch(probe.filter_hash()));
    }

    #[inline]
    fn get_in_top(&self, probe: &Probe<'_>, at: Moment, out: Option<&mut Vec<u8>>) -> Result<Lookup<()>> {
        self.top.as_ref().filter(|top| top.slot.start < at).map_or(Ok(Lookup::Absent), |top| top.get(probe, at, out))
    }

    /// What the newest layer that holds the key at `at` has. A value is appended to `out`.
    #[inline]
    pub(in crate::records) fn get(
        &self,
        probe: &Probe<'_>,
        at: Moment,
        mut out: Option<&mut Vec<u8>>,
    ) -> Result<Lookup<()>> {
        self.prefetch_gates(probe);
        let answer = self.get_in_top(probe, at, out.as_deref_mut())?;
        if answer.is_held() || self.closed.layers.is_empty() {
            return Ok(answer);
        }
        let mut search = Search::new();
        search.gather(self, probe, at)?;
        if search.candidates.is_empty() {
            return Ok(Lookup::Absent);
        }
        search.next_answer(probe, out).inspect(|answer| self.closed.streak.note(answer.is_held().then_some(0)))
    }

    /// Appends the value that each layer has for the key.
    pub(in crate::records) fn append_all_values(&self, probe: &Probe<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.prefetch_gates(probe);
        self.get_in_top(probe, Moment::MAX, Some(out))?;
        let mut search = Search::new();
        search.gather(self, probe, Moment::MAX)?;
        let mut seeks = 0_u64;
        while search.next_answer(probe, Some(out))?.is_held() {
            seeks += 1;
        }
        self.closed.note_waste(seeks.saturating_sub(1) * PROBES_IN_A_SEEK);
        Ok(())
    }

    /// As [`Stack::get`] for up to [`LOOKED_UP_TOGETHER`] keys, which take each step together.
    pub(in crate::records) fn get_together(&self, space: Space, questions: &mut [(&[u8], &mut Lookup)]) -> Result<()> {
        if self.layers().next().is_none() {
            return Ok(());
        }
        let probes: Vec<_> = questions.iter().map(|&(key, _)| Probe::new(space, key)).collect();
        let table = self.top.as_ref().and_then(|top| top.slot.with_buffer(|buffer| buffer.table_hint()));
        for probe in &probes {
            table.iter().for_each(|table| table.prefetch(probe.hash));
            self.prefetch_gates(probe);
        }
        let (mut searches, mut value, mut block) = (Vec::with_capacity(probes.len()), Vec::new(), Block::default());
        for (probe, answer) in probes.iter().zip(questions.iter_mut().map(|(_, answer)| &mut **answer)) {
            *answer = self.get_in_top(probe, Moment::MAX, Some(&mut value))?.map(|()| std::mem::take(&mut value));
            if !answer.is_held() {
                searches.push((Search { is_alone: false, ..Search::new() }, probe, Some(answer)));
                searches.last_mut().map(|(search, ..)| search.gather(self, probe, Moment::MAX)).transpose()?;
            }
        }
        while searches.iter().any(|(.., unanswered)| unanswered.is_some()) {
            for (search, probe, unanswered) in searches.iter_mut().filter(|(.., unanswered)| unanswered.is_some()) {
                if let Break(found) = search.advance(probe, &mut block, Some(&mut value))?
                    && let Some(answer) = unanswered.take()
                {
                    self.closed.streak.note(found.is_held().then_some(0));
                    *answer = found.map(|()| std::mem::take(&mut value));
                }
            }
        }
        Ok(())
    }

    /// Whether `space` had been cleared or dropped by the moment `at`.
    pub(in crate::records) fn is_retired(&self, space: Space, at: Moment) -> Result<bool> {
        Ok(self.get(&Probe::new(Space::RETIRED, &space.to_bytes()), at, None)?.is_found())
    }
}
