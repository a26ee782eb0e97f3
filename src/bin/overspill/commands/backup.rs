use std::path::PathBuf;

use indicatif::HumanBytes;
use overspill::command::key::read_key_file;
use overspill::{BackupOptions, OpenMode};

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
    /// Encrypt the copy under the key in this file [default: the database's own key, if it has one]
    #[arg(long, value_name = "FILE")]
    new_key_file: Option<PathBuf>,
    /// Leave the copy unencrypted
    #[arg(long, conflicts_with = "new_key_file")]
    unencrypted: bool,
}

pub fn run(args: Args) -> Result<()> {
    let options = match &args.new_key_file {
        Some(path) => BackupOptions::new().key(read_key_file(path)?),
        None if args.unencrypted => BackupOptions::new().without_key(),
        None => BackupOptions::new(),
    };
    let cancel = interrupt::cancel_token()?;
    let database = args.database.open_with(OpenMode::ReadOnly, cancel.clone())?;
    Progress::during("Copying", || database.backup_with(&args.copy, options.cancel_token(cancel)))?;
    say(format_args!("Wrote {} to {}", HumanBytes(file_bytes(&args.copy)?), args.copy.display()));
    Ok(())
}
