//! The stored form of rows, schemas and functions.
//!
//! ```text
//! stored = version:u8  postcard
//! ```
//!
//! Postcard numbers the variants of GlueSQL's enums by position, so a release of GlueSQL that reorders them needs a new
//! version here. A test pins the bytes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const VERSION: u8 = 1;

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(VERSION);
    postcard::to_extend(value, bytes).map_err(|error| Error::new(format_args!("could not encode a value: {error}")))
}

/// `what` names the thing for an error: "a row".
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let Some((&VERSION, body)) = bytes.split_first() else {
        return Err(Error::new(format_args!("{what} was not written by this version of the GlueSQL storage")));
    };
    match postcard::take_from_bytes(body) {
        Ok((value, [])) => Ok(value),
        Ok(_) => Err(Error::new(format_args!("{what} has trailing bytes"))),
        Err(error) => Err(Error::new(format_args!("could not decode {what}: {error}"))),
    }
}
