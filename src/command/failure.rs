//! Why a command stopped, and the exit status that says so.
//!
//! A pipe that `head` has closed is no failure, and the status is 0.

use std::fmt::{self, Display};
use std::io;

use crate::ErrorKind;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Failure {
    /// The work failed, or what was asked for does not exist.
    Failed(String),
    /// The arguments make no sense, whatever the files hold.
    Usage(String),
    Interrupted,
    /// Whoever read the output has seen enough.
    ClosedPipe,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// A failure to write to standard output.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(format_args!("could not write the output: {error}")),
        }
    }

    /// Says where it happened.
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("{place}: {message}")),
            other => other,
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(message) | Self::Usage(message) => message,
            Self::Interrupted => "interrupted; nothing was changed",
            Self::ClosedPipe => "the output was closed",
        })
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        match error.kind() {
            ErrorKind::Cancelled => Self::Interrupted,
            ErrorKind::OutOfMemory => Self::new(format_args!("{error}; raise --memory")),
            ErrorKind::TempQuota => Self::new(format_args!("{error}; raise --temp-limit")),
            _ => Self::new(error),
        }
    }
}
