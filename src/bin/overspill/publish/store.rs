//! The arguments that name a store, a project and a result.

use std::path::{Path, PathBuf};

use overspill::publish::{Project, Reference, ResultReader, ResultStore, ResultStoreBuilder, Topology};
use overspill::{Budget, Error};

use super::s3::S3Args;
use crate::failure::{Failure, Result};
use crate::output::say;

#[derive(clap::Args)]
pub struct StoreArgs {
    /// A folder, file:///PATH or s3://BUCKET/PREFIX [default: $OVERSPILL_STORE, or the folder overspill-results]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    #[command(flatten)]
    s3: S3Args,
}

impl StoreArgs {
    fn url(&self) -> String {
        let from_env = || std::env::var("OVERSPILL_STORE").ok().filter(|url| !url.is_empty());
        self.store.clone().or_else(from_env).unwrap_or_else(|| "overspill-results".to_owned())
    }

    pub fn builder(&self) -> Result<ResultStoreBuilder> {
        Ok(self.s3.options()?.into_iter().fold(ResultStore::builder(&self.url()), ResultStoreBuilder::s3))
    }

    /// For commands that create nothing, to which a mistyped folder would look like an empty store.
    pub fn existing(&self) -> Result<ResultStoreBuilder> {
        let url = self.url();
        if !url.contains("://") && !Path::new(&url).exists() {
            return Err(Failure::new(format_args!("the folder {url} does not exist; name the store with --store")));
        }
        self.builder()
    }
}

#[derive(clap::Args)]
pub struct TopologyArgs {
    /// The TOML file that maps shards to cells
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

impl TopologyArgs {
    pub fn apply(&self, builder: ResultStoreBuilder) -> Result<ResultStoreBuilder> {
        let Some(path) = &self.topology else { return Ok(builder) };
        let read = || Ok::<_, Failure>(std::fs::read_to_string(path).map_err(Failure::new)?.parse::<Topology>()?);
        Ok(builder.topology(read().map_err(|failure| failure.at(path.display()))?))
    }
}

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The tenant's name
    #[arg(long, default_value = "default")]
    tenant: String,
    /// The project's name
    #[arg(long, default_value = "default")]
    project: String,
}

impl ProjectArgs {
    pub fn project(&self) -> Result<Project> {
        Project::new(&self.tenant, &self.project).map_err(|error| Failure::Usage(error.to_string()))
    }
}

#[derive(clap::Args)]
pub struct ResultArgs {
    /// noetl://TENANT/PROJECT/results/EXECUTION/STEP/FRAME/ROW/ATTEMPT, or a legacy reference
    #[arg(id = "result", value_name = "NAME")]
    pub name: Reference,
    #[command(flatten)]
    pub store: StoreArgs,
}

impl ResultArgs {
    pub fn read(&self, budget: &Budget) -> Result<ResultReader> {
        let result = self.store.existing()?.open(budget)?.read(self.name.clone())?;
        warn_of_fallback(result.location().lookup_error());
        Ok(result)
    }
}

pub fn warn_of_fallback(lookup_error: Option<&Error>) {
    if let Some(error) = lookup_error {
        say(format_args!("warning: looked only under the flat prefix, because the lookup failed: {error}"));
    }
}
