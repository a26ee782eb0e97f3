//! What reaches a shard's thread: orders from the worker, and calls from clients.

use std::sync::Arc;

use async_nats::{Client, Message, Subject};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cluster::Incoming;
use crate::cluster::wire::{Reply, Request};

/// What a call counts for in the queue, beyond its message.
const CALL_OVERHEAD_BYTES: usize = 512;

pub(super) enum Order {
    /// Load the shard while its old owner still serves it.
    Warm(Incoming),
    Serve,
    Call(Box<Call>),
    Release,
}

pub(super) struct Call {
    pub(super) request: Request,
    pub(super) caller: Caller,
}

/// Dropped without an answer, it tells the client to try again.
pub(super) struct Caller {
    client: Client,
    runtime: Handle,
    inbox: Option<Subject>,
    room: Option<OwnedSemaphorePermit>,
}

impl Call {
    /// Answers at once a message that is malformed or finds the queue full.
    pub(super) fn admit(client: &Client, message: Message, root: u64, room: &Arc<Semaphore>) -> Option<Self> {
        let room = room.clone().try_acquire_many_owned((message.payload.len() + CALL_OVERHEAD_BYTES) as u32).ok();
        let mut caller = Caller { client: client.clone(), runtime: Handle::current(), inbox: message.reply, room };
        match Request::decode(&message.payload, root) {
            Ok(request) if caller.room.is_some() => return Some(Self { request, caller }),
            Ok(_) => caller.answer(&Reply::Retry("its owner is overloaded".into())),
            Err(error) => caller.answer(&Reply::failed(&error)),
        }
        None
    }
}

impl Caller {
    /// What it counts for in the queue.
    pub(super) fn size_bytes(&self) -> usize {
        self.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }

    pub(super) fn answer(&mut self, reply: &Reply) {
        let Some(inbox) = self.inbox.take() else { return };
        let (client, mut bytes) = (self.client.clone(), reply.encode());
        let fits = crate::Error::check_size("NATS server's max_payload", bytes.len(), client.max_payload());
        if let Err(error) = fits {
            bytes = Reply::failed(&error).encode();
        }
        self.runtime.spawn(async move { client.publish(inbox, bytes.into()).await.is_ok() });
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.inbox.is_some() {
            self.answer(&Reply::Retry("the worker that answered is not its owner".into()));
        }
    }
}
