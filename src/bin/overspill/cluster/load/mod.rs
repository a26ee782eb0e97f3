//! `cluster load`. Every row is read and checked before the first is sent, so a bad file changes nothing.
//!
//! Rows come in the file's order, and a commit is for one shard. So they are sorted on the way, in private records:
//!
//! ```text
//! read      a (shard 1)   b (shard 0)   c (shard 1)
//! staged    0 b   1 a   1 c
//! sent      one commit of b, and one of a and c
//! ```

mod send;
mod stage;

use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanCount;

use self::stage::Stage;
use super::connection::ClusterArgs;
use crate::budget::BudgetArgs;
use crate::failure::interrupt::cancel_token;
use crate::failure::{Failure, Result};
use crate::input::{BadRowArgs, InputArgs, input_bytes};
use crate::output::{Progress, counted, say};

/// Store each row of CSV, TSV, JSON Lines or JSON files as JSON under its ID, over any value that the key has
#[derive(clap::Args)]
#[command(
    mut_arg("id", |id| id.required(true).help("The fields whose text, joined with /, is a document's key")),
    mut_arg("null", |null| null.help("Text that stands for no value, such as NA; may be repeated")),
    mut_arg("index", |index| index.hide(true)),
    mut_arg("unique", |unique| unique.hide(true))
)]
pub struct Args {
    /// The files, which may be compressed with gzip or zstd; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// What to do with a row whose ID an earlier row of these files has
    #[arg(long, value_name = "ACTION", default_value = "error")]
    on_conflict: OnConflict,
    #[command(flatten)]
    bad_rows: BadRowArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OnConflict {
    /// It is a bad row
    Error,
    /// Keep the earlier row
    Skip,
    /// Keep the later row
    Replace,
}

pub fn run(args: &Args) -> Result<()> {
    if !(args.input.index.is_empty() && args.input.unique.is_empty()) {
        return Err(Failure::Usage("a cluster has keys and no indexes, so leave out --index and --unique".into()));
    }
    let (started, input_bytes, budget) = (Instant::now(), input_bytes(&args.files)?, args.budget.build()?);
    let client = args.cluster.connect()?;
    let bad_rows = args.bad_rows.open(&args.files, None)?;

    let (cancel, progress) = (cancel_token()?, Progress::start("Reading", input_bytes));
    let (staged, tally) = Stage::new(args, &client, &budget, cancel, bad_rows, &progress)?.read(input_bytes)?;
    progress.phase("Storing", Some(tally.documents));
    let batches = send::send(staged, tally.documents, &client, &budget, &progress)?;
    drop(progress);

    let others = [(tally.replaced, "replaced by later rows"), (tally.skipped, "skipped"), (tally.rejected, "rejected")];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, fate)| format!("; {} {fate}", HumanCount(*count))).collect();
    let (rows, commits) = (counted(tally.documents, "row"), counted(batches, "commit"));
    say(format_args!("Loaded {rows} in {commits} and {:.2} s{others}", started.elapsed().as_secs_f64()));
    Ok(())
}
