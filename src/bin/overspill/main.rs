//! The `overspill` command. It uses the library's public API, and the parts that it shares with `overspill-sql`.
//!
//! The subcommands are in [`commands`], and in `publish` and `cluster` for those features. The rest is what they share.

#[cfg(feature = "cluster")]
mod cluster;
mod collection;
mod commands;
mod database;
mod failure;
mod input;
mod keys;
mod output;
#[cfg(feature = "publish")]
mod publish;
mod query;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use overspill::command::{budget, names, types};

use crate::failure::{Failure, Result, panics};

/// Load big files atomically in little memory, and look inside them
#[derive(Parser)]
#[command(name = "overspill", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Database(commands::Command),
    #[cfg(feature = "publish")]
    #[command(flatten)]
    Publish(publish::Command),
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    Cluster(cluster::Command),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Database(command) => command.run(),
            #[cfg(feature = "publish")]
            Self::Publish(command) => command.run(),
            #[cfg(feature = "cluster")]
            Self::Cluster(command) => command.run(),
        }
    }
}

fn main() -> ExitCode {
    panics::quieten_redb();
    match Cli::parse().command.run() {
        Ok(()) | Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
        Err(failure) => {
            output::say(format_args!("error: {failure}"));
            ExitCode::from(failure.exit_status())
        }
    }
}
