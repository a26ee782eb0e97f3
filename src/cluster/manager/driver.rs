//! Runs a node against NATS and the real clock. The user's code runs on other threads, so it delays no heartbeat.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{iter, mem, thread};

use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{Board, Events, Incoming, Parts, Watcher, guarded};
use crate::cluster::coordination::{Action, Elector, Event, Node, Reply, Request};
use crate::cluster::nats::{Buckets, Link, failure, within};
use crate::cluster::{Assignment, Hooks, State};
use crate::error::{Error, Result};
use crate::io::random_u64;

/// The ends of a running driver that the manager keeps.
#[derive(Clone)]
pub(super) struct Running {
    pub(super) link: Link,
    pub(super) buckets: Buckets,
    pub(super) events: Events,
}

struct Driver {
    parts: Arc<Parts>,
    board: Arc<Board>,
    buckets: Buckets,
    events: Events,
    callbacks: mpsc::Sender<Action>,
    source: Watcher,
}

pub(crate) fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<thread::JoinHandle<T>> {
    let spawned = thread::Builder::new().name(format!("overspill-{name}")).spawn(work);
    spawned.map_err(|error| Error::io("start a thread", error))
}

pub(super) fn launch(parts: &Arc<Parts>, board: &Arc<Board>) -> Result<Running> {
    let limit = parts.settings.start_timeout;
    let link = Link::connect(&parts.nats, limit)?;
    let (events, inbox) = unbounded_channel();
    let payload_limit = link.client.max_payload();
    parts.read_source(&events, payload_limit)?;
    let buckets = Buckets::new(link.client.clone(), parts.settings.clone());
    let (buckets, mut hints) = link.wait(async move {
        buckets.open().await?;
        let hints = within(limit, buckets.hints()).await?;
        Ok((buckets, hints))
    })?;

    let (callbacks, calls) = mpsc::channel();
    let (watcher, changes) = mpsc::sync_channel(1);
    let (parts, board, source) = (parts.clone(), board.clone(), Watcher(watcher));
    guarded("watching the source", || {
        parts.source.lock().watch(source.clone());
        Ok(())
    })?;
    let driver = Arc::new(Driver { parts, board, buckets: buckets.clone(), events: events.clone(), callbacks, source });
    let (for_callbacks, for_source, for_hints) = (driver.clone(), driver.clone(), events.clone());
    spawn_thread("hooks", move || for_callbacks.run_callbacks(&calls))?;
    spawn_thread("source", move || for_source.run_source(&changes, payload_limit))?;
    link.spawn(async move { while hints.next().await.is_some_and(|hint| for_hints.send(hint).is_ok()) {} });
    driver.board.post(|notices| notices.events = Some(events.clone()));
    link.spawn(driver.run_node(inbox));
    Ok(Running { link, buckets, events })
}

impl Driver {
    async fn run_node(self: Arc<Self>, mut inbox: UnboundedReceiver<Event>) {
        let elector = if self.parts.election.is_some() { Elector::Custom } else { Elector::Lease };
        let mut node = Node::new(self.parts.settings.clone(), self.parts.strategy.clone(), elector, random_u64());
        let (born, mut first) = (Instant::now(), None);
        loop {
            let events = first.into_iter().chain(iter::from_fn(|| inbox.try_recv().ok())).collect::<Vec<_>>();
            let actions = node.step(born.elapsed(), events);
            self.board.post(|notices| {
                if mem::replace(&mut notices.state, node.state()) != node.state() {
                    *notices.entries.entry(node.state()).or_default() += 1;
                }
                notices.worker = node.worker().cloned();
                notices.is_leader = node.is_leader();
                notices.in_recovery_grace = node.in_recovery_grace();
                notices.plan = node.plan().map(|(plan, read_at)| (plan.clone(), born + read_at));
            });
            actions.into_iter().for_each(|action| self.perform(action));
            if node.state() == State::Shutdown {
                inbox.close();
                self.source.changed();
                return;
            }
            first = tokio::time::timeout_at((born + node.wake_at()).into(), inbox.recv()).await.ok().flatten();
        }
    }

    fn perform(self: &Arc<Self>, action: Action) {
        match action {
            Action::Send(ticket, request, limit) => {
                let driver = self.clone();
                tokio::spawn(async move {
                    let reply = within(limit, driver.ask(request)).await;
                    driver.events.send(Event::Reply(ticket, reply)).is_ok()
                });
            }
            Action::ReadSource => _ = self.source.changed(),
            Action::Announce => _ = tokio::spawn(self.buckets.clone().announce()),
            Action::Published(version, reason) => {
                tracing::info!(version, reason = reason.label(), "published an assignment");
                metrics::counter!("overspill_cluster_rebalances_total", "reason" => reason.label()).increment(1);
            }
            action => _ = self.callbacks.send(action),
        }
    }

    async fn ask(&self, request: Request) -> Result<Reply> {
        let (worker, campaigning) = match request {
            Request::Read(bucket, key) => return self.buckets.read(bucket, &key).await.map(Reply::Entry),
            Request::List(bucket) => return self.buckets.list(bucket).await.map(Reply::Entries),
            Request::Write { bucket, key, value, revision } => {
                return self.buckets.write(bucket, &key, value, revision).await;
            }
            Request::Campaign(worker) => (worker, true),
            Request::Resign(worker) => (worker, false),
        };
        let parts = self.parts.clone();
        let vote = move || match &parts.election {
            Some(election) if campaigning => election.campaign(&worker, parts.settings.leader_lease),
            Some(election) => election.resign(&worker).map(|()| false),
            None => Ok(false),
        };
        let voted = tokio::task::spawn_blocking(|| guarded("the election", vote)).await;
        voted.map_err(|error| failure("run the election", error))?.map(Reply::Elected)
    }

    fn run_source(&self, changes: &mpsc::Receiver<()>, payload_limit: usize) {
        let mut wait = Duration::MAX;
        while changes.recv_timeout(wait) != Err(mpsc::RecvTimeoutError::Disconnected) && !self.events.is_closed() {
            wait = Duration::MAX;
            if let Err(error) = self.parts.read_source(&self.events, payload_limit) {
                let _ = self.callbacks.send(Action::Error(error));
                wait = self.parts.settings.heartbeat;
            }
        }
    }

    fn run_callbacks(&self, calls: &mpsc::Receiver<Action>) {
        for call in calls {
            match call {
                Action::Deliver(assignment) => self.deliver(&assignment),
                Action::Prepare(partition) => {
                    let incoming = Incoming::new(partition, self.events.clone());
                    self.each_consumer(|consumer| {
                        consumer.prepare(incoming.clone());
                        Ok(())
                    });
                }
                Action::StateChanged(old, new) => {
                    tracing::info!(%old, %new, "state changed");
                    metrics::counter!("overspill_cluster_state_changes_total", "to" => new.to_string()).increment(1);
                    self.each_hook(|hooks| hooks.state_changed(old, new));
                    if new == State::Shutdown {
                        return self.board.post(|notices| notices.finished = true);
                    }
                }
                Action::Error(error) => self.report(&error),
                Action::Alert(alert) => {
                    tracing::warn!(level = ?alert.level, lasted = ?alert.degraded_for, "still degraded");
                    metrics::counter!("overspill_cluster_alerts_total").increment(1);
                    self.each_hook(|hooks| hooks.alert(&alert));
                }
                Action::Send(..) | Action::ReadSource | Action::Announce | Action::Published(..) => {}
            }
        }
    }

    fn deliver(&self, new: &Assignment) {
        let taken = self.each_consumer(|consumer| consumer.assign(new));
        let old = self.board.read().assignment.clone();
        if old != *new {
            self.board.post(|notices| notices.assignment = new.clone());
            tracing::debug!(version = new.version(), partitions = new.partitions().len(), "assignment changed");
            metrics::counter!("overspill_cluster_assignment_changes_total").increment(1);
            self.each_hook(|hooks| hooks.assignment_changed(&old, new));
        }
        let _ = self.events.send(if taken { Event::Delivered } else { Event::DeliveryFailed });
    }

    /// Calls them all, and says whether they all succeeded.
    fn each_consumer(&self, call: impl Fn(&dyn super::Consumer) -> Result<(), super::CallbackError>) -> bool {
        let outcomes = self.parts.consumers.iter().map(|consumer| guarded("a consumer", || call(consumer.as_ref())));
        let errors: Vec<Error> = outcomes.filter_map(Result::err).collect();
        errors.iter().for_each(|error| self.report(error));
        errors.is_empty()
    }

    fn each_hook(&self, call: impl Fn(&dyn Hooks)) {
        for hooks in &self.parts.hooks {
            let call = || {
                call(hooks.as_ref());
                Ok(())
            };
            if let Err(error) = guarded("a hook", call) {
                tracing::error!("{error}");
            }
        }
    }

    fn report(&self, error: &Error) {
        tracing::warn!("{error}");
        metrics::counter!("overspill_cluster_errors_total").increment(1);
        self.board.post(|notices| notices.last_error = Some(error.to_string()));
        self.each_hook(|hooks| hooks.error(error));
    }
}
