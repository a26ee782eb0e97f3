use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, thread};

use clap::{CommandFactory, Parser};
use overspill::ErrorKind;
use overspill::cluster::{ConsistentHash, RoundRobin, Settings, Sticky, Weighted, Worker, WorkerBuilder};
use overspill::publish::Project;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::connection::NatsArgs;
use super::monitor::Monitor;
use crate::budget::BudgetArgs;
use crate::failure::interrupt::cancel_token;
use crate::failure::{Failure, Result};
use crate::output::quoted;
use crate::publish::S3Args;

const POLL: Duration = Duration::from_millis(25);

/// Serve a share of a cluster's shards, until Ctrl-C or SIGTERM
#[derive(Parser)]
#[command(name = "overspill worker", args_override_self = true)]
pub struct Args {
    /// A TOML file of these flags and of settings, such as `store = "s3://orders"` or `heartbeat = "1s"`. Flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the data lives: s3://BUCKET/PREFIX (with the AWS_* variables), or a folder that all workers share
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// The number of shards, which the first worker fixes for ever [default: the store's, or 256]
    #[arg(long, value_name = "COUNT")]
    shards: Option<u32>,
    /// The tenant, fixed likewise [default: `default`; without --project too, the store's]
    #[arg(long)]
    tenant: Option<String>,
    /// The project, fixed likewise [default: `default`; without --tenant too, the store's]
    #[arg(long)]
    project: Option<String>,
    /// Checkpoint a shard after this many log objects [default: 1000]
    #[arg(long, value_name = "COUNT")]
    checkpoint_slots: Option<u64>,
    /// Start from other settings: fast (for trials), conservative, balanced (the defaults) or aggressive
    #[arg(long)]
    preset: Option<String>,
    /// Change a setting of coordination, such as heartbeat=1s. Can be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// How the leader shares the shards out
    #[arg(long, default_value = "sticky")]
    strategy: Strategy,
    /// Accept this store although the cluster has had another, whose data it then no longer serves
    #[arg(long)]
    start_afresh: bool,
    /// Serve Prometheus metrics at /metrics and a health check at /health, such as on 127.0.0.1:9464 [default: off]
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// How much to log to standard error: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: Level,
    #[command(flatten)]
    nats: NatsArgs,
    #[command(flatten)]
    s3: S3Args,
    #[command(flatten)]
    budget: BudgetArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Strategy {
    /// Equal counts, moving as few shards as possible
    Sticky,
    /// Equal sums of weights; every shard weighs the same
    Weighted,
    /// By a hash of the names alone; only roughly even
    ConsistentHash,
    /// Dealt out in turn; most shards move when the workers change
    RoundRobin,
}

pub fn run(args: Args) -> Result<()> {
    let args = match &args.config {
        Some(path) => with_file(path).map_err(|problem| Failure::new(problem).at(path.display()))?,
        None => args,
    };
    let stop = cancel_token()?;
    // Other crates' detailed logs can hold whole messages and headers.
    let filter = Targets::new().with_target("overspill", args.log).with_default(args.log.min(Level::WARN));
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines).with(filter).init();

    let builder = args.builder()?;
    let monitor = args.metrics.as_deref().map(Monitor::start).transpose()?;
    // It may wait for NATS or the store, and holds nothing yet that a signal would have to give up.
    let building = thread::spawn(|| builder.build());
    while !building.is_finished() {
        if stop.is_cancelled() {
            return Ok(());
        }
        thread::sleep(POLL);
    }
    let worker = Arc::new(building.join().map_err(|_| Failure::new("starting the worker panicked"))??);
    monitor.inspect(|monitor| monitor.show(&worker));
    thread::scope(|scope| {
        let mut starting = Some(scope.spawn(|| worker.start()));
        while !stop.is_cancelled() {
            if let Some(started) = starting.take_if(|thread| thread.is_finished()) {
                started.join().map_err(|_| Failure::new("starting the worker panicked"))??;
                let id = worker.status().id.map_or(String::new(), String::from);
                tracing::info!(id, "joined the cluster");
            }
            thread::sleep(POLL);
        }
        tracing::info!("stopping");
        loop {
            match worker.stop() {
                // The signal came before the other thread had begun to start it.
                Err(error) if error.kind() == ErrorKind::InvalidHandle => {
                    if starting.as_ref().is_none_or(|thread| thread.is_finished()) {
                        return Ok(());
                    }
                    thread::yield_now();
                }
                stopped => return Ok(stopped?),
            }
        }
    })
}

/// Parses the command line again, with the file's entries as flags in front of it.
fn with_file(path: &Path) -> Result<Args, String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    // The parser's own message quotes the line, which might hold a secret.
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.split('\n').count(), error.message())
    })?;
    let (command, mut words) = (Args::command(), vec![OsString::new()]);
    for (name, value) in table {
        let (flag, value) = (name.replace('_', "-"), value.as_str().map_or_else(|| value.to_string(), String::from));
        if flag == "start-afresh" {
            return Err(
                "--start-afresh is for the command line: in a file, it would accept every mistyped store".into()
            );
        } else if command.get_arguments().any(|argument| argument.get_long() == Some(&flag)) {
            words.push(format!("--{flag}={value}").into());
        } else {
            Settings::default().set(&name, &value).map_err(|error| error.to_string())?;
            words.push(format!("--set={name}={value}").into());
        }
    }
    let parsed = Args::try_parse_from(words.into_iter().chain(env::args_os().skip(2)));
    parsed.map_err(|error| error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1))
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let usage = |error: overspill::Error| Failure::Usage(error.to_string());
        let mut settings = Settings::default().name(&self.nats.name);
        if let Some(preset) = &self.preset {
            settings = settings.set("preset", preset).map_err(usage)?;
        }
        for change in &self.set {
            let malformed = || Failure::Usage(format!("--set takes NAME=VALUE, not {}", quoted(change)));
            let (name, value) = change.split_once('=').ok_or_else(malformed)?;
            settings = settings.set(name, value).map_err(usage)?;
        }
        settings.check().map_err(usage)?;
        Ok(settings)
    }

    fn builder(&self) -> Result<WorkerBuilder> {
        let store =
            self.store.as_ref().ok_or_else(|| Failure::Usage("give --store, as a flag or in --config".into()))?;
        let mut builder =
            Worker::builder(&self.nats.build()?, store).settings(self.settings()?).budget(&self.budget.build()?);
        if self.tenant.is_some() || self.project.is_some() {
            let [tenant, project] = [&self.tenant, &self.project].map(|name| name.as_deref().unwrap_or("default"));
            builder = builder.project(Project::new(tenant, project)?);
        }
        if let Some(options) = self.s3.options()? {
            builder = builder.s3(options);
        }
        if let Some(count) = self.shards {
            builder = builder.shards(count);
        }
        if let Some(slots) = self.checkpoint_slots {
            builder = builder.checkpoint_slots(slots);
        }
        if self.start_afresh {
            builder = builder.start_afresh();
        }
        Ok(match self.strategy {
            Strategy::Sticky => builder.strategy(Sticky),
            Strategy::Weighted => builder.strategy(Weighted),
            Strategy::ConsistentHash => builder.strategy(ConsistentHash::default()),
            Strategy::RoundRobin => builder.strategy(RoundRobin),
        })
    }
}
