//! A simulated cluster: nodes, a key-value store with expiry, and a network that misbehaves on demand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::coordination::agenda::Ticket;
use crate::cluster::coordination::*;
use crate::cluster::{Assignment, Partition, Settings, Sticky};
use crate::error::{Error, ErrorKind};

pub(super) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What the network does with one request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Pass,
    Refuse,
    LoseRequest,
    LoseReply,
    Delay(Duration),
    /// A listing ends after its first entry.
    CutShort,
}

pub(super) struct Process {
    pub(super) node: Node,
    born: Time,
    wake_at: Time,
    pub(super) alive: bool,
    pub(super) paused_until: Time,
    pub(super) cut_off_until: Time,
    /// How long its consumers take to get ready for a partition.
    pub(super) prepare_time: Duration,
    pub(super) serving: Assignment,
    pub(super) states: Vec<State>,
    pub(super) errors: Vec<String>,
    pub(super) alerts: Vec<Alert>,
}

enum Happening {
    Wake,
    Hear(Event),
    Arrive(Ticket, Request, Fate),
    Apply(Assignment),
}

#[derive(Default)]
struct Stored {
    entries: BTreeMap<Arc<str>, (Entry, Time)>,
    revision: u64,
}

type Network = Box<dyn FnMut(usize, &Request) -> Fate>;

pub(super) struct World {
    pub(super) now: Time,
    pub(super) random: fastrand::Rng,
    pub(super) settings: Arc<Settings>,
    pub(super) partitions: Vec<Partition>,
    pub(super) processes: Vec<Process>,
    pub(super) network: Network,
    pub(super) hints: bool,
    /// Fail as soon as two processes serve one partition.
    pub(super) forbid_overlap: bool,
    /// Every plan that the store took, and when.
    pub(super) plans: Vec<(Time, Plan)>,
    buckets: BTreeMap<Bucket, Stored>,
    queue: BTreeMap<(Time, u64), (usize, Happening)>,
    serial: u64,
}

impl World {
    pub(super) fn new(seed: u64, settings: Settings, workers: usize, partitions: usize) -> Self {
        let mut world = Self {
            now: Time::ZERO,
            random: fastrand::Rng::with_seed(seed),
            settings: Arc::new(settings),
            partitions: (0..partitions).map(|n| Partition::new(format!("p{n:04}"))).collect(),
            processes: Vec::new(),
            network: Box::new(|_, _| Fate::Pass),
            hints: true,
            forbid_overlap: false,
            plans: Vec::new(),
            buckets: BTreeMap::new(),
            queue: BTreeMap::new(),
            serial: 0,
        };
        (0..workers).for_each(|_| _ = world.spawn());
        world
    }

    /// A cluster at the default settings with handoff, past its cold start.
    pub(super) fn settled(workers: usize, partitions: usize) -> Self {
        let mut world = Self::new(1, Settings::default().handoff(true), workers, partitions);
        world.run(secs(45));
        world.assert_settled();
        world
    }

    pub(super) fn spawn(&mut self) -> usize {
        self.processes.push(Process {
            node: Node::new(self.settings.clone(), Arc::new(Sticky), Elector::Lease, self.random.u64(..)),
            born: self.now,
            wake_at: self.now,
            alive: true,
            paused_until: Time::ZERO,
            cut_off_until: Time::ZERO,
            prepare_time: Duration::from_millis(200),
            serving: Assignment::default(),
            states: Vec::new(),
            errors: Vec::new(),
            alerts: Vec::new(),
        });
        self.after(Duration::ZERO, self.processes.len() - 1, Happening::Wake);
        self.processes.len() - 1
    }

    pub(super) fn tell(&mut self, process: usize, event: Event) {
        self.after(Duration::ZERO, process, Happening::Hear(event));
    }

    pub(super) fn wipe(&mut self, bucket: Bucket) {
        self.buckets.remove(&bucket);
    }

    pub(super) fn living(&self) -> impl Iterator<Item = (usize, &Process)> {
        self.processes.iter().enumerate().filter(|(_, process)| process.alive)
    }

    pub(super) fn leader(&self) -> usize {
        self.living().find(|(_, process)| process.node.is_leader()).expect("a leader").0
    }

    pub(super) fn followers(&self) -> Vec<usize> {
        self.living().filter(|(_, process)| !process.node.is_leader()).map(|(index, _)| index).collect()
    }

    pub(super) fn claims(&self) -> Vec<Claim> {
        let claim = |entry: Entry| if let Some(Value::Claim(claim)) = entry.value { Some(claim) } else { None };
        self.list(Bucket::Claims).into_iter().filter_map(claim).collect()
    }

    pub(super) fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), (index, happening)) = next.remove_entry();
            self.now = at;
            let process = &self.processes[index];
            match happening {
                Happening::Arrive(ticket, request, fate) => self.answer(index, ticket, request, fate),
                _ if !process.alive => {}
                Happening::Wake if process.wake_at > at => {}
                happening if at < process.paused_until => self.after(process.paused_until - at, index, happening),
                Happening::Wake => self.step(index, None),
                Happening::Hear(event) => self.step(index, Some(event)),
                Happening::Apply(assignment) => self.apply(index, assignment),
            }
        }
        self.now = end;
    }

    /// Why the cluster is not at rest with every partition owned once, if it is not.
    pub(super) fn unrest(&self) -> Option<String> {
        let served: Vec<_> = self.living().flat_map(|(_, process)| process.serving.partitions()).collect();
        let owned_once =
            Partition::checked(served.into_iter().cloned().collect()).is_ok_and(|all| all == self.partitions);
        let counts = || self.living().map(|(_, process)| process.serving.partitions().len());
        let names: BTreeSet<_> = self.living().filter_map(|(_, process)| process.node.worker()).collect();
        let claimed = |claim: &Claim| {
            let holder = self.living().find(|(_, process)| process.serving.contains(&claim.partition));
            claim.state == ClaimState::Stable && holder.is_none_or(|(_, it)| it.node.worker() == claim.owner.as_ref())
        };
        let checks = [
            (owned_once, "each partition is served once"),
            (counts().max() <= counts().min().map(|least| least + 1), "counts are within 1"),
            (names.len() == self.living().count(), "each process has an ID of its own"),
            (self.living().filter(|(_, process)| process.node.is_leader()).count() == 1, "there is one leader"),
            (self.living().all(|(_, process)| process.node.state() == State::Stable), "all are stable"),
            (self.claims().iter().all(claimed), "each claim is stable and names who serves"),
        ];
        let (_, broken) = checks.into_iter().find(|(holds, _)| !holds)?;
        let shown = self.living().map(|(_, it)| (it.node.worker(), it.node.state(), it.serving.partitions().len()));
        Some(format!("at {:?} it is untrue that {broken}: {:?}", self.now, shown.collect::<Vec<_>>()))
    }

    #[track_caller]
    pub(super) fn assert_settled(&self) {
        assert_eq!(self.unrest(), None);
    }

    fn after(&mut self, delay: Duration, process: usize, happening: Happening) {
        self.serial += 1;
        self.queue.insert((self.now + delay, self.serial), (process, happening));
    }

    fn latency(&mut self) -> Duration {
        Duration::from_micros(self.random.u64(100..10_000))
    }

    fn step(&mut self, index: usize, event: Option<Event>) {
        let process = &mut self.processes[index];
        let actions = process.node.step(self.now - process.born, event);
        let wake_at = process.node.wake_at() + process.born;
        if wake_at < process.wake_at || process.wake_at <= self.now {
            process.wake_at = wake_at;
            self.after(wake_at.saturating_sub(self.now), index, Happening::Wake);
        }
        for action in actions {
            let latency = self.latency();
            let process = &mut self.processes[index];
            match action {
                Action::Send(ticket, request, _) => {
                    let cut_off = self.now < process.cut_off_until;
                    let fate = if cut_off { Fate::LoseRequest } else { (self.network)(index, &request) };
                    let delay = if let Fate::Delay(delay) = fate { delay } else { latency };
                    self.after(delay, index, Happening::Arrive(ticket, request, fate));
                }
                Action::ReadSource => self.tell(index, Event::Partitions(self.partitions.clone())),
                Action::Announce if self.hints && self.now >= process.cut_off_until => {
                    (0..self.processes.len())
                        .for_each(|all| self.after(latency, all, Happening::Hear(Event::WorkersChanged)));
                }
                Action::Prepare(partition) => {
                    let delay = process.prepare_time;
                    self.after(delay, index, Happening::Hear(Event::Prepared(partition.id)));
                }
                Action::Deliver(assignment) => self.after(latency * 10, index, Happening::Apply(assignment)),
                Action::StateChanged(_, state) => {
                    process.states.push(state);
                    process.alive = state != State::Shutdown;
                }
                Action::Error(error) => process.errors.push(error.to_string()),
                Action::Alert(alert) => process.alerts.push(alert),
                Action::Published(..) | Action::Announce => {}
            }
        }
    }

    fn apply(&mut self, index: usize, assignment: Assignment) {
        assert!(assignment.version >= self.processes[index].serving.version, "a worker's version fell");
        if self.forbid_overlap {
            for (_, other) in self.living().filter(|(other, _)| *other != index) {
                let shared = assignment.partitions().iter().find(|partition| other.serving.contains(partition.id()));
                assert_eq!(shared, None, "two workers serve one partition at {:?}", self.now);
            }
        }
        self.processes[index].serving = assignment;
        self.step(index, Some(Event::Delivered));
    }

    fn unexpired(&self, bucket: Bucket, (entry, written): &(Entry, Time)) -> Option<Entry> {
        self.settings.lifetime(bucket).is_none_or(|lifetime| self.now < *written + lifetime).then(|| entry.clone())
    }

    fn read(&self, bucket: Bucket, key: &str) -> Entry {
        let stored = self.buckets.get(&bucket).and_then(|stored| stored.entries.get(key));
        stored.and_then(|stored| self.unexpired(bucket, stored)).unwrap_or_default()
    }

    fn list(&self, bucket: Bucket) -> Vec<Entry> {
        let stored = self.buckets.get(&bucket).into_iter().flat_map(|stored| stored.entries.values());
        stored.filter_map(|stored| self.unexpired(bucket, stored)).filter(|entry| entry.value.is_some()).collect()
    }

    fn write(&mut self, bucket: Bucket, key: Arc<str>, value: Option<Value>) {
        if let Some(Value::Plan(plan)) = &value {
            self.plans.push((self.now, (**plan).clone()));
        }
        let stored = self.buckets.entry(bucket).or_default();
        stored.revision += 1;
        stored.entries.insert(key.clone(), (Entry { value, revision: stored.revision }, self.now));
        for index in 0..self.processes.len() {
            let hint = match bucket {
                Bucket::Assignment => Event::PlanChanged,
                Bucket::Claims => Event::ClaimChanged(key.clone()),
                _ => return,
            };
            let process = &self.processes[index];
            // A node ignores hints about claims that it does not track, and sending them all would be slow.
            let cares = bucket == Bucket::Assignment || process.node.agenda.has(&agenda::Job::Claim(key.clone()));
            if self.hints && cares && self.now >= process.cut_off_until {
                let latency = self.latency();
                self.after(latency, index, Happening::Hear(hint));
            }
        }
    }

    fn answer(&mut self, index: usize, ticket: Ticket, request: Request, fate: Fate) {
        let reply = match request {
            _ if fate == Fate::LoseRequest => return,
            _ if fate == Fate::Refuse => Err(Error::new(ErrorKind::Io, "refused")),
            Request::Read(bucket, key) => Ok(Reply::Entry(self.read(bucket, &key))),
            Request::List(bucket) => {
                let limit = if fate == Fate::CutShort { 1 } else { usize::MAX };
                Ok(Reply::Entries(self.list(bucket).into_iter().take(limit).collect()))
            }
            Request::Write { bucket, key, revision: Some(expected), .. }
                if self.read(bucket, &key).revision != expected =>
            {
                Ok(Reply::Conflict)
            }
            Request::Write { bucket, key, value, .. } => {
                self.write(bucket, key, value);
                Ok(Reply::Written)
            }
            Request::Campaign(_) | Request::Resign(_) => unreachable!("simulated nodes use the lease"),
        };
        if fate != Fate::LoseReply {
            let latency = self.latency();
            self.after(latency, index, Happening::Hear(Event::Reply(ticket, reply)));
        }
    }
}
