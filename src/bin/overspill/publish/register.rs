//! Where `publish` puts an execution, and warnings when that is not where the flags ask.

use overspill::publish::{Execution, Layout, Placement, Registration, ResultStore, ResultStoreBuilder, Topology};

use super::store::TopologyArgs;
use crate::failure::Result;
use crate::output::Progress;

#[derive(clap::Args)]
pub struct PlaceArgs {
    /// The layout of a new execution [default: cell with --topology, dated if STORAGE_DATE_LAYOUT_ENABLED=true, or
    /// else flat]
    #[arg(long, ignore_case = true)]
    layout: Option<LayoutName>,
    #[command(flatten)]
    topology: TopologyArgs,
    /// Give the execution the prefix of this one
    #[arg(long, value_name = "EXECUTION", allow_negative_numbers = true)]
    parent: Option<i64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LayoutName {
    Flat,
    Dated,
    Cell,
}

/// The flags, with the topology read. Its file may be a pipe, which can be read only once.
pub struct Place {
    layout: Option<Layout>,
    topology: Option<Topology>,
    parent: Option<i64>,
}

impl PlaceArgs {
    pub fn read(&self) -> Result<Place> {
        let layout = self.layout.map(|name| match name {
            LayoutName::Flat => Layout::Flat,
            LayoutName::Dated => Layout::Dated,
            LayoutName::Cell => Layout::Cell,
        });
        Ok(Place { layout, topology: self.topology.read()?, parent: self.parent })
    }
}

impl Place {
    pub fn apply(&self, builder: ResultStoreBuilder) -> ResultStoreBuilder {
        let builder = self.layout.into_iter().fold(builder, ResultStoreBuilder::layout);
        self.topology.iter().cloned().fold(builder, ResultStoreBuilder::topology)
    }

    /// Returns a handle that holds the registration.
    pub fn register(&self, store: &ResultStore, execution: &Execution, progress: &Progress) -> Result<ResultStore> {
        let owner = self.parent.map_or_else(|| execution.clone(), |id| execution.project().execution(id));
        let is_parent_unknown = owner != *execution && store.registration(&owner)?.is_none();
        let of_owner = store.register(&owner)?;
        // A child may well finish before its parent has published anything.
        if is_parent_unknown {
            let (id, prefix) = (owner.id(), of_owner.prefix());
            progress.say(format_args!("warning: --parent {id} was unknown, and is now registered at {prefix}"));
        }
        for warning in self.ignored(store, &of_owner) {
            progress.say(format_args!("warning: {warning}"));
        }
        Ok(store.holding(&if owner == *execution {
            of_owner
        } else {
            store.register_child(&of_owner, execution.id())?
        }))
    }

    /// Says which settings had no effect on `registration`, and why.
    fn ignored(&self, store: &ResultStore, registration: &Registration) -> Vec<String> {
        let (wanted, execution) = (store.layout(), registration.execution());
        let (id, layout, prefix) = (execution.id(), name_of(registration.layout()), registration.prefix());
        let kept = |setting: &str| format!("{setting} is ignored: execution {id} keeps its {layout} prefix {prefix}");
        let mut warnings = Vec::new();
        if registration.layout() != wanted {
            match self.layout {
                Some(_) => warnings.push(kept(&format!("--layout {}", name_of(wanted)))),
                None if wanted == Layout::Dated => warnings.push(kept("STORAGE_DATE_LAYOUT_ENABLED")),
                None => {}
            }
        }
        match &self.topology {
            Some(_) if wanted != Layout::Cell => {
                warnings.push(format!("--topology is ignored with --layout {}", name_of(wanted)));
            }
            Some(topology) if !is_at(&prefix, &topology.place(execution)) => warnings.push(kept("--topology")),
            _ => {}
        }
        warnings
    }
}

fn name_of(layout: Layout) -> String {
    format!("{layout:?}").to_lowercase()
}

fn is_at(prefix: &str, place: &Placement) -> bool {
    let (env, region, cell, shard) = (place.env(), place.region(), place.cell(), place.shard());
    prefix.starts_with(&format!("noetl/env={env}/region={region}/cell={cell}/shard={shard}/"))
}
