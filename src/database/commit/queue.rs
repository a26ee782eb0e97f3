//! Where small commits wait. The first in line leads: it writes those behind it too, and tells each its verdict.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, PoisonError};

use parking_lot::Mutex;

use super::work::Work;
use crate::budget::CancelToken;
use crate::database::file::log::MOST_BODY_BYTES;
use crate::database::receipt::Receipt;
use crate::error::Result;

pub(super) enum Verdict {
    Decided(Result<Receipt>),
    /// The tail had no room for its records, so it must write runs of its own.
    NoRoom,
    /// Our own code panicked, which the caller's thread raises again.
    Panicked(Box<dyn Any + Send>),
}

/// What a waiting thread is told. It gets its work back, so that all is freed by the time its call returns.
pub(super) enum Call {
    Lead(Box<Work>),
    Return(Box<Work>, Verdict),
}

/// Those who are likely to be in one group wait for one bell, since a system call for each would take longer than their
/// sync. The standard library's condition variable wakes them all with one.
#[derive(Default)]
struct Bell {
    lock: std::sync::Mutex<()>,
    rung: Condvar,
}

pub(super) struct Ticket {
    call: Mutex<Option<Call>>,
    bell: Arc<Bell>,
}

impl Ticket {
    /// Gives each ticket its call, and wakes their threads.
    pub(super) fn call_all(tickets: &[Arc<Self>], calls: impl IntoIterator<Item = Call>) {
        tickets.iter().zip(calls).for_each(|(ticket, call)| *ticket.call.lock() = Some(call));
        for together in tickets.chunk_by(|one, next| Arc::ptr_eq(&one.bell, &next.bell)) {
            // Whoever has just found no call is asleep once the lock is free.
            drop(together[0].bell.lock.lock());
            together[0].bell.rung.notify_all();
        }
    }

    /// `None` after a short while with no call.
    fn wait(&self) -> Option<Call> {
        let held = self.bell.lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.bell.rung.wait_timeout_while(held, CancelToken::POLL, |()| self.call.lock().is_none()));
        self.call.lock().take()
    }
}

#[derive(Default)]
pub(super) struct Queue(Mutex<Line>);

#[derive(Default)]
struct Line {
    waiting: VecDeque<(Arc<Ticket>, Box<Work>)>,
    has_leader: bool,
}

impl Queue {
    pub(super) fn wait(&self, work: Box<Work>) -> Call {
        let mut line = self.0.lock();
        if !std::mem::replace(&mut line.has_leader, true) {
            return Call::Lead(work);
        }
        // The first in line will lead, and so is woken alone.
        let bell = line.waiting.get(1).map_or_else(Arc::default, |(second, _)| second.bell.clone());
        let (ticket, cancel) = (Arc::new(Ticket { call: Mutex::default(), bell }), work.changes.staged.cancel.clone());
        line.waiting.push_back((ticket.clone(), work));
        drop(line);
        loop {
            if let Some(call) = ticket.wait() {
                return call;
            }
            if let Some(work) = cancel.is_cancelled().then(|| self.leave(&ticket)).flatten() {
                return Call::Return(work, Verdict::Decided(Err(CancelToken::error())));
            }
        }
    }

    /// `None` if a leader has taken it.
    fn leave(&self, ticket: &Arc<Ticket>) -> Option<Box<Work>> {
        let waiting = &mut self.0.lock().waiting;
        let position = waiting.iter().position(|(other, _)| Arc::ptr_eq(other, ticket))?;
        waiting.remove(position).map(|(_, work)| work)
    }

    /// The leader's work, and that of as many others as fit one record of the log, with their tickets.
    #[expect(clippy::vec_box, reason = "each goes back to its own thread, in its box")]
    pub(super) fn take_group(&self, leader: Box<Work>) -> (Vec<Box<Work>>, Vec<Arc<Ticket>>) {
        let bytes_of = |work: &Work| work.changes.items.as_ref().map_or(0, |items| items.bytes.len());
        let (mut bytes, waiting) = (bytes_of(&leader), &mut self.0.lock().waiting);
        let count =
            waiting.iter().take_while(|(_, work)| (bytes += bytes_of(work), bytes < MOST_BODY_BYTES / 8 * 7).1).count();
        let (mut works, mut tickets) = (vec![leader], Vec::with_capacity(count));
        for (ticket, work) in waiting.drain(..count) {
            tickets.push(ticket);
            works.push(work);
        }
        (works, tickets)
    }

    pub(super) fn pass_lead_on(&self) {
        let mut line = self.0.lock();
        let next = line.waiting.pop_front();
        line.has_leader = next.is_some();
        drop(line);
        next.into_iter().for_each(|(ticket, work)| Ticket::call_all(&[ticket], [Call::Lead(work)]));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        let line = self.0.lock();
        line.waiting.len() + usize::from(line.has_leader)
    }
}
