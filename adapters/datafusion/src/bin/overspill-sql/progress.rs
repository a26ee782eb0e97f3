//! A spinner with the rows read so far, for a statement that takes a while. It shows only on a terminal.

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use datafusion_overspill::command::RowsRead;
use futures::future::{Either, select};
use overspill::command::output::{Progress, say};
use parking_lot::Mutex;

const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Spinner {
    state: Arc<Mutex<State>>,
    /// `None` if nobody watches.
    pub rows: Option<Arc<RowsRead>>,
}

enum State {
    Waiting,
    Shown(Progress),
    Stopped,
}

impl Spinner {
    pub fn new() -> Self {
        Self { state: Arc::new(Mutex::new(State::Stopped)), rows: io::stderr().is_terminal().then(Arc::default) }
    }

    pub fn is_watched(&self) -> bool {
        self.rows.is_some()
    }

    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(rows) = &self.rows else { return work.await };
        let (before, _stop) = (rows.get(), StopOnDrop(self));
        *self.state.lock() = State::Waiting;
        let show = async {
            tokio::time::sleep(PATIENCE).await;
            loop {
                self.show(rows.get() - before);
                tokio::time::sleep(TICK).await;
            }
        };
        let (Either::Left((outcome, _)) | Either::Right((outcome, _))) = select(pin!(work), pin!(show)).await;
        outcome
    }

    fn show(&self, rows: u64) {
        let mut state = self.state.lock();
        if matches!(*state, State::Waiting) {
            *state = State::Shown(Progress::start("Running", None));
        }
        if let (State::Shown(progress), 1..) = (&*state, rows) {
            progress.show_rows(rows);
        }
    }

    /// Until the next statement.
    pub fn stop(&self) {
        *self.state.lock() = State::Stopped;
    }

    pub fn say(&self, message: &str) {
        match &*self.state.lock() {
            State::Shown(progress) => progress.say(message),
            State::Waiting | State::Stopped => say(message),
        }
    }
}

struct StopOnDrop<'a>(&'a Spinner);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}
