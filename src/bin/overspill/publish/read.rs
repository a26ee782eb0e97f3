use std::ffi::{OsStr, OsString};

use overspill::publish::{CollectionReader, ResultKind, ResultReader};
use overspill::{FieldPath, Scan, StoredDocument};

use super::store::ResultArgs;
use crate::budget::BudgetArgs;
use crate::collection::{DocumentPrinter, ShowArgs};
use crate::failure::{Failure, Result};
use crate::keys::{Encoding, RangeArgs};
use crate::output::quoted;

/// Print one document of a result, or one key's value
#[derive(clap::Args)]
pub struct GetArgs {
    #[command(flatten)]
    read: ReadArgs,
    /// The document's ID, or the key
    #[arg(allow_negative_numbers = true)]
    id: OsString,
}

/// Print a result's documents, or its keys and values, in order
#[derive(clap::Args)]
#[command(mut_arg("after", |arg| arg.help("Start just past this key, or the document with this ID")))]
pub struct ScanArgs {
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(clap::Args)]
struct ReadArgs {
    #[command(flatten)]
    result: ResultArgs,
    #[command(flatten)]
    encoding: Encoding,
    #[command(flatten)]
    show: ShowArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

impl ReadArgs {
    fn open(&self) -> Result<ResultReader> {
        self.result.read(&self.budget.build()?)
    }

    fn printer(&self, collection: &CollectionReader) -> Result<DocumentPrinter> {
        let paths = collection.field_paths();
        Ok(self.show.printer_for(&paths.iter().map(|path| FieldPath::parse(path)).collect::<overspill::Result<_>>()?))
    }
}

fn missing(result: &ResultReader, what: &str, id: &OsStr) -> Failure {
    Failure::new(format_args!("{} has no {what} {}", result.location().name(), quoted(&id.to_string_lossy())))
}

fn document(result: &ResultReader, collection: &CollectionReader, id: &OsStr) -> Result<StoredDocument> {
    let found = id.to_str().map(|id| collection.get(id)).transpose()?.flatten();
    found.ok_or_else(|| missing(result, "document with the ID", id))
}

pub fn get(GetArgs { read, id }: &GetArgs) -> Result<()> {
    let result = read.open()?;
    if result.kind() != ResultKind::Collection {
        let value = result.get(read.encoding.bytes(id)?)?.found();
        return read.encoding.print_value(value.ok_or_else(|| missing(&result, "key", id))?);
    }
    let collection = result.collection()?;
    let mut printer = read.printer(&collection)?;
    printer.print(&document(&result, &collection, id)?)?;
    printer.finish()
}

pub fn scan(args: &ScanArgs) -> Result<()> {
    let result = args.read.open()?;
    if result.kind() == ResultKind::Collection { scan_documents(args, &result) } else { scan_records(args, &result) }
}

fn scan_documents(ScanArgs { range, read }: &ScanArgs, result: &ResultReader) -> Result<()> {
    if !range.prefix.is_empty() {
        return Err(Failure::new("--prefix selects keys, and this result holds documents"));
    }
    let collection = result.collection()?;
    let mut scan = if range.reverse { Scan::all().reverse() } else { Scan::all() };
    if let Some(id) = &range.after {
        scan = scan.after(document(result, &collection, id)?.id());
    }
    let mut printer = read.printer(&collection)?;
    for page in collection.scan(scan.limit(range.limit.unwrap_or(u64::MAX))) {
        page?.iter().try_for_each(|found| printer.print(found))?;
    }
    printer.finish()
}

fn scan_records(ScanArgs { range, read }: &ScanArgs, result: &ResultReader) -> Result<()> {
    let mut printer = read.show.output.printer(["key", "value"]);
    for page in result.scan(range.scan(&read.encoding)?) {
        for record in page?.iter() {
            printer.print(&read.encoding.record(record.key(), record.value()))?;
        }
    }
    printer.finish()
}
