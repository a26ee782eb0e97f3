//! Writing all the spaces of one transaction, on one thread or on two.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use super::apply::{SpaceWriter, span_bytes};
use super::changes::{Changes, Written};
use super::helpers::HELPED_RECORDS;
use super::stretches::{Stretches, read_ahead, stretches};
use super::ticket::Ticket;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::CommitNumber;
use crate::database::redb::writing::Writing;
use crate::records::{OwnerId, Page};

pub(super) struct Spaces<'a> {
    writing: &'a Writing,
    changes: &'a Changes,
    ticket: &'a Ticket,
    commit: CommitNumber,
    /// Those that turned out to have records.
    owners: Mutex<BTreeSet<OwnerId>>,
    /// Set when one thread fails, so that the other leaves off.
    has_failed: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Merging {
    Inline,
    Ahead,
}

impl<'a> Spaces<'a> {
    pub(super) fn new(writing: &'a Writing, changes: &'a Changes, ticket: &'a Ticket, commit: CommitNumber) -> Self {
        Self { writing, changes, ticket, commit, owners: Mutex::default(), has_failed: AtomicBool::new(false) }
    }

    /// Returns the owners that were written to. `after_report` is called when the ticket has a new report.
    pub(super) fn write_alone(self, after_report: &mut dyn FnMut()) -> Fallible<BTreeSet<OwnerId>> {
        self.write_each(self.changes.spaces.iter(), Merging::Inline, after_report)?;
        Ok(self.owners.into_inner())
    }

    /// As [`Spaces::write_alone`]. redb lets threads write different tables, so two take them from the largest down.
    pub(super) fn write_helped(self, after_report: &mut dyn FnMut()) -> Fallible<BTreeSet<OwnerId>> {
        let mut spaces: Vec<_> = self.changes.spaces.iter().collect();
        spaces.sort_by_key(|written| Reverse(written.records));
        let next = AtomicUsize::new(2);
        let from = |first: usize| {
            let positions = std::iter::once(first).chain(std::iter::repeat_with(|| next.fetch_add(1, Relaxed)));
            positions.map_while(|position| spaces.get(position).copied())
        };
        let second = || self.write_each(from(1), Merging::Inline, &mut || {});
        thread::scope(|scope| {
            let start = || thread::Builder::new().name("overspill-apply".into()).spawn_scoped(scope, second).ok();
            let helper = (spaces.len() > 1).then(start).flatten();
            let first = self.write_each(from(0), Merging::Ahead, after_report);
            first.and(helper.map_or_else(second, |helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic))))
        })?;
        Ok(self.owners.into_inner())
    }

    fn write_each<'w>(
        &self,
        spaces: impl Iterator<Item = &'w Written>,
        merging: Merging,
        after_report: &mut dyn FnMut(),
    ) -> Fallible<()> {
        let written = spaces.take_while(|_| !self.has_failed.load(Relaxed)).try_for_each(|written| {
            let mut stretches = stretches(self.changes.pages(written));
            if merging == Merging::Ahead && written.records >= HELPED_RECORDS {
                read_ahead(stretches, |stretches| self.write_space(written, stretches, after_report))
            } else {
                self.write_space(written, &mut stretches, after_report)
            }
        });
        written.inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    fn write_space(
        &self,
        written: &Written,
        stretches: &mut Stretches<'_>,
        after_report: &mut dyn FnMut(),
    ) -> Fallible<()> {
        let stop = || self.ticket.check();
        let span_bytes = span_bytes(&self.changes.snapshot.database.budget);
        // Opening a table creates it, so that waits for the first record.
        let mut writer = None;
        for stretch in stretches.take_while(|_| !self.has_failed.load(Relaxed)) {
            let stretch = stretch?;
            stop()?;
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(SpaceWriter::open(self.writing, written.space, self.commit, span_bytes, &stop)?),
            };
            writer.write(&stretch.pages.iter().flat_map(Page::iter).collect::<Vec<_>>())?;
            stretch.pages.iter().for_each(|page| self.ticket.advance(page.len() as u64));
            after_report();
        }
        let Some(writer) = writer else { return Ok(()) };
        self.owners.lock().insert(written.space.owner());
        writer.finish()
    }
}
