mod origins;
mod rejects;
mod replace;
mod stage;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use overspill::{Budget, OpenMode};

pub use self::rejects::Rejects;
use self::stage::{Tally, stage};
use crate::collection::CollectionArgs;
use crate::database::Writing;
use crate::failure::{Failure, Result};
use crate::input::{InputArgs, file_name};
use crate::output::{Progress, counted, quoted, say};

/// Load CSV, TSV, JSON Lines or JSON files into a collection, all or nothing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    collection: CollectionArgs,
    /// The files, which may be compressed with gzip or zstd; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
    /// Remove every earlier document in the same commit, keeping the ID fields and the indexes
    #[arg(long)]
    replace_all: bool,
    /// What to do with a row whose ID or unique key is taken
    #[arg(long, value_name = "ACTION", default_value = "error")]
    on_conflict: OnConflict,
    /// What to do with a bad row
    #[arg(long, value_name = "ACTION", default_value = "stop")]
    on_error: OnError,
    /// Report the rows that were not loaded in this file, as JSON Lines; - is standard output
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Do everything but commit
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OnConflict {
    /// It is a bad row
    Error,
    /// Keep the earlier document
    Skip,
    /// Replace the document with the same ID
    Replace,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OnError {
    /// Load nothing
    Stop,
    /// Report the row and carry on
    Skip,
}

pub fn run(args: Args) -> Result<()> {
    let (started, database) = (Instant::now(), &args.collection.database);
    let input_bytes = input_bytes(&args.files)?;
    let in_use = args.files.iter().chain([&database.path]).map(PathBuf::as_path);
    let rejects = args.rejects.as_deref().map(|path| Rejects::create(path, in_use)).transpose()?;

    let work = |writing: &mut Writing| {
        let progress = writing.progress.insert(Progress::start("Staging", input_bytes)).clone();
        let tally = stage(&args, writing, rejects, &progress, input_bytes.unwrap_or(0))?;
        Ok((tally, writing.database.budget().clone()))
    };
    let (tally, budget) = if args.dry_run { database.rehearse(work) } else { database.write(OpenMode::Create, work) }?;
    say(summary(&args, &tally, &budget, started.elapsed()));
    Ok(())
}

/// The size of all the files, if each has one. A missing file is found here, before any work is done.
pub fn input_bytes(files: &[PathBuf]) -> Result<Option<u64>> {
    let size = |path: &PathBuf| match path.metadata() {
        _ if path == "-" => Ok(None),
        Ok(metadata) => Ok(metadata.is_file().then_some(metadata.len())),
        Err(error) => Err(Failure::new(error).at(file_name(path))),
    };
    Ok(files.iter().map(size).collect::<Result<Vec<_>>>()?.into_iter().sum())
}

fn summary(args: &Args, tally: &Tally, budget: &Budget, time: Duration) -> String {
    let read = tally.loaded + tally.skipped + tally.rejected;
    let details = [(tally.replaced, "replaced"), (tally.skipped, "skipped"), (tally.rejected, "rejected")];
    let details =
        details.into_iter().chain((read > tally.loaded).then_some((read, "read"))).filter(|(count, _)| *count > 0);
    let details = details.map(|(count, what)| format!("{} {what}", HumanCount(count))).collect::<Vec<_>>().join(", ");
    let removed = tally.removed.map(|removed| format!(" in place of {},", counted(removed, "document")));
    let usage = budget.usage();
    format!(
        "{} {} into {}{}{} in {:.2} s: {}, {} of temp files, peak memory {} of {}",
        if args.dry_run { "A dry run, so nothing was changed. Would load" } else { "Loaded" },
        counted(tally.loaded, "row"),
        quoted(&args.collection.name),
        if details.is_empty() { details } else { format!(" ({details})") },
        removed.unwrap_or_default(),
        time.as_secs_f64(),
        counted(usage.spills(), "spill"),
        HumanBytes(usage.peak_temp_bytes()),
        HumanBytes(usage.peak_memory_bytes()),
        HumanBytes(args.collection.database.budget.memory),
    )
}
