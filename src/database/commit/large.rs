//! A commit that writes runs of its own: one clean layer, made with no lock held.

use super::portions::{Progress, Staged, write_items, write_staged};
use super::work::{SharedFailure, Work, counters_of};
use crate::database::engine::versions::WrittenKeys;
use crate::database::engine::{Hold, NextLog};
use crate::database::receipt::Receipt;
use crate::error::Result;
use crate::records::{Density, KeyRange};

pub(super) fn commit_large(work: &mut Work, hold: &Hold<'_>, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
    write_and_publish(work, hold, report).inspect_err(|_| work.database().engine.give_back_free_end())
}

fn write_and_publish(work: &mut Work, hold: &Hold<'_>, report: &mut dyn FnMut(Progress)) -> Result<Receipt> {
    let database = work.database().clone();
    let engine = &*database.engine;
    engine.file().check_is_sound().and_then(|()| work.validate_ahead())?;
    let Staged { layer, covered } = write_staged(&work.changes, report)?;
    if layer.is_none() && !work.has_more_than_records() {
        return work.commit_nothing();
    }
    report(Progress::at_end_of(&work.changes));
    work.validate_ahead()?;

    // Deleting a range clips the stored layers. A merge that had read them before would bring the deleted keys back,
    // so this waits for its slice to end.
    let turn = match work.changes.hides_keys() {
        true => Some(engine.upkeep.turn.lock()),
        // Rows that are all written anew can go in the same way. If a merge is under way, a later one drops them.
        false => covered.first().and_then(|_| engine.upkeep.turn.try_lock()),
    };
    let mut journal = engine.journal.lock();
    let mut state = engine.versions.latest().state();
    work.admit(&state)?;
    let last =
        write_items(&work.last_items(&state, !journal.has_committed)?, &engine.rewriting(Density::Plain, &|| Ok(())))?;
    (state.commit, state.counters) = (state.commit + 1, counters_of(&database));
    let before = state.layers.clone();
    state.layers.moment += 1;
    if turn.is_some() {
        state.layers = state.layers.with_tail_stored(engine.store_tail(&state.layers)?);
        // Without the deletions, another long commit would have to validate all its keys while others wait.
        let is_held = engine.others_hold_deletions(hold, before.moment);
        for coverage in covered {
            if !is_held && coverage.hides_all_of(&before)? {
                state.layers.cut_out(coverage.space, &KeyRange::default(), engine.budget())?;
                // Earlier deletions there go too.
                state.layers.forgotten = before.moment;
            }
        }
        work.changes.for_each_cut(|cut| match cut.hidden_keys {
            0 => Ok(()),
            _ => state.layers.cut_out(cut.space, &cut.range, engine.budget()),
        })?;
    }
    drop(before);
    state.layers.recent_cuts = work.recent_cuts_over(&state.layers)?;
    let added = layer.iter().chain(&last).filter_map(|layer| layer.at(state.layers.moment, engine.budget())).collect();
    let (commit, stored) = (state.commit, engine.checkpoint(&mut journal, &mut state, added, NextLog::AsNeeded));
    stored.map_err(|failure| SharedFailure::from(failure).for_commit(&database, commit))?;
    journal.has_committed = true;
    work.note_committed(commit);
    engine.versions.publish(state, WrittenKeys::Unknown, engine.budget());
    Ok(Receipt(commit))
}
