use overspill::Budget;
use overspill::publish::Reference;

use super::store::ResultArgs;
use crate::failure::{Failure, Result};
use crate::output::say;

/// Remove one result, which frees its name
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    result: ResultArgs,
}

pub fn run(Args { result }: &Args) -> Result<()> {
    let store = result.search.open(&Budget::default())?;
    let name = match &result.name {
        // Not located first: a publisher that died may have taken the name, and left no file.
        Reference::Coordinates(name) => name.clone(),
        other => store.locate(other.clone())?.name().clone(),
    };
    if !store.delete(&name)? {
        return Err(Failure::new(format_args!("there is no result {name} in {}", result.search.store.url())));
    }
    say(format_args!("deleted {name}"));
    Ok(())
}
