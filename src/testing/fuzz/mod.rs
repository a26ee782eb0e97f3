//! What the targets in `fuzz/` run. Each takes any bytes, and panics only on a fault of ours.
//!
//! Random bytes would never get past a checksum. So `run` takes its input as changes to a sound run, and mends each
//! checksum as it is read. The decoders behind it must then give an answer or `Corrupt`.

mod document;
mod run;
mod stored;

pub use self::document::document;
pub use self::run::run;
pub use self::stored::stored_records;
use super::{Choices, check_database, check_records, check_shapes, check_staged_table};
pub use crate::database::fuzzing::{catalog, header, log};
use crate::{ErrorKind, Result};

/// Takes `input` as operations on private records, or as a shape of work.
pub fn record_operations(input: &[u8]) {
    let choices = &mut Choices::Bytes(input);
    // A step of a shape writes up to megabytes, so few inputs take that way.
    if choices.one_in(8) {
        check_shapes(choices)
    } else {
        check_records(choices)
    };
}

/// Takes `input` as operations on a staged table or on a database.
pub fn table_operations(input: &[u8]) {
    let choices = &mut Choices::Bytes(input);
    choices.pick(&[check_staged_table, check_database])(choices);
}

/// Bad bytes may fail a read, but only as damage.
#[track_caller]
pub(crate) fn unless_damaged<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}")).ok()
}
