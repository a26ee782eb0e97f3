use std::io::{self, Write};

use clap::CommandFactory;

use crate::failure::{Failure, Result};

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will run the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "overspill", &mut script);
    io::stdout().write_all(&script).map_err(Failure::output)
}
