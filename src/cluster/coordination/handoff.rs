//! From the plan to what a worker really serves: claims, delivery to consumers, and the leader's sweep.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::agenda::Job;
use super::claim::{Interest, Move};
use super::{Action, Bucket, Claim, ClaimState, Entry, Node, Reply, Request, Time, Value};
use crate::cluster::{Assignment, Partition};
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Holdings {
    tracked: BTreeMap<Arc<str>, Tracked>,
    /// The last assignment given to the consumers, and whether they are still working on it.
    given: Assignment,
    delivering: bool,
    /// When to see whether they need another.
    deliver_at: Option<Time>,
    /// A consumer failed, so even the same assignment must be given again.
    failed: bool,
}

struct Tracked {
    partition: Partition,
    wanted: bool,
    /// It belongs in this worker's assignment.
    held: bool,
    /// A consumer may be serving it.
    in_use: bool,
    readiness: Readiness,
    retries: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    Unasked,
    Preparing,
    Ready,
}

#[derive(Default)]
pub(super) struct Sweep {
    /// The revision of each unfinished handoff, and when it was first seen.
    unfinished: BTreeMap<String, (u64, Time)>,
    abandoned: Vec<(Claim, u64)>,
}

impl Holdings {
    pub(super) fn settled(&self) -> bool {
        !self.delivering && !self.failed && self.tracked.values().all(|tracked| tracked.held == tracked.wanted)
    }

    pub(super) fn drained(&self) -> bool {
        self.tracked.is_empty() && !self.delivering && self.deliver_at.is_none()
    }

    fn track(&mut self, partition: Partition) -> &mut Tracked {
        let (id, readiness) = (partition.id.clone(), Readiness::Unasked);
        let new = Tracked { partition, wanted: false, held: false, in_use: false, readiness, retries: 0 };
        self.tracked.entry(id).or_insert(new)
    }
}

fn claim_of(entry: Entry) -> Option<(Claim, u64)> {
    if let Some(Value::Claim(claim)) = entry.value { Some((claim, entry.revision)) } else { None }
}

fn write(claim: Claim, revision: u64) -> Request {
    let key = claim.partition.as_str().into();
    Request::Write { bucket: Bucket::Claims, key, value: Some(Value::Claim(claim)), revision: Some(revision) }
}

impl Node {
    /// Every claim is read again, since versions that this worker missed may have moved any of them away and back.
    pub(super) fn follow_plan(&mut self) {
        let holdings = &mut self.holdings;
        holdings.tracked.values_mut().for_each(|tracked| tracked.wanted = false);
        if let (Some(plan), Some(me), true) = (&self.plan, &self.leases.worker, self.phase.serves()) {
            for partition in plan.share(me) {
                let tracked = holdings.track(partition.clone());
                (tracked.partition, tracked.wanted) = (partition.clone(), true);
            }
        }
        holdings.deliver_at = Some(self.now);
        if !self.settings.handoff {
            holdings.tracked.retain(|_, tracked| tracked.wanted);
            holdings.tracked.values_mut().for_each(|tracked| tracked.held = true);
            return;
        }
        for (id, tracked) in &mut holdings.tracked {
            tracked.held &= self.phase.serves();
            self.agenda.poke(Job::Claim(id.clone()));
        }
    }

    pub(super) fn drop_holdings(&mut self) {
        mem::take(&mut self.holdings.tracked).into_keys().for_each(|id| self.retire(&Job::Claim(id)));
        self.holdings.deliver_at = Some(self.now);
        // The next ID must not start from a plan that was read under this one.
        self.plan_read_at = None;
    }

    /// Takes on the claims that an earlier process left under this name, so that nobody waits for it in vain.
    pub(super) fn inherit(&mut self, entries: Vec<Entry>) {
        for (claim, _) in entries.into_iter().filter_map(claim_of) {
            if self.worker().is_some_and(|me| claim.names(me)) {
                let id = self.holdings.track(Partition::new(&claim.partition)).partition.id.clone();
                self.agenda.poke(Job::Claim(id));
            }
        }
        self.retire(&Job::Inherit);
    }

    pub(super) fn prepared(&mut self, id: Arc<str>) {
        if let Some(tracked) = self.holdings.tracked.get_mut(&id)
            && tracked.readiness == Readiness::Preparing
        {
            tracked.readiness = Readiness::Ready;
            self.hasten(Job::Claim(id));
        }
    }

    pub(super) fn resume_claim(&mut self, id: &Arc<str>, reply: Reply) -> Result<()> {
        match reply {
            Reply::Entry(entry) => self.tend(id, entry),
            Reply::Conflict => return Err(Error::new(ErrorKind::Conflict, "other workers keep changing it")),
            _ => self.agenda.schedule(&Job::Claim(id.clone()), self.now),
        }
        Ok(())
    }

    fn tend(&mut self, id: &Arc<str>, entry: Entry) {
        let (job, revision) = (Job::Claim(id.clone()), entry.revision);
        let stored = claim_of(entry).map(|(claim, _)| claim);
        let wiped = stored.is_none();
        let claim = stored.unwrap_or_else(|| Claim { partition: id.to_string(), ..Claim::default() });
        let (Some(tracked), Some(me)) = (self.holdings.tracked.get_mut(id), &self.leases.worker) else {
            return self.retire(&job);
        };
        let was_held = tracked.held;
        tracked.held &= claim.is_held_by(me) || (wiped && tracked.wanted);
        let plan = self.plan.as_ref().filter(|plan| plan.stamp.version >= claim.stamp.version);
        let next = match plan {
            Some(plan) => {
                let interest = match (tracked.wanted, tracked.readiness) {
                    (true, Readiness::Ready) => Interest::Ready,
                    (true, _) => Interest::Wants,
                    _ if tracked.held && plan.has(me) && plan.owner(id).is_some() => Interest::Lingers,
                    _ => Interest::None,
                };
                claim.next_move(plan, me, interest)
            }
            None if !self.phase.serves() => Move::Forget,
            None => Move::Wait,
        };
        let outdated = plan.is_none();
        match next {
            Move::Hold => (tracked.held, tracked.readiness) = (true, Readiness::Unasked),
            Move::Release(_) | Move::Forget => tracked.held = false,
            Move::Prepare if tracked.readiness == Readiness::Unasked => {
                tracked.readiness = Readiness::Preparing;
                self.actions.push(Action::Prepare(tracked.partition.clone()));
            }
            _ => {}
        }
        if tracked.held != was_held {
            self.holdings.deliver_at = Some(self.now);
        }
        match next {
            Move::Write(claim) => self.send(&job, write(claim, revision)),
            Move::Release(claim) if !tracked.in_use => self.send(&job, write(claim, revision)),
            Move::Forget if !tracked.in_use => {
                self.holdings.tracked.remove(id);
                self.retire(&job);
            }
            next => {
                tracked.retries = 0;
                let period = if next == Move::Hold { self.settings.handoff_sweep } else { self.settings.heartbeat };
                self.succeed(&job, period);
            }
        }
        if outdated && claim.stamp.version > self.seen.version {
            self.note_stamp(claim.stamp);
            self.hasten(Job::ReadPlan);
        }
    }

    /// Schedules a quick retry, unless they are used up.
    pub(super) fn retry_claim(&mut self, id: &Arc<str>) -> bool {
        let settings = &self.settings;
        let Some(tracked) = self.holdings.tracked.get_mut(id) else { return false };
        if tracked.retries >= settings.handoff_retries {
            return false;
        }
        let wait = settings.handoff_backoff.saturating_mul(1 << tracked.retries.min(31));
        let jitter = 1.0 + settings.handoff_jitter * (2.0 * self.random.f64() - 1.0);
        tracked.retries += 1;
        self.agenda
            .schedule(&Job::Claim(id.clone()), self.now + wait.min(settings.handoff_backoff_max).mul_f64(jitter));
        true
    }

    /// Gives the consumers one assignment at a time; changes that come meanwhile are folded into the next.
    pub(super) fn deliver(&mut self) {
        let holdings = &mut self.holdings;
        if holdings.delivering || holdings.deliver_at.take_if(|at| *at <= self.now).is_none() {
            return;
        }
        let worker = self.leases.worker.clone().filter(|_| self.phase.serves());
        let named = self.plan.as_ref().zip(worker.as_ref()).is_some_and(|(plan, worker)| plan.has(worker));
        if !named && holdings.given.version == 0 {
            return;
        }
        let held = holdings.tracked.values_mut().filter(|tracked| tracked.held);
        let in_use = held.map(|tracked| {
            tracked.in_use = true;
            tracked.partition.clone()
        });
        let version = self.plan.as_ref().map_or(0, |plan| plan.stamp.version);
        let assignment = Assignment { worker, version, partitions: in_use.collect() };
        if assignment != holdings.given || holdings.failed {
            (holdings.given, holdings.delivering) = (assignment.clone(), true);
            self.actions.push(Action::Deliver(assignment));
        }
    }

    pub(super) fn delivered(&mut self) {
        let holdings = &mut self.holdings;
        (holdings.delivering, holdings.failed) = (false, false);
        for (id, tracked) in &mut holdings.tracked {
            if tracked.in_use && !holdings.given.contains(id) {
                tracked.in_use = false;
                if self.settings.handoff {
                    self.agenda.poke(Job::Claim(id.clone()));
                }
            }
        }
    }

    pub(super) fn delivery_failed(&mut self) {
        let holdings = &mut self.holdings;
        (holdings.delivering, holdings.failed) = (false, true);
        holdings.deliver_at.get_or_insert(self.now + self.settings.heartbeat);
    }

    pub(super) fn resume_sweep(&mut self, reply: Reply) {
        let (Some(leader), Some(plan)) = (&mut self.leader, &self.plan) else {
            return self.succeed(&Job::Sweep, self.settings.handoff_sweep);
        };
        let sweep = &mut leader.sweep;
        if let Reply::Entries(entries) = reply {
            let before = mem::take(sweep).unfinished;
            let claims = entries.into_iter().filter_map(claim_of);
            for (claim, revision) in claims.filter(|(claim, _)| claim.state != ClaimState::Stable) {
                let seen = before.get(&claim.partition).filter(|(earlier, _)| *earlier == revision);
                let since = seen.map_or(self.now, |(_, since)| *since);
                sweep.unfinished.insert(claim.partition.clone(), (revision, since));
                if since + self.settings.handoff_abandoned <= self.now && claim.stamp.version <= plan.stamp.version {
                    sweep.abandoned.push((claim.swept(plan), revision));
                }
            }
        }
        match sweep.abandoned.pop() {
            Some((claim, revision)) => self.send(&Job::Sweep, write(claim, revision)),
            None => self.succeed(&Job::Sweep, self.settings.handoff_sweep),
        }
    }
}
