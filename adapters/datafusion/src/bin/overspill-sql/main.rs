//! `overspill-sql DB -c SQL`: SQL on an Overspill database, from the command line or from standard input.

mod args;
mod csv_files;
mod failure;
mod formulas;
mod json_files;
mod output;
mod script;
mod shell;
mod text;

use std::pin::pin;
use std::process::ExitCode;

use clap::Parser;
use futures::future::{Either, select};
use overspill::{Database, OpenMode};

use args::Args;
use failure::Failure;
use script::Script;
use shell::Shell;

fn main() -> ExitCode {
    quieten_redb();
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.report();
            failure.exit_code()
        }
    }
}

fn run(args: &Args) -> Result<(), Failure> {
    let script = if args.command.is_empty() { Script::from_stdin() } else { Script::from_commands(&args.command)? };
    let is_new = args.database.symlink_metadata().is_err();
    // A reader neither waits for another process that writes, nor keeps one out.
    let mode = if args.read_only || (script.only_reads() && !is_new) { OpenMode::ReadOnly } else { OpenMode::Create };
    let database = Database::builder().mode(mode).open(&args.database, &args.budget()?)?;

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Failed(format!("could not start threads: {error}")))?;
    let mut shell = Shell::new(database.clone(), args)?;
    let outcome = runtime.block_on(async {
        match select(pin!(tokio::signal::ctrl_c()), pin!(shell.run(script))).await {
            Either::Left((Ok(()), _)) => Err(Failure::Interrupted),
            Either::Left((Err(_), running)) => running.await,
            Either::Right((outcome, _)) => outcome,
        }
    });
    // Waits for a statement that was interrupted.
    drop(runtime);
    // A mistyped path, or a query of files alone, leaves no empty database behind.
    let _ = database.remove_if_unused();
    outcome
}

/// redb can panic on a damaged page. Overspill turns that into an error, which is all that the user should see.
fn quieten_redb() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if !file.split(['/', '\\']).any(|folder| folder.starts_with("redb-")) {
            print(panic);
        }
    }));
}
