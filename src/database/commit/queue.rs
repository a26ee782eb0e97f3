//! Where small commits wait. The first in line leads: it writes those behind it too, and tells each its verdict.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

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

#[derive(Default)]
pub(super) struct Ticket {
    call: Mutex<Option<Call>>,
    called: Condvar,
}

impl Ticket {
    pub(super) fn call(&self, call: Call) {
        *self.call.lock() = Some(call);
        self.called.notify_one();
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
        let (ticket, cancel) = (Arc::<Ticket>::default(), work.changes.staged.cancel.clone());
        line.waiting.push_back((ticket.clone(), work));
        drop(line);
        loop {
            let mut call = ticket.call.lock();
            ticket.called.wait_while_for(&mut call, |call| call.is_none(), CancelToken::POLL);
            if let Some(call) = call.take() {
                return call;
            }
            drop(call);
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
        next.into_iter().for_each(|(ticket, work)| ticket.call(Call::Lead(work)));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        let line = self.0.lock();
        line.waiting.len() + usize::from(line.has_leader)
    }
}
