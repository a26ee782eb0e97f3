use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use overspill::cluster::{Client, Consistency, ShardClient};
use overspill::{Document, Page};

use super::connection::NatsArgs;
use crate::failure::{Failure, Result};
use crate::keys::{Encoding, RangeArgs, read_standard_input};
use crate::output::{OutputArgs, counted, quoted};

const VALUE_LIMIT_BYTES: usize = 512 << 10;

/// Look at a cluster of workers, and read and write its keys
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workers. Fails unless every shard is served
    Status {
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Set a key's value
    Put {
        /// The key
        #[arg(allow_negative_numbers = true)]
        key: OsString,
        /// [default: the bytes of standard input]
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
        #[command(flatten)]
        data: DataArgs,
    },
    /// Print a key's value and a newline
    Get {
        #[command(flatten)]
        read: ReadArgs,
        #[command(flatten)]
        key: KeyArgs,
    },
    /// Remove a key, if it is there
    Delete(KeyArgs),
    /// Print keys and values in the order of the keys, from all shards or from one affinity's
    Scan {
        #[command(flatten)]
        range: RangeArgs,
        #[command(flatten)]
        read: ReadArgs,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        data: DataArgs,
    },
}

#[derive(clap::Args)]
struct ClusterArgs {
    /// How long to keep trying
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    nats: NatsArgs,
}

#[derive(clap::Args)]
struct DataArgs {
    /// What chooses the shard [default: the key]
    #[arg(long, allow_hyphen_values = true)]
    affinity: Option<OsString>,
    #[command(flatten)]
    encoding: Encoding,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
struct KeyArgs {
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    data: DataArgs,
}

#[derive(clap::Args)]
struct ReadArgs {
    /// Skip the check with the object store, so that a former owner may answer with old data
    #[arg(long)]
    stale: bool,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    parsed.ok_or("expected a duration such as 500ms, 30s or 2min")
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Status { output, cluster } => status(&cluster.connect()?, &output),
        Action::Put { key, value, data } => {
            let from_input = || read_standard_input(VALUE_LIMIT_BYTES, "the most that a shard takes");
            let value = value.map_or_else(from_input, |value| data.encoding.bytes(&value))?;
            Ok(data.shard(&key, Consistency::Strict)?.put(data.encoding.bytes(&key)?, value)?)
        }
        Action::Get { read, key: KeyArgs { key, data } } => {
            let value = data.shard(&key, read.consistency())?.get(data.encoding.bytes(&key)?)?;
            let missing = || Failure::new(format_args!("there is no key {}", quoted(&key.to_string_lossy())));
            data.encoding.print_value(value.ok_or_else(missing)?)
        }
        Action::Delete(KeyArgs { key, data }) => {
            Ok(data.shard(&key, Consistency::Strict)?.delete(data.encoding.bytes(&key)?)?)
        }
        Action::Scan { range, read, output, data } => scan(&range, &data, read.consistency(), &output),
    }
}

fn status(client: &Client, output: &OutputArgs) -> Result<()> {
    let (workers, mut printer) =
        (client.workers()?, output.printer(["worker", "pid", "state", "leader", "assignment", "shards"]));
    for worker in &workers {
        let row = Document::new().with("worker", worker.id.clone().map(String::from)).with("pid", worker.pid);
        let row = row.with("state", worker.state.to_string()).with("leader", worker.is_leader);
        printer.print(&row.with("assignment", worker.assignment_version).with("shards", worker.shards.len() as u64))?;
    }
    printer.finish()?;
    let served: BTreeSet<_> = workers.iter().flat_map(|worker| &worker.shards).collect();
    match (served.len(), client.shards().len()) {
        (served, all) if served >= all => Ok(()),
        (served, all) => {
            Err(Failure::new(format_args!("the workers serve {served} of {}", counted(all as u64, "shard"))))
        }
    }
}

/// Merges the shards' scans, each of which is in order.
fn scan(range: &RangeArgs, data: &DataArgs, consistency: Consistency, output: &OutputArgs) -> Result<()> {
    let scan = range.scan(&data.encoding)?;
    let shards = match &data.affinity {
        Some(affinity) => vec![data.shard(affinity, consistency)?],
        None => data.cluster.connect()?.with_consistency(consistency).shards().collect(),
    };
    let records = |page: overspill::Result<Page>| match page {
        Ok(page) => page.iter().map(|it| Ok((it.key().to_vec(), it.value().unwrap_or_default().to_vec()))).collect(),
        Err(error) => vec![Err(error)],
    };
    let mut sources: Vec<_> = shards.iter().map(|shard| shard.scan(scan.clone()).flat_map(records)).collect();
    let (mut fronts, mut used_up) = (BTreeMap::new(), Vec::from_iter(0..sources.len()));
    let mut printer = output.printer(["key", "value"]);
    for _ in 0..range.limit.unwrap_or(u64::MAX) {
        for source in used_up.drain(..) {
            fronts.extend(sources[source].next().transpose()?.map(|(key, value)| ((key, source), value)));
        }
        let Some(((key, source), value)) = (if range.reverse { fronts.pop_last() } else { fronts.pop_first() }) else {
            break;
        };
        printer.print(&data.encoding.record(&key, Some(&value)))?;
        used_up.push(source);
    }
    printer.finish()
}

impl ClusterArgs {
    fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.nats.build()?, &self.nats.name, self.timeout)?)
    }
}

impl DataArgs {
    fn shard(&self, key: &OsStr, consistency: Consistency) -> Result<ShardClient> {
        let affinity = self.encoding.bytes(self.affinity.as_deref().unwrap_or(key))?;
        Ok(self.cluster.connect()?.with_consistency(consistency).shard(affinity))
    }
}

impl ReadArgs {
    fn consistency(&self) -> Consistency {
        if self.stale { Consistency::Stale } else { Consistency::Strict }
    }
}
