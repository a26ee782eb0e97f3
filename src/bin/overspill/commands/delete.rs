use std::collections::BTreeSet;

use overspill::OpenMode;

use crate::collection::CollectionArgs;
use crate::failure::Result;
use crate::output::{counted, say};

/// Delete documents by ID: all of them, or none if one is missing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// The text of the ID fields, joined with /, or a row's number
    #[arg(value_name = "ID", required = true, allow_negative_numbers = true)]
    ids: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let ids: BTreeSet<_> = args.ids.iter().collect();
    args.collection.database.write(OpenMode::Existing, |writing| {
        let collection = args.collection.find(&writing.transaction)?;
        let mut missing = Vec::new();
        for id in &ids {
            if !collection.delete(&mut writing.transaction, id)? {
                missing.push(*id);
            }
        }
        if missing.is_empty() { Ok(()) } else { Err(args.collection.no_such_ids(&missing).at("nothing was deleted")) }
    })?;
    say(format_args!("Deleted {}", counted(ids.len() as u64, "document")));
    Ok(())
}
