//! Writing small commits together: into the tail, and then as one record of the log with one sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use super::queue::Verdict;
use super::work::{SharedFailure, Work, counters_of};
use crate::database::engine::journal::Journal;
use crate::database::engine::versions::{State, WrittenKeys};
use crate::database::engine::{Engine, Failure, NextLog};
use crate::database::file::records::{apply, group_head};
use crate::database::options::Durability;
use crate::database::receipt::Receipt;
use crate::database::shared::Shared;
use crate::error::Result;

/// The end of the log is left to commits that drop something, for when the disk has no room for a checkpoint.
const KEPT_FOR_DROPS_BYTES: u64 = 8 << 10;

struct Group<'a> {
    engine: &'a Engine,
    journal: &'a mut Journal,
    /// After the members so far, which only this thread can see yet.
    state: State,
    items: Vec<u8>,
    durability: Durability,
    has_dead_spaces: bool,
}

/// Gives each of `works` its verdict, in order.
pub(super) fn write_group(database: &Shared, journal: &mut Journal, works: &[Box<Work>]) -> Vec<Verdict> {
    let (engine, latest) = (&*database.engine, database.engine.versions.latest());
    let (state, items) = (latest.state(), Vec::new());
    let mut group = Group { engine, journal, state, items, durability: Durability::Deferred, has_dead_spaces: false };
    let mut verdicts: Vec<_> = works.iter().map(|work| group.add(work)).collect();
    if group.state.commit == latest.commit {
        return verdicts;
    }
    group.state.counters = counters_of(database);
    let failure = group.store().err().map(SharedFailure::from);
    for (work, verdict) in works.iter().zip(&mut verdicts) {
        match (&*verdict, &failure) {
            (&Verdict::Decided(Ok(Receipt(commit))), None) => work.note_committed(commit),
            (&Verdict::Decided(Ok(Receipt(commit))), Some(failure)) => {
                *verdict = Verdict::Decided(Err(failure.for_commit(database, commit)))
            }
            _ => {}
        }
    }
    if failure.is_some() {
        group.journal.tail.go_on_from(&latest.layers());
    } else {
        group.journal.has_committed = true;
        engine.versions.publish(group.state, WrittenKeys::Items(&group.items), engine.budget());
    }
    verdicts
}

impl Group<'_> {
    /// Whatever becomes of one member, the others go on.
    fn add(&mut self, work: &Work) -> Verdict {
        let verdict = match catch_unwind(AssertUnwindSafe(|| self.try_add(work))) {
            Ok(Ok(true)) => return Verdict::Decided(Ok(Receipt(self.state.commit))),
            Ok(Err(refusal)) => return Verdict::Decided(Err(refusal)),
            Ok(Ok(false)) => Verdict::NoRoom,
            Err(panic) => Verdict::Panicked(panic),
        };
        self.journal.tail.go_on_from(&self.state.layers);
        verdict
    }

    /// False if the tail could take only a part of it.
    fn try_add(&mut self, work: &Work) -> Result<bool> {
        self.engine.file().check_is_sound().and_then(|()| work.admit(&self.state))?;
        let last_items = work.last_items(&self.state, !self.journal.has_committed && self.items.is_empty())?;
        let parts = work.changes.items.iter().chain([&last_items]).map(|items| &items.bytes[..]);
        // Nothing may refuse it once the tail has its items.
        let recent_cuts = work.recent_cuts_over(&self.state.layers)?;
        for part in parts.clone() {
            let Ok(count) = apply(part, &mut self.journal.tail) else { return Ok(false) };
            self.journal.tail_items += count;
        }
        parts.for_each(|part| self.items.extend_from_slice(part));
        (self.state.commit, self.state.layers) = (self.state.commit + 1, self.journal.tail.over(&self.state.layers));
        self.state.layers.recent_cuts = recent_cuts;
        self.has_dead_spaces |= work.changes.has_dead_spaces();
        if work.durability == Durability::Immediate {
            self.durability = Durability::Immediate;
        }
        Ok(true)
    }

    /// Where the log has no room, or the tail has grown too large, the group is part of a checkpoint.
    fn store(&mut self) -> Result<(), Failure> {
        let (engine, head) = (self.engine, group_head(self.state.commit, self.state.counters));
        let body_len = head.len() + self.items.len();
        let fits = |journal: &Journal, spare_bytes| engine.is_nameless() || journal.log.has_room(body_len, spare_bytes);
        self.journal.wanted_log_bytes += body_len as u64;
        if self.journal.tail.is_crowded() || !fits(self.journal, KEPT_FOR_DROPS_BYTES) {
            match engine.checkpoint(self.journal, &mut self.state, Vec::new(), NextLog::AsNeeded) {
                Err(Failure::Harmless(_))
                    if fits(self.journal, if self.has_dead_spaces { 0 } else { KEPT_FOR_DROPS_BYTES }) => {}
                stored => return stored,
            }
        }
        if engine.is_nameless() {
            return Ok(());
        }
        let (file, is_immediate) = (engine.file(), self.durability == Durability::Immediate);
        file.check_is_sound().and_then(|()| if is_immediate { file.check_is_in_place() } else { Ok(()) })?;
        engine.may_have_deferred.fetch_or(!is_immediate, Relaxed);
        let appended = self.journal.log.append(file, &[&head, &self.items]);
        let synced = appended.and_then(|()| {
            if is_immediate { self.journal.sync_log(&engine.storage, self.state.commit) } else { Ok(()) }
        });
        synced.inspect_err(|_| file.mark_broken()).map_err(Failure::Unknown)
    }
}
