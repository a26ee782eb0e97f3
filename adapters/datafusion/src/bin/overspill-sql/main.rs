//! `overspill-sql DB -c SQL`: SQL on an Overspill database, from the command line, from a script or in a shell.
//!
//! ```text
//! script   the flags, standard input or the line editor  ->  steps: statements, and commands such as .tables
//! shell    runs each step on one connection
//! output   prints rows
//! ```

mod args;
mod commands;
mod dump;
mod failure;
mod feed;
mod output;
mod progress;
mod script;
mod shell;

use std::process::ExitCode;

use futures::FutureExt;
use overspill::command::allocator::share_heaps;
use overspill::command::output::say;
use overspill::command::panics::quieten_redb;
use overspill::{CancelToken, Database, OpenMode};
use tokio::runtime::Runtime;

use args::Args;
use failure::{Failure, Result};
use script::Script;
use shell::{Shell, until_ctrl_c};

fn main() -> ExitCode {
    share_heaps();
    quieten_redb();
    match run(&Args::read()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure::report(&failure);
            ExitCode::from(failure.exit_status())
        }
    }
}

/// For work that blocks this thread.
fn cancelled_by_ctrl_c<T>(runtime: &Runtime, work: impl FnOnce(CancelToken) -> Result<T>) -> Result<T> {
    let (cancel, _inside) = (CancelToken::new(), runtime.enter());
    let token = cancel.clone();
    let mut watch = Box::pin(tokio::signal::ctrl_c().map(move |signal| signal.map(|()| token.cancel())).fuse());
    // Until the first poll, the signal would end the process.
    let _ = watch.as_mut().now_or_never();
    let (watch, outcome) = (runtime.spawn(watch), work(cancel.clone()));
    watch.abort();
    if cancel.is_cancelled() { Err(Failure::Interrupted) } else { outcome }
}

fn run(args: &Args) -> Result<()> {
    let budget = args.budget.build().map_err(|failure| Failure::Usage(failure.to_string()))?;
    let mut script =
        if args.command.is_empty() { Script::from_stdin()? } else { Script::from_commands(&args.command)? };
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::new(format_args!("could not start threads: {error}")))?;
    let database = match &args.database {
        Some(path) => {
            // A reader neither waits for another process that writes, nor keeps one out.
            let reads = args.read_only || (script.only_reads() && path.symlink_metadata().is_ok());
            let mode = if reads { OpenMode::ReadOnly } else { OpenMode::Create };
            // The upgrade of an old file has a draft to remove.
            cancelled_by_ctrl_c(&runtime, |cancel| {
                args.key.open(Database::builder().mode(mode).cancel_token(cancel), path, &budget)
            })?
        }
        None => Database::temporary(&budget)?,
    };
    if args.has_key {
        script.save_no_history();
    }
    if script.is_interactive() {
        let temporary =
            if args.database.is_none() { " This database is temporary, and goes when you leave." } else { "" };
        say(format_args!("End a statement with ; and leave with Ctrl-D. .help lists the commands.{temporary}"));
    }

    let mut shell = Shell::new(database.clone(), args)?;
    let outcome = match script.is_interactive() {
        true => runtime.block_on(shell.run(script)),
        false => runtime.block_on(until_ctrl_c(shell.run(script))),
    };
    // Waits for a statement that was interrupted.
    drop(runtime);
    drop(shell);
    // A mistyped path, or a query of files alone, leaves no empty database behind.
    let _ = database.remove_if_unused();
    outcome
}
