use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use overspill::publish::{Coordinates, Layout, LegacyReference, Location, ResultStore};
use overspill::{Database, OpenMode};

use super::store::{StoreArgs, TopologyArgs};
use crate::budget::BudgetArgs;
use crate::database::{find_collection, find_keyspace};
use crate::failure::{Failure, Result};
use crate::interrupt;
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
    #[arg(long, conflicts_with_all = ["database", "keyspace"])]
    file: Option<PathBuf>,
    /// The extension in the store [default: overspill, or that of --file]
    #[arg(long, value_name = "EXT")]
    extension: Option<String>,
    #[command(flatten)]
    store: StoreArgs,
    /// The layout of a new execution [default: cell with --topology, dated if STORAGE_DATE_LAYOUT_ENABLED=true, or
    /// else flat]
    #[arg(long, ignore_case = true)]
    layout: Option<LayoutName>,
    #[command(flatten)]
    topology: TopologyArgs,
    /// Give the execution the prefix of this one
    #[arg(long, value_name = "EXECUTION", allow_negative_numbers = true)]
    parent: Option<i64>,
    /// Let noetl://execution/EXECUTION/result/NAME/ID stand for the result too
    #[arg(long, value_name = "REFERENCE")]
    legacy: Option<LegacyReference>,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LayoutName {
    Flat,
    Dated,
    Cell,
}

pub fn run(args: &Args) -> Result<()> {
    let budget = args.budget.build()?;
    let mut builder = args.topology.apply(args.store.builder()?)?;
    if let Some(name) = args.layout {
        builder = builder.layout(match name {
            LayoutName::Flat => Layout::Flat,
            LayoutName::Dated => Layout::Dated,
            LayoutName::Cell => Layout::Cell,
        });
    }
    let extension = args.extension()?;
    let store = extension.into_iter().fold(builder, |builder, extension| builder.extension(extension)).open(&budget)?;

    // Each source is opened before the execution is registered, so that a mistyped one fixes no prefix.
    let progress = Progress::start("Publishing", None);
    let location = match (&args.file, &args.database, &args.collection) {
        (Some(path), ..) => publish_file(args, &store, path, extension.unwrap_or_default())?,
        (None, Some(path), Some(source)) => {
            let source_database = Database::builder().mode(OpenMode::ReadOnly).open(path, &budget)?;
            let mut transaction = source_database.begin()?;
            if args.keyspace {
                let keyspace = find_keyspace(&transaction, source)?;
                args.register(&store)?.publish_keyspace(&args.name, &transaction.snapshot()?, keyspace)?
            } else {
                let collection = find_collection(&transaction, source)?;
                // Ctrl-C then ends the upload in good order, and it leaves nothing behind.
                transaction.set_cancel_token(interrupt::cancel_token()?);
                args.register(&store)?.publish_collection(&args.name, &transaction, collection)?
            }
        }
        _ => unreachable!("the parser requires a file, or a database and a collection"),
    };
    drop(progress);
    say(format_args!("published {} ({}) at {}", args.name, HumanBytes(location.size_bytes()), location.url()));
    Ok(args.legacy.iter().try_for_each(|legacy| store.register_legacy(legacy, &args.name))?)
}

fn publish_file(args: &Args, store: &ResultStore, path: &Path, extension: &str) -> Result<Location> {
    if path == "-" {
        return Ok(args.register(store)?.publish_file(&args.name, extension, io::stdin())?);
    } else if path.is_dir() {
        return Err(Failure::new(format_args!("{} is a folder, not a file", path.display())));
    }
    let file = File::open(path).map_err(|error| Failure::new(error).at(path.display()))?;
    Ok(args.register(store)?.publish_file(&args.name, extension, file)?)
}

impl Args {
    /// `None` leaves a sealed result its usual one.
    fn extension(&self) -> Result<Option<&str>> {
        let (None, Some(path)) = (&self.extension, &self.file) else { return Ok(self.extension.as_deref()) };
        let missing = || Failure::Usage(format!("{} has no extension; give one with --extension", path.display()));
        path.extension().and_then(|extension| extension.to_str()).ok_or_else(missing).map(Some)
    }

    fn register(&self, store: &ResultStore) -> Result<ResultStore> {
        let execution = self.name.execution();
        let registration = match self.parent {
            Some(parent) => {
                store.register_child(&store.register(&execution.project().execution(parent))?, execution.id())
            }
            None => store.register(execution),
        };
        Ok(store.holding(&registration?))
    }
}
