//! The order in which a worker gives up what it has.
//!
//! A plain stop starts at draining, and leaves the partitions to whoever takes the ID next. A hand-over first says
//! "leaving" in the heartbeat and resigns. The next leader then writes a plan in which this worker owns nothing, and
//! the ordinary handoff does the rest: each partition is served until its successor is ready.

use super::agenda::Job;
use super::{Condition, Entry, Node, Time, Value};
use crate::error::{Error, ErrorKind};

/// Each phase of a stop holds the time at which the whole stop must be over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    /// Serving until others have its partitions.
    HandingOver(Time),
    /// Giving up the partitions that it still has.
    Draining(Time),
    /// Giving up the heartbeat, the leadership and the ID.
    Leaving(Time),
    Stopped,
}

impl Phase {
    pub(super) fn serves(self) -> bool {
        matches!(self, Self::Running | Self::HandingOver(_))
    }
}

impl Node {
    pub(super) fn stop(&mut self) {
        if self.phase == Phase::Running {
            self.drain(self.now + self.settings.stop_timeout);
        }
    }

    pub(super) fn hand_over(&mut self) {
        if self.phase != Phase::Running {
            return;
        }
        self.set_condition(Condition::Leaving);
        self.resign();
        self.phase = Phase::HandingOver(self.now + self.settings.stop_timeout);
        self.agenda.poke(Job::FindSuccessor);
    }

    /// The last worker that can serve has nobody to wait for.
    pub(super) fn resume_search(&mut self, heartbeats: &[Entry]) {
        let is_successor = |entry: &Entry| {
            matches!(&entry.value, Some(Value::Heartbeat { worker, condition: Condition::Fit, .. })
                if Some(worker) != self.worker())
        };
        match self.phase {
            Phase::HandingOver(end) if !heartbeats.iter().any(is_successor) => self.drain(end),
            _ => self.succeed(&Job::FindSuccessor, self.settings.heartbeat),
        }
    }

    /// When the present phase is cut short, so that the later ones have time.
    pub(super) fn stop_deadline(&self) -> Option<Time> {
        let limit = self.settings.stop_timeout;
        match self.phase {
            Phase::HandingOver(end) => Some(end - limit / 4),
            Phase::Draining(end) if self.condition == Condition::Leaving => Some(end - limit / 8),
            Phase::Draining(end) => Some(end - limit / 2),
            Phase::Leaving(end) => Some(end),
            Phase::Running | Phase::Stopped => None,
        }
    }

    pub(super) fn advance_stop(&mut self) {
        let is_late = self.stop_deadline().is_some_and(|deadline| self.now >= deadline);
        match self.phase {
            Phase::HandingOver(end) if self.has_handed_over() => self.drain(end),
            Phase::HandingOver(end) if is_late => {
                self.report(Error::new(ErrorKind::Busy, "stopping before others have taken over; see stop_timeout"));
                self.drain(end);
            }
            Phase::Draining(end) if self.holdings.drained() || is_late => {
                self.phase = Phase::Leaving(end);
                self.resign();
                [Job::Heartbeat, Job::Identity].into_iter().for_each(|job| self.hasten(job));
            }
            Phase::Leaving(_) if is_late => {
                self.report(Error::new(ErrorKind::Io, "stopped without giving up the worker ID, which will expire"));
                self.halt();
            }
            _ => {}
        }
    }

    /// It resigned first, so a plan that relieves it also shows that another worker leads.
    fn has_handed_over(&self) -> bool {
        let is_employed = self.plan.as_ref().zip(self.worker()).is_some_and(|(plan, me)| plan.employs(me));
        !is_employed && self.holdings.drained()
    }

    fn drain(&mut self, end: Time) {
        self.phase = Phase::Draining(end);
        self.retire(&Job::FindSuccessor);
        self.follow_plan();
        self.deliver();
        self.advance_stop();
    }

    pub(super) fn halt(&mut self) {
        self.give_up_id();
        [Job::Identity, Job::FindSuccessor].iter().for_each(|job| self.retire(job));
        self.phase = Phase::Stopped;
    }
}
