//! What a worker holds by renewing it: its ID, its heartbeat and perhaps the leadership.

use std::mem;

use super::agenda::Job;
use super::leader::Leader;
use super::{Action, Bucket, Condition, Elector, Entry, LEADER_KEY, Node, Phase, Reply, Request, Time, Value};
use crate::cluster::WorkerId;
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Leases {
    token: u64,
    elector: Elector,
    /// The number of the ID that it holds, or is trying for.
    number: u32,
    pub(super) worker: Option<WorkerId>,
    id_until: Time,
    pub(super) leader_until: Time,
    /// After resigning it stays out of the election, so that another can win.
    abstain_until: Time,
    pub(super) has_voted: bool,
    /// What the request in flight does to the ID, and to the leadership.
    id_intent: Intent,
    leader_intent: Intent,
    heartbeat_intent: Intent,
    /// What the heartbeat in flight says, and what the other workers were last told to look at.
    written: Condition,
    announced: Condition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Hold,
    Release,
}

impl Leases {
    pub(super) fn new(token: u64, number: u32, elector: Elector) -> Self {
        Self {
            token,
            elector,
            number,
            worker: None,
            id_until: Time::ZERO,
            leader_until: Time::ZERO,
            abstain_until: Time::ZERO,
            has_voted: false,
            id_intent: Intent::Hold,
            leader_intent: Intent::Hold,
            heartbeat_intent: Intent::Hold,
            written: Condition::Fit,
            announced: Condition::Fit,
        }
    }
}

impl Node {
    pub(super) fn holds_id(&self) -> bool {
        self.leases.worker.is_some() && self.now < self.leases.id_until
    }

    fn name(&self) -> WorkerId {
        format!("{}-{}", self.settings.id_prefix, self.leases.number).into()
    }

    fn leaving(&self) -> bool {
        matches!(self.phase, Phase::Leaving(_))
    }

    /// The write that takes, renews or releases a lease; none if another process holds it or nothing is left to do.
    fn lease_write(&self, bucket: Bucket, key: &str, entry: &Entry, intent: Intent) -> Option<Request> {
        let ours = matches!(entry.value, Some(Value::Lease { token, .. }) if token == self.leases.token);
        let value = (intent == Intent::Hold).then(|| Value::Lease { worker: self.name(), token: self.leases.token });
        let allowed = ours || (entry.value.is_none() && intent == Intent::Hold);
        allowed.then(|| Request::Write { bucket, key: key.into(), value, revision: Some(entry.revision) })
    }

    pub(super) fn start_identity(&mut self) {
        // The ID goes last, or its next holder's heartbeat might be the one that is deleted.
        let last = self.leaving() && !self.agenda.has(&Job::Heartbeat) && !self.agenda.has(&Job::Election);
        self.leases.id_intent = if last { Intent::Release } else { Intent::Hold };
        self.send(&Job::Identity, Request::Read(Bucket::Ids, self.name().as_str().into()));
    }

    pub(super) fn resume_identity(&mut self, reply: Reply) -> Result<()> {
        let (job, intent) = (&Job::Identity, self.leases.id_intent);
        match reply {
            Reply::Entry(entry) => match self.lease_write(Bucket::Ids, self.name().as_str(), &entry, intent) {
                Some(write) => {
                    if entry.value.is_none() && self.holds_id() {
                        self.noticed_wipe(Bucket::Ids);
                    }
                    self.send(job, write);
                }
                None if self.phase != Phase::Running => self.halt(),
                None => self.try_another_id()?,
            },
            Reply::Written if intent == Intent::Release => self.halt(),
            Reply::Written => {
                let lapsed = !self.holds_id();
                self.leases.id_until = self.agenda.started(job) + self.settings.id_lease;
                self.succeed(job, self.settings.heartbeat);
                if self.leases.worker.is_none() && self.phase == Phase::Running {
                    self.begin_as(self.name());
                } else if lapsed {
                    [Job::Heartbeat, Job::ReadPlan].into_iter().for_each(|job| self.hasten(job));
                }
            }
            _ => self.agenda.schedule(job, self.now),
        }
        Ok(())
    }

    fn begin_as(&mut self, worker: WorkerId) {
        self.leases.worker = Some(worker);
        [Job::Heartbeat, Job::Election, Job::ReadPlan].into_iter().for_each(|job| self.agenda.poke(job));
        if self.settings.handoff {
            self.agenda.poke(Job::Inherit);
        }
    }

    fn try_another_id(&mut self) -> Result<()> {
        let (first, last) = (self.settings.id_first, self.settings.id_last);
        if let Some(worker) = self.leases.worker.clone() {
            self.report(Error::new(ErrorKind::Conflict, format!("another process has taken the ID {worker}")));
            self.give_up_id();
            self.leases.number = first;
        } else if self.leases.number < last {
            self.leases.number += 1;
        } else {
            self.leases.number = first;
            let prefix = &self.settings.id_prefix;
            return Err(Error::new(ErrorKind::Busy, format!("all from {prefix}-{first} to {prefix}-{last} are taken")));
        }
        self.agenda.schedule(&Job::Identity, self.now);
        Ok(())
    }

    pub(super) fn give_up_id(&mut self) {
        self.leases.worker = None;
        self.leases.has_voted = false;
        self.step_down();
        [Job::Heartbeat, Job::Election, Job::ReadPlan, Job::Inherit].iter().for_each(|job| self.retire(job));
        self.drop_holdings();
    }

    /// Other workers' entries went too, so their absence proves nothing for a while.
    pub(super) fn noticed_wipe(&mut self, bucket: Bucket) {
        self.health.begin_grace(self.now, &self.settings);
        let name = self.settings.bucket_name(bucket);
        self.report(Error::new(ErrorKind::NotFound, format!("the bucket {name} has lost its entries; restoring them")));
    }

    pub(super) fn set_condition(&mut self, condition: Condition) {
        if self.condition != condition && self.condition != Condition::Leaving {
            self.condition = condition;
            self.hasten(Job::Heartbeat);
        }
    }

    pub(super) fn start_heartbeat(&mut self) {
        let worker = self.name();
        let key = worker.as_str().into();
        self.leases.heartbeat_intent = if self.leaving() { Intent::Release } else { Intent::Hold };
        self.leases.written = self.condition;
        let value =
            (!self.leaving()).then_some(Value::Heartbeat { worker, seen: self.seen, condition: self.condition });
        self.send(&Job::Heartbeat, Request::Write { bucket: Bucket::Heartbeats, key, value, revision: None });
    }

    pub(super) fn heartbeat_written(&mut self) {
        let Leases { written, heartbeat_intent, .. } = self.leases;
        if mem::replace(&mut self.leases.announced, written) != written || heartbeat_intent == Intent::Release {
            self.actions.push(Action::Announce);
        }
        match heartbeat_intent {
            Intent::Hold => self.succeed(&Job::Heartbeat, self.settings.heartbeat),
            Intent::Release => self.released(&Job::Heartbeat),
        }
    }

    fn abstains(&self) -> bool {
        self.leaving() || self.condition == Condition::Leaving || self.now < self.leases.abstain_until
    }

    pub(super) fn start_election(&mut self) {
        let out = self.abstains();
        self.leases.leader_intent = if out { Intent::Release } else { Intent::Hold };
        let request = match self.leases.elector {
            Elector::Lease => Request::Read(Bucket::Election, LEADER_KEY.into()),
            Elector::Custom if out => Request::Resign(self.name()),
            Elector::Custom => Request::Campaign(self.name()),
        };
        self.send(&Job::Election, request);
    }

    pub(super) fn resume_election(&mut self, reply: Reply) {
        let (job, intent) = (&Job::Election, self.leases.leader_intent);
        let won = match reply {
            Reply::Entry(entry) => match self.lease_write(Bucket::Election, LEADER_KEY, &entry, intent) {
                Some(write) => return self.send(job, write),
                None => false,
            },
            Reply::Conflict => return self.agenda.schedule(job, self.now),
            reply => matches!(reply, Reply::Written | Reply::Elected(true)),
        };
        if intent == Intent::Release && won {
            self.actions.push(Action::Announce);
        }
        if intent == Intent::Release && self.leaving() {
            return self.released(job);
        }
        self.leases.has_voted = true;
        if won && intent == Intent::Hold && !self.abstains() {
            self.leases.leader_until = self.agenda.started(job) + self.settings.leader_lease;
            if self.leader.is_none() {
                self.leader = Some(Leader::default());
                self.actions.push(Action::ReadSource);
                self.agenda.poke(Job::Lead);
                if self.settings.handoff {
                    self.agenda.schedule(&Job::Sweep, self.now + self.settings.handoff_sweep);
                }
            }
        } else {
            self.step_down();
        }
        self.succeed(job, self.settings.leader_lease / 3);
    }

    pub(super) fn check_leadership(&mut self) {
        if self.now >= self.leases.leader_until {
            self.step_down();
        }
    }

    fn step_down(&mut self) {
        if self.leader.take().is_some() {
            [Job::Lead, Job::Sweep].iter().for_each(|job| self.retire(job));
        }
    }

    pub(super) fn resign(&mut self) {
        self.step_down();
        self.leases.abstain_until = self.now + self.settings.leader_lease;
        self.hasten(Job::Election);
    }

    fn released(&mut self, job: &Job) {
        self.retire(job);
        self.agenda.poke(Job::Identity);
    }
}
