//! Overspill's errors, inside DataFusion's.

use std::error::Error;
use std::fmt;

use datafusion::error::{DataFusionError, Result};
use overspill::ErrorKind;

/// A failure that the adapter finds itself, and that Overspill has a kind for.
#[derive(Debug)]
struct Refusal {
    kind: ErrorKind,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Refusal {}

pub(crate) fn refusal(kind: ErrorKind, message: impl Into<String>) -> DataFusionError {
    DataFusionError::External(Box::new(Refusal { kind, message: message.into() }))
}

/// Refuses a statement that has any of `clauses`, each given with whether it is there.
pub(crate) fn refuse_clauses(statement: &str, clauses: &[(&str, bool)]) -> Result<()> {
    match clauses.iter().find(|(_, is_there)| *is_there) {
        Some((clause, _)) => Err(DataFusionError::NotImplemented(format!("{statement} with {clause}"))),
        None => Ok(()),
    }
}

/// The kind of the storage failure behind `error`, if there is one.
///
/// After [`ErrorKind::Conflict`], run the transaction again. A repeated key is [`ErrorKind::UniqueViolation`].
pub fn error_kind(error: &DataFusionError) -> Option<ErrorKind> {
    let kind_of = |error: &(dyn Error + 'static)| {
        // An I/O error does not name what it wraps as its source.
        let wrapped = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
        let stored = wrapped.or(error.downcast_ref::<overspill::Error>()).map(overspill::Error::kind);
        stored.or(error.downcast_ref::<Refusal>().map(|refusal| refusal.kind))
    };
    std::iter::successors(Some(error.find_root() as &dyn Error), |&error| error.source()).find_map(kind_of)
}

pub(crate) trait OrSqlError<T> {
    fn or_sql_error(self) -> Result<T>;
}

impl<T> OrSqlError<T> for overspill::Result<T> {
    #[inline]
    fn or_sql_error(self) -> Result<T> {
        self.map_err(|error| DataFusionError::External(Box::new(error)))
    }
}

/// `None` in place of [`ErrorKind::NotFound`].
pub(crate) fn if_found<T>(result: overspill::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).or_sql_error(),
    }
}
