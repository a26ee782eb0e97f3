//! The manager: one worker's share of any set of partitions.
//!
//! It gives the state machine in `coordination` a clock, NATS and the user's code. When a plan adds `orders-7`:
//!
//! ```text
//! NATS task      reads the plan, and steps the node, which asks to deliver the new assignment
//! hooks thread   calls each consumer's `assign`, posts the assignment on the board, and tells the node
//! any thread     `Manager::assignment` reads it from the board
//! ```

mod board;
mod builder;
mod driver;
mod plugins;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use parking_lot::Mutex;

pub(crate) use self::board::Board;
pub use self::builder::ManagerBuilder;
use self::driver::Running;
pub(crate) use self::driver::spawn_thread;
pub(crate) use self::plugins::guarded;
pub use self::plugins::{CallbackError, Consumer, Election, Hooks, Incoming, Source, UpdatableSource, Watcher};
use super::coordination::Event;
use super::{Assignment, Claim, NatsOptions, Partition, Settings, State, Strategy, WorkerId};
use crate::error::{Error, ErrorKind, Result};

type Events = tokio::sync::mpsc::UnboundedSender<Event>;

/// Shares partitions with the other managers that use the same NATS and the same cluster name.
///
/// It decides who *should* own a partition. A paused or cut-off process can still believe that it owns one, so work
/// that must never be done twice needs a fence of its own. All calls block, and need no async runtime.
///
/// ```no_run
/// use overspill::cluster::{Assignment, CallbackError, Consumer, Manager, NatsOptions, Partition};
///
/// struct Printer;
///
/// impl Consumer for Printer {
///     fn assign(&self, assignment: &Assignment) -> Result<(), CallbackError> {
///         println!("now serving {:?}", assignment.partitions());
///         Ok(())
///     }
/// }
///
/// let partitions: Vec<_> = (0..64).map(|n| Partition::new(format!("orders-{n}"))).collect();
/// let manager = Manager::builder(&NatsOptions::new("nats://127.0.0.1:4222"), partitions).consumer(Printer).build()?;
/// manager.start()?;
/// manager.stop()?;
/// # Ok::<(), overspill::Error>(())
/// ```
pub struct Manager {
    parts: Arc<Parts>,
    board: Arc<Board>,
    life: Mutex<Life>,
}

struct Parts {
    nats: NatsOptions,
    settings: Arc<Settings>,
    /// Locked from reading a list until it is sent, so that an older list never overtakes a newer.
    source: Mutex<Box<dyn Source>>,
    strategy: Arc<dyn Strategy>,
    consumers: Vec<Box<dyn Consumer>>,
    hooks: Vec<Box<dyn Hooks>>,
    election: Option<Box<dyn Election>>,
}

enum Life {
    New,
    Running(Box<Running>),
    Stopped,
}

impl Parts {
    fn read_source(&self, events: &Events, payload_limit: usize) -> Result<()> {
        let source = self.source.lock();
        let partitions = Partition::checked(guarded("the source of partitions", || source.partitions())?)?;
        // The record is one NATS message: the list, and an owner's number for each partition.
        let record_bytes = serde_json::to_vec(&partitions).map_or(0, |json| json.len()) + 4 * partitions.len();
        Error::check_size("assignment record (the NATS server's max_payload)", record_bytes, payload_limit)?;
        let _ = events.send(Event::Partitions(partitions));
        Ok(())
    }
}

impl Manager {
    /// Starts building a manager for the partitions of `source`.
    pub fn builder(nats: &NatsOptions, source: impl Source + 'static) -> ManagerBuilder {
        ManagerBuilder::new(nats.clone(), Box::new(source))
    }

    /// Joins the cluster, and returns once the consumers have their first assignment. That takes the cold window in a
    /// new cluster, and the planned window in a running one. With handoff, partitions go on arriving until the state
    /// is stable. If it fails once it has reached NATS, the manager is stopped. Starting twice is an error.
    pub fn start(&self) -> Result<()> {
        {
            let mut life = self.life.lock();
            if !matches!(*life, Life::New) {
                return Err(Error::new(ErrorKind::InvalidHandle, "the manager was already started"));
            }
            *life = Life::Running(Box::new(driver::launch(&self.parts, &self.board)?));
        }
        let limit = self.parts.settings.start_timeout + self.parts.settings.cold_window;
        let notices = self.board.wait(limit, |it| it.assignment.version() > 0 || it.state == State::Shutdown);
        if notices.assignment.version() > 0 {
            return Ok(());
        } else if notices.state == State::Shutdown {
            return Err(Error::new(ErrorKind::Cancelled, "the manager was stopped before its first assignment"));
        }
        let cause = notices.last_error.as_ref().map_or(String::new(), |error| format!("; the last error: {error}"));
        let message = format!("no assignment came within {limit:?} (state: {}){cause}", notices.state);
        drop(notices);
        let _ = self.stop();
        Err(Error::new(ErrorKind::Io, message))
    }

    /// Gives the consumers an empty assignment, and then gives up the claims, the leadership and the ID. Whatever
    /// cannot be given up within the stop timeout expires. Dropping a manager stops it too. Stopping before the start
    /// is an error, and stopping again does nothing.
    pub fn stop(&self) -> Result<()> {
        self.end(Event::Stop)
    }

    /// As [`stop`](Self::stop), once other workers have its partitions and the leadership.
    pub(crate) fn hand_over(&self) -> Result<()> {
        self.end(Event::HandOver)
    }

    fn end(&self, how: Event) -> Result<()> {
        let mut life = self.life.lock();
        if matches!(*life, Life::New) {
            return Err(Error::new(ErrorKind::InvalidHandle, "the manager was never started"));
        }
        let Life::Running(running) = mem::replace(&mut *life, Life::Stopped) else { return Ok(()) };
        drop(life);
        let _ = running.events.send(how);
        let limit = self.parts.settings.stop_timeout + self.parts.settings.heartbeat;
        if self.board.wait(limit, |notices| notices.finished).finished {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, format!("a consumer or hook was still running {limit:?} after the stop")))
    }

    /// The present state.
    pub fn state(&self) -> State {
        self.board.read().state
    }

    /// Waits until the manager is in `state`, however briefly, and says whether that happened within `limit`.
    #[must_use]
    pub fn wait_for_state(&self, state: State, limit: Duration) -> bool {
        let before = self.board.read().entries.get(&state).copied();
        let reached = |it: &board::Notices| it.state == state || it.entries.get(&state).copied() != before;
        reached(&self.board.wait(limit, |it| reached(it) || it.state == State::Shutdown))
    }

    /// The ID that it holds, if any.
    pub fn worker_id(&self) -> Option<WorkerId> {
        self.board.read().worker.clone()
    }

    /// Whether it is the leader.
    pub fn is_leader(&self) -> bool {
        self.board.read().is_leader
    }

    /// What the consumers were last given. Takes constant time.
    pub fn assignment(&self) -> Assignment {
        self.board.read().assignment.clone()
    }

    /// Whether it has just recovered, and so as leader would declare no emergency.
    pub fn in_recovery_grace(&self) -> bool {
        self.board.read().in_recovery_grace
    }

    /// Reads the source again. The leader then rebalances at once, whatever window or cooldown is running; on any
    /// other worker this only checks the list.
    pub fn refresh_partitions(&self) -> Result<()> {
        let running = self.running()?;
        self.parts.read_source(&running.events, running.link.client.max_payload())?;
        let _ = running.events.send(Event::Refresh);
        Ok(())
    }

    /// Every handoff claim of the cluster, sorted by partition. Costs one NATS request a claim.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        let Running { link, buckets, .. } = self.running()?;
        link.wait(buckets.claims())
    }

    fn running(&self) -> Result<Running> {
        match &*self.life.lock() {
            Life::Running(running) => Ok((**running).clone()),
            Life::New | Life::Stopped => Err(Error::new(ErrorKind::InvalidHandle, "the manager is not running")),
        }
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (worker, state) = (self.worker_id(), self.state());
        f.debug_struct("Manager").field("worker", &worker).field("state", &state).finish_non_exhaustive()
    }
}
