//! The error for a row that breaks a constraint.

use std::error::Error;
use std::fmt;

use datafusion::error::DataFusionError;
use overspill::ErrorKind;

use crate::error::refusal;

/// A kind of constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Constraint {
    /// A primary key, a unique constraint or a unique index.
    Unique,
    /// `NOT NULL`, which goes by the name of its column.
    NotNull,
    /// `CHECK`.
    Check,
    /// A foreign key. Its table is the one that refers to the other.
    ForeignKey,
}

/// Which constraint a statement or a commit would have broken. [`violation`] finds it in an error.
#[derive(Debug)]
pub struct Violation {
    constraint: Constraint,
    table: String,
    name: String,
    message: String,
    /// What `error_kind` finds.
    cause: Option<Box<dyn Error + Send + Sync>>,
}

impl Violation {
    pub(crate) fn error(constraint: Constraint, table: &str, name: &str, message: String) -> DataFusionError {
        let cause = match refusal(ErrorKind::UniqueViolation, "a key is taken") {
            DataFusionError::External(cause) if constraint == Constraint::Unique => Some(cause),
            _ => None,
        };
        let (table, name) = (table.to_owned(), name.to_owned());
        DataFusionError::External(Box::new(Self { constraint, table, name, message, cause }))
    }

    /// Its kind.
    pub fn constraint(&self) -> Constraint {
        self.constraint
    }

    /// The table that has the constraint.
    pub fn table(&self) -> &str {
        &self.table
    }

    /// The constraint's name, such as `users_email_key`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Violation {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.as_ref().map(|cause| &**cause as &dyn Error)
    }
}

/// The broken constraint behind `error`, if there is one.
pub fn violation(error: &DataFusionError) -> Option<&Violation> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source()).find_map(|error| error.downcast_ref())
}
