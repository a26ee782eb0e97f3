//! JSON that is stored or sent. It is one object, whose first field is the version of its format.
//!
//! A reader ignores fields that it does not know, so a later release can add some without a new version.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    fields: T,
}

/// `fields` is a struct, or an enum whose variants hold data.
pub(crate) fn encode(fields: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, fields }).expect("our records are objects with text keys")
}

/// `what` names the bytes in an error.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], what: impl Display) -> Result<T> {
    let damaged = |error| Error::corrupt(format_args!("{what}: {error}"));
    let Versioned { version, fields: () } = serde_json::from_slice(bytes).map_err(damaged)?;
    if version != VERSION {
        let message = format!("{what} has version {version}, and this release reads version {VERSION}");
        return Err(Error::new(ErrorKind::UnsupportedFormat, message));
    }
    serde_json::from_slice(bytes).map(|record: Versioned<T>| record.fields).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        id: u64,
    }

    #[test]
    fn unknown_fields_are_ignored_and_unknown_versions_refused() {
        let read = |json: &str| decode::<Record>(json.as_bytes(), "it").map_err(|error| error.kind());
        assert_eq!(encode(&Record { id: 7 }), r#"{"version":1,"id":7}"#);
        assert_eq!(read(r#"{"later":[],"id":18446744073709551615,"version":1}"#), Ok(Record { id: u64::MAX }));
        assert_eq!(read(r#"{"version":2,"id":"of another shape"}"#), Err(ErrorKind::UnsupportedFormat));
        for damaged in ["", "[]", r#"{"id":7}"#, r#"{"version":1}"#] {
            assert_eq!(read(damaged), Err(ErrorKind::Corrupt), "{damaged}");
        }
    }
}
