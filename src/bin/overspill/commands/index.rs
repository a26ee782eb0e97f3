use overspill::{Document, OpenMode, Uniqueness, Value};

use crate::collection::{CollectionArgs, ensure_index, field_names, is_unique};
use crate::failure::Result;
use crate::names::{list, unknown};
use crate::output::{Format, OutputArgs, Progress, quoted, say};

/// List a collection's indexes, or build or drop one
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// The fields to index together, separated by commas
    fields: Option<String>,
    /// Refuse two documents with the same values
    #[arg(long, requires = "fields")]
    unique: bool,
    /// Drop the index on these fields
    #[arg(long, requires = "fields", conflicts_with = "unique")]
    drop: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<()> {
    let Some(fields) = &args.fields else { return print_indexes(&args) };
    let done = args.collection.database.write(OpenMode::Existing, |writing| {
        let transaction = &mut writing.transaction;
        let collection = args.collection.find(transaction)?;
        let fields = field_names(transaction, collection)?.resolve_list(fields)?;
        let name = list(&fields);
        if args.drop {
            let indexes = collection.indexes(transaction)?;
            let index = indexes.iter().find(|index| index.fields() == fields);
            let index =
                index.ok_or_else(|| unknown("index", &name, indexes.iter().map(|index| list(index.fields()))))?;
            collection.drop_index(transaction, index.index())?;
            return Ok(format!("Dropped the index on {}", quoted(&name)));
        }
        writing.progress = Some(Progress::start("Indexing", None));
        let uniqueness = if args.unique { Uniqueness::Unique } else { Uniqueness::Plain };
        let built = ensure_index(transaction, collection, &fields, uniqueness)?;
        Ok(format!("{} an index on {}", if built { "Built" } else { "There is already" }, quoted(&name)))
    })?;
    say(done);
    Ok(())
}

fn print_indexes(args: &Args) -> Result<()> {
    let (transaction, collection) = args.collection.read()?;
    let mut printer = args.output.printer(["fields", "unique"]);
    for index in collection.indexes(&transaction)? {
        let fields = match args.output.format() {
            Format::Jsonl => Value::Array(index.fields().iter().map(|field| field.to_string().into()).collect()),
            Format::Csv | Format::Table => list(index.fields()).into(),
        };
        printer.print(&Document::new().with("fields", fields).with("unique", is_unique(&index)))?;
    }
    printer.finish()
}
