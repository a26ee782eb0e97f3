//! The loop of every merge: from the cursors of some layers, key by key, to the runs of one.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::records::cursor::{Cursor, Origin, Plan, Tournament};
use crate::records::lookup::{Filtering, Probe, find_in};
use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space, SpaceKind, decode_count};
use crate::records::spill::{LayerRun, Sieve, Value};
use crate::run::ValueKind;

/// What kind of layer a merge makes.
#[derive(Clone, Copy)]
pub(in crate::records) enum Outcome<'a> {
    /// It has the version of each key that each savepoint sees. The first cursors are those of `witnesses`.
    Private { witnesses: usize, is_oldest: bool },
    /// It has only the newest version of each key. Large values that lie in buffers are found in `origins`.
    Committed { origins: &'a [Origin], deletions: OldDeletions },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldDeletions {
    Kept,
    /// No layer lies below, so they hide nothing.
    Dropped,
}

pub(in crate::records) struct Rules<'a> {
    pub outcome: Outcome<'a>,
    /// Whether nothing can bring a space back.
    pub is_dead: &'a dyn Fn(Space) -> Result<bool>,
    /// Whether a run that overlaps nothing stays as it is.
    pub can_keep: &'a dyn Fn(&Arc<LayerRun>, &Cursor) -> bool,
}

/// One version of a count.
struct Count {
    layer: usize,
    moment: Moment,
    total: i64,
}

pub(in crate::records) struct Merging<'a, 's> {
    rules: Rules<'a>,
    plan: Plan,
    pub tournament: Tournament,
    pub sieve: &'a mut Sieve<'s>,
    /// The latest moment of a committed deletion that was dropped.
    pub forgotten: Moment,
    /// The space that was last found to be alive.
    space: Option<Space>,
    flat_key: Vec<u8>,
    counts: Vec<Count>,
}

impl<'a, 's> Merging<'a, 's> {
    pub(in crate::records) fn new(
        rules: Rules<'a>,
        tournament: Tournament,
        plan: Plan,
        sieve: &'a mut Sieve<'s>,
    ) -> Self {
        Self { rules, plan, tournament, sieve, forgotten: 0, space: None, flat_key: Vec::new(), counts: Vec::new() }
    }

    /// Deals with the next key, run or dead space. False at the end.
    #[inline]
    pub(in crate::records) fn step(&mut self) -> Result<bool> {
        let Some(leader) = self.tournament.leader() else { return Ok(false) };
        let space = Space::of(leader.at().key());
        self.sieve.end_full_run(space)?;
        if self.space != Some(space) {
            if (self.rules.is_dead)(space)? {
                (self.plan.space, self.plan.range) = (Space(space.0.saturating_add(1)), KeyRange::default());
                return self.tournament.catch_up(&self.plan).map(|()| true);
            }
            self.space = Some(space);
            self.sieve.begin_space(space);
        }
        match leader.waiting_run() {
            Some(run) if self.can_keep(run, leader) => {
                self.sieve.files.keep(run.clone())?;
                self.tournament.move_leader(|cursor| cursor.skip_run(&self.plan))?;
            }
            Some(_) => self.tournament.enter_leaders_run(&self.plan)?,
            None => {
                leader.at().key().clone_into(&mut self.flat_key);
                self.sieve.begin_key(leader.key());
                match self.rules.outcome {
                    _ if space.kind() == SpaceKind::Counts => self.add_counts()?,
                    Outcome::Private { .. } => self.add_versions(space)?,
                    Outcome::Committed { origins, deletions } => self.add_newest(origins, deletions)?,
                }
            }
        }
        Ok(true)
    }

    /// Passes the next key, and writes nothing for it.
    pub(in crate::records) fn skip_key(&mut self) -> Result<()> {
        self.tournament.leader().inspect(|leader| leader.at().key().clone_into(&mut self.flat_key));
        while self.tournament.next_of_key(&self.flat_key[self.tournament.rank_start..], &self.plan)?.is_some() {}
        self.sieve.note_work(0)
    }

    fn is_led_by_witness(&self) -> bool {
        matches!(self.rules.outcome, Outcome::Private { witnesses, .. } if self.tournament.leader_position() < witnesses)
    }

    fn can_keep(&self, run: &Arc<LayerRun>, leader: &Cursor) -> bool {
        let is_alone = || self.tournament.followers().all(|other| run.last.order(other.at().key()).is_lt());
        (self.rules.can_keep)(run, leader) && !self.is_led_by_witness() && is_alone()
    }

    #[inline]
    fn add_newest(&mut self, origins: &[Origin], deletions: OldDeletions) -> Result<()> {
        let cursor = self.tournament.leader().expect("the caller has seen a record");
        let (moment, bytes, sieve) = (cursor.moment(), cursor.at().value(), &mut *self.sieve);
        match (cursor.at().entry.kind, cursor.run()) {
            (ValueKind::Inline, _) => _ = sieve.add(moment, Value::Bytes(bytes))?,
            (ValueKind::Deleted, _) if deletions == OldDeletions::Kept => _ = sieve.add(moment, Value::Deleted)?,
            (ValueKind::Deleted, _) => self.forgotten = self.forgotten.max(moment),
            (kind, Some(run)) => _ = sieve.add(moment, Value::of(kind, bytes, &run.run))?,
            (ValueKind::Large | ValueKind::Packed, None) => add_by_lookup(origins, &self.flat_key, sieve)?,
        }
        let key = &self.flat_key[self.tournament.rank_start..];
        while let Some(hidden) = self.tournament.next_of_key(key, &self.plan)? {
            self.sieve.note_work(hidden.at().value().len())?;
        }
        self.sieve.note_work(0).and_then(|()| self.sieve.end_key(false))
    }

    #[inline]
    fn add_versions(&mut self, space: Space) -> Result<()> {
        let mut is_dead = space == Space::RETIRED && self.is_needless_retirement()?;
        if self.is_led_by_witness() {
            while self.tournament.next_of_key(&self.flat_key[self.tournament.rank_start..], &self.plan)?.is_some()
                && self.is_led_by_witness()
            {}
            let Some(own) = self.tournament.leader().filter(|own| own.at().key() == self.flat_key) else {
                return self.sieve.note_work(0);
            };
            // A newer insertion relies on the deletion below it.
            is_dead |= own.at().entry.kind != ValueKind::Deleted;
        }
        let (mut next, mut is_fresh) = (self.tournament.leader(), false);
        while let Some(cursor) = next {
            let (entry, bytes) = (cursor.at().entry, cursor.at().value());
            let value = Value::of(entry.kind, bytes, &cursor.run().expect("a merge reads only runs").run);
            if is_dead {
                self.sieve.note_work(bytes.len())?
            } else {
                _ = self.sieve.add(cursor.moment(), value)?
            }
            is_fresh = entry.is_fresh;
            next = self.tournament.next_of_key(&self.flat_key[self.tournament.rank_start..], &self.plan)?;
        }
        self.sieve.end_key(is_fresh)
    }

    /// The record that retires a space can go with the last of that space's records, which are all older.
    fn is_needless_retirement(&self) -> Result<bool> {
        let retired =
            self.flat_key[Space::BYTES..].try_into().map_err(|_| Error::corrupt("a space's number is cut short"))?;
        let is_oldest = matches!(self.rules.outcome, Outcome::Private { witnesses: 0, is_oldest: true });
        Ok(is_oldest && (self.rules.is_dead)(Space(u64::from_be_bytes(retired)))?)
    }

    /// Each version holds its own layer's total at that moment. In the merged layer it must include the older layers.
    fn add_counts(&mut self) -> Result<()> {
        self.counts.clear();
        while let Some(cursor) = self.tournament.leader() {
            let (layer, total) = (self.tournament.leader_position(), decode_count(cursor.at().value())?);
            self.counts.extend((!self.is_led_by_witness()).then_some(Count { layer, moment: cursor.moment(), total }));
            if self.tournament.next_of_key(&self.flat_key[self.tournament.rank_start..], &self.plan)?.is_none() {
                break;
            }
        }
        let mut older_layers = 0;
        for layer in self.counts.chunk_by_mut(|left, right| left.layer == right.layer).rev() {
            layer.iter_mut().for_each(|count| count.total = count.total.wrapping_add(older_layers));
            older_layers = layer[0].total;
        }
        let kept = if matches!(self.rules.outcome, Outcome::Private { .. }) { self.counts.len() } else { 1 };
        for count in self.counts.iter().take(kept) {
            self.sieve.add(count.moment, Value::Bytes(&count.total.to_le_bytes()))?;
        }
        self.sieve.note_work(0).and_then(|()| self.sieve.end_key(false))
    }
}

/// A batch leaves a large or packed value out, so it is written from where it lies.
#[cold]
fn add_by_lookup(origins: &[Origin], flat_key: &[u8], sieve: &mut Sieve<'_>) -> Result<()> {
    let probe = Probe::new(Space::of(flat_key), &flat_key[Space::BYTES..]);
    let mut add = |moment, value: Value<'_>| sieve.add(moment, value).map(|_| ControlFlow::Break(()));
    for (slot, bound) in origins.iter().filter_map(|origin| Some((origin.slot()?, origin.bound()))) {
        if find_in(slot, bound, &probe, Filtering::None, &mut add)?.is_break() {
            return Ok(());
        }
    }
    Err(Error::corrupt("a key is listed but cannot be found"))
}
