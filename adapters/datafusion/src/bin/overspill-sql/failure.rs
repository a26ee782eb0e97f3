//! Why the command stopped, in words and as an exit status.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion_overspill::error_kind;
use overspill::ErrorKind;

use crate::text::printable;

const NAME_ITS_FORMAT: &str = "CREATE EXTERNAL TABLE takes its format after STORED AS";

#[derive(Debug)]
pub enum Failure {
    Failed(String),
    /// The arguments make no sense, whatever the files hold.
    Usage(String),
    Interrupted,
    /// Whoever read the output has seen enough.
    ClosedPipe,
}

impl Failure {
    /// Says where it happened.
    pub fn at(self, place: &str) -> Self {
        match self {
            Self::Failed(message) if !place.is_empty() => Self::Failed(format!("{place}: {message}")),
            other => other,
        }
    }

    pub fn report(&self) {
        match self {
            Self::Failed(message) | Self::Usage(message) => say(&format!("error: {message}")),
            Self::Interrupted => say("interrupted; what had not been committed is rolled back"),
            Self::ClosedPipe => {}
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::ClosedPipe => 0,
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
        })
    }
}

/// Writes to standard error, which may be closed.
pub fn say(message: &str) {
    let _ = message.lines().try_for_each(|line| writeln!(io::stderr(), "{}", printable(line)));
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        // What lies above the root names the optimizer's rules and the like.
        let message = match error.find_root() {
            DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
            DataFusionError::SQL(error, _) => error.to_string(),
            DataFusionError::ResourcesExhausted(cause) => format!("{}; raise --memory", cause.trim_end()),
            DataFusionError::Plan(message) if let Some(name) = missing_table(message) => {
                match Path::new(name).is_file() {
                    true => {
                        format!("{name:?} ends in none of .csv, .parquet, .json, .jsonl and .arrow; {NAME_ITS_FORMAT}")
                    }
                    false => format!("there is no table, collection or file {name:?}; SHOW TABLES lists the tables"),
                }
            }
            other => other.message().into_owned(),
        };
        Self::Failed(match error_kind(&error) {
            Some(ErrorKind::OutOfMemory) => format!("{message}; raise --memory"),
            Some(ErrorKind::TempQuota) => format!("{message}; raise --temp-limit"),
            _ => message,
        })
    }
}

fn missing_table(message: &str) -> Option<&str> {
    message.strip_prefix("table 'datafusion.public.")?.strip_suffix("' not found")
}

impl From<overspill::Error> for Failure {
    fn from(error: overspill::Error) -> Self {
        DataFusionError::External(Box::new(error)).into()
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// For writes to standard output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Failed(format!("could not write the output: {error}")),
        }
    }
}
