use crate::collection::{CollectionArgs, SelectionArgs};
use crate::failure::{Failure, Result};
use crate::output::{print_line, say};
use crate::query::{Query, has_operator};

/// Print the documents that meet every condition
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// Or, in quotes, a comparison with !=, <, <=, > or >=; FIELD=null matches a null or missing field
    #[arg(value_name = "FIELD=VALUE", required = true, value_parser = has_operator)]
    conditions: Vec<String>,
    /// Print only how many there are
    #[arg(long)]
    count: bool,
    /// Stop after this many documents
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
    #[command(flatten)]
    show: SelectionArgs,
}

pub fn run(args: Args) -> Result<()> {
    let (transaction, collection) = args.collection.read()?;
    let query = Query::new(&transaction, collection, &args.conditions, |doubt| {
        say(format_args!("warning: {}", doubt.message));
        Ok(())
    })?;
    let limit = args.limit.unwrap_or(u64::MAX);
    if args.count {
        return print_line(query.count(limit)?);
    }
    let mut printer = args.show.printer(&transaction, collection)?;
    if query.for_each(limit, |found| printer.print(found))? == 0 && limit > 0 {
        return Err(Failure::new("no document matches"));
    }
    printer.finish()
}
