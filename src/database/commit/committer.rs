//! The calling thread's way through a commit.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::changes::Changes;
use super::group::write_group;
use super::large::commit_large;
use super::portions::Progress;
use super::queue::{Call, Queue, Ticket, Verdict};
use super::validate::Validation;
use super::work::Work;
use crate::database::committed::Committed;
use crate::database::engine::UpkeepDue;
use crate::database::options::Durability;
use crate::database::receipt::Receipt;
use crate::error::Result;
use crate::records::{HasView, Records, View};

/// So many bytes of items may wait for their turn without being charged.
const UNCHARGED_BYTES: usize = 16 << 10;

/// There is one for each open database.
#[derive(Default)]
pub(in crate::database) struct Committer {
    queue: Queue,
}

/// Validates a transaction's `view` against the last commit.
pub(in crate::database) fn validate_now(view: &View, snapshot: &Arc<Committed>) -> Result<()> {
    let latest = snapshot.database.engine.versions.latest();
    if latest.commit == snapshot.version.commit || !snapshot.database.is_writable {
        return Ok(());
    }
    Validation { changes: &Changes::of(view, snapshot)?, then: &snapshot.version.layers(), now: &latest.layers() }.run()
}

impl Committer {
    pub(in crate::database) fn commit(
        &self,
        records: Records,
        snapshot: &Arc<Committed>,
        durability: Durability,
        report: &mut dyn FnMut(Progress),
    ) -> Result<(Receipt, UpkeepDue)> {
        let (engine, mut work) =
            (&snapshot.database.engine, Work::new(Changes::of(records.view(), snapshot)?, durability)?);
        // That ends its merges, whose results the commit would not read.
        drop(records);
        work.changes.encode_if_small(engine.most_logged_commit_bytes())?;
        let item_bytes = work.changes.items.as_ref().map(|items| items.bytes.len());
        let mut due = UpkeepDue { backlog_bytes: engine.backlog_bytes(), ..UpkeepDue::default() };
        if (item_bytes == Some(0) || work.changes.spaces.is_empty()) && !work.has_more_than_records() {
            return Ok((work.commit_nothing()?, UpkeepDue::default()));
        }
        due.has_dead_spaces = work.changes.has_dead_spaces();
        // A single range that was read can take any time to validate.
        let has_reads = !snapshot.reads.spaces().is_empty();
        let is_long =
            item_bytes.is_none() || has_reads || !work.changes.redefined.is_empty() || work.changes.has_cuts();
        let hold_deletions = || engine.hold_deletions(snapshot.version.moment);
        let (hold, mut report) = (is_long.then(hold_deletions), report);
        let mut report_nothing = |_| {};
        // They are copied twice more on their way to the log.
        let charge = |bytes| work.changes.staged.budget().try_reserve(3 * bytes).map(Some);
        if let Some(_charge) =
            item_bytes.and_then(|bytes| if bytes <= UNCHARGED_BYTES { Some(None) } else { charge(bytes) })
        {
            report(Progress::at_end_of(&work.changes));
            if is_long {
                work.validate_ahead()?;
            }
            let verdict;
            (work, verdict) = self.commit_small(work, &mut due);
            match verdict {
                Verdict::Decided(receipt) => return Ok((receipt?, due)),
                Verdict::Panicked(panic) => resume_unwind(panic),
                // Its progress has reached the end already.
                Verdict::NoRoom => report = &mut report_nothing,
            }
        }
        Ok((commit_large(&mut work, &hold.unwrap_or_else(hold_deletions), report)?, due.with_layer()))
    }

    fn commit_small(&self, work: Box<Work>, due: &mut UpkeepDue) -> (Box<Work>, Verdict) {
        let work = match self.queue.wait(work) {
            Call::Return(work, verdict) => return (work, verdict),
            Call::Lead(work) => work,
        };
        let database = work.database().clone();
        let mut journal = database.engine.journal.lock();
        let ((works, tickets), before) = (self.queue.take_group(work), (journal.header.edition, journal.tail_items));
        let verdicts =
            catch_unwind(AssertUnwindSafe(|| write_group(&database, &mut journal, &works))).unwrap_or_else(|panic| {
                database.engine.file().mark_broken();
                let others = || Verdict::Panicked(Box::new("the thread that was writing this commit panicked"));
                std::iter::once(Verdict::Panicked(panic))
                    .chain(std::iter::repeat_with(others))
                    .take(works.len())
                    .collect()
            });
        due.has_new_layer = journal.header.edition != before.0;
        // A few small records can hide large ones, so the tail is surveyed each time that it has grown fourfold.
        due.needs_survey = before.1.checked_ilog(4) != journal.tail_items.checked_ilog(4);
        drop(journal);
        // First, so that the next group is on its way to the disk while this one is woken.
        self.queue.pass_lead_on();
        let mut decided = works.into_iter().zip(verdicts);
        let own = decided.next().expect("the leader is first in its group");
        Ticket::call_all(&tickets, decided.map(|(work, verdict)| Call::Return(work, verdict)));
        own
    }

    /// How many small commits have called, and not yet been taken into a group behind their leader.
    #[cfg(test)]
    pub(in crate::database) fn waiting(&self) -> usize {
        self.queue.len()
    }
}
