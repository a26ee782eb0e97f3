//! What a running manager shows to other threads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Events;
use crate::cluster::coordination::{Event, Plan};
use crate::cluster::{Assignment, State, WorkerId};

#[derive(Default)]
pub(crate) struct Board {
    notices: Mutex<Notices>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct Notices {
    pub(crate) state: State,
    /// How often each state was entered, so that a waiter does not miss a brief one.
    pub(super) entries: HashMap<State, u64>,
    pub(crate) worker: Option<WorkerId>,
    pub(crate) is_leader: bool,
    pub(super) in_recovery_grace: bool,
    pub(super) assignment: Assignment,
    /// The plan, and an instant at or after which it was still the newest.
    pub(crate) plan: Option<(Arc<Plan>, Instant)>,
    pub(super) last_error: Option<String>,
    /// The last hook has returned.
    pub(super) finished: bool,
    /// The way to the running manager.
    pub(super) events: Option<Events>,
}

impl Board {
    pub(crate) fn read(&self) -> MutexGuard<'_, Notices> {
        self.notices.lock()
    }

    /// Does nothing unless the manager runs.
    pub(crate) fn tell(&self, event: Event) {
        if let Some(events) = &self.read().events {
            let _ = events.send(event);
        }
    }

    pub(super) fn post(&self, change: impl FnOnce(&mut Notices)) {
        change(&mut self.notices.lock());
        self.changed.notify_all();
    }

    /// Returns once `done` holds or `limit` has passed.
    pub(super) fn wait(&self, limit: Duration, done: impl Fn(&Notices) -> bool) -> MutexGuard<'_, Notices> {
        let mut notices = self.notices.lock();
        self.changed.wait_while_for(&mut notices, |notices| !done(notices), limit);
        notices
    }
}
