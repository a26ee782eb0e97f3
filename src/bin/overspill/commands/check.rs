use overspill::OpenMode;

use crate::database::DatabaseArgs;
use crate::failure::Result;
use crate::output::{Progress, counted, print_line};

/// Verify every checksum, and compare the indexes with the documents
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
}

pub fn run(args: Args) -> Result<()> {
    let database = args.database.open(OpenMode::ReadOnly)?;
    let report = Progress::during("Checking", || database.check())?;
    print_line(format_args!(
        "ok: {}, {}",
        counted(report.records(), "record"),
        counted(report.index_entries(), "index key")
    ))
}
