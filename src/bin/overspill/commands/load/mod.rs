//! `load`: any number of files into one collection, in one transaction.
//!
//! Each row is inserted as it comes, and the library says what is wrong with it. If line 9 repeats the ID of line 4:
//!
//! ```text
//! stage      the insert fails, and names the document that has the ID
//! origins    that document came from line 4
//! bad rows   "line 9: the ID repeats that of line 4": the load stops, or with --on-error skip goes on
//! ```

mod origins;
mod replace;
mod stage;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use overspill::{Budget, OpenMode};

use self::stage::{Tally, stage};
use crate::collection::CollectionArgs;
use crate::database::Writing;
use crate::failure::Result;
use crate::input::{BadRowArgs, InputArgs, input_bytes};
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
    #[command(flatten)]
    bad_rows: BadRowArgs,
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

pub fn run(args: Args) -> Result<()> {
    let (started, database) = (Instant::now(), &args.collection.database);
    let input_bytes = input_bytes(&args.files)?;
    let bad_rows = args.bad_rows.open(&args.files, Some(&database.path))?;

    let work = |writing: &mut Writing| {
        let progress = writing.progress.insert(Progress::start("Staging", input_bytes)).clone();
        let tally = stage(&args, writing, bad_rows, &progress, input_bytes.unwrap_or(0))?;
        Ok((tally, writing.database.budget().clone()))
    };
    let (tally, budget) = if args.dry_run { database.rehearse(work) } else { database.write(OpenMode::Create, work) }?;
    say(summary(&args, &tally, &budget, started.elapsed()));
    Ok(())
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
