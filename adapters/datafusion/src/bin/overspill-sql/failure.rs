//! DataFusion's errors, in words for the command's user.

use std::path::Path;

use datafusion::error::DataFusionError;
use datafusion_overspill::error_kind;
use overspill::ErrorKind;
pub use overspill::command::failure::{Failure, Result};
use overspill::command::output::say;

const NAME_ITS_FORMAT: &str = "CREATE EXTERNAL TABLE takes its format after STORED AS";

pub trait OrFailure<T> {
    fn or_failure(self) -> Result<T>;
}

impl<T> OrFailure<T> for Result<T, DataFusionError> {
    fn or_failure(self) -> Result<T> {
        self.map_err(|error| failure(&error))
    }
}

fn failure(error: &DataFusionError) -> Failure {
    // What lies above the root names the optimizer's rules and the like.
    let message = match error.find_root() {
        DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
        DataFusionError::SQL(error, _) => error.to_string(),
        DataFusionError::ResourcesExhausted(cause) => format!("{}; raise --memory", cause.trim_end()),
        DataFusionError::Plan(message) if let Some(name) = missing_table(message) => match Path::new(name).is_file() {
            true => {
                format!("{name:?} ends in none of .csv, .tsv, .parquet, .json, .jsonl and .arrow; {NAME_ITS_FORMAT}")
            }
            false => format!("there is no table, collection or file {name:?}; SHOW TABLES lists the tables"),
        },
        other => other.message().into_owned(),
    };
    Failure::Failed(match error_kind(error) {
        Some(ErrorKind::OutOfMemory) => format!("{message}; raise --memory"),
        Some(ErrorKind::TempQuota) => format!("{message}; raise --temp-limit"),
        _ => message,
    })
}

fn missing_table(message: &str) -> Option<&str> {
    message.strip_prefix("table 'datafusion.public.")?.strip_suffix("' not found")
}

/// The parser counts lines from the start of a statement, which is on `line` of its script.
pub fn counted_from(failure: Failure, line: u64) -> Failure {
    const MARK: &str = " at Line: ";
    let Failure::Failed(message) = &failure else { return failure };
    let moved = message.rsplit_once(MARK).and_then(|(cause, place)| {
        let (number, column) = place.split_once(',')?;
        Some(format!("{cause}{MARK}{},{column}", number.parse::<u64>().ok()? + line - 1))
    });
    moved.map_or(failure, Failure::Failed)
}

pub fn report(failure: &Failure) {
    match failure {
        Failure::Failed(message) | Failure::Usage(message) => format!("error: {message}").lines().for_each(say),
        Failure::Interrupted => say("interrupted; what had not been committed is rolled back"),
        Failure::ClosedPipe => {}
    }
}
