use overspill::{Budget, Document};

use super::store::{ProjectArgs, ResultArgs, StoreArgs, warn_of_fallback};
use crate::failure::Result;
use crate::output::{OutputArgs, print_line};

/// List the results of a project, or of one execution and its children
#[derive(clap::Args)]
pub struct ListArgs {
    /// The execution's ID [default: all that are registered]
    #[arg(allow_negative_numbers = true)]
    execution: Option<i64>,
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn list(args: &ListArgs) -> Result<()> {
    let project = args.project.project()?;
    let store = args.store.existing()?.open(&Budget::default())?;
    let executions = args.execution.map_or_else(|| store.executions(&project), |id| Ok(vec![project.execution(id)]))?;
    let mut printer = args.output.printer(["name", "bytes", "url"]);
    for execution in &executions {
        let listing = store.list(execution)?;
        warn_of_fallback(listing.lookup_error());
        // Where all executions are listed, a child's results come in its own turn.
        for result in
            listing.results().iter().filter(|one| args.execution.is_some() || one.name().execution() == execution)
        {
            let row = Document::new().with("name", result.name().to_string()).with("bytes", result.size_bytes());
            printer.print(&row.with("url", result.url()))?;
        }
    }
    printer.finish()
}

/// Print the path or URL of a result's file
#[derive(clap::Args)]
pub struct LocateArgs {
    #[command(flatten)]
    result: ResultArgs,
}

pub fn locate(LocateArgs { result }: &LocateArgs) -> Result<()> {
    let location = result.store.existing()?.open(&Budget::default())?.locate(result.name.clone())?;
    warn_of_fallback(location.lookup_error());
    print_line(location.url())
}
