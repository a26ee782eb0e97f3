//! The one thread that writes every commit that is not small.
//!
//! redb allocates much while it writes, and an allocator keeps what is freed for the thread that allocated it, so each
//! committing thread would come to hold a commit's worth. And a caller that only waits can leave as soon as it is
//! cancelled, while redb is in a long sync or rollback.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// The thread ends when it has had no task for this long.
const IDLE_TIME: Duration = Duration::from_secs(5);

type Task = Box<dyn FnOnce() + Send>;

/// Dropping it waits for the tasks, so that the file is closed with the last handle.
#[derive(Default)]
pub(super) struct CommitThread(Arc<Inbox>);

#[derive(Default)]
struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// The tasks that are waiting or running.
    unfinished: usize,
    is_running: bool,
    is_closing: bool,
}

impl CommitThread {
    /// Has the thread run `task` on `input`, or gives that back if no thread can be started.
    pub(super) fn run<T: Send + 'static>(&self, input: T, task: impl FnOnce(T) + Send + 'static) -> Result<(), T> {
        let mut state = self.0.state.lock();
        if !state.is_running {
            let inbox = self.0.clone();
            if std::thread::Builder::new().name("overspill-commit".into()).spawn(move || inbox.serve()).is_err() {
                return Err(input);
            }
            state.is_running = true;
        }
        state.tasks.push_back(Box::new(|| task(input)));
        state.unfinished += 1;
        self.0.changed.notify_all();
        Ok(())
    }

    pub(super) fn wait_until_idle(&self) {
        self.0.changed.wait_while(&mut self.0.state.lock(), |state| state.unfinished > 0);
    }
}

impl Inbox {
    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            self.changed.wait_while_for(&mut state, |state| state.tasks.is_empty() && !state.is_closing, IDLE_TIME);
            let Some(task) = state.tasks.pop_front() else { break };
            // Each member of a group learns of a panic from its ticket.
            let _ = MutexGuard::unlocked(&mut state, || catch_unwind(AssertUnwindSafe(task)));
            state.unfinished -= 1;
            self.changed.notify_all();
        }
        state.is_running = false;
    }
}

impl Drop for CommitThread {
    fn drop(&mut self) {
        self.0.state.lock().is_closing = true;
        self.0.changed.notify_all();
        self.wait_until_idle();
    }
}
