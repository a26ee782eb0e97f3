//! `cluster status`.

use std::collections::BTreeSet;

use overspill::Document;
use overspill::cluster::{ClaimState, Client, WorkerId, WorkerStatus};

use crate::failure::{Failure, Result};
use crate::output::{OutputArgs, counted};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// List each shard's owner and any handoff that is under way, in place of the workers
    #[arg(long)]
    claims: bool,
    #[command(flatten)]
    output: OutputArgs,
}

fn text(id: &Option<WorkerId>) -> Option<String> {
    id.clone().map(String::from)
}

impl StatusArgs {
    pub fn run(&self, client: &Client) -> Result<()> {
        if self.claims {
            self.print_claims(client)?;
        }
        let workers = client.workers()?;
        if !self.claims {
            self.print_workers(&workers)?;
        }
        let problems: Vec<_> = [unserved(client, &workers), store_failure(&workers)].into_iter().flatten().collect();
        if problems.is_empty() { Ok(()) } else { Err(Failure::new(problems.join("; "))) }
    }

    fn print_workers(&self, workers: &[WorkerStatus]) -> Result<()> {
        let mut printer = self.output.printer(["worker", "pid", "state", "leader", "assignment", "shards", "store"]);
        for worker in workers {
            let row = Document::new()
                .with("worker", text(&worker.id))
                .with("pid", worker.pid)
                .with("state", worker.state.to_string())
                .with("leader", worker.is_leader)
                .with("assignment", worker.assignment_version)
                .with("shards", worker.shards.len() as u64)
                .with("store", if worker.store_error.is_some() { "failing" } else { "ok" });
            printer.print(&row)?;
        }
        printer.finish()
    }

    fn print_claims(&self, client: &Client) -> Result<()> {
        let mut printer = self.output.printer(["shard", "owner", "pending", "state", "epoch"]);
        for claim in client.claims()? {
            let state = match claim.state {
                ClaimState::Stable => "stable",
                ClaimState::Prepare => "prepare",
                ClaimState::Commit => "commit",
                _ => "unknown",
            };
            let row = Document::new().with("shard", claim.partition).with("owner", text(&claim.owner));
            printer
                .print(&row.with("pending", text(&claim.pending)).with("state", state).with("epoch", claim.epoch))?;
        }
        printer.finish()
    }
}

fn unserved(client: &Client, workers: &[WorkerStatus]) -> Option<String> {
    let served = workers.iter().flat_map(|worker| &worker.shards).collect::<BTreeSet<_>>().len();
    let all = client.shards().len();
    (served < all).then(|| format!("the workers serve {served} of {}", counted(all as u64, "shard")))
}

fn store_failure(workers: &[WorkerStatus]) -> Option<String> {
    let errors: Vec<_> = workers.iter().filter_map(|worker| worker.store_error.as_ref()).collect();
    let all = counted(workers.len() as u64, "worker");
    errors.first().map(|first| format!("the store fails for {} of {all}: {first}", errors.len()))
}
