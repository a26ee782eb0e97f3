//! Which cell holds which shards.

use std::num::NonZeroU32;
use std::str::FromStr;

use serde::Deserialize;

use super::coordinates::Execution;
use super::segment::check_segment;
use super::shard::Shard;
use crate::error::{Error, Result};

/// Maps every shard to one cell. It parses from TOML. The default is one local cell with 256 shards.
///
/// ```
/// use overspill::publish::{Project, Topology};
///
/// let topology: Topology = r#"
///     shard_count = 256
///     cell = [
///         { env = "prod", region = "use1", name = "a", shards = [[0, 127]] },
///         { env = "prod", region = "euw1", name = "b", shards = [[128, 255]], store = "s3://results-eu" },
///     ]
/// "#.parse()?;
/// let placement = topology.place(&Project::new("t_acme", "p_gen")?.execution(325));
/// assert_eq!((placement.cell(), placement.store()), ("b", Some("s3://results-eu")));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Topology(File);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    shard_count: Option<NonZeroU32>,
    #[serde(rename = "cell")]
    cells: Vec<Cell>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cell {
    env: String,
    region: String,
    name: String,
    /// Pairs of a first and a last shard.
    shards: Vec<(u32, u32)>,
    store: Option<String>,
}

impl Topology {
    /// The number of shards.
    pub fn shard_count(&self) -> NonZeroU32 {
        self.0.shard_count.unwrap_or(Shard::DEFAULT_COUNT)
    }

    /// Where an execution's results belong.
    pub fn place(&self, execution: &Execution) -> Placement {
        let shard = execution.shard(self.shard_count());
        let holds = |cell: &&Cell| cell.shards.iter().any(|&(first, last)| (first..=last).contains(&shard.get()));
        let cell = self.0.cells.iter().find(holds).expect("parsing checked that every shard has a cell");
        Placement { shard, cell: cell.clone() }
    }

    /// The stores that cells name.
    pub(crate) fn stores(&self) -> impl Iterator<Item = &str> {
        self.0.cells.iter().filter_map(|cell| cell.store.as_deref())
    }

    pub(crate) fn environments(&self) -> impl Iterator<Item = &str> {
        self.0.cells.iter().map(|cell| cell.env.as_str())
    }

    fn check(&self) -> Result<()> {
        for cell in &self.0.cells {
            for (what, name) in [("env", &cell.env), ("region", &cell.region), ("cell", &cell.name)] {
                check_segment(what, name)?;
                check_segment(what, &format!("{what}={name}"))?;
            }
        }
        let mut ranges: Vec<_> = self.0.cells.iter().flat_map(|cell| &cell.shards).collect();
        ranges.sort();
        let (count, mut next) = (self.shard_count().get(), 0);
        for &(first, last) in ranges {
            if first > last || last >= count {
                return Err(Error::invalid(format!("[{first}, {last}] is not a range of shards below {count}")));
            } else if first < next {
                return Err(Error::invalid(format!("shard {first} is listed twice")));
            } else if first > next {
                break;
            }
            next = last + 1;
        }
        if next < count { Err(Error::invalid(format!("shard {next} is in no cell"))) } else { Ok(()) }
    }
}

impl Default for Topology {
    fn default() -> Self {
        let local = || "local".to_owned();
        let shards = vec![(0, Shard::DEFAULT_COUNT.get() - 1)];
        let cell = Cell { env: local(), region: local(), name: local(), shards, store: None };
        Self(File { shard_count: None, cells: vec![cell] })
    }
}

impl FromStr for Topology {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |problem: String| Error::invalid(format!("invalid topology: {}", problem.trim_end()));
        let topology = Self(toml::from_str(text).map_err(|error| invalid(error.to_string()))?);
        topology.check().map_err(|error| invalid(error.to_string()))?;
        Ok(topology)
    }
}

/// A shard and the cell that holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    shard: Shard,
    cell: Cell,
}

impl Placement {
    /// The shard.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// The cell's environment.
    pub fn env(&self) -> &str {
        &self.cell.env
    }

    /// The cell's region.
    pub fn region(&self) -> &str {
        &self.cell.region
    }

    /// The cell's name.
    pub fn cell(&self) -> &str {
        &self.cell.name
    }

    /// The URL of the cell's store, or `None` if it uses the store that holds the registrations.
    pub fn store(&self) -> Option<&str> {
        self.cell.store.as_deref()
    }
}
