//! Answering requests for one shard. Those that wait together share one use of the object store.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{iter, mem};

use super::Context;
use super::inbox::{Call, Caller, Order};
use crate::cluster::changes::Changes;
use crate::cluster::manager::spawn_thread;
use crate::cluster::shard::{Commit, Log, Marker, Payload, Replica, RequestId, Staging, Trouble, Verdict};
use crate::cluster::wire::{Body, Read, Reply, Request};
use crate::cluster::{Consistency, State};
use crate::error::Result;

/// A group of calls ends with the one that brings it to this size.
const GROUP_BYTES: usize = 1 << 20;
/// A checkpoint is also due when the log has this size, or the last snapshot's if that is more.
const CHECKPOINT_BYTES: u64 = 64 << 20;
/// Commits wait for a running checkpoint once the log is this many times too long.
const LOG_OVERRUN: u64 = 4;
/// A large transaction whose client has been silent this long is dropped.
const UPLOAD_IDLE_LIMIT: Duration = Duration::from_secs(60);

struct Upload {
    staging: Box<Staging>,
    parts: u64,
    touched: Instant,
}

pub(super) struct Serving<'a> {
    context: &'a Context,
    log: &'a Log,
    replica: Replica,
    uploads: HashMap<RequestId, Upload>,
    checkpoint: Option<JoinHandle<Result<Marker>>>,
    /// The last slot at which a checkpoint was begun, even if it failed.
    checkpoint_begun: u64,
    /// When it last looked for a request to yield, and the last slot then.
    polled: (Instant, u64),
}

impl<'a> Serving<'a> {
    pub(super) fn new(context: &'a Context, log: &'a Log, replica: Replica) -> Self {
        let (checkpoint_begun, polled) = (replica.marker.snapshot.slot, (Instant::now(), replica.last_slot));
        Self { context, log, replica, uploads: HashMap::new(), checkpoint: None, checkpoint_begun, polled }
    }

    /// Returns when the shard is released, or must be closed.
    pub(super) fn run(&mut self, inbox: &mpsc::Receiver<Order>) -> Result<(), Trouble> {
        while !self.log.cancel.is_cancelled() {
            self.tend()?;
            let first = inbox.recv_timeout(self.context.settings.heartbeat).ok();
            self.replica.check_era()?;
            let mut size_bytes = 0;
            let mut waiting = first.into_iter().chain(inbox.try_iter());
            let calls = iter::from_fn(|| {
                let mut calls =
                    waiting.by_ref().filter_map(|it| if let Order::Call(call) = it { Some(*call) } else { None });
                let call = (size_bytes < GROUP_BYTES).then(|| calls.next())??;
                size_bytes += call.caller.size_bytes();
                Some(call)
            });
            self.answer(calls.collect())?;
        }
        Ok(())
    }

    fn answer(&mut self, calls: Vec<Call>) -> Result<(), Trouble> {
        let slot_before = self.replica.last_slot;
        let (mut group, mut reads) = (Vec::new(), Vec::new());
        for Call { request, mut caller } in calls {
            match request {
                Request::Read(consistency, read) => reads.push((consistency, read, caller)),
                Request::Stage { upload, index, changes } => {
                    caller.answer(&self.stage(upload, index, &changes).unwrap_or_else(|error| Reply::failed(&error)));
                }
                Request::Commit { id, conditions, body: Body::Inline(changes) } => {
                    group.push((Commit { id, conditions, payload: Payload::Inline(changes) }, caller));
                }
                Request::Commit { id, conditions, body: Body::Staged { upload, parts } } => {
                    let whole = self.uploads.remove(&upload).filter(|upload| upload.parts == parts);
                    let payload = whole.map_or(Payload::Missing, |upload| Payload::Staged(upload.staging));
                    self.commit(mem::take(&mut group))?;
                    self.commit(vec![(Commit { id, conditions, payload }, caller)])?;
                }
            }
        }
        self.commit(group)?;

        // A slot that was created after the reads arrived has already shown that nobody had taken over.
        let mut confirmed = (self.replica.last_slot != slot_before).then_some(Ok(()));
        for (consistency, read, mut caller) in reads {
            if consistency == Consistency::Strict {
                let verdict = confirmed.take().unwrap_or_else(|| self.replica.confirm());
                match confirmed.insert(verdict) {
                    Ok(()) => {}
                    Err(Trouble::Failed(error) | Trouble::Unsettled(error)) => {
                        caller.answer(&Reply::Retry(error.to_string()));
                        continue;
                    }
                    Err(Trouble::Fenced) => return Err(Trouble::Fenced),
                }
            }
            let reply = self.replica.view().and_then(|view| match read {
                Read::Get(key) => view.get(&key).map(Reply::Value),
                Read::Page(scan) => view.page(&scan).map(Reply::Page),
            });
            match reply.map_err(Trouble::from) {
                Ok(reply) => caller.answer(&reply),
                Err(Trouble::Failed(error)) => caller.answer(&Reply::failed(&error)),
                Err(trouble) => return Err(trouble),
            }
        }
        Ok(())
    }

    fn stage(&mut self, id: RequestId, index: u64, changes: &Changes) -> Result<Reply> {
        let mut upload = match self.uploads.remove(&id) {
            Some(upload) if index <= upload.parts => upload,
            None if index == 0 => {
                let staging = Box::new(Staging::new(&self.context.storage.budget)?);
                Upload { staging, parts: 0, touched: Instant::now() }
            }
            _ => return Ok(Reply::Verdict(Verdict::Unstaged)),
        };
        if index == upload.parts {
            upload.staging.add(changes)?;
            upload.parts += 1;
        }
        self.uploads.insert(id, Upload { touched: Instant::now(), ..upload });
        Ok(Reply::Staged)
    }

    fn commit(&mut self, group: Vec<(Commit, Caller)>) -> Result<(), Trouble> {
        if group.is_empty() {
            return Ok(());
        }
        let (commits, mut callers): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let trouble = match self.replica.commit(commits) {
            Ok(verdicts) => {
                metrics::counter!("overspill_cluster_commits_total").increment(verdicts.len() as u64);
                callers.iter_mut().zip(verdicts).for_each(|(caller, verdict)| caller.answer(&Reply::Verdict(verdict)));
                return Ok(());
            }
            Err(trouble) => trouble,
        };
        let reply = match &trouble {
            Trouble::Failed(error) if !self.log.cancel.is_cancelled() => {
                tracing::warn!(%error, "a commit failed");
                Reply::failed(error)
            }
            Trouble::Unsettled(error) => Reply::Retry(error.to_string()),
            _ => return Err(trouble),
        };
        callers.iter_mut().for_each(|caller| caller.answer(&reply));
        if matches!(trouble, Trouble::Failed(_)) { Ok(()) } else { Err(trouble) }
    }

    fn tend(&mut self) -> Result<(), Trouble> {
        self.tend_checkpoint()?;
        if self.polled.0.elapsed() < self.context.settings.heartbeat {
            return Ok(());
        }
        let (_, slot_then) = mem::replace(&mut self.polled, (Instant::now(), self.replica.last_slot));
        self.uploads.retain(|_, upload| upload.touched.elapsed() < UPLOAD_IDLE_LIMIT);
        // A busy owner can win every race for the next slot, and a degraded one does not hear that it was replaced.
        let notices = self.context.board.read();
        let version = notices.plan.as_ref().map_or(0, |(plan, _)| plan.stamp.version);
        let must_poll = notices.state == State::Degraded && slot_then != self.replica.last_slot;
        drop(notices);
        if must_poll && self.log.yield_requested(version).unwrap_or(false) { Err(Trouble::Fenced) } else { Ok(()) }
    }

    fn tend_checkpoint(&mut self) -> Result<(), Trouble> {
        let (replica, limit) = (&mut self.replica, self.context.checkpoint_slots);
        let overrun =
            replica.last_slot.saturating_sub(replica.marker.snapshot.slot) >= limit.saturating_mul(LOG_OVERRUN);
        if let Some(thread) = self.checkpoint.take_if(|thread| thread.is_finished() || overrun) {
            match thread.join() {
                Ok(Ok(marker)) => replica.checkpointed(marker),
                Ok(Err(error)) if !self.log.cancel.is_cancelled() => tracing::error!(%error, "a checkpoint failed"),
                _ => {}
            }
        }
        let bytes_limit = CHECKPOINT_BYTES.max(replica.marker.snapshot.size_bytes);
        let due = replica.last_slot - self.checkpoint_begun >= limit || replica.logged_bytes >= bytes_limit;
        if due && self.checkpoint.is_none() {
            self.checkpoint_begun = replica.last_slot;
            let job = replica.begin_checkpoint()?;
            self.checkpoint = Some(spawn_thread("checkpoint", job)?);
            metrics::counter!("overspill_cluster_checkpoints_total").increment(1);
        }
        Ok(())
    }
}

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        if let Some(thread) = self.checkpoint.take() {
            let _ = thread.join();
        }
    }
}
