//! The arguments that name a store, a project and a result.

use std::path::{Path, PathBuf};

use overspill::publish::{Location, Project, Reference, ResultReader, ResultStore, ResultStoreBuilder, Topology};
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
    fn named(&self) -> Option<String> {
        self.store.clone().or_else(|| std::env::var("OVERSPILL_STORE").ok().filter(|url| !url.is_empty()))
    }

    pub fn url(&self) -> String {
        self.named().unwrap_or_else(|| "overspill-results".to_owned())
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
    pub fn read(&self) -> Result<Option<Topology>> {
        let read = |path| Ok::<_, Failure>(std::fs::read_to_string(path).map_err(Failure::new)?.parse::<Topology>()?);
        self.topology.as_ref().map(|path| read(path).map_err(|failure| failure.at(path.display()))).transpose()
    }

    pub fn apply(&self, builder: ResultStoreBuilder) -> Result<ResultStoreBuilder> {
        Ok(self.read()?.into_iter().fold(builder, ResultStoreBuilder::topology))
    }
}

/// Where to look for results that exist already.
#[derive(clap::Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    #[command(flatten)]
    topology: TopologyArgs,
}

impl SearchArgs {
    pub fn open(&self, budget: &Budget) -> Result<ResultStore> {
        // A topology can name every store that is needed, so the default folder need not exist.
        let needs_no_home = self.topology.topology.is_some() && self.store.named().is_none();
        let builder = if needs_no_home { self.store.builder() } else { self.store.existing() };
        Ok(self.topology.apply(builder?)?.open(budget)?)
    }

    pub fn warn_of_fallback(&self, lookup_error: Option<&Error>) {
        if let Some(error) = lookup_error {
            let cell = if self.topology.topology.is_some() { " and in the topology's cell" } else { "" };
            say(format_args!("warning: looked only under the flat prefix{cell}, because the lookup failed: {error}"));
        }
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
    pub search: SearchArgs,
}

impl ResultArgs {
    pub fn locate(&self, store: &ResultStore) -> Result<Location> {
        let location = store.locate(self.name.clone())?;
        self.search.warn_of_fallback(location.lookup_error());
        Ok(location)
    }

    pub fn read(&self, budget: &Budget) -> Result<ResultReader> {
        let result = self.search.open(budget)?.read(self.name.clone())?;
        self.search.warn_of_fallback(result.location().lookup_error());
        Ok(result)
    }
}
