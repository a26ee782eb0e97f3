//! The thread that keeps one shard: it loads it ahead of a move, takes it over, serves it, and takes it over again
//! after any trouble, for as long as the assignment says that it should.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use futures_util::StreamExt;
use tokio::sync::oneshot;

use super::Context;
use super::inbox::{Call, Order};
use super::serving::Serving;
use crate::CancelToken;
use crate::cluster::manager::spawn_thread;
use crate::cluster::shard::{Log, Replica, Trouble};
use crate::cluster::wire::shard_subject;
use crate::error::{ErrorKind, Result};
use crate::publish::Shard;

pub(super) struct Keeper {
    orders: mpsc::Sender<Order>,
    cancel: CancelToken,
    pub(super) serving: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

struct Thread {
    context: Arc<Context>,
    shard: Shard,
    log: Log,
    orders: mpsc::Sender<Order>,
    inbox: mpsc::Receiver<Order>,
    serving: Arc<AtomicBool>,
}

impl Keeper {
    pub(super) fn spawn(context: Arc<Context>, shard: Shard) -> Result<Self> {
        let ((orders, inbox), serving) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let log = Log::new(context.storage.clone(), shard);
        let cancel = log.cancel.clone();
        let thread = Thread { context, shard, log, orders: orders.clone(), inbox, serving: serving.clone() };
        Ok(Self { orders, cancel, serving, thread: spawn_thread(&shard.to_string(), move || thread.run())? })
    }

    pub(super) fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    pub(super) fn release(self) -> JoinHandle<()> {
        self.cancel.cancel();
        self.order(Order::Release);
        self.thread
    }
}

impl Thread {
    fn run(self) {
        let _span = tracing::info_span!("shard", name = %self.shard).entered();
        let mut warm = self.stand_by();
        // After trouble, only an assignment that was read later entitles it to try again.
        let mut trouble_at = None;
        while !self.log.cancel.is_cancelled() {
            if self.entitled(trouble_at).is_none() || self.context.store_error.lock().is_some() {
                // Calls that were still on their way are dropped, and so told to retry.
                drop(self.inbox.recv_timeout(self.context.settings.heartbeat / 8));
                continue;
            }
            let start = Instant::now();
            match Replica::take_over(&self.log, warm.take(), || self.entitled(trouble_at)) {
                Ok(replica) => {
                    tracing::debug!(took = ?start.elapsed(), slot = replica.last_slot, "took over");
                    metrics::counter!("overspill_cluster_takeovers_total").increment(1);
                    self.serve(replica);
                }
                Err(error) if error.kind() == ErrorKind::Cancelled => {}
                Err(error) => tracing::error!(%error, "could not take over, and will try again"),
            }
            trouble_at = Some(Instant::now());
        }
    }

    /// Waits to be told to serve.
    fn stand_by(&self) -> Option<Replica> {
        let mut warm = None;
        loop {
            match self.inbox.recv_timeout(self.context.settings.handoff_abandoned * 2) {
                Ok(Order::Warm(_ready_when_dropped)) if warm.is_none() => {
                    warm = Replica::load(&self.log).inspect_err(|error| tracing::warn!(%error, "could not load")).ok();
                }
                Ok(Order::Warm(_) | Order::Call(_)) => {}
                Ok(Order::Serve | Order::Release) => return warm,
                // The move was called off.
                Err(_) => warm = None,
            }
        }
    }

    /// The version of the assignment, if that gives this worker the shard and was read after `since`.
    fn entitled(&self, since: Option<Instant>) -> Option<u64> {
        let notices = self.context.board.read();
        let (plan, read_at) = notices.plan.as_ref().filter(|_| !self.log.cancel.is_cancelled())?;
        let ours = plan.owner(&self.shard.to_string())? == notices.worker.as_ref()?;
        (ours && since < Some(*read_at)).then_some(plan.stamp.version)
    }

    fn serve(&self, replica: Replica) {
        let Context { link, settings, root, queue_room, .. } = &*self.context;
        let (client, subject, root) = (link.client.clone(), shard_subject(&settings.name, self.shard), root.id);
        let (orders, room) = (self.orders.clone(), queue_room.clone());
        let (listening, closed) = oneshot::channel::<()>();
        link.spawn(async move {
            let Ok(mut messages) = client.subscribe(subject).await else { return };
            let pass_on = |message| {
                if let Some(call) = Call::admit(&client, message, root, &room) {
                    let _ = orders.send(Order::Call(Box::new(call)));
                }
                std::future::ready(())
            };
            messages.by_ref().take_until(closed).for_each(pass_on).await;
            // A call that has arrived is told to retry, or its client would wait a second to send it again.
            if messages.drain().await.is_ok() {
                messages.for_each(pass_on).await;
            }
        });
        self.serving.store(true, Relaxed);
        let mut serving = Serving::new(&self.context, &self.log, replica);
        let outcome = serving.run(&self.inbox);
        self.serving.store(false, Relaxed);
        drop(listening);
        if let Err(trouble) = outcome {
            let cause = match trouble {
                Trouble::Fenced => "another worker has taken over".into(),
                Trouble::Unsettled(error) | Trouble::Failed(error) => error.to_string(),
            };
            // Otherwise the store's watch has said it, once for all shards.
            if self.context.store_error.lock().is_none() {
                tracing::warn!(cause, "closed until the assignment has been read again");
            }
            metrics::counter!("overspill_cluster_shards_closed_total").increment(1);
        }
    }
}
