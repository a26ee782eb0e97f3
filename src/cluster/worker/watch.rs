//! Checking the store once a heartbeat, so that even an idle worker knows, and tells its cluster, when the store fails.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use super::{Context, tie};
use crate::cluster::coordination::Event;
use crate::cluster::manager::spawn_thread;
use crate::cluster::nats::within;
use crate::cluster::shard::Probe;
use crate::error::{Error, ErrorKind, Result};

/// Watches until it is dropped.
pub(super) struct Watch {
    _stop: Sender<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Read,
    /// Writes cost more, so they are tried only once something has failed.
    ReadAndWrite,
}

#[derive(Default)]
struct Watchman {
    /// A check that has outlasted its limit. It runs on a thread of its own, since a lost share can block for ever.
    unanswered: Option<Receiver<Result<()>>>,
    /// When the present failure was last logged.
    reported_at: Option<Instant>,
}

impl Watch {
    pub(super) fn start(context: &Arc<Context>) -> Result<Self> {
        let ((stop, stopped), heartbeat) = (mpsc::channel(), context.settings.heartbeat);
        let context = Arc::downgrade(context);
        spawn_thread("store", move || {
            let (mut watchman, mut due) = (Watchman::default(), Instant::now() + heartbeat);
            while stopped.recv_timeout(heartbeat / 8) == Err(RecvTimeoutError::Timeout)
                && let Some(context) = context.upgrade()
            {
                let is_suspect = context.storage.anchor.take_suspicion();
                let is_failing = watchman.reported_at.is_some();
                if Instant::now() >= due || (is_suspect && !is_failing) {
                    due = Instant::now() + heartbeat;
                    let depth = if is_suspect || is_failing { Depth::ReadAndWrite } else { Depth::Read };
                    let outcome = watchman.check(&context, depth);
                    watchman.publish(&context, outcome.and_then(|()| check_tie(&context)));
                }
            }
        })?;
        Ok(Self { _stop: stop })
    }
}

impl Watchman {
    fn check(&mut self, context: &Context, depth: Depth) -> Result<()> {
        let answer = self.unanswered.take().map_or_else(|| begin(context, depth), Ok)?;
        let (limit, address) = (context.settings.operation_timeout, context.storage.store.address());
        answer.recv_timeout(limit).unwrap_or_else(|silence| {
            self.unanswered = (silence == RecvTimeoutError::Timeout).then_some(answer);
            Err(Error::new(ErrorKind::Io, format!("the store {address} did not answer within {limit:?}")))
        })
    }

    fn publish(&mut self, context: &Context, outcome: Result<()>) {
        *context.store_error.lock() = outcome.as_ref().err().map(Error::to_string);
        context.board.tell(if outcome.is_ok() { Event::Fit } else { Event::Unfit });
        match outcome {
            Ok(()) if self.reported_at.take().is_some() => tracing::info!("the store works again"),
            Err(error) if self.reported_at.is_none_or(|at| at.elapsed() >= context.settings.alert_repeat) => {
                self.reported_at = Some(Instant::now());
                let message = format!("could not use the store: {error}");
                context.board.tell(Event::Trouble(Error::new(ErrorKind::Io, message).with_source(error)));
            }
            _ => {}
        }
    }
}

fn begin(context: &Context, depth: Depth) -> Result<Receiver<Result<()>>> {
    let ((sender, answer), storage) = (mpsc::channel(), context.storage.clone());
    let check = move || {
        storage.anchor.verify()?;
        if depth == Depth::ReadAndWrite { Probe::during(&storage.store, |_| Ok(())) } else { Ok(()) }
    };
    spawn_thread("store-check", move || sender.send(check()).is_ok()).map(|_| answer)
}

/// Fails if the cluster has started afresh while this worker was paused or cut off. Faults of NATS are the manager's.
fn check_tie(context: &Context) -> Result<()> {
    let renewal = tie::renew(context.buckets.clone(), context.root.name_at(context.storage.store.address()));
    match context.link.wait(within(context.settings.heartbeat / 2, renewal)) {
        Ok(Some(other)) => Err(Error::invalid(format!("the cluster has started afresh with another store, {other}"))),
        Ok(None) | Err(_) => Ok(()),
    }
}
