//! One module a command, each with its `Args` and its `run`.
//!
//! A command that writes hands its work to [`DatabaseArgs::write`](crate::database::DatabaseArgs::write), which opens
//! the file, begins a transaction and commits it. So `drop` is a lookup and one call, and is all or nothing like the rest.

mod backup;
mod check;
mod compact;
mod completions;
mod delete;
mod drop;
mod find;
mod get;
mod index;
mod key;
mod kv;
mod load;
mod scan;
mod stats;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Load(Box<load::Args>),
    Get(get::Args),
    Find(find::Args),
    Scan(scan::Args),
    Delete(delete::Args),
    Drop(drop::Args),
    Index(index::Args),
    Kv(kv::Args),
    Stats(stats::Args),
    Check(check::Args),
    Backup(backup::Args),
    Compact(compact::Args),
    Key(key::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Load(args) => load::run(*args),
            Self::Get(args) => get::run(args),
            Self::Find(args) => find::run(args),
            Self::Scan(args) => scan::run(args),
            Self::Delete(args) => delete::run(args),
            Self::Drop(args) => drop::run(args),
            Self::Index(args) => index::run(args),
            Self::Kv(args) => kv::run(args),
            Self::Stats(args) => stats::run(args),
            Self::Check(args) => check::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Compact(args) => compact::run(args),
            Self::Key(args) => key::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
