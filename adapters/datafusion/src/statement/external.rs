//! What DataFusion does not check in CREATE EXTERNAL TABLE.

use datafusion::common::plan_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;

use super::context::Context;
use crate::error::refuse_clauses;

pub(super) async fn check(context: &Context<'_>, create: &CreateExternalTable) -> Result<()> {
    // The optimizer would trust it, and give wrong answers for a file that breaks it.
    refuse_clauses("CREATE EXTERNAL TABLE", &[("a key, which nothing would enforce", !create.constraints.is_empty())])?;
    let is_of_files = context.state.get_file_format_factory(&create.file_type).is_some();
    let (name, locations) = (create.name.table().to_owned(), create.locations.clone());
    let check = context.read(move |tables| {
        if tables.find(&name)?.is_some() {
            return plan_err!("the database already has a table or a collection {name:?}");
        }
        // With declared columns, a mistyped path would be an empty table.
        match locations.iter().find(|location| is_of_files && is_missing(location)) {
            Some(location) => plan_err!("there is no file or folder {location:?}"),
            None => Ok(()),
        }
    });
    check.await
}

fn is_missing(location: &str) -> bool {
    let url = ListingTableUrl::parse(location).ok().filter(|url| url.scheme() == "file");
    url.and_then(|url| url.get_url().to_file_path().ok()).is_some_and(|path| matches!(path.try_exists(), Ok(false)))
}
