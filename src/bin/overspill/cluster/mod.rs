//! `overspill worker` and `overspill cluster`.
//!
//! A worker reaches NATS and the object store. Every `cluster` command is a client, and reaches NATS alone: `cluster put
//! greeting hello` asks any worker how keys map to shards, and then sends the commit to that shard's subject.

mod client;
mod connection;
mod load;
mod monitor;
mod status;
mod worker;

use crate::failure::Result;

/// The most that a shard takes.
const VALUE_LIMIT_BYTES: usize = 512 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    Worker(Box<worker::Args>),
    Cluster(Box<client::Args>),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Worker(args) => worker::run(*args),
            Self::Cluster(args) => client::run(*args),
        }
    }
}
