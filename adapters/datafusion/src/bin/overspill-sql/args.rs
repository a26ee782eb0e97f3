//! The flags.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches};
use overspill::command::budget::BudgetArgs;
use overspill::command::key::KeyArgs;
use overspill::command::output::FormatArgs;

const EXAMPLES: &str = "Examples:
  overspill-sql app.db -c \"CREATE TABLE trips AS SELECT * FROM 'trips.csv'\"
  overspill-sql app.db -c 'SELECT count(*) FROM trips' --format csv
  overspill-sql app.db -c \"COPY trips TO 'trips.parquet'\"
  overspill-sql app.db -c .dump > dump.sql
  overspill-sql new.db < dump.sql
  overspill-sql app.db          # a shell, where .help lists more";

/// SQL with transactions, constraints and upserts, in a fixed amount of memory
#[derive(clap::Parser)]
#[command(name = "overspill-sql", version, after_help = EXAMPLES)]
#[command(mut_arg("memory", |memory| memory.default_value("256MiB")))]
pub struct Args {
    /// The database file, which the first CREATE TABLE makes [default: a temporary one]
    #[arg(value_name = "DB")]
    pub database: Option<PathBuf>,
    /// Statements to run; repeatable [default: standard input]
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,
    /// Go on after a statement fails, and exit with 1 at the end [default: only on a terminal]
    #[arg(long)]
    pub keep_going: bool,
    /// Refuse changes, and so run beside a process that writes
    #[arg(long, requires = "database")]
    pub read_only: bool,
    #[command(flatten)]
    pub key: KeyArgs,
    #[command(flatten)]
    pub output: FormatArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
    /// Known without reading the key, whose file may be a pipe.
    #[arg(skip)]
    pub has_key: bool,
}

impl Args {
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let has_key = matches.contains_id("key_file") || std::env::var_os("OVERSPILL_KEY").is_some();
        Self { has_key, ..Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) }
    }
}
