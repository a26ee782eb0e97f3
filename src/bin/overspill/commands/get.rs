use crate::collection::{CollectionArgs, SelectionArgs};
use crate::failure::Result;

/// Print documents by ID
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// The text of the ID fields, joined with /, or a row's number
    #[arg(value_name = "ID", required = true, allow_negative_numbers = true)]
    ids: Vec<String>,
    #[command(flatten)]
    show: SelectionArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (transaction, collection) = args.collection.read()?;
    let mut printer = args.show.printer(&transaction, collection)?;
    let mut missing = Vec::new();
    for id in &args.ids {
        match collection.get(&transaction, id)? {
            Some(found) => printer.print(&found)?,
            None => missing.push(id),
        }
    }
    if missing.len() < args.ids.len() {
        printer.finish()?;
    }
    if missing.is_empty() { Ok(()) } else { Err(args.collection.no_such_ids(&missing)) }
}
