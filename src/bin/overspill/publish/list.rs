use overspill::{Budget, Document};

use super::store::{ProjectArgs, ResultArgs, SearchArgs};
use crate::failure::Result;
use crate::output::{OutputArgs, print_line, quoted, say};

/// List the results of a project, or of one execution and its children
#[derive(clap::Args)]
pub struct ListArgs {
    /// The execution's ID [default: all that are registered]
    #[arg(allow_negative_numbers = true)]
    execution: Option<i64>,
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    search: SearchArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn list(args: &ListArgs) -> Result<()> {
    let project = args.project.project()?;
    let store = args.search.open(&Budget::default())?;
    let executions = args.execution.map_or_else(|| store.executions(&project), |id| Ok(vec![project.execution(id)]))?;
    let mut printer = args.output.printer(["name", "bytes", "url"]);
    let mut found_any = false;
    for execution in &executions {
        let listing = store.list(execution)?;
        args.search.warn_of_fallback(listing.lookup_error());
        // Where all executions are listed, a child's results come in its own turn.
        for result in
            listing.results().iter().filter(|one| args.execution.is_some() || one.name().execution() == execution)
        {
            let row = Document::new().with("name", result.name().to_string()).with("bytes", result.size_bytes());
            printer.print(&row.with("url", result.url()))?;
            found_any = true;
        }
    }
    if !found_any {
        let whose = args.execution.map_or("any registered execution".to_owned(), |id| format!("execution {id}"));
        let (tenant, name, url) = (quoted(project.tenant()), quoted(project.name()), args.search.store.url());
        say(format_args!("found no results of {whose} for --tenant {tenant} and --project {name} in {url}"));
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
    print_line(result.locate(&result.search.open(&Budget::default())?)?.url())
}
