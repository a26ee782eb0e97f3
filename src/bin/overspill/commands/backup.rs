use std::path::PathBuf;

use indicatif::HumanBytes;
use overspill::OpenMode;

use crate::database::{DatabaseArgs, database_path, file_bytes};
use crate::failure::{Result, interrupt};
use crate::output::{Progress, say};

/// Copy the last commit to a new file, even while another process writes
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    /// The file to create, which must not exist
    #[arg(value_parser = database_path())]
    copy: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let (database, cancel) = (args.database.open(OpenMode::ReadOnly)?, interrupt::cancel_token()?);
    Progress::during("Copying", || database.backup_with_cancel_token(&args.copy, &cancel))?;
    say(format_args!("Wrote {} to {}", HumanBytes(file_bytes(&args.copy)?), args.copy.display()));
    Ok(())
}
