//! Writing a group of commits as one redb transaction.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::helpers::{HELPED_RECORDS, Helpers};
use super::member::{Member, Work};
use super::queue::Turn;
use super::spaces::Spaces;
use super::ticket::{Ticket, Verdict};
use super::validate::find_conflict;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{CommitNumber, TableId};
use crate::database::redb::history::{self, CommitToken, Counters, HISTORY, LastWrites, Receipt};
use crate::database::redb::writing::Writing;
use crate::database::shared::Shared;
use crate::error::{Error, Result};
use crate::records::Space;
use crate::registry::{self, SegmentChanges};

/// What became of a member, if the group's sync succeeds.
enum Outcome {
    Written(CommitNumber),
    /// Every write of its had been rolled back.
    Empty,
    Refused(Error),
}

pub(super) struct Group {
    pub database: Arc<Shared>,
    pub members: Vec<Member>,
    pub turn: Turn,
}

impl Group {
    /// Gives every member its verdict. `after_report` is called when any of their tickets has a new report.
    pub(super) fn write(self, after_report: &mut dyn FnMut()) {
        let Self { database, mut members, turn } = self;
        while !members.is_empty() {
            let mut attempt = Attempt { database: &database, writing: None, helpers: None, at: 0 };
            let staged = catch_unwind(AssertUnwindSafe(|| {
                database.engine.guard(|| attempt.stage(&mut members, &mut *after_report))
            }));
            let verdict = match staged {
                Ok(Ok(outcomes)) => {
                    let synced = attempt.sync(&members, &outcomes);
                    decide(&database, members, outcomes, synced.map_err(Arc::new));
                    // Only now, so that callers who commit again at once are in time for the next group.
                    return drop(turn);
                }
                Ok(Err(error)) => Verdict::Decided(Err(error)),
                Err(panic) => Verdict::Panicked(panic),
            };
            // The verdict comes first, since a rollback takes long.
            attempt.helpers = None;
            members.remove(attempt.at).decide(verdict);
            attempt.abort();
        }
    }
}

fn decide(database: &Shared, members: Vec<Member>, outcomes: Vec<Outcome>, synced: Result<(), Arc<Error>>) {
    for (member, outcome) in members.into_iter().zip(outcomes) {
        let result = match (outcome, &synced) {
            (Outcome::Written(commit), Ok(())) => Ok(Receipt(commit)),
            (Outcome::Written(commit), Err(cause)) => {
                Err(CommitToken { opening: database.opening, commit }.into_error(cause.clone()))
            }
            (Outcome::Empty, _) => Ok(Receipt(member.work().changes.seen)),
            (Outcome::Refused(error), _) => Err(error),
        };
        member.decide(Verdict::Decided(result));
    }
}

/// One try at writing all the members.
struct Attempt<'a> {
    database: &'a Shared,
    writing: Option<Writing>,
    helpers: Option<Helpers>,
    /// The member that a failure goes to. One in the shared steps goes to the first, and the rest meet it in turn.
    at: usize,
}

impl Attempt<'_> {
    /// Everything but the final step. Nothing is durable yet, whatever happens.
    fn stage(&mut self, members: &mut [Member], after_report: &mut dyn FnMut()) -> Fallible<Vec<Outcome>> {
        let (database, engine) = (self.database, &self.database.engine);
        members.iter().for_each(|member| member.ticket.start_over());
        engine.check_is_in_place()?;
        if let [alone] = members
            && alone.work().changes.records() >= HELPED_RECORDS
        {
            self.helpers = Helpers::reserve(database, alone.records_mut());
        }
        let writing = self.writing.insert(engine.begin_write()?);
        let before = history::last_commit(writing)?;

        let (mut last, mut outcomes) = (before, Vec::with_capacity(members.len()));
        let mut last_writes = LastWrites::default();
        for (at, member) in members.iter().enumerate() {
            self.at = at;
            let (work, ticket) = (member.work(), &*member.ticket);
            let refusal = match ticket.check() {
                Ok(()) => find_conflict(&work.changes, writing, last, &last_writes)?,
                Err(cancelled) => Some(cancelled),
            };
            let commit = Commit { database, writing, work, ticket, number: last + 1 };
            outcomes.push(match refusal {
                Some(error) => Outcome::Refused(error),
                None if commit.write(self.helpers.as_mut(), &mut last_writes, after_report)? => {
                    last += 1;
                    Outcome::Written(last)
                }
                None => Outcome::Empty,
            });
        }
        if last == before {
            return Ok(outcomes);
        }

        self.at = 0;
        record_group(database, writing, [before + 1, last], last_writes)?;
        if written(members, &outcomes).any(|(_, member, _)| member.work().changes.staged.has_spilled()) {
            writing.prepare_quick_repair();
        }
        written(members, &outcomes).for_each(|(_, member, _)| member.ticket.report_end());
        after_report();
        for (at, member, _) in written(members, &outcomes) {
            member.ticket.make_final().inspect_err(|_| self.at = at)?;
        }
        // Again, since all that may have taken long.
        engine.check_is_in_place()?;
        Ok(outcomes)
    }

    /// The final step. After an error, the group may be durable or not.
    fn sync(mut self, members: &[Member], outcomes: &[Outcome]) -> Result<()> {
        let (database, engine) = (self.database, &self.database.engine);
        let Some(writing) = self.writing.take_if(|_| written(members, outcomes).next().is_some()) else {
            self.abort();
            return Ok(());
        };
        let synced = engine.guard(|| match &mut self.helpers {
            Some(Helpers { backend, pages, .. }) => engine.write_behind(backend, pages, || writing.commit()),
            None => writing.commit(),
        });
        synced.inspect_err(|_| engine.mark_broken())?;
        database.is_opening_stored.store(true, Relaxed);
        for (_, member, commit) in written(members, outcomes) {
            let Work { changes, segments, .. } = member.work();
            segments.iter().for_each(|segment| segment.note_stored(&database.registry, commit));
            for dropped in changes.redefined.iter().filter(|redefined| redefined.is_dropped) {
                database.registry.forget(dropped.owner);
                database.family.forget(dropped.owner);
            }
        }
        Ok(())
    }

    fn abort(self) {
        self.writing.into_iter().for_each(|writing| self.database.engine.abort(writing));
    }
}

/// The members that were written, with their positions and their commits' numbers.
fn written<'a>(
    members: &'a [Member],
    outcomes: &'a [Outcome],
) -> impl Iterator<Item = (usize, &'a Member, CommitNumber)> {
    members.iter().zip(outcomes).enumerate().filter_map(|(at, (member, outcome))| match outcome {
        Outcome::Written(commit) => Some((at, member, *commit)),
        Outcome::Empty | Outcome::Refused(_) => None,
    })
}

/// What the history says once for all the commits from `first` to `last`.
fn record_group(
    database: &Shared,
    writing: &Writing,
    [first, last]: [CommitNumber; 2],
    last_writes: LastWrites,
) -> Fallible<()> {
    let mut history = writing.open(HISTORY)?;
    last_writes.store(&mut history)?;
    if !database.is_opening_stored.load(Relaxed) {
        history.put(&history::opening_key(first), first, &database.opening)?;
    }
    if first == 1 {
        writing.write_version()?;
    }
    let counters =
        Counters { next_id: database.family.next_id(), next_collection: database.registry.next_collection() };
    history.put(history::COUNTERS_KEY, last, &counters.encode())
}

/// One member, which has passed validation.
struct Commit<'a> {
    database: &'a Shared,
    writing: &'a Writing,
    work: &'a Work,
    ticket: &'a Ticket,
    number: CommitNumber,
}

impl Commit<'_> {
    /// Says whether there was anything to write.
    fn write(
        &self,
        helpers: Option<&mut Helpers>,
        last_writes: &mut LastWrites,
        after_report: &mut dyn FnMut(),
    ) -> Fallible<bool> {
        let Work { changes, segments, .. } = self.work;
        let spaces = Spaces::new(self.writing, changes, self.ticket, self.number);
        let owners = match helpers {
            Some(Helpers { backend, pages, .. }) => {
                self.database.engine.write_behind(backend, pages, || spaces.write_helped(after_report))?
            }
            None => spaces.write_alone(after_report)?,
        };
        if owners.is_empty() && !segments.iter().any(SegmentChanges::has_fields) {
            return Ok(false);
        }
        segments.iter().try_for_each(|segment| self.write_segment(segment))?;
        owners.into_iter().for_each(|owner| last_writes.set(owner, Some(self.number)));
        for redefined in &changes.redefined {
            self.ticket.check()?;
            redefined.dead_spaces.iter().try_for_each(|&space| self.writing.delete(space))?;
            if redefined.is_dropped {
                last_writes.set(redefined.owner, None);
            }
        }
        Ok(true)
    }

    fn write_segment(&self, segment: &SegmentChanges) -> Fallible<()> {
        // Registering a field is no write that a drop conflicts with.
        if self
            .writing
            .open(TableId::Records(Space::DEFINITIONS))?
            .stamp(&segment.properties.owner().0.to_be_bytes())?
            .is_none()
        {
            return Ok(());
        }
        let mut properties = self.writing.open(TableId::Records(segment.properties))?;
        let counters = properties.small_value(registry::COUNTERS_KEY)?;
        segment.write(counters.as_deref(), |key, value| properties.put(key, self.number, value))
    }
}
