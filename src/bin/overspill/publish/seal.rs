use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use overspill::command::key::KeyArgs;
use overspill::publish::{Coordinates, LegacyReference};
use overspill::{Database, OpenMode};

use super::register::PlaceArgs;
use super::store::StoreArgs;
use crate::budget::BudgetArgs;
use crate::database::{find_collection, find_keyspace};
use crate::failure::{Failure, Result, interrupt};
use crate::output::{Progress, say};

/// Seal a collection or a keyspace, or copy a file, into a store under a name that lasts
#[derive(clap::Args)]
#[command(override_usage = "overspill publish [OPTIONS] <DB> <COLLECTION> --name <NAME>\n       \
                            overspill publish [OPTIONS] --file <FILE> --name <NAME>")]
pub struct Args {
    /// The database file
    #[arg(value_name = "DB", required_unless_present = "file", requires = "collection")]
    database: Option<PathBuf>,
    /// The collection's name, or with --keyspace the keyspace's
    collection: Option<String>,
    /// noetl://TENANT/PROJECT/results/EXECUTION/STEP/FRAME/ROW/ATTEMPT
    #[arg(long)]
    name: Coordinates,
    /// Publish a keyspace
    #[arg(long)]
    keyspace: bool,
    /// Publish this file as it is; - is standard input
    #[arg(long, conflicts_with_all = ["database", "keyspace", "key_file"])]
    file: Option<PathBuf>,
    /// The extension in the store [default: overspill, or that of --file]
    #[arg(long, value_name = "EXT")]
    extension: Option<String>,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    place: PlaceArgs,
    /// Let noetl://execution/EXECUTION/result/NAME/ID stand for the result too
    #[arg(long, value_name = "REFERENCE")]
    legacy: Option<LegacyReference>,
    #[command(flatten)]
    budget: BudgetArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let budget = args.budget.build()?;
    let place = args.place.read()?;
    let builder = place.apply(args.store.builder()?);
    let extension = args.extension()?;
    let store = extension.into_iter().fold(builder, |builder, extension| builder.extension(extension)).open(&budget)?;

    // Each source is opened before the execution is registered, so that a mistyped one fixes no prefix.
    let progress = Progress::start("Publishing", None);
    let register = || place.register(&store, args.name.execution(), &progress);
    let location = match (&args.file, &args.database, &args.collection) {
        (Some(path), ..) => {
            let file = open(path)?;
            register()?.publish_file(&args.name, extension.unwrap_or_default(), file)?
        }
        (None, Some(path), Some(source)) => {
            let source_database = args.key.open(Database::builder().mode(OpenMode::ReadOnly), path, &budget)?;
            let mut transaction = source_database.begin()?;
            if args.keyspace {
                let keyspace = find_keyspace(&transaction, source)?;
                register()?.publish_keyspace(&args.name, &transaction.snapshot()?, keyspace)?
            } else {
                let collection = find_collection(&transaction, source)?;
                // Ctrl-C then ends the upload in good order, and it leaves nothing behind.
                transaction.set_cancel_token(interrupt::cancel_token()?);
                register()?.publish_collection(&args.name, &transaction, collection)?
            }
        }
        _ => unreachable!("the parser requires a file, or a database and a collection"),
    };
    drop(progress);
    say(format_args!("published {} ({}) at {}", args.name, HumanBytes(location.size_bytes()), location.url()));
    Ok(args.legacy.iter().try_for_each(|legacy| store.register_legacy(legacy, &args.name))?)
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    } else if path.is_dir() {
        return Err(Failure::new(format_args!("{} is a folder, not a file", path.display())));
    }
    Ok(Box::new(File::open(path).map_err(|error| Failure::new(error).at(path.display()))?))
}

impl Args {
    /// `None` leaves a sealed result its usual one.
    fn extension(&self) -> Result<Option<&str>> {
        let (None, Some(path)) = (&self.extension, &self.file) else { return Ok(self.extension.as_deref()) };
        let missing = || Failure::Usage(format!("{} has no extension; give one with --extension", path.display()));
        path.extension().and_then(|extension| extension.to_str()).ok_or_else(missing).map(Some)
    }
}
