//! Coordination as a pure state machine: events and the time go in, actions come out, and nothing here does I/O.
//!
//! A [`Node`] is one worker's part. It runs a few recurring jobs against five buckets of a key-value store that has
//! compare-and-swap and expiry. Every job reads before it writes and can be repeated, so a lost reply, a late write
//! and a wiped bucket need no paths of their own. This decides who *should* own a partition: a paused process can
//! still believe that it owns one, so whatever must never happen twice needs a fence of its own.
//!
//! When worker B dies, at the default settings:
//!
//! ```text
//! 0 s       B's last heartbeat
//! 6 s       it expires. The leader's next round misses B, and asks for it by name to be sure
//! + 3 s     B is still missing, so the leader writes the next plan, which gives B's partitions to A and C
//! then      A and C read the plan, take the claims, and deliver their new assignments to their consumers
//! ```

mod agenda;
mod claim;
mod handoff;
mod health;
mod leader;
mod leases;
mod protocol;
mod stopping;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::{fmt, mem};

use serde::{Deserialize, Serialize};

use self::agenda::{Agenda, Due, Job};
pub use self::claim::{Claim, ClaimState};
use self::handoff::Holdings;
use self::health::Health;
pub use self::health::{Alert, AlertLevel};
use self::leader::Leader;
use self::leases::Leases;
pub(crate) use self::protocol::*;
use self::stopping::Phase;
pub(crate) use super::settings::Bucket;
use super::{Settings, Strategy, WorkerId};
use crate::error::{Error, ErrorKind, Result};

/// Where a manager is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Not started.
    #[default]
    Init,
    /// Looking for a free worker ID.
    ClaimingId,
    /// Finding out whether it leads.
    Election,
    /// Not yet named in the leader's assignment.
    WaitingForAssignment,
    /// Holding exactly what it was assigned.
    Stable,
    /// Leading, and waiting out a window before it rebalances.
    Scaling,
    /// Writing a new assignment, or handing partitions over.
    Rebalancing,
    /// Leading, and reassigning a dead worker's partitions.
    Emergency,
    /// Coordination keeps failing, and it goes on with the assignment that it has. Or a worker's store fails.
    Degraded,
    /// Stopped.
    Shutdown,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Init => "init",
            Self::ClaimingId => "claiming ID",
            Self::Election => "election",
            Self::WaitingForAssignment => "waiting for assignment",
            Self::Stable => "stable",
            Self::Scaling => "scaling",
            Self::Rebalancing => "rebalancing",
            Self::Emergency => "emergency",
            Self::Degraded => "degraded",
            Self::Shutdown => "shutdown",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Elector {
    Lease,
    Custom,
}

pub(crate) struct Node {
    settings: Arc<Settings>,
    strategy: Arc<dyn Strategy>,
    random: fastrand::Rng,
    now: Time,
    phase: Phase,
    condition: Condition,
    state: State,
    agenda: Agenda,
    health: Health,
    leases: Leases,
    leader: Option<Leader>,
    holdings: Holdings,
    plan: Option<Arc<Plan>>,
    /// When the latest read that returned `plan` was sent.
    plan_read_at: Option<Time>,
    seen: Stamp,
    actions: Vec<Action>,
}

impl Node {
    pub(crate) fn new(settings: Arc<Settings>, strategy: Arc<dyn Strategy>, elector: Elector, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut agenda = Agenda::default();
        agenda.poke(Job::Identity);
        Self {
            leases: Leases::new(random.u64(..), settings.id_first, elector),
            settings,
            strategy,
            random,
            now: Time::ZERO,
            phase: Phase::Running,
            condition: Condition::Fit,
            state: State::Init,
            agenda,
            health: Health::default(),
            leader: None,
            holdings: Holdings::default(),
            plan: None,
            plan_read_at: None,
            seen: Stamp::default(),
            actions: Vec::new(),
        }
    }

    /// Takes in what has happened. Call it again at the next event, or at [`wake_at`](Self::wake_at).
    pub(crate) fn step(&mut self, now: Time, events: impl IntoIterator<Item = Event>) -> Vec<Action> {
        if self.phase == Phase::Stopped {
            return Vec::new();
        }
        self.now = now;
        self.check_leadership();
        events.into_iter().for_each(|event| self.handle(event));
        self.deliver();
        loop {
            self.advance_stop();
            match self.agenda.due(now) {
                Some(Due::Start(job)) => self.start(&job),
                Some(Due::TimedOut(job)) => self.fail(&job, Error::new(ErrorKind::Io, "no answer came in time")),
                None => break,
            }
        }
        self.deliver();
        self.actions.extend(self.health.advance(now, &self.settings).map(Action::Alert));
        let state = self.derive_state();
        if state != self.state {
            self.actions.push(Action::StateChanged(mem::replace(&mut self.state, state), state));
        }
        mem::take(&mut self.actions)
    }

    pub(crate) fn wake_at(&self) -> Time {
        let timers = [self.agenda.next(), self.stop_deadline(), self.leader.as_ref().map(|_| self.leases.leader_until)];
        timers.into_iter().flatten().fold(self.now + self.settings.heartbeat, Time::min)
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    pub(crate) fn worker(&self) -> Option<&WorkerId> {
        self.leases.worker.as_ref()
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.leader.is_some()
    }

    pub(crate) fn in_recovery_grace(&self) -> bool {
        self.health.in_grace(self.now)
    }

    /// The plan, and a time at or after which it was still the newest.
    pub(crate) fn plan(&self) -> Option<(&Arc<Plan>, Time)> {
        Some((self.plan.as_ref()?, self.plan_read_at?))
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Reply(ticket, reply) => {
                if let Some(job) = self.agenda.accept(ticket, self.now)
                    && let Err(error) = reply.and_then(|reply| self.resume(&job, reply))
                {
                    self.fail(&job, error);
                }
            }
            Event::PlanChanged => self.hasten(Job::ReadPlan),
            Event::ClaimChanged(id) => self.hasten(Job::Claim(id)),
            Event::WorkersChanged => {
                [Job::Election, Job::Lead, Job::FindSuccessor].into_iter().for_each(|job| self.hasten(job))
            }
            Event::Fit => self.set_condition(Condition::Fit),
            Event::Unfit => self.set_condition(Condition::Unfit),
            Event::Trouble(error) => self.report(error),
            Event::Partitions(partitions) => self.source_read(partitions),
            Event::Refresh => self.refresh(),
            Event::Prepared(id) => self.prepared(id),
            Event::Delivered => self.delivered(),
            Event::DeliveryFailed => self.delivery_failed(),
            Event::Stop => self.stop(),
            Event::HandOver => self.hand_over(),
        }
    }

    fn start(&mut self, job: &Job) {
        match job {
            Job::Identity => self.start_identity(),
            // Its name may be another's by now, so it must not act under it until the lease is renewed.
            _ if !self.holds_id() => self.agenda.schedule(job, self.now + self.settings.heartbeat),
            Job::Heartbeat => self.start_heartbeat(),
            Job::Election => self.start_election(),
            Job::ReadPlan => self.send(job, Request::Read(Bucket::Assignment, PLAN_KEY.into())),
            Job::Lead => self.start_round(),
            Job::Inherit | Job::Sweep => self.send(job, Request::List(Bucket::Claims)),
            Job::FindSuccessor => self.send(job, Request::List(Bucket::Heartbeats)),
            Job::Claim(id) => self.send(job, Request::Read(Bucket::Claims, id.clone())),
        }
    }

    fn resume(&mut self, job: &Job, reply: Reply) -> Result<()> {
        match (job, reply) {
            (Job::Identity, reply) => self.resume_identity(reply)?,
            (Job::Heartbeat, _) => self.heartbeat_written(),
            (Job::Election, reply) => self.resume_election(reply),
            (Job::ReadPlan, Reply::Entry(entry)) => {
                self.read_plan(entry.value, self.agenda.started(job));
                self.succeed(job, self.settings.heartbeat);
            }
            (Job::Lead, reply) => self.resume_round(reply)?,
            (Job::Inherit, Reply::Entries(entries)) => self.inherit(entries),
            (Job::Sweep, reply) => self.resume_sweep(reply),
            (Job::FindSuccessor, Reply::Entries(entries)) => self.resume_search(&entries),
            (Job::Claim(id), reply) => self.resume_claim(id, reply)?,
            (_, reply) => unreachable!("{job:?} asked for nothing that {reply:?} answers"),
        }
        Ok(())
    }

    fn send(&mut self, job: &Job, request: Request) {
        let settings = &self.settings;
        // A renewal that gets no answer must leave time for another.
        let timeout = match job {
            Job::Identity => settings.operation_timeout.min(settings.id_lease / 2),
            Job::Heartbeat => settings.operation_timeout.min(settings.heartbeat_expiry / 2),
            Job::Election => settings.election_timeout.min(settings.leader_lease / 2),
            _ => settings.operation_timeout,
        };
        self.actions.push(Action::Send(self.agenda.send(job, self.now + timeout), request, timeout));
    }

    /// Ends a run that worked. The next starts one period after this one did.
    fn succeed(&mut self, job: &Job, period: Time) {
        self.health.clear(job, self.now);
        self.agenda.schedule(job, self.agenda.started(job) + period);
    }

    fn fail(&mut self, job: &Job, error: Error) {
        if matches!(job, Job::Claim(id) if self.retry_claim(id)) {
            return;
        }
        self.health.failed(job, self.now);
        let period = if *job == Job::Election { self.settings.leader_lease / 3 } else { self.settings.heartbeat };
        self.agenda.schedule(job, self.agenda.started(job) + period);
        self.report(Error::new(error.kind(), format!("could not {job}: {error}")).with_source(error));
        if *job == Job::Lead {
            self.round_failed();
        }
    }

    fn retire(&mut self, job: &Job) {
        self.agenda.cancel(job);
        self.health.clear(job, self.now);
    }

    /// Brings a job forward, if it is one that the node is running.
    fn hasten(&mut self, job: Job) {
        if self.agenda.has(&job) {
            self.agenda.poke(job);
        }
    }

    fn report(&mut self, error: Error) {
        self.actions.push(Action::Error(error));
    }

    /// Follows the stored plan if it is newer. An older one is left for the leader to repair.
    fn read_plan(&mut self, value: Option<Value>, read_at: Time) {
        let Some(Value::Plan(plan)) = value else { return };
        let stamp = plan.stamp;
        if self.plan.as_ref().is_none_or(|known| known.stamp.version < stamp.version) {
            (self.plan, self.plan_read_at) = (Some(plan.into()), None);
            self.note_stamp(stamp);
        }
        if self.plan.as_ref().is_some_and(|known| known.stamp == stamp) {
            if self.plan_read_at.is_none() {
                self.follow_plan();
            }
            self.plan_read_at = self.plan_read_at.max(Some(read_at));
        }
    }

    fn note_stamp(&mut self, stamp: Stamp) {
        if stamp.version >= self.seen.version {
            self.seen = stamp;
        }
    }

    fn derive_state(&self) -> State {
        let Some(worker) = self.worker() else {
            return if self.phase == Phase::Stopped { State::Shutdown } else { State::ClaimingId };
        };
        let leading = self.leader.as_ref().and_then(Leader::state);
        if self.health.degraded() || self.condition == Condition::Unfit {
            State::Degraded
        } else if !self.leases.has_voted {
            State::Election
        } else if !self.plan.as_ref().is_some_and(|plan| plan.has(worker)) {
            State::WaitingForAssignment
        } else {
            leading.unwrap_or(if self.holdings.settled() { State::Stable } else { State::Rebalancing })
        }
    }
}
