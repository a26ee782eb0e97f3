//! The leader's round: see who is alive, wait as long as the change deserves, and write the next plan.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::agenda::Job;
use super::handoff::Sweep;
use super::{
    Action, Bucket, Condition, Entry, Node, PLAN_KEY, Plan, Reason, Reply, Request, Stamp, State, Time, Value,
};
use crate::cluster::{Partition, WorkerId};
use crate::error::{Error, Result};

/// A leader that fails this many rounds in a row resigns, since another may do better.
const FAILED_ROUNDS_LIMIT: u32 = 3;

#[derive(Default)]
pub(super) struct Leader {
    round: Round,
    /// Read afresh by each new leader, or an old list could undo its predecessor's refresh.
    partitions: Option<Vec<Partition>>,
    /// The workers that this round found.
    live: BTreeMap<WorkerId, Pulse>,
    /// Since when each worker of the plan has been confirmed absent.
    missing: BTreeMap<WorkerId, Time>,
    /// Since when each worker of the plan has been unfit while another was fit.
    unfit: BTreeMap<WorkerId, Time>,
    /// Since when a cold start or mass restart, and a planned change, have been waiting.
    cold_since: Option<Time>,
    planned_since: Option<Time>,
    cooldown_until: Time,
    refresh: bool,
    failed_rounds: u32,
    pub(super) sweep: Sweep,
}

/// What a heartbeat says.
struct Pulse {
    seen: Stamp,
    condition: Condition,
}

/// Who is in the next plan. Both lists are sorted.
struct Roster {
    /// Those who share the partitions. Never empty.
    staff: Vec<WorkerId>,
    leaving: Vec<WorkerId>,
}

#[derive(Default)]
enum Round {
    #[default]
    Listing,
    /// A listing can be cut short, so each worker that it lacks is looked up by name, the last first.
    Confirming(Vec<WorkerId>),
    Reading,
    Publishing(Box<Plan>, Reason),
}

enum Verdict {
    Publish(Reason, Roster),
    /// Look again at this time, if that is before the next round.
    Wait(Time),
}

impl Leader {
    pub(super) fn state(&self) -> Option<State> {
        match self.round {
            Round::Publishing(_, Reason::Emergency) => Some(State::Emergency),
            Round::Publishing(..) => Some(State::Rebalancing),
            _ => self.cold_since.or(self.planned_since).map(|_| State::Scaling),
        }
    }

    fn saw(&mut self, entry: Entry) -> bool {
        let Some(Value::Heartbeat { worker, seen, condition }) = entry.value else { return false };
        self.missing.remove(&worker);
        self.live.insert(worker, Pulse { seen, condition });
        true
    }

    fn finds(&self, worker: &WorkerId, condition: Condition) -> bool {
        self.live.get(worker).is_some_and(|pulse| pulse.condition == condition)
    }

    fn fit(&self) -> impl Iterator<Item = &WorkerId> {
        self.live.iter().filter(|(_, pulse)| pulse.condition.is_fit()).map(|(worker, _)| worker)
    }

    /// The fit workers, and those of the plan that have not been missing or unfit since `lost_before`.
    fn roster(&self, plan: Option<&Plan>, lost_before: Option<Time>) -> Roster {
        let planned = || plan.into_iter().flat_map(|plan| &plan.workers);
        let stays = |worker: &&WorkerId| {
            let since = self.missing.get(*worker).or(self.unfit.get(*worker));
            let is_lost = since.is_some_and(|since| Some(*since) <= lost_before);
            plan.is_some_and(|plan| plan.employs(worker)) && !is_lost && !self.finds(worker, Condition::Leaving)
        };
        let mut staff: BTreeSet<_> = planned().filter(stays).chain(self.fit()).collect();
        if staff.is_empty() {
            staff.extend(self.live.keys());
        }
        let leaving = planned().filter(|worker| self.finds(worker, Condition::Leaving) && !staff.contains(worker));
        Roster { leaving: leaving.cloned().collect(), staff: staff.into_iter().cloned().collect() }
    }
}

impl Node {
    pub(super) fn source_read(&mut self, partitions: Vec<Partition>) {
        if let Some(leader) = &mut self.leader {
            leader.partitions = Some(partitions);
            self.hasten(Job::Lead);
        }
    }

    pub(super) fn refresh(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.refresh = true;
            self.hasten(Job::Lead);
        }
    }

    pub(super) fn start_round(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.round = Round::Listing;
            leader.live.clear();
        }
        self.send(&Job::Lead, Request::List(Bucket::Heartbeats));
    }

    pub(super) fn resume_round(&mut self, reply: Reply) -> Result<()> {
        let (Some(leader), Some(me)) = (&mut self.leader, &self.leases.worker) else { return Ok(()) };
        let unconfirmed = match (mem::take(&mut leader.round), reply) {
            (Round::Listing, Reply::Entries(entries)) => {
                entries.into_iter().for_each(|entry| _ = leader.saw(entry));
                let expected: BTreeSet<_> = self.plan.iter().flat_map(|plan| &plan.workers).chain([me]).collect();
                expected.into_iter().filter(|worker| !leader.live.contains_key(*worker)).cloned().collect()
            }
            (Round::Confirming(mut workers), Reply::Entry(entry)) => {
                if let Some(worker) = workers.pop()
                    && !leader.saw(entry)
                {
                    leader.missing.entry(worker).or_insert(self.now);
                }
                workers
            }
            (Round::Reading, Reply::Entry(entry)) => return self.judge(entry),
            (Round::Publishing(plan, reason), Reply::Written) => {
                leader.cooldown_until = self.now + self.settings.cooldown;
                (leader.cold_since, leader.planned_since) = (None, None);
                leader.refresh &=
                    reason == Reason::Repair || leader.partitions.as_ref().is_some_and(|now| *now != plan.partitions);
                self.actions.push(Action::Published(plan.stamp.version, reason));
                self.read_plan(Some(Value::Plan(plan)), self.agenda.started(&Job::Lead));
                self.end_round(Time::MAX);
                return Ok(());
            }
            _ => {
                self.agenda.schedule(&Job::Lead, self.now);
                return Ok(());
            }
        };
        let (request, round) = match unconfirmed.last() {
            Some(worker) => (Request::Read(Bucket::Heartbeats, worker.as_str().into()), Round::Confirming(unconfirmed)),
            None => (Request::Read(Bucket::Assignment, PLAN_KEY.into()), Round::Reading),
        };
        leader.round = round;
        self.send(&Job::Lead, request);
        Ok(())
    }

    fn judge(&mut self, entry: Entry) -> Result<()> {
        let stored = if let Some(Value::Plan(plan)) = &entry.value { Some(plan.stamp) } else { None };
        self.read_plan(entry.value, self.agenda.started(&Job::Lead));
        if stored.is_none() && self.plan.is_some() {
            self.noticed_wipe(Bucket::Assignment);
        }
        match self.verdict(stored) {
            Verdict::Wait(until) => self.end_round(until),
            Verdict::Publish(reason, roster) => {
                let plan = Box::new(self.next_plan(roster)?);
                let (value, revision) = (Some(Value::Plan(plan.clone())), Some(entry.revision));
                if let Some(leader) = &mut self.leader {
                    leader.round = Round::Publishing(plan, reason);
                }
                let write = Request::Write { bucket: Bucket::Assignment, key: PLAN_KEY.into(), value, revision };
                self.send(&Job::Lead, write);
            }
        }
        Ok(())
    }

    fn verdict(&mut self, stored: Option<Stamp>) -> Verdict {
        let (now, settings) = (self.now, &self.settings);
        let (Some(leader), Some(me)) = (&mut self.leader, &self.leases.worker) else { return Verdict::Wait(Time::MAX) };
        // If even its own heartbeat is gone, the fault is not the others'.
        if !leader.live.contains_key(me) {
            leader.missing.clear();
            return Verdict::Wait(Time::MAX);
        }
        let Some(plan) = &self.plan else {
            let due = *leader.cold_since.get_or_insert(now) + settings.cold_window;
            return if leader.partitions.is_none() {
                Verdict::Wait(Time::MAX)
            } else if leader.refresh || now >= due {
                Verdict::Publish(Reason::ColdStart, leader.roster(None, None))
            } else {
                Verdict::Wait(due)
            };
        };
        let trusted = !self.health.degraded() && !self.health.in_grace(now);
        leader.missing.retain(|worker, _| trusted && plan.employs(worker));
        let staff = plan.workers.iter().filter(|worker| plan.employs(worker));
        let mass = leader.missing.len() as f64 > settings.restart_ratio * staff.clone().count() as f64;
        let joined = leader.fit().any(|worker| !plan.employs(worker));
        // A fault that all workers have is no reason to move anything.
        let has_refuge = leader.fit().next().is_some();
        let unfit = staff.clone().filter(|worker| has_refuge && leader.finds(worker, Condition::Unfit));
        leader.unfit = unfit.map(|worker| (worker.clone(), leader.unfit.get(worker).copied().unwrap_or(now))).collect();
        let handing_over = has_refuge && staff.clone().any(|worker| leader.finds(worker, Condition::Leaving));
        let departed = plan.leaving.iter().any(|worker| !leader.live.contains_key(worker));
        leader.cold_since = mass.then(|| leader.cold_since.unwrap_or(now));
        leader.planned_since = joined.then(|| leader.planned_since.unwrap_or(now));

        let stored = stored.unwrap_or_default();
        let outdates = |Pulse { seen, .. }: &Pulse| seen.version >= stored.version && *seen != stored;
        if plan.stamp != stored || leader.live.values().any(outdates) {
            let roster = Roster { staff: staff.cloned().collect(), leaving: plan.leaving.clone() };
            return Verdict::Publish(Reason::Repair, roster);
        }
        let changed = leader.partitions.as_ref().is_some_and(|partitions| *partitions != plan.partitions);
        let first_death = leader.missing.values().min().map(|since| *since + settings.grace());
        let planned = leader.planned_since.map(|since| (since + settings.planned_window).max(leader.cooldown_until));
        let candidates = [
            (leader.cold_since.map(|since| since + settings.cold_window), Reason::ColdStart),
            (first_death.filter(|_| !mass), Reason::Emergency),
            (leader.unfit.values().min().map(|since| *since + settings.grace()), Reason::Emergency),
            ((handing_over || (departed && !mass)).then_some(now), Reason::Scaling),
            (planned.filter(|_| !mass), Reason::Scaling),
            ((changed && !mass).then_some(leader.cooldown_until), Reason::Partitions),
            (leader.refresh.then_some(now), Reason::Partitions),
        ];
        let mut next = Time::MAX;
        for (due, reason) in candidates.into_iter().filter_map(|(due, reason)| Some((due?, reason))) {
            if due <= now {
                return Verdict::Publish(reason, leader.roster(Some(plan), now.checked_sub(settings.grace())));
            }
            next = next.min(due);
        }
        Verdict::Wait(next)
    }

    fn next_plan(&mut self, Roster { staff, leaving }: Roster) -> Result<Plan> {
        let listed = self.leader.as_ref().and_then(|leader| leader.partitions.as_ref());
        let partitions = listed.or(self.plan.as_ref().map(|plan| &plan.partitions)).cloned().unwrap_or_default();
        let index = |id: &str| staff.binary_search(self.plan.as_ref()?.owner(id)?).ok();
        let current: Vec<_> = partitions.iter().map(|partition| index(partition.id())).collect();
        let owners = catch_unwind(AssertUnwindSafe(|| self.strategy.assign(&staff, &partitions, &current)))
            .map_err(|_| Error::invalid("the strategy panicked"))?;
        if owners.len() != partitions.len() || owners.iter().any(|&owner| owner >= staff.len()) {
            return Err(Error::invalid("the strategy did not give each partition one of the workers"));
        }
        let workers = Vec::from_iter(BTreeSet::from_iter(staff.iter().chain(&leaving).cloned()));
        let owners = owners.into_iter().map(|owner| workers.partition_point(|worker| *worker < staff[owner])).collect();
        let seen = self.leader.iter().flat_map(|leader| leader.live.values()).map(|pulse| pulse.seen.version);
        let version = seen.fold(self.seen.version, u64::max).saturating_add(1);
        Ok(Plan { stamp: Stamp { version, nonce: self.random.u64(..) }, workers, partitions, owners, leaving })
    }

    fn end_round(&mut self, look_again: Time) {
        if let Some(leader) = &mut self.leader {
            leader.failed_rounds = 0;
        }
        let period = look_again.saturating_sub(self.agenda.started(&Job::Lead));
        self.succeed(&Job::Lead, period.min(self.settings.heartbeat));
    }

    pub(super) fn round_failed(&mut self) {
        let Some(leader) = &mut self.leader else { return };
        leader.round = Round::Listing;
        leader.failed_rounds += 1;
        // Workers may have come and gone unseen.
        leader.missing.clear();
        leader.unfit.clear();
        if leader.failed_rounds >= FAILED_ROUNDS_LIMIT {
            self.resign();
        }
    }
}
