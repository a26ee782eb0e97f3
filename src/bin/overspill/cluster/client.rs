use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::thread;

use overspill::cluster::{Consistency, ShardClient};
use overspill::{Page, Scan};

use super::VALUE_LIMIT_BYTES;
use super::connection::ClusterArgs;
use super::load;
use super::status::StatusArgs;
use crate::failure::{Failure, Result};
use crate::keys::{Encoding, RangeArgs, read_standard_input};
use crate::output::{OutputArgs, print_line, quoted};

const COUNTING_THREADS: usize = 8;

/// Look at a cluster of workers, and read and write its keys
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workers. Fails unless every shard is served and every worker can use the store
    Status {
        #[command(flatten)]
        status: StatusArgs,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    Load(Box<load::Args>),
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
        /// Print only how many keys there are
        #[arg(long)]
        count: bool,
        #[command(flatten)]
        read: ReadArgs,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        data: DataArgs,
    },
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

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Status { status, cluster } => status.run(&cluster.connect_for_one_call()?),
        Action::Load(args) => load::run(&args),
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
        Action::Scan { range, count, read, output, data } => {
            let (scan, shards) = (range.scan(&data.encoding)?, data.scanned(read.consistency())?);
            match count {
                true => print_line(count_keys(&shards, &scan)?.min(range.limit.unwrap_or(u64::MAX))),
                false => print_merged(&shards, &scan, &range, &data, &output),
            }
        }
    }
}

fn count_keys(shards: &[ShardClient], scan: &Scan) -> Result<u64> {
    let count = |shards: &[ShardClient]| {
        let pages = shards.iter().flat_map(|shard| shard.scan(scan.clone()));
        pages.map(|page| Ok(page?.len() as u64)).sum::<Result<u64>>()
    };
    thread::scope(|scope| {
        let shares = shards.chunks(shards.len().div_ceil(COUNTING_THREADS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || count(share))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| Failure::new("counting panicked"))?).sum()
    })
}

/// Merges the shards' scans, each of which is in order.
fn print_merged(
    shards: &[ShardClient],
    scan: &Scan,
    range: &RangeArgs,
    data: &DataArgs,
    output: &OutputArgs,
) -> Result<()> {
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

impl DataArgs {
    fn shard(&self, key: &OsStr, consistency: Consistency) -> Result<ShardClient> {
        let affinity = self.encoding.bytes(self.affinity.as_deref().unwrap_or(key))?;
        Ok(self.cluster.connect_for_one_call()?.with_consistency(consistency).shard(affinity))
    }

    /// The affinity's shard, or else all.
    fn scanned(&self, consistency: Consistency) -> Result<Vec<ShardClient>> {
        let affinity = self.affinity.as_deref().map(|affinity| self.encoding.bytes(affinity)).transpose()?;
        let client = self.cluster.connect()?.with_consistency(consistency);
        Ok(affinity.map_or_else(|| client.shards().collect(), |affinity| vec![client.shard(affinity)]))
    }
}

impl ReadArgs {
    fn consistency(&self) -> Consistency {
        if self.stale { Consistency::Stale } else { Consistency::Strict }
    }
}
