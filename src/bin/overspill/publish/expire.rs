use std::time::Duration;

use indicatif::HumanBytes;
use overspill::Budget;
use overspill::publish::Retention;

use super::store::{ProjectArgs, StoreArgs, TopologyArgs};
use crate::failure::Result;
use crate::output::{counted, print_line, printable, say};

/// Remove a project's old date buckets, and print them
#[derive(clap::Args)]
pub struct Args {
    /// Remove the days, in UTC, that ended at least this long ago: such as 12h, 30d or 4w
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Duration,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    topology: TopologyArgs,
}

/// A bare number is refused, and so is `m`: a misread unit would delete results.
fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let hours = [("h", 1), ("d", 24), ("w", 7 * 24)].into_iter().find_map(|(unit, hours): (_, u64)| {
        text.strip_suffix(unit)?.parse::<u32>().ok().map(|number| u64::from(number) * hours)
    });
    hours.map(Duration::from_hours).ok_or("expected whole hours, days or weeks, such as 12h, 30d or 4w")
}

pub fn run(args: &Args) -> Result<()> {
    let retention = Retention::new(&args.project.project()?, args.older_than).dry_run(args.dry_run);
    let expired = args.topology.apply(args.store.existing()?)?.open(&Budget::default())?.expire(&retention)?;
    for url in &expired.unreadable {
        say(format_args!("warning: kept {url}, which is no registration that this release can read"));
    }
    say(format_args!(
        "{} {} ({}), {}, {} and {}",
        if args.dry_run { "would remove" } else { "removed" },
        counted(expired.results, "result"),
        HumanBytes(expired.result_bytes),
        counted(expired.interrupted_uploads, "interrupted upload"),
        counted(expired.legacy_references, "legacy reference"),
        counted(expired.registrations, "registration"),
    ));
    expired.buckets.iter().try_for_each(|bucket| print_line(printable(bucket)))
}
