use overspill::OpenMode;

use crate::database::{DatabaseArgs, find_collection, find_keyspace};
use crate::failure::Result;
use crate::output::{quoted, say};

/// Remove a collection with its documents and indexes, or a keyspace
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    /// The collection's name
    name: String,
    /// The name is a keyspace's
    #[arg(long)]
    keyspace: bool,
}

pub fn run(args: Args) -> Result<()> {
    args.database.write(OpenMode::Existing, |writing| {
        let transaction = &mut writing.transaction;
        Ok(match args.keyspace {
            true => transaction.drop_keyspace(find_keyspace(transaction, &args.name)?),
            false => transaction.drop_collection(find_collection(transaction, &args.name)?),
        }?)
    })?;
    say(format_args!("Dropped {}", quoted(&args.name)));
    Ok(())
}
