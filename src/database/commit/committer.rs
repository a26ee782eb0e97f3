//! The calling thread's part in a commit: waiting, leading a group when it is first in line, and reporting.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::group::Group;
use super::member::{Member, Work};
use super::queue::Queue;
use super::thread::CommitThread;
use super::ticket::{Event, Progress, Ticket, Verdict};
use crate::budget::CancelToken;
use crate::database::committed::Committed;
use crate::database::redb::history::Receipt;
use crate::database::shared::Shared;
use crate::error::Result;
use crate::records::Records;

/// How long a cancelled caller waits for the writer to free its memory and spill files. Then that goes on without it.
const CLEANUP_PATIENCE: Duration = Duration::from_millis(40);

/// There is one for each open database. Nothing that is being committed holds it, so dropping it can wait for those.
#[derive(Default)]
pub(in crate::database) struct Committer {
    queue: Arc<Queue>,
    thread: CommitThread,
}

impl Committer {
    pub(in crate::database) fn commit(
        &self,
        records: Records,
        snapshot: &Arc<Committed>,
        report: Option<&mut dyn FnMut(Progress)>,
    ) -> Result<Receipt> {
        let work = Work::prepare(records, snapshot)?;
        if work.is_empty() {
            return Ok(Receipt(work.changes.seen));
        }
        let total = report.is_some().then(|| work.changes.records());
        let ticket = Arc::new(Ticket::new(work.changes.staged.cancel.clone(), total));
        self.queue.join(Member::new(ticket.clone(), work));

        let mut reporter = Reporter { ticket: &ticket, report, panic: None };
        let verdict = loop {
            match ticket.wait() {
                Event::Lead => self.lead(&snapshot.database, &mut || reporter.deliver()),
                Event::Report => reporter.deliver(),
                Event::Return(verdict) => break verdict,
                Event::Withdraw => {
                    let cancelled = || Verdict::Decided(Err(CancelToken::error()));
                    self.queue.leave(&ticket).into_iter().for_each(|member| member.decide(cancelled()));
                    break ticket.verdict_within(CLEANUP_PATIENCE).unwrap_or_else(cancelled);
                }
            }
        };
        drop(ticket.take_leftovers());
        match (reporter.panic, verdict) {
            (Some(panic), _) | (None, Verdict::Panicked(panic)) => resume_unwind(panic),
            (None, Verdict::Decided(result)) => result,
        }
    }

    fn lead(&self, database: &Arc<Shared>, after_report: &mut dyn FnMut()) {
        let (members, turn) = self.queue.take_group();
        let is_small = members.iter().all(|member| member.work().changes.is_small());
        let group = Group { database: database.clone(), members, turn };
        let kept = if is_small || !database.may_use_threads() {
            Some(group)
        } else {
            self.thread.run(group, |group| group.write(&mut || {})).err()
        };
        kept.into_iter().for_each(|group| group.write(after_report));
    }

    /// Waits for the rollback of a commit whose caller has left.
    pub(in crate::database) fn wait_for_cleanup(&self) {
        self.thread.wait_until_idle();
    }

    #[cfg(test)]
    pub(in crate::database) fn waiting(&self) -> usize {
        self.queue.len()
    }
}

/// Calls the caller's callback, always on the caller's thread.
struct Reporter<'a, 'r> {
    ticket: &'a Ticket,
    report: Option<&'r mut dyn FnMut(Progress)>,
    /// Set aside, since this thread may be in the middle of writing a group.
    panic: Option<Box<dyn Any + Send>>,
}

impl Reporter<'_, '_> {
    fn deliver(&mut self) {
        let Some(report) = &mut self.report else { return };
        while let Some(progress) = self.ticket.next_report() {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| report(progress))) {
                self.panic = Some(panic);
                self.ticket.withdraw();
            }
        }
    }
}
