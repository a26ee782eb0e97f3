use overspill::Scan;

use crate::collection::{CollectionArgs, SelectionArgs};
use crate::failure::Result;
use crate::output::print_line;

/// Print a collection's documents in the order in which they were loaded
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// Start just past the document with this ID
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    after: Option<String>,
    /// Stop after this many documents
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    /// Go from the last document to the first
    #[arg(long)]
    reverse: bool,
    /// Print only how many there are
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    show: SelectionArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (transaction, collection) = args.collection.read()?;
    let limit = args.limit.unwrap_or(u64::MAX);
    let mut scan = if args.reverse { Scan::all().reverse() } else { Scan::all() }.limit(limit);
    match &args.after {
        Some(id) => {
            let number = collection.segment().document_id(&transaction, id)?;
            scan = scan.after(number.ok_or_else(|| args.collection.no_such_ids(&[id]))?);
        }
        None if args.count => return print_line(collection.count(&transaction)?.min(limit)),
        None => {}
    }
    let pages = collection.scan(&transaction, scan);
    if args.count {
        return print_line(pages.map(|page| Ok(page?.len())).sum::<Result<usize>>()?);
    }
    let mut printer = args.show.printer(&transaction, collection)?;
    for page in pages {
        page?.iter().try_for_each(|found| printer.print(found))?;
    }
    printer.finish()
}
