use overspill::OpenMode;
use overspill::publish::ResultKind;

use super::store::ResultArgs;
use crate::database::DatabaseArgs;
use crate::failure::Result;
use crate::output::{Progress, counted, quoted, say};

/// Create a collection with its indexes, or a keyspace, from a result
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    result: ResultArgs,
    #[command(flatten)]
    database: DatabaseArgs,
    /// The name of the new collection or keyspace
    #[arg(value_name = "COLLECTION")]
    target: String,
}

pub fn run(args: &Args) -> Result<()> {
    let contents = args.database.write(OpenMode::Create, |writing| {
        let result = args.result.read(writing.database.budget())?;
        writing.progress = Some(Progress::start("Restoring", None));
        let transaction = &mut writing.transaction;
        if result.kind() != ResultKind::Collection {
            result.restore_keyspace(transaction, &args.target)?;
            return Ok("a keyspace".to_owned());
        }
        let collection = result.collection()?.restore(transaction, &args.target)?;
        let (documents, indexes) = (collection.count(transaction)?, collection.indexes(transaction)?.len());
        Ok(format!("{} and {}", counted(documents, "document"), counted(indexes as u64, "index")))
    })?;
    say(format_args!("restored {contents} as {}", quoted(&args.target)));
    Ok(())
}
