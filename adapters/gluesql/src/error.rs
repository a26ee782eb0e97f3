//! One error for both sides, since neither crate's error can convert from the other's.

use std::fmt::Display;

use gluesql_core::error::{AlterError, AlterTableError, Error as SqlError, IndexError, KeyError, ValidateError};

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) struct Error(SqlError);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(SqlError::StorageMsg(format!("[Overspill] {message}")))
    }
}

/// GlueSQL carries a storage's error as text alone, so the text begins with the kind.
impl From<overspill::Error> for Error {
    fn from(error: overspill::Error) -> Self {
        Self::new(format_args!("{:?}: {error}", error.kind()))
    }
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        error.0
    }
}

macro_rules! from_sql_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(error.into())
            }
        }
    )*};
}

from_sql_errors!(SqlError, AlterError, AlterTableError, IndexError, KeyError, ValidateError);

/// `None` for a name that nothing has.
pub(crate) fn optional<T>(found: overspill::Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == overspill::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}
