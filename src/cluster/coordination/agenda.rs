//! A node's recurring jobs. Each is either due at some time, or waiting for one reply until a deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::Time;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    Identity,
    Heartbeat,
    Election,
    ReadPlan,
    Lead,
    Inherit,
    Sweep,
    FindSuccessor,
    Claim(Arc<str>),
}

/// Completes "could not".
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("hold a worker ID"),
            Self::Heartbeat => f.write_str("send a heartbeat"),
            Self::Election => f.write_str("take part in the election"),
            Self::ReadPlan => f.write_str("read the assignment"),
            Self::Lead => f.write_str("keep the assignment up to date"),
            Self::Inherit => f.write_str("list the handoff claims"),
            Self::Sweep => f.write_str("sweep the handoff claims"),
            Self::FindSuccessor => f.write_str("find a worker to hand over to"),
            Self::Claim(id) => write!(f, "move the claim of partition {id:?}"),
        }
    }
}

/// Ties a reply to its request.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    job: Job,
    serial: u64,
}

#[derive(Default)]
struct Booking {
    at: Time,
    /// The serial of the request in flight.
    awaiting: Option<u64>,
    started: Time,
    /// Something changed after the job started, so it must run again.
    poked: bool,
}

pub(super) enum Due {
    Start(Job),
    TimedOut(Job),
}

#[derive(Default)]
pub(super) struct Agenda {
    bookings: BTreeMap<Job, Booking>,
    timers: BTreeSet<(Time, Job)>,
    serial: u64,
}

impl Agenda {
    fn set_timer(&mut self, job: &Job, at: Time) -> &mut Booking {
        let booking = self.bookings.entry(job.clone()).or_default();
        self.timers.remove(&(booking.at, job.clone()));
        self.timers.insert((at, job.clone()));
        booking.at = at;
        booking
    }

    /// Runs the job now, or as soon as its present run ends.
    pub(super) fn poke(&mut self, job: Job) {
        match self.bookings.get_mut(&job) {
            Some(booking) if booking.awaiting.is_some() => booking.poked = true,
            _ => self.schedule(&job, Time::ZERO),
        }
    }

    /// Ends the job's present run.
    pub(super) fn schedule(&mut self, job: &Job, at: Time) {
        let poked = self.bookings.get(job).is_some_and(|booking| booking.poked);
        self.set_timer(job, if poked { Time::ZERO } else { at }).awaiting = None;
    }

    pub(super) fn send(&mut self, job: &Job, deadline: Time) -> Ticket {
        self.serial += 1;
        let serial = self.serial;
        self.set_timer(job, deadline).awaiting = Some(serial);
        Ticket { job: job.clone(), serial }
    }

    pub(super) fn cancel(&mut self, job: &Job) {
        if let Some(booking) = self.bookings.remove(job) {
            self.timers.remove(&(booking.at, job.clone()));
        }
    }

    pub(super) fn has(&self, job: &Job) -> bool {
        self.bookings.contains_key(job)
    }

    /// The job that still waits for this reply. One that sat out a pause of the process is too old to act on.
    pub(super) fn accept(&self, ticket: Ticket, now: Time) -> Option<Job> {
        let booking = self.bookings.get(&ticket.job)?;
        (booking.awaiting == Some(ticket.serial) && now <= booking.at).then_some(ticket.job)
    }

    /// When the job's present run began.
    pub(super) fn started(&self, job: &Job) -> Time {
        self.bookings.get(job).map_or(Time::ZERO, |booking| booking.started)
    }

    /// The caller must then send for, schedule or cancel the job.
    pub(super) fn due(&mut self, now: Time) -> Option<Due> {
        let (_, job) = self.timers.first().filter(|(at, _)| *at <= now)?;
        let booking = self.bookings.get_mut(job)?;
        if booking.awaiting.is_some() {
            return Some(Due::TimedOut(job.clone()));
        }
        (booking.started, booking.poked) = (now, false);
        Some(Due::Start(job.clone()))
    }

    pub(super) fn next(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at)
    }
}
