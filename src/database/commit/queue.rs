//! The commits that are waiting, first come, first served.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::helpers::HELPED_RECORDS;
use super::member::Member;
use super::ticket::Ticket;

#[derive(Default)]
pub(super) struct Queue(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Member>,
    /// Whether a group has the turn, or the first in line has been asked to lead one.
    is_busy: bool,
}

impl State {
    fn pass_turn_on(&mut self) {
        self.is_busy = self.waiting.front().inspect(|first| first.ticket.ask_to_lead()).is_some();
    }
}

/// The right to write to the file. Dropping it passes it on.
pub(super) struct Turn(Arc<Queue>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.0.lock().pass_turn_on();
    }
}

impl Queue {
    pub(super) fn join(&self, member: Member) {
        let mut state = self.0.lock();
        state.waiting.push_back(member);
        if !state.is_busy {
            state.pass_turn_on();
        }
    }

    /// `None` if a group has taken it along already.
    pub(super) fn leave(&self, ticket: &Arc<Ticket>) -> Option<Member> {
        let mut state = self.0.lock();
        let position = state.waiting.iter().position(|member| Arc::ptr_eq(&member.ticket, ticket))?;
        let member = state.waiting.remove(position);
        if ticket.owes_lead() {
            state.pass_turn_on();
        }
        member
    }

    /// For the one that was asked to lead: itself, and those behind it. A large commit goes alone, since its sync is a
    /// small part of its time, and others would wait for it or make it start over.
    pub(super) fn take_group(self: &Arc<Self>) -> (Vec<Member>, Turn) {
        let (mut state, mut records) = (self.0.lock(), 0);
        let fits = |member: &&Member| {
            records += member.work().changes.records().max(1);
            records < HELPED_RECORDS
        };
        let size = state.waiting.iter().take_while(fits).count().max(1);
        (state.waiting.drain(..size).collect(), Turn(self.clone()))
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.0.lock().waiting.len()
    }
}
