//! Values, the row codec and canonical keys. Nothing here does I/O.
//!
//! A document has two byte forms. Its *row* keeps everything, field order included, and names fields by their ID in a
//! dictionary. A *key* keeps only order and equality, so only a caller who knows its [types](typed_key) can decode it.
//! A row here is not a table's [`Row`](crate::Row): a collection stores it in the data of one.
//!
//! With `origin` as field 0 and `delay` as field 1, `{origin: "JFK", delay: 5}` is:
//!
//! ```text
//! row              02   23 "JFK"   45            two fields; text of 3 bytes; the integer 5. Names take no room
//! key of origin    80 "JFK" 01
//! key of delay     33                            and so is that of 5.0
//! ```

mod fields;
mod from_serde;
mod key;
mod object;
mod path;
mod range;
mod row;
#[cfg(test)]
mod tests;
mod to_serde;
mod typed_key;
mod value;

pub use fields::{FieldId, Fields};
pub use key::{KeyInfo, append_key};
pub use path::FieldPath;
pub(crate) use range::keys_in_range;
pub use typed_key::{FromKey, ToKey, decode_key, encode_key};
pub use value::{Document, Integer, Value};

use crate::error::{Error, ErrorKind, Result};

/// How many arrays and objects enclose the value in hand.
#[derive(Clone, Copy, Default)]
struct Depth(usize);

impl Depth {
    /// The depth inside one more array or object. Every recursion goes through here, which bounds the stack.
    #[inline]
    fn deeper(self) -> Result<Self> {
        if self.0 < Document::MAX_DEPTH { Ok(Self(self.0 + 1)) } else { Err(too_deep()) }
    }
}

#[cold]
fn too_deep() -> Error {
    Error::new(ErrorKind::TooLarge, format!("nesting is past the depth limit of {} levels", Document::MAX_DEPTH))
}

/// Gives [`Error`] serde's traits without making them part of its API.
#[derive(Debug)]
struct SerdeError(Error);

impl std::fmt::Display for SerdeError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for SerdeError {}

impl From<Error> for SerdeError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl serde::ser::Error for SerdeError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        // A `Value` that meets the depth limit while it serializes itself can pass on only the message.
        let (message, too_deep) = (message.to_string(), too_deep());
        Self(if message == too_deep.to_string() { too_deep } else { Error::invalid(message) })
    }
}

impl serde::de::Error for SerdeError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        serde::ser::Error::custom(message)
    }
}
