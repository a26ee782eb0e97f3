//! Where the thread that called `commit` and the thread that writes its records meet. They may be the same one.

use std::any::Any;
use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::budget::CancelToken;
use crate::database::redb::history::Receipt;
use crate::error::Result;

/// A caller that falls further behind misses the oldest reports.
const MOST_REPORTS: usize = 1024;

/// How far a commit has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// The records written so far, index entries included. It reaches the total just before the final sync.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// At least as many records as there are to write.
    pub fn total(&self) -> u64 {
        self.total
    }
}

pub(super) enum Verdict {
    Decided(Result<Receipt>),
    /// Our own code panicked, which the caller's thread raises again.
    Panicked(Box<dyn Any + Send>),
}

/// What the caller has to do next.
pub(super) enum Event {
    Lead,
    Report,
    Withdraw,
    Return(Verdict),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Open,
    /// The caller has given up, and the commit must not happen.
    Withdrawn,
    /// The final sync is about to begin, and the caller must wait for it.
    Final,
}

pub(super) struct Ticket {
    cancel: CancelToken,
    /// `None` if the caller wants no reports.
    total: Option<u64>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    stage: Stage,
    must_lead: bool,
    verdict: Option<Verdict>,
    /// What the commit held. Its own thread frees that, so that a group's members do so side by side.
    leftovers: Option<Box<dyn Send>>,
    reports: VecDeque<Progress>,
    is_reporting: bool,
    /// In this attempt, and the most that has been reported in any.
    done: u64,
    reported: u64,
    is_end_reported: bool,
}

impl Ticket {
    pub(super) fn new(cancel: CancelToken, total: Option<u64>) -> Self {
        let state = State {
            stage: Stage::Open,
            must_lead: false,
            verdict: None,
            leftovers: None,
            reports: VecDeque::new(),
            is_reporting: false,
            done: 0,
            reported: 0,
            is_end_reported: false,
        };
        Self { cancel, total, state: Mutex::new(state), changed: Condvar::new() }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    /// A triggered token counts from the first time that either side sees it.
    fn is_withdrawn(&self, state: &mut State) -> bool {
        if state.stage == Stage::Open && self.cancel.is_cancelled() {
            state.stage = Stage::Withdrawn;
        }
        state.stage == Stage::Withdrawn
    }
}

/// The caller's side.
impl Ticket {
    pub(super) fn wait(&self) -> Event {
        let mut state = self.state.lock();
        loop {
            if let Some(verdict) = state.verdict.take() {
                return Event::Return(verdict);
            } else if self.is_withdrawn(&mut state) {
                return Event::Withdraw;
            } else if std::mem::take(&mut state.must_lead) {
                return Event::Lead;
            } else if !state.reports.is_empty() {
                return Event::Report;
            }
            self.changed.wait_for(&mut state, CancelToken::POLL);
        }
    }

    /// Also says that the report before it has been dealt with.
    pub(super) fn next_report(&self) -> Option<Progress> {
        let mut state = self.state.lock();
        let report = if self.is_withdrawn(&mut state) { None } else { state.reports.pop_front() };
        state.is_reporting = report.is_some();
        self.changed.notify_all();
        report
    }

    /// Only while a report is being dealt with, since nothing is made final then.
    pub(super) fn withdraw(&self) {
        self.change(|state| state.stage = Stage::Withdrawn);
    }

    /// Whether it was told to lead, and never did.
    pub(super) fn owes_lead(&self) -> bool {
        self.state.lock().must_lead
    }

    /// Waits for the writer to let go of what the commit held, but not for long.
    pub(super) fn verdict_within(&self, patience: Duration) -> Option<Verdict> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.verdict.is_none(), patience);
        state.verdict.take()
    }

    pub(super) fn take_leftovers(&self) -> Option<Box<dyn Send>> {
        self.state.lock().leftovers.take()
    }
}

/// The writer's side.
impl Ticket {
    pub(super) fn ask_to_lead(&self) {
        self.change(|state| state.must_lead = true);
    }

    /// Before each attempt to write the commit.
    pub(super) fn start_over(&self) {
        let mut state = self.state.lock();
        state.done = 0;
        if state.stage == Stage::Final {
            state.stage = Stage::Open;
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.is_withdrawn(&mut self.state.lock()) { Err(CancelToken::error()) } else { Ok(()) }
    }

    /// Says that this many more records are written.
    pub(super) fn advance(&self, records: u64) {
        let Some(total) = self.total else { return };
        self.change(|state| {
            // The total is an estimate for each space.
            state.done = (state.done + records).min(total);
            if state.done > state.reported {
                if state.reports.len() == MOST_REPORTS {
                    state.reports.pop_front();
                }
                state.reported = state.done;
                state.reports.push_back(Progress { done: state.done, total });
            }
        });
    }

    pub(super) fn report_end(&self) {
        let Some(total) = self.total else { return };
        self.change(|state| {
            if !std::mem::replace(&mut state.is_end_reported, true) {
                state.reported = total;
                state.reports.push_back(Progress { done: total, total });
            }
        });
    }

    /// Waits until the caller has seen every report, and then takes away its chance to withdraw.
    pub(super) fn make_final(&self) -> Result<()> {
        let mut state = self.state.lock();
        while !self.is_withdrawn(&mut state) {
            if state.reports.is_empty() && !state.is_reporting {
                state.stage = Stage::Final;
                return Ok(());
            }
            self.changed.wait_for(&mut state, CancelToken::POLL);
        }
        Err(CancelToken::error())
    }

    pub(super) fn decide(&self, verdict: Verdict, leftovers: Box<dyn Send>) {
        let mut state = self.state.lock();
        if self.is_withdrawn(&mut state) {
            // The caller may be gone, and must not be kept waiting for this.
            MutexGuard::unlocked(&mut state, || drop(leftovers));
        } else {
            state.leftovers = Some(leftovers);
        }
        state.verdict = Some(verdict);
        self.changed.notify_all();
    }
}
