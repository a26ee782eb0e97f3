//! Answering questions about the worker and its cluster.

use std::sync::Arc;

use async_nats::Subscriber;
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Serialize;
use tokio::task::JoinHandle;

use super::Context;
use super::shards::Shards;
use crate::cluster::nats::{Buckets, failure};
use crate::cluster::shard::{Probe, Storage};
use crate::cluster::status::{ClaimsReply, ClaimsRequest, ProbeReply, Report};
use crate::cluster::status::{claims_subject, probe_subject, status_subject};
use crate::error::Result;
use crate::publish::{Shard, versioned};

/// More than the JSON of a shard's claim takes, with the longest worker IDs.
const CLAIM_BYTES: usize = 512;

/// Answers until it is dropped.
pub(super) struct Desk(Vec<JoinHandle<()>>);

impl Desk {
    pub(super) fn open(context: &Context, shards: &Shards) -> Result<Self> {
        let (client, name) = (context.link.client.clone(), context.settings.name.clone());
        let subscribe = async move {
            let status = client.subscribe(status_subject(&name)).await?;
            let claims = client.queue_subscribe(claims_subject(&name), "workers".into()).await?;
            Ok::<_, async_nats::SubscribeError>((status, claims, client.subscribe(probe_subject(&name)).await?))
        };
        let (statuses, claims, probes) =
            context.link.wait(async { subscribe.await.map_err(|error| failure("listen to NATS", error)) })?;

        let (status, root, settings) = (shards.reporter(), context.root.clone(), context.shared_settings.clone());
        let address = Some(context.storage.store.address().to_string());
        let report = move |_| {
            let (root, address, settings) = (root.clone(), address.clone(), settings.clone());
            std::future::ready(status().map(|status| Report { root, status, address, settings }))
        };
        let (buckets, count) = (context.buckets.clone(), context.root.shards.get());
        let page_len = (context.link.client.max_payload() / CLAIM_BYTES).max(1);
        let storage = context.storage.clone();
        Ok(Self(vec![
            answer(context, statuses, report),
            answer(context, claims, move |request| page_of_claims(buckets.clone(), request, count, page_len)),
            answer(context, probes, move |request| find_probe(storage.clone(), request)),
        ]))
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}

fn answer<T: Serialize, F>(
    context: &Context,
    mut requests: Subscriber,
    reply: impl Fn(Bytes) -> F + Send + 'static,
) -> JoinHandle<()>
where
    F: Future<Output = Option<T>> + Send,
{
    let client = context.link.client.clone();
    context.link.spawn(async move {
        while let Some(request) = requests.next().await {
            let json = reply(request.payload).await.map(|reply| versioned::encode(&reply));
            if let (Some(json), Some(inbox)) = (json, request.reply) {
                let _ = client.publish(inbox, json.into()).await;
            }
        }
    })
}

async fn page_of_claims(buckets: Buckets, request: Bytes, shards: u32, page_len: usize) -> Option<ClaimsReply> {
    let page = async {
        let ClaimsRequest { after } = versioned::decode(&request, "a request for claims")?;
        let (mut claims, end) = (buckets.claims().await?, Shard::new(shards).to_string());
        // A store that the cluster had before may have had more shards.
        claims.retain(|claim| claim.partition < end && Some(&claim.partition) > after.as_ref());
        let is_last = claims.len() <= page_len;
        claims.truncate(page_len);
        Ok::<_, crate::Error>(ClaimsReply::Page { claims, is_last })
    };
    Some(page.await.unwrap_or_else(|error| ClaimsReply::Failed(error.to_string())))
}

/// A worker whose own store is away has no say.
async fn find_probe(storage: Arc<Storage>, request: Bytes) -> Option<ProbeReply> {
    let probe: Probe = versioned::decode(&request, "a probe").ok()?;
    let look = move || probe.is_in(&storage.store).and_then(|found| storage.anchor.verify().map(|()| found));
    tokio::task::spawn_blocking(look).await.ok()?.ok().map(|found| ProbeReply { found })
}
