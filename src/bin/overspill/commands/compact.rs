use indicatif::HumanBytes;
use overspill::OpenMode;

use crate::database::{DatabaseArgs, file_bytes};
use crate::failure::Result;
use crate::output::{Progress, say};

/// Compress a database, and give its free space back to the file system
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (database, path) = (args.database.open(OpenMode::Existing)?, &args.database.path);
    let before = file_bytes(path)?;
    Progress::during("Compacting", move || database.compact())?;
    say(format_args!("Compacted {} from {} to {}", path.display(), HumanBytes(before), HumanBytes(file_bytes(path)?)));
    Ok(())
}
