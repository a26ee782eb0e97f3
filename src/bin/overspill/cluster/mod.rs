//! `overspill worker` and `overspill cluster`.

mod client;
mod connection;
mod worker;

use crate::failure::Result;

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
