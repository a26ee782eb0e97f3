//! Background threads, started when there is work and ended when there has been none for a while, or with the budget.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::budget::CancelToken;
use crate::budget::sync::{Condvar, Mutex, MutexGuard, ThreadBuilder};

const IDLE_LIFETIME: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce() + Send>;

pub(in crate::budget) struct Workers {
    most_threads: usize,
    state: Mutex<State>,
    job_added: Condvar,
    job_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// In order of arrival. If spills went first a merge could starve, and a refused writer can spill by itself.
    queue: VecDeque<Job>,
    /// Queued or running.
    unfinished: usize,
    threads: usize,
    idle_threads: usize,
    /// The budget is gone, so no more work can come.
    is_closed: bool,
}

impl Workers {
    pub(in crate::budget) fn new(most_threads: usize) -> Arc<Self> {
        Arc::new(Self { most_threads, state: Mutex::default(), job_added: Condvar::new(), job_ended: Condvar::new() })
    }

    pub(in crate::budget) fn submit(self: &Arc<Self>, job: Job) {
        let mut state = self.state.lock();
        if state.idle_threads == 0 && state.threads < self.most_threads {
            let workers = self.clone();
            let spawned = ThreadBuilder::new().name("overspill".into()).spawn(move || workers.work());
            state.threads += usize::from(spawned.is_ok());
        }
        if state.threads == 0 {
            drop(state);
            return job();
        }
        state.unfinished += 1;
        state.queue.push_back(job);
        self.job_added.notify_one();
    }

    /// `is_done` is told how many jobs are queued or running.
    pub(in crate::budget) fn wait_until(&self, is_done: impl Fn(usize) -> bool) {
        let mut state = self.state.lock();
        while !is_done(state.unfinished) {
            self.job_ended.wait_for(&mut state, CancelToken::POLL);
        }
    }

    /// Ends each thread as soon as it is idle.
    pub(in crate::budget) fn close(&self) {
        self.state.lock().is_closed = true;
        self.job_added.notify_all();
    }

    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.queue.pop_front() {
                // A job that dies leaves its work undone, and the next caller that needs it done does it.
                MutexGuard::unlocked(&mut state, || drop(catch_unwind(AssertUnwindSafe(job))));
                state.unfinished -= 1;
                self.job_ended.notify_all();
                continue;
            }
            state.idle_threads += 1;
            let timed_out = state.is_closed || self.job_added.wait_for(&mut state, IDLE_LIFETIME).timed_out();
            state.idle_threads -= 1;
            if timed_out && state.queue.is_empty() {
                state.threads -= 1;
                return;
            }
        }
    }
}
