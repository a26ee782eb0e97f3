//! The flags.

use std::path::PathBuf;

use overspill::Budget;

use crate::failure::Failure;
use crate::formulas::Formulas;
use crate::output::Format;

const EXAMPLES: &str = "Examples:
  overspill-sql app.db -c \"CREATE TABLE trips AS SELECT * FROM 'trips.csv'\"
  overspill-sql app.db -c 'SELECT count(*) FROM trips' --format csv
  overspill-sql app.db -c \"COPY trips TO 'trips.parquet'\"
  overspill-sql app.db < script.sql";

/// SQL with transactions, constraints and upserts, in a fixed amount of memory
#[derive(clap::Parser)]
#[command(name = "overspill-sql", version, after_help = EXAMPLES)]
pub struct Args {
    /// The database file, which the first CREATE TABLE makes
    #[arg(value_name = "DB")]
    pub database: PathBuf,
    /// Statements to run; repeatable [default: standard input]
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    pub command: Vec<String>,
    /// Go on after a statement fails, and exit with 1 at the end [default: only on a terminal]
    #[arg(long)]
    pub keep_going: bool,
    /// Refuse changes, and so run beside a process that writes
    #[arg(long)]
    pub read_only: bool,
    /// How to print [default: table on a terminal, otherwise jsonl]
    #[arg(long, ignore_case = true, help_heading = "Output")]
    pub format: Option<Format>,
    /// In CSV, also from COPY, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Output")]
    raw: bool,
    /// The memory that transactions and queries may use together
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = bytes, help_heading = "Budget")]
    memory: u64,
    /// The folder for what does not fit in memory [default: the system's]
    #[arg(long, value_name = "DIR", help_heading = "Budget")]
    temp_dir: Option<PathBuf>,
    /// The most that temporary files may take [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = "Budget")]
    temp_limit: Option<u64>,
}

impl Args {
    pub fn formulas(&self) -> Formulas {
        if self.raw { Formulas::Raw } else { Formulas::Guarded }
    }

    pub fn budget(&self) -> Result<Budget, Failure> {
        let builder = self.temp_limit.into_iter().fold(Budget::builder(), |builder, bytes| builder.temp_limit(bytes));
        let builder = match &self.temp_dir {
            Some(dir) if !dir.is_dir() => {
                return Err(Failure::Usage(format!("--temp-dir {} is not a folder", dir.display())));
            }
            Some(dir) => builder.temp_dir(dir),
            None => builder,
        };
        builder.memory(self.memory).build().map_err(|error| Failure::Usage(error.to_string()))
    }
}

/// As for `overspill`: `M` and `MiB` are 2^20, and `MB` is 10^6.
fn bytes(size: &str) -> Result<u64, &'static str> {
    let number = size.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == ' ');
    let unit = size[number.len()..].trim().to_ascii_uppercase();
    let mut units = [(String::new(), 1.0), ("B".to_owned(), 1.0)].into_iter().chain("KMGT".chars().zip(1..).flat_map(
        |(prefix, power)| {
            [("", 1024.0), ("I", 1024.0), ("IB", 1024.0), ("B", 1000.0)]
                .map(|(end, base)| (format!("{prefix}{end}"), f64::powi(base, power)))
        },
    ));
    match (number.parse::<f64>(), units.find(|(name, _)| *name == unit)) {
        (Ok(number), Some((_, factor))) if (0.0..u64::MAX as f64).contains(&(number * factor)) => {
            Ok((number * factor) as u64)
        }
        _ => Err("expected a size such as 256MiB or 2GB"),
    }
}
